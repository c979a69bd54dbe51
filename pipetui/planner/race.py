"""Running a plan for real: its gradients against one process, its speed against 1F1B's."""

from dataclasses import dataclass, replace
from typing import Any

from pipetui.base.errors import SettingError
from pipetui.jobs.job import Job, make_job
from pipetui.planner.export import settings_for
from pipetui.planner.orders.problem import PLAN_NAME
from pipetui.planner.plan import BASELINE, Plan
from pipetui.runs.speedup import Speedup
from pipetui.runs.state import finite
from pipetui.runs.task import Status
from pipetui.schedules import catalog
from pipetui.schedules.schedule import Schedule
from pipetui.sweeps.race import Race
from pipetui.sweeps.results import SweepState

BASELINE_JOB, PLAN_JOB = 0, 1


def race_jobs(plan: Plan) -> tuple[Job, Job]:
    """The baseline's and the plan's. Raises InputError if the built-in model cannot run them."""
    request = plan.request
    units, settings = len(request.units), request.settings
    if units not in (0, settings.units) and not settings.emulate:
        raise SettingError(
            "layer_costs",
            f"The plan places {units} units, but the built-in model has {settings.units}: the "
            f"embedding, {2 * settings.layers} half-blocks and the head. Give a cost for each, "
            "or set emulate.",
        )
    if plan.reordering and not (settings.lengths or settings.emulate):
        raise SettingError(
            "microbatch_costs",
            "The built-in model's microbatches differ only by their lengths. Give "
            "microbatch_lengths in place of microbatch_costs, or set emulate.",
        )
    baseline = replace(settings_for(plan, plan.baseline.costs), split=None)
    if plan.reordering and settings.uneven:
        baseline = baseline.with_sizes(settings.uneven.steps[0])
    even = catalog.build(BASELINE, request.processes, request.microbatches)
    planned = settings_for(plan), _runnable(plan.schedule)
    return make_job(baseline, _runnable(even)), make_job(*planned)


def _runnable(schedule: Schedule) -> Schedule:
    """A shape that torch's own class refuses still runs as an order, under another name."""
    built_in = catalog.SCHEDULE_TYPES.get(schedule.name)
    if built_in and built_in.torch_refuses(schedule.processes, schedule.microbatches):
        return Schedule(f"{PLAN_NAME}-{schedule.name}", schedule.order)
    return schedule


def race_of(plan: Plan) -> Race:
    """Raises InputError if the built-in model cannot run the plan."""
    jobs = race_jobs(plan)
    # Stages that sleep have no model to verify.
    return Race(jobs, plan.request.options.pairs, verify=not jobs[PLAN_JOB].settings.emulate)


@dataclass(frozen=True, eq=False)
class RacedPlan:
    """A plan and its race. The figures wait for the last pair, as peeking would bias them."""

    plan: Plan
    race: SweepState

    @property
    def source(self) -> str:
        return self.plan.request.settings.source

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.race.grid.job(PLAN_JOB).warnings

    @property
    def speedup(self) -> Speedup | None:
        return self.race.rows[PLAN_JOB].speedup if self.race.status is Status.FINISHED else None

    def tokens_per_second(self, job: int) -> float | None:
        if self.race.status is not Status.FINISHED:
            return None
        return self.race.rows[job].summary.tokens_per_second

    def report(self) -> dict[str, Any]:
        speedup, check = self.speedup, self.race.verification
        return {
            "source": self.source,
            "status": self.race.status.value,
            "pairs": len(self.race.rounds.get(PLAN_JOB, ())),
            "tokens_per_second": self.tokens_per_second(PLAN_JOB),
            "baseline_tokens_per_second": self.tokens_per_second(BASELINE_JOB),
            "predicted_speedup": self.plan.gain,
            "speedup": speedup and speedup.ratio,
            "speedup_interval": speedup and [speedup.low, speedup.high],
            "verdict": speedup and speedup.verdict.value,
            "max_gradient_error": finite(check.gradient_error) if check else None,
            "error": self.race.failure or None,
        }
