"""Costs in which a unit's depend on the split: on its place in its stage, or on v."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate

from pipetui.costs.models.architecture import ModelUnit
from pipetui.costs.stages import Split
from pipetui.costs.units import Unit, UnitCosts, blended, unit_ranges
from pipetui.estimates.setup import Setup
from pipetui.schedules.schedule import MAX_VIRTUAL_STAGES

# A unit's costs, given whether it is in one of its stage's leading layers, and v.
UnitFormula = Callable[[ModelUnit, bool, int], Unit]


def with_places(
    stage: Sequence[ModelUnit], leading_layers: int
) -> Iterator[tuple[ModelUnit, bool]]:
    """Each unit, and whether it is in one of so many layers at the start of the stage."""
    layers = 0
    for unit in stage:
        layers += unit.opens_layer
        yield unit, leading_layers > 0 and layers <= leading_layers


@dataclass(frozen=True, kw_only=True)
class PlacedCosts(UnitCosts):
    """Its cuts are exact. Its `units` have each one's least time and memory, as bounds need."""

    model_units: Sequence[ModelUnit]
    formula: UnitFormula
    processes: int
    # How many layers at the start of each stage are recomputed or offloaded.
    leading_layers: int
    # How many of the model's units each of `units` stands for.
    groups: Split

    @classmethod
    def of(
        cls, costs: UnitCosts, model_units: Sequence[ModelUnit], formula: UnitFormula, setup: Setup
    ) -> "PlacedCosts":
        least = {
            unit: own._replace(footprint=formula(unit, True, MAX_VIRTUAL_STAGES).footprint)
            for unit, own in dict(zip(model_units, costs.units, strict=True)).items()
        }
        values = {field.name: getattr(costs, field.name) for field in fields(costs)}
        values["units"] = tuple(least[unit] for unit in model_units)
        return cls(
            **values,
            model_units=model_units,
            formula=formula,
            processes=setup.degrees.pipeline,
            leading_layers=setup.leading_layers,
            groups=(1,) * len(model_units),
        )

    def grouped(self, groups: Split) -> "PlacedCosts":
        own = tuple(sum(self.groups[start:end]) for start, end in unit_ranges(groups))
        return replace(self, units=super().grouped(groups).units, groups=own)

    def averaged(self, stages: int) -> UnitCosts:
        virtual_stages = -(-stages // self.processes)
        layers = sum(unit.opens_layer for unit in self.model_units)
        leading = min(1.0, self.leading_layers / -(-layers // stages))
        blends = {
            unit: blended(
                self._unit(unit, False, virtual_stages),
                self._unit(unit, True, virtual_stages),
                leading,
            )
            for unit in set(self.model_units)
        }
        units = tuple(blends[unit] for unit in self.model_units)
        return UnitCosts(units, has_own_backward=False, **self.common()).grouped(self.groups)

    def _stages_of(self, split: Split) -> list[Unit]:
        virtual_stages, starts = -(-len(split) // self.processes), self._starts
        stages = []
        for start, end in unit_ranges(split):
            if (key := (start, end, virtual_stages)) not in self._stages:
                own = Unit.joined([*self._placed(starts[start], starts[end], virtual_stages)])
                self._stages[key] = own._replace(footprint=own.footprint.rounded())
            stages.append(self._stages[key])
        return stages

    def _placed(self, start: int, end: int, virtual_stages: int) -> Iterator[Unit]:
        for unit, is_leading in with_places(self.model_units[start:end], self.leading_layers):
            yield self._unit(unit, is_leading, virtual_stages)

    def _unit(self, unit: ModelUnit, is_leading: bool, virtual_stages: int) -> Unit:
        if (key := (unit, is_leading, virtual_stages)) not in self._units:
            self._units[key] = self.formula(*key)
        return self._units[key]

    @cached_property
    def _units(self) -> dict[tuple[ModelUnit, bool, int], Unit]:
        return {}

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(self.groups)]
