"""A group of live ranks that holds several jobs and steps each on command."""

import math
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from pipetui.base.errors import RunFailedError
from pipetui.events.codec import decode
from pipetui.events.commands import Load, Time, Train, Trial, Unload, Verify
from pipetui.jobs.job import Job
from pipetui.timeline.model import Timeline
from pipetui.traces.assembly import Assembler, Position, Step

if TYPE_CHECKING:
    from pipetui.runs.launcher.links import RankLinks

VERIFY_TOLERANCE = 1e-5
_SILENT_SECONDS = 60.0


class Verification(NamedTuple):
    """The largest absolute differences from one process on the same weights and data."""

    gradient_error: float
    loss_error: float

    @property
    def passed(self) -> bool:
        return self.gradient_error < VERIFY_TOLERANCE and self.loss_error < VERIFY_TOLERANCE

    def require_pass(self) -> None:
        if not self.passed:
            raise RunFailedError(
                f"Verification failed: gradients differ from one process's by "
                f"{self.gradient_error:.2g} and the loss by {self.loss_error:.2g}; the limit is "
                f"{VERIFY_TOLERANCE:g}."
            )


@dataclass
class Loaded:
    """A job that the ranks hold."""

    key: int
    job: Job
    assembler: Assembler = field(default_factory=Assembler)


class Ranks:
    """A group of live ranks. One thread drives it, and any other may call `live`.

    Every method may raise RunFailedError or StoppedError, after which the group is spent.
    """

    def __init__(self, links: "RankLinks", processes: int, device: str, is_crowded: bool) -> None:
        self.processes = processes
        self._links = links
        self._keys = count()
        self._active: Loaded | None = None
        self._is_training = False
        self._finished: deque[Step] = deque()
        self._lock = threading.Lock()
        links.fork(processes, device, is_crowded)
        links.answers(processes, self, _SILENT_SECONDS)

    def load(self, job: Job) -> Loaded:
        """Builds a job on the ranks. A plain job goes to rank 0 alone, and any other needs all."""
        if not job.plain and job.processes != self.processes:
            raise ValueError(f"a job for {job.processes} ranks cannot run on {self.processes}")
        loaded = Loaded(next(self._keys), job)
        self._ask(loaded, Load(loaded.key, job))
        return loaded

    def unload(self, loaded: Loaded) -> None:
        self._ask(loaded, Unload(loaded.key))

    def verify(self, loaded: Loaded) -> Verification:
        """Compares the job with one process. Call this before a step changes the seed's weights."""
        # The ranks are silent for a step, and then for one process's work on the same batch.
        errors = self._ask(loaded, Verify(loaded.key), patience=10)
        # A NaN must win, which max alone does not promise.
        columns = zip(*errors, strict=True)
        worst = (max(column, key=lambda error: (math.isnan(error), error)) for column in columns)
        return Verification(*worst)

    def train(self, loaded: Loaded, steps: int, warmup: int = 0) -> Iterator[Step]:
        """Runs steps back to back, the first `warmup` marked as such. Take every step."""
        self._send(loaded, Train(loaded.key, steps, warmup))
        self._is_training = True
        for _ in range(steps):
            self._await(loaded)
            yield self._finished.popleft()
        self._is_training = False

    def step(self, loaded: Loaded, *, warmup: bool = False) -> Step:
        (step,) = self.train(loaded, 1, warmup=1 if warmup else 0)
        return step

    def time(self, trials: Sequence[Trial]) -> list[list[list[float]]]:
        """Every rank times the same trials at once. Returns each rank's seconds."""
        self._links.send(Time(tuple(trials)), self.processes)
        return self._links.answers(self.processes, self, _SILENT_SECONDS)

    def live(self) -> Timeline | None:
        """The step that is under way, as far as it has been heard."""
        with self._lock:
            return self._active.assembler.under_way(self._links.polled_at) if self._active else None

    def on_events(self, rank: int, lines: list[bytes]) -> None:
        assert self._active is not None
        records = list(map(decode, lines))
        with self._lock:
            self._finished += self._active.assembler.feed(rank, records)

    def position(self, rank: int) -> Position | None:
        if self._active and self._is_training:
            return self._active.assembler.position(rank)
        return None

    def _send(self, loaded: Loaded, command: object) -> None:
        self._active = loaded
        self._links.send(command, loaded.job.processes)

    def _await(self, loaded: Loaded, patience: float = 1) -> list[Any]:
        job = loaded.job
        timeout = job.settings.timeout + job.longest_sleep
        return self._links.answers(job.processes, self, timeout * patience)

    def _ask(self, loaded: Loaded, command: object, patience: float = 1) -> list[Any]:
        self._send(loaded, command)
        return self._await(loaded, patience)
