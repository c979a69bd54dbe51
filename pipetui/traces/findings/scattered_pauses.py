"""Ranks that pause at different steps, so that each stalls all the others.

In a large job nearly every step then has a pause, and no step looks slow. So each rank is compared
with its own usual time.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from statistics import median, median_low
from typing import NamedTuple

from pipetui.base.text import capitalized, seconds
from pipetui.traces.findings.delays import (
    PLACES,
    AlikeSteps,
    Delay,
    Origin,
    StepKinds,
    median_deviation,
)
from pipetui.traces.findings.digest import Ranks, RankTimes
from pipetui.traces.findings.finding import Cause, Finding, job_ranks
from pipetui.traces.findings.tally import Sample

# A rank pauses if its own time grows by all of these: a share of the step, a number of its median
# deviations, and seconds.
_LEAST_SHARE, _LEAST_DEVIATIONS, _LEAST_SECONDS = 0.05, 8, 0.02
_LEAST_STEPS, _LEAST_QUIET_STEPS = 4, 3
# No rank pauses in more than this share of all steps, or of the steps that have a pause.
_MOST_OF_ALL, _MOST_OF_PAUSED = 0.4, 0.6
# A pause that is this many times the usual one is another matter, such as a checkpoint.
_MOST_TIMES_USUAL = 5
_ADVICE = (
    "If that is Python's garbage collection, have all ranks collect at the same step, as "
    "Megatron's --manual-gc does."
)


class _Pause(NamedTuple):
    """One step's pause, on one rank or a few. `length` is the longest of theirs."""

    sample: Sample
    weight: float
    length: float
    origin: Origin


class ScatteredPauses(NamedTuple):
    """The steps that have a pause, and the same steps as they would be without it."""

    delays: Sequence[Delay]
    length: float
    mended: dict[int, Sample]

    def finding(self, share: float, pipelines: Collection[Ranks]) -> Finding:
        ranks = tuple(sorted({rank for delay in self.delays for rank in delay.origin.ranks}))
        ((place, _),) = Counter(delay.origin.place for delay in self.delays).most_common(1)
        statement = (
            f"{capitalized(job_ranks(ranks, pipelines))} pause at different steps{PLACES[place]}, "
            f"for {seconds(self.length)} at a time, and each pause stalls the rest."
        )
        advice = "Try more workers or more prefetching." if place == "loader" else _ADVICE
        worst_first = sorted(self.delays, key=lambda delay: -delay.excess)
        steps = tuple(dict.fromkeys(delay.sample.number for delay in worst_first))
        return Finding(Cause.SCATTERED_PAUSES, ranks, share, statement, advice, steps)


def find_scattered_pauses(kinds: StepKinds) -> ScatteredPauses | None:
    by_kind = {alike: _pauses(alike) for alike in kinds.alike.values()}
    if not (every := [pause for pauses in by_kind.values() for pause in pauses]):
        return None
    length, delays, mended = median(pause.length for pause in every), [], {}
    for alike, pauses in by_kind.items():
        quiet = _quiet_period(alike, pauses)
        for sample, weight, own, origin in pauses:
            # A pause that the bubble hides costs nothing.
            excess = min(sample.period - quiet, own * len(origin.ranks))
            if own <= _MOST_TIMES_USUAL * length and excess >= _LEAST_SHARE * quiet:
                delays.append(Delay(sample, weight, excess, origin))
                mended[sample.serial] = _mended(sample, origin, excess, alike)
    by_rank = Counter[int]()
    for delay in delays:
        by_rank.update(dict.fromkeys(delay.origin.ranks, delay.weight))
    steps, paused = sum(weight for _, weight in kinds.weighted), sum(d.weight for d in delays)
    most = min(_MOST_OF_ALL * steps, _MOST_OF_PAUSED * paused)
    if len(delays) < _LEAST_STEPS or max(by_rank.values()) > most:
        return None
    return ScatteredPauses(delays, length, mended)


def _pauses(alike: AlikeSteps) -> list[_Pause]:
    floor = max(_LEAST_SHARE * alike.period, _LEAST_SECONDS)
    deviations: dict[tuple[int, str], float] = {}

    def stands_out(rank: int, place: str, growth: float) -> bool:
        if (rank, place) not in deviations:
            own_times = [getattr(own, place) for own in alike.by_rank[rank]]
            deviations[rank, place] = median_deviation(own_times)
        return growth >= _LEAST_DEVIATIONS * deviations[rank, place]

    pauses = []
    for sample, weight in (each for each in alike.weighted if not each[0].is_early):
        times = sample.times
        for place in PLACES:
            growth = alike.growth(times, place)
            ranks = [r for r, own in growth.items() if own >= floor and stands_out(r, place, own)]
            if place == "busy":
                ranks = [rank for rank in ranks if _grew_alone(rank, growth, sample.pipelines)]
            if ranks:
                if 2 * len(ranks) <= len(times):
                    origin = Origin(place, tuple(sorted(ranks)))
                    pauses.append(
                        _Pause(sample, weight, max(map(growth.__getitem__, ranks)), origin)
                    )
                break
    return pauses


def _grew_alone(rank: int, growth: dict[int, float], pipelines: Collection[Ranks]) -> bool:
    """False where the rest of its pipeline computed longer too, as it does on a larger batch."""
    own = next(ranks for ranks in pipelines if rank in ranks)
    others = [growth.get(other, 0.0) for other in own if other != rank]
    return not others or median_low(others) < growth[rank] / 4


def _quiet_period(alike: AlikeSteps, pauses: Sequence[_Pause]) -> float:
    """The usual step without a pause. Where there is hardly one, the pause is taken off."""
    paused = {pause.sample.serial for pause in pauses}
    quiet = [sample.period for sample in alike.sampled if sample.serial not in paused]
    if len(quiet) >= _LEAST_QUIET_STEPS or not pauses:
        return median_low(quiet)
    return max(0.0, median(pause.sample.period - pause.length for pause in pauses))


def _mended(sample: Sample, origin: Origin, excess: float, alike: AlikeSteps) -> Sample:
    def own_times(ranks: Ranks, times: Sequence[RankTimes]) -> tuple[RankTimes, ...]:
        pairs = zip(ranks, times, strict=True)
        return tuple(alike.times[rank] if rank in paused else own for rank, own in pairs)

    paused = set(origin.ranks)
    pipelines = {
        ranks: step
        if paused.isdisjoint(ranks)
        else step._replace(ranks=own_times(ranks, step.ranks))
        for ranks, step in sample.pipelines.items()
    }
    return sample._replace(period=sample.period - excess, pipelines=pipelines)
