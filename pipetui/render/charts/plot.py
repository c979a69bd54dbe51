"""A chart's axes, and its series drawn one over another."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from pipetui.base.text import printable
from pipetui.render.cells import BAR_TOPS, Cells
from pipetui.render.charts.lines import braille_line
from pipetui.render.charts.model import Chart, Series
from pipetui.render.palette import Palette, style
from pipetui.render.scales import round_ticks, row_aligned, short_number

_LARGEST = 1e100
_WIDEST_BAR = 9
_DASH_CELLS, _MARK_CELLS, _MARKS_PER_LINE = 4, 2, 3
_TOPMOST_MARKS = "◆★"


class ChartPoint(NamedTuple):
    """A point, with the two ends of its interval."""

    x: float
    y: float
    low: float
    high: float


class _Scale(NamedTuple):
    """Maps the values from `low` to `high` onto 0 to 1."""

    low: float
    high: float

    def __call__(self, value: float) -> float:
        return min(1.0, max(0.0, (value - self.low) / (self.high - self.low)))


class DrawnSeries(NamedTuple):
    """A series as it is drawn. Its `label` also names any series that it hides."""

    series: Series
    points: list[ChartPoint]
    colour: str
    mark: str
    label: str


def is_plottable(*values: float | None) -> bool:
    return all(value is not None and abs(value) < _LARGEST for value in values)


def _scale(values: Sequence[float]) -> _Scale:
    low, high = min(values), max(values)
    if high - low <= abs(high) * 1e-9 + 1e-100:
        spread = 1.0 if abs(high) < 1e-50 else abs(high) * 0.1
        return _Scale(low - spread if low else 0.0, high + spread)
    return _Scale(low, high)


class Plot:
    """The cells inside a chart's axes, with every series drawn on them."""

    def __init__(
        self, chart: Chart, drawn: list[DrawnSeries], width: int, height: int, palette: Palette
    ) -> None:
        self._chart, self._palette, self._height = chart, palette, height
        points = [point for each in drawn for point in each.points]
        levels = [level for level in chart.levels if is_plottable(level)]
        ys = [value for point in points for value in (point.y, point.low, point.high)] + levels
        bars = [each for each in drawn if each.series.kind == "bars"]
        if bars:  # leave a row above for their figures
            ys.append(max(ys) * (1 + 1 / height))
        if chart.from_zero:
            ys.append(0.0)
        low, high, ticks = row_aligned(*_scale(ys), height)
        self._y, self._xs = _Scale(low, high), [point.x for point in points]
        if chart.x_names or bars:
            last = max(len(chart.x_names) - 1, *self._xs)
            self._x = _Scale(min(0, *self._xs) - 0.5, last + 0.5)
        else:
            self._x = _scale([*self._xs, *(chart.x_range or ())])
        self._y_ticks = {self._row(tick): chart.y_format(tick)[: width // 2] for tick in ticks}
        self._left = 1 + max(map(len, self._y_ticks.values()))
        self._width = max(2, width - self._left - 1)
        self._rows = [Cells(self._width, style()) for _ in range(height)]
        self._draw(drawn, bars, levels)

    def _row(self, value: float) -> int:
        return round((1 - self._y(value)) * (self._height - 1))

    def _column(self, value: float) -> int:
        return round(self._x(value) * (self._width - 1))

    def _draw(self, drawn: list[DrawnSeries], bars: list[DrawnSeries], levels: list[float]) -> None:
        guide = style(self._palette.faint)
        for level in levels:
            self._rows[self._row(level)].fill(0, self._width, "┄", style(self._palette.muted))
        marks = [(self._column(x), label) for x, label in self._chart.marks if is_plottable(x)]
        for column, _ in marks:
            for cells in self._rows:
                cells.write(column, "┊", guide)
        self._draw_bars(bars)
        lines = [each for each in drawn if each.series.kind.startswith("line")]
        self._draw_lines([each for each in lines if len(each.points) > 1])
        dotted = [
            (point, each)
            for turn, each in enumerate(drawn)
            for point in self._marked(each, turn, len(drawn))
        ]
        # From left to right, so that in a crowd no one series covers the rest.
        for point, each in sorted(
            dotted, key=lambda pair: (pair[1].mark in _TOPMOST_MARKS, pair[0].x)
        ):
            self._draw_point(point, each)
        for point, each in dotted:
            if each.series.kind == "named points" and each.label:
                self._name_point(point, each)
        for column, label in marks:
            self._write_if_clear(0, column, label, self._palette.text)

    def _marked(self, each: DrawnSeries, turn: int, count: int) -> list[ChartPoint]:
        """The points that get a mark. Several lines take turns, so that no mark hides another."""
        if each.series.kind == "bars":
            return []
        if each.series.kind != "line" or len(each.points) <= 1:
            return each.points
        if count == 1:
            return []
        apart = max(_MARK_CELLS * count, self._width // _MARKS_PER_LINE)
        marked = []
        for column in range(apart * (turn + 1) // (count + 1), self._width, apart):
            x = self._x.low + (self._x.high - self._x.low) * column / (self._width - 1)
            for left, right in pairwise(each.points):
                if left.x <= x < right.x:
                    y = left.y + (right.y - left.y) * (x - left.x) / (right.x - left.x)
                    marked.append(ChartPoint(x, y, y, y))
        return marked

    def _write_if_clear(self, row: int, middle: int, words: str, colour: str) -> bool:
        """Write words unless they would cover a bar, a point or other words. True if written."""
        left = max(0, min(middle - len(words) // 2, self._width - len(words)))
        under = self._rows[row].chars[max(0, left - 1) : left + len(words) + 1]
        # Words may cover guides, and the braille dots of lines.
        if is_clear := all(char in " ┊┄" or "⠀" <= char <= "⣿" for char in under):
            self._rows[row].write(left, words, style(colour))
        return is_clear

    def _draw_lines(self, lines: list[DrawnSeries]) -> None:
        """A cell that several lines cross has the dots of all, and their colours in turn."""
        crossing: dict[tuple[int, int], list[tuple[int, str]]] = defaultdict(list)
        for each in lines:
            xs, ys = [self._x(p.x) for p in each.points], [self._y(p.y) for p in each.points]
            for y, row in enumerate(braille_line(xs, ys, self._width, self._height)):
                for x, char in enumerate(row):
                    if char != " ":
                        crossing[y, x].append((ord(char), each.colour))
        for (y, x), parts in crossing.items():
            # A braille character has one bit for each dot.
            dots = reduce(or_, (code for code, _ in parts))
            self._rows[y].write(x, chr(dots), style(parts[x // _DASH_CELLS % len(parts)][1]))

    def _draw_point(self, point: ChartPoint, each: DrawnSeries) -> None:
        look, column = style(each.colour), self._column(point.x)
        top, bottom = self._row(point.high), self._row(point.low)
        for row in range(top, bottom + 1):
            whisker = "┬" if row == top else "┴" if row == bottom else "│"
            self._rows[row].write(column, whisker, look)
        self._rows[self._row(point.y)].write(column, each.mark, look)

    def _name_point(self, point: ChartPoint, each: DrawnSeries) -> None:
        """Write a point's name on whichever side has room, if either has."""
        row, column, size = self._row(point.y), self._column(point.x), len(each.label)
        for left in (column + 2, column - 1 - size):
            if 0 <= left <= self._width - size and self._write_if_clear(
                row, left + size // 2, each.label, each.colour
            ):
                return

    def _draw_bars(self, bars: list[DrawnSeries]) -> None:
        """Draw the bars. Bars that share an x stand side by side."""
        clusters: dict[float, list[tuple[float, str]]] = {}
        for each in bars:
            for point in each.points:
                clusters.setdefault(point.x, []).append((point.y, each.colour))
        most = max(map(len, clusters.values()), default=1)
        size = max(
            1, min(_WIDEST_BAR, int(0.8 * self._width / (self._x.high - self._x.low) / most))
        )
        figures = []
        for x, cluster in clusters.items():
            for place, (y, colour) in enumerate(cluster):
                left = self._column(x) - size * len(cluster) // 2 + size * place
                # A tick is at the middle of its row.
                eighths = round(8 * self._y(y) * (self._height - 1)) + 4
                rows = math.ceil(eighths / 8)
                for level in range(rows):
                    bar = BAR_TOPS[min(8, eighths - 8 * level)] * size
                    self._rows[-1 - level].write(left, bar, style(colour))
                figures.append((self._height - 1 - rows, left + size // 2, y, colour))
        for row, middle, y, colour in figures:
            if row >= 0 and len(words := self._chart.y_format(y)) <= size + 1:
                self._write_if_clear(row, middle, words, colour)

    def end_labels(self, named: list[DrawnSeries]) -> dict[int, Text]:
        """The lines' names by row, each as near to its line's end as the others allow."""
        ends = sorted(named, key=lambda each: -each.points[-1].y)
        labels, free = {}, 0
        for place, each in enumerate(ends):
            end = self._row(each.points[-1].y)
            row = min(max(free, end), self._height - len(ends) + place)
            is_beside_mark = row == end and each.series.kind == "line and points"
            leader = " " if is_beside_mark or len(named) == 1 else each.mark
            labels[row], free = Text(f"{leader}{each.label}", each.colour), row + 1
        return labels

    def lines(self, end_labels: dict[int, Text], margin: int) -> list[Text]:
        muted, faint = self._palette.muted, self._palette.faint
        lines = []
        for row, cells in enumerate(self._rows):
            tick = self._y_ticks.get(row, "")
            side = (tick.rjust(self._left), muted), ("┤" if tick else "│", faint)
            marks = ((text, look or "") for text, look, _ in cells.segments())
            lines.append(Text.assemble(*side, *marks, end_labels.get(row, "")))
        rule, names = self._x_axis(margin)
        title = f" {self._chart.x_label}".rstrip()
        rule = rule[: max(0, self._width + margin - len(title))]
        lines.append(Text.assemble((" " * self._left + "└" + rule, faint), (title, muted)))
        return [*lines, Text(" " * (self._left + 1) + names, muted)]

    def _x_axis(self, margin: int) -> tuple[str, str]:
        """The line with its ticks, and their names."""
        rule, room, names = ["─"] * self._width, self._width + margin, ""
        for tick, name in self._x_ticks():
            column = self._column(tick)
            left = max(0, min(column - cell_len(name) // 2, room - cell_len(name)))
            if left > cell_len(names) or not names:
                rule[column], names = "┬", names + " " * (left - cell_len(names)) + name
        return "".join(rule), names

    def _x_ticks(self) -> list[tuple[float, str]]:
        if names := self._chart.x_names:
            room = max(3, self._width // len(names) - 1)
            one_line = (printable(name).replace("\n", " ") for name in names)
            # Between words if possible, as half a number would mislead.
            return [
                (x, textwrap.wrap(name, room, break_on_hyphens=False)[0])
                for x, name in enumerate(one_line)
                if name.strip()
            ]
        ticks = round_ticks(*self._x, max(6, self._width // 5))
        if all(float(value).is_integer() for value in self._xs):
            ticks = [tick for tick in ticks if float(tick).is_integer()]
        return [(tick, short_number(tick)) for tick in ticks or self._xs[:1]]
