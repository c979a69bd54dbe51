"""A lane with too many actions in view to draw each: every kind among them gets a band.

Without colour, the kinds' letters take turns.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import cycle, groupby, islice
from weakref import WeakKeyDictionary

from pipetui.render.cells import Cells
from pipetui.render.palette import Palette, style
from pipetui.render.timeline.axis import Axis
from pipetui.render.timeline.blocks import Emphasis, block_looks
from pipetui.schedules.actions import KINDS
from pipetui.timeline.model import Lane

_TURN_CELLS = 4
_TOLERANCE = 1e-6

# The kinds of action in a column, and whether the column is faded. None where it is idle.
Mix = tuple[str, bool] | None


# Playing moves the cursor and not the view, so a lane's last columns usually serve again.
_last_columns: WeakKeyDictionary[Lane, tuple[Axis, list[tuple[str, int, int]]]] = (
    WeakKeyDictionary()
)


def mixes_of(lane: Lane, axis: Axis, emphasis: Emphasis) -> list[Mix]:
    """For each busy column, the kinds of action around it, and whether it is faded."""
    known_axis, columns = _last_columns.get(lane, (None, []))
    if known_axis != axis:
        _, columns = _last_columns[lane] = axis, list(_columns(lane, axis))
    until, lit = emphasis
    mixes: list[Mix] = []
    for column, (kinds, first, last) in enumerate(columns):
        if not kinds:
            mixes.append(None)
        elif column >= until:
            mixes.append((kinds, True))
        else:
            is_faded = lit is not None and not any(map(lit, lane.spans[first:last]))
            mixes.append((kinds, is_faded))
    return mixes


def _columns(lane: Lane, axis: Axis) -> Iterator[tuple[str, int, int]]:
    """For each column: the kinds around it, none if it is drawn idle, and its range of spans.

    Gaps narrower than a cell add up until they fill one, so the bubble keeps its share of the lane.
    """
    ends, starts, busy = lane.ends, lane.starts, lane.busy_before
    present = [kind for kind in KINDS if kind in lane.kinds]
    reach = 3 * lane.busy / len(lane)
    first, busy_before, idle_owed = 0, 0.0, 0.0
    for column in range(axis.width + 1):
        time = axis.start + column * axis.cell
        last = bisect_right(starts, time)
        overhang = max(0.0, ends[last - 1] - time) if last else 0.0
        idle = 1 - (busy[last] - overhang - busy_before) / axis.cell if column else 0.0
        idle_owed += idle
        if idle > 1 - _TOLERANCE or (idle > _TOLERANCE and idle_owed >= 0.5):
            idle_owed -= 1
            yield "", first, last
        elif column:
            around = lane.kinds[first:last]
            if last - first < 6:
                # Close neighbours count too, or a steady pattern would flicker from cell to cell.
                earliest = min(first, bisect_left(starts, time - reach))
                around = lane.kinds[earliest : bisect_right(starts, time + reach)]
            yield "".join([kind for kind in present if kind in around]), first, last
        first = last - 1 if overhang > 0 else last
        busy_before = busy[last] - overhang


def draw_bands(cells: Cells, mixes: list[Mix], palette: Palette, row: int, height: int) -> None:
    left = 0
    for mix, run in groupby(mixes):
        right = left + len(list(run))
        if mix and palette.has_colour:
            kinds, is_faded = mix
            for start, end, shown in _turns(kinds, left, right, 2 * height):
                halves = (
                    shown[half * len(shown) // (2 * height)] for half in (2 * row, 2 * row + 1)
                )
                looks = (block_looks(palette, kind, 0, 1)[:2] for kind in halves)
                upper, lower = ((faded if is_faded else bright).colour for bright, faded in looks)
                cells.fill(start, end, " " if upper == lower else "▀", style(upper, lower))
        elif mix:
            cells.write(left, "".join(islice(cycle(mix[0]), right - left)), style())
        left = right


def _turns(kinds: str, left: int, right: int, bands: int) -> Iterator[tuple[int, int, str]]:
    """Stretches of columns with their kinds. Kinds with no band take turns at the lowest."""
    if len(kinds) <= bands:
        yield left, right, kinds
        return
    upper, sharing = kinds[: bands - 1], kinds[bands - 1 :]
    length = max(1, min(_TURN_CELLS, (right - left) // len(sharing)))
    for turn, start in enumerate(range(left, right, length)):
        yield start, min(right, start + length), upper + sharing[-1 - turn % len(sharing)]
