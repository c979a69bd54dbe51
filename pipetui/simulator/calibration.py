"""Reading costs off a measured timeline, and accounting for its step time with them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import fmean, median

from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT
from pipetui.settings.costs import Costs
from pipetui.simulator.engine import simulate
from pipetui.timeline import metrics
from pipetui.timeline.blockers import producer, ready_time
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


def costs_of(timeline: Timeline) -> Costs:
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
    return Costs(
        forward,
        backward_input,
        backward_weight,
        backward,
        latency=max(0.0, _delay(timeline) - overhead),
        overhead=overhead,
        in_seconds=timeline.in_seconds,
    )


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
        if lane.spans:
            first, last = lane.spans[0].start, lane.spans[-1].end
            waited = sum(
                end - start
                for start, end, kind in lane.intervals
                if kind == WAIT and first <= start and end <= last
            )
            unexplained += last - first - lane.busy - waited
    return max(0.0, unexplained / hand_offs)


def _delay(timeline: Timeline) -> float:
    """The usual time from a result to its use on a rank that was already waiting for it."""
    delays = []
    for lane in timeline.lanes:
        idle_since = 0.0
        for span in lane.spans:
            source = producer(timeline, span)
            if source and source.rank != span.rank and not span.paired:
                ready = ready_time(timeline, source)
                if ready >= idle_since:
                    delays.append(span.start - ready)
            idle_since = span.end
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
