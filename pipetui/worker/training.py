"""One rank's share of training a job, a step at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist
from msgspec import structs
from torch import Tensor, nn

from pipetui.costs.transformer import NONE, TUNED
from pipetui.events.records import FORMAT_VERSION, Header, Optimized, StepBegan, StepEnded
from pipetui.jobs.job import Job
from pipetui.recording import torch_private
from pipetui.recording.probe import Probe, header_of
from pipetui.recording.sink import Sink
from pipetui.schedules.actions import WEIGHT
from pipetui.worker.data import Corpus
from pipetui.worker.deferral import Deferral
from pipetui.worker.devices import check_gpu_memory
from pipetui.worker.emulation import stand_in_loss
from pipetui.worker.model import next_token_loss
from pipetui.worker.stages import build_module, build_stage, loss_function, prepare_step
from pipetui.worker.tuning import tuned_step
from pipetui.worker.two_way import TwoWay


def accumulate_gradients(
    model: nn.Module, job: Job, batch: tuple[Tensor, Tensor], step: int
) -> Tensor:
    """A step's gradients with no pipeline. Returns the loss, which is the mean over its tokens."""
    settings, losses = job.settings, []
    loss_of = stand_in_loss if settings.emulate else next_token_loss
    lengths = job.lengths(step) or [settings.sequence_length] * settings.microbatches
    pieces = (half.chunk(settings.microbatches) for half in batch)
    total = sum(lengths)
    for inputs, targets, length in zip(*pieces, lengths, strict=True):
        loss = loss_of(model(inputs[:, :length]), targets[:, :length]) / (total / length)
        torch.autograd.backward(loss)
        losses.append(loss.detach())
    return torch.stack(losses).sum()


class Trainer(ABC):
    """Takes a job's steps on one rank, and reports them to a sink."""

    def __init__(
        self, job: Job, sink: Sink, device: torch.device, parameters: Iterable[nn.Parameter]
    ) -> None:
        self.job = job
        self._sink = sink
        self._device = device
        self._corpus = Corpus(job.settings)
        self._optimizer = torch.optim.AdamW(parameters, lr=job.settings.learning_rate, fused=True)
        self._steps_taken = 0

    def step(self, *, warmup: bool) -> None:
        sink, batch = self._sink, self._batch()
        lengths = self.job.lengths(self._steps_taken)
        tokens = lengths and sum(lengths) * self.job.settings.sequences_per_microbatch
        self._line_up()
        sink.add(StepBegan(self._steps_taken, sink.now(), warmup, tokens=tokens or None))
        loss = self._compute_gradients(batch)
        sink.flush()
        start = sink.now()
        self._optimizer.step()
        self._optimizer.zero_grad()
        end = sink.now()
        sink.add(Optimized(start, end))
        reported = None if loss is None or self.job.settings.emulate else loss.item()
        sink.add(StepEnded(self._steps_taken, end, reported, self._buffer_bytes()))
        sink.drain()
        self._steps_taken += 1

    def _batch(self) -> tuple[Tensor, Tensor]:
        inputs, targets = self._corpus.batch(self._steps_taken)
        return inputs.to(self._device), targets.to(self._device)

    def _line_up(self) -> None:  # noqa: B027 (one process has nobody to wait for)
        """Wait for the other ranks, so that a step's time is its own."""

    @abstractmethod
    def _compute_gradients(self, batch: tuple[Tensor, Tensor]) -> Tensor | None:
        """Runs a batch forwards and backwards. Returns the loss, on the rank that has it."""

    def _buffer_bytes(self) -> int | None:
        return None


