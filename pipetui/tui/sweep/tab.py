"""The Sweep tab: lists of values, what they will cost to run, and results as they come."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.timer import Timer
from textual.widgets import Button, ProgressBar, Static

from pipetui.errors import InputError
from pipetui.sweeps import table
from pipetui.sweeps.preview import SweepPreview, omissions, preview_sweep, progress_text
from pipetui.sweeps.results import SweepState
from pipetui.sweeps.sweep import Sweep
from pipetui.text import printable
from pipetui.tui.background import Latest, in_background
from pipetui.tui.keys import explained
from pipetui.tui.sweep import dialogs as sweep_dialogs
from pipetui.tui.sweep.form import SweepForm
from pipetui.tui.sweep.results import NO_TIMELINE, SweepResults
from pipetui.tui.tab import BaseTab
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.workspace import Workspace

# Every frame is paid for out of the throughput that is being measured.
_FRAME_SECONDS = 0.5


class SweepTab(BaseTab):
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
        explained("enter", "timeline", "Timeline", "Open the selected row's typical step"),
        explained("t", "swap", "Timeline", "Show the timeline, or put it away", show=True),
        explained(
            "g", "metric", "Chart", "Speedup, throughput, efficiency, bubble, memory", show=True
        ),
        explained("v", "setting", "Chart against", "Plot against the next swept setting"),
        explained("s", "sort", "Sort", "By the next column; a click on a heading too", show=True),
        explained("S", "reverse", "Reverse the sort", "Turn the table's order round"),
        explained(
            "m", "more", "More rounds", "Narrow the intervals of the sweep on show", show=True
        ),
        explained(
            "r", "resume", "Resume", "Continue the sweep on show; retry what failed", show=True
        ),
        explained("n", "afresh", "Start over", "Run the form's sweep from the beginning"),
        explained("e", "export", "Export the table", "As CSV, JSON or Markdown"),
        explained("i", "notes", "Notes", "What is left out or failed, and why; the method"),
        explained("f", "add_file", "Add a CSV", "Sweep a schedule of your own"),
        Binding("escape", "back", show=False),
    ]

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.form = SweepForm(workspace.profile)
        self.outline = Static(id="outline", markup=False)
        self.notice = Notice()
        self.results = SweepResults()
        self.sweep: Sweep | None = None
        self._button = Button("Run", "primary", compact=True)
        self._bar = ProgressBar(show_percentage=False, show_eta=False, total=1)
        self._progress = Static(markup=False)
        self._plan: SweepPreview | None = None
        self._profile = workspace.profile
        self._planning, self._summing = Latest(self), Latest(self)
        self._start_when_ready = False
        self._frames: Timer | None = None

    def compose(self) -> ComposeResult:
        with Vertical(classes="sidebar"):
            yield self.form
            yield self._button
        with Vertical(classes="main"):
            yield self.outline
            yield Horizontal(self._bar, self._progress, id="progress")
            yield self.notice
            yield self.results

    def on_mount(self) -> None:
        self._replan()

    @property
    def is_busy(self) -> bool:
        return self._frames is not None

    @property
    def _measured(self) -> SweepState | None:
        """The sweep on show, if it has any result."""
        state = self.results.state
        return state if state and (state.rounds or state.failures or state.failure) else None

    def profile_changed(self) -> None:
        """Results stay on show while only the Run tab's settings change."""
        profile, before = self.workspace.profile, self._profile
        self.form.fill(profile)
        self._replan(replace_results=(before.axes, before.sweep) != (profile.axes, profile.sweep))

    def shown(self) -> None:
        """The sweep that ^r would resume may have been deleted, or continued elsewhere."""
        if self._plan and self._plan.state and self._plan.state.entry_id:
            self._replan()

    def on_form_edited(self) -> None:
        try:
            edited = self.form.applied_to(self.workspace.profile)
        except InputError as error:
            self.workspace.hold(self, error)
            self._planning.cancel()
            self.form.fields.mark(error)
            self._planned(SweepPreview(None, str(error)))
        else:
            self.workspace.edit(
                self, settings=edited.settings, axes=edited.axes, sweep=edited.sweep
            )
            self._replan(replace_results=True)

    def _replan(self, *, replace_results: bool = False) -> None:
        self._plan, self._profile = None, self.workspace.profile
        self.form.fields.mark(None)
        planned = partial(self._planned, replace_results=replace_results)
        self._planning.submit(partial(preview_sweep, self.workspace.profile), planned)

    def _planned(self, plan: SweepPreview, *, replace_results: bool = False) -> None:
        self._plan = plan
        if self.is_busy:
            return
        if plan.state and (replace_results or not self._measured):
            self.open_sweep(plan.state)
        is_resumed = bool(plan.state and plan.state.entry_id)
        self._button.label = "Resume" if is_resumed else "Run"
        verb = "^r resumes (n starts over):" if is_resumed else "^r runs"
        self.outline.update(printable(f"{verb} {plan.words}") if plan.state else "Nothing to run.")
        self._say_notes()
        if self._start_when_ready:
            self._start_when_ready = False
            self.start()

    def open_sweep(self, state: SweepState) -> None:
        if self.is_busy:
            self.notify("A sweep is running. Stop it to look at another.")
            return
        self.sweep = None
        self.results.show(state)
        self.results.panel.clear(NO_TIMELINE)
        self.results.bring_forward("table")
        self._follow_row()
        self._say_notes()
        self.refresh_bindings()

    def _say_notes(self) -> None:
        """The gravest thing that there is to say; i shows the rest."""
        state, plan = self.results.state, self._plan
        if plan and not plan.state and not self.is_busy:
            self.notice.say(plan.words, "error")
        elif state and state.failure:
            self.notice.say(state.failure, "error")
        elif state:
            notes = [self.sweep.warning] if self.sweep and self.sweep.warning else []
            notes += [note for note in state.caveats if not note.startswith("*")]
            notes += [] if self._measured else omissions(state)
            more = f"(1 of {len(notes)}; i shows all) " if len(notes) > 1 else ""
            if notes or not self._measured or self.is_busy:
                self.notice.say([more + note for note in notes[:1]], "warning")
            else:
                self.notice.say(table.conclusion(state))

    def on_button_pressed(self) -> None:
        self.call_later(self.app.run_action, "stop" if self.is_busy else "start")

    def start(self) -> None:
        if self._plan is None:
            self._start_when_ready = True
        elif self._plan.state:
            self._launch(self._plan.state)

    def stop(self) -> None:
        self._start_when_ready = False
        if self.sweep:
            self.sweep.stop()

    def _launch(self, state: SweepState, add_rounds: int = 0) -> None:
        if not self.app.check_action("start", ()):
            self.notify("Something is running already. Stop it first.")
            return
        try:
            self.sweep = sweep = Sweep(state, add_rounds=add_rounds)
        except InputError as error:
            self.notice.say(str(error), "error")
            return
        work = partial(sweep.execute, self.workspace.launcher)
        in_background(self, lambda: work().summed_up(), self._ended, finishes=True)
        self._frames = self.set_interval(_FRAME_SECONDS, self._show_progress)
        self._button.label, self._button.variant = "Stop", "error"
        self.add_class("-running")
        self.results.bring_forward("timeline")
        self.results.show(state)
        self.results.panel.clear("Starting the ranks. The first run waits for torch to import.")
        self._show_progress()
        self.focus_main()
        self.refresh_bindings()

    def _show_progress(self) -> None:
        assert self.sweep is not None
        sweep, state = self.sweep, self.sweep.state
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
        if state is not self.results.state and not self._summing.is_busy:
            self._summing.submit(state.summed_up, self._show_running)

    def _show_running(self, state: SweepState) -> None:
        self.results.show(state, is_running=True)
        self._say_notes()

    def _ended(self, state: SweepState) -> None:
        assert self._frames is not None
        self._frames.stop()
        self._frames = None
        self._summing.cancel()
        self._button.variant = "primary"
        self.remove_class("-running")
        self.set_status(f"sweep {state.status.value}")
        self.results.show(state)
        if not self.results.panel.has_focus:
            self.results.bring_forward("table")
            self._follow_row()
        self._say_notes()
        self.refresh_bindings()
        if self._plan is None or self._plan.state:
            self._replan()
        else:
            self._planned(self._plan)

    def on_data_table_row_highlighted(self) -> None:
        if not self.is_busy:
            self._follow_row()

    def on_data_table_row_selected(self) -> None:
        self.action_timeline()

    def _follow_row(self) -> bool:
        """Put the selected row's timeline in the panel, if it has one."""
        state, row = self.results.state, self.results.selected
        if state and row and (timeline := state.typical_timeline(row.index)):
            title = f"{printable(row.label)} · {timeline.source} · a typical step"
            self.results.panel.show([timeline], [title])
            return True
        self.results.panel.clear(NO_TIMELINE)
        return False

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        state = self._measured
        if action == "more":
            return bool(state and state.is_complete and not self.is_busy)
        if action == "resume":
            return bool(state and (state.failures or not state.is_complete) and not self.is_busy)
        return action != "swap" or not self.screen.has_class("-tall")

    def action_timeline(self) -> None:
        if not self._follow_row():
            self.notify("This row has no measured step yet.")
            return
        self.results.bring_forward("timeline")
        self.call_after_refresh(self.results.panel.focus)

    def action_back(self) -> None:
        self.focus_main()
        self.results.bring_forward("timeline" if self.is_busy else "table")

    def action_swap(self) -> None:
        self.results.table.focus()
        self.results.bring_forward("table" if self.results.panel.display else "timeline")

    def action_metric(self) -> None:
        self._change_chart(self.results.next_metric)

    def action_setting(self) -> None:
        self._change_chart(self.results.next_setting)

    def _change_chart(self, change: Callable[[], None]) -> None:
        """A hidden chart is only brought forward."""
        if self.results.chart.display:
            change()
        else:
            self.results.table.focus()
            self.results.bring_forward("chart")

    def action_sort(self) -> None:
        self.results.sort_by_next()

    def action_reverse(self) -> None:
        self.results.table.reverse()

    def action_more(self) -> None:
        if state := self._measured:
            dialog = sweep_dialogs.AddRounds(state)
            self.app.push_screen(dialog, lambda n: self._launch(state, int(n)) if n else None)

    def action_resume(self) -> None:
        if state := self._measured:
            self._launch(state)

    def action_afresh(self) -> None:
        if self._plan and self._plan.state:
            self._launch(SweepState(self._plan.state.grid))

    def action_export(self) -> None:
        if state := self._measured:
            self.app.push_screen(sweep_dialogs.export(state))
        else:
            self.notify("There are no results to export yet.")

    def action_notes(self) -> None:
        if state := self.results.state:
            self.app.push_screen(
                sweep_dialogs.notes(state, self.sweep.warning if self.sweep else "")
            )

    def action_add_file(self) -> None:
        self.form.add_file()
