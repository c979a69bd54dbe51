"""Tasks that keep themselves in the history as they go."""

from abc import abstractmethod
from bisect import insort
from collections.abc import Callable

from pipetui.history.entries import RUN, label_of
from pipetui.history.serialize import pack_job
from pipetui.history.store import History
from pipetui.history.writer import EntryWriter
from pipetui.jobs.job import Job
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.run import Run
from pipetui.runs.state import RunState
from pipetui.runs.task import State, Task
from pipetui.traces.assembly import Step

_KEPT_LOG = 20_000


class StoredTask(Task[State]):
    """A task that has an entry in the history from its start to its end."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.writer = EntryWriter(self._begin_entry)
        # Whether the task ended before its entry could be stored.
        self.is_entry_late = False
        self.label_prefix = ""

    def execute(self, launcher: Launcher, on_progress: Callable[[], object] | None = None) -> State:
        self.writer.start()
        try:
            return super().execute(launcher, on_progress)
        finally:
            self._keep_facts()
            self.writer.end(self.state)
            self.is_entry_late = self.writer.is_alive()

    def await_entry(self) -> None:
        """Waits, after `execute`, until any lock has lifted and the entry is stored or lost."""
        self.writer.join()

    def _keep_facts(self) -> None:
        self.writer.amend(self._facts())

    def _store_round(self, launch: int, steps: dict[int, Step]) -> None:
        """Stores a round of a pairing before the next begins, while the ranks are idle."""
        self.writer.add_round(steps, launch)
        self.writer.settle()

    @abstractmethod
    def _begin_entry(self, history: History) -> int:
        """Adds the task's entry, and returns its id. Called on the writer's thread."""

    @abstractmethod
    def _facts(self) -> dict[str, object]:
        """What the entry keeps apart from its steps."""


class StoredRun(Run, StoredTask[RunState]):
    """A run that keeps itself in the history."""

    def __init__(self, job: Job, *, verify: bool = False) -> None:
        super().__init__(job, verify=verify)
        self._rates: list[float] = []
        self._bubbles: list[float] = []

    def _begin_entry(self, history: History) -> int:
        job = self.state.job
        content = {"job": pack_job(job)}
        label = self.label_prefix + label_of(job)
        return history.begin(RUN, label, job.settings.source, job.settings, content)

    def _facts(self) -> dict[str, object]:
        state = self.state
        return {
            "verification": state.verification,
            "log": state.log[-_KEPT_LOG:],
            "other_load": state.other_load,
        }

    def _add_step(self, step: Step) -> None:
        super()._add_step(step)
        if not step.figures.warmup:
            insort(self._rates, step.figures.tokens_per_second or 0.0)
            insort(self._bubbles, step.figures.bubble)
        self.writer.add_round({0: step}, medians=(_middle(self._rates), _middle(self._bubbles)))


def _middle(ordered: list[float]) -> float | None:
    """The median, without sorting again at every step."""
    half = len(ordered) // 2
    return (ordered[half] + ordered[~half]) / 2 if ordered else None
