"""Hooks that make one rank's schedule report each action as it runs."""

import re
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from pipetui.errors import InputError
from pipetui.events.records import FORMAT_VERSION, ActionBegan, ActionEnded, Header, Waited
from pipetui.recording import torch_private
from pipetui.recording.memory import ActivationMeter
from pipetui.recording.sink import Sink
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT

Method = Callable[..., Any]
# gloo opens its messages with the place in its own source that raised them.
_SOURCE_LINE = re.compile(r"^\[\S+:[0-9]+\] ")


@contextmanager
def wrapped(owner: Any, name: str, wrap: Callable[[Method], Method]) -> Iterator[None]:
    """Replace one attribute of one object, and put it back as it was."""
    original, was_own = torch_private.need(owner, name), name in vars(owner)
    setattr(owner, name, wrap(original))
    try:
        yield
    finally:
        if was_own:
            setattr(owner, name, original)
        else:
            delattr(owner, name)


def cause_of(error: BaseException) -> str:
    """torch wraps errors in long reports of its own; the innermost one says what happened."""
    seen = [error]
    while (cause := seen[-1].__cause__) and cause not in seen:
        seen.append(cause)
    error = seen[-1]
    if isinstance(error, torch_private.UnsupportedTorchError | InputError):
        return str(error)
    first_line = _SOURCE_LINE.sub("", str(error).strip()).partition("\n")[0][:300]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__


class Probe:
    def __init__(
        self, schedule: Any, sink: Sink, *, measure_memory: bool, keep_losses: bool = False
    ) -> None:
        self._keep_losses = keep_losses
        self._losses: list[torch.Tensor] = []
        self._schedule = schedule
        self._stages = torch_private.stages_of(schedule)
        self._sink = sink
        self._running = ""
        self._held: dict[str, int] = {}
        self.meter: ActivationMeter | None = None
        if measure_memory:
            self.meter = ActivationMeter(
                parameter for stage in self._stages for parameter in stage.submod.parameters()
            )

    def header(self) -> Header:
        stage = self._stages[0]
        return Header(
            version=FORMAT_VERSION,
            rank=stage.group_rank,
            processes=stage.group_size,
            stages=stage.num_stages,
            microbatches=torch_private.microbatches_of(self._schedule),
            schedule=torch_private.name_of(self._schedule),
            order=torch_private.planned_order(self._schedule),
            host=socket.gethostname(),
        )

    def buffer_bytes(self) -> int:
        return sum(map(torch_private.receive_buffer_bytes, self._stages))

    def mean_loss(self) -> torch.Tensor | None:
        """Over the latest step's microbatches, on the rank that has the loss."""
        return torch.stack(self._losses).float().mean() if self._losses else None

    def repeat_memory(self) -> None:
        """Stop counting, and report the latest step's bytes for every later one.

        That is exact where the order and the shapes never change. Counting costs a step up to 8%.
        """
        self.meter = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Report what the schedule does inside this block, which should be one step."""
        self._running, self._losses = "", []
        with ExitStack() as hooks:
            for stage in self._stages:
                self._hook_stage(hooks, stage)
            hooks.enter_context(wrapped(self._schedule, torch_private.LOSS_METHOD, self._loss))
            hooks.enter_context(
                wrapped(torch_private.SCHEDULES_MODULE, torch_private.WAIT_FUNCTION, self._wait)
            )
            if self.meter:
                hooks.enter_context(self.meter.counting())
            yield

    def _hook_stage(self, hooks: ExitStack, stage: Any) -> None:
        index = stage.stage_index
        # torch computes the loss after the forward returns; it belongs to that forward.
        ends_with_loss = stage.is_last and torch_private.computes_loss(self._schedule)

        def timed(kind: str, *, ends: bool = True) -> Callable[[Method], Method]:
            def wrap(method: Method) -> Method:
                def hook(*args: Any, **kwargs: Any) -> Any:
                    if kind != FORWARD and not stage.has_backward:
                        return method(*args, **kwargs)
                    halved = kind == BACKWARD and not torch_private.is_whole_backward(args, kwargs)
                    microbatch = torch_private.microbatch_in(args, kwargs)
                    action = f"{index}{INPUT if halved else kind}{microbatch}"
                    self._begin(action)
                    result = method(*args, **kwargs)
                    if ends and self._running == action:
                        self._end()
                    return result

                return hook

            return wrap

        for name, wrap in (
            (torch_private.FORWARD_METHOD, timed(FORWARD, ends=not ends_with_loss)),
            (torch_private.BACKWARD_METHOD, timed(BACKWARD)),
            (torch_private.WEIGHT_METHOD, timed(WEIGHT)),
        ):
            hooks.enter_context(wrapped(stage, name, wrap))

    def _begin(self, action: str) -> None:
        # A schedule's own function may run two actions at once. They are drawn one after another.
        self._end()
        self._running = action
        self._sink.add(ActionBegan(action, self._sink.now()))
        self._sink.flush()

    def _end(self) -> None:
        if action := self._running:
            self._running = ""
            if self.meter:
                self._held[action] = self.meter.held
            self._sink.add(ActionEnded(action, self._sink.now(), self._held.get(action)))

    def _loss(self, compute: Method) -> Method:
        def hook(*args: Any, **kwargs: Any) -> Any:
            loss = compute(*args, **kwargs)
            self._end()
            # Reading a sharded loss would take a collective, so only plain ones are kept.
            if self._keep_losses and type(loss) is torch.Tensor and loss.ndim == 0:
                self._losses.append(loss.detach())
            return loss

        return hook

    def _wait(self, wait: Method) -> Method:
        def hook(work: list[Any]) -> None:
            if work:
                self._sink.flush()
                start = self._sink.now()
                wait(work)
                self._sink.add(Waited(start, self._sink.now()))

        return hook
