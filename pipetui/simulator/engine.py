"""The one timing loop: every action starts as early as it can."""

import math
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise, repeat
from operator import add, mul
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pipetui.base.errors import InputError
from pipetui.costs.memory import activations_after
from pipetui.costs.stages import StageCosts
from pipetui.schedules.deadlock import never_run
from pipetui.schedules.graph import Graph
from pipetui.schedules.schedule import Schedule
from pipetui.timeline.model import (
    OPTIMIZER,
    SEND,
    Interval,
    Lane,
    StageContents,
    Timeline,
)

# The room for the arrows of a deadlock's ring, as a share of the picture.
_DEADLOCK_GAP = 0.15


class _Timing(NamedTuple):
    """When each node runs, in ticks. A node is done when it has also sent its results."""

    starts: list[float]
    durations: list[float]
    done: list[float]
    ticks_per_unit: float


# The planner asks for a large schedule's step time, and later for its timeline.
_last_timed: WeakKeyDictionary[Graph, tuple[StageCosts, _Timing]] = WeakKeyDictionary()


def _time(schedule: Schedule, costs: StageCosts) -> _Timing:
    if (last := _last_timed.pop(schedule.graph, None)) and last[0] == costs:
        return last[1]
    if schedule.graph.has_deadlock:
        raise InputError(f"{schedule.name} deadlocks: pipetui check says where.")
    return _time_until_stuck(schedule, costs)


def _time_until_stuck(schedule: Schedule, costs: StageCosts) -> _Timing:
    graph, by_kind = schedule.graph, costs.times(schedule.processes, schedule.stages)
    # A stage's share of a typed cost is a whole number of these, and whole numbers add exactly.
    ticks_per_unit = 1e6 * schedule.stages

    def ticks(time: float) -> float:
        exact = time * ticks_per_unit
        nearest = (exact + 0.5) // 1
        return nearest if math.isclose(nearest, exact, rel_tol=1e-14) else exact

    if costs.by_microbatch:
        if (count := len(costs.by_microbatch)) != schedule.microbatches:
            raise InputError(f"The costs are for M = {count}, and not {schedule.microbatches}.")
        own = costs.action_times(graph.actions, schedule.processes, schedule.stages)
        durations = busy = list(map(ticks, own))
    else:
        times = {kind: list(map(ticks, by_stage)) for kind, by_stage in by_kind.items()}
        durations = busy = list(graph.by_node(lambda stage, kind: times[kind][stage]))
    ranks, waits, links, pairs = graph.ranks, graph.waits, graph.links, graph.pairs
    if (share := costs.pair_share) != 1:

        @cache
        def overlapped(first: float, second: float) -> tuple[float, float]:
            both, early = ticks(share * (first + second) / ticks_per_unit), share * first // 1
            return early, both - early

        for node in pairs:
            durations[node : node + 2] = overlapped(durations[node], durations[node + 1])
    if overhead := ticks(costs.overhead):
        busy = list(map(add, durations, map(mul, repeat(overhead), graph.send_counts)))
    # Link s leads into stage s, and link 0 stands for an input that is already on the rank.
    delays = [0.0] + [ticks(costs.latency)] * (schedule.stages - 1)
    free = [0.0] * schedule.processes
    # The last entry of `done` stands for the input that the first stage does not need.
    starts, done = [0.0] * len(busy), [0.0] * (len(busy) + 1)
    for node in graph.order:
        rank = ranks[node]
        start = done[waits[node]] + delays[links[node]]
        if node in pairs:
            start = max(start, done[waits[node + 1]] + delays[links[node + 1]])
        if start < free[rank]:
            start = free[rank]
        starts[node] = start
        free[rank] = done[node] = start + busy[node]
    return _Timing(starts, durations, done, ticks_per_unit)


def makespan(schedule: Schedule, costs: StageCosts) -> float:
    """The step time alone, without the work of making a timeline."""
    starts, durations, _, ticks_per_unit = timing = _time(schedule, costs)
    _last_timed[schedule.graph] = costs, timing
    lasts = (first - 1 for first in schedule.graph.firsts[1:])
    return max(starts[node] + durations[node] for node in lasts) / ticks_per_unit


def simulate(
    schedule: Schedule, costs: StageCosts | None = None, contents: tuple[StageContents, ...] = ()
) -> Timeline:
    costs = costs or StageCosts()
    return _timeline(schedule, costs, _time(schedule, costs), contents)


def simulate_deadlock(schedule: Schedule, costs: StageCosts) -> Timeline:
    """The order as far as it runs. After a gap, each rank has the actions that it never runs."""
    graph, timing = schedule.graph, _time_until_stuck(schedule, costs)
    stuck_at, left_over = max(timing.done), sorted(never_run(graph))
    work_left = [0.0] * schedule.processes
    for node in left_over:
        work_left[graph.ranks[node]] += timing.durations[node]
    free = [stuck_at + _DEADLOCK_GAP * (stuck_at + max(work_left))] * schedule.processes
    for node in left_over:
        rank = graph.ranks[node]
        timing.starts[node] = free[rank]
        free[rank] = timing.done[node] = free[rank] + timing.durations[node]
    timeline = _timeline(schedule, costs, timing, ())
    return replace(timeline, stuck_at=stuck_at / timing.ticks_per_unit).with_graph(graph)


def _timeline(
    schedule: Schedule, costs: StageCosts, timing: _Timing, contents: tuple[StageContents, ...]
) -> Timeline:
    lanes = tuple(_lane(schedule, costs, timing, rank) for rank in range(schedule.processes))
    shape = schedule.stages, schedule.microbatches
    timeline = Timeline(
        schedule.name, costs.label, lanes, *shape, costs.in_seconds, contents=contents
    )
    return timeline.with_graph(schedule.graph)


def _lane(schedule: Schedule, costs: StageCosts, timing: _Timing, rank: int) -> Lane:
    first, last = schedule.graph.firsts[rank : rank + 2]
    scale, row, begun = timing.ticks_per_unit, schedule.rows[rank], timing.starts[first:last]
    starts = [time / scale for time in begun]
    ends = sent = [time / scale for time in timing.done[first:last]]
    intervals = []
    if costs.overhead or costs.dispatch:
        ends = [time / scale for time in map(add, begun, timing.durations[first:last])]
        # No action follows the last one, so it keeps its dispatch, and the step its length.
        ends[:-1] = map(max, starts, [end - costs.dispatch for end in ends[:-1]])
        intervals = [Interval(a, b, SEND) for a, b in zip(ends, sent, strict=True) if b > a]
    if optimizing := costs.optimizer_time(schedule, rank):
        intervals.append(Interval(sent[-1], sent[-1] + optimizing, OPTIMIZER))
    held = activations_after(row, costs) if costs.has_bytes else ()
    paired = schedule.paired[rank]
    together = () if costs.runs_pairs_in_turn else paired
    return Lane(
        rank, row, starts, ends, intervals, held, paired, costs.activations, together=together
    )


def sharing_cores(schedule: Schedule, costs: StageCosts, cores: int) -> StageCosts:
    """The costs, slowed by as much as the ranks that are at work outnumber the cores."""
    if schedule.processes <= cores:
        return costs
    timing = _time(schedule, costs)
    moments = sorted([*zip(timing.starts, repeat(1)), *zip(timing.done[:-1], repeat(-1))])
    at_work = accumulate(change for _, change in moments)
    stretched = sum(
        (later - time) * max(1.0, count / cores)
        for ((time, _), (later, _)), count in zip(pairwise(moments), at_work, strict=False)
    )
    return costs.slowed(stretched / moments[-1][0])
