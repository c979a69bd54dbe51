"""Running a plan for real: its gradients against one process, its speed against 1F1B's."""

import math
import threading
from dataclasses import dataclass, replace
from typing import Any

from pipetui.errors import SettingError
from pipetui.planner.export import settings_for
from pipetui.planner.orders.problem import PLAN_NAME
from pipetui.planner.plan import BASELINE, Plan
from pipetui.runs.failures import RunFailedError, StoppedError
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.launcher.ranks import VERIFY_TOLERANCE, Verification
from pipetui.runs.pairing import Measurement, Pairing, measure_paired
from pipetui.runs.speedup import Speedup
from pipetui.runs.state import Status, summarise
from pipetui.schedules import catalog
from pipetui.schedules.schedule import Schedule
from pipetui.settings.jobs import Job, make_job
from pipetui.timeline.model import EMULATED, MEASURED

BASELINE_JOB, PLAN_JOB = 0, 1


def race_jobs(plan: Plan) -> tuple[Job, Job]:
    """The baseline's and the plan's. Raises InputError if the built-in model cannot run them."""
    request = plan.request
    units, settings = len(request.workload.units), request.settings
    if units not in (0, settings.units) and not settings.emulate:
        raise SettingError(
            "layer_costs",
            f"The plan places {units} units, but the built-in model has {settings.units}: the "
            f"embedding, {2 * settings.layers} half-blocks and the head. Give a cost for each, "
            "or set emulate.",
        )
    even = catalog.build(BASELINE, request.processes, request.microbatches)
    baseline = replace(settings_for(plan, plan.baseline.costs), split=None)
    return make_job(baseline, _runnable(even)), make_job(
        settings_for(plan), _runnable(plan.schedule)
    )


def _runnable(schedule: Schedule) -> Schedule:
    """A shape that torch's own class refuses still runs as an order, under another name."""
    rule = built_in.torch_rule if (built_in := catalog.SCHEDULE_TYPES.get(schedule.name)) else None
    if rule and not rule.holds(schedule.processes, schedule.microbatches):
        return Schedule(f"{PLAN_NAME}-{schedule.name}", schedule.order)
    return schedule


@dataclass(frozen=True, eq=False)
class RaceState:
    """The speedup is there only once every pair is in: peeking earlier would bias it."""

    plan: Plan
    status: Status = Status.STARTING
    pairs_done: int = 0
    verification: Verification | None = None
    measurement: Measurement | None = None
    failure: str = ""
    log: str = ""

    @property
    def pairs(self) -> int:
        return self.plan.request.options.pairs

    @property
    def source(self) -> str:
        return EMULATED if self.plan.request.settings.emulate else MEASURED

    @property
    def speedup(self) -> Speedup | None:
        return self.measurement.speedup(PLAN_JOB, BASELINE_JOB) if self.measurement else None

    def tokens_per_second(self, job: int) -> float | None:
        return (
            summarise(self.measurement.figures(job)).tokens_per_second if self.measurement else None
        )

    def report(self) -> dict[str, Any]:
        speedup, error = self.speedup, self.verification and self.verification.gradient_error
        return {
            "source": self.source,
            "status": self.status.value,
            "pairs": self.pairs_done,
            "tokens_per_second": self.tokens_per_second(PLAN_JOB),
            "baseline_tokens_per_second": self.tokens_per_second(BASELINE_JOB),
            "predicted_speedup": self.plan.gain,
            "speedup": speedup and speedup.ratio,
            "speedup_interval": speedup and [speedup.low, speedup.high],
            "verdict": speedup and speedup.verdict.value,
            "max_gradient_error": error
            if isinstance(error, float) and math.isfinite(error)
            else None,
            "error": self.failure or None,
        }


class Race:
    """One thread calls `execute`. Any other may read `state`, or `stop` it."""

    def __init__(self, plan: Plan) -> None:
        self.jobs = race_jobs(plan)
        self.state = RaceState(plan)
        self._stop = threading.Event()

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.jobs[PLAN_JOB].warnings

    def stop(self) -> None:
        self._stop.set()

    def execute(self, launcher: Launcher) -> RaceState:
        """How it ended is in the state, not in an exception."""
        try:
            self._verify(launcher)
            self._update(status=Status.RUNNING)
            measurement = measure_paired(
                launcher,
                self.jobs,
                self.state.pairs,
                pairing=Pairing(self._stop),
                on_progress=lambda done, _: self._update(pairs_done=done),
            )
        except RunFailedError as error:
            self._update(status=Status.FAILED, failure=str(error), log=error.log)
        except StoppedError:
            self._update(status=Status.STOPPED)
        else:
            self._update(status=Status.FINISHED, measurement=measurement)
        return self.state

    def _update(self, **changes: Any) -> None:
        self.state = replace(self.state, **changes)

    def _verify(self, launcher: Launcher) -> None:
        job = self.jobs[PLAN_JOB]
        with launcher.launch(job.processes, self._stop, job.settings.device) as ranks:
            self._update(status=Status.VERIFYING)
            verification = ranks.verify(ranks.load(job))
        self._update(verification=verification)
        if not verification.passed:
            raise RunFailedError(
                f"The plan's gradients differ from one process's by "
                f"{verification.gradient_error:.2g} and its loss by "
                f"{verification.loss_error:.2g}; the limit is {VERIFY_TOLERANCE:g}."
            )
