"""An estimate, before launch, of the memory that a run takes."""

from pipetui.costs.transformer import FLOAT_BYTES
from pipetui.costs.workload import Stages
from pipetui.schedules.actions import FORWARD, held_after
from pipetui.schedules.schedule import Schedule
from pipetui.text import MIB

RANK_BYTES = 120 * MIB
# The weight, its gradient and AdamW's two moments.
_PARAMETER_BYTES = 4 * FLOAT_BYTES
# Every rank makes the batch: 64-bit tokens, and the steps on the way to them.
_TOKEN_BYTES = 32


def estimate_bytes(schedule: Schedule, stages: Stages, tokens_per_step: int) -> int:
    """Over all ranks, `RANK_BYTES` for each included."""
    # Each link keeps a sent and a received tensor, in both directions, for every microbatch.
    total = 4 * schedule.microbatches * sum(stages.output[:-1])
    total += _PARAMETER_BYTES * sum(stages.parameters)
    for row in schedule.rows:
        # A backward needs about as much again as its forward while it runs.
        total += max(
            held + stages.held[action.stage]
            for action, held in zip(row, held_after(row, stages.held), strict=True)
            if action.kind == FORWARD
        )
    return total + schedule.processes * (RANK_BYTES + _TOKEN_BYTES * tokens_per_step)
