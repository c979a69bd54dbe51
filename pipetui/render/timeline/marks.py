"""What editing draws over the lanes: the picked block, and the ring of a deadlock."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rich.style import Style

from pipetui.render.cells import Cells
from pipetui.render.palette import Palette, ink_on, style
from pipetui.render.timeline.axis import Axis
from pipetui.timeline.model import Span


class RankRows(NamedTuple):
    """Which of a picture's rows run through the middle of a rank's blocks, and just under them."""

    middle: int
    under: int


def draw_picked(
    rows: Sequence[Cells], label_row: int, span: Span, axis: Axis, palette: Palette
) -> None:
    """Draw the block in the text's colour, with arrows for the ways that it can move."""
    left = min(axis.clamped(span.start), axis.width - 1)
    width = max(1, axis.clamped(span.end) - left)
    name = f"{span.kind}{span.microbatch}"
    label = next(each for each in (f"◀{name}▶", name, span.kind) if len(each) <= width)
    look = style(palette.background, palette.text, bold=True)
    look = look if palette.has_colour else Style(reverse=True, bold=True)
    for y, cells in enumerate(rows):
        cells.write(left, (label if y == label_row else "").center(width), look)


def draw_ring(
    rows: Sequence[Cells],
    places: Mapping[int, RankRows],
    waits: Sequence[tuple[Span, Span]],
    axis: Axis,
    palette: Palette,
) -> None:
    """Draw an arrow from each block that is needed to the stuck block that waits for it.

    All stuck blocks begin in one column, and the arrows pass from rank to rank on its left.
    `places` has the ranks that are in view.
    """

    def put(y: int, left: int, text: str) -> None:
        for column, char in enumerate(text, left):
            if 0 <= column < axis.width:
                under = rows[y].styles[column].bgcolor
                ink = ink_on(under.name) if under else palette.bad
                rows[y].write(column, char, style(ink, under and under.name, bold=True))

    # Arrows that go up take the outer track, and are drawn first.
    for stuck, needed in sorted(waits, key=lambda wait: wait[0].rank > wait[1].rank):
        if not (stuck.rank in places and needed.rank in places):
            continue
        source, target = places[needed.rank].under, places[stuck.rank].middle
        head = math.floor((stuck.start - axis.start) / axis.cell) - 1  # clear of a part-filled cell
        track = head - (1 if target > source else 3)
        tail = min(axis.column((needed.start + needed.end) / 2), axis.width)
        put(source, track, ("╭" if target > source else "╰") + "─" * (tail - track - 1) + "╯")
        for y in range(min(source, target) + 1, max(source, target)):
            put(y, track, "│")
        put(target, track, ("╰" if target > source else "╭") + "─" * (head - track - 1) + "▶")
