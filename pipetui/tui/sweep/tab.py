"""The Sweep tab: lists of values, what they will cost to run, and results as they come."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.reactive import var
from textual.widgets import ProgressBar, Static

from pipetui.base.errors import InputError
from pipetui.base.text import counted, printable
from pipetui.jobs.stages import stage_contents
from pipetui.render.reports.settings import settings_caption
from pipetui.render.timeline.picture import shape_words
from pipetui.settings.sweep_options import MAX_ROUNDS
from pipetui.settings.values import Integer
from pipetui.sweeps.preview import SweepPreview, preview_sweep, progress_text
from pipetui.sweeps.results import SweepState
from pipetui.sweeps.sweep import Sweep
from pipetui.tui.background import Latest
from pipetui.tui.dialogs import Page, Prompt
from pipetui.tui.keys import explained, key
from pipetui.tui.picker import pick_schedule
from pipetui.tui.sweep.form import SweepForm, as_swept
from pipetui.tui.sweep.results import NO_TIMELINE, SweepResults
from pipetui.tui.sweep.state import SweepTabState
from pipetui.tui.tab import STARTING_RANKS, TaskTab, focus_now
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.workspace import Workspace

# Frames are rare, as drawing lowers the throughput being measured.
_FRAME_SECONDS = 0.5


class SweepTab(TaskTab):
    VERB = "Sweep"
    DEFAULT_CSS = """
    SweepTab #outline { height: auto; max-height: 2; padding: 0 2; }
    SweepTab #progress { height: 1; padding: 0 2; display: none; }
    SweepTab #progress ProgressBar, SweepTab #progress Bar { width: 1fr; }
    SweepTab #progress Static { width: auto; padding: 0 0 0 2; }
    SweepTab.-running #progress { display: block; }
    SweepTab.-running #outline { display: none; }
    SweepTab .main > Notice { max-height: 2; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        explained("enter", "timeline", "Open", "The selected row's typical step"),
        key("charts", "Enlarge the chart, or put it back", show=True),
        key("next_y", "Speedup, throughput, efficiency, bubble or memory", show=True),
        key("next_x", "Plot against the next swept setting"),
        key("table", "Swap the timeline and the whole table", show=True),
        key("keep_measuring", "Finish the sweep on show, or add rounds to it", show=True),
        key("start_over", "Run the form's sweep from the beginning"),
        key("sort", "By the next column; a click on a heading too", show=True),
        key("reverse", "Turn the table's order round"),
        key("export", "The table, the chart or the timeline", show=True),
        key("details", "What is left out or failed, and why; the method"),
        key("add_file", "Sweep a schedule of your own"),
        key("back", ""),
    ]
    state = var(SweepTabState(), init=False)

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.form = SweepForm(workspace.profile)
        self.outline = Static(id="outline", markup=False)
        self.notice = Notice()
        self.results = SweepResults()
        self.sweep: Sweep | None = None
        self._bar = ProgressBar(show_percentage=False, show_eta=False, total=1)
        self._progress = Static(markup=False)
        self._profile = workspace.profile
        self._previews, self._summing = Latest(self), Latest(self)
        self._start_when_ready = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="sidebar"):
            yield self.form
            yield self.button
        with Vertical(classes="main"):
            yield self.outline
            yield Horizontal(self._bar, self._progress, id="progress")
            yield self.notice
            yield self.results

    def watch_state(self, old: SweepTabState, new: SweepTabState) -> None:
        self.notice.show(*new.notice.worded(self.form.fields.state.labelled))
        self.set_class(new.is_running, "-running")
        if new.preview and not new.is_running:
            self.button.label = "Resume" if new.would_resume else self.VERB
            self.outline.update(printable(new.outline))
        if not new.shown or (new.shown, new.is_running) == (old.shown, old.is_running):
            return
        self.results.show(new.shown, new.predicted, is_running=new.is_running and old.is_running)
        if new.is_running and not old.is_running:
            self.results.bring_forward("timeline")
            self.results.panel.clear(STARTING_RANKS)
        elif not new.is_running:
            if not self.results.panel.has_focus:
                self.results.bring_forward("table")
                self._follow_row()
            self.refresh_bindings()

    def on_mount(self) -> None:
        self._preview()

    def profile_changed(self) -> None:
        """Refill the form. Results stay while only the Run tab's settings change."""
        profile, before = self.workspace.profile, self._profile
        self.form.fill(profile)
        self._preview(replace_results=(before.axes, before.sweep) != (profile.axes, profile.sweep))

    def shown(self) -> None:
        """Preview again: the sweep to resume may have been deleted, or continued elsewhere."""
        if self.state.would_resume:
            self._preview()

    def calibrated(self) -> None:
        if self.state.predicted and not self.is_busy:
            self._preview()

    def history_caught_up(self) -> None:
        if (latest := self._latest_on_show) and not self.is_busy:
            self._on_summed(latest.state)

    @property
    def _latest_on_show(self) -> Sweep | None:
        """The sweep that this tab last ran, unless other results have taken its place."""
        sweep, shown = self.sweep, self.state.shown
        return sweep if sweep and shown and shown.rounds is sweep.state.rounds else None

    def on_form_edited(self) -> None:
        try:
            edited = self.form.applied_to(self.workspace.profile)
        except InputError as error:
            self.workspace.mark_invalid(self, error)
            self._previews.cancel()
            self.form.fields.mark(error)
            self._on_preview(SweepPreview(None, str(error)))
        else:
            self.workspace.edit(self, edited)
            self.form.show_automatic(edited)
            self._preview(replace_results=True)

    def _preview(self, *, replace_results: bool = False) -> None:
        self.state, self._profile = replace(self.state, preview=None), self.workspace.profile
        self.form.fields.mark(None)
        done = partial(self._on_preview, replace_results=replace_results)
        self._previews.submit(partial(preview_sweep, as_swept(self.workspace.profile)), done)

    def _on_preview(self, preview: SweepPreview, *, replace_results: bool = False) -> None:
        self.state = self.state.previewed(preview, replace_results=replace_results)
        if self._start_when_ready:
            self.start()

    def open_sweep(self, sweep: SweepState) -> None:
        if self.is_busy:
            self.notify("A sweep is running. Stop it to look at another.")
        else:
            self.state = SweepTabState(self.state.preview, sweep)

    def start(self) -> None:
        self._start_when_ready = self.state.preview is None
        self._launch(self.state.to_run)

    def _launch(self, stored: SweepState | None, add_rounds: int = 0) -> None:
        if stored is None:
            return
        try:
            sweep = Sweep(stored, add_rounds=add_rounds)
        except InputError as error:
            self.notify(str(error), severity="error")
            return
        if self.launch(sweep, self._poll, _FRAME_SECONDS, has_notice=True):
            self.sweep = sweep
            self.state = SweepTabState(self.state.preview, stored, is_running=True)
            self._poll()

    def _poll(self) -> None:
        assert self.sweep is not None
        sweep, state = self.sweep, self.sweep.state
        if not self.is_busy:
            self.set_status(f"sweep {state.status}")
            self._summing.cancel()
            self._on_summed(state)
            return
        done, total = state.progress
        self._bar.update(total=total, progress=done)
        self._progress.update(progress_text(state, sweep.seconds_left()))
        self.set_status(f"round {done}/{total}")
        if not self.display:
            return
        if (live := sweep.live()) and not self.results.panel.has_focus:
            index, timeline = live
            title = f"Now: {printable(state.grid.label(index))} · {timeline.source}"
            self.results.panel.show([timeline], [title])
        if state is not self.state.shown and not self._summing.is_busy:
            self._summing.submit(state.summed_up, self._on_summed)

    def _on_summed(self, summed: SweepState) -> None:
        assert self.sweep is not None
        preview = self.state.preview
        self.state = SweepTabState(preview, summed, self.is_busy, self.sweep.writer.warning)
        if not self.is_busy and (preview is None or preview.state):
            self._preview()

    def on_data_table_row_highlighted(self) -> None:
        if not self.is_busy:
            self._follow_row()

    def on_data_table_row_selected(self) -> None:
        self.action_timeline()

    def _follow_row(self) -> bool:
        """Put the selected row's timeline in the panel, if it has one."""
        state, row = self.results.state, self.results.selected
        if state and row and (timeline := state.typical_timeline(row.index)):
            contents = stage_contents(row.settings, timeline.stages)
            words = printable(row.label), shape_words(timeline), timeline.source, "a typical step"
            self.results.panel.show([replace(timeline, contents=contents)], [" · ".join(words)])
            return True
        if (predicted := self.results.predicted) and row:
            own = next(each for each in predicted.rows if each.index == row.index)
            self.results.panel.show([own.prediction.timeline])
            return True
        self.results.panel.clear(NO_TIMELINE)
        return False

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "keep_measuring":
            return self.state.measured is not None and not self.state.is_running
        if action == "table":
            return not self.screen.has_class("-tall")
        return True

    def action_timeline(self) -> None:
        if not self._follow_row():
            self.notify("This row has no measured step yet.")
            return
        self.results.bring_forward("timeline")
        focus_now(self.results.panel)

    def action_back(self) -> None:
        self.focus_main()
        self.results.bring_forward("timeline" if self.is_busy else "table")

    def action_charts(self) -> None:
        self.results.table.focus()
        self.results.bring_forward("table" if self.results.has_class("-chart") else "chart")

    def action_table(self) -> None:
        self.results.table.focus()
        self.results.bring_forward("table" if self.results.panel.display else "timeline")

    def action_next_y(self) -> None:
        self._change_chart(self.results.next_metric)

    def action_next_x(self) -> None:
        self._change_chart(self.results.next_setting)

    def _change_chart(self, change: Callable[[], None]) -> None:
        """Change the chart or, if it is hidden, only bring it forward."""
        if self.results.chart.display:
            change()
        else:
            self.results.table.focus()
            self.results.bring_forward("chart")

    def action_sort(self) -> None:
        self.results.sort_by_next()

    def action_reverse(self) -> None:
        self.results.table.reverse()

    def action_keep_measuring(self) -> None:
        if not (sweep := self.state.measured):
            return
        if (latest := self._latest_on_show) and latest.writer.is_alive():
            self.notify("This sweep can be continued once the history has stored it.")
            return
        if not sweep.is_complete:
            self._launch(sweep)
            return
        so_far = sweep.wanted(sweep.grid.groups[0])
        explanation = (
            f"There are {counted(so_far, 'round')}; four times as many halve the intervals. "
            "Choose once: adding rounds until a verdict appears finds false ones."
        )
        if sweep.failures:
            explanation += " 0 only tries again what failed."

        def add(text: str) -> None:
            try:
                self._launch(sweep, Integer(0 if sweep.failures else 1, MAX_ROUNDS).parse(text))
            except InputError as error:
                raise InputError(f"The rounds to add {error}") from None

        self.app.push_screen(Prompt("Add rounds", explanation, str(sweep.rounds_to_halve), add))

    def action_start_over(self) -> None:
        if sweep := self.state.to_run:
            self._launch(SweepState(sweep.grid))

    @property
    def caption(self) -> str:
        if not (shown := self.state.shown):
            return ""
        profile, predicted = shown.grid.profile, self.state.predicted
        settings = predicted.rows[0].prediction.settings if predicted else profile.settings
        is_ideal = predicted and not predicted.rows[0].prediction.costs.in_seconds
        varying = [*profile.axes, "virtual_stages"]
        return settings_caption(settings, is_run=not is_ideal, varying=varying)

    def action_details(self) -> None:
        self.app.push_screen(Page("Notes", self.state.notes))

    def action_add_file(self) -> None:
        pick_schedule(self.app, self.form.schedules.tick)
