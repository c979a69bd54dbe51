"""What several steps of uneven microbatches come to, and which of them to show."""

from collections.abc import Sequence
from statistics import fmean, pstdev
from typing import NamedTuple

from pipetui.costs.memory import fullest_rank_bytes
from pipetui.costs.stages import StageCosts
from pipetui.schedules.schedule import Schedule
from pipetui.simulator.engine import makespan


class OverSteps(NamedTuple):
    """Each step's makespan, and the index of the step that is `shown`.

    Where memory is known, that is the fullest, so that a job which is said to fit always does.
    Otherwise it is the median.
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
        median = sorted(makespans)[(len(makespans) - 1) // 2]
        return cls(makespans, makespans.index(median), is_fullest=False)

    def report(self) -> dict[str, float]:
        return {
            "steps": len(self.makespans),
            "mean": fmean(self.makespans),
            "deviation": pstdev(self.makespans),
            "least": min(self.makespans),
            "most": max(self.makespans),
            "shown": self.shown + 1,
        }
