"""What the recording screen shows: one pipeline of a job, as its files last read."""

from dataclasses import dataclass, replace

from rich.text import Text

from pipetui.base.errors import InputError
from pipetui.base.text import counted, printable
from pipetui.render.palette import Palette
from pipetui.simulator.measured_costs import Breakdown
from pipetui.timeline.model import Timeline
from pipetui.traces.findings.analysis import Analysis
from pipetui.traces.findings.digest import period_of
from pipetui.traces.follow import PollResult, is_stuck
from pipetui.traces.loaded import RECORDING, Pipeline, no_such_pipeline
from pipetui.tui.remark import Remark

_NO_ANALYSIS = Analysis()
_WAITING = "Waiting for the job: its timeline appears here when it writes."


@dataclass(frozen=True, eq=False)
class RecordingState:
    """The job as it was last read, and which part of it is on show.

    `chosen` is the index of a data-parallel replica. `stacked` is a step with its breakdown.
    """

    chosen: int | None = None
    is_following: bool = False
    polled: PollResult = PollResult(None)  # noqa: RUF009 (a tuple)
    error: str = ""
    stacked: tuple[Timeline, Breakdown] | None = None

    def after_poll(self, polled: PollResult | InputError) -> "RecordingState":
        if isinstance(polled, InputError):
            return replace(self, error=str(polled), is_following=False)
        state = replace(self, polled=polled, error="")
        stacked = self.stacked if state.pipeline else None
        return replace(state, is_following=self.is_following and state.can_follow, stacked=stacked)

    @property
    def index(self) -> int:
        """The index of the replica on show, which is the slowest until one is chosen."""
        if self.chosen is not None:
            return self.chosen
        loaded = self.polled.loaded
        return loaded.first_to_show if loaded else 0

    @property
    def analysis(self) -> Analysis:
        return self.polled.loaded.analysis if self.polled.loaded else _NO_ANALYSIS

    @property
    def slow_steps(self) -> list[tuple[int, Timeline]]:
        """The slow steps that can be viewed, each with the pipeline that began it."""
        found = []
        for finding in (each for each in self.analysis.findings if each.steps):
            blamed = set(finding.ranks)
            owners = (i for i, each in enumerate(self.pipelines) if each.has_any_of(blamed))
            index = next(owners, min(self.index, len(self.pipelines) - 1))
            # Passes of a step share its number, so sorting keeps the longest pass.
            steps = {s.number: s for s in sorted(self.pipelines[index].steps, key=period_of)}
            found += [(index, steps[number]) for number in finding.steps if number in steps]
        return found

    @property
    def pipelines(self) -> tuple[Pipeline, ...]:
        return self.polled.loaded.pipelines if self.polled.loaded else ()

    @property
    def pipeline(self) -> Pipeline | None:
        return self.pipelines[self.index] if self.index < len(self.pipelines) else None

    @property
    def step_to_open_on(self) -> Timeline | None:
        """The last training step, where the job's last step only evaluated."""
        pipeline = self.pipeline
        if not pipeline or pipeline.unfinished or (self.is_following and not pipeline.is_finished):
            return None
        return pipeline.latest if pipeline.steps and pipeline.steps[-1].is_forward_only else None

    @property
    def silence(self) -> float:
        return self.polled.silences[self.index]

    @property
    def is_stuck(self) -> bool:
        return self.pipeline is not None and is_stuck(self.pipeline, self.silence)

    @property
    def can_follow(self) -> bool:
        return self.polled.loaded is None or self.polled.loaded.kind == RECORDING

    @property
    def empty_message(self) -> str:
        if self.pipeline:
            return "The timeline appears with the job's first action."
        loaded = self.polled.loaded
        missing = no_such_pipeline(loaded, self.index) if loaded else self.polled.missing_reason
        if not (words := self.error or missing):
            return "Reading…"
        return printable(f"{words}\n{_WAITING}" if self.is_following else words)

    @property
    def notes(self) -> list[str]:
        """Notes about the files. The panel shows a step's own notes."""
        loaded, pipeline = self.polled.loaded, self.pipeline
        notes = loaded.all_notes if loaded else []
        if pipeline and pipeline.step_count > len(pipeline.steps):
            notes.append(
                "Only the latest steps and the slow ones are here: --step prints any other."
            )
        return notes

    @property
    def notice(self) -> Remark:
        # A running job's file often ends in the middle of a line.
        if not (self.pipeline and (loaded := self.polled.loaded)) or self.is_following:
            return Remark()
        return Remark(self.error, "error") if self.error else Remark(loaded.all_notes, "warning")

    def status(self, palette: Palette) -> Text:
        loaded, pipeline, status = self.polled.loaded, self.pipeline, Text(style=palette.muted)
        if loaded and pipeline:
            status.append(f"{loaded.kind} · {counted(pipeline.step_count, 'step')}")
            if pipeline.has_failed:
                status.append("  ✗ failed", palette.bad)
            elif self.is_stuck:
                status.append("  ! silent", palette.warning)
            elif not pipeline.is_finished:
                words = "  ● following" if self.is_following else "  running: F follows it"
                status.append(words, palette.good)
        return status
