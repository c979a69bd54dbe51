"""What the Run tab shows: the form's prediction, or the latest run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipetui.history.store import Throughput
from pipetui.render.reports import run as reports
from pipetui.render.reports.figures import Figures, breakdown_figures
from pipetui.render.reports.prediction import prediction_figures
from pipetui.runs.state import RunState
from pipetui.settings.kinds import is_schedule_file
from pipetui.settings.model import Settings
from pipetui.settings.prediction import Expectation
from pipetui.settings.preview import Preview, unused_costs
from pipetui.simulator.calibration import Breakdown
from pipetui.timeline.model import Timeline
from pipetui.tui.remark import Remark

_MANY_RANKS = 12


@dataclass(frozen=True, eq=False)
class RunTabState:
    """While the form `is_simulating`, `preview` is of its earlier settings.

    `stacked` is a step of the run with its breakdown. `warning` is about storing the run.
    """

    preview: Preview = Preview(Settings())  # noqa: RUF009 (frozen)
    is_simulating: bool = False
    was_refused: bool = False
    run: RunState | None = None
    is_running: bool = False
    shows_run: bool = False
    expected: Expectation | None = None
    stacked: tuple[Timeline, Breakdown] | None = None
    warning: str = ""
    earlier: Sequence[Throughput] = ()

    def previewed(self, preview: Preview) -> "RunTabState":
        """A new prediction takes the place of a run, unless that is still going."""
        shown = replace(self, shows_run=self.is_running, stacked=None)
        return replace(shown, preview=preview, is_simulating=False, was_refused=False)

    @property
    def has_finished_steps(self) -> bool:
        return bool(self.run and self.run.timelines and not self.is_running)

    @property
    def has_many_ranks(self) -> bool:
        """Their lanes then take the plot's room."""
        return (timeline := self.preview.timeline) is not None and timeline.processes > _MANY_RANKS

    @property
    def fixed_by_file(self) -> dict[str, int] | None:
        """The fields that a schedule's file overrules. None while the file cannot be read."""
        if not is_schedule_file(self.preview.settings.schedule):
            return {}
        if not (timeline := self.preview.timeline):
            return None
        return {
            "processes": timeline.processes,
            "microbatches": timeline.microbatches,
            "virtual_stages": max(len(lane.stages) for lane in timeline.lanes),
        }

    @property
    def unused_costs(self) -> dict[str, str]:
        """Emulated stages sleep the typed costs, and an uncalibrated model's ticks are those."""
        prediction, settings = self.preview.prediction, self.preview.settings
        is_timed = prediction and prediction.step_seconds and not settings.emulate
        return unused_costs(settings.costs_from) if is_timed else {}

    @property
    def figures(self) -> Figures:
        if self.stacked:
            return breakdown_figures(self.stacked[1])
        if self.run and self.shows_run:
            figures = reports.run_figures(self.run, self.expected)
            return [*figures, reports.progress_figure(self.run)]
        prediction, of_run = self.preview.prediction, self.preview.of_run
        return prediction_figures(prediction, of_run) if prediction else []

    @property
    def notice(self) -> Remark:
        preview, ended = self.preview, self.run if self.shows_run and not self.is_running else None
        if self.is_simulating:
            return Remark("Simulating…")
        if self.was_refused:
            return Remark.error(f"Cannot run. {preview.problem}")
        if ended and ended.failure:
            return Remark(f"{ended.failure} Press g for the log.", "error")
        if not preview.job:
            if preview.timeline:
                return Remark(f"Can be simulated but not run. {preview.problem}", "warning")
            return Remark.error(preview.problem)
        if not ended:
            caveats = preview.prediction.workload.notes if preview.prediction else ()
            return Remark(list(dict.fromkeys([*caveats, *preview.job.warnings])), "warning")
        if self.warning or ended.job.warnings:
            return Remark([self.warning, *ended.job.warnings], "warning")
        verified = reports.run_details(ended)[-1:] if ended.verification else []
        return Remark([*verified, reports.drift_note(ended, self.expected)])

    @property
    def log(self) -> str:
        parts = (self.run.failure, self.run.log) if self.run else ()
        return (
            "\n\n".join(filter(None, parts)) or "No run has failed. A failure's log appears here."
        )
