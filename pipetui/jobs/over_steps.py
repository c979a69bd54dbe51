"""What several steps of uneven microbatches come to, and which of them to show."""

from collections.abc import Sequence
from statistics import fmean, median_low, pstdev
from typing import NamedTuple

from pipetui.costs.memory import fullest_rank_bytes
from pipetui.costs.stages import StageCosts
from pipetui.schedules.schedule import Schedule
from pipetui.simulator.engine import makespan


class OverSteps(NamedTuple):
    """Each step's makespan, and the index of the step that is `shown`.

    Where memory is known, that is the fullest, so that a job which is said to fit always does.
    Otherwise it is the one of median work, which is the same step under every schedule.
    """

    makespans: tuple[float, ...]
    shown: int
    is_fullest: bool

    @classmethod
    def of(cls, schedule: Schedule, steps: Sequence[StageCosts]) -> "OverSteps":
        makespans = tuple(makespan(schedule, costs) for costs in steps)
        if steps[0].has_bytes:
            peaks = [fullest_rank_bytes(schedule, costs) for costs in steps]
            return cls(makespans, peaks.index(max(peaks)), is_fullest=True)
        work = [sum(own.microbatch_work for own in costs.by_microbatch) for costs in steps]
        return cls(makespans, work.index(median_low(work)), is_fullest=False)

    @property
    def note(self) -> str:
        which = "needs the most memory" if self.is_fullest else "has the median work"
        return f"Step {self.shown + 1} of {len(self.makespans):,} is shown, which {which}."

    def report(self) -> dict[str, float]:
        return {
            "steps": len(self.makespans),
            "mean": fmean(self.makespans),
            "deviation": pstdev(self.makespans),
            "least": min(self.makespans),
            "most": max(self.makespans),
            "shown": self.shown + 1,
        }
