"""Microbatches of different lengths: the bubbles that they open, and the waits between replicas.

A long microbatch is long on every stage, where a slow rank or a heavy stage is long for every
microbatch.
"""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean, median
from typing import NamedTuple

from pipetui.costs.stages import StageCosts
from pipetui.simulator.measured_costs import median_costs
from pipetui.traces.findings.digest import Digest
from pipetui.traces.findings.finding import Cause, Finding, times
from pipetui.traces.findings.twins import Replica, Twins

# So many steps are simulated, each on so many of the replicas that had the most work in it.
_MOST_STEPS, _MOST_REPLICAS = 24, 6


class UnevenLoss(NamedTuple):
    """The seconds that a mean step loses, and the `even_costs` of the same work spread evenly."""

    within: float
    between: float
    # In words, what is long.
    evidence: str
    even_costs: StageCosts

    @property
    def lost(self) -> float:
        return self.within + self.between

    def finding(self, twins: Twins, period: float) -> Finding:
        statement = f"Microbatches are uneven: {self.evidence}, on every stage."
        advice = "Reorder them with pipetui.order_microbatches."
        if twins.replicas[1:]:
            statement += (
                f" That costs {self.within / period:.0%} in bubbles, and "
                f"{self.between / period:.0%} in waits for the replica with the most work."
            )
            advice = "Give the replicas equal work"
            advice += ", and reorder with pipetui.order_microbatches." if self.within else "."
        ranks = tuple(sorted(rank for each in twins.replicas for rank in each.ranks))
        return Finding(Cause.UNEVEN, ranks, self.lost / period, statement, advice)


def uneven_loss(twins: Twins) -> UnevenLoss | None:
    """None if the microbatches are even. Ranks that are always slow are taken to be ordinary."""
    first = twins.replicas[0]
    if not (twins.is_uneven and first.schedule):
        return None
    serials = sorted({serial for replica in twins.replicas for serial in replica.steps})
    serials = serials[:: -(-len(serials) // _MOST_STEPS)]
    slow = {replica: twins.steadily_slow(replica) for replica in twins.replicas}
    steps = [
        [
            _mended(each, each.steps[serial], slow[each])
            for each in twins.replicas
            if serial in each.steps
        ]
        for serial in serials
    ]
    even = median_costs([step.costs for replicas in steps for step in replicas], fmean)
    within, behind = [], []
    for replicas in steps:
        heaviest = sorted(replicas, key=lambda step: -step.costs.microbatch_work)[:_MOST_REPLICAS]
        makespan, step = max(
            ((first.ideal(_with_sizes(each)), each) for each in heaviest), key=lambda pair: pair[0]
        )
        behind.append(makespan)
        within.append(makespan - first.ideal(step.costs))
    lost = max(0.0, fmean(behind) - first.ideal(even))
    bubbles = min(lost, max(0.0, fmean(within))) if twins.replicas[1:] else lost
    return UnevenLoss(bubbles, lost - bubbles, _evidence(twins), even)


def _evidence(twins: Twins) -> str:
    longest = [max(s.sizes) for each in twins.replicas for s in each.steps.values() if s.sizes]
    if 2 * len(longest) >= len(twins.long_batches):
        return f"a step's longest takes {times(median(longest))} the mean"
    ratio = times(median(twins.long_batches))
    return f"now one replica's and now another's take {ratio} as long as the rest"


def _mended(replica: Replica, step: Digest, slow: Mapping[int, float]) -> Digest:
    factors = {rank: 1 / ratio for rank, ratio in slow.items()}
    return step._replace(costs=replica.with_ranks_scaled(step.costs, factors))


def _with_sizes(step: Digest) -> StageCosts:
    each = tuple(step.costs.with_compute_times(size) for size in step.sizes)
    return replace(step.costs, by_microbatch=each)
