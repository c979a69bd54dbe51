"""A grid of predictions as a table and a chart."""

from dataclasses import replace

from rich.console import Console
from rich.text import Text

from pipetui.base.text import GIB, MIB, listed, printable
from pipetui.jobs.prediction import IDEAL
from pipetui.render.charts.model import Chart
from pipetui.render.reports import sweep_charts
from pipetui.render.reports.figures import fit_words, palette_for, peak_memory
from pipetui.render.reports.sweep import print_chart, settings_columns
from pipetui.render.reports.sweep_charts import Metric, View
from pipetui.render.table import UNLIMITED_WIDTH, Column, Table, figure
from pipetui.schedules.catalog import title_of
from pipetui.sweeps.predicted import PredictedGrid, PredictedRow
from pipetui.timeline import metrics


def basis(grid: PredictedGrid) -> str:
    """What to call the grid's figures."""
    return listed(dict.fromkeys(row.prediction.label for row in grid.rows), "and")


def caveat(grid: PredictedGrid) -> str:
    """For a sweep that has yet to run."""
    if IDEAL not in basis(grid):
        return "Nothing has run yet. This is predicted for this machine."
    costs = "the typed costs" if grid.profile.settings.emulate else "equal stages"
    return f"Nothing has run yet. The ideal has {costs} and free hand-offs."


def predicted_table(grid: PredictedGrid) -> Table[PredictedRow]:
    def step_time(row: PredictedRow) -> str:
        return row.prediction.timeline.format_length(row.step_time)

    def peak(row: PredictedRow) -> str:
        if estimate := row.prediction.estimate:
            return fit_words(estimate)
        return peak_memory(row.prediction.timeline)

    def mfu(row: PredictedRow) -> float | None:
        return row.prediction.estimate.mfu if row.prediction.estimate else None

    def hand_offs(row: PredictedRow) -> int:
        return metrics.hand_offs(row.prediction.timeline)

    optional: list[Column[PredictedRow]] = [
        figure("speedup", lambda row: row.speedup, "{:.2f}×".format, "speedup"),
        figure("MFU", mfu, "{:.1%}".format, "mfu"),
    ]
    columns: list[Column[PredictedRow]] = [
        *settings_columns(grid.varying),
        Column("step time", step_time, True, "step", lambda row: row.step_time, 2),
        *(each for each in optional if any(each.value(row) is not None for row in grid.rows)),
        figure("bubble", lambda row: row.prediction.bubble, "{:.1%}".format, "bubble"),
        Column("peak memory", peak, True, "memory", _peak, 1),
        figure("hand-offs", hand_offs, "{:,}".format, "hand_offs", 3),
    ]
    left_out = [each.note for each in grid.left_out]
    title = f"{basis(grid).capitalize()}, not measured"
    return Table(columns, grid.rows, lambda row: _record(grid, row), None, title, left_out)


def _record(grid: PredictedGrid, row: PredictedRow) -> dict[str, object]:
    """A row with one value to a cell. Memory by rank becomes its peak, and other lists go."""
    record: dict[str, object] = {name: getattr(row.settings, name) for name in grid.varying}
    for key, value in row.report().items():
        if key.startswith("peak_") or key == "memory_bytes":
            record[key] = max(value)
        elif not isinstance(value, list):
            record[key] = value
    if row.speedup:
        record["speedup"] = row.speedup
    return {"schedule": None} | record  # puts the schedule in the first column


def _peak(row: PredictedRow) -> float:
    estimate = row.prediction.estimate
    return estimate.peak_bytes if estimate else metrics.peak_held(row.prediction.timeline)


def metrics_of(grid: PredictedGrid) -> dict[str, Metric]:
    """What can be charted, with the usual choice first."""
    first = grid.rows[0].prediction
    unit, size = ("MiB", MIB) if first.timeline.has_bytes else ("microbatches", 1)
    unit, size = ("GiB", GIB) if first.estimate else (unit, size)
    time_unit, factor = ("ms", 1e3) if first.timeline.in_seconds else ("ticks", 1)
    found = {
        "bubble": Metric("Bubble", lambda row: row.prediction.bubble, "{:.0%}".format),
        "step": Metric(f"Step time, {time_unit}", lambda row: factor * row.step_time),
        "memory": Metric(f"Peak memory, {unit}", lambda row: _peak(row) / size),
    }
    if any(row.speedup for row in grid.rows):
        title = f"Speedup over {title_of(grid.profile.sweep.baseline)}"
        found["speedup"] = Metric(title, lambda row: row.speedup, "{:.3g}×".format)
    if len({row.prediction.timeline.in_seconds for row in grid.rows}) > 1:
        del found["step"], found["memory"]  # they would have two units
    return found


def usual_view(grid: PredictedGrid, metric: str = "bubble") -> View:
    choices = sweep_charts.settings_for(grid)
    wished = ("microbatches", "processes", "virtual_stages", "schedule")
    return View(metric, next(name for name in wished if name in choices))


def read_view(grid: PredictedGrid, text: str) -> View:
    view = sweep_charts.parse_view(text, list(metrics_of(grid)), sweep_charts.settings_for(grid))
    return view if view.against else usual_view(grid, view.metric)


def predicted_chart(grid: PredictedGrid, view: View, *, has_colour: bool) -> tuple[str, Chart]:
    metric = metrics_of(grid)[view.metric]
    title, chart = sweep_charts.chart_of(grid.rows, grid.varying, view, metric, has_colour)
    return f"{title} · {basis(grid)}", replace(chart, empty="There is nothing to show here.")


def print_predicted(console: Console, grid: PredictedGrid, views: list[View]) -> None:
    palette = palette_for(console)
    table = predicted_table(grid).fitted(console.width if console.is_terminal else UNLIMITED_WIDTH)
    console.print(Text(printable(table.title), "bold"))
    table.print(console, palette)
    for view in views:
        print_chart(console, *predicted_chart(grid, view, has_colour=palette.has_colour))
