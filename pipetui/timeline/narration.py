"""What is happening at a moment of a timeline, and why, in words."""

from pipetui.schedules.actions import FORWARD, KINDS
from pipetui.text import byte_size, counted, listed
from pipetui.timeline import metrics
from pipetui.timeline.blockers import Gap, gap_at, last_to_finish
from pipetui.timeline.model import OPTIMIZER, PREDICTED, SEND, Span, Timeline

_NAMED_RANKS = 2


def phase_at(timeline: Timeline, time: float) -> str:
    """Fill lasts until the first backward starts, and drain begins when the last forward ends."""
    if time >= timeline.makespan:
        return "optimizer" if time < timeline.extent else "done"
    started = [(lane, lane.index_at(time) + 1) for lane in timeline.lanes]
    if all(lane.kinds.count(FORWARD, 0, count) == count for lane, count in started):
        return "fill"
    last_forwards = ((lane, lane.kinds.rfind(FORWARD)) for lane in timeline.lanes)
    is_steady = any(index >= 0 and time < lane.ends[index] for lane, index in last_forwards)
    return "steady" if is_steady else "drain"


def narrate(timeline: Timeline, time: float) -> str:
    """What changed at the latest tick."""
    if time >= timeline.makespan:
        return f"All ranks are done. The bubble was {metrics.bubble(timeline):.0%} of their time."
    latest = [lane.span(i) for lane in timeline.lanes if (i := lane.index_at(time)) >= 0]
    if not latest:
        return "No rank has started."
    counts_ends = timeline.source == PREDICTED
    tick = max(s.end if counts_ends and s.end <= time else s.start for s in latest)
    events = [
        f"rank {s.rank} starts microbatch {s.microbatch}'s {KINDS[s.kind].name}"
        for s in latest
        if s.start == tick
    ]
    events += [f"rank {s.rank} falls idle" for s in latest if s.start < s.end == tick]
    if len(events) > _NAMED_RANKS + 1:
        events[_NAMED_RANKS:] = [f"{len(events) - _NAMED_RANKS} more ranks change"]
    busy = sum(time < span.end for span in latest)
    return f"{listed(events, 'and').capitalize()}. {busy} of {timeline.processes} busy."


def describe(timeline: Timeline, rank: int, time: float) -> str:
    """The block under the cursor, or why the rank is idle there."""
    lane = timeline.lanes[rank]
    if span := lane.span_at(time):
        return _describe_span(timeline, span)
    interval = lane.interval_at(time)
    if interval and interval.kind in (OPTIMIZER, SEND):
        sending = "is busy with hand-offs and torch" if timeline.in_seconds else "sends a hand-off"
        doing = sending if interval.kind == SEND else "runs the optimizer"
        return f"Rank {rank} {doing} for {timeline.format_time(interval.end - interval.start)}."
    gap = gap_at(timeline, rank, time)
    assert gap is not None
    return _explain_gap(timeline, rank, gap)


def _describe_span(timeline: Timeline, span: Span) -> str:
    show, lane = timeline.format_time, timeline.lanes[span.rank]
    if span.held is not None:
        held = byte_size(span.held)
    else:
        count = lane.held_counts[lane.index_at(span.start)] * metrics.stage_share(timeline)
        held = counted(count, "microbatch", "microbatches")
    return (
        f"{span.action}: {KINDS[span.kind].name} of microbatch {span.microbatch} on stage "
        f"{span.stage}, {show(span.start)} to {show(span.end)}; {held} held after it."
    )


def _explain_gap(timeline: Timeline, rank: int, gap: Gap) -> str:
    show = timeline.format_time
    if gap.upcoming is None:
        last = last_to_finish(timeline)
        if timeline.now is not None or last is None:
            return f"Rank {rank} has not started its next action."
        if last.rank == rank:
            return f"Rank {rank} was the last to finish, at {show(last.end)}."
        return (
            f"Rank {rank} has no work left: the step ends at {show(last.end)}, "
            f"with {last.action} on rank {last.rank}."
        )
    opening, blocker = f"Rank {rank} idle for {show(gap.end - gap.start)}", gap.blocker
    if blocker is None or blocker.rank == rank:
        return f"{opening}: {gap.upcoming.action} has its input; this is time between actions."
    tensor = "activation" if blocker.kind == FORWARD else "gradient"
    needs = f"needs microbatch {blocker.microbatch}'s {tensor} from rank {blocker.rank}"
    if gap.ready <= gap.start:
        return (
            f"{opening}: {needs}; {blocker.action} is done, and is handed over at {show(gap.end)}."
        )
    return f"{opening}: {needs}, whose {blocker.action} ends at {show(gap.ready)}."
