"""What the Plan tab shows: the latest search, and the race of its plan."""

from dataclasses import dataclass, replace

from pipetui.planner.plan import Plan
from pipetui.planner.race import RacedPlan
from pipetui.planner.task import SearchState
from pipetui.render.reports.plan import race_progress
from pipetui.runs.task import Status
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import PlanOptions
from pipetui.simulator.measured_job import MeasuredJob
from pipetui.sources.source import CostSource
from pipetui.tui.remark import Remark

Inputs = tuple[Settings, PlanOptions, MeasuredJob | None]


def inputs_of(source: CostSource) -> Inputs:
    """All that a search depends on. The Run form's own schedule, v and split are no part of it."""
    settings = replace(
        source.settings, schedule="", virtual_stages=None, group_size=None, split=None, layout=None
    )
    return settings, source.options, source.job


@dataclass(frozen=True, eq=False)
class PlanTabState:
    """All that the tab draws. A remark on the form or the race comes before any on the plan."""

    search: SearchState | None = None
    raced: RacedPlan | None = None
    searched_inputs: Inputs | None = None
    form_inputs: Inputs | None = None
    remark: Remark | None = None

    @property
    def plan(self) -> Plan | None:
        return self.search.plan if self.search else None

    @property
    def is_unfinished(self) -> bool:
        """Whether the plan is only the best so far."""
        return self.search is not None and self.search.status is not Status.FINISHED

    @property
    def is_stale(self) -> bool:
        """Whether the form has changed since the plan was searched for."""
        return self.plan is not None and self.searched_inputs != self.form_inputs

    @property
    def race_on_show(self) -> RacedPlan | None:
        """A race that ended early has nothing to show."""
        raced = self.raced
        return raced if raced and (raced.speedup or not raced.race.status.is_over) else None

    @property
    def status(self) -> str:
        if self.raced:
            race = self.raced.race
            return f"race {race.status}" if race.status.is_over else race_progress(race)
        if not (search := self.search):
            return ""
        if not search.status.is_over:
            return search.activity
        return "search done" if search.status is Status.FINISHED else f"search {search.status}"

    @property
    def notice(self) -> Remark:
        if self.remark:
            return self.remark
        if self.is_stale:
            return Remark("The form has changed since this plan: ^r searches again.")
        if not (self.search and self.plan):
            return Remark()
        request = self.plan.request
        if self.plan.notes or not request.is_held_by_layers:
            return Remark(self.plan.notes, "warning")
        most = request.virtual_stages[-1]
        return Remark(f"The model's layers allow v up to {most}: raise Layers to search further.")
