"""One rank's row of cells. The work depends on the view's width, not on the lane's length."""

from collections.abc import Callable
from functools import cache
from itertools import groupby
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style

from pipetui.render.palette import Palette, blend, block_colour, ink_on, style
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT
from pipetui.timeline.model import OPTIMIZER, SEND, Lane, Span

IDLE = "·"
EDGE = "▏"
INTERVAL_MARKS = {OPTIMIZER: "▒", SEND: "»"}
_LEVELS = " ▁▂▃▄▅▆▇█"


class Axis(NamedTuple):
    """Column 0 begins at `start`, and each of the `width` columns lasts `cell`."""

    start: float
    cell: float
    width: int

    def column(self, time: float) -> int:
        return int((time - self.start) / self.cell + 0.5 + 1e-6)

    def clamped(self, time: float) -> int:
        return min(max(self.column(time), 0), self.width)

    def time(self, column: float) -> float:
        return self.start + column * self.cell


class Cells:
    def __init__(self, width: int, base: Style) -> None:
        self.chars = [" "] * width
        self.styles = [base] * width

    def fill(self, left: int, right: int, char: str, look: Style) -> None:
        if right > left:
            self.chars[left:right] = char * (right - left)
            self.styles[left:right] = [look] * (right - left)

    def splice(self, other: "Cells", left: int) -> None:
        self.chars[left:], self.styles[left:] = other.chars[left:], other.styles[left:]

    def segments(self) -> list[Segment]:
        """Runs of one style are merged: a terminal repaint pays for each segment."""
        text, segments, at = "".join(self.chars), [], 0
        for _, run in groupby(self.styles, id):
            length = len(list(run))
            segments.append(Segment(text[at : at + length], self.styles[at]))
            at += length
        return segments


class Emphasis(NamedTuple):
    """What is drawn in full colour: the `lit` spans, up to the column `until`."""

    until: int
    lit: Callable[[Span], bool] | None = None


@cache
def _block_style(
    palette: Palette, kind: str, shade: int, shades: int, tinted: bool, faded: bool
) -> tuple[Style, Style]:
    """For a block's body, and for its left edge."""
    colour = block_colour(kind, shade, shades)
    colour = blend(colour, "#000000", 0.13) if tinted else colour
    colour = palette.faded(colour) if faded else colour
    ink = blend(palette.muted, colour, 0.25) if faded else ink_on(colour)
    return style(ink, colour), style(palette.background, colour)


def draw_lane(
    lane: Lane, axis: Axis, end: float, palette: Palette, emphasis: Emphasis, *, labels: bool
) -> Cells:
    """Idle time is dotted up to `end`, on the row that has the labels."""
    cells = Cells(axis.width, style(palette.faint))
    if labels:
        cells.fill(0, axis.clamped(end), IDLE, style(palette.faint))
    first, last = max(0, lane.index_at(axis.start)), lane.index_at(axis.time(axis.width)) + 1
    mean_cells = (
        (lane.busy_before[last] - lane.busy_before[first]) / axis.cell / max(1, last - first)
    )
    if mean_cells < 0.8 and last - first > axis.width / 2:
        _draw_density(cells, lane, axis, palette, emphasis)
        marked = lane.intervals[-1:]
    else:
        # Digits with nothing between them read as one long number.
        is_legible = mean_cells > 1.3 or not palette.has_colour
        for index in range(first, last):
            _draw_block(cells, lane, index, axis, palette, emphasis, labels and is_legible)
        marked = lane.intervals_between(axis.start, axis.time(axis.width))
    for start, stop, kind in marked:
        if mark := INTERVAL_MARKS.get(kind):
            left = axis.clamped(start)
            colour = palette.muted if left < emphasis.until else palette.faint
            cells.fill(
                left, axis.clamped(stop), mark if labels or kind != SEND else " ", style(colour)
            )
    return cells


