"""The History tab: every run and sweep, to find, replay, name, compare and delete."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Input, Static

from pipetui.errors import InputError
from pipetui.history import listing
from pipetui.history.entries import RUN, SWEEP, Entry
from pipetui.history.store import History, open_history
from pipetui.render import history_views
from pipetui.runs.state import RunState, Status
from pipetui.settings.profiles import Profile
from pipetui.simulator import comparison
from pipetui.sweeps.state import SweepState
from pipetui.sweeps.stored import load_sweep, stored_profile
from pipetui.text import counted, printable, quoted
from pipetui.tui.background import Latest, in_background
from pipetui.tui.dialogs import Confirm, Page, Prompt, SaveAs
from pipetui.tui.messages import CompareRequested, SettingsChosen
from pipetui.tui.tab import BaseTab
from pipetui.tui.widgets.chart import ChartView
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.widgets.sorted_table import Heading, SortedTable
from pipetui.tui.widgets.timeline_panel import TimelinePanel
from pipetui.tui.workspace import Workspace

# Entries are read a page at a time, as the cursor or the view nears the end.
PAGE = 100
_RUNNING_SECONDS = 2.0
_NARROW_SPARES = ("steps", "bubble")
_FILTER_HINT = "/ filters: words of a name or status, and settings such as heads=8"

Result = TypeVar("Result")


def _key(key: str, action: str, name: str, tooltip: str, *, show: bool = True) -> Binding:
    return Binding(key, action, name, show=show, tooltip=tooltip)


def _attempt(work: Callable[[History], Result], *, write: bool = False) -> Result | InputError:
    try:
        with open_history(write=write) as history:
            return work(history)
    except InputError as error:
        return error


class HistoryTab(BaseTab):
    DEFAULT_CSS = """
    HistoryTab Input { margin: 0 1; background: $surface; }
    HistoryTab SortedTable.panel { height: 1fr; }
    HistoryTab #below { height: 42%; max-height: 20; }
    HistoryTab ChartView { width: 3fr; height: 1fr; }
    HistoryTab #details { width: 2fr; padding: 0 1; }
    Screen.-narrow HistoryTab #details { display: none; }
    HistoryTab TimelinePanel, HistoryTab.-replay #below { display: none; }
    HistoryTab.-replay TimelinePanel { display: block; height: 2fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        _key("enter", "open", "Open", "Replay a run, or show a sweep", show=False),
        _key("slash", "filter", "Filter", "By words, and by settings as in heads=8", show=False),
        _key("space", "mark", "Mark", "Pick several entries to compare or delete"),
        _key("c", "compare", "Compare", "Stack the marked runs, with the settings that differ"),
        _key("l", "load", "Load", "Put the entry's settings in the form"),
        _key("n", "name", "Name", "Give the entry a name of your own"),
        _key("d,delete", "delete", "Delete", "The marked entries, or else the selected one"),
        _key("s", "sort", "Sort", "By the next column; a click on a heading too", show=False),
        _key("S", "reverse", "Reverse the sort", "Turn the list's order round", show=False),
        _key("i", "details", "Details", "Settings, versions and machine", show=False),
        _key("e", "export", "Export the list", "As CSV, JSON or Markdown", show=False),
        Binding("escape", "back", show=False),
        Binding("down", "back", show=False),
    ]

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.filter = Input(placeholder=_FILTER_HINT, compact=True)
        self.notice = Notice()
        self.table = SortedTable("date", descending=True)
        self.table.border_title = "History"
        self.table.border_subtitle = "enter opens · s sorts · i details · e exports"
        self.chart = ChartView("Throughput across runs", history_views.NO_RUNS)
        self.panel = TimelinePanel("This run ended before its first step did.")
        self.entries: dict[int, Entry] = {}
        self.marked: set[int] = set()
        self._details = Static()
        self._described: list[tuple[str, str]] = []
        self._total, self._limit = 0, PAGE
        self._listing, self._describing = Latest(self), Latest(self)

    def compose(self) -> ComposeResult:
        with Vertical(classes="main"):
            yield self.filter
            yield self.notice
            yield self.table
            with Horizontal(id="below"):
                yield self.chart
                with VerticalScroll(id="details", classes="panel", can_focus=False) as details:
                    details.border_title = "Details"
                    yield self._details
            yield self.panel

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._fill_table())
        self.watch(self.table, "scroll_y", self._read_on, init=False)
        self.set_interval(_RUNNING_SECONDS, self._follow_running)

    def shown(self) -> None:
        self._reload()

    def start(self) -> None:
        self._reload()

    def focus_main(self) -> None:
        self.table.focus()

    def toggle_form(self) -> None:
        (self.table if self.filter.has_focus else self.filter).focus()

    @property
    def selected(self) -> Entry | None:
        return self.entries.get(self.table.selected or 0)

    def _chosen(self) -> list[int]:
        """The marked entries, or else the selected one."""
        return sorted(self.marked) or ([entry.id] if (entry := self.selected) else [])

    def _use(
        self,
        work: Callable[[History], Result],
        done: Callable[[Result], Any],
        *,
        write: bool = False,
    ) -> None:
        def finish(result: Result | InputError) -> Any:
            if isinstance(result, InputError):
                return self.notice.say(str(result), "error")
            return done(result)

        in_background(self, partial(_attempt, work, write=write), finish, finishes=write)

    def _query(self, limit: int | None) -> Callable[[History], list[Entry]]:
        table, matching = self.table, self.filter.value
        sort, descending = table.sorted_by, table.is_descending
        return lambda history: history.entries(matching, sort, descending=descending, limit=limit)

    def _reload(self, *, from_top: bool = False) -> None:
        self._limit = PAGE if from_top else self._limit
        query, matching = self._query(self._limit), self.filter.value

        def listed(found: tuple[list[Entry], int] | InputError) -> None:
            if isinstance(found, InputError):
                self.notice.say(str(found), "error")
                found = [], 0
            elif found[0]:
                self.notice.say()
            else:
                nothing = "Nothing has been run yet. Every run and sweep will be kept here."
                self.notice.say("Nothing matches the filter." if matching.strip() else nothing)
            self.entries, self._total = {entry.id: entry for entry in found[0]}, found[1]
            self._fill_table()
            if from_top:
                self.table.move_cursor(row=0)

        work = partial(_attempt, lambda history: (query(history), history.count(matching)))
        self._listing.submit(work, listed)

    def _read_on(self) -> None:
        seen = max(self.table.cursor_row, self.table.scroll_y + self.table.size.height)
        if self._limit - seen < PAGE // 4 and len(self.entries) == self._limit < self._total:
            self._limit += PAGE
            self._reload()

    def _follow_running(self) -> None:
        is_running = any(entry.status == Status.RUNNING for entry in self.entries.values())
        if self.display and is_running and not self._listing.is_busy:
            self._reload()

    def _fill_table(self) -> None:
        spares = _NARROW_SPARES if self.size.width < 100 else ()
        columns = [column for column in listing.COLUMNS if column.heading not in spares]
        palette, name_width = self.palette, max(12, self.size.width - (60 if spares else 78))
        rows = {}
        for entry in self.entries.values():
            cells = [history_views.cell(column, entry, palette) for column in columns]
            for text in cells:
                text.truncate(max(16, name_width), overflow="ellipsis")
            mark = Text("● " if entry.id in self.marked else "  ", palette.accent)
            rows[entry.id] = [Text.assemble(mark, cells[0], justify="left"), *cells[1:]]
        headings = [Heading(c.heading, c.is_number, c.sort) for c in columns]
        self.table.show([Heading("  id"), *headings[1:]], rows)
        marks = f" · {len(self.marked)} marked" if self.marked else ""
        self.table.border_title = f"History · {counted(self._total, 'entry', 'entries')}{marks}"
        self._show_selected()

    def _show_selected(self) -> None:
        entry = self.selected
        title, chart = history_views.throughput_across(list(self.entries.values()), entry)
        self.chart.border_title = title
        if chart != self.chart.chart:
            self.chart.show(chart)
        if entry is None:
            self._describing.cancel()
            self._described = []
            self._details.update(Text("An entry's settings and machine appear here.", "dim"))
            return

        def describe(history: History) -> list[tuple[str, str]]:
            with history.unpacking():
                return listing.describe(entry, history.details(entry.id).environment)

        def described(details: list[tuple[str, str]] | InputError) -> None:
            self._described = [("", str(details))] if isinstance(details, InputError) else details
            self._details.update(history_views.details_table(self._described, self.palette))

        self._describing.submit(partial(_attempt, describe), described)

    def on_resize(self) -> None:
        self._fill_table()

    def on_input_changed(self) -> None:
        self._reload(from_top=True)

    def on_input_submitted(self) -> None:
        self.table.focus()

    def on_sorted_table_sort_changed(self) -> None:
        self._reload(from_top=True)

    def on_data_table_row_highlighted(self) -> None:
        self._show_selected()
        self._read_on()

    def on_data_table_row_selected(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if not (entry := self.selected):
            return
        if entry.kind == SWEEP:
            self._use(lambda history: load_sweep(history, entry.id), self._show_sweep)
        else:
            self._use(lambda history: history.run_state(entry.id), self._replay)

    def _replay(self, state: RunState) -> None:
        self.add_class("-replay")
        self.panel.clear()
        self.panel.stream(state.timelines)
        self.notice.say(
            f"Replaying the last {counted(len(state.timelines), 'step')}: "
            "space plays, [ and ] change step, esc goes back."
        )
        self.call_after_refresh(self.panel.focus)

    async def _show_sweep(self, state: SweepState | None) -> None:
        app: Any = self.app
        tab = await app.show_tab("sweep")
        if state:
            tab.open_sweep(state)

    def action_back(self) -> None:
        if self.has_class("-replay"):
            self.notice.say()
        self.remove_class("-replay")
        self.table.focus()

    def action_filter(self) -> None:
        self.filter.focus()

    def action_mark(self) -> None:
        if entry := self.selected:
            self.marked ^= {entry.id}
            self._fill_table()
            self.table.action_cursor_down()

    def action_compare(self) -> None:
        def compare(entries: Sequence[comparison.Entry]) -> None:
            self.marked.clear()
            self.post_message(CompareRequested(entries))

        if chosen := self._chosen():
            self._use(lambda history: [_to_compare(history, each) for each in chosen], compare)

    def action_load(self) -> None:
        if not (entry := self.selected):
            return

        async def load(profile: Profile) -> None:
            if entry.kind == RUN:
                self.post_message(SettingsChosen(profile.settings))
            else:
                parts = {"settings": profile.settings, "axes": profile.axes, "sweep": profile.sweep}
                self.workspace.edit(self, **parts)
                await self._show_sweep(None)

        self._use(lambda history: stored_profile(history, entry.id), load)

    def action_name(self) -> None:
        if not (entry := self.selected):
            return

        def rename(name: str | None) -> None:
            if name is not None:
                self._change(lambda history: history.rename(entry.id, name))

        explanation = f"Leave it empty to go back to {quoted(entry.label)}."
        self.app.push_screen(Prompt(f"Name entry {entry.id}", explanation, entry.name), rename)

    def action_delete(self) -> None:
        if not (chosen := self._chosen()):
            return

        def delete(agreed: bool | None) -> None:
            if agreed:
                self.marked.clear()
                self._change(lambda history: history.delete(chosen))

        what = counted(len(chosen), "marked entry", "marked entries")
        if not self.marked and (entry := self.selected):
            what = f"Entry {entry.id}, {quoted(entry.title)},"
        question = f"{what} will be gone for good, with every step and timeline."
        self.app.push_screen(Confirm(question, "Delete"), delete)

    def _change(self, work: Callable[[History], None]) -> None:
        self._use(work, lambda _: self._reload(), write=True)

    def action_sort(self) -> None:
        self.table.sort_by_next()

    def action_reverse(self) -> None:
        self.table.reverse()

    def action_details(self) -> None:
        if entry := self.selected:
            details = history_views.details_table(self._described, self.palette)
            self.app.push_screen(Page(f"{entry.id} · {entry.title}", details))

    def action_export(self) -> None:
        def ask(entries: list[Entry]) -> None:
            what = counted(len(entries), "entry", "entries")
            explanation = f"{what}, as filtered. End the name with .csv, .json or .md."
            write = partial(listing.export_entries, entries)
            self.app.push_screen(SaveAs("Export the list", explanation, "history.csv", write))

        self._use(self._query(None), ask)


def _to_compare(history: History, entry_id: int) -> comparison.Entry:
    entry = history.entry(entry_id)
    if entry.kind == SWEEP:
        raise InputError(f"Entry {entry_id} is a sweep: open it, and press a on a row's timeline.")
    if not (timeline := history.run_state(entry_id).typical_timeline):
        raise InputError(f"Run {entry_id} has no finished step to compare.")
    label = f"#{entry.id} {printable(entry.title)}"
    return comparison.Entry(label, timeline, entry.settings.as_dict())
