"""Costs by stage, which is the form that the simulator takes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from operator import add, mul
from statistics import fmean
from typing import Any, NamedTuple

from pipetui.base.errors import SettingError
from pipetui.base.text import counted
from pipetui.costs.footprint import Footprint
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT, Action
from pipetui.schedules.schedule import Schedule
from pipetui.timeline.model import PREDICTED

# One number is a rank's share, however many stages it has. A tuple has each stage's own time.
Cost = float | tuple[float, ...]
# How many units each stage has.
Split = tuple[int, ...]
COST_NAMES = ("forward", "backward_input", "backward_weight", "backward")


class OptimizerTime(NamedTuple):
    """How long the optimizer's step takes on a rank."""

    fixed: float = 0.0
    per_parameter: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Costs(ABC):
    """What holds for a model's costs, whether they are by unit or by stage."""

    # How long a hand-off travels. It occupies no rank.
    latency: float = 0.0
    # How long a hand-off occupies its sender.
    overhead: float = 0.0
    # What the runtime takes after every action. A stage's times include it.
    dispatch: float = 0.0
    optimizer: OptimizerTime = OptimizerTime()  # noqa: RUF009 (a tuple)
    # For each parameter, the time in which a two-way pipeline's copies add up their gradients.
    copy_exchange: float = 0.0
    # An overlapped pair's time, over that of its two actions apart.
    pair_share: float = 1.0
    runs_pairs_in_turn: bool = False
    # As in torch, where the first stage's I does nothing and its W does the whole backward.
    unsplit_first_stage: bool = False
    # Otherwise times are in ticks.
    in_seconds: bool = False
    # Otherwise activations only say how large the parts are beside each other.
    in_bytes: bool = True
    # Whether a stage allocates a buffer for every microbatch that it will receive, as torch does.
    has_receive_buffers: bool = False
    # What each rank may fill, if its device's size is known.
    usable_bytes: int | None = None
    # What a timeline of these costs is called.
    label: str = PREDICTED
    # Completes "Costs: ...".
    description: str = "typed"
    notes: tuple[str, ...] = ()

    @abstractmethod
    def cut(self, split: Split | None, schedule: str = "") -> "StageCosts":
        """By stage, with this many units in each, under the schedule of this name."""

    @property
    @abstractmethod
    def has_bytes(self) -> bool:
        """Whether the activations are known in bytes."""

    @property
    def stages(self) -> int | None:
        """The number of stages that the costs are for, or None if they suit any."""
        return None

    def least_share(self, has_pairs: bool = True) -> float:
        """The least share of its actions' time that an order takes."""
        return min(1.0, self.pair_share) if has_pairs else 1.0

    def common(self) -> dict[str, Any]:
        """The fields of this base class, for making one kind of costs from the other."""
        return {name: getattr(self, name) for name in Costs.__dataclass_fields__}


