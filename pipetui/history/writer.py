"""Writing one entry on a thread of its own, so that the history never holds up or fails work."""

import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress

from pipetui.base.errors import InputError
from pipetui.history.database import BRIEF_SECONDS, HistoryError, LockedError, history_path
from pipetui.history.environment import HEARTBEAT_SECONDS
from pipetui.history.store import History, open_history, timelines_to_store
from pipetui.runs.task import TaskState
from pipetui.timeline.model import Timeline
from pipetui.traces.assembly import Step, StepFigures

# How long a process that has nothing else left to do waits for a lock to lift.
LAST_WAIT_SECONDS = 60
# Quick steps are stored several at once: a write locks the file, and takes a core from the ranks.
_GAP_SECONDS = 0.9
_SETTLE_SECONDS = 0.25
_RETRY_SECONDS = 1.0
_ENDING_SECONDS = 10.0

# A run's median tokens/s and its median bubble.
Medians = tuple[float | None, float | None]
_Steps = dict[int, tuple[StepFigures, Timeline | None]]


class _Backlog:
    """The changes that are not stored yet, with only the timelines that the history would keep."""

    def __init__(self) -> None:
        self.rounds: list[tuple[int, _Steps]] = []
        self.medians: Medians = (None, None)
        self.facts: dict[str, object] = {}
        self.ending: tuple[TaskState, float] | None = None
        self._with_timeline: dict[int, deque[_Steps]] = defaultdict(deque)

    def add_round(self, launch: int, steps: Mapping[int, Step], medians: Medians) -> None:
        self.medians = medians
        held: _Steps = dict(steps)
        self.rounds.append((launch, held))
        for index, step in steps.items():
            (latest := self._with_timeline[index]).append(held)
            while len(latest) > timelines_to_store(step.timeline):
                oldest = latest.popleft()
                oldest[index] = oldest[index][0], None

    def store(self, history: History, entry_id: int) -> None:
        rate, bubble = self.medians
        for launch, steps in self.rounds:
            history.add_round(entry_id, steps, launch=launch, tokens_per_second=rate, bubble=bubble)
        if self.facts:
            history.amend(entry_id, self.facts)
        if self.ending:
            state, ended = self.ending
            history.end(entry_id, state.status, state.failure, ended)


class EntryWriter(threading.Thread):
    """The thread that writes one entry.

    What cannot be stored at once is held, and tried again. Meanwhile there is a `warning`.
    """

    def __init__(self, begin: Callable[[History], int]) -> None:
        super().__init__(name="history", daemon=True)
        self.entry_id: int | None = None
        self._begin, self._path = begin, history_path()
        self._changes: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._fault: InputError | None = None
        self._bug: Exception | None = None
        self._is_late = False
        # Only the writer's thread touches these two. Other threads go through `_changes`.
        self._backlog = _Backlog()
        self._waiting: list[threading.Event] = []

    @property
    def warning(self) -> str:
        if not (fault := self._fault):
            return ""
        if self.is_alive() and self._may_pass(fault):
            return f"Not all in the history yet, but pipetui keeps trying. {fault}"
        return self._loss(fault)

    def add_round(
        self, steps: Mapping[int, Step], launch: int = 0, medians: Medians = (None, None)
    ) -> None:
        self._send(lambda: self._backlog.add_round(launch, steps, medians))

    def amend(self, facts: Mapping[str, object]) -> None:
        self._send(lambda: self._backlog.facts.update(facts))

    def settle(self) -> None:
        """Stores now, if that is quick, so that writing does not run beside a measured step."""
        if not (self._fault or self._is_late):
            self._await_attempt(_SETTLE_SECONDS)

    def end(self, state: TaskState) -> None:
        """Ends the entry, and returns once it is stored or has met a fault.

        After a lock, the thread goes on trying.
        """
        ending = state, time.time()
        self._send(lambda: setattr(self._backlog, "ending", ending))
        if self._await_attempt(_ENDING_SECONDS) and not isinstance(self._fault, LockedError):
            self.join()
        if self._bug:
            raise self._bug

    def finish(self, tell: Callable[[str], object]) -> None:
        """Waits for what is still held, and tells what was lost. For when the process exits."""
        try:
            self.join(0 if self._fault else _ENDING_SECONDS)
            if self.is_alive():
                cause = self._fault or f"The history in {self._path} is slow."
                tell(f"{cause} Waiting up to {LAST_WAIT_SECONDS} s to store the results.")
                self.join(LAST_WAIT_SECONDS)
        finally:
            if self._fault or self.is_alive():
                tell(self._loss(self._fault or f"{self._path} did not answer."))

    def run(self) -> None:
        started = time.time()
        try:
            while self._attempt(started):
                self._release()
                self._gather()
        except Exception as error:
            self._bug = error
        finally:
            self._release()

    def _send(self, change: Callable[[], object]) -> None:
        if self.is_alive():
            self._changes.put(change)

    def _await_attempt(self, seconds: float) -> bool:
        """Waits for the thread's next attempt to store. False if the seconds run out first."""
        attempted, deadline = threading.Event(), time.monotonic() + seconds
        self._send(lambda: self._waiting.append(attempted))
        while self.is_alive() and not attempted.wait(0.02):
            if time.monotonic() > deadline:
                self._is_late = True
                return False
        return True

    def _release(self) -> None:
        self._is_late = False
        while self._waiting:
            self._waiting.pop().set()

    def _gather(self) -> None:
        """Takes changes until it is time for the next attempt."""
        began = time.monotonic()
        pause = _RETRY_SECONDS if self._fault else HEARTBEAT_SECONDS
        with suppress(queue.Empty):
            while not self._waiting and (left := began + pause - time.monotonic()) > 0:
                self._changes.get(timeout=left)()
                pause = pause if self._fault else _GAP_SECONDS

    def _attempt(self, started: float) -> bool:
        """Tries to store the backlog. Returns whether there will be more to do."""
        try:
            with self._open() as history, history.transaction():
                entry_id = self.entry_id or self._begin(history)
                history.touch(entry_id, started)
                self._backlog.store(history, entry_id)
        except InputError as error:
            self._fault = error
            if not self._may_pass(error):
                self._give_up(error, started)
            return self._may_pass(error)
        is_over = self._backlog.ending is not None
        self.entry_id, self._fault, self._backlog = entry_id, None, _Backlog()
        return not is_over

    def _may_pass(self, fault: InputError) -> bool:
        """Whether to try again after this fault. Once the task has ended, only after a lock."""
        return isinstance(fault, LockedError if self._backlog.ending else HistoryError)

    def _give_up(self, fault: InputError, started: float) -> None:
        """Tries to store at least how the entry ended, for which a full disk may have room."""
        if self.entry_id and self._backlog.ending:
            state, ended = self._backlog.ending
            failure = f"{state.failure} {self._loss(fault)}".strip()
            with suppress(InputError), self._open() as history, history.transaction():
                history.touch(self.entry_id, started)
                history.end(self.entry_id, state.status, failure, ended)

    def _open(self) -> AbstractContextManager[History]:
        return open_history(write=True, path=self._path, patience=BRIEF_SECONDS)

    def _loss(self, cause: object) -> str:
        return f"{'Only partly' if self.entry_id else 'Not'} kept in the history. {cause}"


def finish_writing(tell: Callable[[str], object]) -> None:
    """Finishes every entry that is still being written. For when the process exits."""
    for thread in threading.enumerate():
        if isinstance(thread, EntryWriter):
            thread.finish(tell)
