"""What is happening at a moment of a timeline, and why, in words."""

from pipetui.base.text import byte_size, counted, listed, number
from pipetui.schedules.actions import FORWARD, KINDS
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.timeline import metrics
from pipetui.timeline.blockers import Gap, gap_at, hand_offs_at, last_to_finish, ready_instead
from pipetui.timeline.long_microbatches import long_one_behind
from pipetui.timeline.model import ESTIMATED, OPTIMIZER, REPLICAS, SEND, Lane, Span, Timeline

_STATUSES = {OPTIMIZER: "optimizer", SEND: "sends", REPLICAS: "waits for twin"}


def rank_status(timeline: Timeline, rank: int, time: float) -> str:
    """What a rank is doing, in two or three words."""
    lane = timeline.lanes[rank]
    if span := lane.span_at(time):
        if len(group := lane.at_once(lane.index_at(time))) == 2:
            return " with ".join(f"{lane.kinds[i]}{lane.actions[i].microbatch}" for i in group)
        return f"{KINDS[span.kind].short_name} {span.microbatch}"
    interval = lane.interval_at(time)
    if interval and interval.kind in _STATUSES:
        return _STATUSES[interval.kind]
    gap = gap_at(timeline, rank, time)
    if gap is None or gap.upcoming is None:
        return "done" if timeline.now is None else "waits"
    if gap.blocker is None or gap.blocker.rank == rank:
        return "pauses"
    return f"waits for {gap.blocker.kind}{gap.blocker.microbatch}"


def holding(timeline: Timeline, rank: int, time: float) -> str:
    lane = timeline.lanes[rank]
    if timeline.has_bytes:
        return f"holds {byte_size(lane.level_at(lane.held_bytes, time))}"
    return f"holds {number(_microbatches_held(timeline, lane, time))}"


def _microbatches_held(timeline: Timeline, lane: Lane, time: float) -> float:
    return lane.level_at(lane.held_counts, time) * metrics.stage_share(timeline)


def overview(timeline: Timeline) -> str:
    """The sentence for when there is no cursor."""
    if not metrics.bubble(timeline):
        return "No rank is ever idle, so there is no bubble."
    words = "The gaps are the bubble: time in which a rank computes nothing."
    if timeline.is_two_way:
        words += " Microbatches enter at both ends, so two ranks hold each stage."
    return words


def describe_deadlock(timeline: Timeline) -> str:
    """The ring of a deadlock, from wait to wait."""
    links = []
    for place, (stuck, needed) in enumerate(timeline.ring):
        behind = timeline.ring[(place + 1) % len(timeline.ring)][0]
        link = f"{stuck.action} needs {needed.action}"
        if needed != behind:
            link += f", which rank {needed.rank} runs after {behind.action}"
        links.append(link)
    return f"Deadlock: {'; '.join(links)}."


def describe(timeline: Timeline, rank: int, time: float) -> str:
    """One sentence: the block under the cursor, or why the rank is idle there."""
    lane = timeline.lanes[rank]
    if span := lane.span_at(time):
        if len(group := lane.at_once(lane.index_at(time))) > 1:
            start, end = map(timeline.format_time, (lane.starts[group[0]], lane.ends[group[-1]]))
            names = listed((lane.actions[index] for index in group), "and")
            words = f"Rank {rank} runs {names} at the same time, from {start} to {end}."
            moves = _hand_off_words(timeline, span)
            return f"{words} {span.action} {moves}." if moves else words
        return describe_span(timeline, span)
    interval = lane.interval_at(time)
    if interval and interval.kind == REPLICAS:
        length = timeline.format_length(interval.end - interval.start)
        return f"Rank {rank} waits about {length} for the same stage of another replica."
    if interval and interval.kind in (OPTIMIZER, SEND):
        is_torch = timeline.in_seconds and timeline.source != ESTIMATED
        doing = "is busy with hand-offs and torch" if is_torch else "sends a hand-off"
        if interval.kind == OPTIMIZER:
            doing = "runs the optimizer"
            if timeline.source == ESTIMATED:
                doing += ", with any replicas,"
        return f"Rank {rank} {doing} for {timeline.format_length(interval.end - interval.start)}."
    gap = gap_at(timeline, rank, time)
    assert gap is not None
    return f"{_explain_gap(timeline, rank, gap)}{_held_back(timeline, rank, gap, time)}."


def _tensor(sender: Span) -> str:
    return "activation" if sender.kind == FORWARD else "gradient"


def _hand_off_words(timeline: Timeline, span: Span) -> str:
    return ", and ".join(
        f"sends the {_tensor(sender)} to rank {receiver.rank}"
        if sender == span
        else f"takes the {_tensor(sender)} from rank {sender.rank}"
        for sender, receiver in hand_offs_at(timeline, span.rank, span.start)
    )


def describe_span(timeline: Timeline, span: Span) -> str:
    show, moves = timeline.format_time, _hand_off_words(timeline, span)
    return (
        f"Rank {span.rank} runs microbatch {span.microbatch}'s {KINDS[span.kind].name} "
        f"({span.action}) from {show(span.start)} to {show(span.end)}"
        + (f": it {moves}." if moves else ".")
    )


def _explain_gap(timeline: Timeline, rank: int, gap: Gap) -> str:
    show = timeline.format_time
    if gap.upcoming is None:
        last = last_to_finish(timeline)
        if timeline.now is not None or last is None:
            return f"Rank {rank} has not started its next action"
        if last.rank == rank:
            return f"Rank {rank} was the last to finish, at {show(last.end)}"
        return (
            f"Rank {rank} has no work left: the step ends at {show(last.end)}, "
            f"with {last.action} on rank {last.rank}"
        )
    opening = f"Rank {rank} is idle for {timeline.format_length(gap.end - gap.start)}"
    blocker = gap.blocker
    if blocker is None or blocker.rank == rank:
        return f"{opening}: {gap.upcoming.action} has its input; this is time between actions"
    if long := long_one_behind(timeline, gap):
        opening += f", behind the long microbatch {long[0]} ({long[1]:.1f}× the usual)"
    needs = (
        f"it needs microbatch {blocker.microbatch}'s {_tensor(blocker)} from rank {blocker.rank}"
    )
    held_up = timeline.lanes[blocker.rank].interval_at(blocker.end)
    if held_up and held_up.kind == REPLICAS:
        return f"{opening}: {needs}, which waits for another replica until {show(held_up.end)}"
    if gap.ready <= gap.start:
        return f"{opening}: {needs}, whose {blocker.action} is done and arrives at {show(gap.end)}"
    return f"{opening}: {needs}, whose {blocker.action} ends at {show(gap.ready)}"


def _held_back(timeline: Timeline, rank: int, gap: Gap, time: float) -> str:
    """The clause for a rank that has work ready, but whose schedule makes it wait."""
    if not gap.upcoming or not (ready := ready_instead(timeline, rank, gap, time)):
        return ""
    lane, built_in = timeline.lanes[rank], SCHEDULE_TYPES.get(timeline.name)
    rule = f"runs {gap.upcoming.action} first"
    if ready.kind == FORWARD and lane.level_at(lane.held_counts, time) == lane.peak_count:
        held = counted(_microbatches_held(timeline, lane, time), "microbatch")
        rule = f"holds at most {held} here"
    return (
        f"; {KINDS[ready.kind].name} {ready.microbatch} is ready, but "
        f"{built_in.title if built_in else 'the schedule'} {rule}"
    )
