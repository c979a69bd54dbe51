"""What an edit did to the step, in words."""

from pipetui.base.text import counted, numbered, round_off
from pipetui.timeline import metrics
from pipetui.timeline.model import Timeline


def step_time(timeline: Timeline) -> float | None:
    """With the optimizer, where that is timed. None for a deadlock."""
    return round_off(timeline.extent) if timeline.stuck_at is None else None


def are_comparable(one: Timeline, other: Timeline) -> bool:
    """Pasted text may have another shape, and a calibration may turn ticks into seconds."""
    has_one_unit = one.in_seconds == other.in_seconds or bool(one.ring or other.ring)
    return one.shape == other.shape and has_one_unit


def effect(before: Timeline, after: Timeline) -> str:
    """Empty for a deadlock, which has its own words."""
    old, new = step_time(before), step_time(after)
    if new is None or not are_comparable(before, after):
        return ""
    if old is None:
        return "The deadlock is gone."
    time = "takes as long as before"
    if new != old:
        time = f"is {after.format_length(abs(new - old))} {'longer' if new > old else 'shorter'}"
    peaks = zip(metrics.peak_microbatches(before), metrics.peak_microbatches(after), strict=True)
    changes = {rank: now - was for rank, (was, now) in enumerate(peaks) if now != was}
    if not changes:
        return f"The step {time}."
    if len(changes) > 1:
        return f"The step {time}, and the peaks of {numbered('rank', changes)} change."
    ((rank, change),) = changes.items()
    amount = f"{counted(abs(change), 'microbatch')} {'more' if change > 0 else 'less'}"
    return f"The step {time}, and rank {rank} holds {amount}."
