"""A job's time in parts that add up, and the findings that the larger ones make."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pipetui.schedules.catalog import title_of
from pipetui.simulator.calibration import ideal_step, median_costs
from pipetui.simulator.engine import makespan
from pipetui.simulator.measured import Measured
from pipetui.text import seconds
from pipetui.traces.findings import stages
from pipetui.traces.findings.between_steps import between_finding, mean_times
from pipetui.traces.findings.digest import Ranks, RankTimes
from pipetui.traces.findings.finding import Cause, Finding
from pipetui.traces.findings.slow_steps import slow_step_findings, slow_steps
from pipetui.traces.findings.stages import Replica
from pipetui.traces.findings.tally import Iterations, Point, Tally
from pipetui.traces.replicas import shape_of

COMPUTE, OTHER = "compute", "other"
# A smaller share than this is in the account, but is no finding.
_LEAST_SHARE = {
    Cause.BUBBLE: 0.05,
    Cause.IMBALANCE: 0.05,
    Cause.HAND_OFFS: 0.1,
    Cause.BETWEEN_STEPS: 0.1,
    Cause.SLOW_RANK: 0.05,
    Cause.SLOW_STEP: 0.0,
}
# A later replica is the slowest only if it is behind the first by more than noise.
_NOISE = 1.05


@dataclass(frozen=True, eq=False)
class Analysis:
    """Of so many `steps`. `shares` add up to 1, and `between` is one step's, by job rank."""

    steps: int = 0
    findings: tuple[Finding, ...] = ()
    shares: Mapping[str, float] = field(default_factory=dict)
    iterations: Iterations | None = None
    between: Mapping[int, RankTimes] = field(default_factory=dict)
    slowest: Ranks = ()
    points: tuple[Point, ...] = ()
    measured: Mapping[Ranks, Measured] = field(default_factory=dict)

    @property
    def tokens_per_second(self) -> float | None:
        """Of one pipeline."""
        each = self.iterations
        return each.tokens / each.seconds if each and each.tokens else None

    @property
    def between_iterations(self) -> dict[int, RankTimes]:
        steps = self.iterations.steps if self.iterations else 1
        return {rank: RankTimes(*(steps * x for x in own)) for rank, own in self.between.items()}

    def report(self) -> dict[str, Any]:
        return {
            "findings": [finding.report() for finding in self.findings],
            "iteration_seconds": self.iterations and self.iterations.seconds,
            "steps_per_iteration": self.iterations and self.iterations.steps,
            "time_shares": dict(self.shares) or None,
            "between_steps": [
                {"rank": rank, "seconds": own.gap, "optimizer": own.optimizer, "loader": own.loader}
                for rank, own in self.between_iterations.items()
            ],
        }


def analyse(tally: Tally) -> Analysis:
    every, slow = tally.weighted(), slow_steps(tally)
    slow_serials = {step.sample.serial for step in slow}
    by_rank = mean_times([each for each in every if each[0].serial not in slow_serials])
    # What the first steps take longer is no finding, and so it is left out of the time too.
    total = sum(sample.period * weight for sample, weight in every)
    total -= sum(step.excess for step in slow if step.sample.is_settling)
    period, replicas = total / tally.count, _replicas(tally, slow_serials)
    pipelines = [each.ranks for each in replicas]

    def late(replica: Replica) -> float:
        return sum(by_rank[rank].late for rank in replica.ranks if rank in by_rank)

    lengths = {each: each.ideal(each.costs) + late(each) for each in replicas}
    slowest = max(replicas, key=lambda each: lengths[each] * (_NOISE if each is replicas[0] else 1))
    findings = slow_step_findings(slow, total, pipelines)
    lost = sum(step.excess * step.weight for step in slow if not step.sample.is_settling)
    parts, of_stages = _inside_steps(slowest, replicas, period)
    left = period - lost / tally.count - sum(parts.values())
    between = max(0.0, min(left, late(slowest)))
    hand_offs = max(0.0, min(left - between, _hand_offs(slowest)))
    parts |= {Cause.HAND_OFFS: hand_offs, Cause.BETWEEN_STEPS: between}
    parts |= {Cause.SLOW_STEP: lost / tally.count, OTHER: max(0.0, left - between - hand_offs)}
    findings += [*of_stages, _hand_off_finding(slowest, hand_offs / period)]
    if between:
        findings.append(between_finding(by_rank, between, period, pipelines))
    kept = [each for each in findings if each.share >= _LEAST_SHARE[each.cause]]
    iterations = tally.iterations()
    return Analysis(
        steps=tally.count,
        findings=tuple(sorted(kept, key=lambda finding: -finding.share)),
        shares={str(name): part / (sum(parts.values()) or 1) for name, part in parts.items()},
        iterations=iterations,
        between=by_rank if iterations else {},
        slowest=slowest.ranks,
        points=tuple(tally.points),
        measured={each.ranks: _measured(each, late(each), kept, tally.count) for each in replicas},
    )


