"""What the Run tab shows: the form's prediction, or the latest run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pipetui.base.errors import InputError
from pipetui.estimates.estimate import Estimate
from pipetui.jobs.prediction import Expectation
from pipetui.jobs.preview import Preview, unused_costs
from pipetui.jobs.shape import fixed_by_schedule
from pipetui.render.reports import run as reports
from pipetui.render.reports.figures import Figures, breakdown_figures
from pipetui.render.reports.prediction import prediction_figures
from pipetui.render.reports.settings import settings_caption
from pipetui.render.timeline.geometry import comfortable_height
from pipetui.runs.state import RunState
from pipetui.runs.task import Status
from pipetui.runs.throughput import Throughput
from pipetui.settings.model import SHAPE, Settings
from pipetui.settings.values import is_schedule_file
from pipetui.simulator.measured_costs import Breakdown
from pipetui.timeline.model import Timeline
from pipetui.tui.remark import Remark

if TYPE_CHECKING:
    from pipetui.sweeps.results import SweepState

SHOWN_RUNS = 4
# Rows taken by the timeline's border, its caption and the figures.
_ROWS_AROUND_LANES = 6
# Rows of the runs' panel with a single run and its border.
_ONE_RUN_ROWS = 3
CHART_ROWS = 9
_MOST_CHART_ROWS = 16
_SPARE_ROWS_FOR_A_CHART = 12


@dataclass(frozen=True, eq=False)
class RunTabState:
    """All that the tab draws."""

    # While a new preview is being simulated, this is still the previous one.
    preview: Preview = Preview(Settings())  # noqa: RUF009 (frozen)
    is_simulating: bool = False
    # Whether the preview came from work in the background, and not straight from a key.
    is_preview_late: bool = False
    refusal: InputError | None = None
    run: RunState | None = None
    is_running: bool = False
    shows_run: bool = False
    expected: Expectation | None = None
    # A step of the run, with its breakdown.
    stacked: tuple[Timeline, Breakdown] | None = None
    # Why the history has not stored the run.
    warning: str = ""
    run_id: int | None = None
    # The history's latest runs, and a race of them.
    earlier: Sequence[Throughput] = ()
    race: "SweepState | None" = None
    is_race_new: bool = False

    def previewed(self, preview: Preview) -> "RunTabState":
        """A new prediction takes the place of a run, unless that is still going."""
        shown = replace(
            self, shows_run=self.is_running, stacked=None, is_preview_late=self.is_simulating
        )
        return replace(shown, preview=preview, is_simulating=False, refusal=None, is_race_new=False)

    @property
    def has_finished_steps(self) -> bool:
        return bool(self.run and self.run.timelines and not self.is_running)

    @property
    def runs(self) -> list[Throughput]:
        """The runs on show. The latest is read from its own state until the history stores it."""
        runs = list(self.earlier)
        if self.run and (self.is_running or not self.run_id or self.warning):
            source = self.run.source
            runs = [
                r for r in runs if r.entry_id != self.run_id and r.job.settings.source == source
            ]
            runs.append(Throughput.of(self.run, self.run_id))
        return [run for run in runs if run.rates][-SHOWN_RUNS:]

    @property
    def estimate(self) -> Estimate | None:
        """The estimate that is on show, if one is."""
        prediction = None if self.shows_run else self.preview.prediction
        return prediction.estimate if prediction else None

    @property
    def verdict(self) -> "SweepState | None":
        """The race, once it has finished. Peeking earlier would bias its verdict."""
        return self.race if self.race and self.race.status is Status.FINISHED else None

    @property
    def _timeline(self) -> Timeline | None:
        run = self.run.typical_timeline if self.run and self.shows_run else None
        return run or self.preview.timeline

    def _spare_rows(self, height: int) -> int:
        """The rows of the tab's height that are left once the timeline has all it needs."""
        lanes = comfortable_height(self._timeline) if self._timeline else 0
        return height - _ROWS_AROUND_LANES - lanes * (2 if self.stacked else 1)

    def verdict_rows(self, height: int) -> int:
        """The verdict's height limit: half the tab while the race is new, then the spare rows."""
        return height // 2 if self.is_race_new else max(_ONE_RUN_ROWS, self._spare_rows(height))

    def throughput_rows(self, height: int) -> int:
        spare, timeline = self._spare_rows(height), self._timeline
        if self.runs and spare >= _SPARE_ROWS_FOR_A_CHART:
            return min(max(CHART_ROWS, height * 3 // 10), _MOST_CHART_ROWS)
        if not self.runs:
            return _ONE_RUN_ROWS if spare >= _ONE_RUN_ROWS else 0
        # The latest run has its row as long as every rank has one too.
        has_room = (
            height - _ROWS_AROUND_LANES - (timeline.processes if timeline else 0) > _ONE_RUN_ROWS
        )
        return max(_ONE_RUN_ROWS, min(spare, _ONE_RUN_ROWS - 1 + len(self.runs))) if has_room else 0

    @property
    def locked(self) -> dict[str, str]:
        """The fields that the schedule or the model overrules, with what they show instead."""
        settings, prediction = self.preview.settings, self.preview.prediction
        source = self.preview.source
        # Emulated stages and an uncalibrated model use the typed costs, so they stay editable.
        is_timed = prediction and prediction.step_seconds and not settings.emulate
        locked = unused_costs(source) if is_timed or not source.can_train else {}
        locked |= fixed_by_schedule(settings)
        if is_schedule_file(settings.schedule) and prediction:
            locked |= {name: f"{getattr(prediction.schedule, name)}, from file" for name in SHAPE}
        return locked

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
        preview = self.preview
        ended = self.run if self.shows_run and not self.is_running else None
        if self.is_simulating:
            return Remark("Simulating…")
        if self.refusal:
            return Remark.error(f"Cannot run. {self.refusal}")
        if ended and ended.failure:
            return Remark(f"{ended.failure} Press i for the log.", "error")
        if estimate := self.estimate:
            return Remark([estimate.misfit_words, *estimate.costs.notes], "warning")
        if (race := self.race) and race.status.is_over and not self.verdict:
            return Remark(f"The race {race.status}. {race.failure}", "warning")
        if self.run and self.shows_run and not preview.source.can_train:
            return Remark([self.warning, *self.run.job.warnings], "warning")
        if not preview.job:
            if preview.timeline:
                return Remark(f"Can be simulated but not run. {preview.problem}", "warning")
            if is_schedule_file(preview.settings.schedule) and "deadlock:" in str(preview.problem):
                return Remark.error(f"This order deadlocks, and e draws it. {preview.problem}")
            return Remark.error(preview.problem)
        if not ended:
            notes = preview.prediction.costs.notes if preview.prediction else ()
            return Remark(list(dict.fromkeys([*notes, *preview.job.warnings])), "warning")
        if self.warning or ended.job.warnings:
            return Remark([self.warning, *ended.job.warnings], "warning")
        verified = reports.run_details(ended)[-1:] if ended.verification else []
        return Remark([*verified, reports.reliability_note(ended, self.expected)])

    @property
    def details(self) -> str:
        """More about the latest run, or what its ranks printed if it failed."""
        if not self.run:
            return "After a run, its details appear here, or its log if it fails."
        parts = (self.run.failure, self.run.log, *reports.run_details(self.run, self.expected))
        return "\n\n".join(filter(None, parts))

    @property
    def caption(self) -> str:
        if self.run and self.shows_run:
            return settings_caption(self.run.job.settings, is_run=True)
        return settings_caption(self.preview.settings)
