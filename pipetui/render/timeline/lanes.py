"""One rank's row of cells. The work depends on the view's width, not on the lane's length."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import compress, groupby, pairwise
from operator import is_not
from typing import NamedTuple
from weakref import WeakKeyDictionary

from rich.segment import Segment
from rich.style import Style

from pipetui.render.palette import Palette, blend, block_colour, ink_on, style
from pipetui.schedules.actions import KINDS
from pipetui.timeline.model import OPTIMIZER, SEND, Lane, Span

IDLE = "·"
MIXED = "#"
EDGE = "▏"
INTERVAL_MARKS = {OPTIMIZER: "▒", SEND: "»"}
# To the nearest column, and always the same way when exactly between two.
_ROUNDING = 0.5 + 1e-6
_LEVELS = " ▁▂▃▄▅▆▇█"


class Axis(NamedTuple):
    """Column 0 begins at `start`, and each of the `width` columns lasts `cell`."""

    start: float
    cell: float
    width: int

    def column(self, time: float) -> int:
        return int((time - self.start) / self.cell + _ROUNDING)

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
        text, styles = "".join(self.chars), self.styles
        changes = compress(range(1, len(styles)), map(is_not, styles, styles[1:]))
        runs = pairwise([0, *changes, len(styles)])
        return [Segment(text[left:right], styles[left]) for left, right in runs]


class Emphasis(NamedTuple):
    """What is drawn in full colour: the `lit` spans, up to the column `until`."""

    until: int
    lit: Callable[[Span], bool] | None = None


@cache
def _block_looks(palette: Palette, kind: str, shade: int, shades: int) -> tuple[Style, ...]:
    """Bright and faded, then the same with a darker tint."""
    looks = []
    for colour in (plain := block_colour(kind, shade, shades), blend(plain, "#000000", 0.13)):
        faded = palette.faded(colour)
        looks += [style(ink_on(colour), colour), style(blend(palette.muted, faded, 0.4), faded)]
    return tuple(looks)


def label_row(height: int) -> int:
    return (height - 1) // 2


def _in_view(lane: Lane, axis: Axis) -> tuple[int, int, float]:
    """The range of spans in view, and their mean width in cells."""
    first, last = max(0, lane.index_at(axis.start)), lane.index_at(axis.time(axis.width)) + 1
    busy = lane.busy_before[last] - lane.busy_before[first]
    return first, last, busy / axis.cell / max(1, last - first)


def is_crowded(lane: Lane, axis: Axis) -> bool:
    """Whether there are too many actions in view to draw each."""
    first, last, mean_cells = _in_view(lane, axis)
    return mean_cells < 0.8 and last - first > axis.width / 2


def draw_lane(
    lane: Lane, axis: Axis, end: float, palette: Palette, emphasis: Emphasis, height: int
) -> list[Cells]:
    """Rows that look the same are one object. Idle time is dotted up to `end`."""
    first, last, mean_cells = _in_view(lane, axis)
    is_dense = is_crowded(lane, axis)
    mixes = _mixes(lane, axis, emphasis) if is_dense else []
    spans = [] if is_dense else list(map(lane.span, range(first, last)))

    def draw_row(row: int) -> Cells:
        cells, labels = Cells(axis.width, style(palette.faint)), row == label_row(height)
        if labels:
            cells.fill(0, axis.clamped(end), IDLE, style(palette.faint))
        if is_dense:
            _draw_mixes(cells, mixes, palette, row, height)
        elif palette.has_colour:
            # Digits with nothing between them read as one long number.
            is_legible = labels and mean_cells > 1.3
            _draw_blocks(cells, lane, spans, axis, palette, emphasis, is_legible)
        else:
            _draw_letters(cells, lane, spans, axis, emphasis, labels)
        visible = lane.intervals_between(axis.start, axis.time(axis.width))
        for start, stop, kind in visible[-1:] if is_dense else visible:
            if kind in INTERVAL_MARKS and (labels or kind != SEND):
                left = axis.clamped(start)
                look = style(palette.muted if left < emphasis.until else palette.faint)
                cells.fill(left, axis.clamped(stop), INTERVAL_MARKS[kind], look)
        return cells

    if is_dense or height == 1:
        return [draw_row(row) for row in range(height)]
    plain = draw_row(height - 1)
    return [draw_row(row) if row == label_row(height) else plain for row in range(height)]


def _placed(spans: Sequence[Span], axis: Axis) -> Iterator[tuple[Span, int, int]]:
    """The spans that cover a cell, with their columns. `Axis.clamped`, unrolled for speed."""
    start, cell, width = axis
    for span in spans:
        left = int((span.start - start) / cell + _ROUNDING)
        right = int((span.end - start) / cell + _ROUNDING)
        left, right = left if left > 0 else 0, right if right < width else width
        if right > left:
            yield span, left, right


def _draw_letters(
    cells: Cells, lane: Lane, spans: Sequence[Span], axis: Axis, emphasis: Emphasis, labels: bool
) -> None:
    placed = list(_placed(spans, axis))
    names_stages = len(lane.stages) > 1 and all(
        right - left > len(str(span.action)) for span, left, right in placed[1:-1]
    )
    for span, left, right in placed:
        is_lit = emphasis.lit is None or emphasis.lit(span)
        names = [f"{span.action}─"] if names_stages else []
        names += [f"{span.kind}{span.microbatch}", span.kind]
        name = next(name for name in names if len(name) <= right - left)
        cells.fill(left, right, "─", style(bold=is_lit and emphasis.lit is not None))
        if labels:
            cells.chars[left : left + len(name)] = name if is_lit else name.lower()


def _draw_blocks(
    cells: Cells,
    lane: Lane,
    spans: Sequence[Span],
    axis: Axis,
    palette: Palette,
    emphasis: Emphasis,
    labels: bool,
) -> None:
    looks = {
        (stage, kind): _block_looks(palette, kind, lane.stages.index(stage), len(lane.stages))
        for stage, kind in {(span.stage, span.kind) for span in spans}
    }
    chars, styles, (until, lit) = cells.chars, cells.styles, emphasis
    for span, left, right in _placed(spans, axis):
        width, label = right - left, str(span.microbatch) if labels else ""
        # A block with no room for an edge is told from its neighbours by its tint.
        has_edge = width > 2 or (width == 2 and len(label) < 2)
        look, tint = looks[span.stage, span.kind], 0 if has_edge else 2 * (span.microbatch % 2)
        is_faded = left >= until or (lit is not None and not lit(span))
        text = (EDGE if not span.paired else " ") if has_edge else ""
        if label and len(label) + has_edge <= width:
            text = text.ljust((width - len(label) + 1) // 2) + label
        chars[left:right] = text.ljust(width)
        styles[left:right] = [look[tint + is_faded]] * width
        if left < until < right:
            styles[until:right] = [look[tint + 1]] * (right - until)


_Mix = tuple[str, bool] | None


# Playing moves the cursor and not the view, so a lane's last columns usually serve again.
_last_columns: WeakKeyDictionary[Lane, tuple[Axis, list[tuple[str, int, int]]]] = (
    WeakKeyDictionary()
)


def _mixes(lane: Lane, axis: Axis, emphasis: Emphasis) -> list[_Mix]:
    """For each busy column, the kinds of action around it, and whether it is faded."""
    known_axis, columns = _last_columns.get(lane, (None, []))
    if known_axis != axis:
        _, columns = _last_columns[lane] = axis, list(_columns(lane, axis))
    until, lit = emphasis
    return [
        (kinds, column >= until or bool(lit and not any(map(lit, lane.spans[first:last]))))
        if kinds
        else None
        for column, (kinds, first, last) in enumerate(columns)
    ]


def _columns(lane: Lane, axis: Axis) -> Iterator[tuple[str, int, int]]:
    """The kinds around each column, or none where it is mostly idle, and its own spans."""
    ends, starts, busy = lane.ends, lane.starts, lane.busy_before
    present = [kind for kind in KINDS if kind in lane.kinds]
    reach = 3 * lane.busy / len(lane)
    first, busy_before = 0, 0.0
    for column in range(axis.width + 1):
        time = axis.start + column * axis.cell
        last = bisect_right(starts, time)
        overhang = max(0.0, ends[last - 1] - time) if last else 0.0
        if column and busy[last] - overhang - busy_before < 0.4 * axis.cell:
            yield "", first, last
        elif column:
            around = lane.kinds[first:last]
            if last - first < 6:
                # Close neighbours count too, or a steady pattern would flicker from cell to cell.
                earliest = min(first, bisect_left(starts, time - reach))
                around = lane.kinds[earliest : bisect_right(starts, time + reach)]
            yield "".join([kind for kind in present if kind in around]), first, last
        first, busy_before = last - (overhang > 0), busy[last] - overhang


def _draw_mixes(cells: Cells, mixes: list[_Mix], palette: Palette, row: int, height: int) -> None:
    """Where a cell holds several actions, each kind among them gets a band of the lane."""
    left = 0
    for mix, run in groupby(mixes):
        right = left + len(list(run))
        if mix and palette.has_colour:
            kinds, faded = mix
            halves = (kinds[half * len(kinds) // (2 * height)] for half in (2 * row, 2 * row + 1))
            upper, lower = (_block_looks(palette, kind, 0, 1)[faded].bgcolor for kind in halves)
            assert upper and lower
            cells.fill(left, right, " " if upper == lower else "▀", style(upper.name, lower.name))
        elif mix:
            cells.fill(left, right, mix[0] if len(mix[0]) == 1 else MIXED, style())
        left = right


def memory_levels(lane: Lane, levels: list[int], axis: Axis, end: float) -> list[int]:
    """What is held in each column, given what the rank holds after each span."""
    columns = [0] * axis.width
    for column in range(axis.clamped(end)):
        time = axis.time(column + 0.5)
        if (index := lane.index_at(time)) >= 0:
            is_inside = index and time < lane.ends[index]
            columns[column] = max(levels[index], levels[index - 1]) if is_inside else levels[index]
    return columns


def draw_bars(levels: list[float], peak: float, height: int) -> list[str]:
    steps = 8 * height - 2  # stops short of the blocks above
    heights = [min(steps, round(steps * level / peak)) or 1 if level > 0 else 0 for level in levels]
    rows = [(" " * 8 * row + _LEVELS).ljust(steps + 1, _LEVELS[-1]) for row in range(height)]
    return ["".join([bars[value] for value in heights]) for bars in reversed(rows)]