def _replicas(tally: Tally, slow_serials: set[int]) -> list[Replica]:
    replicas = []
    for ranks, latest in sorted(tally.latest.items()):
        steps = {s.serial: s.pipelines[ranks] for s in tally.sampled if ranks in s.pipelines}
        usual = {serial: step for serial, step in steps.items() if serial not in slow_serials}
        replicas += [Replica(ranks, latest, usual or steps)] * bool(steps)
    return replicas


def _inside_steps(
    slowest: Replica, replicas: Sequence[Replica], period: float
) -> tuple[dict[str, float], list[Finding]]:
    """The slowest replica's step with free hand-offs, in parts, and the findings on stages."""
    by_shape: dict[tuple[int, ...], list[Replica]] = defaultdict(list)
    for each in replicas:
        by_shape[shape_of(each.latest)].append(each)
    pipelines, findings, lost = [each.ranks for each in replicas], [], 0.0
    for twins in by_shape.values():
        usual, busy = stages.usual_costs(twins), stages.usual_busy(twins)
        for each in twins:
            if slow := stages.slow_ranks(each, busy):
                mended = stages.without_slowness(each, slow, usual)
                cost = max(0.0, each.ideal(each.costs) - each.ideal(mended))
                findings.append(stages.slow_rank_finding(each, slow, cost / period, pipelines))
                lost = cost if each is slowest else lost
    twins = by_shape[shape_of(slowest.latest)]
    parts, of_schedule = _of_schedule(slowest, twins, period, pipelines)
    return parts | {Cause.SLOW_RANK: lost}, findings + of_schedule


def _of_schedule(
    own: Replica, twins: Sequence[Replica], period: float, pipelines: Sequence[Ranks]
) -> tuple[dict[str, float], list[Finding]]:
    """At an ordinary replica's costs, so that one slow device is not taken for a bad split."""
    costs, step = stages.usual_costs(twins), own.latest
    if not own.schedule:
        compute = sum(stages.stage_times(costs, step)) * step.microbatches / step.processes
        return {COMPUTE: compute, Cause.BUBBLE: 0.0, Cause.IMBALANCE: 0.0}, []
    ideal = ideal_step(own.schedule, costs)
    imbalance = max(0.0, ideal.imbalance)
    bubble = max(0.0, ideal.predicted.makespan - ideal.compute - imbalance)
    statement = (
        f"The bubble of {title_of(step.name)} at P = {step.processes}, M = {step.microbatches} is "
        f"{bubble / ((bubble + ideal.compute) or 1):.0%} of a step even with equal stages."
    )
    advice = "Try more microbatches, or pipetui plan --timeline for another order."
    ranks = tuple(sorted(rank for each in twins for rank in each.ranks))
    findings = (
        Finding(Cause.BUBBLE, ranks, bubble / period, statement, advice),
        stages.imbalance_finding(costs, twins, imbalance / period, pipelines),
    )
    parts = {COMPUTE: ideal.compute, Cause.BUBBLE: bubble, Cause.IMBALANCE: imbalance}
    return parts, [finding for finding in findings if finding]


def _hand_offs(own: Replica) -> float:
    return makespan(own.schedule, own.costs) - own.ideal(own.costs) if own.schedule else 0.0


def _hand_off_finding(own: Replica, share: float) -> Finding:
    costs = own.costs
    statement = (
        f"Each hand-off costs about {seconds(costs.latency + costs.overhead)}, from one action's "
        "end to the next one's start."
    )
    advice = "Try larger microbatches or fewer stages per rank, and check the links between ranks."
    return Finding(Cause.HAND_OFFS, own.ranks, share, statement, advice)


def _measured(own: Replica, between: float, findings: Sequence[Finding], steps: int) -> Measured:
    notes = tuple(
        f"{finding.statement} These costs include that: --pipeline picks another replica."
        for finding in findings
        if finding.cause is Cause.SLOW_RANK and finding.ranks[0] in own.ranks
    )
    costs = median_costs([step.alone for step in own.steps.values()])
    return Measured(own.latest, costs, steps, between, notes)
