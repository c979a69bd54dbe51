"""What a step waits for: reading a check, and noticing that it is met."""

import operator
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from pipetui.errors import InputError, did_you_mean
from pipetui.lessons.figures import Figure
from pipetui.lessons.model import Comparison, Event
from pipetui.schedules.actions import KINDS
from pipetui.schedules.catalog import find_type
from pipetui.settings.kinds import to_number
from pipetui.settings.plan_options import ByteLimit, Memory
from pipetui.text import listed, quoted
from pipetui.timeline.blockers import gap_at
from pipetui.timeline.playback import Scene

_RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_COMPARISON = re.compile(r"([\w.]+)\s*(<=|>=|<|>|=)=?\s*(.+)")


def is_word(figure: str) -> bool:
    """Every other figure is a number."""
    return figure.endswith(("schedule", "verdict"))


def unknown_figure(name: str, known: Collection[str]) -> InputError:
    hint = (
        did_you_mean(name, known)
        or f" There are {listed((x for x in known if '.' not in x), 'and')}."
    )
    return InputError(f"there is no figure called {quoted(name)} here.{hint}")


def parse_check(text: str, figures: Collection[str]) -> Event | Comparison:
    if not (found := _COMPARISON.fullmatch(text.strip())):
        try:
            return Event(text.strip().lower())
        except ValueError:
            raise InputError(
                f'a check is a comparison such as "bubble < 20%", or else {listed(Event)}; '
                f"not {quoted(text)}."
            ) from None
    figure, relation, goal = found.groups()
    if figure not in figures:
        raise unknown_figure(figure, figures)
    if is_word(figure):
        if relation != "=":
            raise InputError(f"{figure} can only be compared with =.")
        return Comparison(figure, relation, find_type(goal).name)
    if goal in figures and not is_word(goal):
        return Comparison(figure, relation, goal)
    try:
        amount = to_number(goal[:-1]) / 100 if goal.endswith("%") else Memory().parse(goal)
    except InputError:
        raise InputError(
            f"{figure} must be compared with another figure, or with a number such as 2, 20% or "
            f"8GiB; not {quoted(goal)}."
        ) from None
    return Comparison(figure, relation, amount.bytes if isinstance(amount, ByteLimit) else amount)


def goal_of(comparison: Comparison, figure: Callable[[str], Figure]) -> Figure:
    name, _, goal = comparison
    is_figure = isinstance(goal, str) and not is_word(name)
    return figure(str(goal)) if is_figure else figure(name)._replace(value=goal)


def holds(comparison: Comparison, figure: Callable[[str], Figure]) -> bool:
    relation = _RELATIONS[comparison.relation]
    return relation(figure(comparison.figure).value, goal_of(comparison, figure).value)


def events_in(scene: Scene) -> Iterator[Event]:
    """What the timeline's cursor is on, and what is lit."""
    if scene.critical:
        yield Event.CRITICAL_PATH
    if scene.microbatch is not None:
        yield Event.PATH
    if (time := scene.cursor) is None:
        return
    timeline, rank = scene.focus
    if time >= timeline.makespan:
        yield Event.END
    elif span := timeline.lanes[rank].span_at(time):
        yield Event(KINDS[span.kind].name.split()[0])
    elif (gap := gap_at(timeline, rank, time)) and gap.blocker and gap.blocker.rank != rank:
        yield Event.GAP
