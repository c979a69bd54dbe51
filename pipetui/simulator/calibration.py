"""Reading costs off a measured timeline, and accounting for its step time with them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean, median

from pipetui.costs.workload import Workload
from pipetui.errors import InputError
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT
from pipetui.simulator.engine import simulate
from pipetui.timeline import metrics
from pipetui.timeline.blockers import ready_time
from pipetui.timeline.model import SEND, WAIT, Timeline


@dataclass(frozen=True)
class Breakdown:
    """Four parts that add up to a step's makespan, and the prediction they come from.

    `rest` is hand-offs and contention. It and `imbalance` can be slightly negative: actions vary
    about their mean, and some orders gain from uneven stages.
    """

    predicted: Timeline
    compute: float
    bubble: float
    imbalance: float
    rest: float


def costs_of(timeline: Timeline) -> Workload:
    """Each stage's mean costs, and the hand-off costs where the timeline shows them.

    A stage that ran only whole backwards is given half for I and half for W; one that ran only
    halves is given their sum for B.
    """
    samples: dict[tuple[int, str], list[float]] = defaultdict(list)
    for lane in timeline.lanes:
        for span in lane.spans:
            samples[span.stage, span.kind].append(span.duration)
    means = {key: fmean(durations) for key, durations in samples.items()}
    rows = []
    for stage in range(timeline.stages):
        half = means.get((stage, BACKWARD), 0.0) / 2
        inputs, weights = means.get((stage, INPUT), half), means.get((stage, WEIGHT), half)
        whole = means.get((stage, BACKWARD), inputs + weights)
        rows.append((means.get((stage, FORWARD), 0.0), inputs, weights, whole))
    forward, backward_input, backward_weight, backward = zip(*rows, strict=True)
    overhead = _overhead(timeline)
    return Workload(
        forward,
        backward_input,
        backward_weight,
        backward,
        latency=max(0.0, _delay(timeline) - overhead),
        overhead=overhead,
        in_seconds=timeline.in_seconds,
    )


def workload_of(timeline: Timeline) -> Workload:
    """`costs_of` a whole training step, with the bytes that each stage holds."""
    ran = {(stage, kind) for lane in timeline.lanes for stage, kind, _ in lane.actions}
    for stage in range(timeline.stages):
        if (stage, FORWARD) not in ran or not {(stage, BACKWARD), (stage, WEIGHT)} & ran:
            raise InputError(
                f"This timeline has no whole forward and backward on stage {stage}, so it gives "
                "no costs. Take a finished training step, with every rank."
            )
    kinds, notes = {kind for _, kind in ran}, []
    if WEIGHT not in kinds:
        notes.append("The timeline has only whole backwards, so I and W are taken as half each.")
    elif BACKWARD not in kinds:
        notes.append("The timeline has only split backwards, so a whole one is taken as I + W.")
    return replace(
        costs_of(timeline),
        held=bytes_by_stage(timeline) if timeline.has_bytes else (),
        source=f"from the {timeline.source} timeline of {timeline.name.rpartition('/')[2]}",
        notes=tuple(notes),
    )


def bytes_by_stage(timeline: Timeline) -> tuple[int, ...]:
    """The most that one forward of each stage added to its rank's activations."""
    added = [0] * timeline.stages
    for lane in timeline.lanes:
        changes = pairwise([0, *lane.held_bytes])
        for (stage, kind, _), (before, after) in zip(lane.actions, changes, strict=True):
            if kind == FORWARD:
                added[stage] = max(added[stage], after - before)
    return tuple(added)


def _overhead(timeline: Timeline) -> float:
    """Time between actions that was not spent waiting, per hand-off."""
    hand_offs = metrics.hand_offs(timeline)
    intervals = [interval for lane in timeline.lanes for interval in lane.intervals]
    if sends := [end - start for start, end, kind in intervals if kind == SEND]:
        return sum(sends) / max(1, hand_offs)
    if not hand_offs or not any(interval.kind == WAIT for interval in intervals):
        return 0.0
    unexplained = 0.0
    for lane in timeline.lanes:
        if lane:
            first, last = lane.starts[0], lane.ends[-1]
            waited = sum(
                end - start
                for start, end, kind in lane.intervals
                if kind == WAIT and first <= start and end <= last
            )
            unexplained += last - first - lane.busy - waited
    return max(0.0, unexplained / hand_offs)


def _delay(timeline: Timeline) -> float:
    """The usual time from a result to its use on a rank that was already waiting for it."""
    graph, delays = timeline.graph, []
    for _, node in graph.hand_offs():
        (rank, index), ready = graph.locate(node), ready_time(timeline, node)
        lane = timeline.lanes[rank]
        if index not in lane.paired and ready >= (lane.ends[index - 1] if index else 0.0):
            delays.append(lane.starts[index] - ready)
    return max(0.0, median(delays)) if delays else 0.0


def break_down(timeline: Timeline) -> Breakdown:
    schedule = timeline.whole_schedule()
    costs = replace(costs_of(timeline), latency=0.0, overhead=0.0)
    predicted = simulate(schedule, costs)
    balanced = simulate(schedule, costs.evened(timeline.processes))
    compute = sum(lane.busy for lane in timeline.lanes) / timeline.processes
    own_bubble = balanced.makespan * metrics.bubble(balanced)
    return Breakdown(
        predicted=predicted,
        compute=compute,
        bubble=own_bubble,
        imbalance=predicted.makespan - compute - own_bubble,
        rest=timeline.makespan - predicted.makespan,
    )
