"""The one adapter to plotext.

plotext aborts the whole process on a NaN or on a value far outside its axes, and has a single
global figure. So values are filtered and mapped onto 0 to 1 here, and drawing holds a lock.
"""

import math
import textwrap
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from rich.style import Style
from rich.text import Span, Text

from pipetui.render.palette import Palette, blend, rgb
from pipetui.render.scales import round_ticks, row_aligned, short_number
from pipetui.text import printable

_lock = threading.Lock()
_LARGEST = 1e100
_PLAIN_MARKS = "●○◆◇▲△■□+×"


@dataclass(frozen=True)
class Series:
    """`intervals` has a (low, high) for each point. `colour` indexes the palette's series."""

    label: str
    points: Sequence[tuple[float, float | None]]
    kind: Literal["line", "points", "line and points", "bars"] = "line"
    intervals: Sequence[tuple[float, float] | None] = ()
    colour: int | None = None
    is_muted: bool = False


@dataclass(frozen=True)
class Chart:
    """With `x_names`, x counts them from 0. `levels` are dotted lines; `marks`, upright ones."""

    series: Sequence[Series]
    x_label: str = ""
    x_names: Sequence[str] = ()
    x_range: tuple[float, float] | None = None
    y_format: Callable[[float], str] = short_number
    from_zero: bool = True
    levels: Sequence[float] = ()
    marks: Sequence[tuple[float, str]] = ()
    empty: str = "Nothing to plot yet."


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


def _is_sane(*values: float | None) -> bool:
    return all(value is not None and abs(value) < _LARGEST for value in values)


def _points(series: Series, most: int) -> list[_Point]:
    points = []
    for index, (x, y) in enumerate(series.points):
        interval = series.intervals[index] if index < len(series.intervals) else None
        if y is not None and _is_sane(x, y):
            points.append(_Point(x, y, *(interval if interval and _is_sane(*interval) else (y, y))))
    return points[:: math.ceil(len(points) / most)] if len(points) > most else points


def _scale(values: Sequence[float]) -> _Scale:
    low, high = min(values), max(values)
    if high - low <= abs(high) * 1e-9 + 1e-100:
        spread = abs(high) * 0.1 + (abs(high) < 1e-50)
        return _Scale(low - spread if low else 0.0, high + spread)
    return _Scale(low, high)


