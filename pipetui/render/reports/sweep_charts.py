"""A sweep's charts. Each shows measured rows or emulated ones, never both."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from pipetui.base.errors import InputError, did_you_mean
from pipetui.base.text import MIB, listed, quoted
from pipetui.render.charts.model import Chart, Series, shaded
from pipetui.render.scales import short_number
from pipetui.schedules.catalog import title_of
from pipetui.settings.fields import normal_key
from pipetui.settings.model import BY_LETTER, FIELDS, SHAPE, Settings
from pipetui.sweeps.axes import value_text
from pipetui.sweeps.grid import Grid, schedule_label, settings_label
from pipetui.sweeps.predicted import PredictedGrid
from pipetui.sweeps.results import SweepState
from pipetui.sweeps.verdicts import baseline_title
from pipetui.timeline.model import EMULATED, MEASURED

_WAITING = "The chart fills in as rounds finish."


class Charted(Protocol):
    """A row of results, measured or predicted."""

    @property
    def index(self) -> int: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def is_baseline(self) -> bool: ...


class Metric(NamedTuple):
    """A figure that can be charted: how to read it from a row, and how to write it."""

    title: str
    value: Callable[[Any], float | None]
    show: Callable[[float], str] = short_number
    interval: Callable[[Any], tuple[float, float] | None] = lambda row: None


METRICS = {
    "speedup": Metric("Speedup", lambda r: r.ratio, "{:.3g}×".format, lambda r: r.interval),
    "throughput": Metric("Tokens/s", lambda row: row.summary.tokens_per_second),
    "efficiency": Metric("Scaling efficiency", lambda row: row.efficiency, "{:.0%}".format),
    "bubble": Metric("Bubble", lambda row: row.summary.bubble, "{:.0%}".format),
    "memory": Metric(
        "Peak activations, MiB", lambda row: row.peak_bytes / MIB if row.peak_bytes else None
    ),
}
REAL_ONLY = ("efficiency", "memory")


class View(NamedTuple):
    """A metric against a setting. Against `schedule`, schedules stand side by side."""

    metric: str = "speedup"
    against: str = "schedule"


def metrics_for(state: SweepState) -> list[str]:
    is_real = any(row.source == MEASURED for row in state.rows)
    return [name for name in METRICS if is_real or name not in REAL_ONLY]


def settings_for(grid: Grid | PredictedGrid) -> list[str]:
    """What a chart can be drawn against."""
    swept = ["virtual_stages"] if len(grid.profile.axes.get("virtual_stages", ())) > 1 else []
    return ["schedule", *grid.varying, *swept]


def usual_view(state: SweepState, metric: str) -> View:
    """The view of a metric against the setting that it is most often asked about."""
    choices = settings_for(state.grid)
    wished = {"efficiency": "processes", "memory": "microbatches", "bubble": "microbatches"}
    return View(metric, wished[metric] if wished.get(metric) in choices else "schedule")


def parse_view(text: str, metrics: Sequence[str], settings: Sequence[str]) -> View:
    """The view that METRIC or METRIC:SETTING names. Without a setting, `against` is empty."""
    metric, _, against = (normal_key(part) for part in text.partition(":"))
    against = BY_LETTER.get(against, against)
    for word, choices in ((metric, metrics), (against or "schedule", settings)):
        if word not in choices:
            hint = did_you_mean(word, choices) or f" Use {listed(choices)}."
            raise InputError(f"There is no {quoted(word)} to plot here.{hint}")
    return View(metric, against)


def read_view(state: SweepState, text: str) -> View:
    view = parse_view(text, metrics_for(state), settings_for(state.grid))
    return view if view.against else usual_view(state, view.metric)


def sweep_chart(
    state: SweepState, view: View, source: str | None = None, *, has_colour: bool = True
) -> tuple[str, Chart]:
    """A view's title and chart. `source` picks the rows where the sweep has both kinds."""
    sources = {row.source for row in state.rows}
    if source not in sources or view.metric in REAL_ONLY:
        source = MEASURED if MEASURED in sources else EMULATED
    rows = [row for row in state.rows if row.source == source and not row.failure]
    metric, is_speedup = METRICS[view.metric], view.metric == "speedup"
    if is_speedup:
        metric = metric._replace(title=f"Speedup over {baseline_title(state)}")
    title, chart = chart_of(rows, state.grid.varying, view, metric, has_colour)
    if is_speedup:
        title += ", 95% intervals"
    empty = _WAITING if not state.is_complete else "This sweep has nothing to show here."
    return f"{title} · {source}", replace(chart, empty=empty)


