"""What is being planned for: its costs, and how they follow from a split."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from pipetui.errors import InputError, SettingError
from pipetui.schedules.actions import FORWARD
from pipetui.settings.costs import Costs
from pipetui.simulator.calibration import costs_of
from pipetui.timeline.model import Timeline

Split = tuple[int, ...]
COST_NAMES = ("forward", "backward_input", "backward_weight", "backward")


class Unit(NamedTuple):
    """One layer's costs, and the activation bytes that it holds for a microbatch."""

    forward: float = 0.0
    backward_input: float = 0.0
    backward_weight: float = 0.0
    backward: float = 0.0
    held: float = 0.0


@dataclass(frozen=True)
class Workload:
    """With `units`, a stage costs its units plus `per_stage`, and `costs` adds only hand-offs.

    `source` completes "Costs: ...". With `whole_first`, the first stage's I does nothing and its
    W does the whole backward, as in torch.
    """

    costs: Costs
    source: str = "typed"
    units: tuple[Unit, ...] = ()
    per_stage: Unit = Unit()  # noqa: RUF009 (a tuple)
    whole_first: bool = False
    stage_bytes: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def has_bytes(self) -> bool:
        return any(self.stage_bytes) or any(unit.held for unit in self.units)

    @property
    def stages(self) -> int | None:
        """The number of stages that per-stage cost lists pin."""
        costs = {name: getattr(self.costs, name) for name in COST_NAMES}
        lengths = {name: len(cost) for name, cost in costs.items() if isinstance(cost, tuple)}
        for (first, count), (name, other) in pairwise(lengths.items()):
            if count != other:
                raise SettingError(name, f"{name} lists {other} costs, but {first} lists {count}.")
        return next(iter(lengths.values()), None)

    @cached_property
    def _columns(self) -> list[tuple[float, ...]]:
        return list(zip(*self.units, strict=True))

    def _sums(self, column: int, split: Split) -> tuple[float, ...]:
        values, fixed = self._columns[column], self.per_stage[column]
        edges = pairwise((0, *accumulate(split)))
        return tuple(fixed + math.fsum(values[start:end]) for start, end in edges)

    def costs_for(self, split: Split | None) -> Costs:
        if not (self.units and split):
            return self.costs
        forward, inputs, weights, whole = (self._sums(column, split) for column in range(4))
        if self.whole_first:
            inputs, weights = (0.0, *inputs[1:]), (whole[0], *weights[1:])
        return replace(
            self.costs,
            forward=forward,
            backward_input=inputs,
            backward_weight=weights,
            backward=None if self.costs.backward is None else whole,
        )

    def bytes_for(self, split: Split | None) -> tuple[int, ...]:
        """What each stage holds for one microbatch."""
        return tuple(map(round, self._sums(4, split))) if self.units and split else self.stage_bytes


def from_layer_costs(layer_costs: tuple[float, ...], costs: Costs) -> Workload:
    figures: list[float] = []
    for name in COST_NAMES:
        figure = getattr(costs, name)
        if isinstance(figure, tuple):
            raise SettingError(
                name, f"{name} lists each stage's cost, and layer_costs would too: give one number."
            )
        figures.append(figures[1] + figures[2] if figure is None else figure)
    units = tuple(Unit(*(cost * figure for figure in figures)) for cost in layer_costs)
    return Workload(costs, f"typed, for {len(units)} layers", units)


def from_timeline(timeline: Timeline) -> Workload:
    """Each stage's mean costs, which pin the number of stages."""
    kinds = {(span.stage, span.kind) for lane in timeline.lanes for span in lane.spans}
    for stage in range(timeline.stages):
        if (stage, FORWARD) not in kinds or not {(stage, "B"), (stage, "W")} & kinds:
            raise InputError(
                f"This timeline has no whole forward and backward on stage {stage}, so it gives "
                "no costs. Take a finished training step, with every rank."
            )
    notes = []
    if all(kind != "W" for _, kind in kinds):
        notes.append("The timeline has only whole backwards, so I and W are taken as half each.")
    elif all(kind != "B" for _, kind in kinds):
        notes.append("The timeline has only split backwards, so a whole one is taken as I + W.")
    source = f"from the {timeline.source} timeline of {timeline.name.rpartition('/')[2]}"
    held = bytes_by_stage(timeline) if timeline.has_bytes else ()
    return Workload(costs_of(timeline), source, stage_bytes=held, notes=tuple(notes))


def bytes_by_stage(timeline: Timeline) -> tuple[int, ...]:
    """The most that one forward of each stage added to its rank's activations."""
    added = [0] * timeline.stages
    for lane in timeline.lanes:
        for span, before, after in zip(
            lane.spans, [0, *lane.held_bytes], lane.held_bytes, strict=False
        ):
            if span.kind == FORWARD:
                added[span.stage] = max(added[span.stage], after - before)
    return tuple(added)
