"""Who waited for whom: blockers and the critical path."""

import math
from typing import NamedTuple

from pipetui.schedules.actions import FORWARD
from pipetui.schedules.graph import NONE
from pipetui.timeline.model import Span, Timeline

_LOOKAHEAD = 256


class Gap(NamedTuple):
    """A stretch with no action on a rank.

    `upcoming` runs next. `blocker` supplies the last input that `upcoming` needs, and sends it at
    the time `ready`.
    """

    start: float
    end: float
    upcoming: Span | None = None
    blocker: Span | None = None
    ready: float = 0.0


def ready_time(timeline: Timeline, node: int) -> float:
    """When this node's input was sent."""
    return timeline.span_of(timeline.graph.waits[node]).end


def _last_supplied(timeline: Timeline, node: int) -> int:
    """Of the slot that starts at this node, the half whose input was ready last, or NONE."""
    sources, started = timeline.graph.sources, timeline.span_of(node).start
    halves = (node, node + 1) if node in timeline.graph.pairs else (node,)
    needing = [half for half in halves if sources[half] != NONE]
    # A measured pair starts its first half without waiting for the second half's input.
    supplied = [half for half in needing if timeline.span_of(sources[half]).end <= started]
    return max(supplied or needing[:1], key=lambda half: ready_time(timeline, half), default=NONE)


def gap_at(timeline: Timeline, rank: int, time: float) -> Gap | None:
    lane, graph = timeline.lanes[rank], timeline.graph
    if lane.span_at(time):
        return None
    index = lane.index_at(time) + 1
    start = lane.ends[index - 1] if index else 0.0
    if index == len(lane):
        return Gap(start, max(start, timeline.makespan))
    gap = Gap(start, lane.starts[index], lane.span(index))
    if (node := _last_supplied(timeline, graph.firsts[rank] + index)) == NONE:
        return gap
    blocker = timeline.span_of(graph.sources[node])
    return gap._replace(blocker=blocker, ready=ready_time(timeline, node))


def ready_instead(timeline: Timeline, rank: int, gap: Gap, time: float) -> Span | None:
    """A later action that has its input by `time`, and that only the rank's order holds back."""
    graph, lane = timeline.graph, timeline.lanes[rank]
    if not gap.blocker or gap.blocker.rank == rank:
        return None
    upcoming, travel = lane.index_at(time) + 1, gap.end - gap.ready
    for index in range(upcoming + 1, min(len(lane), upcoming + _LOOKAHEAD)):
        node, span = graph.firsts[rank] + index, lane.span(index)
        if span.paired and index == upcoming + 1:
            continue
        if graph.sources[node] == NONE:
            if (span.stage, span.kind) == (0, FORWARD):
                return span
        elif ready_time(timeline, node) + (travel if graph.links[node] else 0.0) <= time:
            return span
    return None


def hand_offs_at(timeline: Timeline, rank: int, time: float) -> list[tuple[Span, Span]]:
    """The senders and receivers of the action at `time`, or of the action that is awaited."""
    graph, lane = timeline.graph, timeline.lanes[rank]
    if not (span := lane.span_at(time)):
        gap = gap_at(timeline, rank, time)
        if gap and gap.blocker and gap.upcoming and gap.blocker.rank != rank:
            return [(gap.blocker, gap.upcoming)]
        return []
    node = graph.firsts[rank] + lane.index_at(time)
    found = [(timeline.span_of(graph.sources[node]), span)] if graph.links[node] else []
    if node in graph.receivers:
        found.append((span, timeline.span_of(graph.receivers[node])))
    return found


def last_to_finish(timeline: Timeline) -> Span | None:
    ends = (lane.span(-1) for lane in timeline.lanes if lane)
    return max(ends, key=lambda span: span.end, default=None)


def critical_path(timeline: Timeline) -> list[Span]:
    """The chain of spans that sets the makespan, in time order."""
    last = last_to_finish(timeline)
    return _chain(timeline, timeline.graph.firsts[last.rank + 1] - 1) if last else []


def chain_to(timeline: Timeline, span: Span, since: float) -> list[Span]:
    """The chain of spans that set this one's end, as far back as that time."""
    index = timeline.lanes[span.rank].actions.index(span.action)
    return _chain(timeline, timeline.graph.firsts[span.rank] + index, since)


def _chain(timeline: Timeline, node: int, since: float = -math.inf) -> list[Span]:
    graph, path = timeline.graph, dict[int, Span]()
    # A trace with skewed clocks could otherwise lead round in a circle.
    while node != NONE and node not in path and (span := timeline.span_of(node)).end > since:
        path[node] = span
        before = NONE if node == graph.firsts[span.rank] else node - 1
        half = NONE if span.paired else _last_supplied(timeline, node)
        if half != NONE and graph.links[half] and _held_up(timeline, span, before, half):
            node = graph.waits[half]
        else:
            node = before
    return list(reversed(path.values()))


def _held_up(timeline: Timeline, span: Span, before: int, half: int) -> bool:
    """Whether the input, and not the rank's own earlier work, decided when the span started."""
    if before == NONE or ready_time(timeline, half) > (free := timeline.span_of(before).end):
        return True
    if not timeline.is_simulated:
        return False
    # The input was sent earlier, but latency may still have kept the rank waiting.
    sending = timeline.lanes[span.rank].interval_at(free)
    return span.start > (sending.end if sending else free)
