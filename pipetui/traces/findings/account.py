"""A job's mean step in parts that add up, and the findings on its schedule, split and links."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean, median

from pipetui.base.text import numbered, seconds
from pipetui.schedules.catalog import title_of
from pipetui.simulator.engine import makespan
from pipetui.simulator.measured_costs import ideal_step
from pipetui.traces.findings.digest import Ranks
from pipetui.traces.findings.finding import Cause, Finding, job_ranks, times
from pipetui.traces.findings.tally import Sample
from pipetui.traces.findings.twins import Replica, Twins
from pipetui.traces.findings.uneven import UnevenLoss

COMPUTE, REPLICAS, OTHER = "compute", "replicas", "other"
# Stages this close to the heaviest are heavy too.
_ALIKE = 0.9


def account(
    twins: Twins,
    own: Replica,
    usual: Sequence[tuple[Sample, float]],
    period: float,
    lost: Mapping[Cause, float],
    uneven: UnevenLoss | None,
) -> dict[str, float]:
    """The seconds of a mean step, by what they go on.

    The `usual` steps are weighted, and `lost` is what a mean step loses to the others' excess.
    The schedule and the split are judged at an ordinary replica's costs, so that one slow device
    is not taken for a bad split. The later parts are cut down to the time that is left.
    """
    costs = uneven.even_costs if uneven else twins.usual_costs
    ideal, step = own.ideal(costs), own.latest
    work = costs.work(step.processes, step.stages)
    parts = {COMPUTE: sum(work) * step.microbatches / step.processes, Cause.BUBBLE: 0.0}
    hand_offs = 0.0
    if own.schedule:
        even = ideal_step(own.schedule, costs)
        parts = {COMPUTE: even.compute, Cause.BUBBLE: min(even.bubble, ideal - even.compute)}
        hand_offs = makespan(own.schedule, own.costs) - own.ideal(own.costs)
    parts[Cause.IMBALANCE] = ideal - sum(parts.values())
    parts[Cause.UNEVEN] = uneven.lost if uneven else 0.0
    # With uneven microbatches some replica is always behind, though no rank need be slow.
    behind_by = own.ideal(twins.worst_costs) - ideal
    parts[Cause.SLOW_RANK] = min(behind_by, lost[Cause.SLOW_RANK]) if uneven else behind_by
    parts |= {str(cause): time for cause, time in lost.items() if cause not in parts}
    samples, weights = zip(*usual, strict=True)
    behind = [max(each.pipelines.values(), key=lambda step: step.weight) for each in samples]
    has_twins = len(twins.replicas) > 1
    reducing = median(each.replicas + (each.tail if has_twins else 0.0) for each in behind)
    for name, part in (
        (Cause.BETWEEN_STEPS, fmean([each.late for each in behind], weights)),
        (Cause.HAND_OFFS, hand_offs),
        (REPLICAS, reducing),
        (OTHER, period),
    ):
        parts[name] = max(0.0, min(part, period - sum(parts.values())))
    return {name: max(0.0, part) for name, part in parts.items()}


def bubble_finding(twins: Twins, own: Replica, parts: dict[str, float], period: float) -> Finding:
    step, bubble = own.latest, parts[Cause.BUBBLE]
    statement = (
        f"The bubble of {title_of(step.name)} at P = {step.processes}, M = {step.microbatches} is "
        f"{bubble / ((bubble + parts[COMPUTE]) or 1):.0%} of a step even with equal stages."
    )
    advice = "Try more microbatches, or pipetui plan --timeline for another order."
    ranks = tuple(sorted(rank for each in twins.replicas for rank in each.ranks))
    return Finding(Cause.BUBBLE, ranks, bubble / period, statement, advice)


def imbalance_findings(twins: Twins, share: float, pipelines: Collection[Ranks]) -> list[Finding]:
    """None where the stages differ only in how their time falls on the kinds of action."""
    step = twins.replicas[0].latest
    work = twins.usual_costs.work(step.processes, step.stages)
    heavy = [stage for stage, time in enumerate(work) if time >= _ALIKE * max(work)]
    if not (light := [time for time in work if 0 < time < _ALIKE * max(work)]):
        return []
    places = [lane.rank for lane in step.lanes if set(lane.stages) & set(heavy)]
    ranks = tuple(sorted(each.ranks[place] for each in twins.replicas for place in places))
    ratio, others = times(max(work) / median(light)), "the others" if light[1:] else "the other"
    statement = (
        f"{numbered('Stage', heavy, 4)}, on {job_ranks(ranks, pipelines)}, "
        f"{'take' if heavy[1:] else 'takes'} {ratio} as long as {others}."
    )
    advice = "pipetui plan --timeline finds a better split (for torch, with --stage-layers)."
    if len(twins.replicas) == 1:
        advice += " If the stages are alike, check that device."
    return [Finding(Cause.IMBALANCE, ranks, share, statement, advice)]


def hand_off_finding(own: Replica, share: float) -> Finding:
    statement = (
        f"Each hand-off costs about {seconds(own.costs.latency + own.costs.overhead)}, from one "
        "action's end to the next one's start."
    )
    advice = "Try larger microbatches or fewer stages per rank, and check the links between ranks."
    return Finding(Cause.HAND_OFFS, own.ranks, share, statement, advice)
