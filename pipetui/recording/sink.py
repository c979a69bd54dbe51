"""Where a probe's records go, and the clock that times them."""

import time
from collections.abc import Callable
from typing import Any, Protocol

from pipetui.events.codec import encode
from pipetui.events.records import Record


class Sink(Protocol):
    def now(self) -> Any:
        """A mark to put in a record's time fields."""

    def add(self, record: Record) -> None: ...

    def flush(self) -> None:
        """Called before anything that may take long, so that a reader knows where the rank is."""


class LineSink:
    """Times with the host's clock, and hands on JSON lines."""

    def __init__(
        self, write: Callable[[bytes], object], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._write = write
        self._clock = clock
        self._pending: list[Record] = []

    def now(self) -> float:
        return self._clock()

    def add(self, record: Record) -> None:
        self._pending.append(record)

    def flush(self) -> None:
        if self._pending:
            lines = "".join(map(encode, self._pending))
            self._pending.clear()
            self._write(lines.encode())
