"""A schedule: for each rank, the actions it runs, in order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from pipetui.schedules.actions import (
    WEIGHT,
    Action,
    Overlap,
    Slot,
    held_after,
    kind_of,
    parse_slot,
    stage_of,
    taken_apart,
)
from pipetui.schedules.graph import Graph
from pipetui.schedules.placement import TWO_WAY, Placement, shape_of, upward_microbatches

MAX_PROCESSES, MAX_MICROBATCHES, MAX_VIRTUAL_STAGES = 1024, 16_384, 64
MAX_ACTIONS = 2_000_000


@dataclass(frozen=True)
class Schedule:
    """A named order of slots for each rank.

    Everything but `name`, `order` and `rows` assumes a complete order: see `checker.check`.
    """

    name: str
    order: tuple[tuple[Slot, ...], ...]

    @classmethod
    def from_strings(cls, name: str, order: Iterable[Iterable[str]]) -> "Schedule":
        """The inverse of `strings`. People's files go through `csv_format` instead."""
        return cls(name, tuple(tuple(map(_strict_slot, row)) for row in order))

    def strings(self) -> list[list[str]]:
        return [[str(slot) for slot in row] for row in self.order]

    def __reduce__(self) -> tuple[object, ...]:
        """Send another process the order alone, without the cached properties."""
        return Schedule, (self.name, self.order)

    @cached_property
    def paired(self) -> list[frozenset[int]]:
        """For each rank, where in `rows` the second halves of its overlapped pairs are."""

        def second_halves(row: tuple[Slot, ...]) -> Iterator[int]:
            pairs = (index for index, slot in enumerate(row) if isinstance(slot, Overlap))
            return (index + count for count, index in enumerate(pairs, start=1))

        return [
            frozenset(second_halves(row) if Overlap in map(type, row) else ()) for row in self.order
        ]

    @cached_property
    def rows(self) -> list[Sequence[Action]]:
        """Each rank's actions, with overlapped pairs taken apart."""
        return [
            taken_apart(row) if paired else cast(Sequence[Action], row)
            for row, paired in zip(self.order, self.paired, strict=True)
        ]

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.rows, self.stages, self.paired)

    @property
    def processes(self) -> int:
        return len(self.order)

    @cached_property
    def stages_on(self) -> list[list[int]]:
        """Each rank's stages."""
        return [sorted(set(map(stage_of, row))) for row in self.rows]

    @cached_property
    def upward(self) -> frozenset[int]:
        """In a two-way schedule, the microbatches that enter on the last rank."""
        stages = [stage for on_rank in self.stages_on for stage in on_rank]
        return upward_microbatches(self.rows) if len(set(stages)) < len(stages) else frozenset()

    @property
    def is_two_way(self) -> bool:
        return bool(self.upward)

    @property
    def has_pairs(self) -> bool:
        return any(self.paired)

    def rank_of(self, stage: int, microbatch: int) -> int:
        return self.placement[-1 - stage if microbatch in self.upward else stage]

    @property
    def placement_shape(self) -> str:
        return TWO_WAY if self.is_two_way else shape_of(self.placement)

    @cached_property
    def placement(self) -> Placement:
        if self.is_two_way:
            return tuple(range(self.processes))
        ranks = {stage: rank for rank, stages in enumerate(self.stages_on) for stage in stages}
        return tuple(ranks[stage] for stage in range(len(ranks)))

    @property
    def stages(self) -> int:
        return len(self.placement)

    @cached_property
    def microbatches(self) -> int:
        return 1 + max(action.microbatch for action in self.rows[0])

    @property
    def virtual_stages(self) -> int:
        """The most stages on one rank that a microbatch passes."""
        return 1 if self.is_two_way else max(map(len, self.stages_on))

    @property
    def size(self) -> int:
        return sum(map(len, self.order))

    @cached_property
    def splits_backwards(self) -> bool:
        return any(WEIGHT in map(kind_of, row) for row in self.rows)

    def peaks(self, sizes: Sequence[int], growth: Sequence[int] = ()) -> list[int]:
        """The most that each rank holds, as `held_after` counts it."""
        growth = growth if any(growth) and self.splits_backwards else ()
        if len(set(sizes)) == 1 and not growth:
            return [sizes[0] * count for count in self._peak_counts]
        return [max(held_after(row, sizes, growth)) for row in self.rows]

    def peak_microbatches(self, sizes: Sequence[int] = ()) -> list[float]:
        """Each rank's peak, in microbatches.

        One microbatch is a rank's even share of the stages' `sizes`, which are equal unless given.
        """
        sizes = sizes if any(sizes) else (1,) * self.stages
        total = sum(sizes)
        return [peak * self.processes / total for peak in self.peaks(sizes)]

    @cached_property
    def _peak_counts(self) -> list[int]:
        return [max(held_after(row)) for row in self.rows]


def _strict_slot(text: str) -> Slot:
    if (slot := parse_slot(text)) is None:
        raise ValueError(f"{text!r} is not an action")
    return slot
