"""A chart as text: its axes, its series one over another, and their names."""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from pipetui.render.cells import Cells
from pipetui.render.charts.lines import braille_line
from pipetui.render.charts.model import Chart, Series
from pipetui.render.palette import Palette, style
from pipetui.render.scales import round_ticks, row_aligned, short_number
from pipetui.text import printable

_LARGEST = 1e100
_PLAIN_MARKS = "●○◆◇▲△■□+×"
_BAR_TOPS = " ▁▂▃▄▅▆▇█"
_WIDEST_BAR = 9
_DASH = 2
_STANDING_OUT = "◆★"
_LEGEND_ROWS = 3


class _Point(NamedTuple):
    x: float
    y: float
    low: float
    high: float


class _Scale(NamedTuple):
    low: float
    high: float

    def __call__(self, value: float) -> float:
        return min(1.0, max(0.0, (value - self.low) / (self.high - self.low)))


class _Drawn(NamedTuple):
    """`label` also names the series that this one hides."""

    series: Series
    points: list[_Point]
    colour: str
    mark: str
    label: str


def _is_sane(*values: float | None) -> bool:
    return all(value is not None and abs(value) < _LARGEST for value in values)


def _points(series: Series, most: int) -> list[_Point]:
    points = []
    for index, (x, y) in enumerate(series.points):
        interval = series.intervals[index] if index < len(series.intervals) else None
        if y is not None and _is_sane(x, y):
            points.append(_Point(x, y, *(interval if interval and _is_sane(*interval) else (y, y))))
    is_thinned = len(points) > most and series.kind == "line"
    return points[:: math.ceil(len(points) / most)] if is_thinned else points


def _scale(values: Sequence[float]) -> _Scale:
    low, high = min(values), max(values)
    if high - low <= abs(high) * 1e-9 + 1e-100:
        spread = abs(high) * 0.1 + (abs(high) < 1e-50)
        return _Scale(low - spread if low else 0.0, high + spread)
    return _Scale(low, high)


def _visible(chart: Chart, width: int, palette: Palette) -> list[_Drawn]:
    by_shape: dict[tuple[object, ...], _Drawn] = {}
    for index, series in enumerate(chart.series):
        if points := _points(series, 4 * max(1, width)):
            shape = (series.kind, *((round(p.x, 9), round(p.y, 9)) for p in points))
            hidden = by_shape.pop(shape, None)
            names = hidden and hidden.label, printable(series.label).replace("\n", " ")
            is_own = palette.has_colour or series.mark != "●" or not series.label
            mark = series.mark if is_own else _PLAIN_MARKS[index % len(_PLAIN_MARKS)]
            label = " = ".join(filter(None, names))
            by_shape[shape] = _Drawn(series, points, series.colour(palette), mark, label)
    return list(by_shape.values())


