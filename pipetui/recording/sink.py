"""Where a probe's records go, and the clock that times them."""

import time
from collections.abc import Callable
from typing import Any, Protocol

from pipetui.events.codec import encode
from pipetui.events.records import Record

Write = Callable[[bytes], object]
Clock = Callable[[], float]

_UNIX_TIME_AT_ZERO = time.time() - time.monotonic()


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
        self._pending: list[Record] = []

    def now(self) -> float:
        return self._clock()

    def value_of(self, scalar: Any) -> float:
        return float(scalar)

    def add(self, record: Record) -> None:
        self._pending.append(record)

    def flush(self) -> None:
        if self._pending:
            records, self._pending = self._pending, []
            self._write("".join(map(encode, records)).encode())

    drain = close = flush