@dataclass(frozen=True)
class StageCosts(Costs):
    """Each stage's times for one microbatch, and its memory where that is known."""

    forward: Cost = 1.0
    backward_input: Cost = 1.0
    backward_weight: Cost = 1.0
    # None if a whole backward takes as long as its two halves.
    backward: Cost | None = None
    footprints: tuple[Footprint, ...] = ()
    # What they were cut by, if they were costs by unit.
    split: Split = field(default=(), compare=False)
    # Where microbatches differ, each one's own times and activations.
    by_microbatch: tuple["StageCosts", ...] = ()

    def cut(self, split: Split | None, schedule: str = "") -> "StageCosts":
        return self

    @property
    def has_bytes(self) -> bool:
        return self.in_bytes and bool(self.activations)

    @cached_property
    def activations(self) -> tuple[int, ...]:
        return self._column("activations")

    @cached_property
    def growth(self) -> tuple[int, ...]:
        return self._column("growth")

    @cached_property
    def parameters(self) -> tuple[int, ...]:
        return self._column("parameters")

    def _column(self, name: str) -> tuple[int, ...]:
        """Each stage's figure, or nothing if no stage has any."""
        column = tuple(getattr(footprint, name) for footprint in self.footprints)
        return column if any(column) else ()

    @property
    def as_settings(self) -> dict[str, Any]:
        """The times, under the names of the settings that type them."""
        return {name: getattr(self, name) for name in (*COST_NAMES, "latency", "overhead")}

    @property
    def _lists(self) -> dict[str, tuple[float, ...]]:
        return {name: cost for name, cost in self.as_settings.items() if isinstance(cost, tuple)}

    @property
    def stages(self) -> int | None:
        lengths = {name: len(cost) for name, cost in self._lists.items()}
        for (first, count), (name, other) in pairwise(lengths.items()):
            if count != other:
                raise SettingError(name, f"{name} lists {other} costs, but {first} lists {count}.")
        return next(iter(lengths.values()), None)

    def times(self, processes: int, stages: int) -> dict[str, list[float]]:
        """By kind of action, then by stage. Raises SettingError for a list of another length."""

        def by_stage(name: str) -> list[float]:
            if not isinstance(cost := getattr(self, name), tuple):
                return [cost * processes / stages] * stages
            if len(cost) != stages:
                words = f"{counted(len(cost), 'cost')} for {counted(stages, 'stage')}"
                raise SettingError(name, f"{name} lists {words}.")
            return list(cost)

        inputs, weights = by_stage("backward_input"), by_stage("backward_weight")
        whole = list(map(add, inputs, weights)) if self.backward is None else by_stage("backward")
        return {FORWARD: by_stage("forward"), INPUT: inputs, WEIGHT: weights, BACKWARD: whole}

    def action_times(self, actions: Iterable[Action], processes: int, stages: int) -> list[float]:
        """Each action's time, which is its microbatch's own where they differ."""
        # Like microbatches are one object.
        distinct = {id(own): own for own in self.by_microbatch or (self,)}
        times = {key: own.times(processes, stages) for key, own in distinct.items()}
        if not self.by_microbatch:
            return [times[id(self)][kind][stage] for stage, kind, _ in actions]
        each = [times[id(own)] for own in self.by_microbatch]
        return [each[microbatch][kind][stage] for stage, kind, microbatch in actions]

    def with_microbatches(self, each: Sequence["StageCosts"]) -> "StageCosts":
        """These costs' model on such microbatches, which list each stage's times.

        The times become their mean, and the scratch is the longest one's. Where stages have receive
        buffers, every hand-off is padded to the size of those.
        """
        means: dict[str, Any] = {
            name: tuple(map(fmean, zip(*(own._lists[name] for own in each), strict=True)))
            for name in self._lists
        }
        if not self.has_receive_buffers:
            means["overhead"] = fmean(own.overhead for own in each)
        footprints = tuple(
            footprint._replace(scratch=max(own.footprints[stage].scratch for own in each))
            for stage, footprint in enumerate(self.footprints)
        )
        return replace(self, footprints=footprints, by_microbatch=tuple(each), **means)

    def reordered(self, order: Sequence[int]) -> "StageCosts":
        """With the microbatches of these indexes, in turn."""
        return replace(self, by_microbatch=tuple(self.by_microbatch[index] for index in order))

    def work(self, processes: int, stages: int) -> list[float]:
        """Each stage's forward and whole backward together."""
        times = self.times(processes, stages)
        return list(map(add, times[FORWARD], times[BACKWARD]))

    def mean_rank_times(self, processes: int) -> tuple[float, float]:
        """A rank's forward and its whole backward, on average."""
        times = self.evened(processes).times(1, 1)
        return times[FORWARD][0], times[BACKWARD][0]

    @property
    def microbatch_work(self) -> float:
        """One microbatch's forward and whole backward, to compare with another's."""
        return sum(self.mean_rank_times(1))

    def optimizer_time(self, schedule: Schedule, rank: int) -> float:
        """How long the optimizer takes on a rank, with the exchange of gradients before it."""
        fixed, per_parameter = self.optimizer
        if not per_parameter:
            return fixed
        if schedule.is_two_way:
            per_parameter += self.copy_exchange
        return fixed + per_parameter * sum(self.parameters[s] for s in schedule.stages_on[rank])

    def evened(self, processes: int) -> "StageCosts":
        """The same times spread evenly over the ranks, which then suit any number of stages."""
        even: dict[str, Any] = {name: sum(cost) / processes for name, cost in self._lists.items()}
        return replace(self, footprints=(), by_microbatch=(), **even)

    def merged(self, stages: int) -> "StageCosts":
        """The same times on fewer stages, with neighbours joined."""
        edges = list(pairwise((self.stages or 0) * stage // stages for stage in range(stages + 1)))
        joined: dict[str, Any] = {
            name: tuple(sum(cost[start:end]) for start, end in edges)
            for name, cost in self._lists.items()
        }
        return replace(self, footprints=(), **joined)

    def with_compute_times(self, factor: float) -> "StageCosts":
        """With each action taking this many times as long."""

        def scaled(cost: Cost) -> Cost:
            return (
                tuple(factor * time for time in cost) if isinstance(cost, tuple) else factor * cost
            )

        return replace(
            self,
            forward=scaled(self.forward),
            backward_input=scaled(self.backward_input),
            backward_weight=scaled(self.backward_weight),
            backward=None if self.backward is None else scaled(self.backward),
            by_microbatch=tuple(own.with_compute_times(factor) for own in self.by_microbatch),
        )

    def with_stages_scaled(self, factors: Sequence[float]) -> "StageCosts":
        """Costs that list each stage's times, with each stage's taking so many times as long."""
        scaled: dict[str, Any] = {
            name: tuple(map(mul, cost, factors)) for name, cost in self._lists.items()
        }
        return replace(self, **scaled)

    def slowed(self, factor: float) -> "StageCosts":
        """On ranks that take this many times as long for everything."""
        return replace(
            self.with_compute_times(factor),
            latency=factor * self.latency,
            overhead=factor * self.overhead,
            dispatch=factor * self.dispatch,
            optimizer=OptimizerTime(*(factor * time for time in self.optimizer)),
        )

    def with_free_hand_offs(self) -> "StageCosts":
        return replace(self, latency=0.0, overhead=0.0)

    def with_whole_backwards(self, processes: int, stages: int) -> "StageCosts":
        """With an I that takes as long as a whole backward, and leaves W nothing to do."""
        whole = tuple(self.times(processes, stages)[BACKWARD])
        return replace(self, backward_input=whole, backward_weight=0.0, backward=whole)
