"""What pipetui knows about a built-in schedule, and the decorator that declares one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pipetui.schedules.actions import Slot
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


@dataclass(frozen=True)
class ScheduleType:
    """`rule` says where the order is defined; `torch_rule`, where torch also agrees to run it.

    One with no `torch_class` runs through torch's schedule runtime.
    """

    name: str
    title: str
    summary: str
    generate: Generator
    virtual_stages: int
    any_virtual_stages: bool
    placement: str
    torch_class: str | None
    rule: Rule | None
    torch_rule: Rule | None


SCHEDULE_TYPES: dict[str, ScheduleType] = {}


def schedule_type(
    name: str,
    title: str,
    summary: str,
    *,
    virtual_stages: int = 1,
    any_virtual_stages: bool = False,
    placement: str = LOOPED,
    torch_class: str | None = None,
    rule: Rule | None = None,
    torch_rule: Rule | None = None,
) -> Callable[[Generator], Generator]:
    """Register a function that yields one rank's actions."""

    def register(generate: Generator) -> Generator:
        SCHEDULE_TYPES[name] = ScheduleType(
            name,
            title,
            summary,
            generate,
            virtual_stages,
            any_virtual_stages,
            placement,
            torch_class,
            rule,
            torch_rule,
        )
        return generate

    return register
