"""Finding a built-in schedule by name, and building it for a shape that it accepts."""

from pipetui.errors import InputError, SettingError, did_you_mean
from pipetui.schedules import generators as _generators  # noqa: F401 (fills the registry)
from pipetui.schedules.registry import FAMILIES, Family, Rule, Shape
from pipetui.schedules.schedule import MAX_ACTIONS, Schedule
from pipetui.text import listed, quoted

__all__ = ["FAMILIES", "build", "check_shape", "find_family", "lookup", "title_of"]


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower())).removeprefix("schedule")


def lookup(name: str) -> Family | None:
    """The family with this name or torch class name, in any letter case."""
    key = _key(name)
    for family in FAMILIES.values():
        if key in (_key(family.name), _key(family.torch_class or family.name)):
            return family
    return None


def find_family(name: str) -> Family:
    if family := lookup(name):
        return family
    hint = did_you_mean(name, FAMILIES) or f" Use {', '.join(FAMILIES)} or a .csv file."
    raise InputError(f"There is no schedule called {quoted(name)}.{hint}")


def title_of(name: str) -> str:
    """How to show a schedule's name, or a CSV file's."""
    return FAMILIES[name].title if name in FAMILIES else name.rpartition("/")[2]


def check_shape(family: Family, shape: Shape, *, for_torch: bool = False) -> None:
    processes, microbatches, virtual_stages = shape
    if virtual_stages != family.virtual_stages and not family.any_virtual_stages:
        raise SettingError(
            "virtual_stages",
            f"{family.title} always has v = {family.virtual_stages}, not {virtual_stages}: "
            "leave virtual_stages out, or pick an interleaved schedule.",
        )
    if 3 * processes * microbatches * virtual_stages > MAX_ACTIONS:
        raise SettingError(
            "microbatches",
            f"P × M × v is {processes * microbatches * virtual_stages:,}; the limit is "
            f"{MAX_ACTIONS // 3:,} ({MAX_ACTIONS:,} actions).",
        )
    _check_rule(family.rule, f"{family.title} needs", shape)
    if for_torch:
        _check_rule(
            family.torch_rule, f"torch refuses to run this: its {family.title} needs", shape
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
    family = find_family(name)
    shape = Shape(processes, microbatches, virtual_stages or family.virtual_stages)
    check_shape(family, shape)
    order = tuple(tuple(family.generate(rank, shape)) for rank in range(processes))
    return Schedule(family.name, order)