def draw_chart(chart: Chart, width: int, height: int, palette: Palette) -> Text:
    """At most `height` lines. Lines are named at their ends where there is room."""
    if not (drawn := _visible(chart, width, palette)):
        words = [line.center(width) for line in textwrap.wrap(chart.empty, max(1, width - 2))]
        return Text("\n" * ((height - len(words)) // 2) + "\n".join(words), palette.muted)
    named = [each for each in drawn if each.label]
    margin = 1 + max((cell_len(each.label) for each in named), default=-1)
    has_ends = all(each.series.kind.startswith("line") for each in named)
    has_ends = has_ends and margin <= 0.4 * width and len(named) <= height - 2
    key = [] if has_ends else _legend(named, width, palette)
    if width < 20 or height - len(key) < 4:
        return Text("Too small to plot.", palette.muted)
    plot = _Plot(chart, drawn, width - margin * has_ends, height - len(key) - 2, palette)
    lines = plot.lines(plot.end_labels(named) if has_ends else {}, margin * has_ends)
    return Text("\n", no_wrap=True, overflow="crop").join([*key, *lines])


def _legend(named: list[_Drawn], width: int, palette: Palette) -> list[Text]:
    lines: list[Text] = []
    for each in named:
        mark = each.mark if each.series.kind == "points" or not palette.has_colour else "■"
        entry = Text.assemble((f"{mark} {each.label}", each.colour))
        if lines and lines[-1].cell_len + 2 + entry.cell_len <= width:
            lines[-1].append("  ").append_text(entry)
        elif len(lines) < _LEGEND_ROWS:
            lines.append(Text(" ").append_text(entry))
    return lines


class _Plot:
    def __init__(
        self, chart: Chart, drawn: list[_Drawn], width: int, height: int, palette: Palette
    ) -> None:
        self._chart, self._palette, self._height = chart, palette, height
        points = [point for each in drawn for point in each.points]
        levels = [level for level in chart.levels if _is_sane(level)]
        ys = [value for point in points for value in point[1:]] + levels
        bars = [each for each in drawn if each.series.kind == "bars"]
        # Bars leave room above for their figures.
        ys += [max(ys) * (1 + 1 / height)] * bool(bars) + [0.0] * chart.from_zero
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

    def _draw(self, drawn: list[_Drawn], bars: list[_Drawn], levels: list[float]) -> None:
        guide = style(self._palette.faint)
        for level in levels:
            self._rows[self._row(level)].fill(0, self._width, "┄", style(self._palette.muted))
        marks = [(self._column(x), label) for x, label in self._chart.marks if _is_sane(x)]
        for column, _ in marks:
            for cells in self._rows:
                cells.write(column, "┊", guide)
        self._draw_bars(bars)
        self._draw_lines([e for e in drawn if e.series.kind.startswith("line") and e.points[1:]])
        dotted = [
            (point, each)
            for each in drawn
            if each.series.kind.endswith("points")
            or (each.series.kind == "line" and not each.points[1:])
            for point in each.points
        ]
        # From left to right, so that in a crowd no one series covers the rest.
        for point, each in sorted(
            dotted, key=lambda pair: (pair[1].mark in _STANDING_OUT, pair[0].x)
        ):
            self._draw_point(point, each)
        for column, label in marks:
            self._write_clear(0, column, label, self._palette.text)

    def _write_clear(self, row: int, middle: int, words: str, colour: str) -> None:
        """Unless that would cover a bar, a point or other words."""
        left = max(0, min(middle - len(words) // 2, self._width - len(words)))
        under = self._rows[row].chars[max(0, left - 1) : left + len(words) + 1]
        if all(char in " ┊┄" or "⠀" <= char <= "⣿" for char in under):
            self._rows[row].write(left, words, style(colour))

    def _draw_lines(self, lines: list[_Drawn]) -> None:
        """A cell shows one line's dots. One that later lines would mostly hide shows as dashes."""
        taken: set[tuple[int, int]] = set()
        for turn, each in enumerate(reversed(lines)):
            xs, ys = [self._x(p.x) for p in each.points], [self._y(p.y) for p in each.points]
            picture = braille_line(xs, ys, self._width, self._height)
            dots = {
                (y, x): c for y, row in enumerate(picture) for x, c in enumerate(row) if c != " "
            }
            is_hidden = len(taken & dots.keys()) > len(dots) / 2
            for (y, x), char in dots.items():
                if (y, x) not in taken or (is_hidden and x // _DASH % len(lines) == turn):
                    self._rows[y].write(x, char, style(each.colour))
            taken |= dots.keys()

    def _draw_point(self, point: _Point, each: _Drawn) -> None:
        look, column = style(each.colour), self._column(point.x)
        top, bottom = self._row(point.high), self._row(point.low)
        for row in range(top, bottom + 1):
            whisker = "┬" if row == top else "┴" if row == bottom else "│"
            self._rows[row].write(column, whisker, look)
        self._rows[self._row(point.y)].write(column, each.mark, look)

    def _draw_bars(self, bars: list[_Drawn]) -> None:
        """Those that share an x stand side by side."""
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
                for level in range(-(-eighths // 8)):
                    bar = _BAR_TOPS[min(8, eighths - 8 * level)] * size
                    self._rows[-1 - level].write(left, bar, style(colour))
                figures.append((self._height - 1 + -eighths // 8, left + size // 2, y, colour))
        for row, middle, y, colour in figures:
            if row >= 0 and len(words := self._chart.y_format(float(f"{y:.3g}"))) <= size + 1:
                self._write_clear(row, middle, words, colour)

    def end_labels(self, named: list[_Drawn]) -> dict[int, Text]:
        """By row: each at the height where its line ends, or as near as the others allow."""
        ends = sorted(named, key=lambda each: -each.points[-1].y)
        labels, free = {}, 0
        for place, each in enumerate(ends):
            row = min(max(free, self._row(each.points[-1].y)), self._height - len(ends) + place)
            labels[row], free = Text(f" {each.label}", each.colour), row + 1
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
            return [(x, printable(name).replace("\n", " ")[:room]) for x, name in enumerate(names)]
        ticks = round_ticks(*self._x, max(6, self._width // 5))
        if all(float(value).is_integer() for value in self._xs):
            ticks = [tick for tick in ticks if float(tick).is_integer()]
        return [(tick, short_number(tick)) for tick in ticks or self._xs[:1]]
