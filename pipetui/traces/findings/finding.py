"""One cause of lost time."""

from collections.abc import Collection, Iterable
from enum import StrEnum
from typing import Annotated, Any

from msgspec import Meta, Struct

from pipetui.base.text import numbered
from pipetui.events.records import Count
from pipetui.traces.findings.digest import Ranks

# The bounds are checked when an exported finding is read back.
Number = Annotated[float, Meta(gt=-1e19, lt=1e19)]


class Cause(StrEnum):
    BUBBLE = "bubble"
    IMBALANCE = "imbalance"
    HAND_OFFS = "hand-offs"
    BETWEEN_STEPS = "between steps"
    SLOW_RANK = "slow rank"
    UNEVEN = "uneven microbatches"
    SLOW_STEP = "slow step"
    SLOWDOWN = "slowdown"
    PERIODIC_PAUSE = "periodic pause"
    SCATTERED_PAUSES = "scattered pauses"


class Finding(Struct, frozen=True):
    """A cause of lost time, with what to try.

    `ranks` has the job's own numbers, and `share` is of the job's time. `steps` are those that it
    is about, worst first. A cause that is in every step has none.
    """

    cause: Cause
    ranks: tuple[Count, ...]
    share: Number
    statement: str
    advice: str
    steps: tuple[Count, ...] = ()

    def report(self) -> dict[str, Any]:
        return {
            "cause": self.cause,
            "ranks": self.ranks,
            "steps": sorted(self.steps),
            "share": self.share,
            "message": f"{self.statement} {self.advice}",
        }


def job_ranks(ranks: Iterable[int], pipelines: Collection[Ranks]) -> str:
    """The ranks in words: "rank 5", or "job rank 5" where a timeline numbers it otherwise."""
    first = next(iter(pipelines))
    is_plain = len(pipelines) == 1 and first == tuple(range(len(first)))
    return numbered("rank" if is_plain else "job rank", sorted(ranks), 6)


def times(ratio: float) -> str:
    return f"{round(ratio, 1):g}×"
