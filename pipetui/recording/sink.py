"""Where a probe's records go, and the clock that times them."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from pipetui.events.codec import encode
from pipetui.events.records import Record

Write = Callable[[bytes], object]
Clock = Callable[[], float]

_UNIX_TIME_AT_ZERO = time.time() - time.monotonic()
# A PacedSink writes once in this many seconds on average, and may save up a few writes.
_PACE_SECONDS = 0.025
_SAVED_WRITES = 8
_CATCH_UP_SECONDS = 0.1


def steady_unix_time() -> float:
    """Near other hosts' clocks, but never stepping when this host's is set."""
    return time.monotonic() + _UNIX_TIME_AT_ZERO


class Sink(Protocol):
    def now(self) -> Any:
        """A mark to put in a record's time fields."""

    def value_of(self, scalar: Any) -> Any:
        """A tensor's number, to put in a record whose mark is taken after this call."""

    def add(self, record: Record) -> None: ...

    def flush(self) -> None:
        """Called before anything that may take long, so that a reader knows where the rank is."""

    def drain(self) -> None:
        """Hand on every record, waiting for the device if need be."""

    def close(self) -> None:
        """Hand on what is ready, without waiting for a device that may be stuck."""


class LineSink:
    """Times with the host's clock, and hands on JSON lines."""

    def __init__(self, write: Write, clock: Clock = time.monotonic) -> None:
        self._write = write
        self._clock = clock
        self._pending: deque[Record] = deque()

    def now(self) -> float:
        return self._clock()

    def value_of(self, scalar: Any) -> float:
        return float(scalar)

    def add(self, record: Record) -> None:
        self._pending.append(record)

    def flush(self) -> None:
        self.drain()

    def drain(self) -> None:
        if count := len(self._pending):
            self._write("".join([encode(self._pending.popleft()) for _ in range(count)]).encode())

    def close(self) -> None:
        self.drain()


class PacedSink(LineSink):
    """Writing at every flush would cost a step of short actions a few percent.

    Long actions are still written at once, so a crash loses nothing of them. What is held back,
    a thread writes a moment later, even if the rank has hung by then.
    """

    def __init__(self, write: Write, clock: Clock) -> None:
        super().__init__(write, clock)
        self._next_write = 0.0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._catch_up, name="pipetui-writer", daemon=True)
        self._thread.start()

    def flush(self) -> None:
        if (now := self._clock()) >= self._next_write:
            earliest = now - _SAVED_WRITES * _PACE_SECONDS
            self._next_write = max(self._next_write, earliest) + _PACE_SECONDS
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
            self.drain()
