"""Keeping work in the history as it happens, without ever failing it."""

from bisect import insort
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from pipetui.errors import InputError
from pipetui.history.database import explained
from pipetui.history.entries import RUN, label_of
from pipetui.history.serialize import pack_job
from pipetui.history.store import History, open_history
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.run import Run
from pipetui.runs.state import RunState, Status
from pipetui.traces.assembly import Step

PLOTTED_STEPS = 500
_KEPT_LOG = 20_000


class EntryWriter:
    """Writes one entry. After the first fault it has a `warning`, and writes no more."""

    def __init__(self, stack: ExitStack) -> None:
        self.entry_id: int | None = None
        self.warning = ""
        self._stack = stack
        self._history: History | None = None

    def begin(self, start: Callable[[History], int]) -> None:
        try:
            self._history = self._stack.enter_context(open_history(write=True))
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

    def end(self, status: Status, failure: str = "") -> None:
        """Tried even after a fault, so that the entry does not read as running."""
        earlier, self.warning = self.warning, ""
        self.write(lambda history, entry_id: history.end(entry_id, status, failure))
        self.warning = earlier or self.warning


@contextmanager
def keeping(start: Callable[[History], int]) -> Iterator[EntryWriter]:
    """An exception in the block, such as Ctrl-C, ends the entry as stopped."""
    with ExitStack() as stack:
        writer = EntryWriter(stack)
        writer.begin(start)
        try:
            yield writer
        except BaseException:
            writer.end(Status.STOPPED)
            raise


class KeptRun(NamedTuple):
    """`warning` is empty when all of the run is in the history."""

    state: RunState
    entry_id: int | None
    warning: str


def execute_and_keep(
    run: Run, launcher: Launcher, on_step: Callable[[Step], None] = lambda step: None
) -> KeptRun:
    """`run.execute`, with each step stored as soon as it ends."""
    job = run.state.job
    rates: list[float] = []
    bubbles: list[float] = []

    def start(history: History) -> int:
        content = {"job": pack_job(job)}
        return history.begin(RUN, label_of(job), run.state.source, job.settings, content)

    def keep(step: Step) -> None:
        if not step.figures.warmup:
            insort(rates, step.figures.tokens_per_second or 0.0)
            insort(bubbles, step.figures.bubble)
        writer.write(
            lambda history, entry_id: history.add_round(
                entry_id,
                {0: step},
                tokens_per_second=_middle(rates),
                bubble=_middle(bubbles),
            )
        )
        on_step(step)

    with keeping(start) as writer:
        state = run.execute(launcher, keep)
        ending = {"verification": state.verification, "log": state.log[-_KEPT_LOG:]}
        writer.write(lambda history, entry_id: history.amend(entry_id, ending))
        writer.end(state.status, state.failure)
    return KeptRun(state, writer.entry_id, writer.warning)


def _middle(ordered: list[float]) -> float | None:
    """The median, without sorting again at every step."""
    half = len(ordered) // 2
    return (ordered[half] + ordered[~half]) / 2 if ordered else None


class Throughput(NamedTuple):
    """`steps` count from 1 after the warm-up; a long run is thinned to PLOTTED_STEPS."""

    entry_id: int
    label: str
    source: str
    steps: list[int]
    tokens_per_second: list[float]


def recent_throughput(limit: int = 4) -> list[Throughput]:
    """The latest runs, oldest first, or none if the history cannot be read."""
    with suppress(InputError), open_history() as history:
        found = []
        for entry in reversed(history.recent_runs(limit)):
            points = history.throughputs(entry.id, every=-(-entry.steps // PLOTTED_STEPS))
            steps, rates = [step for step, _ in points], [rate for _, rate in points]
            found.append(Throughput(entry.id, entry.title, entry.source, steps, rates))
        return found
    return []
