"""Steps that ought to take equally long, and where a delay in one of them began."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low
from typing import NamedTuple

from pipetui.traces.findings.digest import Ranks, RankTimes
from pipetui.traces.findings.finding import job_ranks
from pipetui.traces.findings.tally import Sample

# By the field of RankTimes that grew, the most telling first: where that is, in words.
PLACES = {
    "busy": "",
    "loader": ", in the data loader",
    "optimizer": ", in the optimizer",
    "gap": ", between steps",
}


def median_deviation(times: Sequence[float]) -> float:
    usual = median_low(times)
    return median_low(abs(time - usual) for time in times)


class Origin(NamedTuple):
    """The ranks whose own time grew, at a key of PLACES. Empty if the records show none."""

    place: str = ""
    ranks: tuple[int, ...] = ()

    def words(self, pipelines: Collection[Ranks]) -> str:
        """As in "job rank 2, between steps"."""
        is_everywhere = len(self.ranks) == sum(map(len, pipelines)) > 2
        who = "every rank" if is_everywhere else job_ranks(self.ranks, pipelines)
        return who + PLACES[self.place]


class Delay(NamedTuple):
    """A step that took `excess` seconds too long, and stands for `weight` of the job's."""

    sample: Sample
    weight: float
    excess: float
    origin: Origin

    @property
    def lost(self) -> float:
        return self.weight * self.excess


@dataclass(frozen=True, eq=False)
class AlikeSteps:
    """Steps that all follow the optimizer or all do not, on one side of any slowdown.

    `sampled` is a fair sample of them, and `weighted` also has the longest.
    """

    sampled: Sequence[Sample]
    weighted: Sequence[tuple[Sample, float]] = ()

    @cached_property
    def period(self) -> float:
        return median_low(each.period for each in self.sampled)

    @cached_property
    def deviation(self) -> float:
        return median_deviation([each.period for each in self.sampled])

    @cached_property
    def by_rank(self) -> dict[int, list[RankTimes]]:
        every: dict[int, list[RankTimes]] = defaultdict(list)
        for sample in self.sampled:
            for rank, own in sample.times.items():
                every[rank].append(own)
        return every

    @cached_property
    def times(self) -> dict[int, RankTimes]:
        """Each job rank's medians."""
        return {
            rank: RankTimes(*map(median_low, zip(*own, strict=True)))
            for rank, own in self.by_rank.items()
        }

    def growth(self, times: Mapping[int, RankTimes], place: str) -> dict[int, float]:
        """By job rank, how much longer than usual these times are at that place."""
        field, usual = RankTimes._fields.index(place), self.times
        return {r: own[field] - usual[r][field] for r, own in times.items() if r in usual}

    def origin(self, times: Mapping[int, RankTimes], least: float) -> Origin:
        """Where these times are `least` seconds longer than usual. The other ranks only waited."""
        for place in PLACES:
            if ranks := [r for r, grown in self.growth(times, place).items() if grown >= least]:
                return Origin(place, tuple(sorted(ranks)))
        return Origin()

    def delay(self, sample: Sample, weight: float) -> Delay:
        excess = sample.period - self.period
        return Delay(sample, weight, excess, self.origin(sample.times, excess / 2))


# Whether steps come after a slowdown, and whether they follow the optimizer.
Kind = tuple[bool, bool]


@dataclass(frozen=True, eq=False)
class StepKinds:
    """A job's steps, sorted into those that are alike. `slow_from` is a slowdown's first serial."""

    sampled: Sequence[Sample]
    weighted: Sequence[tuple[Sample, float]]
    slow_from: float

    def kind_of(self, serial: int, starts_iteration: bool) -> Kind:
        return serial >= self.slow_from, starts_iteration

    @cached_property
    def alike(self) -> dict[Kind, AlikeSteps]:
        def having(kind: Kind, sample: Sample) -> bool:
            return self.kind_of(sample.serial, sample.starts_iteration) == kind

        kinds = sorted({self.kind_of(each.serial, each.starts_iteration) for each in self.sampled})
        return {
            kind: AlikeSteps(
                [sample for sample in self.sampled if having(kind, sample)],
                [each for each in self.weighted if having(kind, each[0])],
            )
            for kind in kinds
        }
