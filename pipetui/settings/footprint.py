"""An estimate, before launch, of the memory that a run of the built-in model takes."""

from pipetui.schedules.actions import BACKWARD, FORWARD, WEIGHT
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import Settings
from pipetui.text import MIB

RANK_BYTES = 120 * MIB
_FLOAT = 4
# The weight, its gradient and AdamW's two moments.
_COPIES_OF_A_PARAMETER = 4


def unit_floats(settings: Settings) -> list[tuple[int, int]]:
    """For each unit, its parameters and the floats that it holds for each token."""
    dim, vocabulary = settings.width, settings.vocab_size
    embedding = (vocabulary + settings.sequence_length) * dim, 0
    attention, mlp = (4 * dim * dim, 6 * dim), (8 * dim * dim, 10 * dim)
    head = vocabulary * dim, 2 * dim + 2 * vocabulary
    return [embedding, *[attention, mlp] * settings.layers, head]


def estimate_bytes(settings: Settings, schedule: Schedule, split: tuple[int, ...]) -> int:
    """Over all ranks, `RANK_BYTES` for each included."""
    tokens = settings.sequences_per_microbatch * settings.sequence_length
    # Each boundary keeps a sent and a received tensor, in both directions, for every microbatch.
    floats = 4 * (schedule.stages - 1) * schedule.microbatches * tokens * settings.width
    # Every rank makes the batch: 64-bit tokens, and the steps on the way to them.
    floats += 8 * schedule.processes * settings.tokens_per_step
    if settings.emulate:
        floats += 3 * schedule.stages * schedule.microbatches * tokens * settings.width
        floats += _COPIES_OF_A_PARAMETER * settings.vocab_size * settings.width
    else:
        units = unit_floats(settings)
        floats += _COPIES_OF_A_PARAMETER * sum(parameters for parameters, _ in units)
        remaining = iter(units)
        per_stage = [tokens * sum(next(remaining)[1] for _ in range(count)) for count in split]
        floats += sum(_peak(schedule, rank, per_stage) for rank in range(schedule.processes))
    return _FLOAT * floats + RANK_BYTES * schedule.processes


def _peak(schedule: Schedule, rank: int, per_stage: list[int]) -> int:
    held = peak = 0
    for stage, kind, _ in schedule.actions(rank):
        if kind == FORWARD:
            held += per_stage[stage]
            # A backward needs about as much again while it runs.
            peak = max(peak, held + per_stage[stage])
        elif kind in (BACKWARD, WEIGHT):
            held -= per_stage[stage]
    return peak
