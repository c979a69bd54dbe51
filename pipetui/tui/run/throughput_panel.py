"""The latest runs side by side: a row for each and, where there is room, tokens/s by step."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.widget import Widget

from pipetui.render.reports import throughput as reports
from pipetui.runs.throughput import Throughput
from pipetui.tui.themes import palette_of
from pipetui.tui.widgets.chart import ChartView

if TYPE_CHECKING:
    from pipetui.render.export.exportables import Exportable


class _RunRows(Widget):
    DEFAULT_CLASSES = "panel"
    runs: Sequence[Throughput] = ()

    def __init__(self, chart: ChartView) -> None:
        super().__init__()
        self._chart = chart

    def render(self) -> Text:
        palette, (width, height) = palette_of(self.app), self.size
        if not self.runs:
            return Text(reports.NO_THROUGHPUT, palette.muted)
        rows = reports.run_rows(self.runs, width, height, palette, by_step=not self._chart.display)
        return Text("\n", no_wrap=True).join(rows)

    def exportables(self, _caption: str) -> "list[Exportable]":
        """The rows stand in for the chart where that is hidden."""
        from pipetui.render.export.exportables import of_table

        if not self.runs:
            return []
        caption = self._chart.caption
        chart = [] if self._chart.region else self._chart.exportables(caption)
        return [*chart, of_table(reports.runs_table(self.runs), "runs", caption)]


class ThroughputPanel(Container):
    DEFAULT_CSS = """
    ThroughputPanel { layout: horizontal; }
    ThroughputPanel ChartView { width: 1fr; }
    ThroughputPanel _RunRows { width: 1fr; height: 1fr; max-width: 70; padding: 0 1; }
    ThroughputPanel.-compact ChartView { display: none; }
    ThroughputPanel.-compact _RunRows { max-width: 100%; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.chart = ChartView("Tokens/s by step", reports.NO_THROUGHPUT)
        self._rows = _RunRows(self.chart)
        self._rows.border_title = reports.rows_title([])

    def compose(self) -> ComposeResult:
        yield self.chart
        yield self._rows

    def show(self, runs: Sequence[Throughput]) -> None:
        source = f" · {runs[-1].job.settings.source}" if runs else ""
        self.chart.show(reports.throughput_chart(runs), f"Tokens/s by step{source}")
        self.chart.caption = reports.runs_caption(runs)
        self._rows.runs = runs
        self._rows.border_title = reports.rows_title(runs)
        self._rows.border_subtitle = reports.caution(runs)
        self._rows.refresh()
