"""A sweep's table, and its results ready to print."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from rich.console import Console
from rich.text import Text

from pipetui.base.text import byte_size, listed, printable
from pipetui.render.charts.drawing import draw_chart
from pipetui.render.charts.model import Chart
from pipetui.render.palette import Palette
from pipetui.render.reports.figures import palette_for
from pipetui.render.reports.sweep_charts import REAL_ONLY, Charted, View, sweep_chart
from pipetui.render.table import UNKNOWN, UNLIMITED_WIDTH, Column, Table, figure
from pipetui.runs.speedup import Verdict, percent
from pipetui.settings.model import FIELDS, SHAPE
from pipetui.sweeps import verdicts
from pipetui.sweeps.axes import value_text
from pipetui.sweeps.grid import schedule_label
from pipetui.sweeps.results import Row, SweepState
from pipetui.timeline.model import EMULATED

_CHART_HEIGHT = 16


def settings_columns(
    names: Sequence[str], label: Callable[[Any], str] = lambda row: schedule_label(row.settings)
) -> list[Column[Any]]:
    """The schedule and these settings, for rows that are measured or predicted."""
    schedule = Column("schedule", label, False, "schedule", label, colour=_schedule_colour)
    return [schedule, *map(_setting, names)]


def _setting(name: str) -> Column[Charted]:
    def value(row: Charted) -> object:
        setting = getattr(row.settings, name)
        return setting if setting is None or isinstance(setting, tuple) else (setting,)

    def text(row: Charted) -> str:
        return value_text(FIELDS[name], getattr(row.settings, name))

    return Column(SHAPE.get(name, name), text, True, name, value)


def _schedule(row: Row) -> str:
    label = schedule_label(row.settings)
    return f"{label} *" if row.is_oversubscribed else label


def _schedule_colour(row: Charted, palette: Palette) -> str:
    return palette.schedule_colour(row.settings.schedule)


def _speedup(row: Row) -> str:
    return str(row.speedup or ("1×" if row.ratio else UNKNOWN))


def _verdict(row: Row) -> str:
    return "failed" if row.failure else row.verdict or UNKNOWN


def verdict_colour(row: Row, palette: Palette) -> str:
    colours = {Verdict.FASTER: palette.good, Verdict.SLOWER: palette.warning}
    return (
        palette.bad if row.failure else colours.get(row.verdict or Verdict.BASELINE, palette.muted)
    )


_FIGURES: list[Column[Row]] = [
    figure(
        "tokens/s", lambda row: row.summary.tokens_per_second, "{:,.0f}".format, "throughput", 3
    ),
    Column(
        "speedup [95%]", _speedup, False, "speedup", lambda row: row.ratio, colour=verdict_colour
    ),
    Column("verdict", _verdict, False, "verdict", _verdict, 2, colour=verdict_colour),
    figure(
        "resolves",
        lambda row: row.speedup and row.speedup.resolution,
        lambda share: f"±{percent(share)}",
        "resolution",
        5,
    ),
    figure("efficiency", lambda row: row.efficiency, "{:.0%}".format, "efficiency", 4),
    figure("bubble", lambda row: row.summary.bubble, "{:.1%}".format, "bubble", 1),
    figure("memory", lambda row: row.peak_bytes, byte_size, "memory", 1),
]


def sweep_table(state: SweepState, sort: str = "", *, descending: bool = False) -> Table[Row]:
    """A sweep's results as a table. Emulated rows are ranked apart, after the measured ones."""
    is_real = any(row.source != EMULATED for row in state.rows)
    columns = [
        *settings_columns(state.grid.varying, _schedule),
        *(column for column in _FIGURES if is_real or column.name not in REAL_ONLY),
    ]
    left_out = [each.note for each in state.grid.left_out]
    notes = [verdicts.conclusion(state), *state.caveats, *left_out, *state.grid.notes]
    title, method = verdicts.heading(state), verdicts.method(state)
    table = Table(columns, state.rows, Row.report, state.report, title, [*notes, method])
    if not sort:
        return table
    rows = table.sorted_by(sort, descending=descending).rows
    return replace(table, rows=sorted(rows, key=lambda row: row.source == EMULATED))


def print_sweep(console: Console, state: SweepState, views: Sequence[View] = ()) -> None:
    palette, full = palette_for(console), sweep_table(state)
    table = full.fitted(console.width if console.is_terminal else UNLIMITED_WIDTH)
    console.print(Text(printable(table.title), "bold"))
    table.print(console, palette)
    console.print()
    lines = [(verdicts.conclusion(state), ""), *((note, palette.warning) for note in state.caveats)]
    if hidden := [column.heading for column in full.columns if column not in table.columns]:
        lines.append((f"A wider terminal also shows {listed(hidden, 'and')}.", palette.muted))
    for words, colour in [*lines, (verdicts.method(state), palette.muted)]:
        if words:
            console.print(Text(printable(words), colour))
    for view in views:
        print_chart(console, *sweep_chart(state, view, has_colour=palette.has_colour))


def print_chart(console: Console, title: str, chart: Chart) -> None:
    console.print(Text(f"\n{printable(title)}", "bold"))
    console.print(draw_chart(chart, min(console.width, 100), _CHART_HEIGHT, palette_for(console)))
