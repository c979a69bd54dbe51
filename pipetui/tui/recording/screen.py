"""A recording or a trace, on a screen of its own."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.reactive import var
from textual.screen import Screen
from textual.widgets import ProgressBar, Static

from pipetui.base.errors import InputError
from pipetui.base.text import byte_size, printable
from pipetui.render.job_map import Place
from pipetui.render.reports import findings
from pipetui.render.reports import recording as reports
from pipetui.render.reports.figures import breakdown_figures, breakdown_titles
from pipetui.simulator.measured_costs import Breakdown, break_down
from pipetui.timeline.model import Timeline
from pipetui.traces.follow import POLL_SECONDS, Follower, PollResult, diagnosis
from pipetui.tui.background import Latest, attempt
from pipetui.tui.dialogs import Page
from pipetui.tui.exporting import ask_to_export, on_screen
from pipetui.tui.keys import key
from pipetui.tui.messages import PlanRequested
from pipetui.tui.recording.job_map import MapDialog
from pipetui.tui.recording.state import RecordingState
from pipetui.tui.themes import palette_of
from pipetui.tui.widgets.chart import ChartView
from pipetui.tui.widgets.figures import FigureRow
from pipetui.tui.widgets.key_bar import KeyBar
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.widgets.timeline_panel import TimelinePanel


class _ClosedError(InputError):
    """The screen was left while its files were being read."""


def _place(step: Timeline) -> tuple[object, object]:
    return step.step, step.passes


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
    RecordingScreen #findings { display: none; height: auto; max-height: 35%; padding: 0 1; }
    RecordingScreen.-findings #findings { display: block; }
    RecordingScreen.-no-steps ChartView { display: none; }
    """
    AUTO_FOCUS = "TimelinePanel"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("job_map", "See every rank of the job at once, and open one", show=True),
        key("next_replica", "Show the next data-parallel pipeline", show=True),
        key("slow_step", "Go to the slowest step, and then to the next slow one", show=True),
        key("follow", "Keep reading a running job, or stop doing so", show=True),
        key("details", "Every finding, the time between steps, and where each rank is", show=True),
        key("breakdown", "Stack this step on a simulation of its own costs", show=True),
        key("export", "The timeline or the chart"),
        key("back", "Close this, and go to the tabs", show=True),
    ]
    state = var(RecordingState(), init=False)

    def __init__(
        self, paths: list[Path], follow: bool = False, *, pipeline: int | None = None
    ) -> None:
        """Open these files on the replica with the index `pipeline`, or else the slowest."""
        super().__init__(classes="-no-steps")
        self.set_reactive(RecordingScreen.state, RecordingState(pipeline, follow))
        self.notice = Notice()
        self.panel = TimelinePanel("Reading…")
        self.figures = FigureRow()
        self.chart = ChartView("Steps", reports.NO_STEPS)
        name = printable(str(Path(*paths[0].absolute().parts[-2:])))
        self._title = f"{name} and {len(paths) - 1} more" if len(paths) > 1 else name
        self._follower = Follower(paths)
        self._reading, self._predicting = Latest(self), Latest(self)
        self._bytes = 0, 0
        self._is_closed = False
        self._name_bar, self._status = Static(Text(self._title), id="name"), Static(id="status")
        self._progress = ProgressBar(show_eta=False)
        self._findings = Static(id="findings", classes="panel")
        self._charted: object = None
        self._statuses = Static()
        self._ranks = VerticalScroll(self._statuses, id="ranks", classes="panel")

    def compose(self) -> ComposeResult:
        with Horizontal(id="top-bar"):
            yield Static("pipetui", id="brand")
            yield self._name_bar
            yield self._status
        yield self._progress
        yield self.notice
        yield self._findings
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
        self.panel.job = new.polled.loaded
        if new.stacked and new.stacked is not old.stacked:
            step, breakdown = new.stacked
            self.panel.show([step, breakdown.predicted], breakdown_titles(step))
        elif not new.stacked:
            starts_following = new.is_following and not old.is_following
            is_fresh = old.stacked or new.index != old.index or starts_following
            if is_fresh or not (pipeline and pipeline.timelines):
                self.panel.clear(new.empty_message)
            if pipeline and pipeline.timelines:
                is_live = new.is_following and not pipeline.is_finished
                self.panel.stream(pipeline.steps, pipeline.unfinished, live=is_live)
                if (is_fresh or not old.pipeline) and (first := new.step_to_open_on):
                    self.panel.go_to_step(first)
        if pipeline and new.is_stuck:
            self._ranks.border_title = Text(diagnosis(pipeline, new.silence))
            self._statuses.update(reports.rank_status_table(pipeline, palette))
        if pipeline:
            self.set_class(len(new.analysis.points) < 2 and not new.is_following, "-no-steps")
        self.set_class(bool(new.analysis.steps) and not (new.stacked or new.is_stuck), "-findings")
        if new.analysis is not old.analysis or new is old:  # the same state after a theme change
            self._draw_findings()
        self._draw_figures()
        self.refresh_bindings()

    def _draw_findings(self) -> None:
        analysis, is_short = self.state.analysis, self.has_class("-short")
        if is_short:
            most = 2
        elif self.has_class("-medium"):
            most = 3
        else:
            most = 5
        more = len(analysis.findings[most:])
        self._findings.border_title = findings.title(analysis)
        if more:
            hint = f"i: {more} more"
        else:
            hint = "i: what to try" if is_short and analysis.findings else ""
        self._findings.border_subtitle = hint
        palette = palette_of(self.app)
        self._findings.update(
            findings.findings_table(analysis, palette, most, with_advice=not is_short)
        )

    def _draw_chart(self, step: Timeline) -> None:
        analysis, shown = self.state.analysis, step.number
        if self._charted != (analysis, shown):
            self._charted = analysis, shown
            self.chart.show(reports.step_chart(analysis, shown), f"Steps · ms, {step.source}")

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw_findings)

    def _draw_top_bar(self, state: RecordingState) -> None:
        loaded = state.polled.loaded
        replica = reports.pipeline_name(loaded, state.index) if loaded and state.pipeline else ""
        name = Text.assemble((f"{replica}  " if replica else "", "bold"), self._title)
        for bar, words in (
            (self._name_bar, name),
            (self._status, state.status(palette_of(self.app))),
        ):
            if words != bar.content:  # an update lays the screen out again
                bar.update(words)

    def _draw_figures(self) -> None:
        state, step, stack = self.state, self._step, self.panel.playback.stack
        figures = []
        if (loaded := state.polled.loaded) and state.pipeline and step:
            figures = reports.step_figures(loaded, state.index, step)
            self._draw_chart(step)
        if step and stack and stack[0] is not step:
            figures.insert(0, ("last whole step", str(step.number)))
        self.figures.show(breakdown_figures(state.stacked[1]) if state.stacked else figures)

    @property
    def _step(self) -> Timeline | None:
        """The step in view or, while an unfinished step is, the last finished one."""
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
            "job_map": sum(map(len, state.analysis.gains)) > 1,
            "follow": state.can_follow,
            "slow_step": bool(state.slow_steps),
            "details": bool(state.pipeline and (state.pipeline.statuses or state.analysis.steps)),
            "breakdown": step is not None and not step.is_simulated,
        }
        return offered.get(action, True)

    def action_next_replica(self) -> None:
        index = self.state.index + 1
        self._show_replica(index if index < len(self.state.pipelines) else 0)

    def _show_replica(self, index: int) -> None:
        """Show a replica, at the step in view if the replica has that step."""
        self._predicting.cancel()
        place = self._step and _place(self._step)
        self.state = replace(self.state, chosen=index, stacked=None)
        same = (each for each in self.state.pipelines[index].steps if _place(each) == place)
        if not self.state.is_following and (step := next(same, None)):
            self.panel.go_to_step(step)

    def action_job_map(self) -> None:
        gains = self.state.analysis.gains

        def open_rank(place: Place | None) -> None:
            # A job that is followed may have started again meanwhile.
            there = [each.ranks for each in self.state.pipelines]
            if place and (ranks := list(gains)[place.replica]) in there:
                self._show_replica(there.index(ranks))
                if (step := self._step) and (lane := step.lanes[place.rank]):
                    self.panel.place_cursor(place.rank, lane.starts[0])

        self.app.push_screen(MapDialog(gains), open_rank)

    def action_slow_step(self) -> None:
        if slow := self.state.slow_steps:
            places = [_place(step) for _, step in slow]
            shown = _place(self._step) if self._step else None
            following = (places.index(shown) + 1) % len(slow) if shown in places else 0
            index, step = slow[following]
            self.state = replace(self.state, chosen=index, stacked=None)
            self.panel.go_to_step(step)

    def on_plan_requested(self, message: PlanRequested) -> None:
        if loaded := self.state.polled.loaded:
            chosen = self.state.chosen
            message.measured = loaded.measured(
                loaded.first_to_plan_for if chosen is None else chosen
            )

    def action_export(self) -> None:
        ask_to_export(self.app, on_screen(self, f"From {self._title}."))

    def action_follow(self) -> None:
        self.state = replace(self.state, is_following=not self.state.is_following, stacked=None)
        self.notify(
            "Following the job." if self.state.is_following else "Not following.", timeout=2
        )

    def action_details(self) -> None:
        if pipeline := self.state.pipeline:
            state, palette = self.state, palette_of(self.app)
            page = reports.details(state.analysis, pipeline, state.silence, state.notes, palette)
            self.app.push_screen(Page("Where the time goes, and where each rank is", page))

    def action_breakdown(self) -> None:
        if self.state.stacked:
            self.action_back()
        elif step := self._step:
            predict = partial(break_down, step)
            self._predicting.submit(lambda: attempt(predict), partial(self._on_breakdown, step))

    def _on_breakdown(self, step: Timeline, breakdown: Breakdown | InputError) -> None:
        if isinstance(breakdown, InputError):
            self.notify(str(breakdown))
        else:
            self.state = replace(self.state, stacked=(step, breakdown))

    def action_back(self) -> None:
        if self.state.stacked:
            self.state = replace(self.state, stacked=None)
        else:
            self.app.pop_screen()
