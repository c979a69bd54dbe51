"""What pipetui knows about a built-in schedule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pipetui.schedules.actions import WEIGHT, Slot, parts
from pipetui.schedules.placement import LOOPED


class Shape(NamedTuple):
    processes: int
    microbatches: int
    virtual_stages: int


class Rule(NamedTuple):
    """A condition on P and M. `wording` completes "<schedule> needs ..."."""

    holds: Callable[[int, int], bool]
    wording: str


Generator = Callable[[int, Shape], Iterable[Slot]]


@dataclass
class ScheduleType:
    """As a decorator, registers the function that yields one rank's actions.

    `rule` says where the order is defined; `torch_rule`, where torch also agrees to run it. One
    with no `torch_class` runs through torch's schedule runtime.
    """

    name: str
    title: str
    summary: str
    virtual_stages: int = 1
    any_virtual_stages: bool = False
    placement: str = LOOPED
    torch_class: str | None = None
    rule: Rule | None = None
    torch_rule: Rule | None = None

    @cached_property
    def splits_backwards(self) -> bool:
        slots = self.generate(1, Shape(2, 4, self.virtual_stages))
        return any(action.kind == WEIGHT for slot in slots for action in parts(slot))

    def runs_as_class(self, shape: Shape) -> bool:
        """Whether torch has a class for it that takes this shape."""
        rule = self.torch_rule
        return bool(self.torch_class and (not rule or rule.holds(*shape[:2])))

    def __call__(self, generate: Generator) -> Generator:
        self.generate, SCHEDULE_TYPES[self.name] = generate, self
        return generate


SCHEDULE_TYPES: dict[str, ScheduleType] = {}
