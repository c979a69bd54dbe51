"""Pipelines of one shape side by side, and the ranks that are slower than their twins."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, median, median_low
from typing import Any

from pipetui.base.errors import InputError
from pipetui.base.text import capitalized
from pipetui.costs.stages import COST_NAMES, StageCosts
from pipetui.schedules.schedule import Schedule
from pipetui.simulator.engine import makespan
from pipetui.simulator.measured_costs import median_costs
from pipetui.timeline.model import Timeline
from pipetui.traces.findings.digest import Digest, Ranks
from pipetui.traces.findings.finding import Cause, Finding, job_ranks, times

# A rank is slow at the first ratio to its twins in a fifth of the steps, or at the second in most.
_PLAINLY_SLOW, _STEADILY_SLOW = 1.6, 1.15
_OFTEN, _NEARLY_ALWAYS, _STEPS_TO_BE_STEADY = 0.2, 0.9, 4
# Microbatches are uneven if this share of the replicas' steps have a long one, or a long batch.
_UNEVEN_SHARE, _LONG_BATCH = 0.1, 1.25


@dataclass(frozen=True, eq=False)
class Replica:
    """One pipeline's latest step, and its usual ones by their serial numbers."""

    ranks: Ranks
    latest: Timeline
    steps: Mapping[int, Digest]

    @cached_property
    def costs(self) -> StageCosts:
        return median_costs([step.costs for step in self.steps.values()])

    @cached_property
    def busy(self) -> list[float]:
        """How long each rank computes in a step, at its costs."""
        times = self.costs.times(self.latest.processes, self.latest.stages)
        lanes = self.latest.lanes
        return [sum(times[kind][stage] for stage, kind, _ in lane.actions) for lane in lanes]

    def with_ranks_scaled(self, costs: StageCosts, factors: Mapping[int, float]) -> StageCosts:
        """The costs, with the stages of these ranks taking so many times as long."""
        lanes = self.latest.lanes
        by_stage = {stage: by for rank, by in factors.items() for stage in lanes[rank].stages}
        return costs.with_stages_scaled([by_stage.get(s, 1.0) for s in range(self.latest.stages)])

    @cached_property
    def schedule(self) -> Schedule | None:
        """None if it cannot be simulated, as when it only evaluates."""
        try:
            return self.latest.complete_schedule()
        except InputError:
            return None

    def ideal(self, costs: StageCosts) -> float:
        """Its step at these costs with free hand-offs, or else its busiest rank's time."""
        if self.schedule:
            return makespan(self.schedule, costs.with_free_hand_offs())
        work = costs.work(self.latest.processes, self.latest.stages)
        busiest = max(sum(work[stage] for stage in lane.stages) for lane in self.latest.lanes)
        return busiest * self.latest.microbatches


@dataclass(frozen=True, eq=False)
class Twins:
    """Replicas of one pipeline, compared step by step: another may be behind each time."""

    replicas: Sequence[Replica]

    @cached_property
    def _by_step(self) -> dict[int, list[Digest]]:
        steps: dict[int, list[Digest]] = {}
        for replica in self.replicas:
            for serial, step in replica.steps.items():
                steps.setdefault(serial, []).append(step)
        return steps

    @cached_property
    def usual_costs(self) -> StageCosts:
        """Each stage's on an ordinary replica. Of two, that is the faster."""
        steps = self._by_step.values()
        return median_costs([median_costs([s.costs for s in twins], median_low) for twins in steps])

    @cached_property
    def worst_costs(self) -> StageCosts:
        """Those of whichever replica was behind in each step. A mean, as that may be a few."""
        behind = [max(twins, key=lambda step: step.weight) for twins in self._by_step.values()]
        return median_costs([step.costs for step in behind], fmean if self.replicas[1:] else median)

    @cached_property
    def is_uneven(self) -> bool:
        """Whether long microbatches, or else long batches, are too common to be chance."""
        steps = [step for replica in self.replicas for step in replica.steps.values()]
        long = sum(bool(step.sizes) for step in steps)
        return max(long, len(self.long_batches)) >= max(1, _UNEVEN_SHARE * len(steps))

    @cached_property
    def long_batches(self) -> list[float]:
        """The ratios to their twins of pipelines that were long on every rank, in some step.

        None count unless that moves between replicas, as one pipeline may have a slow machine.
        """
        found = []
        for replica in (each for each in self.replicas if len(each.ranks) > 1):
            least = list(map(min, self._rows_of(replica)))
            long = [ratio for ratio in least if ratio >= _LONG_BATCH]
            if long and not _is_steadily_slow(least):
                found.append(long)
        return [ratio for long in found for ratio in long] if found[1:] else []

    def steadily_slow(self, own: Replica) -> dict[int, float]:
        """Its ranks that are nearly always slower than their twins, with the usual ratio."""
        by_rank = enumerate(self.ratios[own])
        return {rank: median(ratios) for rank, ratios in by_rank if _is_steadily_slow(ratios)}

    @cached_property
    def ratios(self) -> dict[Replica, list[list[float]]]:
        """By rank and then by step, how many times as long as an ordinary twin each computes."""
        return {replica: self._ratios_of(replica) for replica in self.replicas}

    def _rows_of(self, own: Replica) -> list[list[float]]:
        """By step and then by rank."""
        rows = []
        for serial, step in own.steps.items():
            pairs = zip(step.ranks, self._usual_busy[serial], strict=True)
            rows.append([rank.busy / usual if usual else 1.0 for rank, usual in pairs])
        return rows

    def _ratios_of(self, own: Replica) -> list[list[float]]:
        rows = self._rows_of(own)
        # What all ranks of a pipeline share in a step is its batch, unless it is always so.
        batches = [median_low(row) or 1.0 for row in rows]
        if self.is_uneven and not _is_steadily_slow(batches):
            rows = [
                [ratio / batch for ratio in row] for row, batch in zip(rows, batches, strict=True)
            ]
        return list(map(list, zip(*rows, strict=True)))

    @cached_property
    def _usual_busy(self) -> dict[int, list[float]]:
        return {
            serial: [
                median_low([rank.busy for rank in alike])
                for alike in zip(*(step.ranks for step in twins), strict=True)
            ]
            for serial, twins in self._by_step.items()
        }


