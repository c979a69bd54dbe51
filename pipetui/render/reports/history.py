"""The history's cells, one entry's details, and throughput across runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rich.table import Table
from rich.text import Text

from pipetui.history.entries import KILLED, HistoryEntry
from pipetui.history.listing import Column
from pipetui.render.charts import Chart, Series
from pipetui.render.palette import Palette
from pipetui.render.reports.sweep_charts import schedule_colours
from pipetui.runs.state import Status
from pipetui.schedules.catalog import title_of
from pipetui.text import printable
from pipetui.timeline.model import EMULATED, MEASURED

NO_RUNS = "Each run in the list becomes a point here."


def cell(column: Column, entry: HistoryEntry, palette: Palette) -> Text:
    colours: dict[str, str] = {
        Status.RUNNING: palette.good,
        Status.STOPPED: palette.warning,
        Status.FAILED: palette.bad,
        KILLED: palette.bad,
    }
    colour = palette.muted if column.heading in ("id", "started", "source") else ""
    if column.heading == "status":
        colour = colours.get(entry.status, palette.muted)
    return Text(
        printable(column.text(entry)), colour, justify="right" if column.is_number else "left"
    )


def details_table(details: Iterable[tuple[str, str]], palette: Palette) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(style=palette.muted, no_wrap=True)
    table.add_column(overflow="fold")
    for heading, words in details:
        table.add_row(Text(heading), Text(printable(words)))
    return table


def throughput_across(
    entries: Sequence[HistoryEntry], selected: HistoryEntry | None
) -> tuple[str, Chart]:
    """With its title. Emulated runs are plotted apart, when one of them is selected."""
    runs = [entry for entry in entries if entry.tokens_per_second]
    is_selected = selected is not None and selected in runs
    if selected and is_selected:
        source = selected.source
    else:
        source = EMULATED if runs and all(run.source == EMULATED for run in runs) else MEASURED
    points: dict[str, list[tuple[float, float | None]]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.id):
        if run.source == source:
            points[title_of(run.settings.schedule)].append((run.id, run.tokens_per_second))
    colours = schedule_colours(list(points))
    series = [Series(name, some, "points", colour=colours[name]) for name, some in points.items()]
    ids = [run.id for run in runs if run.source == source]
    chart = Chart(
        series,
        "run id",
        x_range=(min(ids) - 0.5, max(ids) + 0.5) if ids else None,
        marks=[(selected.id, "▼")] if selected and is_selected else [],
        empty=NO_RUNS,
    )
    return f"Throughput across runs · tokens/s, {source}", chart
