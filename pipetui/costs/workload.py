"""What a model costs: the time and bytes of each part of it, and of the links between them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from pipetui.errors import SettingError
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT
from pipetui.text import counted

Cost = float | tuple[float, ...]
# How many units each stage has.
Split = tuple[int, ...]
COST_NAMES = ("forward", "backward_input", "backward_weight", "backward")
_SIZE_NAMES = ("held", "parameters", "output")


class Unit(NamedTuple):
    """One layer's times, and its parameters. It keeps `held` bytes and hands on `output` bytes."""

    forward: float = 0.0
    backward_input: float = 0.0
    backward_weight: float = 0.0
    backward: float = 0.0
    held: float = 0.0
    parameters: float = 0.0
    output: float = 0.0


class Link(NamedTuple):
    """`bandwidth` is in bytes per unit of time."""

    latency: float
    bandwidth: float


class Stages(NamedTuple):
    """A workload on one pipeline. Each list is by stage, and link s leads into stage s.

    `times` has such a list for each kind of action.
    """

    times: dict[str, list[float]]
    held: list[int]
    parameters: list[int]
    output: list[int]
    links: list[Link]

    @property
    def delays(self) -> list[float]:
        """How long a hand-off travels on each link, in either direction."""
        crossing = zip(self.links[1:], self.output, strict=False)
        return [0.0, *(latency + size / bandwidth for (latency, bandwidth), size in crossing)]


@dataclass(frozen=True)
class Workload:
    """A model's costs for one microbatch, by rank, by stage or by unit.

    One number is a rank's whole share, and a tuple gives each stage's own figure. `latency`
    delays a hand-off and occupies no rank; `overhead` occupies the sender. With no `backward`,
    a whole backward takes as long as its two halves.

    A workload with `units` is `cut` into stages first. A stage then costs its units plus
    `per_stage`. With `whole_first`, the first stage's I does nothing and its W does the whole
    backward, as in torch. `source` completes "Costs: ...".
    """

    forward: Cost = 1.0
    backward_input: Cost = 1.0
    backward_weight: Cost = 1.0
    backward: Cost | None = None
    latency: float = 0.0
    overhead: float = 0.0
    in_seconds: bool = False
    bandwidth: float = math.inf
    held: tuple[int, ...] = ()
    parameters: tuple[int, ...] = ()
    output: tuple[int, ...] = ()
    units: tuple[Unit, ...] = ()
    per_stage: Unit = Unit()  # noqa: RUF009 (a tuple)
    whole_first: bool = False
    source: str = "typed"
    notes: tuple[str, ...] = ()

    @property
    def has_bytes(self) -> bool:
        return any(self.held) or any(unit.held for unit in self.units)

    @property
    def costs(self) -> dict[str, Any]:
        """The times, under the names of the settings that type them."""
        return {name: getattr(self, name) for name in (*COST_NAMES, "latency", "overhead")}

    @property
    def stages(self) -> int | None:
        """The number of stages that lists by stage pin."""
        lengths = {name: len(cost) for name, cost in self._lists.items()}
        for (first, count), (name, other) in pairwise(lengths.items()):
            if count != other:
                raise SettingError(name, f"{name} lists {other} costs, but {first} lists {count}.")
        return next(iter(lengths.values()), None)

    def cut(self, split: Split | None) -> "Workload":
        """By stage, with this many units in each. Without units, a split changes nothing."""
        if not (self.units and split):
            return self
        edges = list(pairwise((0, *accumulate(split))))
        forward, inputs, weights, whole, held, parameters = (
            tuple([fixed + math.fsum(column[start:end]) for start, end in edges])
            for column, fixed in zip(self._columns[:-1], self.per_stage, strict=False)
        )
        if self.whole_first:
            inputs, weights = (0.0, *inputs[1:]), (whole[0], *weights[1:])
        return replace(
            self,
            forward=forward,
            backward_input=inputs,
            backward_weight=weights,
            backward=None if self.backward is None else whole,
            held=tuple(map(round, held)),
            parameters=tuple(map(round, parameters)),
            output=tuple(round(self.units[end - 1].output) for _, end in edges),
            units=(),
        )

    def resolve(self, processes: int, stages: int) -> Stages:
        """Raises SettingError if a list is for another number of stages."""

        def spread(name: str) -> list[float]:
            if not isinstance(cost := getattr(self, name), tuple):
                return [cost * processes / stages] * stages
            if len(cost) != stages:
                words = f"{counted(len(cost), 'cost')} for {counted(stages, 'stage')}"
                raise SettingError(name, f"{name} lists {words}.")
            return list(cost)

        inputs, weights = spread("backward_input"), spread("backward_weight")
        both = [first + second for first, second in zip(inputs, weights, strict=True)]
        whole = both if self.backward is None else spread("backward")
        times = {FORWARD: spread("forward"), INPUT: inputs, WEIGHT: weights, BACKWARD: whole}
        held, parameters, output = (list(getattr(self, n)) or [0] * stages for n in _SIZE_NAMES)
        return Stages(
            times, held, parameters, output, [Link(self.latency, self.bandwidth)] * stages
        )

    def evened(self, processes: int) -> "Workload":
        """The same times spread evenly over the ranks, which then fit any number of stages."""
        even: dict[str, Any] = {name: sum(cost) / processes for name, cost in self._lists.items()}
        return replace(self, held=(), parameters=(), output=(), **even)

    def merged(self, stages: int) -> "Workload":
        """The same times on fewer stages, with neighbours joined."""
        edges = list(pairwise((self.stages or 0) * stage // stages for stage in range(stages + 1)))
        joined: dict[str, Any] = {
            name: tuple(sum(cost[start:end]) for start, end in edges)
            for name, cost in self._lists.items()
        }
        return replace(self.evened(stages), **joined)

    def with_layers(self, layer_costs: tuple[float, ...]) -> "Workload":
        """By unit: each layer takes its cost times this workload's F, I, W and B."""
        if name := next(iter(self._lists), None):
            raise SettingError(
                name, f"{name} lists each stage's cost, and layer_costs would too: give one number."
            )
        times = [cost for (cost,) in self.resolve(1, 1).times.values()]
        units = tuple(Unit(*(cost * time for time in times)) for cost in layer_costs)
        return replace(self, units=units, source=f"typed, for {len(units)} layers")

    @property
    def _lists(self) -> dict[str, tuple[float, ...]]:
        return {name: cost for name, cost in self.costs.items() if isinstance(cost, tuple)}

    @cached_property
    def _columns(self) -> list[tuple[float, ...]]:
        return list(zip(*self.units, strict=True))