def slow_rank_findings(
    twins: Twins, period: float, pipelines: Collection[Ranks], numbers: Mapping[int, int]
) -> list[Finding]:
    """One for each replica with ranks that are always slow, and one for those that are at times.

    `numbers` has the steps' numbers, by their serials.
    """
    findings, at_times, first = [], dict[int, float](), twins.replicas[0]
    slow_steps: dict[int, float] = {}
    for replica in twins.replicas:
        steady = twins.steadily_slow(replica)
        for rank, ratios in enumerate(twins.ratios[replica]):
            by_step = zip(replica.steps, ratios, strict=True)
            plain = {numbers[serial]: ratio for serial, ratio in by_step if ratio >= _PLAINLY_SLOW}
            if rank not in steady and len(plain) >= max(2, _OFTEN * len(ratios)):
                at_times[replica.ranks[rank]] = median(plain.values())
                slow_steps |= plain
        if steady:
            mended = _without_slowness(replica, steady, twins.usual_costs)
            cost = replica.ideal(replica.costs) - replica.ideal(mended)
            slow = {replica.ranks[rank]: ratio for rank, ratio in steady.items()}
            findings.append(_finding(slow, cost / period, pipelines))
    if at_times:
        cost = first.ideal(twins.worst_costs) - first.ideal(twins.usual_costs)
        share = cost / period - max((finding.share for finding in findings), default=0.0)
        steps = tuple(sorted(slow_steps, key=lambda number: -slow_steps[number]))
        findings.append(_finding(at_times, share, pipelines, steps))
    return findings


def _is_steadily_slow(ratios: Sequence[float]) -> bool:
    least = _STEADILY_SLOW if len(ratios) >= _STEPS_TO_BE_STEADY else _PLAINLY_SLOW
    behind = sum(ratio > 1.1 for ratio in ratios)
    return median(ratios) >= least and behind >= _NEARLY_ALWAYS * len(ratios)


def _without_slowness(own: Replica, slow: Collection[int], usual: StageCosts) -> StageCosts:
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


def _finding(
    slow: Mapping[int, float],
    share: float,
    pipelines: Collection[Ranks],
    steps: tuple[int, ...] = (),
) -> Finding:
    ranks, ratio = tuple(sorted(slow)), times(max(slow.values()))
    twins = "twins" if len(pipelines) > 2 or ranks[1:] else "twin"
    claim = f"take up to {ratio} as long as their" if ranks[1:] else f"takes {ratio} as long as its"
    when = " in some steps" if steps else ""
    statement = f"{capitalized(job_ranks(ranks, pipelines))} {claim} {twins}{when}."
    advice = "Check that device, what else runs there, and whether its batches are larger."
    return Finding(Cause.SLOW_RANK, ranks, share, statement, advice, steps)