def chart_of(
    rows: Sequence[Charted], varying: Sequence[str], view: View, metric: Metric, has_colour: bool
) -> tuple[str, Chart]:
    title, is_speedup = metric.title, view.metric == "speedup"
    names = [name for name in varying if len(_values(rows, name)) > 1]
    if view.against == "schedule":
        # Only colour tells bars apart.
        as_bars = has_colour and not is_speedup
        shown = [row for row in rows if not (is_speedup and names and row.is_baseline)]
        series, x_names, x_label = _side_by_side(shown, metric, names, as_bars)
        x_name = x_label or "schedule"
    else:
        series, x_names = _lines(rows, metric, view.against, names, is_speedup)
        x_label, x_name = SHAPE.get(view.against, view.against), FIELDS[view.against].label
        title += f" against {x_label}"
    return title, Chart(
        shaded(series),
        x_label,
        x_names,
        y_format=metric.show,
        from_zero=not is_speedup,
        levels=[1.0] if is_speedup else [],
        x_name=x_name,
        y_name=metric.title,
    )


def _values(rows: Sequence[Charted], name: str) -> list[Any]:
    return list(dict.fromkeys(getattr(row.settings, name) for row in rows))


def _side_by_side(
    rows: Sequence[Charted], metric: Metric, names: Sequence[str], as_bars: bool
) -> tuple[list[Series], list[str], str]:
    """The series, the clusters' names and the axis's label, for schedules side by side.

    There is a cluster for each combination of the other settings or, with none, for each schedule.
    """
    by_schedule: dict[str, list[Charted]] = defaultdict(list)
    for row in rows:
        by_schedule[schedule_label(row.settings)].append(row)

    def cluster(row: Charted) -> str:
        values = (value_text(FIELDS[name], getattr(row.settings, name)) for name in names)
        return ", ".join(values) or schedule_label(row.settings)

    clusters = list(dict.fromkeys(map(cluster, rows)))
    series = []
    for place, (label, some) in enumerate(by_schedule.items()):
        # Bars are moved apart by the chart itself.
        shift = 0.7 * ((place + 0.5) / len(by_schedule) - 0.5) if names and not as_bars else 0.0
        series.append(
            Series(
                label if names else "",  # with no other settings, the axis names the schedule
                [(clusters.index(cluster(row)) + shift, metric.value(row)) for row in some],
                "bars" if as_bars else "points",
                [metric.interval(row) for row in some],
                some[0].settings.schedule,
            )
        )
    return series, clusters, ", ".join(SHAPE.get(name, name) for name in names)


def _lines(
    rows: Sequence[Charted], metric: Metric, against: str, names: Sequence[str], is_speedup: bool
) -> tuple[list[Series], list[str]]:
    values = _values(rows, against)
    is_ordered = all(isinstance(value, int | float) for value in values)
    values = sorted(values) if is_ordered else values
    # A true scale shows growth; where it would crowd the points, they are evenly spaced.
    is_scaled = is_ordered and len(values) > 2 and values[-1] <= 16 * max(values[0], 1e-9)
    others = [name for name in names if name != against]
    lines: dict[str, list[Charted]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: values.index(getattr(row.settings, against))):
        if not (is_speedup and row.is_baseline):
            name = row.settings.schedule
            title = title_of(name) if against == "virtual_stages" else schedule_label(row.settings)
            lines[f"{title} {settings_label(row.settings, others)}".strip()].append(row)

    def x_of(row: Charted) -> float:
        value = getattr(row.settings, against)
        return float(value if is_scaled else values.index(value))

    series = [
        Series(
            label,
            [(x_of(row), metric.value(row)) for row in some],
            "line and points",
            [metric.interval(row) for row in some],
            some[0].settings.schedule,
        )
        for label, some in lines.items()
    ]
    return series, [] if is_scaled else [value_text(FIELDS[against], value) for value in values]
