"""What a plan says about the split: which layers it moves, or what balance would gain."""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

from pipetui.costs.stages import Split
from pipetui.costs.units import unit_ranges
from pipetui.planner.plan import Plan
from pipetui.simulator.engine import makespan

_LEAST_GAIN = 1.05


class Move(NamedTuple):
    """The rank that the plan relieves most, and of how many layers."""

    rank: int
    layers: float


class Imbalance(NamedTuple):
    """The busiest ranks, their work over an even share, and the gain from evening that out."""

    ranks: list[int]
    ratio: float
    gain: float


def layers_moved(plan: Plan) -> Move | None:
    """Against the measured job if its layers are known, or else against the baseline."""
    request = plan.request
    if request.job and (had := request.options.stage_layers) and plan.stage_layers:
        before = _by_rank(had, [lane.stages for lane in request.job.timeline.lanes])
        after = _by_rank(plan.stage_layers, plan.schedule.stages_on)
    elif plan.split and plan.baseline.split:
        before = layers_by_stage(plan, plan.baseline.split)
        after = _by_rank(layers_by_stage(plan, plan.split), plan.schedule.stages_on)
    else:
        return None
    if len(before) != len(after) or plan.schedule.is_two_way:
        return None
    moves = [
        Move(rank, old - new) for rank, (old, new) in enumerate(zip(before, after, strict=True))
    ]
    most = max(moves, key=lambda move: move.layers)
    return most if most.layers > 0 else None


def layers_by_stage(plan: Plan, split: Split) -> list[float]:
    """A model's layer is two units, and its embedding and head are no layers."""
    if not plan.request.is_of_model:
        return list(split)
    after_layers = 2 * plan.request.settings.layers + 1
    return [max(0, min(end, after_layers) - max(first, 1)) / 2 for first, end in unit_ranges(split)]


def _by_rank(by_stage: Sequence[float], stages_on: Sequence[Sequence[int]]) -> list[float]:
    return [sum(by_stage[stage] for stage in stages) for stages in stages_on]


# It takes a simulation, and the Plan tab asks at every poll of a search.
@lru_cache(maxsize=1)
def imbalance(plan: Plan) -> Imbalance | None:
    """For costs by stage, which leave the planner no layers to move. None if little is lost."""
    schedule, costs = plan.schedule, plan.costs
    if plan.request.units or plan.reordering or not costs.stages or schedule.processes == 1:
        return None
    even = makespan(schedule, costs.evened(schedule.processes))
    work = _by_rank(costs.work(schedule.processes, schedule.stages), schedule.stages_on)
    if not even or plan.makespan < _LEAST_GAIN * even:
        return None
    busiest = [rank for rank, own in enumerate(work) if math.isclose(own, max(work), rel_tol=0.01)]
    if len(busiest) == len(work):
        return None
    return Imbalance(busiest, max(work) / fmean(work), plan.makespan / even)
