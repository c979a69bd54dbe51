"""A recording or a trace, on a screen of its own."""

from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.screen import Screen
from textual.widgets import ProgressBar, Static

from pipetui.errors import InputError
from pipetui.render.reports import recording as recordings
from pipetui.render.reports.figures import breakdown_figures
from pipetui.render.timeline.picture import heading
from pipetui.simulator.calibration import Breakdown, break_down
from pipetui.text import byte_size, counted, printable
from pipetui.timeline.model import PREDICTED, Timeline
from pipetui.traces.follow import POLL_SECONDS, Follower, PollResult, diagnosis, is_stuck
from pipetui.traces.loaded import RECORDING, Pipeline, no_such_pipeline
from pipetui.tui.background import Latest
from pipetui.tui.dialogs import Page
from pipetui.tui.themes import palette_of
from pipetui.tui.widgets.chart import ChartView
from pipetui.tui.widgets.figures import FigureRow
from pipetui.tui.widgets.key_bar import KeyBar
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.widgets.timeline_panel import TimelinePanel

_WAITING = "Waiting for the job: its timeline appears here when it writes."


class _ClosedError(InputError):
    """The screen was left while its files were being read."""


class RecordingScreen(Screen[None]):
    SCOPED_CSS = False
    DEFAULT_CSS = """
    RecordingScreen #name { width: 1fr; text-wrap: nowrap; text-overflow: ellipsis; }
    RecordingScreen #top-bar #status { width: auto; }
    RecordingScreen ProgressBar { width: 1fr; height: 1; margin: 1 2; }
    RecordingScreen ProgressBar Bar { width: 1fr; }
    RecordingScreen ChartView { height: 30%; min-height: 9; max-height: 16; }
    RecordingScreen #ranks { display: none; height: auto; max-height: 35%; padding: 0 1; }
    RecordingScreen.-stuck #ranks { display: block; border-title-color: $warning; }
    RecordingScreen.-stuck ChartView, RecordingScreen.-short ChartView { display: none; }
    RecordingScreen.-no-steps ChartView { display: none; }
    """
    AUTO_FOCUS = "TimelinePanel"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "next_pipeline", "Replica", tooltip="Show the next data-parallel pipeline"),
        Binding("f", "follow", "Follow", tooltip="Keep reading a running job, or stop doing so"),
        Binding("w", "where", "Ranks", tooltip="Where each rank is, and the notes on these files"),
        Binding(
            "p",
            "against_prediction",
            "vs predicted",
            tooltip="Stack this step on its prediction, and see where its time went",
        ),
        Binding("escape", "back", "Back", tooltip="Close this, and go to the tabs"),
    ]

    def __init__(self, paths: list[Path], follow: bool = False, *, pipeline: int = 0) -> None:
        """`pipeline` is the index of the data-parallel replica to show first."""
        super().__init__(classes="-no-steps")
        self.is_following = follow
        self.index = pipeline
        self.polled = PollResult(None)
        self.notice = Notice()
        self.panel = TimelinePanel("Reading…")
        self.figures = FigureRow()
        self.chart = ChartView("Steps", recordings.NO_STEPS)
        name = printable(str(Path(*paths[0].absolute().parts[-2:])))
        self._title = name + f" and {len(paths) - 1} more" * (len(paths) > 1)
        self._follower = Follower(paths)
        self._reading, self._predicting = Latest(self), Latest(self)
        self._bytes = 0, 0
        self._is_closed = False
        self._is_stacked = False
        self._error = ""
        self._words = Text(), Text()
        self._plotted: tuple[Timeline, ...] = ()
        self._listed: tuple[object, ...] = ()
        self._figured: tuple[Timeline | None, bool] | None = None
        self._name_bar, self._status = Static(id="name"), Static(id="status")
        self._progress = ProgressBar(show_eta=False)
        self._standings = Static()
        self._ranks = VerticalScroll(self._standings, id="ranks", classes="panel")

    def compose(self) -> ComposeResult:
        with Horizontal(id="top-bar"):
            yield Static("pipetui", id="brand")
            yield self._name_bar
            yield self._status
        yield self._progress
        yield self.notice
        yield self.panel
        yield self.figures
        yield self._ranks
        yield self.chart
        yield KeyBar()

    def on_mount(self) -> None:
        self.set_interval(POLL_SECONDS, self._tick)
        self.app.theme_changed_signal.subscribe(self, lambda _: self._show())
        self._read()
        self._show()

    def on_unmount(self) -> None:
        self._is_closed = True

    @property
    def pipeline(self) -> Pipeline | None:
        pipelines = self.polled.loaded.pipelines if self.polled.loaded else ()
        return pipelines[self.index] if self.index < len(pipelines) else None

    def _read(self) -> None:
        def note_progress(done: int, total: int) -> None:
            if self._is_closed:
                raise _ClosedError
            self._bytes = done, total

        def poll() -> PollResult | InputError:
            try:
                return self._follower.poll(note_progress)
            except InputError as error:
                return error

        if not self._reading.is_busy:
            self._reading.submit(poll, self._heard)

    def _heard(self, polled: PollResult | InputError) -> None:
        self._progress.display = False
        had = self._capabilities
        if isinstance(polled, InputError):
            self._error, self.is_following = str(polled), False
        else:
            self._error, self.polled = "", polled
            if polled.loaded and polled.loaded.kind != RECORDING:
                self.is_following = False
        self._show()
        if had != self._capabilities:
            self.refresh_bindings()

    def _tick(self) -> None:
        if self._progress.display:
            done, total = self._bytes
            self._progress.update(total=total or None, progress=done)
            self._show_words()
        elif self.is_following:
            self._read()
        self._show_step()  # the panel's own keys change the step

    def _show(self) -> None:
        pipeline, loaded = self.pipeline, self.polled.loaded
        self._show_words()
        if not pipeline:
            missing_reason = (
                no_such_pipeline(loaded, self.index) if loaded else self.polled.missing_reason
            )
            if words := self._error or missing_reason:
                self.panel.clear(printable(f"{words}\n{_WAITING}" if self.is_following else words))
            self.remove_class("-stuck")
            self._is_stacked = False
            self.notice.say()
            self.figures.show([])
            return
        if not pipeline.timelines:
            self.panel.clear("The timeline appears with the job's first action.")
        elif not self._is_stacked:
            is_live = self.is_following and not pipeline.is_finished
            self.panel.stream(pipeline.steps, pipeline.unfinished, live=is_live)
        self._show_standings(pipeline)
        self.set_class(len(pipeline.steps) < 2 and not self.is_following, "-no-steps")
        if pipeline.steps and pipeline.steps != self._plotted:
            self._plotted = pipeline.steps
            self.chart.border_title = f"Steps · ms, {pipeline.steps[-1].source}"
            self.chart.show(recordings.step_chart(pipeline))
        self._show_step()

    def _show_words(self) -> None:
        palette, loaded, pipeline = palette_of(self.app), self.polled.loaded, self.pipeline
        name, status = Text(self._title), Text(style=palette.muted)
        if self._progress.display and self._bytes[1]:
            status.append(f"{byte_size(self._bytes[0])} of {byte_size(self._bytes[1])}")
        elif loaded and pipeline:
            if replica := recordings.pipeline_name(loaded, self.index):
                name = Text.assemble((f"{replica}  ", "bold"), name)
            status.append(f"{loaded.kind} · {counted(pipeline.step_count, 'step')}")
            if pipeline.has_failed:
                status.append("  ✗ failed", palette.bad)
            elif is_stuck(pipeline, self.polled.silences[self.index]):
                status.append("  ! silent", palette.warning)
            elif not pipeline.is_finished:
                words = "  ● following" if self.is_following else "  running: f follows it"
                status.append(words, palette.good)
        if (name, status) != self._words:
            self._words = name, status
            self._name_bar.update(name)
            self._status.update(status)

    def _show_standings(self, pipeline: Pipeline) -> None:
        silence, palette = self.polled.silences[self.index], palette_of(self.app)
        self.set_class(is_stuck(pipeline, silence), "-stuck")
        listed = pipeline.statuses, diagnosis(pipeline, silence), palette
        if self.has_class("-stuck") and listed != self._listed:
            self._listed = listed
            self._ranks.border_title = Text(listed[1])
            self._standings.update(recordings.rank_status_table(pipeline, palette))

    @property
    def _step(self) -> Timeline | None:
        """The step in view, or the last whole one while an unfinished one is."""
        stack, pipeline = self.panel.playback.stack, self.pipeline
        if stack and stack[0].now is None:
            return stack[0]
        return pipeline.steps[-1] if pipeline and pipeline.steps else None

    def _notes(self) -> list[str]:
        """About the files. The panel shows a step's own."""
        loaded, pipeline = self.polled.loaded, self.pipeline
        # A running job's file often ends in the middle of a line.
        notes = list(loaded.notes) if loaded and not self.is_following else []
        if pipeline and pipeline.step_count > len(pipeline.steps) and not self.is_following:
            notes.append(f"Only the last {counted(len(pipeline.steps), 'step')} can be viewed.")
        return notes

    def _show_step(self) -> None:
        if not (pipeline := self.pipeline):
            return
        if self._error:
            self.notice.say(self._error, "error")
        else:
            self.notice.say(self._notes(), "warning")
        step, stack = self._step, self.panel.playback.stack
        is_earlier = bool(stack) and stack[0] is not step
        if not self._is_stacked and (step, is_earlier) != self._figured:
            self._figured = step, is_earlier
            figures = recordings.step_figures(pipeline, step) if step else []
            if step and is_earlier:
                figures.insert(0, ("last whole step", str(1 + (step.step or 0))))
            self.figures.show(figures)

    def _start_view_over(self) -> None:
        self._predicting.cancel()
        self._is_stacked, self._figured, self._plotted = False, None, ()
        self.figures.show([])
        self.panel.clear()
        self._show()

    @property
    def _capabilities(self) -> dict[str, bool]:
        loaded, step = self.polled.loaded, self._step
        return {
            "next_pipeline": loaded is not None and (len(loaded.pipelines) > 1 or self.index > 0),
            "follow": loaded is None or loaded.kind == RECORDING,
            "where": self.pipeline is not None and bool(self.pipeline.statuses),
            "against_prediction": step is not None and step.source != PREDICTED,
        }

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self._capabilities.get(action, True)

    def action_next_pipeline(self) -> None:
        if loaded := self.polled.loaded:
            self.index = self.index + 1 if self.index + 1 < len(loaded.pipelines) else 0
            self._start_view_over()
            self.refresh_bindings()

    def action_follow(self) -> None:
        self.is_following = not self.is_following
        self.notify("Following the job." if self.is_following else "Not following.", timeout=2)
        if self.is_following:
            self._start_view_over()
        else:
            self._show()

    def action_where(self) -> None:
        if (pipeline := self.pipeline) and self.polled.loaded:
            palette = palette_of(self.app)
            opening = Text(diagnosis(pipeline, self.polled.silences[self.index]) + "\n", "bold")
            notes = dict.fromkeys([*self.polled.loaded.notes, *self._notes()])
            table = recordings.rank_status_table(pipeline, palette)
            closing = (Text(f"\n{printable(note)}", palette.warning) for note in notes)
            self.app.push_screen(Page("Where each rank is", Group(opening, table, *closing)))

    def action_against_prediction(self) -> None:
        def predict(step: Timeline) -> Breakdown | InputError:
            try:
                return break_down(step)
            except InputError as error:
                return error

        if self._is_stacked:
            self._start_view_over()
        elif step := self._step:
            self._predicting.submit(partial(predict, step), partial(self._stack, step))

    def _stack(self, step: Timeline, breakdown: Breakdown | InputError) -> None:
        if isinstance(breakdown, InputError):
            self.notify(printable(str(breakdown)), markup=False)
            return
        self._is_stacked = True
        titles = heading(step), "Predicted from that step's own costs, with free hand-offs"
        self.panel.show([step, breakdown.predicted], titles)
        self.figures.show(breakdown_figures(breakdown))

    def action_back(self) -> None:
        if self._is_stacked:
            self._start_view_over()
        else:
            self.app.pop_screen()
