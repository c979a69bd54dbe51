"""Fill, steady state and drain."""

import math
from typing import NamedTuple

from pipetui.schedules.actions import FORWARD
from pipetui.timeline.model import Lane, Timeline


class StepPhase(NamedTuple):
    """A step's fill, steady state or drain."""

    name: str
    start: float
    end: float


def _first_backward(lane: Lane) -> float:
    forwards = len(lane) - len(lane.kinds.lstrip(FORWARD))
    return lane.starts[forwards] if forwards < len(lane) else math.inf


def phases(timeline: Timeline) -> list[StepPhase]:
    """The step's fill, steady state and drain, without any that is empty.

    Fill lasts until every rank has begun a backward, and drain begins as the last forward ends. A
    schedule that drains before it has filled, as GPipe does, has no steady state. A deadlock has
    only the part that runs, and the part that never does.
    """
    lanes = timeline.lanes
    if timeline.stuck_at is not None:
        rest = timeline.ring[0][0].start, timeline.makespan
        return [StepPhase("runs", 0.0, timeline.stuck_at), StepPhase("never runs", *rest)]
    last_forwards = (
        lane.ends[lane.kinds.rfind(FORWARD)] for lane in lanes if FORWARD in lane.kinds
    )
    drain = max(last_forwards, default=0.0) if timeline.now is None else timeline.makespan
    steady = min(drain, max(map(_first_backward, lanes)))
    every = ("fill", 0.0, steady), ("steady", steady, drain), ("drain", drain, timeline.makespan)
    return [StepPhase(name, start, end) for name, start, end in every if end > start]


def phase_at(timeline: Timeline, time: float) -> str:
    after = "optimizer" if time < timeline.extent else "done"
    return next((phase.name for phase in phases(timeline) if time < phase.end), after)
