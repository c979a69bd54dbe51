"""The Run tab: the form, its prediction, and a real run as it happens."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.reactive import var

from pipetui.errors import InputError
from pipetui.history.store import Throughput, recent_throughput
from pipetui.history.writer import StoredRun
from pipetui.machine import usable_cores
from pipetui.render.reports import run as reports
from pipetui.render.reports.figures import breakdown_titles
from pipetui.settings.kinds import is_schedule_file
from pipetui.settings.model import FIELDS
from pipetui.settings.prediction import Expectation, expectation
from pipetui.settings.preview import Preview, is_quick, preview
from pipetui.simulator.calibration import break_down
from pipetui.tui.background import Latest, in_background
from pipetui.tui.dialogs import Page
from pipetui.tui.messages import StatusChanged
from pipetui.tui.run.state import RunTabState
from pipetui.tui.tab import TaskTab
from pipetui.tui.widgets.chart import ChartView
from pipetui.tui.widgets.figures import FigureRow
from pipetui.tui.widgets.form import Form
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.widgets.timeline_panel import TimelinePanel
from pipetui.tui.workspace import Workspace

_FRAME_SECONDS = 1 / 24
# When the ranks have every core, each frame is paid for out of the throughput on show.
_SHARED_CORE_FRAME_SECONDS = 1 / 3
_FIGURE_SECONDS = 0.6
_CHART_SECONDS = 2.0


class RunTab(TaskTab):
    DEFAULT_CSS = """
    RunTab ChartView { height: 30%; min-height: 9; max-height: 16; }
    Screen.-short RunTab ChartView, RunTab.-many-ranks ChartView { display: none; }
    RunTab.-many-ranks.-plot ChartView { display: block; }
    Screen.-short RunTab.-plot ChartView { display: block; height: 1fr; max-height: 100%; }
    Screen.-short RunTab.-plot TimelinePanel { height: 3; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "p",
            "against_prediction",
            "Breakdown",
            tooltip="Stack the last run on a simulation of its own costs: where did its time go?",
        ),
        Binding("t", "plot", "Throughput", tooltip="Show the plot when the lanes have its room"),
        Binding(
            "e", "edit", "Edit the schedule", show=False, tooltip="As a CSV, with its timeline"
        ),
        Binding("g", "log", "Log", show=False, tooltip="What the last run's ranks printed"),
    ]

    state = var(RunTabState(), init=False)

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.form = Form(FIELDS.values(), workspace.profile.settings.as_dict())
        self.panel = TimelinePanel("The predicted timeline appears here.")
        self.notice = Notice()
        self.figures = FigureRow()
        self.chart = ChartView("Throughput", reports.NO_THROUGHPUT)
        self.run: StoredRun | None = None
        self._previews = Latest(self)
        self._once_previewed: Callable[[], None] | None = None
        self._plotted_at = self._polled_at = 0.0

    def compose(self) -> ComposeResult:
        with Vertical(classes="sidebar"):
            yield self.form
            yield self.button
        with Vertical(classes="main"):
            yield self.notice
            yield self.panel
            yield self.figures
            yield self.chart

    def watch_state(self, old: RunTabState, new: RunTabState) -> None:
        self.notice.show(*new.notice)
        self.figures.show(new.figures)
        if new.preview is not old.preview:
            self._draw_preview(new)
        if new.has_many_ranks != old.has_many_ranks:
            self.set_class(new.has_many_ranks, "-many-ranks")
            self.refresh_bindings()
        if new.stacked and new.stacked is not old.stacked:
            step, breakdown = new.stacked
            self.panel.show([step, breakdown.predicted], breakdown_titles(step))
        elif new.run and new.shows_run and not new.stacked:
            if old.stacked or (new.is_running and not old.is_running):
                self.panel.clear("Starting the ranks. The first run waits for torch to import.")
            self._stream()
            self.set_status(reports.progress_words(new.run, self.workspace.launcher.is_warm))
            if not (new.is_running or new.run.timelines):
                self.panel.clear(f"The run {new.run.status} before its first step ended.")
        is_due = not new.is_running or time.monotonic() - self._plotted_at > _CHART_SECONDS
        if new.earlier is not old.earlier or (
            is_due and (new.run is not old.run or old.is_running)
        ):
            self._plot(new)

    def _draw_preview(self, state: RunTabState) -> None:
        self.form.mark(state.preview.problem)
        if (fixed := state.fixed_by_file) is not None:
            self.form.overrule({**fixed, **state.unused_costs})
        if not state.shows_run and state.preview.timeline:
            self.panel.show([state.preview.timeline])
        elif not state.shows_run:
            self.panel.clear("The predicted timeline returns when the settings work.")

    def _plot(self, state: RunTabState) -> None:
        self._plotted_at = time.monotonic()
        source = (state.run.job.settings if state.run else self.workspace.profile.settings).source
        self.chart.border_title = f"Throughput · tokens/s, {source}"
        self.chart.show(reports.throughput_chart(state.run, state.earlier, source))

    def _stream(self) -> None:
        if self.run:
            self.panel.stream(self.run.state.timelines, self.run.live(), live=self.is_busy)

    def on_mount(self) -> None:
        self._predict()
        self.call_after_refresh(self.shown)

    def shown(self) -> None:
        if not self.run:
            self._load_earlier_runs()

    def commands(self) -> Iterable[SystemCommand]:
        explanation = "Run, first checking the loss and gradients against one process"
        yield SystemCommand("Run and verify", explanation, partial(self.start, verify=True))

    def profile_changed(self) -> None:
        self.form.fill(self.workspace.profile.settings.as_dict())
        self._predict()

    def calibrated(self) -> None:
        """A run that is on show stays there, and gains its prediction."""

        def predict() -> tuple[Preview, Expectation | None]:
            return preview(before.preview.settings), expectation(run.state.job) if run else None

        def show(result: tuple[Preview, Expectation | None]) -> None:
            if self.state.preview is before.preview and before.preview.prediction:
                self.state = replace(self.state, preview=result[0])
            if self.run is run:
                self.state = replace(self.state, expected=result[1])

        before, run = self.state, self.run
        in_background(self, predict, show)

    def on_form_edited(self) -> None:
        profile = self.workspace.profile
        try:
            settings = profile.settings.updated(self.form.values())
        except InputError as error:
            self.workspace.mark_invalid(self, error)
            self.post_message(StatusChanged())
            self._on_preview(Preview(profile.settings, problem=error))
        else:
            self.workspace.edit(self, replace(profile, settings=settings))
            self._predict()

    def _predict(self) -> None:
        if is_quick(settings := self.workspace.profile.settings):
            self._on_preview(preview(settings))
        else:
            self.state = replace(self.state, is_simulating=True)
            self._previews.submit(partial(preview, settings), self._on_preview)

    def _on_preview(self, shown: Preview) -> None:
        self._previews.cancel()
        self.state = self.state.previewed(shown)
        waiting, self._once_previewed = self._once_previewed, None
        if waiting:
            waiting()

    def start(self, *, verify: bool = False) -> None:
        if self.state.is_simulating or is_schedule_file(self.state.preview.settings.schedule):
            self._once_previewed = partial(self._launch, verify)
            self.on_form_edited()  # a schedule's file may have changed since it was read
        else:
            self._launch(verify)

    def _launch(self, verify: bool) -> None:
        if not (job := self.state.preview.job):
            self.state = replace(self.state, was_refused=True)
            return
        has_spare_core = job.settings.emulate or job.processes < usable_cores()
        seconds = _FRAME_SECONDS if has_spare_core else _SHARED_CORE_FRAME_SECONDS
        if self.launch(run := StoredRun(job, verify=verify), self._poll, seconds):
            self.run = run
            started = replace(self.state, run=run.state, expected=expectation(job), stacked=None)
            self.state = replace(started, is_running=True, shows_run=True)
            self._load_earlier_runs()

    def _poll(self) -> None:
        """The timeline moves at every frame, and the rest less often."""
        assert self.run is not None
        if self.is_busy and time.monotonic() - self._polled_at < _FIGURE_SECONDS:
            self._stream()
            return
        self._polled_at, run = time.monotonic(), self.run
        self.state = replace(
            self.state, run=run.state, is_running=self.is_busy, warning=run.writer.warning
        )

    def _load_earlier_runs(self) -> None:
        def loaded(earlier: list[Throughput]) -> None:
            self.state = replace(self.state, earlier=earlier)

        in_background(self, partial(recent_throughput, 4 * reports.EARLIER_RUNS), loaded)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "against_prediction":
            return self.state.has_finished_steps
        return action != "plot" or self.screen.has_class("-short") or self.state.has_many_ranks

    def action_against_prediction(self) -> None:
        state, playback = self.state, self.panel.playback
        if state.run and state.has_finished_steps:
            step = playback.stack[0] if playback.steps else state.run.typical_timeline
            stacked = (step, break_down(step)) if step and not state.stacked else None
            self.state = replace(state, shows_run=True, stacked=stacked)

    def action_plot(self) -> None:
        self.toggle_class("-plot")

    def action_log(self) -> None:
        self.app.push_screen(Page("Log", self.state.log))

    def action_edit(self) -> None:
        from pipetui.tui.run.schedule_editor import edit_schedule

        edit_schedule(self.app, self.workspace.profile.settings)
