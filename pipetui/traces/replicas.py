"""Telling a wait for another replica from the action that it hides in.

DDP reduces gradients inside a stage's last backward, and FSDP gathers weights inside its first
forward. Whichever replica gets there first waits, and its action only looks long.
"""

from array import array
from bisect import insort
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from pipetui.schedules.actions import FORWARD, Action
from pipetui.schedules.cautions import DDP
from pipetui.timeline.model import REPLICAS, Interval, Lane, Timeline

# A wait is at least this share of the action's usual length.
_LEAST_WAIT = 0.25
# Actions that met in a collective end within this share of the wait of each other.
_SAME_END = 0.25


def without_replica_waits(steps: Sequence[Timeline]) -> list[Timeline]:
    """The same step of each replica, with waits for other replicas as intervals of their own."""
    has_ddp = DDP in (steps[0].wrappers or ())
    if not ((has_ddp or len(steps) > 1) and all(step.edges for step in steps)):
        return list(steps)
    lanes = [list(step.lanes) for step in steps]
    for rank, first in enumerate(steps[0].lanes):
        twins = [step.lanes[rank] for step in steps]
        if all(twin.actions == first.actions for twin in twins):
            for index, alike in _meeting_points(first.actions):
                for place, wait in enumerate(_waits(steps, twins, index, alike)):
                    if wait:
                        lanes[place][rank] = _trimmed(lanes[place][rank], index, wait)
    return [
        step if tuple(own) == step.lanes else replace(step, lanes=tuple(own)).with_graph(step.graph)
        for step, own in zip(steps, lanes, strict=True)
    ]


def _meeting_points(actions: Sequence[Action]) -> list[tuple[int, list[int]]]:
    """Each stage's first and last action by index, with the stage's others of the same kind."""
    alike: dict[tuple[int, str], list[int]] = defaultdict(list)
    ends: dict[int, list[int]] = {}
    for index, (stage, kind, _) in enumerate(actions):
        alike[stage, kind].append(index)
        ends.setdefault(stage, [index, index])[1] = index
    points = (index for first, last in ends.values() for index in {first, last})
    others = ((index, [i for i in alike[actions[index][:2]] if i != index]) for index in points)
    return [(index, rest) for index, rest in others if rest]


def _waits(
    steps: Sequence[Timeline], twins: Sequence[Lane], index: int, alike: list[int]
) -> list[float]:
    """How long each replica waited inside the action at `index`, going by the actions `alike`."""
    usual = [median([lane.ends[i] - lane.starts[i] for i in alike]) for lane in twins]
    excess = [
        max(0.0, lane.ends[index] - lane.starts[index] - length)
        for lane, length in zip(twins, usual, strict=True)
    ]
    # Under DDP the excess is the reduction, even where the replica that came last is not recorded.
    if not (DDP in (steps[0].wrappers or ()) and twins[0].actions[index].kind != FORWARD):
        origins = (step.edges.origin if step.edges else 0.0 for step in steps)
        ends = [lane.ends[index] + origin for lane, origin in zip(twins, origins, strict=True)]
        least, last_end = min(zip(excess, ends, strict=True))
        excess = [
            own - least if abs(end - last_end) < _SAME_END * (own - least) else 0.0
            for own, end in zip(excess, ends, strict=True)
        ]
    return [
        own if own > _LEAST_WAIT * length else 0.0
        for own, length in zip(excess, usual, strict=True)
    ]


def _trimmed(lane: Lane, index: int, wait: float) -> Lane:
    """The lane with a wait taken from the start of a forward, or from the end of a backward."""
    starts, ends, intervals = array("d", lane.starts), array("d", lane.ends), list(lane.intervals)
    if lane.actions[index].kind == FORWARD:
        starts[index] += wait
        insort(intervals, Interval(lane.starts[index], starts[index], REPLICAS))
    else:
        ends[index] -= wait
        insort(intervals, Interval(ends[index], lane.ends[index], REPLICAS))
    return lane.retimed(starts, ends, intervals)
