"""One search from start to end, for an interface to watch: measure if need be, then search."""

import threading
from dataclasses import dataclass, replace

from pipetui.errors import InputError
from pipetui.planner.measuring import measure_model
from pipetui.planner.plan import Plan
from pipetui.planner.request import make_request, needs_calibration
from pipetui.planner.search import Phase
from pipetui.planner.search_process import SearchProcess
from pipetui.planner.workload import Workload
from pipetui.runs.failures import RunFailedError, StoppedError
from pipetui.runs.launcher.launcher import Launcher
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import MODEL, PlanOptions

MEASURING = "measuring the model"
STOPPED = "stopped"


@dataclass(frozen=True, eq=False)
class SessionState:
    activity: str
    plan: Plan | None = None
    problem: InputError | RunFailedError | None = None


class Session:
    """One thread calls `execute`. Any other may read `state`, or `stop` it."""

    def __init__(
        self, settings: Settings, options: PlanOptions, measured: Workload | None = None
    ) -> None:
        """`measured` costs take the place of the ones that the options name."""
        self.settings, self.options, self.measured = settings, options, measured
        self.state = SessionState("starting")
        self.process: SearchProcess | None = None
        self._stop = threading.Event()

    def asks_the_same_as(self, other: "Session") -> bool:
        """The Run form's own schedule, v and split are no part of the request."""
        mine, theirs = (
            (replace(each.settings, schedule="", virtual_stages=None, split=None), each.options)
            for each in (self, other)
        )
        return mine == theirs and (
            self.options.costs_from == MODEL or self.measured is other.measured
        )

    def stop(self) -> None:
        self._stop.set()
        if process := self.process:
            process.stop()

    def execute(self, launcher: Launcher) -> SessionState:
        """How it ended is in the state. A stopped search keeps its best so far."""
        try:
            if not self.measured and needs_calibration(self.options):
                self.state = SessionState(MEASURING)
                self.measured = measure_model(self.settings, launcher, self._stop)
            self._search()
        except (InputError, RunFailedError) as error:
            self.state = replace(self.state, activity="failed", problem=error)
        except StoppedError:
            self.state = replace(self.state, activity=STOPPED)
        return self.state

    def _search(self) -> None:
        self.process = process = SearchProcess(
            make_request(self.settings, self.options, self.measured)
        )
        if self._stop.is_set():
            process.stop()
        for phase, plan in process.updates():
            if plan:
                _ = plan.timeline, plan.peak_microbatches, plan.peak_bytes  # on this thread
            self.state = SessionState(phase.value, plan or self.state.plan)
        if self.state.activity != Phase.DONE:
            raise StoppedError
