"""A lesson's step as lines of text, with where each thing to choose stands."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from pipetui.base.text import printable
from pipetui.lessons.player import Choices, Player
from pipetui.render.palette import Palette, ink_on
from pipetui.render.reports import lesson as reports

# Longer lines are hard to read.
_MOST_COLUMNS = 116


class CardLine(NamedTuple):
    """One line of the card, and which `row` of choices it belongs to.

    `places` has each option's index, with its first column and the one past its last.
    """

    text: Text
    row: int
    places: list[tuple[int, int, int]]


def draw_card(
    player: Player,
    activity: str,
    console: Console,
    width: int,
    palette: Palette,
    *,
    has_focus: bool,
    has_spare_rows: bool,
) -> Iterator[CardLine]:
    """The lines of the open step's card. `activity` says how far a run has come."""
    attempt, rows, width = player.attempt, player.rows, max(4, min(width, _MOST_COLUMNS))
    gap = [CardLine(Text(), 0, [])] if has_spare_rows else []

    def wrapped(words: Text, indent: int = 2) -> Iterator[CardLine]:
        for y, line in enumerate(words[indent:].wrap(console, max(1, width - indent))):
            yield CardLine(Text.assemble(" " * indent if y else words[:indent], line), 0, [])

    yield from wrapped(reports.marked(attempt.fill(attempt.step.text), palette), indent=0)
    yield from gap
    yield from wrapped(reports.prompt(attempt, palette))
    if rows:
        yield from gap
    active = player.row if has_focus else None
    yield from _choice_lines(rows, active, width, palette)
    for note in filter(None, (player.note, activity or reports.result(attempt))):
        yield from wrapped(reports.marked(f"  {note}", palette))
    for warning in filter(None, (*reports.warnings(attempt), player.warning)):
        yield from wrapped(Text(printable(f"! {warning}"), palette.warning))


def _choice_lines(
    rows: Sequence[Choices], active: int | None, width: int, palette: Palette
) -> Iterator[CardLine]:
    """The rows of options, wrapped."""
    indent = 2 + max((cell_len(row.label) + 1 for row in rows if row.label), default=0)
    for index, row in enumerate(rows):
        pointer = "▸ " if index == active and len(rows) > 1 else "  "
        label = Text.assemble((pointer, palette.accent), (row.label, palette.muted))
        label.pad_right(indent - label.cell_len)
        line = CardLine(label, index, [])
        for column, option in enumerate(map(printable, row.options)):
            if line.places and line.text.cell_len + cell_len(option) + 2 > width:
                yield line
                line = CardLine(Text(" " * indent), index, [])
            left = line.text.cell_len
            if column != row.current:
                line.text.append(f" {option} ")
            elif palette.has_colour:
                ground = palette.accent if index == active else palette.faint
                line.text.append(f" {option} ", f"bold {ink_on(ground)} on {ground}")
            else:
                line.text.append(f"[{option}]", "bold")
            line.places.append((column, left, line.text.cell_len))
            line.text.append(" ")
        line.text.truncate(width, overflow="crop")
        yield line