def draw_chart(chart: Chart, width: int, height: int, palette: Palette) -> Text:
    """Exactly `height` lines or fewer, the legend first."""
    drawn = [
        (series, points, _colour(series, index, palette))
        for index, series in enumerate(chart.series)
        if (points := _points(series, 4 * max(1, width)))
    ]
    if not drawn:
        words = [line.center(width) for line in textwrap.wrap(chart.empty, max(1, width - 2))]
        return Text("\n" * ((height - len(words)) // 2) + "\n".join(words), palette.muted)
    key = _legend(drawn, chart.x_label, width, palette)
    if width < 16 or height - len(key) < 4:
        return Text("Too small to plot.", palette.muted)
    with _lock:
        plot = Text.from_ansi(_plot(chart, drawn, width, height - len(key), palette).rstrip("\n"))
    # plotext paints a background of its own behind the axes.
    plot.spans = [
        Span(start, end, Style(color=look.color))
        for start, end, look in plot.spans
        if isinstance(look, Style) and look.color
    ]
    return Text("\n", no_wrap=True, overflow="crop").join([*key, plot])


_Drawn = list[tuple[Series, list[_Point], str]]


def _colour(series: Series, index: int, palette: Palette) -> str:
    colour = palette.series_colour(index if series.colour is None else series.colour)
    return blend(colour, palette.background, 0.45) if series.is_muted else colour


def _legend(drawn: _Drawn, x_label: str, width: int, palette: Palette) -> list[Text]:
    """Above the plot, as plotext's own covers data. A hidden series is named with its cover."""
    groups: dict[tuple[object, ...], tuple[list[str], Text]] = {}
    for index, (series, points, colour) in enumerate(drawn):
        if series.label:
            mark = Text("■" if palette.has_colour else _PLAIN_MARKS[index % 10], colour)
            shape = (series.kind, *((round(p.x, 9), round(p.y, 9)) for p in points))
            groups[shape] = [*groups.get(shape, ([],))[0], printable(series.label)], mark
    entries = [Text.assemble(mark, " ", " = ".join(names)) for names, mark in groups.values()]
    if x_label:
        entries.append(Text(f"x: {x_label}", "italic"))
    lines: list[Text] = []
    for entry in entries:
        if lines and lines[-1].cell_len + 2 + entry.cell_len <= width:
            lines[-1].append("  ").append_text(entry)
        elif len(lines) < 3:
            lines.append(Text(style=palette.muted).append_text(entry))
    return lines


def _plot(chart: Chart, drawn: _Drawn, width: int, height: int, palette: Palette) -> str:
    import plotext

    points = [point for _, series_points, _ in drawn for point in series_points]
    levels = [level for level in chart.levels if _is_sane(level)]
    ys = [value for point in points for value in point[1:]] + levels
    low, high, y_values = row_aligned(*_scale([0.0, *ys] if chart.from_zero else ys), height - 2)
    y = _Scale(low, high)
    xs = [point.x for point in points]
    bar_count = sum(series.kind == "bars" for series, _, _ in drawn)
    if chart.x_names or bar_count:
        x = _Scale(min(0, *xs) - 0.5, max(len(chart.x_names) - 1, *xs) + 0.5)
    else:
        x = _scale([*xs, *(chart.x_range or ())])

    figure, ink = plotext.figure, plotext.pixel(foreground=rgb(palette.muted))
    plotext.terminal.limit(False, False)
    figure.clear()
    figure.plot_size(width, height)
    figure.theme("colorless")
    figure.axes(pixel=plotext.pixel(foreground=rgb(palette.faint)))
    figure.axes(False, axis="x", side="upper")
    figure.axes(False, axis="y", side="right")
    y_ticks = [(tick, chart.y_format(tick)) for tick in y_values]
    for axis, scale, ticks in (("x", x, _x_ticks(chart, x, xs, width)), ("y", y, y_ticks)):
        ruler = figure.ruler(axis)
        ruler.lim(0, 1)
        ruler.ticks([scale(tick) for tick, _ in ticks], [label for _, label in ticks])
        ruler.pixel(ink)
    for level in levels:
        figure.line(y(level), pixel=ink, style="dotted")
    marks = [(x(position), label) for position, label in chart.marks if _is_sane(position)]
    for position, _ in marks:
        figure.line(position, orientation="vertical", pixel=ink, style="dotted")

    # Bars of different series stand side by side only where they share an x.
    bar_xs = [p.x for series, some, _ in drawn if series.kind == "bars" for p in some]
    slots, slot = bar_count if len(set(bar_xs)) < len(bar_xs) else 1, 0
    for index, (series, some, colour) in enumerate(drawn):
        half = 0.35 / slots
        if series.kind == "bars":
            shift, slot = (2 * (slot % slots) + 1) * half - 0.35, slot + 1
            some = [point._replace(x=point.x + shift) for point in some]
        mark = "●" if palette.has_colour else _PLAIN_MARKS[index % 10]
        _draw_series(plotext, series.kind, some, colour, mark, half * 0.8, x, y)
    _share_cells(plotext, drawn, width, x, y)
    for position, label in marks:
        words = plotext.colorize(label, plotext.pixel(foreground=rgb(palette.text)))
        figure.draw(figure.text(position, 1, words))
    return str(figure.build().string())


def _share_cells(plotext: Any, drawn: _Drawn, width: int, x: _Scale, y: _Scale) -> None:
    """A cell has one colour, so lines that run close together take turns at it."""
    lines = {
        tuple((x(point.x), y(point.y)) for point in points): colour
        for series, points, colour in drawn
        if series.kind == "line" and len(points) > 1 and not series.is_muted
    }
    for turn, (points, colour) in enumerate(lines.items() if len(lines) > 1 else ()):
        dots = [
            (at, y0 + (y1 - y0) * (at - x0) / (x1 - x0))
            for (x0, y0), (x1, y1) in pairwise(points)
            for column in range(math.ceil(x0 * width), math.ceil(x1 * width))
            if column // 3 % len(lines) == turn and x0 <= (at := column / width) < x1
        ]
        if dots:
            marker = plotext.marker("braille", plotext.pixel(foreground=rgb(colour)))
            xs, ys = map(list, zip(*dots, strict=True))
            plotext.figure.draw(plotext.figure.signal(xs, ys, marker=marker))


def _x_ticks(chart: Chart, x: _Scale, xs: list[float], width: int) -> list[tuple[float, str]]:
    if chart.x_names:
        room = max(1, (width - 8) // len(chart.x_names) - 1)
        names = (printable(name).replace("\n", " ")[:room] for name in chart.x_names)
        return [(index, name or " ") for index, name in enumerate(names)]
    ticks = round_ticks(*x, max(3, width // 6))
    if all(float(value).is_integer() for value in xs):
        ticks = [tick for tick in ticks if float(tick).is_integer()]
    return [(tick, short_number(tick)) for tick in ticks or xs[:1]]


def _draw_series(
    plotext: Any,
    kind: str,
    points: list[_Point],
    colour: str,
    mark: str,
    half_bar: float,
    x: _Scale,
    y: _Scale,
) -> None:
    figure, ink = plotext.figure, plotext.pixel(foreground=rgb(colour))
    xs, ys = [x(point.x) for point in points], [y(point.y) for point in points]
    if kind == "bars":
        for point in points:
            sides = x(point.x - half_bar), x(point.x + half_bar)
            figure.draw(figure.rectangle(sides, (y(0), y(point.y)), plotext.marker("full", ink)))
    elif kind != "points":
        figure.draw(figure.signal(xs, ys, marker=plotext.marker("braille", ink)).lines())
    for point in points:
        if point.low != point.high:
            ends = [y(point.low), y(point.high)]
            whisker = plotext.marker("│", ink)
            figure.draw(figure.signal([x(point.x)] * 2, ends, marker=whisker).lines())
    if kind.endswith("points") or (kind == "line" and len(points) == 1):
        figure.draw(figure.signal(xs, ys, marker=plotext.marker(mark, ink)))
