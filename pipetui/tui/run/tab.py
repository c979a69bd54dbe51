"""The Run tab: the form, its prediction, and a real run as it happens."""

import time
from collections.abc import Iterable
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.timer import Timer
from textual.widgets import Button

from pipetui.errors import InputError
from pipetui.history.writer import KeptRun, Throughput, execute_and_keep, recent_throughput
from pipetui.machine import usable_cores
from pipetui.render.reports import run as run_figures
from pipetui.render.reports.figures import breakdown_figures, timeline_figures
from pipetui.render.timeline.picture import heading
from pipetui.runs.run import Run
from pipetui.runs.state import RunState
from pipetui.settings.kinds import is_schedule_file
from pipetui.settings.preview import Preview, is_quick, preview
from pipetui.simulator.calibration import break_down
from pipetui.timeline import metrics
from pipetui.timeline.model import EMULATED, MEASURED
from pipetui.tui.background import Latest, in_background
from pipetui.tui.messages import StatusChanged
from pipetui.tui.tab import BaseTab, Command
from pipetui.tui.widgets.chart import ChartView
from pipetui.tui.widgets.figures import FigureRow
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.widgets.settings_form import SettingsForm
from pipetui.tui.widgets.timeline_panel import TimelinePanel
from pipetui.tui.workspace import Workspace

_FRAME_SECONDS = 1 / 24
# When the ranks have every core, each frame is paid for out of the throughput on show.
_SHARED_CORE_FRAME_SECONDS = 1 / 7
_FIGURE_SECONDS = 0.5
_CHART_SECONDS = 1.5
_MANY_RANKS = 12


