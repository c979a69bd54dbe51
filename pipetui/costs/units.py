"""Costs by unit, from which any split into stages can be cut.

A unit is the least part of a model that a stage can hold: the embedding, half a layer or the head.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from pipetui.costs.footprint import Footprint
from pipetui.costs.stages import Costs, Split, StageCosts


class Unit(NamedTuple):
    """One unit's times for a microbatch, and its memory."""

    forward: float = 0.0
    backward_input: float = 0.0
    backward_weight: float = 0.0
    backward: float = 0.0
    footprint: Footprint = Footprint()

    @classmethod
    def joined(cls, units: Sequence["Unit"]) -> "Unit":
        if not units:  # an emulated pipeline may have more stages than its model has units
            return cls()
        forward, inputs, weights, whole, footprints = zip(*units, strict=True)
        times = math.fsum(forward), math.fsum(inputs), math.fsum(weights), math.fsum(whole)
        return cls(*times, Footprint.joined(footprints))


def blended(first: Unit, second: Unit, share: float) -> Unit:
    """The mean of some units, this share of which are like the second."""

    def mixed(one: Sequence[float], other: Sequence[float]) -> list[float]:
        return [a + share * (b - a) for a, b in zip(one, other, strict=True)]

    forward, inputs, weights, whole = mixed(first[:4], second[:4])
    footprint = Footprint(*mixed(first.footprint, second.footprint))
    scratch = max(first.footprint.scratch, second.footprint.scratch)
    return Unit(forward, inputs, weights, whole, footprint._replace(scratch=scratch))


class Driver(NamedTuple):
    """What the code that walks a schedule costs: after every action, and for each hand-off."""

    dispatch: float
    overhead: float
    latency: float


@dataclass(frozen=True)
class UnitCosts(Costs):
    """Each unit's costs, in the model's order."""

    units: tuple[Unit, ...]
    # Whether each unit is a layer of a list that was typed or fitted. Otherwise they are the
    # model's own, as many as `Settings.units`.
    is_by_layer: bool = False
    # The times that a stage takes whatever its units are.
    per_stage: Unit = Unit()  # noqa: RUF009 (a tuple)
    # Otherwise a whole backward takes as long as its two halves.
    has_own_backward: bool = True
    # By the name of a schedule whose driver is not the usual one.
    drivers: dict[str, Driver] = field(default_factory=dict)

    @property
    def has_bytes(self) -> bool:
        return self.in_bytes and any(unit.footprint.activations for unit in self.units)

    @cached_property
    def total(self) -> Unit:
        """All the units as one."""
        return Unit.joined(self.units)

    def cut(self, split: Split | None, schedule: str = "") -> StageCosts:
        assert split, "costs by unit need a split"
        assert sum(split) == len(self.units), f"{split} does not place {len(self.units)} units"
        usual = Driver(self.dispatch, self.overhead, self.latency)
        driver = self.drivers.get(schedule, usual)
        stages = self._stages_of(split)
        if self.unsplit_first_stage:
            stages[0] = stages[0]._replace(backward_input=0.0, backward_weight=stages[0].backward)
        *times, footprints = zip(*stages, strict=True)
        forward, inputs, weights, whole = (
            tuple([time + driver.dispatch for time in by_stage]) for by_stage in times
        )
        backward = whole if self.has_own_backward else None
        common = self.common() | driver._asdict()
        return StageCosts(forward, inputs, weights, backward, footprints, split, **common)

    def grouped(self, groups: Split) -> "UnitCosts":
        """With this many units joined in each, so that no cut can come between them."""
        joined: dict[tuple[int, ...], Unit] = {}
        units = []
        for start, end in unit_ranges(groups):
            # Like units are mostly one object, and hashing them by value would take far longer.
            if (key := tuple(map(id, self.units[start:end]))) not in joined:
                joined[key] = Unit.joined(self.units[start:end])
            units.append(joined[key])
        return replace(self, units=tuple(units))

    def averaged(self, stages: int) -> "UnitCosts":
        """With what each unit costs on average in so many stages, where its place changes that."""
        return self

    def _stages_of(self, split: Split) -> list[Unit]:
        return [self._stage(start, end) for start, end in unit_ranges(split)]

    def _stage(self, start: int, end: int) -> Unit:
        if (start, end) not in self._stages:
            own, fixed = Unit.joined(self.units[start:end]), self.per_stage
            self._stages[start, end] = Unit(
                fixed.forward + own.forward,
                fixed.backward_input + own.backward_input,
                fixed.backward_weight + own.backward_weight,
                fixed.backward + own.backward,
                own.footprint.rounded(),
            )
        return self._stages[start, end]

    @cached_property
    def _stages(self) -> dict[tuple[int, ...], Unit]:
        """The stages cut so far. A search of splits asks for the same ones again and again."""
        return {}

    def __getstate__(self) -> dict[str, object]:
        """A search's process sends its plan many times, and has no need to send those stages."""
        return {name: value for name, value in vars(self).items() if name != "_stages"}


def unit_ranges(split: Split) -> Iterator[tuple[int, int]]:
    """Each stage's first unit, and the one after its last."""
    return pairwise((0, *accumulate(split)))
