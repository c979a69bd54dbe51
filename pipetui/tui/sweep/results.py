"""A sweep's table, the verdict on the selected row, and the chart."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Literal, TypeVar, cast

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Static

from pipetui.base.text import printable
from pipetui.render.charts.model import Chart
from pipetui.render.export.exportables import Exportable, of_table
from pipetui.render.reports import predicted_grid, sweep_charts
from pipetui.render.reports.sweep import sweep_table
from pipetui.render.reports.sweep_charts import Charted, View
from pipetui.render.table import Table
from pipetui.sweeps.predicted import PredictedGrid
from pipetui.sweeps.results import Row, SweepState
from pipetui.sweeps.verdicts import explanation
from pipetui.tui.themes import palette_of
from pipetui.tui.widgets.chart import ChartView
from pipetui.tui.widgets.sorted_table import SortedTable
from pipetui.tui.widgets.timeline_panel import TimelinePanel

NO_TIMELINE = "The configuration that is running appears here. Afterwards, Enter opens a row's."
_NO_CHART = "Press ^r to run the sweep. Speedups appear here with their 95% intervals."
_RUNNING_CHART_SECONDS = 4.0
# The table's border, scroll bar and outer padding.
_TABLE_FRAME = 5
# A table of up to this many rows leaves room for the chart on a short screen.
_FEW_ROWS = 4

Item = TypeVar("Item")


def _after(current: Item, items: Sequence[Item]) -> Item:
    return items[(items.index(current) + 1) % len(items)] if current in items else items[0]


class SweepResults(Vertical):
    """A sweep's results. Unless the screen is tall, `bring_forward` picks the part on show."""

    SCOPED_CSS = False  # its rules depend on the screen's size
    DEFAULT_CSS = """
    SweepResults { height: 1fr; }
    SweepResults SortedTable.panel { height: auto; max-height: 50%; min-height: 4; }
    SweepResults #verdict { height: auto; min-height: 2; padding: 0 2; }
    SweepResults ChartView { height: 1fr; }
    SweepResults TimelinePanel, SweepResults.-timeline ChartView { display: none; }
    SweepResults.-timeline TimelinePanel { display: block; }
    Screen.-short SweepResults.-many-rows SortedTable.panel { height: 1fr; max-height: 100%; }
    Screen.-short SweepResults.-many-rows ChartView { display: none; }
    Screen #sweep SweepResults.-chart ChartView { display: block; }
    SweepResults.-chart #verdict { display: none; }
    Screen.-short SweepResults.-timeline #verdict { display: none; }
    Screen.-short #sweep SweepResults.-timeline SortedTable.panel { height: auto; max-height: 38%; }
    Screen.-tall SweepResults SortedTable.panel { max-height: 36%; }
    Screen.-tall SweepResults TimelinePanel, Screen.-tall SweepResults ChartView { display: block; }
    Screen #sweep SweepResults.-chart SortedTable.panel { height: auto; max-height: 5; }
    Screen #sweep SweepResults.-chart TimelinePanel { display: none; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.state: SweepState | None = None
        self.predicted: PredictedGrid | None = None
        self.table = SortedTable[Charted]()
        self.table.border_title = "Results"
        self.verdict = Static(id="verdict", markup=False)
        self.chart = ChartView("Speedup", _NO_CHART)
        self.panel = TimelinePanel(NO_TIMELINE)
        self.view = View()
        self._plotted_at = 0.0
        self._plotted_source = ""

    def compose(self) -> ComposeResult:
        yield self.table
        yield self.verdict
        yield self.chart
        yield self.panel

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._fill_table())

    def on_resize(self) -> None:
        self._fill_table()

    def on_sorted_table_sort_changed(self) -> None:
        self._fill_table()

    def on_data_table_row_highlighted(self) -> None:
        self._explain()
        if (row := self.selected) and row.source != self._plotted_source:
            self._plot()

    @property
    def selected(self) -> Row | None:
        rows = self.state.rows if self.state else []
        return next((row for row in rows if row.index == self.table.selected), None)

    def show(
        self, state: SweepState, predicted: PredictedGrid | None, *, is_running: bool = False
    ) -> None:
        """Show a sweep, or else what is `predicted` of it.

        A running one's chart is seldom redrawn, as ranks need the cores.
        """
        self.state, self.predicted = state, predicted
        self.set_class(len(state.rows) > _FEW_ROWS, "-many-rows")
        if self.view.metric not in self._metrics:
            self.view = View(self._metrics[0])
        elif self.view.against not in sweep_charts.settings_for(state.grid):
            self.view = sweep_charts.usual_view(state, self.view.metric)
        self._fill_table()
        if not is_running or time.monotonic() - self._plotted_at > _RUNNING_CHART_SECONDS:
            self._plot()

    @property
    def _metrics(self) -> list[str]:
        if self.predicted:
            return list(predicted_grid.metrics_of(self.predicted))
        return sweep_charts.metrics_for(self.state) if self.state else []

    def _whole_table(self, state: SweepState) -> Table[Charted]:
        sort, is_descending = self.table.sorted_by, self.table.is_descending
        if self.predicted:
            table = predicted_grid.predicted_table(self.predicted)
            return cast(Table[Charted], table.sorted_by(sort, descending=is_descending))
        return cast(Table[Charted], sweep_table(state, sort, descending=is_descending))

    def exportables(self, caption: str) -> list[Exportable]:
        if not self.state:
            return []
        stem = f"sweep-{self.state.entry_id}" if self.state.entry_id else "sweep"
        return [of_table(self._whole_table(self.state), stem, caption)]

    def bring_forward(self, part: Literal["table", "chart", "timeline"]) -> None:
        self.set_class(part == "chart", "-chart")
        self.set_class(part == "timeline", "-timeline")

    def next_metric(self) -> None:
        if self.state:
            metric = _after(self.view.metric, self._metrics)
            self.view = sweep_charts.usual_view(self.state, metric)
            self._fill_table()
            self._plot()

    def sort_by_next(self) -> None:
        if self.state:
            self.table.sort_by_next(self._whole_table(self.state).columns)

    def next_setting(self) -> None:
        if self.state:
            against = _after(self.view.against, sweep_charts.settings_for(self.state.grid))
            self.view = self.view._replace(against=against)
            self._plot()

    def _fill_table(self) -> None:
        if not (state := self.state):
            return
        table = self._whole_table(state)
        # What is sorted by or charted stays, however little room there is.
        needed = self.table.sorted_by, self.view.metric
        self.table.show(table.fitted(self.size.width - _TABLE_FRAME, needed), lambda row: row.index)
        number = f"Sweep {state.entry_id} · " if state.entry_id else ""
        self.table.border_title = Text(printable(number + table.title))
        self.table.border_subtitle = (
            "* more ranks than cores: shows contention"
            if any(row.is_oversubscribed for row in state.rows) and not self.predicted
            else ""
        )
        self._explain()

    def _explain(self) -> None:
        if self.state and (row := self.selected):
            words = printable(explanation(self.state, row))
            if self.predicted:
                words = predicted_grid.caveat(self.predicted)
            if words != self.verdict.content:
                self.verdict.update(words)

    def _plot(self) -> None:
        if not (state := self.state):
            return
        row = self.selected or state.rows[0]
        has_colour = palette_of(self.app).has_colour
        if self.predicted:
            plot = partial(predicted_grid.predicted_chart, self.predicted, self.view)
        else:
            plot = partial(sweep_charts.sweep_chart, state, self.view, row.source)
        title, chart = plot(has_colour=has_colour)
        self._plotted_at, self._plotted_source = time.monotonic(), row.source
        self.chart.border_subtitle = "y next figure · v against another setting"
        self.chart.show(
            chart if state.rounds or self.predicted else Chart((), empty=_NO_CHART), title
        )
