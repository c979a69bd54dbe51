"""The table of built-in schedules on the Plan tab."""

from rich.text import Text
from textual.widgets import DataTable

from pipetui.planner.candidates import Candidate
from pipetui.planner.plan import Plan
from pipetui.render.reports.plan import ranking_table
from pipetui.text import printable
from pipetui.tui.themes import palette_of

_EMPTY = "Each one, with its step time or the reason against it."
# The columns that are never cut short.
_FIXED = 3


class RankingTable(DataTable[Text]):
    DEFAULT_CLASSES = "panel"

    def __init__(self) -> None:
        super().__init__(cursor_type="row", cursor_foreground_priority="renderable")
        self.border_title = "Built-in schedules · predicted"
        self._plan: Plan | None = None
        self._drawn: object = ()

    @property
    def chosen(self) -> Candidate | None:
        candidates = self._plan.candidates if self._plan else ()
        return candidates[self.cursor_row] if 0 <= self.cursor_row < len(candidates) else None

    def show(self, plan: Plan | None) -> None:
        self._plan = plan
        self._draw()

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._draw())

    def on_resize(self) -> None:
        self._draw()

    def on_data_table_row_highlighted(self) -> None:
        self._explain()

    def _explain(self) -> None:
        """The last column may be cut short, so the border has the whole of it."""
        chosen = self.chosen
        words = chosen.reason or "enter stacks it under the plan" if chosen else ""
        self.border_subtitle = Text(printable(words))

    def _draw(self) -> None:
        plan, palette, width = self._plan, palette_of(self.app), self.size.width
        if (state := (plan and plan.candidates, palette, width)) == self._drawn:
            return
        self._drawn, row = state, self.cursor_row
        self.clear(columns=True)
        self.show_header = self.show_cursor = plan is not None
        if plan is None:
            words = Text(_EMPTY, palette.muted).wrap(self.app.console, max(1, width - 2))
            self.add_column("")
            self.add_rows([line] for line in words)
        else:
            self._fill(plan, width)
            self.move_cursor(row=row)
        self._explain()

    def _fill(self, plan: Plan, width: int) -> None:
        table = ranking_table(plan)
        rows = [table.cells(candidate, palette_of(self.app)) for candidate in table.rows]
        headings = [Text(column.heading, justify=column.justify) for column in table.columns]
        columns = zip(headings[:_FIXED], *rows, strict=False)
        # Each column has a cell of padding on either side; the last one's may go under the bar.
        room = width - 2 - sum(2 + max(map(len, column)) for column in columns)
        self.add_columns(*headings[:_FIXED])
        if room < 6 or len(headings) == _FIXED:
            self.add_rows(row[:_FIXED] for row in rows)
            return
        last = headings[-1].plain
        self.add_column(last if len(last) <= room else last.split()[0])
        for row in rows:
            if len(row[-1]) > room:
                row[-1].plain = row[-1].plain.partition(":")[0]
                row[-1].truncate(room, overflow="ellipsis")
        self.add_rows(rows)
