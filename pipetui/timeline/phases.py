"""Fill, steady state and drain."""

import math
from typing import NamedTuple

from pipetui.schedules.actions import FORWARD
from pipetui.timeline.model import Lane, Timeline


class Phase(NamedTuple):
    name: str
    start: float
    end: float


def _first_backward(lane: Lane) -> float:
    forwards = len(lane) - len(lane.kinds.lstrip(FORWARD))
    return lane.starts[forwards] if forwards < len(lane) else math.inf


def phases(timeline: Timeline) -> list[Phase]:
    """Drain begins as the last forward ends. Fill lasts until every rank has begun a backward.

    A schedule that drains before that, as GPipe does, has no steady state.
    """
    lanes = timeline.lanes
    drain = max((x.ends[x.kinds.rfind(FORWARD)] for x in lanes if FORWARD in x.kinds), default=0.0)
    if timeline.now is not None:
        drain = timeline.makespan
    steady = min(drain, max(map(_first_backward, lanes)))
    every = ("fill", 0.0, steady), ("steady", steady, drain), ("drain", drain, timeline.makespan)
    return [Phase(name, start, end) for name, start, end in every if end > start]


def phase_at(timeline: Timeline, time: float) -> str:
    after = "optimizer" if time < timeline.extent else "done"
    return next((phase.name for phase in phases(timeline) if time < phase.end), after)
