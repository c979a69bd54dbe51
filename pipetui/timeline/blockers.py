"""Who waited for whom: blockers and the critical path."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from pipetui.schedules.actions import Action, prerequisites
from pipetui.timeline.model import PREDICTED, Lane, Span, Timeline

_indexes: WeakKeyDictionary[Lane, dict[tuple[int, str, int], Span]] = WeakKeyDictionary()


class Gap(NamedTuple):
    """A stretch with no action on a rank: what runs next, and the last input that it needed."""

    start: float
    end: float
    upcoming: Span | None
    blocker: Span | None


def find_span(timeline: Timeline, action: Action) -> Span | None:
    if (rank := timeline.placement.get(action.stage)) is None:
        return None
    lane = timeline.lanes[rank]
    if lane not in _indexes:
        _indexes[lane] = {(span.stage, span.kind, span.microbatch): span for span in lane.spans}
    return _indexes[lane].get(action)


def producer(timeline: Timeline, span: Span) -> Span | None:
    """The span whose result this one takes as its input."""
    for action in prerequisites(span.action, timeline.stages):
        if source := find_span(timeline, action):
            return source
    return None


def _released(timeline: Timeline, span: Span) -> Span:
    """The span at whose end this one's result is sent: a pair sends both at its end."""
    lane = timeline.lanes[span.rank]
    index = _index_of(lane, span)
    following = lane.spans[index + 1 : index + 2]
    return following[0] if following and following[0].paired else span


def _index_of(lane: Lane, span: Span) -> int:
    index = lane.index_at(span.start)
    while lane.spans[index] != span:  # spans that take no time share a start
        index -= 1
    return index


def last_input(timeline: Timeline, rank: int, index: int) -> Span | None:
    """Of the inputs that the slot starting at this span needs, the one that was ready last."""
    spans = timeline.lanes[rank].spans
    needing = [spans[index], *(span for span in spans[index + 1 : index + 2] if span.paired)]
    sources = [source for span in needing if (source := producer(timeline, span))]
    # A measured pair starts its first half without waiting for the second half's input.
    started = spans[index].start
    sources = [source for source in sources if source.end <= started] or sources[:1]
    return max(sources, key=lambda source: ready_time(timeline, source), default=None)


def ready_time(timeline: Timeline, span: Span) -> float:
    return _released(timeline, span).end


def gap_at(timeline: Timeline, rank: int, time: float) -> Gap | None:
    lane = timeline.lanes[rank]
    if lane.span_at(time):
        return None
    index = lane.index_at(time) + 1
    start = lane.spans[index - 1].end if index else 0.0
    if index == len(lane.spans):
        return Gap(start, max(start, timeline.makespan), None, None)
    upcoming = lane.spans[index]
    return Gap(start, upcoming.start, upcoming, last_input(timeline, rank, index))


def last_to_finish(timeline: Timeline) -> Span | None:
    ends = (lane.spans[-1] for lane in timeline.lanes if lane.spans)
    return max(ends, key=lambda span: span.end, default=None)


def critical_path(timeline: Timeline) -> list[Span]:
    """The chain of spans that sets the makespan, in time order."""
    span = last_to_finish(timeline)
    path: dict[Span, None] = {}
    # A trace with skewed clocks could otherwise lead round in a circle.
    while span is not None and span not in path:
        path[span] = None
        lane = timeline.lanes[span.rank]
        index = _index_of(lane, span)
        before = lane.spans[index - 1] if index else None
        source = None if span.paired else last_input(timeline, span.rank, index)
        if source and source.rank != span.rank and _held_up(timeline, span, before, source):
            span = _released(timeline, source)
        else:
            span = before
    return list(reversed(path))


def _held_up(timeline: Timeline, span: Span, before: Span | None, source: Span) -> bool:
    """Whether the input, and not the rank's own earlier work, decided when the span started."""
    if before is None or ready_time(timeline, source) > before.end:
        return True
    if timeline.source != PREDICTED:
        return False
    # The input was sent earlier, but latency may still have kept the rank waiting.
    sending = timeline.lanes[span.rank].interval_at(before.end)
    return span.start > (sending.end if sending else before.end)
