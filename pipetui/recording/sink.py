"""Where a probe's records go, and the clock that times them."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from pipetui.events.codec import encode
from pipetui.events.records import Record

Write = Callable[[bytes], object]
Clock = Callable[[], float]

_UNIX_TIME_AT_ZERO = time.time() - time.monotonic()
# A PacedSink earns a write for each long stretch between two flushes, and may save up a few.
_LONG_SECONDS = 0.025
_SAVED_WRITES = 8
_CATCH_UP_SECONDS = 0.2
# With so few records to catch up on, actions are long again.
_FEW_RECORDS = 12


def steady_unix_time() -> float:
    """Unix time that never jumps when this host's clock is set."""
    return time.monotonic() + _UNIX_TIME_AT_ZERO


class Sink(Protocol):
    """Where a rank's records go. It also makes the marks that time them."""

    @property
    def is_paused(self) -> bool:
        """Whether work is being captured and not run, so that there is nothing to time."""

    @property
    def is_eager(self) -> bool:
        """Whether a flush is worth its call. Every call counts, as a hook finds cold caches."""

    def now(self) -> Any:
        """A mark to put in a record's time fields."""

    def value_of(self, scalar: Any) -> Any:
        """A tensor's number, to put in a record whose mark is taken after this call."""

    def total(self, stretches: Sequence[tuple[Any, Any]]) -> Any:
        """The seconds between these pairs of marks, to put in a record."""

    def add(self, record: Record, /) -> None: ...

    def flush(self) -> None:
        """Hand records on before anything slow, so that a reader knows where the rank is."""

    def drain(self) -> None:
        """Hand on every record, waiting for the device if need be."""

    def close(self) -> None:
        """Hand on what is ready, without waiting for a device that may be stuck."""


class LineSink:
    """Times with the host's clock, and hands on JSON lines."""

    is_paused, is_eager = False, True

    def __init__(self, write: Write, clock: Clock = time.monotonic) -> None:
        self._write = write
        self._pending: deque[Record] = deque()
        # Not methods, as each would be one more call around every action.
        self.now, self.add = clock, self._pending.append

    def value_of(self, scalar: Any) -> float:
        return float(scalar)

    def total(self, stretches: Sequence[tuple[float, float]]) -> float:
        return sum(end - start for start, end in stretches)

    def flush(self) -> None:
        self.drain()

    def drain(self) -> None:
        if count := len(self._pending):
            self._write(encode([self._pending.popleft() for _ in range(count)]))

    def close(self) -> None:
        self.drain()


class PacedSink(LineSink):
    """A sink that skips some flushes, as writing at each costs short actions a few percent.

    Long actions are still written at once, so a crash loses nothing of them. A thread writes the
    rest a moment later, even if the rank has hung by then.
    """

    def __init__(self, write: Write, clock: Clock) -> None:
        super().__init__(write, clock)
        self._flushed, self._writes = clock(), 1.0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._catch_up, name="pipetui-writer", daemon=True)
        self._thread.start()

    def flush(self) -> None:
        now = self.now()
        stretch, self._flushed = now - self._flushed, now
        if stretch >= _LONG_SECONDS:
            self._writes = min(_SAVED_WRITES, self._writes + stretch / _LONG_SECONDS)
        self.is_eager = self._writes >= 1
        if self.is_eager:
            self._writes -= 1
            self.drain()

    def drain(self) -> None:
        with self._lock:
            super().drain()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self.drain()

    def _catch_up(self) -> None:
        while not self._closing.wait(_CATCH_UP_SECONDS):
            if len(self._pending) <= _FEW_RECORDS:
                self.is_eager = True
            self.drain()
