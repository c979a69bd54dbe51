"""A chart as text, with its series named at their ends or in a legend."""

import math
import textwrap

from rich.cells import cell_len
from rich.text import Text

from pipetui.base.text import printable
from pipetui.render.charts.model import Chart, Series
from pipetui.render.charts.plot import ChartPoint, DrawnSeries, Plot, is_plottable
from pipetui.render.palette import Palette

_PLAIN_MARKS = "●○■□▲△▼▽+×"
_LEGEND_ROWS = 3


def _points(series: Series, most: int) -> list[ChartPoint]:
    points = []
    for index, (x, y) in enumerate(series.points):
        interval = series.intervals[index] if index < len(series.intervals) else None
        if y is not None and is_plottable(x, y):
            points.append(
                ChartPoint(x, y, *(interval if interval and is_plottable(*interval) else (y, y)))
            )
    is_thinned = len(points) > most and series.kind == "line"
    return points[:: math.ceil(len(points) / most)] if is_thinned else points


def _visible(chart: Chart, width: int, palette: Palette) -> list[DrawnSeries]:
    """The series that have points to draw. Of several that coincide, only the last is drawn."""
    by_shape: dict[tuple[object, ...], DrawnSeries] = {}
    for index, series in enumerate(chart.series):
        if points := _points(series, 4 * max(1, width)):
            shape = (series.kind, *((round(p.x, 9), round(p.y, 9)) for p in points))
            hidden = by_shape.pop(shape, None)
            names = [printable(series.label).replace("\n", " ")]
            if hidden and series.kind != "named points":
                names.insert(0, hidden.label)
            # Colour alone cannot tell lines apart where they share a cell.
            colour_suffices = palette.has_colour and not series.kind.startswith("line")
            keeps_mark = colour_suffices or series.mark not in "●•" or not series.label
            mark = series.mark if keeps_mark else _PLAIN_MARKS[index % len(_PLAIN_MARKS)]
            label = " = ".join(filter(None, names))
            by_shape[shape] = DrawnSeries(series, points, series.colour(palette), mark, label)
    return list(by_shape.values())


def draw_chart(chart: Chart, width: int, height: int, palette: Palette) -> Text:
    """The chart, in at most `height` lines. A line is named at its end where there is room."""
    if not (drawn := _visible(chart, width, palette)):
        words = [line.center(width) for line in textwrap.wrap(chart.empty, max(1, width - 2))]
        return Text("\n" * ((height - len(words)) // 2) + "\n".join(words), palette.muted)
    named = [each for each in drawn if each.label and each.series.kind != "named points"]
    margin = 1 + max((cell_len(each.label) for each in named), default=-1)
    are_all_lines = all(each.series.kind.startswith("line") for each in named)
    has_end_labels = are_all_lines and margin <= 0.4 * width and len(named) <= height - 2
    legend = [] if has_end_labels else _legend(named, width, palette)
    margin = margin if has_end_labels else 0
    if width < 20 or height - len(legend) < 4:
        return Text("Too small to plot.", palette.muted)
    plot = Plot(chart, drawn, width - margin, height - len(legend) - 2, palette)
    lines = plot.lines(plot.end_labels(named) if has_end_labels else {}, margin)
    return Text("\n", no_wrap=True, overflow="crop").join([*legend, *lines])


def _legend(named: list[DrawnSeries], width: int, palette: Palette) -> list[Text]:
    lines: list[Text] = []
    for each in named:
        mark = "■" if each.series.kind == "bars" and palette.has_colour else each.mark
        entry = Text.assemble((f"{mark} {each.label}", each.colour))
        if lines and lines[-1].cell_len + 2 + entry.cell_len <= width:
            lines[-1].append("  ").append_text(entry)
        elif len(lines) < _LEGEND_ROWS:
            lines.append(Text(" ").append_text(entry))
    return lines
