"""A step's pipelines, run for real: one after the other, or in a race."""

from collections.abc import Sequence
from dataclasses import replace

from pipetui.history.entries import OF_LESSON
from pipetui.history.tasks import StoredRun
from pipetui.jobs.job import Job
from pipetui.lessons.attempt import Attempt
from pipetui.runs.failures import StoppedError
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.task import Status, Task, TaskState
from pipetui.sweeps.race import Race


class SeparateRuns(Task[TaskState]):
    """Each is an entry of its own in the history."""

    NAME = "run"

    def __init__(self, jobs: Sequence[Job]) -> None:
        super().__init__(TaskState())
        self.runs = [StoredRun(job) for job in jobs]
        for run in self.runs:
            run.label_prefix = OF_LESSON
        self.begun = self.runs[:1]

    def _work(self, launcher: Launcher) -> None:
        for count, run in enumerate(self.runs, start=1):
            self.begun, run.control = self.runs[:count], self.control
            run.execute(launcher).raise_failure()
            if run.state.status is not Status.FINISHED:
                raise StoppedError


def race_against_versus(jobs: Sequence[Job], pairs: int) -> Race:
    own, versus = jobs
    race = Race([versus, own], pairs)
    race.label_prefix = OF_LESSON
    return race


def with_results(attempt: Attempt, trial: Race | SeparateRuns) -> Attempt:
    if isinstance(trial, Race):
        return replace(attempt, race=trial.state)
    return replace(attempt, runs=tuple(run.state for run in trial.begun), race=None)
