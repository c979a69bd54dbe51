"""A search as a task: calibrate if need be, then search in a process of its own."""

from dataclasses import dataclass, replace
from functools import partial

from pipetui.base.errors import InputError, RunFailedError
from pipetui.costs.calibration import Calibration
from pipetui.planner.inputs import request_for
from pipetui.planner.plan import Plan
from pipetui.planner.search import Phase
from pipetui.planner.search_process import SearchProcess
from pipetui.runs.calibrating import Calibrate
from pipetui.runs.failures import StoppedError
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.task import Status, Task, TaskState
from pipetui.sources.machine import machine_key_for
from pipetui.sources.source import CostSource


@dataclass(frozen=True, eq=False)
class SearchState(TaskState):
    """How far a search has come. One that was stopped keeps its best plan so far."""

    activity: str = Status.STARTING
    plan: Plan | None = None
    # It may name the field at fault.
    refusal: InputError | None = None


class SearchTask(Task[SearchState]):
    NAME = "search"

    def __init__(self, source: CostSource, has_layers: bool = False) -> None:
        super().__init__(SearchState())
        self._source, self._has_layers = source, has_layers
        self.process: SearchProcess | None = None
        self._calibration = Calibrate(machine_key_for(source.settings))

    def for_export(self) -> "SearchTask":
        """The same search again, for a plan that a job will load."""
        options = replace(self._source.options, is_exported=True)
        return SearchTask(replace(self._source, options=options), self._has_layers)

    def stop(self) -> None:
        super().stop()
        self._calibration.stop()
        if process := self.process:
            process.stop()

    def _work(self, launcher: Launcher) -> None:
        try:
            self._search(launcher)
        except InputError as error:
            self._update(refusal=error)
            raise RunFailedError(str(error)) from error

    def _calibrate(self, launcher: Launcher) -> Calibration:
        task = self._calibration
        state = task.execute(launcher, lambda: self._update(activity=task.state.activity))
        state.raise_failure()
        if state.calibration is None:
            raise StoppedError
        return state.calibration

    def _search(self, launcher: Launcher) -> None:
        calibrate = partial(self._calibrate, launcher)
        request = request_for(self._source, calibrate, fits_model=True, has_layers=self._has_layers)
        self.process = SearchProcess(request)
        if self.control.stopping.is_set():
            self.process.stop()
        for phase, plan in self.process.updates():
            if plan:
                _fill_caches(plan)
            self._update(status=Status.RUNNING, activity=phase.value, plan=plan or self.state.plan)
        if self.state.activity != Phase.DONE:
            raise StoppedError


def _fill_caches(plan: Plan) -> None:
    """Works out the slow figures on the task's thread, so that the interface need not."""
    _ = plan.timeline, plan.peak_microbatches, plan.peak_bytes
    if plan.prediction.estimate:
        _ = plan.prediction.memory_bytes
