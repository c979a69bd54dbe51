"""Stages that are slower than their twins in other replicas, or than the other stages."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median, median_low
from typing import Any

from pipetui.costs.workload import COST_NAMES, Workload
from pipetui.errors import InputError
from pipetui.schedules.actions import BACKWARD, FORWARD
from pipetui.schedules.schedule import Schedule
from pipetui.simulator.calibration import median_costs
from pipetui.simulator.engine import makespan
from pipetui.text import capitalized, numbered
from pipetui.timeline.model import Timeline
from pipetui.traces.findings.digest import Digest, Ranks
from pipetui.traces.findings.finding import Cause, Finding, job_ranks, times

# A rank is slow at this ratio to its twins, or at the lower one if nearly always behind.
_PLAINLY_SLOW, _STEADILY_SLOW = 1.6, 1.15
_NEARLY_EVERY, _LEAST_STEPS = 0.9, 4
# Stages this close to the heaviest are heavy too.
_ALIKE = 0.9


@dataclass(frozen=True, eq=False)
class Replica:
    """One pipeline's latest step, and its usual ones by their serial numbers."""

    ranks: Ranks
    latest: Timeline
    steps: Mapping[int, Digest]

    @cached_property
    def costs(self) -> Workload:
        return median_costs([step.costs for step in self.steps.values()])

    @cached_property
    def schedule(self) -> Schedule | None:
        """None if it cannot be simulated, as when it only evaluates."""
        try:
            return self.latest.whole_schedule()
        except InputError:
            return None

    def ideal(self, costs: Workload) -> float:
        """Its step at these costs with free hand-offs, or else its busiest rank's time."""
        if self.schedule:
            return makespan(self.schedule, replace(costs, latency=0.0, overhead=0.0))
        work = stage_times(costs, self.latest)
        busiest = max(sum(work[stage] for stage in lane.stages) for lane in self.latest.lanes)
        return busiest * self.latest.microbatches


def stage_times(costs: Workload, step: Timeline) -> list[float]:
    """A forward and a whole backward."""
    by_kind = costs.resolve(step.processes, step.stages).times
    return [one + other for one, other in zip(by_kind[FORWARD], by_kind[BACKWARD], strict=True)]


def usual_costs(replicas: Sequence[Replica]) -> Workload:
    """Each stage's costs on an ordinary replica. Of two, that is the faster."""
    return median_costs([each.costs for each in replicas], median_low)


def usual_busy(replicas: Sequence[Replica]) -> dict[int, list[float]]:
    """By step, each rank's compute on an ordinary replica."""
    serials = {serial for each in replicas for serial in each.steps}
    rows = {n: [each.steps[n].ranks for each in replicas if n in each.steps] for n in serials}
    return {
        serial: [median_low([own.busy for own in twins]) for twins in zip(*steps, strict=True)]
        for serial, steps in rows.items()
    }


def slow_ranks(own: Replica, usual: Mapping[int, Sequence[float]]) -> dict[int, float]:
    """By rank within the pipeline, how many times as long as its twins it computes."""
    found = {}
    for rank in range(len(own.ranks)):
        pairs = ((step.ranks[rank].busy, usual[serial][rank]) for serial, step in own.steps.items())
        if ratios := [ours / theirs for ours, theirs in pairs if theirs]:
            ratio, behind = median(ratios), sum(each > 1.1 for each in ratios)
            is_steady = len(ratios) >= _LEAST_STEPS and behind >= _NEARLY_EVERY * len(ratios)
            if ratio >= (_STEADILY_SLOW if is_steady else _PLAINLY_SLOW):
                found[rank] = ratio
    return found


def without_slowness(own: Replica, slow: Collection[int], usual: Workload) -> Workload:
    """Its costs, with the usual ones on the stages of these ranks."""
    stages = {stage for rank in slow for stage in own.latest.lanes[rank].stages}
    mended: dict[str, Any] = {
        name: tuple(
            getattr(usual, name)[stage] if stage in stages else cost
            for stage, cost in enumerate(getattr(own.costs, name))
        )
        for name in COST_NAMES
    }
    return replace(own.costs, **mended)


def slow_rank_finding(
    own: Replica, slow: Mapping[int, float], share: float, pipelines: Collection[Ranks]
) -> Finding:
    ranks, ratio = tuple(own.ranks[rank] for rank in slow), times(max(slow.values()))
    twins = "twins" if len(pipelines) > 2 or ranks[1:] else "twin"
    claim = f"take up to {ratio} as long as their" if ranks[1:] else f"takes {ratio} as long as its"
    statement = f"{capitalized(job_ranks(ranks, pipelines))} {claim} {twins}."
    advice = "Check that device, what else runs there, and whether its batches are larger."
    return Finding(Cause.SLOW_RANK, ranks, share, statement, advice)


def imbalance_finding(
    costs: Workload, replicas: Sequence[Replica], share: float, pipelines: Collection[Ranks]
) -> Finding | None:
    step = replicas[0].latest
    work = stage_times(costs, step)
    heavy = [stage for stage, time in enumerate(work) if time >= _ALIKE * max(work)]
    if not (light := [time for time in work if 0 < time < _ALIKE * max(work)]):
        return None
    places = [lane.rank for lane in step.lanes if set(lane.stages) & set(heavy)]
    ranks = tuple(sorted(each.ranks[place] for each in replicas for place in places))
    ratio, others = times(max(work) / median(light)), "the others" if light[1:] else "the other"
    statement = (
        f"{numbered('Stage', heavy, 4)}, on {job_ranks(ranks, pipelines)}, "
        f"{'take' if heavy[1:] else 'takes'} {ratio} as long as {others}."
    )
    advice = "pipetui plan --timeline with --stage-layers finds a better split."
    advice += " If the stages are alike, check that device." * (len(replicas) == 1)
    return Finding(Cause.IMBALANCE, ranks, share, statement, advice)
