"""The built-in transformer's workload, estimated from its shape alone."""

from pipetui.costs.workload import Unit, Workload

FLOAT_BYTES = 4
STOCK, TUNED = "stock", "tuned"
NONE, SELECTIVE, FULL = "none", "selective", "full"
# One core of an ordinary machine.
_FLOPS = 55e9
_SECONDS_PER_UNIT = 2e-4


def estimate_workload(
    layers: int, width: int, vocabulary: int, sequence_length: int, sequences: int
) -> Workload:
    """Good enough to say whether a run fits in memory, and about how long it will take."""
    tokens = sequences * sequence_length

    def unit(parameters: int, multiplied: int, held_floats: int) -> Unit:
        """Each token meets `multiplied` numbers in each of F, I and W."""
        time = 2 * multiplied * tokens / _FLOPS + _SECONDS_PER_UNIT / 3
        held, output = (FLOAT_BYTES * tokens * floats for floats in (held_floats, width))
        return Unit(time, time, time, 2 * time, held, parameters, output)

    embedding = unit((vocabulary + sequence_length) * width, 0, 0)
    attention = unit(4 * width**2, (4 * width + sequence_length) * width, 6 * width)
    mlp = unit(8 * width**2, 8 * width**2, 10 * width)
    head = unit(vocabulary * width, vocabulary * width, 2 * width + 2 * vocabulary)
    units = (embedding, *[attention, mlp] * layers, head)
    return Workload(in_seconds=True, units=units, source="estimated from the model's shape")
