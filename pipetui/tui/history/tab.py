"""The History tab: every run and sweep, to find, replay, name, compare and delete."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.reactive import var
from textual.widgets import Static

from pipetui.base.errors import InputError
from pipetui.base.text import counted, quoted
from pipetui.history.entries import RUN, SWEEP, HistoryEntry
from pipetui.history.store import History
from pipetui.jobs.comparison import ComparedTimeline
from pipetui.render.export.exportables import of_table
from pipetui.render.reports import history as reports
from pipetui.render.reports.settings import settings_caption
from pipetui.runs.state import RunState
from pipetui.settings.profiles import Profile
from pipetui.sweeps.stored import load_sweep, stored_profile
from pipetui.tui.background import Latest, in_background
from pipetui.tui.dialogs import Page, Prompt, confirm
from pipetui.tui.exporting import ask_to_export, on_screen
from pipetui.tui.history.entry_list import HistoryList
from pipetui.tui.history.state import (
    Description,
    HistoryTabState,
    details_of,
    to_compare,
    with_history,
)
from pipetui.tui.keys import explained, key
from pipetui.tui.messages import CompareRequested, SettingsChosen, SweepRequested
from pipetui.tui.tab import BaseTab, focus_now
from pipetui.tui.widgets.chart import ChartView
from pipetui.tui.widgets.race_panel import RacePanel
from pipetui.tui.widgets.timeline_panel import TimelinePanel
from pipetui.tui.workspace import Workspace

Result = TypeVar("Result")
_BAR_CELLS = 5
_NO_DETAILS = Text("An entry's settings and machine appear here.", "dim")


class HistoryTab(BaseTab):
    DEFAULT_CSS = """
    HistoryTab #plots { height: 1fr; min-height: 9; }
    HistoryTab ChartView { width: 1fr; height: 1fr; }
    HistoryTab #details { height: auto; max-height: 8; padding: 0 1; }
    HistoryTab TimelinePanel, Screen.-short HistoryTab #details { display: none; }
    HistoryTab.-replay #plots, HistoryTab.-replay #details { display: none; }
    HistoryTab.-replay SortedTable.panel { max-height: 7; }
    HistoryTab.-replay TimelinePanel { display: block; }
    HistoryTab.-charts HistoryList, HistoryTab.-charts #details { display: none; }
    HistoryTab.-raced RacePanel { display: block; }
    HistoryTab.-raced #plots, HistoryTab#history.-replay RacePanel { display: none; }
    HistoryTab#history.-charts RacePanel { display: none; }
    HistoryTab#history.-charts #plots { display: block; }
    Screen.-wide HistoryTab.-charts #plots { layout: vertical; }
    """
    HAS_FORM = False
    BINDINGS: ClassVar[list[BindingType]] = [
        explained("enter", "open", "Open", "Replay a run, or show a sweep"),
        key("filter", "By words, and by settings as in heads=8"),
        key("charts", "Enlarge the charts, or put them back", show=True),
        key("mark", "Pick several entries to compare or delete", show=True),
        key("compare", "Stack the marked runs, with the settings that differ", show=True),
        key("load", "Put the entry's settings in the form", show=True),
        key("name", "Give the entry a name of your own", show=True),
        key("delete", "The marked entries, or else the selected one", show=True),
        key("sort", "By the next column; a click on a heading too"),
        key("reverse", "Turn the list's order round"),
        key("details", "Settings, versions and machine"),
        key("export", "The list, a chart, a race or the replayed step"),
        key("back", ""),
    ]
    state = var(HistoryTabState(), init=False)

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.listing = HistoryList()
        self.notice = self.listing.notice
        self.chart = ChartView("Tokens/s", reports.NO_RUNS)
        self.chart.border_subtitle = "separate runs include noise"
        self.memory_chart = ChartView("Peak activations, MiB", reports.NO_MEMORY)
        self.panel = TimelinePanel("Enter replays the selected run here.")
        self.verdict = RacePanel()
        self._details = Static(_NO_DETAILS)
        self._describing = Latest(self)

    def compose(self) -> ComposeResult:
        with Vertical(classes="main"):
            yield self.listing
            yield self.verdict
            yield Horizontal(self.chart, self.memory_chart, id="plots")
            with VerticalScroll(id="details", classes="panel", can_focus=False) as details:
                details.border_title = "Details"
                yield self._details
            yield self.panel

    def watch_state(self, old: HistoryTabState, new: HistoryTabState) -> None:
        details = reports.details_table(new.details, self.palette)
        self._details.update(details if new.details else _NO_DETAILS)
        self.verdict.show(new.race)
        self.set_class(new.race is not None, "-raced")
        if new.replayed is old.replayed:
            return
        self.set_class(bool(new.replayed), "-replay")
        if new.replayed:
            self.remove_class("-charts")
        self.panel.clear()
        self.panel.stream(new.replayed)
        keys = "space plays, [ and ] change step, esc goes back."
        steps = counted(len(new.replayed), "step")
        self.notice.show(f"Replaying the last {steps}: {keys}" if new.replayed else ())
        if new.replayed:
            focus_now(self.panel)

    def shown(self) -> None:
        self.listing.reload()

    def history_caught_up(self) -> None:
        self.shown()

    def focus_main(self) -> None:
        self.screen.set_focus(self.chart if self.has_class("-charts") else self.listing.table)

    def on_resize(self) -> None:
        self._plot()

    def _plot(self) -> None:
        entries = list(self.listing.entries.values())
        most_bars = self.size.width // 2 // _BAR_CELLS if self.palette.has_colour else 0
        source, *charts = reports.across_runs(entries, self.selected, most_bars)
        titles = f"Tokens/s · {source}", ""
        for view, chart, title in zip((self.chart, self.memory_chart), charts, titles, strict=True):
            if chart != view.chart:
                view.show(chart, title)

    @property
    def selected(self) -> HistoryEntry | None:
        return self.listing.selected

    def _with_history(
        self,
        work: Callable[[History], Result],
        done: Callable[[Result], object],
        *,
        write: bool = False,
    ) -> None:
        def finish(result: Result | InputError) -> None:
            if isinstance(result, InputError):
                self.notice.show(str(result), "error")
            else:
                done(result)

        in_background(self, partial(with_history, work, write=write), finish, must_finish=write)

    def on_history_list_selection_changed(self) -> None:
        entry = self.selected
        self._plot()
        if entry is None:
            self._describing.cancel()
            self.state = replace(self.state, details=(), race=None)
            return

        def described(found: Description | InputError) -> None:
            details, race = (
                Description([("", str(found))]) if isinstance(found, InputError) else found
            )
            self.state = replace(self.state, details=details, race=race)

        self._describing.submit(partial(with_history, partial(details_of, entry)), described)

    def on_data_table_row_selected(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if not (entry := self.selected):
            return
        if entry.kind == SWEEP:
            self._with_history(
                lambda history: load_sweep(history, entry.id),
                lambda sweep: self.post_message(SweepRequested(sweep)),
            )
        else:
            self._with_history(lambda history: history.run_state(entry.id), self._replay)

    def _replay(self, state: RunState) -> None:
        if not state.timelines:
            self.notice.show("This run has no finished step to replay.", "warning")
            return
        self.state = replace(self.state, replayed=state.timelines)

    def action_back(self) -> None:
        self.state = replace(self.state, replayed=())
        super().action_back()

    def action_charts(self) -> None:
        self.state = replace(self.state, replayed=())
        super().action_charts()

    def action_filter(self) -> None:
        self.remove_class("-charts")
        self.listing.filter.focus()

    def action_mark(self) -> None:
        self.listing.toggle_mark()

    def action_compare(self) -> None:
        def compare(entries: Sequence[ComparedTimeline]) -> None:
            self.listing.marked.clear()
            self.post_message(CompareRequested(entries))

        if chosen := self.listing.chosen:
            self._with_history(
                lambda history: [to_compare(history, each) for each in chosen], compare
            )

    def action_load(self) -> None:
        if not (entry := self.selected):
            return

        def load(profile: Profile) -> None:
            if entry.kind == RUN:
                self.post_message(SettingsChosen(profile.settings))
            else:
                kept = self.workspace.profile
                self.workspace.edit(self, replace(profile, plan=kept.plan, path=kept.path))
                self.post_message(SweepRequested())

        self._with_history(lambda history: stored_profile(history, entry.id), load)

    def action_name(self) -> None:
        if not (entry := self.selected):
            return

        def rename(name: str) -> None:
            self._change(lambda history: history.rename(entry.id, name))

        explanation = f"Leave it empty to go back to {quoted(entry.label)}."
        self.app.push_screen(Prompt(f"Name entry {entry.id}", explanation, entry.name, rename))

    def action_delete(self) -> None:
        if not (chosen := self.listing.chosen):
            return

        def delete() -> None:
            self.listing.marked.clear()
            self._change(lambda history: history.delete(chosen))

        what = counted(len(chosen), "marked entry", "marked entries")
        if not self.listing.marked and (entry := self.selected):
            what = f"Entry {entry.id}, {quoted(entry.title)},"
        question = f"{what} will be gone for good, with every step and timeline."
        confirm(self.app, question, "Delete", delete)

    def _change(self, work: Callable[[History], None]) -> None:
        self._with_history(work, lambda _: self.listing.reload(), write=True)

    def action_sort(self) -> None:
        self.listing.table.sort_by_next()

    def action_reverse(self) -> None:
        self.listing.table.reverse()

    def action_details(self) -> None:
        if entry := self.selected:
            details = reports.details_table(self.state.details, self.palette)
            self.app.push_screen(Page(f"{entry.id} · {entry.title}", details))

    def action_export(self) -> None:
        def ask(entries: list[HistoryEntry]) -> None:
            title = f"History, {counted(len(entries), 'entry', 'entries')} as filtered"
            listing = of_table(replace(reports.entry_table(entries), title=title), "history")
            shown = on_screen(self, caption)
            is_list_first = self.listing.table.has_focus and not self.state.replayed
            ask_to_export(self.app, [listing, *shown] if is_list_first else [*shown, listing])

        entry = self.selected if self.state.replayed else None
        caption = settings_caption(entry.settings, is_run=True) if entry else ""
        self._with_history(self.listing.query_for(None), ask)
