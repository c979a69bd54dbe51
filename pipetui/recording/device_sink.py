"""Timing on a GPU, where the host only queues work and must not be made to wait for it."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import torch

from pipetui.events.codec import encode
from pipetui.events.records import Record, StepBegan, StepEnded
from pipetui.recording.sink import Clock, LineSink, PacedSink, Sink, Write

_POLL_SECONDS = 0.05
_TIME_FIELDS = ("time", "start", "end")


class Event(Protocol):
    """The part of torch.cuda.Event that is used."""

    def query(self) -> bool: ...

    def synchronize(self) -> None: ...

    def elapsed_time(self, end_event: Any) -> float: ...


def sink_for(
    device: torch.device, write: Write, clock: Clock = time.monotonic, *, paced: bool = False
) -> Sink:
    if device.type != "cuda":
        return (PacedSink if paced else LineSink)(write, clock)

    def mark() -> Event:
        event = torch.cuda.Event(enable_timing=True)
        event.record(torch.cuda.current_stream(device))
        return event

    return DeviceSink(write, mark, clock)


class DeviceSink:
    """A mark is an event on the GPU's stream. Records are handed on once the GPU has passed them.

    A thread does that, so that a reader sees where the GPU is even while the host is blocked.
    """

    def __init__(self, write: Write, mark: Callable[[], Event], clock: Clock) -> None:
        self._write = write
        self._mark = mark
        self._clock = clock
        self._pending: deque[Record] = deque()
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._base, self._base_time = self._tie_clocks()
        self._thread = threading.Thread(target=self._poll, name="pipetui-events", daemon=True)
        self._thread.start()

    def now(self) -> Event:
        return self._mark()

    def value_of(self, scalar: Any) -> Any:
        # The copy is queued, and has landed by the time that the record's mark is passed.
        return scalar.to("cpu", non_blocking=True)

    def add(self, record: Record) -> None:
        self._pending.append(record)

    def flush(self) -> None:
        """The thread does it."""

    def drain(self) -> None:
        with self._lock:
            tied = self._tie_clocks()
            self._hand_on(wait=True)
            self._base, self._base_time = tied

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        # After a device fault every query raises, and the training code reports that itself.
        with self._lock, suppress(RuntimeError):
            self._hand_on(wait=False)

    def _tie_clocks(self) -> tuple[Event, float]:
        event = self._mark()
        event.synchronize()
        return event, self._clock()

    def _poll(self) -> None:
        with suppress(RuntimeError, OSError):
            while not self._closing.wait(_POLL_SECONDS):
                with self._lock:
                    self._hand_on(wait=False)

    def _hand_on(self, *, wait: bool) -> None:
        lines = []
        while self._pending:
            record = self._pending[0]
            marks = {name: getattr(record, name) for name in _TIME_FIELDS if name in record._fields}
            if wait:
                for mark in marks.values():
                    mark.synchronize()
            elif not all(mark.query() for mark in marks.values()):
                break
            lines.append(encode(self._resolved(self._pending.popleft(), marks)))
        if lines:
            self._write("".join(lines).encode())

    def _resolved(self, record: Record, marks: dict[str, Event]) -> Record:
        values: dict[str, Any] = {
            name: self._base_time + self._base.elapsed_time(mark) / 1e3
            for name, mark in marks.items()
        }
        if isinstance(record, StepBegan):
            # Elapsed times are 32-bit floats, which only stay precise over a short stretch.
            self._base, self._base_time = marks["time"], values["time"]
        elif isinstance(record, StepEnded) and record.loss is not None:
            values["loss"] = float(record.loss)
        return record._replace(**values)
