"""Timing on a GPU, where the host only queues work and must not be made to wait for it."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Protocol

import torch
from msgspec import structs

from pipetui.events.codec import encode
from pipetui.events.records import Record, StepBegan, StepEnded
from pipetui.recording.hooks import Method, wrapped
from pipetui.recording.sink import Clock, LineSink, PacedSink, Sink, Write

_POLL_SECONDS = 0.05
_TIME_FIELDS = ("time", "start", "end")
_TOTAL_FIELDS = ("optimizer", "loader")


class Event(Protocol):
    """The part of torch.cuda.Event that is used."""

    def query(self) -> bool: ...

    def synchronize(self) -> None: ...

    def elapsed_time(self, end_event: Any) -> float: ...


def sink_for(
    device: torch.device, write: Write, clock: Clock = time.monotonic, *, paced: bool = False
) -> Sink:
    """The sink that suits the device. On the processor, a `paced` one writes less often."""
    if device.type != "cuda":
        return (PacedSink if paced else LineSink)(write, clock)

    def mark() -> Event:
        event = torch.cuda.Event(enable_timing=True)
        event.record(torch.cuda.current_stream(device))
        return event

    return DeviceSink(write, mark, clock, torch.cuda.CUDAGraph)


class DeviceSink:
    """A sink whose marks are events on the GPU's stream.

    A thread hands records on once the GPU has passed them, so that a reader sees where the GPU is
    even while the host is blocked. Asking about an event, from any thread, breaks a CUDA graph's
    capture. So the sink leaves the GPU alone while an instance of `graph_class` is capturing.
    """

    is_eager = False

    def __init__(
        self, write: Write, mark: Callable[[], Event], clock: Clock, graph_class: type
    ) -> None:
        self._write = write
        self._mark = mark
        self._clock = clock
        self._pending: deque[Record] = deque()
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._base, self._base_time = self._tie_clocks()
        self.is_paused = False
        self._hooks = ExitStack()
        self._hooks.enter_context(wrapped(graph_class, "capture_begin", self._pausing))
        self._hooks.enter_context(wrapped(graph_class, "capture_end", self._resuming))
        self._thread = threading.Thread(target=self._poll, name="pipetui-events", daemon=True)
        self._thread.start()

    def _pausing(self, begin: Method) -> Method:
        def hook(*args: Any, **kwargs: Any) -> Any:
            with self._lock:
                result = begin(*args, **kwargs)
                self.is_paused = True
            return result

        return hook

    def _resuming(self, end: Method) -> Method:
        def hook(*args: Any, **kwargs: Any) -> Any:
            try:
                return end(*args, **kwargs)
            finally:
                self.is_paused = False

        return hook

    def now(self) -> Event | None:
        return None if self.is_paused else self._mark()

    def value_of(self, scalar: Any) -> Any:
        # The copy is queued, and has landed by the time that the record's mark is passed.
        return scalar.to("cpu", non_blocking=True)

    def total(self, stretches: Sequence[tuple[Event, Event]]) -> Any:
        return stretches

    def add(self, record: Record) -> None:
        if not self.is_paused:
            self._pending.append(record)

    def flush(self) -> None:
        """Does nothing, as the thread hands records on."""

    def drain(self) -> None:
        with self._lock:
            tied = self._tie_clocks()
            self._hand_on(wait=True)
            self._base, self._base_time = tied

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._hooks.close()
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
        ready = []
        while self._pending and not self.is_paused:
            record = self._pending[0]
            marks = {name: getattr(record, name) for name in _TIME_FIELDS if hasattr(record, name)}
            ends = (end for stretches in _totals(record).values() for _, end in stretches)
            if wait:
                for mark in (*marks.values(), *ends):
                    mark.synchronize()
            elif not all(mark.query() for mark in (*marks.values(), *ends)):
                break
            ready.append(self._resolved(self._pending.popleft(), marks))
        if ready:
            self._write(encode(ready))

    def _resolved(self, record: Record, marks: dict[str, Event]) -> Record:
        """The record with seconds in place of its marks, which the GPU has passed."""
        values: dict[str, Any] = {
            name: self._base_time + self._base.elapsed_time(mark) / 1e3
            for name, mark in marks.items()
        }
        for name, stretches in _totals(record).items():
            values[name] = sum(start.elapsed_time(end) for start, end in stretches) / 1e3
        if isinstance(record, StepBegan):
            # Elapsed times are 32-bit floats, which only stay precise over a short stretch.
            self._base, self._base_time = marks["time"], values["time"]
        elif isinstance(record, StepEnded) and record.loss is not None:
            values["loss"] = float(record.loss)
        return structs.replace(record, **values)


def _totals(record: Record) -> dict[str, Sequence[tuple[Event, Event]]]:
    return {name: pairs for name in _TOTAL_FIELDS if (pairs := getattr(record, name, None))}
