"""Reading costs off a measured timeline, and accounting for its step time with them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from operator import attrgetter, sub
from statistics import median
from typing import Any

from pipetui.costs.stages import StageCosts
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT
from pipetui.schedules.graph import Graph
from pipetui.schedules.schedule import Schedule
from pipetui.simulator.engine import simulate
from pipetui.timeline import metrics
from pipetui.timeline.model import REPLICAS, SEND, WAIT, Timeline, by_node


@dataclass(frozen=True)
class Breakdown:
    """Parts that add up to a step's makespan, and the prediction they come from.

    `rest` is hand-offs and contention, without any wait for `replicas`. It and `imbalance` can be
    slightly negative: actions vary about their mean, and some orders gain from uneven stages.
    """

    predicted: Timeline
    compute: float
    bubble: float
    imbalance: float
    rest: float
    replicas: float = 0.0


def costs_of(timeline: Timeline, *, alone: bool = False) -> StageCosts:
    """Each stage's mean costs, and the hand-off costs where the timeline shows them.

    A stage that ran only whole backwards is given half for I and half for W; one that ran only
    halves is given their sum for B. With `alone`, actions that shared their time with another count
    only where there is no other sample.
    """
    starts, ends = by_node(timeline.lanes)
    durations = list(map(sub, ends, starts))
    samples = _nodes_alone(timeline) if alone else timeline.graph.nodes_by_work
    means = {
        work: math.fsum(map(durations.__getitem__, nodes)) / len(nodes)
        for work, nodes in samples.items()
    }
    rows = []
    for stage in range(timeline.stages):
        half = means.get((stage, BACKWARD), 0.0) / 2
        inputs, weights = means.get((stage, INPUT), half), means.get((stage, WEIGHT), half)
        whole = means.get((stage, BACKWARD), inputs + weights)
        rows.append((means.get((stage, FORWARD), 0.0), inputs, weights, whole))
    forward, backward_input, backward_weight, backward = zip(*rows, strict=True)
    overhead = _overhead(timeline)
    return StageCosts(
        forward,
        backward_input,
        backward_weight,
        backward,
        latency=max(0.0, _delay(timeline.graph, starts, ends) - overhead),
        overhead=overhead,
        in_seconds=timeline.in_seconds,
        runs_pairs_in_turn=timeline.in_seconds,
    )


def _nodes_alone(timeline: Timeline) -> dict[tuple[int, str], list[int]]:
    """By stage and kind, the actions that had their rank to themselves, or else the others."""
    graph = timeline.graph
    together = {
        first + index - earlier
        for first, lane in zip(graph.firsts, timeline.lanes, strict=False)
        for index in lane.together
        for earlier in (0, 1)
    }
    alone = {
        work: own
        for work, nodes in graph.nodes_by_work.items()
        if (own := [node for node in nodes if node not in together])
    }
    # Halves that ran alone say more of a backward than a whole one that did not.
    return {
        (stage, kind): nodes
        for (stage, kind), nodes in graph.nodes_by_work.items()
        if kind == FORWARD or (stage, INPUT) not in alone
    } | alone


def median_costs(
    steps: Sequence[StageCosts], middle: Callable[[Sequence[float]], float] = median
) -> StageCosts:
    """Each figure's median, over the costs of several steps of one pipeline."""
    medians: dict[str, Any] = {}
    for name, cost in steps[0].as_settings.items():
        every = [getattr(step, name) for step in steps]
        is_list = isinstance(cost, tuple)
        medians[name] = tuple(map(middle, zip(*every, strict=True))) if is_list else middle(every)
    return replace(steps[0], **medians)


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
    intervals = list(chain.from_iterable(lane.intervals for lane in timeline.lanes))
    kinds = set(map(attrgetter("kind"), intervals))
    if SEND in kinds:
        return sum(end - start for start, end, kind in intervals if kind == SEND) / max(
            1, hand_offs
        )
    if not hand_offs or WAIT not in kinds:
        return 0.0
    unexplained = 0.0
    for lane in timeline.lanes:
        if lane:
            first, last = lane.starts[0], lane.ends[-1]
            waited = sum(
                end - start
                for start, end, kind in lane.intervals
                if kind in (WAIT, REPLICAS) and first <= start and end <= last
            )
            unexplained += last - first - lane.busy - waited
    return max(0.0, unexplained / hand_offs)


def _delay(graph: Graph, starts: Sequence[float], ends: Sequence[float]) -> float:
    """The usual time from a result to its use on a rank that was already waiting for it."""
    delays = []
    waits, pairs, firsts = graph.waits, graph.pairs, set(graph.firsts)
    for _, node in graph.hand_offs():
        ready = ends[waits[node]]
        if node - 1 not in pairs and (node in firsts or ready >= ends[node - 1]):
            delays.append(starts[node] - ready)
    return max(0.0, median(delays)) if delays else 0.0


def break_down(timeline: Timeline) -> Breakdown:
    compute = sum(lane.busy for lane in timeline.lanes) / timeline.processes
    ideal = ideal_step(timeline.complete_schedule(), costs_of(timeline))
    rest = timeline.makespan - ideal.predicted.makespan
    replicas = max(0.0, min(rest, metrics.replica_wait(timeline)))
    imbalance = ideal.predicted.makespan - compute - ideal.bubble
    return Breakdown(ideal.predicted, compute, ideal.bubble, imbalance, rest - replicas, replicas)


def ideal_step(schedule: Schedule, costs: StageCosts) -> Breakdown:
    """The step at these costs, with free hand-offs."""
    costs = costs.with_free_hand_offs()
    predicted = simulate(schedule, costs)
    balanced = simulate(schedule, costs.evened(schedule.processes))
    compute = sum(lane.busy for lane in predicted.lanes) / schedule.processes
    bubble = balanced.makespan * metrics.bubble(balanced)
    return Breakdown(predicted, compute, bubble, predicted.makespan - compute - bubble, 0.0)
