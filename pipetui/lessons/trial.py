"""A step's pipelines, run for real one after the other."""

from collections.abc import Sequence

from pipetui.history.writer import StoredRun
from pipetui.runs.failures import StoppedError
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.state import RunState
from pipetui.runs.task import Status, Task, TaskState
from pipetui.settings.jobs import Job


class SeparateRuns(Task[TaskState]):
    """Each is an entry of its own in the history."""

    NAME = "run"

    def __init__(self, jobs: Sequence[Job]) -> None:
        super().__init__(TaskState())
        self.runs = [StoredRun(job) for job in jobs]
        self.current = self.runs[0]

    @property
    def states(self) -> tuple[RunState, ...]:
        """Of those that have begun."""
        return tuple(run.state for run in self.runs[: self.runs.index(self.current) + 1])

    def _work(self, launcher: Launcher) -> None:
        for run in self.runs:
            self.current, run.control = run, self.control
            run.execute(launcher).raise_failure()
            if run.state.status is not Status.FINISHED:
                raise StoppedError
