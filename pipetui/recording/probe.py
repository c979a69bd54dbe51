"""Hooks that make one rank's schedule report each action as it runs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pipetui.events.records import (
    FORMAT_VERSION,
    ActionBegan,
    ActionEnded,
    Header,
    Waited,
)
from pipetui.recording import torch_private
from pipetui.recording.memory import ActivationMeter
from pipetui.recording.sink import Sink
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT

Method = Callable[..., Any]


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


class Probe:
    def __init__(self, schedule: Any, sink: Sink, *, measure_memory: bool) -> None:
        self._schedule = schedule
        self._stages = torch_private.stages_of(schedule)
        self._sink = sink
        self._running = ""
        self._meter: ActivationMeter | None = None
        if measure_memory:
            self._meter = ActivationMeter(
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
        )

    def buffer_bytes(self) -> int:
        return sum(map(torch_private.receive_buffer_bytes, self._stages))

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Report what the schedule does inside this block, which should be one step."""
        with ExitStack() as hooks:
            for stage in self._stages:
                self._hook_stage(hooks, stage)
            hooks.enter_context(wrapped(self._schedule, torch_private.LOSS_METHOD, self._loss))
            hooks.enter_context(
                wrapped(torch_private.SCHEDULES_MODULE, torch_private.WAIT_FUNCTION, self._wait)
            )
            if self._meter:
                hooks.enter_context(self._meter.counting())
            yield

    def _hook_stage(self, hooks: ExitStack, stage: Any) -> None:
        index = stage.stage_index
        # torch computes the loss after the forward returns; it belongs to that forward.
        ends_with_loss = stage.is_last and torch_private.computes_loss(self._schedule)

        def timed(kind: str, *, ends: bool = True) -> Callable[[Method], Method]:
            def wrap(method: Method) -> Method:
                def hook(microbatch: int, *args: Any, **kwargs: Any) -> Any:
                    if kind != FORWARD and not stage.has_backward:
                        return method(microbatch, *args, **kwargs)
                    whole = kwargs.get("full_backward", True)
                    self._begin(f"{index}{kind if whole else INPUT}{microbatch}")
                    result = method(microbatch, *args, **kwargs)
                    if ends:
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
        self._running = action
        self._sink.add(ActionBegan(action, self._sink.now()))
        self._sink.flush()

    def _end(self) -> None:
        held = self._meter.held if self._meter else None
        self._sink.add(ActionEnded(self._running, self._sink.now(), held))

    def _loss(self, compute: Method) -> Method:
        def hook(*args: Any, **kwargs: Any) -> Any:
            loss = compute(*args, **kwargs)
            self._end()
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
