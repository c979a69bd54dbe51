"""What pipetui knows about a built-in schedule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from pipetui.schedules.actions import WEIGHT, Action, Overlap, Slot, taken_apart
from pipetui.schedules.groups import GROUP_RULES, is_valid_group
from pipetui.schedules.placement import LOOPED, TWO_WAY


class Family(StrEnum):
    """In the order in which schedules are listed."""

    CLASSIC = "Classic"
    VARIANT = "Variants"
    ZERO_BUBBLE = "Zero bubble"
    LOW_MEMORY = "Low memory"
    OVERLAPPED = "Overlapped"


class Shape(NamedTuple):
    """Without a `group_size`, an interleaved schedule has torch's rounds."""

    processes: int
    microbatches: int
    virtual_stages: int
    group_size: int | None = None


class Rule(NamedTuple):
    """A condition on P and M. `wording` completes "<schedule> needs ..."."""

    holds: Callable[[int, int], bool]
    wording: str


Generator = Callable[[int, Shape], Iterable[Slot]]


@dataclass
class ScheduleType:
    """As a decorator, registers the function that yields one rank's actions.

    `rule` says where the order is defined; `torch_rule`, where torch also agrees to run it. One
    with no `torch_class` runs through torch's schedule runtime. If one rank's order takes every
    rank's to work out, `outline` gives a quicker one, whose first and last ranks hold as much.
    """

    name: str
    title: str
    family: Family
    summary: str
    virtual_stages: int = 1
    any_virtual_stages: bool = False
    has_groups: bool = False
    placement: str = LOOPED
    torch_class: str | None = None
    rule: Rule | None = None
    torch_rule: Rule | None = None
    outline: Generator | None = None
    fullest_rank: int = 0

    @cached_property
    def _sample(self) -> list[Slot]:
        return list(self.generate(1, Shape(2, 4, self.virtual_stages)))

    @cached_property
    def splits_backwards(self) -> bool:
        return any(action.kind == WEIGHT for action in taken_apart(self._sample))

    @cached_property
    def has_pairs(self) -> bool:
        return Overlap in map(type, self._sample)

    @property
    def is_two_way(self) -> bool:
        return self.placement == TWO_WAY

    def quick_row(self, rank: int, shape: Shape) -> list[Action]:
        """For judging what one rank holds, without building the schedule."""
        return taken_apart((self.outline or self.generate)(rank, shape))

    def unmet_rule(self, shape: Shape) -> str:
        """Completes "<schedule> needs ...". Empty if the order is defined at this P and M."""
        processes, microbatches, _, group_size = shape
        if group_size is not None:
            return GROUP_RULES * (not is_valid_group(processes, microbatches, group_size))
        return self.rule.wording * (not self.rule.holds(*shape[:2])) if self.rule else ""

    def torch_refuses(self, processes: int, microbatches: int) -> bool:
        return self.torch_rule is not None and not self.torch_rule.holds(processes, microbatches)

    def runs_as_class(self, shape: Shape) -> bool:
        """Whether torch has a class for it that takes this shape."""
        takes_it = shape.group_size is None and not self.torch_refuses(*shape[:2])
        return bool(self.torch_class and takes_it)

    def __call__(self, generate: Generator) -> Generator:
        self.generate, SCHEDULE_TYPES[self.name] = generate, self
        return generate


# In the order of their arrival, which gives each its colour and breaks ties between them.
SCHEDULE_TYPES: dict[str, ScheduleType] = {}
