"""The time that ranks spend outside the schedule."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean

from pipetui.base.text import capitalized, seconds
from pipetui.traces.findings.digest import Ranks, RankTimes
from pipetui.traces.findings.finding import Cause, Finding, job_ranks
from pipetui.traces.findings.tally import Sample

_PARTS = {
    "loader": ("the data loader", "Try more workers or more prefetching."),
    "optimizer": ("the optimizer", "Try a fused one, or more microbatches for each of its steps."),
}


def mean_times(samples: Sequence[tuple[Sample, float]]) -> dict[int, RankTimes]:
    """Each job rank's mean times. Not medians: the optimizer may run once in several steps."""
    every: dict[int, list[tuple[RankTimes, float]]] = defaultdict(list)
    for sample, weight in samples:
        for rank, own in sample.times.items():
            every[rank].append((own, weight))
    means = {}
    for rank, pairs in sorted(every.items()):
        rows, weights = zip(*pairs, strict=True)
        means[rank] = RankTimes(*(fmean(column, weights) for column in zip(*rows, strict=True)))
    return means


def per_iteration(samples: Sequence[tuple[Sample, float]], steps: int) -> dict[int, RankTimes]:
    """Each rank's times in an iteration: one step that follows the optimizer, and the others."""
    firsts = [each for each in samples if each[0].starts_iteration]
    others = [each for each in samples if not each[0].starts_iteration] if steps > 1 else []
    first, other = mean_times(firsts if others and firsts else samples), mean_times(others)
    return {
        rank: RankTimes(
            *(a + (steps - 1) * b for a, b in zip(own, other.get(rank, own), strict=True))
        )
        for rank, own in first.items()
    }


def between_finding(
    by_rank: Mapping[int, RankTimes], cost: float, period: float, pipelines: Collection[Ranks]
) -> Finding:
    """The finding about time outside the schedule, which costs each step `cost` seconds.

    A rank that is long outside may only be waiting in a collective. So the ranks that measured the
    time in their loader or optimizer are named first.
    """
    least = min(cost, max(own.late for own in by_rank.values()))
    ranks = [rank for rank, own in by_rank.items() if own.gap >= 0.75 * least]
    detail, advice = "", "Time what the script does there: loading data, the optimizer, logging."
    for name, (words, remedy) in _PARTS.items():
        if named := [rank for rank in ranks if getattr(by_rank[rank], name) >= least / 2]:
            spent = max(getattr(by_rank[rank], name) for rank in named)
            ranks, detail, advice = named, f", {seconds(spent)} a step in {words}", remedy
            break
    share = min(1.0, max(by_rank[rank].gap for rank in ranks) / period)
    verb = "spend up to" if len(ranks) > 1 else "spends"
    statement = (
        f"{capitalized(job_ranks(ranks, pipelines))} {verb} "
        f"{share:.0%} of each iteration outside the schedule{detail}."
    )
    return Finding(Cause.BETWEEN_STEPS, tuple(ranks), cost / period, statement, advice)
