"""Keeping work in the history as it happens, without ever failing it."""

from abc import abstractmethod
from bisect import insort
from collections.abc import Callable
from contextlib import ExitStack

from pipetui.errors import InputError
from pipetui.history.database import explained
from pipetui.history.entries import RUN, label_of
from pipetui.history.serialize import pack_job
from pipetui.history.store import History, open_history
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.run import Run
from pipetui.runs.state import RunState
from pipetui.runs.task import State, Task, TaskState
from pipetui.settings.jobs import Job
from pipetui.traces.assembly import Step

_KEPT_LOG = 20_000


class EntryWriter:
    """Writes one entry. After the first fault it has a `warning`, and writes no more."""

    def __init__(self) -> None:
        self.entry_id: int | None = None
        self.warning = ""
        self._history: History | None = None

    def begin(self, stack: ExitStack, start: Callable[[History], int]) -> None:
        try:
            self._history = stack.enter_context(open_history(write=True))
            with explained(self._history.path):
                self.entry_id = start(self._history)
        except InputError as error:
            self.warning = f"Not kept in the history. {error}"

    def write(self, change: Callable[[History, int], None]) -> None:
        if self._history and self.entry_id and not self.warning:
            try:
                with explained(self._history.path):
                    change(self._history, self.entry_id)
            except InputError as error:
                self.warning = f"Only partly kept in the history. {error}"

    def end(self, state: TaskState) -> None:
        """Tried even after a fault, so that the entry does not read as running."""
        earlier, self.warning = self.warning, ""
        self.write(lambda history, entry_id: history.end(entry_id, state.status, state.failure))
        self.warning = earlier or self.warning


class StoredTask(Task[State]):
    """A task that has an entry in the history from its start to its end."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.writer = EntryWriter()

    def execute(self, launcher: Launcher, on_progress: Callable[[], object] | None = None) -> State:
        with ExitStack() as stack:
            self.writer.begin(stack, self._begin_entry)
            try:
                return super().execute(launcher, on_progress)
            finally:
                self._keep_facts()
                self.writer.end(self.state)

    def _keep_facts(self) -> None:
        self.writer.write(lambda history, entry_id: history.amend(entry_id, self._facts()))

    @abstractmethod
    def _begin_entry(self, history: History) -> int: ...

    @abstractmethod
    def _facts(self) -> dict[str, object]:
        """What the entry keeps apart from its steps."""


class StoredRun(Run, StoredTask[RunState]):
    """A run whose every step is stored as soon as it ends."""

    def __init__(self, job: Job, *, verify: bool = False) -> None:
        super().__init__(job, verify=verify)
        self._rates: list[float] = []
        self._bubbles: list[float] = []

    def _begin_entry(self, history: History) -> int:
        job = self.state.job
        content = {"job": pack_job(job)}
        return history.begin(RUN, label_of(job), job.settings.source, job.settings, content)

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
        rate, bubble = _middle(self._rates), _middle(self._bubbles)
        self.writer.write(
            lambda history, entry_id: history.add_round(
                entry_id, {0: step}, tokens_per_second=rate, bubble=bubble
            )
        )


def _middle(ordered: list[float]) -> float | None:
    """The median, without sorting again at every step."""
    half = len(ordered) // 2
    return (ordered[half] + ordered[~half]) / 2 if ordered else None