class RunTab(BaseTab):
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
            "vs predicted",
            tooltip="Stack the last run on its prediction, and see where its time went",
        ),
        Binding("t", "plot", "Throughput", tooltip="Show the plot when the lanes have its room"),
        Binding(
            "e", "edit", "Edit the schedule", show=False, tooltip="As a CSV, with its timeline"
        ),
        Binding("g", "log", "Log", show=False, tooltip="What the last run's ranks printed"),
    ]

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.form = SettingsForm(workspace.profile.settings)
        self.panel = TimelinePanel("The predicted timeline appears here.")
        self.notice = Notice()
        self.figures = FigureRow()
        self.chart = ChartView("Throughput", run_figures.NO_THROUGHPUT)
        self.run: Run | None = None
        self._button = Button("Run", "primary", compact=True)
        self._preview: Preview | None = None
        self._previews = Latest(self)
        self._start_when_ready: bool | None = None
        self._frames: Timer | None = None
        self._predicted_bubble: float | None = None
        self._earlier: list[Throughput] = []
        self._plotted_at = self._counted_at = 0.0
        self._is_stacked = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="sidebar"):
            yield self.form
            yield self._button
        with Vertical(classes="main"):
            yield self.notice
            yield self.panel
            yield self.figures
            yield self.chart

    def on_mount(self) -> None:
        self._predict()
        self.call_after_refresh(self.shown)

    def shown(self) -> None:
        if not self.run:
            self._load_earlier_runs()

    @property
    def is_busy(self) -> bool:
        return self._frames is not None

    def commands(self) -> Iterable[Command]:
        explanation = "Run, first checking the loss and gradients against one process"
        yield Command("Run and verify", explanation, partial(self.start, verify=True))

    def profile_changed(self) -> None:
        self.form.fill(self.workspace.profile.settings.as_dict())
        self._predict()

    def on_form_edited(self) -> None:
        try:
            settings = self.form.applied_to(self.workspace.profile.settings)
        except InputError as error:
            self.workspace.hold(self, error)
            self.post_message(StatusChanged())
            self._previews.cancel()
            self._show_preview(Preview(self.workspace.profile.settings, problem=error))
        else:
            self.workspace.edit(self, settings=settings)
            self._predict()

    def _predict(self) -> None:
        settings = self.workspace.profile.settings
        self._preview = None
        if is_quick(settings):
            self._previews.cancel()
            self._show_preview(preview(settings))
        else:
            self.notice.say("Simulating…")
            self._previews.submit(partial(preview, settings), self._show_preview)

    def _show_preview(self, shown: Preview) -> None:
        self._preview, timeline = shown, shown.timeline
        self.form.mark(shown.problem)
        if not is_schedule_file(shown.settings.schedule):
            self.form.overrule({})
        elif timeline:
            stages = max(len(lane.stages) for lane in timeline.lanes)
            shape = timeline.processes, timeline.microbatches, stages
            self.form.overrule(
                dict(zip(("processes", "microbatches", "virtual_stages"), shape, strict=True))
            )
        if shown.job:
            self.notice.say(shown.job.warnings, "warning")
        elif timeline:
            self.notice.say(f"Can be simulated but not run. {shown.problem}", "warning")
        else:
            self.notice.say(str(shown.problem).split("\n")[:3], "error")
        if not self.is_busy:
            self._is_stacked = False
            if timeline and self.has_class("-many-ranks") != (timeline.processes > _MANY_RANKS):
                self.toggle_class("-many-ranks")
                self.refresh_bindings()
            if timeline:
                self.panel.show([timeline])
            else:
                self.panel.clear("The predicted timeline returns when the settings work.")
            self.figures.show(timeline_figures(timeline) if timeline else [])
        verify, self._start_when_ready = self._start_when_ready, None
        if verify is not None:
            self._launch(shown, verify)

    def on_button_pressed(self) -> None:
        self.call_later(self.app.run_action, "stop" if self.is_busy else "start")

    def start(self, *, verify: bool = False) -> None:
        if self.is_busy:
            return
        if self._preview and not is_schedule_file(self._preview.settings.schedule):
            self._launch(self._preview, verify)
        else:
            self._start_when_ready = verify
            self.on_form_edited()  # a schedule's file may have changed since it was read

    def _launch(self, shown: Preview, verify: bool) -> None:
        if not (shown.job and shown.timeline):
            self.notice.say(f"Cannot run. {shown.problem}".split("\n")[:3], "error")
            return
        self.run = run = Run(shown.job, verify=verify)
        in_background(
            self,
            partial(execute_and_keep, run, self.workspace.launcher),
            self._ended,
            finishes=True,
        )
        has_spare_core = shown.settings.emulate or shown.job.processes < usable_cores()
        interval = _FRAME_SECONDS if has_spare_core else _SHARED_CORE_FRAME_SECONDS
        self._frames = self.set_interval(interval, self._show_run)
        self._predicted_bubble, self._is_stacked = metrics.bubble(shown.timeline), False
        self._counted_at = 0.0
        self._button.label, self._button.variant = "Stop", "error"
        self.notice.say(shown.job.warnings, "warning")
        self.panel.clear(
            "Starting the ranks. The first run waits a few seconds for torch to import."
        )
        self._show_run()
        self._load_earlier_runs()
        self.focus_main()

    def stop(self) -> None:
        self._start_when_ready = None
        if self.run:
            self.run.stop()

    def _show_run(self) -> None:
        assert self.run is not None
        state = self.run.state
        self.panel.stream(state.timelines, self.run.live(), live=self.is_busy)
        if self.is_busy and time.monotonic() - self._counted_at < _FIGURE_SECONDS:
            return
        self._counted_at = time.monotonic()
        self.set_status(run_figures.progress_words(state, self.workspace.launcher.is_warm))
        figures = run_figures.run_figures(state, self._predicted_bubble)
        self.figures.show([*figures, run_figures.progress_figure(state)])
        if time.monotonic() - self._plotted_at > _CHART_SECONDS:
            self._plot()

    def _ended(self, kept: KeptRun) -> None:
        assert self._frames is not None
        self._frames.stop()
        self._frames, state = None, kept.state
        self._button.label, self._button.variant = "Run", "primary"
        self._show_run()
        self._plot()
        if not state.timelines:
            self.panel.clear(f"The run {state.status.value} before its first step ended.")
        if state.failure:
            self.notice.say(f"{state.failure} Press g for the log.", "error")
        elif self._preview and self._preview.problem:
            self.notice.say(str(self._preview.problem), "error")
        elif kept.warning or state.job.warnings:
            self.notice.say([kept.warning, *state.job.warnings], "warning")
        else:
            self.notice.say(run_figures.run_details(state)[-1:] if state.verification else [])
        self.refresh_bindings()

    def _load_earlier_runs(self) -> None:
        def loaded(earlier: list[Throughput]) -> None:
            self._earlier = earlier
            self._plot()

        in_background(self, partial(recent_throughput, 4 * run_figures.EARLIER_RUNS), loaded)

    def _plot(self) -> None:
        self._plotted_at = time.monotonic()
        state = self.run.state if self.run else None
        settings = state.job.settings if state else self.workspace.profile.settings
        source = EMULATED if settings.emulate else MEASURED
        self.chart.border_title = f"Throughput · tokens/s, {source}"
        self.chart.show(run_figures.throughput_chart(state, self._earlier, source))

    @property
    def _finished_run(self) -> RunState | None:
        has_steps = self.run and self.run.state.timelines and not self.is_busy
        return self.run.state if self.run and has_steps else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "against_prediction":
            return self._finished_run is not None
        return action != "plot" or self.screen.has_class("-short") or self.has_class("-many-ranks")

    def action_against_prediction(self) -> None:
        if not (state := self._finished_run):
            return
        playback = self.panel.playback
        measured = playback.stack[0] if playback.steps else state.typical_timeline
        self._is_stacked = not self._is_stacked
        if self._is_stacked and measured:
            breakdown = break_down(measured)
            titles = heading(measured), "Predicted from that step's own costs, with free hand-offs"
            self.panel.show([measured, breakdown.predicted], titles)
            self.figures.show(breakdown_figures(breakdown))
        else:
            self.panel.clear()
            self._show_run()

    def action_plot(self) -> None:
        self.toggle_class("-plot")

    def action_log(self) -> None:
        from pipetui.tui.dialogs import Page

        state = self.run.state if self.run else None
        log = "\n\n".join(filter(None, (state.failure, state.log))) if state else ""
        self.app.push_screen(Page("Log", log or "No run has failed. A failure's log appears here."))

    def action_edit(self) -> None:
        from pipetui.tui.run.schedule_editor import edit_schedule

        edit_schedule(self.app, self.workspace.profile.settings)
