"""The records of pipetui's own loop. Under torch's schedules, a `Probe` writes the same ones."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch.distributed as dist
from torch import nn

from pipetui.events.records import ActionBegan, ActionEnded, Waited
from pipetui.recording.faults import raise_fault
from pipetui.recording.memory import ActivationMeter
from pipetui.recording.sink import Sink
from pipetui.schedules.actions import FORWARD, Action


class ActionLog:
    """Runs a rank's actions and waits, and reports them. It counts what `metered` modules hold."""

    def __init__(self, sink: Sink, actions: Sequence[Action], metered: Sequence[nn.Module]) -> None:
        self.meter = ActivationMeter(metered, raise_fault) if metered else None
        self._sink, self._is_observed = sink, False
        self._names = {action: str(action) for action in actions}
        self._held: dict[Action, int] = {}

    @contextmanager
    def step(self, observe: bool) -> Iterator[None]:
        self._is_observed = observe
        with self.meter.measuring() if self.meter and observe else nullcontext():
            yield

    def run(self, action: Action, compute: Callable[..., Any], *arguments: object) -> Any:
        """Calls `compute` with the action and the arguments."""
        if not self._is_observed:
            return compute(action, *arguments)
        sink, meter, name = self._sink, self.meter, self._names[action]
        sink.add(ActionBegan(name, sink.now()))
        sink.flush()
        if meter and action.kind == FORWARD:
            result = meter.counted(compute, action, *arguments)
        else:
            result = compute(action, *arguments)
        if meter:
            self._held[action] = meter.held
        sink.add(ActionEnded(name, sink.now(), self._held.get(action)))
        return result

    def wait(self, *works: dist.Work) -> None:
        sink = self._sink
        sink.flush()
        start = sink.now()
        for work in works:
            work.wait()
        if works and self._is_observed:
            sink.add(Waited(start, sink.now()))