def _draw_block(
    cells: Cells,
    lane: Lane,
    index: int,
    axis: Axis,
    palette: Palette,
    emphasis: Emphasis,
    labels: bool,
) -> None:
    span = lane.spans[index]
    left, right = axis.clamped(span.start), axis.clamped(span.end)
    if (width := right - left) <= 0:
        return
    is_lit = emphasis.lit is None or emphasis.lit(span)
    if not palette.has_colour:
        names = [f"{span.action}─"] if len(lane.stages) > 1 else []
        names += [f"{span.kind}{span.microbatch}", span.kind]
        name = next(name for name in names if len(name) <= width)
        cells.fill(left, right, "─", style(bold=is_lit and emphasis.lit is not None))
        if labels:
            cells.chars[left : left + len(name)] = name if is_lit else name.lower()
        return
    label = str(span.microbatch)
    # A block with no room for an edge is told from its neighbours by a darker tint.
    has_edge = width > len(label) or width > 2
    tinted = not has_edge and span.microbatch % 2 == 1
    look = palette, span.kind, lane.stages.index(span.stage), len(lane.stages), tinted
    bright_until = max(left, min(right, emphasis.until)) if is_lit else left
    cells.fill(left, bright_until, " ", _block_style(*look, False)[0])
    cells.fill(bright_until, right, " ", _block_style(*look, True)[0])
    if has_edge and not span.paired:
        cells.fill(left, left + 1, EDGE, _block_style(*look, bright_until == left)[1])
    if labels and len(label) + has_edge <= width:
        at = left + (width - len(label) + 1) // 2
        cells.chars[at : at + len(label)] = label


def _draw_density(
    cells: Cells, lane: Lane, axis: Axis, palette: Palette, emphasis: Emphasis
) -> None:
    """Where a cell holds several actions, show the mix: forwards above, backwards below."""
    spans, busy, forwards = lane.spans, lane.busy_before, lane.forwards_before
    backward = BACKWARD if any(kind == BACKWARD for _, kind in lane.tally) else INPUT
    top, bottom = block_colour(FORWARD), block_colour(backward)
    looks = {}
    for faded in (False, True):
        upper, lower = (palette.faded(top), palette.faded(bottom)) if faded else (top, bottom)
        looks[faded] = style(upper, upper), style(lower, lower), style(upper, lower)
    chars = "  ▀"
    if not palette.has_colour:
        chars, looks = f"{FORWARD}{backward}#", dict.fromkeys(looks, (style(),) * 3)

    def busy_until(time: float) -> tuple[int, float]:
        index = lane.index_at(time)
        return index, busy[index + 1] - max(0.0, spans[index].end - time) if index >= 0 else 0.0

    before, busy_before = busy_until(axis.start)
    for column in range(axis.width):
        after, busy_after = busy_until(axis.time(column + 1))
        if busy_after - busy_before >= 0.4 * axis.cell:
            first = max(before, 0)
            count = forwards[after + 1] - forwards[first]
            mix = 0 if count == after + 1 - first else 2 if count else 1
            lit = emphasis.lit
            faded = column >= emphasis.until or bool(
                lit and not any(map(lit, spans[first : after + 1]))
            )
            cells.chars[column], cells.styles[column] = chars[mix], looks[faded][mix]
        before, busy_before = after, busy_after


def memory_levels(lane: Lane, levels: list[int], axis: Axis, end: float) -> list[int]:
    """What is held in each column, given what the rank holds after each span."""
    columns = [0] * axis.width
    for column in range(axis.clamped(end)):
        time = axis.time(column + 0.5)
        if (index := lane.index_at(time)) >= 0:
            is_inside = index and time < lane.spans[index].end
            columns[column] = max(levels[index], levels[index - 1]) if is_inside else levels[index]
    return columns


def draw_bars(levels: list[int], peak: float, height: int) -> list[str]:
    steps = 8 * height - 2  # stops short of the blocks above
    heights = [max(1, round(steps * level / peak)) if level > 0 else 0 for level in levels]
    return [
        "".join(_LEVELS[min(8, max(0, value - 8 * row))] for value in heights)
        for row in reversed(range(height))
    ]
