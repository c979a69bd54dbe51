"""The history's filter and table. Entries are read a page at a time, as the view nears the end."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Input

from pipetui.base.errors import InputError
from pipetui.base.text import counted
from pipetui.history.entries import HistoryEntry
from pipetui.history.store import History
from pipetui.render.palette import Palette
from pipetui.render.reports.history import entry_table
from pipetui.runs.task import Status
from pipetui.tui.background import Latest
from pipetui.tui.history.state import with_history
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.widgets.sorted_table import SortedTable

PAGE = 200
_RUNNING_SECONDS = 2.0
_NARROW = 100
_FRAME_ROWS, _MOST_HEIGHT = 3, 0.34
# What the columns other than the name take, with the table's frame.
_OTHERS_WIDTH, _NARROW_OTHERS_WIDTH = 90, 52
_FILTER_HINT = "/ filters: words of a name or status, and settings such as heads=8"
_NOTHING = "Nothing has been run yet. Every run and sweep will be kept here."


class HistoryList(Vertical):
    DEFAULT_CSS = """
    HistoryList { height: auto; }
    HistoryList Input.-textual-compact { padding: 0 2; background: $background; }
    HistoryList Input.-textual-compact:focus { background: $primary 25%; }
    HistoryList SortedTable.panel { max-height: 100; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("down", "app.focus_next", show=False)]

    class SelectionChanged(Message):
        """The cursor has moved, or the entries are different."""

    def __init__(self) -> None:
        super().__init__()
        self.filter = Input(placeholder=_FILTER_HINT, compact=True)
        self.notice = Notice()
        self.table = SortedTable[HistoryEntry]("date", descending=True)
        self.table.border_title = "History"
        self.table.border_subtitle = "enter opens · s sorts · i details · x exports"
        self.entries: dict[int, HistoryEntry] = {}
        self.marked: set[int] = set()
        self._total, self._limit = 0, PAGE
        self._listing = Latest(self)

    def compose(self) -> ComposeResult:
        yield self.filter
        yield self.notice
        yield self.table

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._fill_table())
        self.watch(self.table, "scroll_y", self._load_more_if_near_end, init=False)
        self.set_interval(_RUNNING_SECONDS, self._follow_running)

    @property
    def selected(self) -> HistoryEntry | None:
        return self.entries.get(self.table.selected or 0)

    @property
    def chosen(self) -> list[int]:
        """The marked entries, or else the selected one."""
        return sorted(self.marked) or ([entry.id] if (entry := self.selected) else [])

    def toggle_mark(self) -> None:
        if entry := self.selected:
            self.marked ^= {entry.id}
            self._fill_table()
            self.table.move_cursor(row=self.table.cursor_row + 1)

    def query_for(self, limit: int | None) -> Callable[[History], list[HistoryEntry]]:
        """A function that reads the entries as they are now filtered and sorted."""
        matching, sort, down = self.filter.value, self.table.sorted_by, self.table.is_descending
        return lambda history: history.entries(matching, sort, descending=down, limit=limit)

    def reload(self, *, from_top: bool = False) -> None:
        self._limit = PAGE if from_top else self._limit
        query, matching = self.query_for(self._limit), self.filter.value

        def listed(found: tuple[list[HistoryEntry], int] | InputError) -> None:
            if isinstance(found, InputError):
                self.notice.show(str(found), "error")
                entries: list[HistoryEntry] = []
                total = 0
            else:
                entries, total = found
                nothing = "Nothing matches the filter." if matching.strip() else _NOTHING
                self.notice.show("" if entries else nothing)
            self.entries, self._total = {entry.id: entry for entry in entries}, total
            self._fill_table()
            if from_top:
                self.table.move_cursor(row=0)

        work = partial(with_history, lambda history: (query(history), history.count(matching)))
        self._listing.submit(work, listed)

    def on_resize(self) -> None:
        self._fill_table()

    def on_input_changed(self) -> None:
        self.reload(from_top=True)

    def on_input_submitted(self) -> None:
        self.table.focus()

    def on_sorted_table_sort_changed(self) -> None:
        self.reload(from_top=True)

    def on_data_table_row_highlighted(self) -> None:
        self.post_message(self.SelectionChanged())
        self._load_more_if_near_end()

    def _load_more_if_near_end(self) -> None:
        seen = max(self.table.cursor_row, self.table.scroll_y + self.table.size.height)
        is_near_end = self._limit - seen < PAGE // 4
        is_loaded = len(self.entries) == self._limit
        if is_near_end and is_loaded and self._limit < self._total:
            self._limit += PAGE
            self.reload()

    def _follow_running(self) -> None:
        is_running = any(entry.status == Status.RUNNING for entry in self.entries.values())
        if is_running and self.region and not self._listing.is_busy:
            self.reload()

    def _fill_table(self) -> None:
        def marked_id(entry: HistoryEntry) -> str:
            return f"{'●' if entry.id in self.marked else ' '} {entry.id}"

        def colour(entry: HistoryEntry, palette: Palette) -> str:
            return palette.accent if entry.id in self.marked else palette.muted

        table, width = entry_table(list(self.entries.values())), self.app.size.width
        is_narrow = width < _NARROW
        # The column that is sorted by stays, except the date: the ids show the same order.
        shown = self.table.sorted_by if self.table.sorted_by != "date" else None
        spare = [each for each in table.columns if each.drop_order and is_narrow]
        first, *rest = (each for each in table.columns if each not in spare or each.name == shown)
        table = replace(table, columns=[first._replace(text=marked_id, colour=colour), *rest])
        widest = max(16, width - (_NARROW_OTHERS_WIDTH if is_narrow else _OTHERS_WIDTH))
        self.table.show(table, lambda entry: entry.id, widest)
        # The charts get the room that a short list leaves.
        most = max(_FRAME_ROWS + 1, int(_MOST_HEIGHT * self.app.size.height))
        self.table.styles.height = min(most, _FRAME_ROWS + max(1, len(self.entries)))
        marks = f" · {len(self.marked)} marked" if self.marked else ""
        self.table.border_title = f"History · {counted(self._total, 'entry', 'entries')}{marks}"
        self.post_message(self.SelectionChanged())
