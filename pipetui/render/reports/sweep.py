"""A sweep's table in colour, and the whole result ready to print."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipetui.render.charts import draw_chart
from pipetui.render.palette import Palette
from pipetui.render.reports.figures import palette_for
from pipetui.render.reports.sweep_charts import View, sweep_chart
from pipetui.runs.speedup import Verdict
from pipetui.sweeps import table
from pipetui.sweeps.results import Row, SweepState
from pipetui.text import listed, printable

_CHART_HEIGHT = 16
_UNLIMITED = 10_000


def cell(column: table.Column, row: Row, palette: Palette) -> Text:
    colour = ""
    if column.name in ("speedup", "verdict"):
        colours = {Verdict.FASTER: palette.good, Verdict.SLOWER: palette.warning}
        colour = colours.get(row.verdict or Verdict.BASELINE, palette.muted)
        colour = palette.bad if row.failure else colour
    return Text(column.text(row), colour, justify="right" if column.is_number else "left")


def print_table(
    console: Console, headings: Sequence[tuple[str, bool]], rows: Iterable[Sequence[Text]]
) -> None:
    """Each heading comes with whether its column holds numbers. A pipe gets whole lines."""
    grid = Table(box=None, pad_edge=False, header_style=palette_for(console).muted)
    for heading, is_number in headings:
        grid.add_column(heading, justify="right" if is_number else "left", no_wrap=True)
    for row in rows:
        grid.add_row(*row)
    options = console.options.update(width=_UNLIMITED)
    grid.width = console.measure(grid, options=options).maximum
    console.print(grid, crop=False, width=None)


def print_sweep(console: Console, state: SweepState, views: Sequence[View] = ()) -> None:
    palette, everything = palette_for(console), table.columns(state)
    room = console.width if console.is_terminal else _UNLIMITED
    columns = table.fitted(everything, state.rows, room)
    console.print(Text(printable(table.heading(state)), "bold"))
    print_table(
        console,
        [(column.heading, column.is_number) for column in columns],
        ([cell(column, row, palette) for column in columns] for row in state.rows),
    )
    console.print()
    lines = [(table.conclusion(state), ""), *((note, palette.warning) for note in state.caveats)]
    if hidden := [column.heading for column in everything if column not in columns]:
        lines.append((f"A wider terminal also shows {listed(hidden, 'and')}.", palette.muted))
    for words, colour in [*lines, (table.method(state), palette.muted)]:
        if words:
            console.print(Text(printable(words), colour))
    for view in views:
        title, chart = sweep_chart(state, view, has_colour=palette.has_colour)
        console.print(Text(f"\n{printable(title)}", "bold"))
        console.print(draw_chart(chart, min(console.width, 100), _CHART_HEIGHT, palette))
