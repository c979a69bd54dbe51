"""One step of one pipeline, in the few figures that findings need."""

from array import array
from collections.abc import Sequence
from operator import add
from statistics import fmean
from typing import NamedTuple

from pipetui.costs.stages import StageCosts
from pipetui.schedules.graph import NONE
from pipetui.simulator.measured_costs import costs_of
from pipetui.timeline import metrics
from pipetui.timeline.long_microbatches import long_microbatches, may_be_uneven, microbatch_times
from pipetui.timeline.model import Timeline

# A pipeline goes by the job's numbers for its ranks.
Ranks = tuple[int, ...]


class RankTimes(NamedTuple):
    """One rank's seconds in a step, and before it."""

    busy: float
    # Outside the schedule, before the step.
    gap: float = 0.0
    # How much of the gap the pipeline lost.
    late: float = 0.0
    optimizer: float = 0.0
    loader: float = 0.0


class Digest(NamedTuple):
    """The figures of one pipeline's step."""

    ranks: tuple[RankTimes, ...]
    costs: StageCosts
    # The costs of the actions that had their rank to themselves.
    alone: StageCosts
    period: float
    # The longest that a rank waited for its replicas.
    replicas: float
    # From the last action's end to the step's, where Megatron and FSDP reduce gradients.
    tail: float
    starts_iteration: bool
    # If some microbatch was long on every stage, each one's time over their mean.
    sizes: Sequence[float] = ()

    @property
    def late(self) -> float:
        return sum(rank.late for rank in self.ranks)

    @property
    def weight(self) -> float:
        """Of replicas in one step, the others wait for the one with the most."""
        return self.late + max(rank.busy for rank in self.ranks)

    def after(self, evaluation: "Digest | None") -> "Digest":
        """With the time between steps that came before an evaluation, which itself is left out."""
        if evaluation is None:
            return self
        earlier = (rank._replace(busy=0.0) for rank in evaluation.ranks)
        return self._replace(
            ranks=tuple(
                RankTimes(*map(add, *pair)) for pair in zip(self.ranks, earlier, strict=True)
            ),
            period=self.period + evaluation.late,
            starts_iteration=self.starts_iteration or evaluation.starts_iteration,
        )


def has_gaps(step: Timeline) -> bool:
    return step.edges is not None and all(rank.gap is not None for rank in step.edges.ranks)


def period_of(step: Timeline) -> float:
    """From the end of the step before, or else from this one's first action, to its end."""
    if not (step.edges and has_gaps(step)):
        return step.extent
    return max(rank.left for rank in step.edges.ranks) - _end_before(step)


def _end_before(step: Timeline) -> float:
    assert step.edges is not None
    return max(rank.began - (rank.gap or 0.0) for rank in step.edges.ranks)


def digest(step: Timeline) -> Digest:
    costs = costs_of(step)
    alone = costs_of(step, alone=True) if any(lane.together for lane in step.lanes) else costs
    starts = step.edges is not None and step.edges.starts_iteration
    left = max(rank.left for rank in step.edges.ranks) if step.edges else 0.0
    waits = metrics.replica_wait(step), max(0.0, left - step.makespan)
    return Digest(_times(step), costs, alone, period_of(step), *waits, starts, _sizes(step))


def _sizes(step: Timeline) -> Sequence[float]:
    if not (may_be_uneven(step) and long_microbatches(rows := microbatch_times(step))):
        return ()
    totals = list(map(sum, zip(*rows, strict=True)))
    mean = fmean(totals)
    return array("f", [total / mean for total in totals])


def _times(step: Timeline) -> tuple[RankTimes, ...]:
    if not (step.edges and has_gaps(step)):
        return tuple(RankTimes(lane.busy) for lane in step.lanes)
    graph, end_before, ranks = step.graph, _end_before(step), []
    for lane, first, edges in zip(step.lanes, graph.firsts, step.edges.ranks, strict=False):
        # A rank that is back before its first input is ready has cost the pipeline nothing.
        source = graph.sources[first] if lane else NONE
        ready = end_before if source == NONE else step.span_of(source).end
        gap, parts = edges.gap or 0.0, (edges.optimizer or 0.0, edges.loader or 0.0)
        ranks.append(RankTimes(lane.busy, gap, min(gap, max(0.0, edges.began - ready)), *parts))
    return tuple(ranks)
