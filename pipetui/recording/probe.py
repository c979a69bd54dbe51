"""Hooks that make one rank's schedule report each action as it runs."""

import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from threading import get_ident
from typing import Any

import torch

from pipetui.events.records import FORMAT_VERSION, ActionBegan, ActionEnded, Header, Waited
from pipetui.recording import torch_private
from pipetui.recording.faults import cause_of, raise_fault, warn
from pipetui.recording.hooks import Method, names_of, wrapped
from pipetui.recording.memory import ActivationMeter
from pipetui.recording.sink import Sink
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT


def header_of(schedule: Any) -> Header:
    """Raises UnsupportedError if the schedule lacks a place that a hook needs."""
    torch_private.check_hook_points(schedule)
    stage = torch_private.stages_of(schedule)[0]
    return Header(
        version=FORMAT_VERSION,
        rank=stage.group_rank,
        processes=stage.group_size,
        stages=stage.num_stages,
        microbatches=torch_private.microbatches_of(schedule),
        schedule=torch_private.name_of(schedule),
        order=torch_private.planned_order(schedule),
        host=socket.gethostname(),
    )


class Probe:
    """Hooks on one rank's schedule, which report its actions and waits to a sink.

    `on_fault` gets any error in the hooks' own work. The schedule's errors pass through.
    """

    def __init__(
        self,
        schedule: Any,
        sink: Sink,
        *,
        measure_memory: bool,
        keep_losses: bool = False,
        on_fault: Callable[[Exception], None] = raise_fault,
    ) -> None:
        self._keep_losses, self._on_fault = keep_losses, on_fault
        self._losses: list[torch.Tensor] = []
        self._schedule = schedule
        self._stages = torch_private.stages_of(schedule)
        self._sink = sink
        self._is_in_step = False
        # By thread. torch computes the loss after the forward returns; it belongs to that forward.
        self._awaiting_loss: dict[int, str] = {}
        self._held: dict[str, int] = {}
        self.meter: ActivationMeter | None = None
        if measure_memory:
            self.meter = ActivationMeter([stage.submod for stage in self._stages], self._drop_meter)

    def mean_loss(self) -> torch.Tensor | None:
        """Takes the mean over the latest step's microbatches. None on a rank that has no loss."""
        losses, self._losses = self._losses, []
        with torch.no_grad():
            return torch.stack(losses).mean(dtype=torch.float32) if losses else None

    def repeat_memory(self) -> None:
        """Stop counting, and report the latest step's bytes for every later one.

        The bytes are exact where the order and the shapes never change. Counting costs a step up to
        8%.
        """
        self.meter = None

    def _drop_meter(self, error: Exception) -> None:
        if self.meter:
            self.meter, self._held = None, {}
            warn(f"pipetui cannot count activations ({cause_of(error)}). It goes on timing.")

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Hooks the schedule and its stages. The hooks report only inside `step`."""
        with ExitStack() as hooks:
            for stage in self._stages:
                for name, kind in (
                    (torch_private.FORWARD_METHOD, FORWARD),
                    (torch_private.BACKWARD_METHOD, BACKWARD),
                    (torch_private.WEIGHT_METHOD, WEIGHT),
                ):
                    hooks.enter_context(wrapped(stage, name, partial(self._action, stage, kind)))
            hooks.enter_context(wrapped(self._schedule, torch_private.LOSS_METHOD, self._loss))
            yield

    @contextmanager
    def step(self) -> Iterator[None]:
        """Report what the schedule does inside this block."""
        self._awaiting_loss, self._losses, self._is_in_step = {}, [], True
        waiting = torch_private.SCHEDULES_MODULE, torch_private.WAIT_FUNCTION
        try:
            with (
                wrapped(*waiting, self._wait) if hasattr(*waiting) else nullcontext(),
                self.meter.measuring() if self.meter else nullcontext(),
            ):
                yield
            for action in self._awaiting_loss.values():
                self._end(action)
        finally:
            self._is_in_step = False

    def _action(self, stage: Any, kind: str, method: Method) -> Method:
        """The hook finds cold caches, where each call and lookup takes a microsecond or so."""
        is_forward, is_backward = kind == FORWARD, kind == BACKWARD
        has_loss = is_forward and stage.is_last and torch_private.computes_loss(self._schedule)
        count = torch_private.microbatches_of(self._schedule)
        names, halves = (names_of(stage.stage_index, each, count) for each in (kind, INPUT))
        sink, add, now, whole = self._sink, self._sink.add, self._sink.now, torch_private.IS_WHOLE
        counts_bytes, run = bool(self.meter or self._held), method
        if is_forward and self.meter:
            run = partial(self._counted, method)

        def hook(*args: Any, **kwargs: Any) -> Any:
            if not (self._is_in_step and (is_forward or stage.has_backward)):
                return method(*args, **kwargs)
            action = ""
            try:
                if self._awaiting_loss:
                    self._end_forward()
                is_half = is_backward and not (args[2] if args[2:] else kwargs.get(whole, True))
                microbatch = args[0] if args else torch_private.microbatch_in(kwargs)
                action = (halves if is_half else names)[microbatch]
                add(ActionBegan(action, now()))
                if sink.is_eager:
                    sink.flush()
            except Exception as error:
                self._on_fault(error)
            result = run(*args, **kwargs)
            try:
                if has_loss:
                    self._awaiting_loss[get_ident()] = action
                elif counts_bytes:
                    self._end(action)
                else:
                    add(ActionEnded(action, now()))
            except Exception as error:
                self._on_fault(error)
            return result

        return hook

    def _counted(self, method: Method, *args: Any, **kwargs: Any) -> Any:
        meter = self.meter
        return meter.counted(method, *args, **kwargs) if meter else method(*args, **kwargs)

    def _end(self, action: str) -> None:
        try:
            if meter := self.meter:
                self._held[action] = meter.held
            self._sink.add(ActionEnded(action, self._sink.now(), self._held.get(action)))
        except Exception as error:
            self._on_fault(error)

    def _end_forward(self) -> None:
        if action := self._awaiting_loss.pop(get_ident(), ""):
            self._end(action)

    def _loss(self, compute: Method) -> Method:
        run = partial(self._counted, compute) if self.meter else compute

        def hook(*args: Any, **kwargs: Any) -> Any:
            if not self._is_in_step:
                return compute(*args, **kwargs)
            loss = run(*args, **kwargs)
            self._end_forward()
            # Reading a sharded loss would take a collective, so only plain ones are kept.
            if self._keep_losses and type(loss) is torch.Tensor and loss.ndim == 0:
                self._losses.append(loss)
            return loss

        return hook

    def _wait(self, wait: Method) -> Method:
        sink, add, now = self._sink, self._sink.add, self._sink.now

        def hook(work: Any, *args: Any, **kwargs: Any) -> Any:
            start = None
            try:
                if work:
                    if sink.is_eager:
                        sink.flush()
                    start = now()
            except Exception as error:
                self._on_fault(error)
            result = wait(work, *args, **kwargs)
            try:
                if start is not None:
                    add(Waited(start, now()))
            except Exception as error:
                self._on_fault(error)
            return result

        return hook
