"""The Run tab: the form, its prediction, and a real run as it happens."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult, SystemCommand
from textual.binding import BindingType
from textual.containers import Vertical
from textual.reactive import var

from pipetui.base.errors import InputError
from pipetui.history.store import recent_throughput
from pipetui.history.tasks import StoredRun
from pipetui.jobs.emulating import offer_to_emulate
from pipetui.jobs.job import Job
from pipetui.jobs.prediction import Expectation, expectation
from pipetui.jobs.preview import Preview, automatic_values, is_quick, preview
from pipetui.jobs.shape import without_fixed
from pipetui.render.reports import run as reports
from pipetui.render.reports.estimate import estimate_page
from pipetui.render.reports.figures import breakdown_titles
from pipetui.runs.throughput import Throughput, comparable
from pipetui.simulator.measured_costs import break_down
from pipetui.tui.background import Latest, attempt, in_background
from pipetui.tui.dialogs import Page, confirm
from pipetui.tui.form.settings_form import SettingsForm
from pipetui.tui.keys import key
from pipetui.tui.messages import CalibrationChanged, CalibrationNeeded, StatusChanged
from pipetui.tui.run.state import CHART_ROWS, SHOWN_RUNS, RunTabState
from pipetui.tui.run.throughput_panel import ThroughputPanel
from pipetui.tui.tab import STARTING_RANKS, TaskTab, frame_seconds
from pipetui.tui.widgets.figures import FigureRow
from pipetui.tui.widgets.memory_panel import MemoryPanel
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.widgets.race_panel import RacePanel
from pipetui.tui.widgets.timeline_panel import TimelinePanel
from pipetui.tui.workspace import Workspace

if TYPE_CHECKING:
    from pipetui.sweeps.results import SweepState

_FIGURE_SECONDS = 0.6
_CHART_SECONDS = 2.0
_RACE_SECONDS = 1.0


class RunTab(TaskTab):
    DEFAULT_CSS = """
    RunTab ThroughputPanel.-no-room, RunTab.-raced ThroughputPanel { display: none; }
    RunTab.-raced RacePanel { display: block; }
    RunTab.-charts TimelinePanel, RunTab.-charts FigureRow { display: none; }
    Screen RunTab#run.-charts ThroughputPanel { display: block; layout: vertical; }
    RunTab MemoryPanel { display: none; height: auto; max-height: 32%; }
    RunTab.-estimated MemoryPanel { display: block; }
    Screen.-short RunTab.-estimated MemoryPanel { display: none; }
    Screen RunTab#run.-estimated.-charts MemoryPanel {
        display: block; height: 1fr; max-height: 100%;
    }
    Screen #run.-estimated ThroughputPanel, Screen RunTab#run.-estimated.-charts ThroughputPanel,
    Screen #run.-estimated RacePanel { display: none; }
    RunTab.-charts ThroughputPanel ChartView { height: 1fr; }
    RunTab.-charts ThroughputPanel _RunRows { height: auto; max-width: 100%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        key(
            "race", "Run the runs on show in pairs of steps, for a verdict free of noise", show=True
        ),
        key("edit", "Move the schedule's blocks by hand", show=True),
        key("export", "The timeline, the chart or the runs", show=True),
        key("details", "An estimate's assumptions and error, or more about a run", show=True),
        key("charts", "Enlarge the throughput or the GPUs' memory, or put it back", show=True),
        key("breakdown", "Stack the last run on a simulation of its own costs", show=True),
        key("back", ""),
    ]

    state = var(RunTabState(), init=False)

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.form = SettingsForm(workspace.profile.settings)
        self.panel = TimelinePanel("The predicted timeline appears here.")
        self.notice = Notice()
        self.figures = FigureRow()
        self.throughput = ThroughputPanel()
        self.memory = MemoryPanel()
        self.verdict = RacePanel()
        self.run: StoredRun | None = None
        self._previews, self._loading = Latest(self), Latest(self)
        self._once_previewed: Callable[[], None] | None = None
        self._plotted_at = self._polled_at = 0.0
        self._drawn_schedule = ""

    def compose(self) -> ComposeResult:
        with Vertical(classes="sidebar"):
            yield self.form
            yield self.button
        with Vertical(classes="main"):
            yield self.notice
            yield self.panel
            yield self.figures
            yield self.memory
            yield self.verdict
            yield self.throughput

    def watch_state(self, old: RunTabState, new: RunTabState) -> None:
        self.notice.show(*new.notice.worded(self.form.state.labelled))
        self.figures.show(new.figures)
        if new.preview is not old.preview:
            self._draw_preview(new)
        self.memory.show(new.estimate)
        self.set_class(new.estimate is not None, "-estimated")
        if new.stacked and new.stacked is not old.stacked:
            step, breakdown = new.stacked
            self.panel.show([step, breakdown.predicted], breakdown_titles(step))
        elif new.run and new.shows_run and not new.stacked:
            if old.stacked or (new.is_running and not old.is_running):
                self.panel.clear(STARTING_RANKS)
            self._stream()
            if not new.is_running and (typical := new.run.typical_timeline):
                self.panel.settle(typical)
            if new.run is not old.run:
                self.set_status(reports.progress_words(new.run, self.workspace.launcher.is_warm))
            if not (new.is_running or new.run.timelines):
                self.panel.clear(f"The run {new.run.status} before its first step ended.")
        is_due = not new.is_running or time.monotonic() - self._plotted_at > _CHART_SECONDS
        if new.earlier is not old.earlier or (is_due and new.run is not old.run):
            self._plotted_at = time.monotonic()
            self.throughput.show(new.runs)
        self.verdict.show(new.verdict)
        self.set_class(new.verdict is not None, "-raced")
        self._share_rows()
        if not new.is_running or not old.is_running:
            self.refresh_bindings()

    def on_resize(self) -> None:
        self._share_rows()

    def _share_rows(self) -> None:
        rows, is_enlarged = self.state.throughput_rows(self.size.height), self.has_class("-charts")
        self.throughput.styles.height = "1fr" if is_enlarged else rows
        self.verdict.styles.max_height = self.state.verdict_rows(self.size.height)
        self.throughput.set_class(not rows, "-no-room")
        self.throughput.set_class(rows < CHART_ROWS and not is_enlarged, "-compact")

    def action_charts(self) -> None:
        super().action_charts()
        self._share_rows()
        self.focus_main()

    def action_back(self) -> None:
        super().action_back()
        self._share_rows()

    @property
    def caption(self) -> str:
        return self.state.caption

    def _draw_preview(self, state: RunTabState) -> None:
        shown = state.preview
        # An estimate cannot be trained, but no field is to blame, so none is marked.
        self.form.mark(None if shown.timeline and not shown.source.can_train else shown.problem)
        # An unreadable form says nothing new about what is locked.
        if shown.timeline or shown.settings.schedule != self._drawn_schedule:
            self.form.annotate(state.locked, automatic_values(shown.settings, shown.timeline))
        self._drawn_schedule = shown.settings.schedule
        if shown.prediction and shown.prediction.source.needs_calibration:
            self.post_message(CalibrationNeeded())
        if state.shows_run:
            return
        if not self.is_busy:
            self.set_status("")
        if shown.timeline and state.is_preview_late:
            self.panel.update([shown.timeline])
        elif shown.timeline:
            self.panel.show([shown.timeline])
        elif self.panel.playback.stack:
            self.panel.dim()
        else:
            self.panel.clear("The predicted timeline appears when the settings work.")

    @property
    def _is_training(self) -> bool:
        return self.run is not None and self.workspace.task is self.run

    def _stream(self) -> None:
        if self.run:
            self.panel.stream(self.run.state.timelines, self.run.live(), live=self._is_training)

    def on_mount(self) -> None:
        self._predict()
        self.call_after_refresh(self.shown)

    def shown(self) -> None:
        if not self.is_busy:
            self._load_earlier_runs()

    def commands(self) -> Iterable[SystemCommand]:
        explanation = "Run, first checking the loss and gradients against one process"
        yield SystemCommand("Run and verify", explanation, partial(self.start, verify=True))

    def profile_changed(self) -> None:
        self.form.show(self.workspace.profile.settings)
        self._predict()

    def calibrated(self) -> None:
        """A run that is on show stays there, and gains its prediction."""

        def predict() -> tuple[Preview, Expectation | None]:
            return preview(before.preview.settings), expectation(run.state.job) if run else None

        def show(result: tuple[Preview, Expectation | None]) -> None:
            if self.state.preview is before.preview and before.preview.prediction:
                self.state = replace(self.state, preview=result[0], is_preview_late=True)
            if self.run is run:
                self.state = replace(self.state, expected=result[1])

        before, run = self.state, self.run
        in_background(self, predict, show)

    def history_caught_up(self) -> None:
        if self.run:
            writer = self.run.writer
            self.state = replace(self.state, run_id=writer.entry_id, warning=writer.warning)
            self.shown()

    def on_form_edited(self) -> None:
        profile = self.workspace.profile
        try:
            settings = without_fixed(self.form.read(profile.settings))
        except InputError as error:
            self.workspace.mark_invalid(self, InputError(self.form.state.labelled(str(error))))
            self.post_message(StatusChanged())
            settings = replace(profile.settings, schedule=self.form.state.texts["schedule"])
            self._on_preview(Preview(settings, problem=error))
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
        self._once_previewed = partial(self._launch, verify)
        self.on_form_edited()  # a schedule's file may have changed since it was read

    def _launch(self, verify: bool) -> None:
        shown = self.state.preview
        if shown.job:
            self._run(shown.job, verify)
        elif shown.prediction and not (shown.source.can_train or shown.settings.emulate):
            offer = attempt(partial(offer_to_emulate, shown.prediction))
            if isinstance(offer, InputError):
                self.state = replace(self.state, refusal=offer)
            else:
                emulate = partial(self._run, offer.job, verify)
                confirm(self.app, offer.question, "Emulate", emulate, is_destructive=False)
        else:
            self.state = replace(self.state, refusal=shown.problem)

    def _run(self, job: Job, verify: bool) -> None:
        run = attempt(partial(StoredRun, job, verify=verify))
        if isinstance(run, InputError):
            self.state = replace(self.state, refusal=run)
        elif self.launch(run, self._poll, frame_seconds(job), has_notice=True):
            self.run = run
            started = replace(self.state, run=run.state, expected=expectation(job), stacked=None)
            self.state = replace(started, is_running=True, shows_run=True, run_id=None, race=None)
            self._load_earlier_runs()

    def _poll(self) -> None:
        """The timeline moves at every frame, and the rest less often."""
        assert self.run is not None
        if self.is_busy and time.monotonic() - self._polled_at < _FIGURE_SECONDS:
            self._stream()
            return
        self._polled_at, run = time.monotonic(), self.run
        state = replace(self.state, run=run.state, is_running=self.is_busy)
        state = replace(state, run_id=run.writer.entry_id, warning=run.writer.warning)
        if self.is_busy:
            self.state = state
        else:
            self._loading.cancel()  # it may have read this run half done
            # `runs` takes the latest run from its own state while it counts as running.
            with_latest = replace(state, is_running=True).runs
            self.state = replace(state, earlier=with_latest)
            if run.state.has_outdated_calibration:
                self.post_message(CalibrationChanged())

    def _load_earlier_runs(self) -> None:
        def load() -> "tuple[list[Throughput], SweepState | None]":
            if len(runs := recent_throughput(source, SHOWN_RUNS)) < 2:
                return runs, None
            from pipetui.sweeps.stored import race_of_runs

            return runs, race_of_runs(runs)

        def loaded(found: "tuple[list[Throughput], SweepState | None]") -> None:
            race = None if self.state.is_running else self.state.race or found[1]
            self.state = replace(self.state, earlier=found[0], race=race)

        source = (self.run.state.job if self.run else self.workspace.profile).settings.source
        self._loading.submit(load, loaded)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        state = self.state
        offered = {
            "breakdown": state.has_finished_steps,
            "race": len(comparable(state.runs)) > 1 and not (self.is_busy or state.estimate),
            "details": bool(state.estimate or state.run),
            "charts": bool(state.estimate or state.runs) or self.has_class("-charts"),
        }
        return offered.get(action, True)

    def action_race(self) -> None:
        from pipetui.sweeps.race import Race
        from pipetui.sweeps.races import can_pair, racers

        def poll() -> None:
            self.state = replace(self.state, race=race.state, is_race_new=True)
            over = f"race {race.state.status}"
            self.set_status("pair {}/{}".format(*race.state.progress) if self.is_busy else over)

        jobs = [run.job for run in comparable(self.state.runs)]
        if not all(can_pair(job.settings, jobs[-1].settings) for job in jobs):
            self.notify(
                "Runs with another P or device sit out: a race takes turns on one set of ranks."
            )
        if len(rivals := racers(jobs)) < 2:
            self.notify("A race needs two different runs: change a setting, and run again.")
            return
        race = Race(rivals, self.workspace.profile.plan.pairs)
        if self.launch(race, poll, _RACE_SECONDS):
            poll()

    def action_breakdown(self) -> None:
        state, playback = self.state, self.panel.playback
        if state.run and state.has_finished_steps:
            step = self.panel.finished_step() if playback.steps else state.run.typical_timeline
            stacked = (step, break_down(step)) if step and not state.stacked else None
            self.state = replace(state, shows_run=True, stacked=stacked)

    def action_details(self) -> None:
        if estimate := self.state.estimate:
            page = estimate_page(estimate, self.palette, Page.text_width(self.app))
            self.app.push_screen(Page("The estimate", page))
        else:
            self.app.push_screen(Page("The run", self.state.details))

    def action_edit(self) -> None:
        from pipetui.tui.run.schedule_editor import edit_schedule

        edit_schedule(self.app, self.workspace)
