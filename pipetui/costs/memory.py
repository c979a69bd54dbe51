"""The one memory model: what each rank holds under a schedule, part by part."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import add
from typing import NamedTuple

from pipetui.costs.stages import StageCosts
from pipetui.schedules.actions import (
    BACKWARD,
    FORWARD,
    INPUT,
    KINDS,
    WEIGHT,
    Action,
    held_after,
    stage_of,
)
from pipetui.schedules.schedule import Schedule


class RankMemory(NamedTuple):
    """The bytes on a rank's device when it is fullest."""

    weights: int
    gradients: int
    optimizer_state: int
    activations: int
    # For the hand-offs that it receives.
    buffers: int
    scratch: int

    @property
    def total(self) -> int:
        return sum(self)


def rank_memory(schedule: Schedule, costs: StageCosts) -> list[RankMemory]:
    ranks = []
    for stages, peak in zip(schedule.stages_on, peak_activations(schedule, costs), strict=True):
        own = [costs.footprints[stage] for stage in stages]
        ranks.append(
            RankMemory(
                weights=round(sum(stage.weights for stage in own)),
                gradients=round(sum(stage.gradients for stage in own)),
                optimizer_state=round(sum(stage.optimizer_state for stage in own)),
                activations=peak,
                buffers=_buffer_bytes(costs, stages, schedule.microbatches),
                scratch=round(max(stage.scratch for stage in own)),
            )
        )
    return ranks


def fullest_rank_bytes(schedule: Schedule, costs: StageCosts) -> int:
    return max(rank.total for rank in rank_memory(schedule, costs))


def fixed_bytes(costs: StageCosts, stages: Sequence[int], microbatches: int) -> int:
    """All that the rank with these stages needs but its activations, whatever its order."""
    own = [costs.footprints[stage] for stage in stages]
    static, scratch = sum(stage.static_bytes for stage in own), max(stage.scratch for stage in own)
    return round(static + scratch) + _buffer_bytes(costs, stages, microbatches)


def _buffer_bytes(costs: StageCosts, stages: Sequence[int], microbatches: int) -> int:
    """A stage has a buffer for each microbatch's input, and one for each one's gradient."""
    if not costs.has_receive_buffers:
        return 0
    links = [0, *(stage.output for stage in costs.footprints[:-1]), 0]
    return round(microbatches * sum(links[stage] + links[stage + 1] for stage in stages))


def peak_activations(schedule: Schedule, costs: StageCosts) -> list[int]:
    """The most bytes of activations that each rank holds at once."""
    if costs.by_microbatch:
        return [max(activations_after(row, costs)) for row in schedule.rows]
    peaks = schedule.peaks(costs.activations, costs.growth)
    return [
        max(activations_after(row, costs)) if batch_bytes(costs, stages) else peak
        for peak, stages, row in zip(peaks, schedule.stages_on, schedule.rows, strict=True)
    ]


def activations_after(actions: Sequence[Action], costs: StageCosts) -> list[int]:
    """The bytes of activations that a rank holds after each of its actions."""
    if costs.by_microbatch:
        held = held_by_microbatch(actions, costs.by_microbatch)
    else:
        held = held_after(actions, costs.activations, costs.growth)
    for stage in set(map(stage_of, actions)):
        if batch_bytes(costs, [stage]):
            held = map(add, held, _batch_after(actions, costs, stage))
    return list(held)


def held_by_microbatch(actions: Sequence[Action], each: Sequence[StageCosts]) -> Iterator[int]:
    """As `held_after`, where each microbatch has sizes of its own."""
    held = 0
    for stage, kind, microbatch in actions:
        own = each[microbatch]
        if own.activations:
            held += KINDS[kind].holds * own.activations[stage]
        if own.growth and kind in (INPUT, WEIGHT):
            held += own.growth[stage] if kind == INPUT else -own.growth[stage]
        yield held


def batch_bytes(costs: StageCosts, stages: Sequence[int]) -> int:
    """What these stages keep of the step's tokens and targets."""
    if not costs.footprints:
        return 0
    return round(sum(costs.footprints[stage].batch for stage in stages))


def _batch_after(actions: Sequence[Action], costs: StageCosts, stage: int) -> Iterator[int]:
    freeing = WEIGHT if costs.unsplit_first_stage and stage == 0 else INPUT
    changes = {(stage, FORWARD): 1, (stage, BACKWARD): -1, (stage, freeing): -1}
    awaiting = accumulate(changes.get(action[:2], 0) for action in actions)
    size = batch_bytes(costs, [stage])
    return (size if count else 0 for count in awaiting)
