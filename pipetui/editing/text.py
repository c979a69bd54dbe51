"""A schedule's text: reading it into the editor, and tying its cursor to a block."""

import re
from typing import NamedTuple

from pipetui.base.errors import InputError
from pipetui.editing.editor import Editor
from pipetui.schedules.actions import ACTION_PATTERN, Action, parse_action
from pipetui.schedules.csv_format import read_csv
from pipetui.sources.source import CostSource

_ACTION = re.compile(ACTION_PATTERN.pattern, re.IGNORECASE)


class Reading(NamedTuple):
    """The editor and notes on the text, or no editor and the text's faults."""

    editor: Editor | None
    messages: list[str]


def read_order(text: str, name: str, source: CostSource, editor: Editor | None = None) -> Reading:
    """In an editor that is open already, the text counts as one edit."""
    parsed = read_csv(text, name, allow_deadlock=True)
    if parsed.schedule is None:
        return Reading(None, [str(fault) for fault in parsed.faults])
    try:
        if editor is None:
            editor = Editor.of(source, parsed.schedule)
        elif parsed.schedule.order != editor.schedule.order:
            editor = editor.with_order(parsed.schedule.order, "the text was edited")
    except InputError as error:
        return Reading(None, [str(error)])
    return Reading(editor, parsed.notes)


def action_at(line: str, column: int) -> Action | None:
    """The action that a cursor is in, or else the one before it."""
    begun = [match for match in _ACTION.finditer(line) if match.start() <= column]
    return parse_action(begun[-1][0].upper()) if begun else None


def location_of(action: Action, text: str) -> tuple[int, int] | None:
    """The line and the column at which the action is written."""
    for number, line in enumerate(text.split("\n")):
        for match in () if line.lstrip().startswith("#") else _ACTION.finditer(line):
            if parse_action(match[0].upper()) == action:
                return number, match.start()
    return None
