"""Charts for a paper. Series differ in their marks, dashes and hatching, as well as in colour."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from pipetui.base.text import GIB
from pipetui.estimates.estimate import MEMORY_NAMES, Estimate
from pipetui.render.charts.model import Chart, Series
from pipetui.render.export.figures.paper import GREY, INK, paper, plain
from pipetui.render.palette import LIGHT, blend

_HEIGHT_INCHES = 3.4
_MARKERS = "os^DvP<X>"
_OWN_MARKERS = {"★": "*", "×": "x", "◆": "D"}
_DASHES = ("-", "--", "-.", ":")
_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "----")
_MOST_MARKS, _MOST_UNROTATED_NAMES = 25, 8


def write_chart(chart: Chart, title: str, caption: str, path: Path) -> None:
    with paper(path, _HEIGHT_INCHES, [caption]) as figure:
        axes = figure.subplots()
        bars = [series for series in chart.series if series.kind == "bars"]
        _draw_bars(axes, bars)
        for index, series in enumerate(each for each in chart.series if each.kind != "bars"):
            _draw_series(axes, series, index)
        for level in chart.levels:
            axes.axhline(level, color=GREY, lw=0.6, linestyle=":")
        for x, label in chart.marks:
            axes.axvline(x, color=GREY, lw=0.6, linestyle=":")
            axes.text(x, 0.98, f" {plain(label)}", transform=axes.get_xaxis_transform(), va="top")
        _label_axes(axes, chart)
        axes.set_title(plain(title))
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside right upper", frameon=False)


def _legend_name(series: Series) -> str | None:
    """After a space, as matplotlib leaves out a name that begins with an underscore."""
    return f" {plain(series.label)}" if series.label and series.kind != "named points" else None


def _label_axes(axes: Axes, chart: Chart) -> None:
    axes.set(xlabel=plain(chart.x_name or chart.x_label), ylabel=plain(chart.y_name))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: chart.y_format(value)))
    axes.grid(axis="y", lw=0.3)
    axes.set_axisbelow(True)
    if chart.from_zero:
        axes.set_ylim(bottom=0)
    xs = {x for series in chart.series for x, _ in series.points}
    if names := chart.x_names:
        rotation = 0 if len(names) <= _MOST_UNROTATED_NAMES else 60
        axes.set_xticks(range(len(names)), [plain(name) for name in names], rotation=rotation)
    elif 0 < len(xs) <= _MOST_UNROTATED_NAMES and chart.series[0].kind == "line and points":
        axes.set_xticks(sorted(xs))
    elif all(float(x).is_integer() for x in xs):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_series(axes: Axes, series: Series, index: int) -> None:
    xs = [x for x, _ in series.points]
    ys = [math.nan if y is None else y for _, y in series.points]
    colour, is_named = series.colour(LIGHT), series.kind == "named points"
    axes.plot(
        xs,
        ys,
        color=colour,
        lw=1.1,
        linestyle=_DASHES[index % len(_DASHES)] if series.kind.startswith("line") else "",
        marker=_OWN_MARKERS.get(series.mark, "o" if is_named else _MARKERS[index % len(_MARKERS)]),
        # Open marks of different sizes all show where lines coincide.
        markersize=4 if is_named else 7 - index % 3,
        markerfacecolor=colour if is_named else "none",
        markevery=math.ceil(len(xs) / _MOST_MARKS) if series.kind == "line" and xs else None,
        label=_legend_name(series),
    )
    for x, interval in zip(xs, series.intervals, strict=False):
        if interval and interval[0] < interval[1]:
            axes.plot([x, x], interval, color=colour, lw=0.8, marker="_")
    if is_named and series.label and xs:
        name = plain(series.label)
        axes.annotate(name, (xs[0], ys[0]), (4, 3), textcoords="offset points", fontsize=6)


def _draw_bars(axes: Axes, bars: list[Series]) -> None:
    """Bars that share an x stand side by side."""
    clusters: dict[float, list[int]] = {}
    for index, series in enumerate(bars):
        for x, _ in series.points:
            clusters.setdefault(x, []).append(index)
    width = 0.8 / max(map(len, clusters.values()), default=1)
    for index, series in enumerate(bars):
        xs = [
            x + width * (clusters[x].index(index) - (len(clusters[x]) - 1) / 2)
            for x, _ in series.points
        ]
        axes.bar(
            xs,
            [y or 0 for _, y in series.points],
            width,
            color=blend(series.colour(LIGHT), "#ffffff", 0.5),
            edgecolor=INK,
            lw=0.4,
            hatch=_HATCHES[index % len(_HATCHES)],
            label=_legend_name(series),
        )


def write_memory(estimate: Estimate, title: str, caption: str, path: Path) -> None:
    """Each rank's memory as a stacked bar, against the GPU's capacity."""
    setup, colours = estimate.setup, (*LIGHT.static_memory, LIGHT.memory)
    with paper(path, _HEIGHT_INCHES, [caption, estimate.error]) as figure:
        axes, below = figure.subplots(), [0.0] * len(estimate.memory)
        for part, name in enumerate(MEMORY_NAMES):
            sizes = [rank[part] / GIB for rank in estimate.memory]
            axes.bar(
                range(len(sizes)),
                sizes,
                bottom=below,
                color=blend(colours[part], "#ffffff", 0.4),
                edgecolor=INK,
                lw=0.4,
                hatch=_HATCHES[part],
                label=name,
            )
            below = [under + size for under, size in zip(below, sizes, strict=True)]
        axes.axhline(setup.gpu.memory / GIB, color=INK, lw=0.8, label="capacity")
        axes.axhline(setup.usable_bytes / GIB, color=INK, lw=0.8, linestyle="--", label="usable")
        axes.set(title=plain(title), xlabel="rank", ylabel="memory (GiB)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        figure.legend(loc="outside right upper", frameon=False, reverse=True)
