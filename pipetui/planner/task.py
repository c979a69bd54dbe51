"""A search as a task: measure the model if need be, then search in a process of its own."""

from dataclasses import dataclass

from pipetui.errors import InputError, RunFailedError
from pipetui.planner.plan import Plan
from pipetui.planner.search import Phase
from pipetui.planner.search_process import SearchProcess
from pipetui.planner.sources import Sources
from pipetui.runs.failures import StoppedError
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.task import Status, Task, TaskState
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import PlanOptions

MEASURING = "measuring the model"


@dataclass(frozen=True, eq=False)
class SearchState(TaskState):
    """A stopped search keeps its best `plan` so far. A `refusal` may name the field at fault."""

    activity: str = Status.STARTING
    plan: Plan | None = None
    refusal: InputError | None = None


class SearchTask(Task[SearchState]):
    NAME = "search"

    def __init__(self, settings: Settings, options: PlanOptions, sources: Sources) -> None:
        super().__init__(SearchState())
        self._settings, self._options, self._sources = settings, options, sources
        self.process: SearchProcess | None = None

    def stop(self) -> None:
        super().stop()
        if process := self.process:
            process.stop()

    def _work(self, launcher: Launcher) -> None:
        try:
            self._search(launcher)
        except InputError as error:
            self._update(refusal=error)
            raise RunFailedError(str(error)) from error

    def _search(self, launcher: Launcher) -> None:
        if self._sources.known(self._settings, self._options) is None:
            self._update(status=Status.RUNNING, activity=MEASURING)
        request = self._sources.request(self._settings, self._options, launcher, self.control)
        self.process = SearchProcess(request)
        if self.control.stopping.is_set():
            self.process.stop()
        for phase, plan in self.process.updates():
            if plan:
                _ = plan.timeline, plan.peak_microbatches, plan.peak_bytes  # on this thread
            self._update(status=Status.RUNNING, activity=phase.value, plan=plan or self.state.plan)
        if self.state.activity != Phase.DONE:
            raise StoppedError