class PlainTrainer(Trainer):
    """Trains every unit of the model on this process, with no pipeline."""

    def __init__(self, job: Job, sink: Sink, device: torch.device) -> None:
        check_gpu_memory(job, 0, device)
        self._model = build_module(job, 0).to(device)
        super().__init__(job, sink, device, self._model.parameters())
        settings = job.settings
        header = Header(FORMAT_VERSION, 0, 1, 1, settings.microbatches, "plain", [])
        sink.add(structs.replace(header, tokens_per_step=settings.tokens_per_step))

    def _compute_gradients(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        return accumulate_gradients(self._model, self.job, batch, self._steps_taken)


class PipelineTrainer(Trainer):
    """Trains this rank's stages, under torch's schedule."""

    def __init__(self, job: Job, sink: Sink, device: torch.device) -> None:
        torch_private.check_can_train()
        indexes = job.schedule.stages_on[rank := dist.get_rank()]
        check_gpu_memory(job, rank, device)
        modules = {index: build_module(job, index).to(device) for index in indexes}
        is_tuned = job.settings.runtime == TUNED
        split_stages = {stage for stage, kind, _ in job.schedule.rows[rank] if kind == WEIGHT}
        self._deferrals = {index: Deferral(modules[index]) for index in split_stages if is_tuned}
        self._stages = [
            build_stage(job, index, module, self._deferrals.get(index), device)
            for index, module in modules.items()
        ]
        parameters = [p for stage in self._stages for p in stage.submod.parameters()]
        super().__init__(job, sink, device, parameters)
        is_two_way, loss = job.schedule.is_two_way, loss_function(job)
        self._loss = loss
        self._steps_differ = bool(job.settings.uneven and job.settings.uneven.steps[1:])
        prepare_step(job, 0, self._stages, loss)
        if is_two_way:
            self._schedule: Any = TwoWay(job.schedule, self._stages, loss)
        elif is_tuned:
            self._schedule = torch_private.make_runtime(job.schedule, self._stages, loss)
        else:
            self._schedule = torch_private.make_schedule(job.schedule, self._stages, loss)
        # NCCL queues a pair's sends behind its receives, so early ones would deadlock there.
        if is_tuned and device.type == "cpu" and not is_two_way:
            torch_private.receive_early(self._schedule)
        self._probe = Probe(self._schedule, sink, measure_memory=not job.settings.emulate)
        sink.add(
            structs.replace(
                header_of(self._schedule),
                schedule=job.schedule.name,
                source=job.settings.source,
                tokens_per_step=job.settings.tokens_per_step,
            )
        )

    def verify(self) -> tuple[float, float]:
        """How far this rank's gradients, and its loss if it has one, are from one process's.

        The weights stay as they are.
        """
        job, batch = self.job, self._batch()
        loss = self._run_schedule(batch)
        plain = replace(job, settings=replace(job.settings, recompute=NONE))
        modules = [build_module(plain, stage) for stage in range(job.schedule.stages)]
        model = nn.Sequential(*modules).to(self._device)
        expected = accumulate_gradients(model, job, batch, self._steps_taken)
        errors = [
            (_gradient(ours) - _gradient(theirs)).abs().max()
            for stage in self._stages
            for ours, theirs in zip(
                stage.submod.parameters(), modules[stage.stage_index].parameters(), strict=True
            )
        ]
        self._optimizer.zero_grad()
        loss_error = 0.0 if loss is None else (loss - expected).abs().item()
        return torch.stack(errors).max().item(), loss_error

    def _batch(self) -> tuple[Tensor, Tensor]:
        if self._steps_differ:
            prepare_step(self.job, self._steps_taken, self._stages, self._loss)
        return super()._batch()

    def _line_up(self) -> None:
        dist.barrier(device_ids=[self._device.index] if self._device.type == "cuda" else None)

    def _compute_gradients(self, batch: tuple[Tensor, Tensor]) -> Tensor | None:
        if not self.job.observe:
            return self._run_schedule(batch)
        for deferral in self._deferrals.values():
            deferral.meter = self._probe.meter
        with self._probe.installed(), self._probe.step():
            loss = self._run_schedule(batch)
        if not self._steps_differ:
            self._probe.repeat_memory()
        return loss

    def _run_schedule(self, batch: tuple[Tensor, Tensor]) -> Tensor | None:
        inputs, targets = batch
        losses: list[Tensor] = []
        with tuned_step() if self.job.settings.runtime == TUNED else nullcontext():
            self._schedule.step(
                *([inputs] if self._stages[0].is_first else []),
                target=targets if self._stages[-1].is_last else None,
                losses=losses,
                return_outputs=False,
            )
        return torch.stack([loss.detach() for loss in losses]).mean() if losses else None

    def _buffer_bytes(self) -> int:
        return self._probe.buffer_bytes()


def _gradient(parameter: Tensor) -> Tensor:
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
