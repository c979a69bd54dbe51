"""The list of lessons."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text
from textual.widgets import OptionList

from pipetui.base.text import printable
from pipetui.lessons.model import Lesson
from pipetui.render.reports.lesson import Listed, list_title
from pipetui.tui.themes import palette_of


class Menu(OptionList):
    DEFAULT_CLASSES = "panel"

    def __init__(self) -> None:
        super().__init__()
        self.rows: Sequence[Listed] = ()
        self.border_subtitle = "↑↓ choose · enter open · ^o a lesson file of your own"

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._fill(self.highlighted))

    def show(self, rows: Sequence[Listed], chosen: Lesson | None) -> None:
        """List the lessons, on the `chosen` one or else on the first that is not finished."""
        self.rows, self.border_title = rows, list_title(rows)
        if chosen:
            matches = (index for index, row in enumerate(rows) if row.lesson is chosen)
        else:
            matches = (index for index, row in enumerate(rows) if not row.is_finished)
        self._fill(next(matches, 0))

    def _fill(self, highlighted: int | None) -> None:
        self.set_options(map(self._row, self.rows))
        self.highlighted = highlighted

    def _row(self, row: Listed) -> Table:
        palette, lesson = palette_of(self.app), row.lesson
        left = len(lesson.steps) - row.done
        table = Table.grid(padding=(0, 1))
        table.add_column(width=2, justify="right")
        table.add_column()
        dots = Text.assemble(("●" * row.done, palette.good), ("○" * left, palette.muted))
        title = Text.assemble((printable(lesson.title), "bold"), "  ", dots)
        table.add_row(Text(str(lesson.number or ""), palette.accent), title)
        table.add_row("", Text(printable(lesson.summary), palette.muted))
        if not self.screen.has_class("-short"):
            table.add_row()
        return table
