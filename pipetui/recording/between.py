"""Timing the optimizer and the data loader, which run between the schedule's steps."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from pipetui.recording.hooks import Method, wrapped
from pipetui.recording.sink import Sink

# A script may read an entire data set between two steps.
_MAX_STRETCHES = 10_000


class _Stopwatch:
    """The stretches in optimizers, or in loaders. One may call others: the outermost counts."""

    def __init__(self) -> None:
        self.stretches: list[tuple[Any, Any]] = []
        self.start: Any = None
        self.depth = 0


class BetweenSteps:
    """Times the optimizer and the data loader, from `begin` to `end`."""

    def __init__(self, sink: Sink, on_fault: Callable[[Exception], None]) -> None:
        self._sink, self._on_fault = sink, on_fault
        self._optimizer, self._loader = _Stopwatch(), _Stopwatch()
        # Only the training thread's time is the job's. None inside a step.
        self._thread: int | None = None

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as hooks:
            hooks.enter_context(register_optimizer_step_pre_hook(self._before_optimizer))
            hooks.enter_context(register_optimizer_step_post_hook(self._after_optimizer))
            # This private name is not in torch_private, which imports torch's pipelining.
            if iterator := getattr(torch.utils.data.dataloader, "_BaseDataLoaderIter", None):
                hooks.enter_context(wrapped(iterator, "__next__", self._timed_loader))
            yield

    def begin(self) -> None:
        self._thread = threading.get_ident()

    def end(self) -> tuple[Any, Any]:
        """The optimizer's time and the loader's, each None if it did not run."""
        watches = self._optimizer, self._loader
        self._optimizer, self._loader, self._thread = _Stopwatch(), _Stopwatch(), None
        optimizer, loader = (
            self._sink.total(each.stretches) if each.stretches else None for each in watches
        )
        return optimizer, loader

    def _before_optimizer(self, *_: Any) -> None:
        # Traced into a compiled optimizer, a clock would break its graph.
        if not torch.compiler.is_compiling():
            self._turn(self._optimizer, 1)

    def _after_optimizer(self, *_: Any) -> None:
        if not torch.compiler.is_compiling():
            self._turn(self._optimizer, -1)

    def _timed_loader(self, fetch: Method) -> Method:
        def hook(iterator: Any) -> Any:
            self._turn(self._loader, 1)
            try:
                return fetch(iterator)
            finally:
                self._turn(self._loader, -1)

        return hook

    def _turn(self, watch: _Stopwatch, change: int) -> None:
        """Enters a call if `change` is 1, and leaves one if it is -1."""
        if threading.get_ident() != self._thread or self._sink.is_paused:
            return
        try:
            watch.depth += change
            if (watch.depth, change) == (1, 1):
                watch.start = self._sink.now()
            elif (watch.depth, change) == (0, -1) and len(watch.stretches) < _MAX_STRETCHES:
                watch.stretches.append((watch.start, self._sink.now()))
        except Exception as error:
            self._on_fault(error)
