"""Finding a built-in schedule by name, and building it for a shape that it accepts."""

from collections.abc import Iterable, Sequence

from pipetui.errors import InputError, SettingError, did_you_mean
from pipetui.schedules import generators as _generators  # noqa: F401 (fills the registry)
from pipetui.schedules.actions import Action, Slot, parts
from pipetui.schedules.registry import SCHEDULE_TYPES, Rule, ScheduleType, Shape
from pipetui.schedules.schedule import MAX_ACTIONS, Schedule
from pipetui.text import listed, quoted

__all__ = [
    "CLASSIC",
    "CUSTOM",
    "SCHEDULE_TYPES",
    "build",
    "check_shape",
    "find_type",
    "lookup",
    "name_of_order",
    "title_of",
    "torch_class_for",
]


CLASSIC = ("gpipe", "1f1b", "interleaved")
# The name of an order that ran, and that is no built-in's.
CUSTOM = "custom order"


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower())).removeprefix("schedule")


def lookup(name: str) -> ScheduleType | None:
    """The built-in schedule with this name or torch class name, in any letter case."""
    key = _key(name)
    for built_in in SCHEDULE_TYPES.values():
        if key in (_key(built_in.name), _key(built_in.torch_class or built_in.name)):
            return built_in
    return None


def find_type(name: str) -> ScheduleType:
    if built_in := lookup(name):
        return built_in
    hint = did_you_mean(name, SCHEDULE_TYPES) or f" Use {', '.join(SCHEDULE_TYPES)} or a .csv file."
    raise InputError(f"There is no schedule called {quoted(name)}.{hint}")


def title_of(name: str) -> str:
    """How to show a schedule's name, or a CSV file's."""
    return SCHEDULE_TYPES[name].title if name in SCHEDULE_TYPES else name.rpartition("/")[2]


def name_of_order(
    order: Sequence[Sequence[Slot]],
    stages: int,
    microbatches: int,
    likely: ScheduleType | None = None,
) -> str:
    """A built-in that has exactly this order, or else CUSTOM. Several may, at small sizes."""
    shape = Shape(len(order), microbatches, stages // len(order))
    if sum(map(len, order)) < stages * microbatches:  # a file's shape alone must not cost work
        return CUSTOM
    plainest_first = sorted(SCHEDULE_TYPES.values(), key=lambda each: each.any_virtual_stages)
    for built_in in filter(None, (likely, *plainest_first)):
        try:
            check_shape(built_in, shape)
        except InputError:
            continue
        if all(_flat(built_in.generate(r, shape)) == _flat(row) for r, row in enumerate(order)):
            return built_in.name
    return CUSTOM


def _flat(row: Iterable[Slot]) -> list[Action]:
    """torch 2.9 takes DualPipeV's pairs apart."""
    return [action for slot in row for action in parts(slot)]


def torch_class_for(schedule: Schedule) -> str | None:
    """The class that runs this order, if torch has one that takes its shape."""
    built_in = SCHEDULE_TYPES.get(schedule.name)
    shape = Shape(schedule.processes, schedule.microbatches, schedule.virtual_stages)
    return built_in.torch_class if built_in and built_in.runs_as_class(shape) else None


def check_shape(built_in: ScheduleType, shape: Shape, *, for_torch: bool = False) -> None:
    processes, microbatches, virtual_stages = shape
    if virtual_stages != built_in.virtual_stages and not built_in.any_virtual_stages:
        raise SettingError(
            "virtual_stages",
            f"{built_in.title} always has v = {built_in.virtual_stages}, not {virtual_stages}: "
            "leave virtual_stages out, or pick an interleaved schedule.",
        )
    if 3 * processes * microbatches * virtual_stages > MAX_ACTIONS:
        raise SettingError(
            "microbatches",
            f"P × M × v is {processes * microbatches * virtual_stages:,}; the limit is "
            f"{MAX_ACTIONS // 3:,} ({MAX_ACTIONS:,} actions).",
        )
    _check_rule(built_in.rule, f"{built_in.title} needs", shape)
    if for_torch:
        _check_rule(
            built_in.torch_rule, f"torch refuses to run this: its {built_in.title} needs", shape
        )


def _check_rule(rule: Rule | None, opening: str, shape: Shape) -> None:
    processes, microbatches, _ = shape
    if rule is None or rule.holds(processes, microbatches):
        return
    nearest = []
    for candidates in (
        range(microbatches - 1, 0, -1),
        range(microbatches + 1, microbatches + 4 * processes),
    ):
        if fit := next((m for m in candidates if rule.holds(processes, m)), None):
            nearest.append(fit)
    raise SettingError(
        "microbatches",
        f"{opening} {rule.wording}. At P = {processes}, M = {microbatches} does not work: "
        f"use {listed(nearest)}.",
    )


def build(
    name: str, processes: int, microbatches: int, virtual_stages: int | None = None
) -> Schedule:
    built_in = find_type(name)
    shape = Shape(processes, microbatches, virtual_stages or built_in.virtual_stages)
    check_shape(built_in, shape)
    order = tuple(tuple(built_in.generate(rank, shape)) for rank in range(processes))
    return Schedule(built_in.name, order)
