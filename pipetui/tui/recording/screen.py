"""A recording or a trace, on a screen of its own."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.reactive import var
from textual.screen import Screen
from textual.widgets import ProgressBar, Static

from pipetui.errors import InputError
from pipetui.render.reports import recording as reports
from pipetui.render.reports.figures import breakdown_figures, breakdown_titles
from pipetui.simulator.calibration import Breakdown, break_down
from pipetui.text import byte_size, printable
from pipetui.timeline.model import Timeline
from pipetui.traces.follow import POLL_SECONDS, Follower, PollResult, diagnosis
from pipetui.tui.background import Latest, attempt
from pipetui.tui.dialogs import Page
from pipetui.tui.keys import key
from pipetui.tui.recording.state import RecordingState
from pipetui.tui.themes import palette_of
from pipetui.tui.widgets.chart import ChartView
from pipetui.tui.widgets.figures import FigureRow
from pipetui.tui.widgets.key_bar import KeyBar
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.widgets.timeline_panel import TimelinePanel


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
        key("next_replica", "Show the next data-parallel pipeline", show=True),
        key("follow", "Keep reading a running job, or stop doing so", show=True),
        key("details", "Where each rank is, and the notes on these files", show=True),
        key("breakdown", "Stack this step on a simulation of its own costs", show=True),
        key("back", "Close this, and go to the tabs", show=True),
    ]
    state = var(RecordingState(), init=False)

    def __init__(self, paths: list[Path], follow: bool = False, *, pipeline: int = 0) -> None:
        """`pipeline` is the index of the data-parallel replica to show first."""
        super().__init__(classes="-no-steps")
        self.set_reactive(RecordingScreen.state, RecordingState(pipeline, follow))
        self.notice = Notice()
        self.panel = TimelinePanel("Reading…")
        self.figures = FigureRow()
        self.chart = ChartView("Steps", reports.NO_STEPS)
        name = printable(str(Path(*paths[0].absolute().parts[-2:])))
        self._title = name + f" and {len(paths) - 1} more" * (len(paths) > 1)
        self._follower = Follower(paths)
        self._reading, self._predicting = Latest(self), Latest(self)
        self._bytes = 0, 0
        self._is_closed = False
        self._name_bar, self._status = Static(Text(self._title), id="name"), Static(id="status")
        self._progress = ProgressBar(show_eta=False)
        self._statuses = Static()
        self._ranks = VerticalScroll(self._statuses, id="ranks", classes="panel")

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

    def watch_state(self, old: RecordingState, new: RecordingState) -> None:
        pipeline, palette = new.pipeline, palette_of(self.app)
        self.notice.show(*new.notice)
        self.set_class(new.is_stuck, "-stuck")
        self._draw_top_bar(new)
        if new.stacked and new.stacked is not old.stacked:
            step, breakdown = new.stacked
            self.panel.show([step, breakdown.predicted], breakdown_titles(step))
        elif not new.stacked:
            is_fresh = old.stacked or new.index != old.index or new.is_following > old.is_following
            if is_fresh or not (pipeline and pipeline.timelines):
                self.panel.clear(new.why_empty)
            if pipeline and pipeline.timelines:
                is_live = new.is_following and not pipeline.is_finished
                self.panel.stream(pipeline.steps, pipeline.unfinished, live=is_live)
        if pipeline and new.is_stuck:
            self._ranks.border_title = Text(diagnosis(pipeline, new.silence))
            self._statuses.update(reports.rank_status_table(pipeline, palette))
        if pipeline:
            self.set_class(len(pipeline.steps) < 2 and not new.is_following, "-no-steps")
            if pipeline.steps and not (old.pipeline and old.pipeline.steps == pipeline.steps):
                self.chart.border_title = f"Steps · ms, {pipeline.steps[-1].source}"
                self.chart.show(reports.step_chart(pipeline))
        self._draw_figures()
        self.refresh_bindings()

    def _draw_top_bar(self, state: RecordingState) -> None:
        loaded = state.polled.loaded
        replica = reports.pipeline_name(loaded, state.index) if loaded and state.pipeline else ""
        name = Text.assemble((f"{replica}  " * bool(replica), "bold"), self._title)
        for bar, words in (
            (self._name_bar, name),
            (self._status, state.status(palette_of(self.app))),
        ):
            if words != bar.content:  # an update lays the screen out again
                bar.update(words)

    def _draw_figures(self) -> None:
        state, step, stack = self.state, self._step, self.panel.playback.stack
        figures = reports.step_figures(state.pipeline, step) if state.pipeline and step else []
        if step and stack and stack[0] is not step:
            figures.insert(0, ("last whole step", str(1 + (step.step or 0))))
        self.figures.show(breakdown_figures(state.stacked[1]) if state.stacked else figures)

    @property
    def _step(self) -> Timeline | None:
        """The step in view, or the last whole one while an unfinished one is."""
        stack, pipeline = self.panel.playback.stack, self.state.pipeline
        if stack and stack[0].now is None:
            return stack[0]
        return pipeline.steps[-1] if pipeline and pipeline.steps else None

    def on_mount(self) -> None:
        self.set_interval(POLL_SECONDS, self._tick)
        self.app.theme_changed_signal.subscribe(
            self, lambda _: self.mutate_reactive(RecordingScreen.state)
        )
        self._read()

    def on_unmount(self) -> None:
        self._is_closed = True

    def _read(self) -> None:
        def note_progress(done: int, total: int) -> None:
            if self._is_closed:
                raise _ClosedError
            self._bytes = done, total

        if not self._reading.is_busy:
            poll = partial(self._follower.poll, note_progress)
            self._reading.submit(lambda: attempt(poll), self._on_poll)

    def _on_poll(self, polled: PollResult | InputError) -> None:
        self._progress.display = False
        self.state = self.state.after_poll(polled)

    def _tick(self) -> None:
        done, total = self._bytes
        if self._progress.display and total:
            self._progress.update(total=total, progress=done)
            self._status.update(Text(f"{byte_size(done)} of {byte_size(total)}", "dim"))
        elif self.state.is_following:
            self._read()
        self._draw_figures()  # the panel's own keys change the step

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        state, step = self.state, self._step
        offered = {
            "next_replica": bool(state.pipelines) and (len(state.pipelines) > 1 or state.index > 0),
            "follow": state.can_follow,
            "details": bool(state.pipeline and state.pipeline.statuses),
            "breakdown": step is not None and not step.is_simulated,
        }
        return offered.get(action, True)

    def action_next_replica(self) -> None:
        self._predicting.cancel()
        index = self.state.index + 1 if self.state.index + 1 < len(self.state.pipelines) else 0
        self.state = replace(self.state, index=index, stacked=None)

    def action_follow(self) -> None:
        self.state = replace(self.state, is_following=not self.state.is_following, stacked=None)
        self.notify(
            "Following the job." if self.state.is_following else "Not following.", timeout=2
        )

    def action_details(self) -> None:
        if pipeline := self.state.pipeline:
            palette = palette_of(self.app)
            opening = Text(diagnosis(pipeline, self.state.silence) + "\n", "bold")
            table = reports.rank_status_table(pipeline, palette)
            closing = (Text(f"\n{printable(note)}", palette.warning) for note in self.state.notes)
            self.app.push_screen(Page("Where each rank is", Group(opening, table, *closing)))

    def action_breakdown(self) -> None:
        if self.state.stacked:
            self.action_back()
        elif step := self._step:
            predict = partial(break_down, step)
            self._predicting.submit(lambda: attempt(predict), partial(self._on_breakdown, step))

    def _on_breakdown(self, step: Timeline, breakdown: Breakdown | InputError) -> None:
        if isinstance(breakdown, InputError):
            self.notify(printable(str(breakdown)), markup=False)
        else:
            self.state = replace(self.state, stacked=(step, breakdown))

    def action_back(self) -> None:
        if self.state.stacked:
            self.state = replace(self.state, stacked=None)
        else:
            self.app.pop_screen()
