"""One rank's share of training a job, a step at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace

import torch
import torch.distributed as dist
from msgspec import structs
from torch import Tensor, nn

from pipetui.costs.transformer import NONE, TUNED
from pipetui.events.records import FORMAT_VERSION, Header, Optimized, StepBegan, StepEnded
from pipetui.jobs.job import Job
from pipetui.recording.sink import Sink
from pipetui.worker.data import Corpus
from pipetui.worker.devices import check_gpu_memory
from pipetui.worker.emulation import stand_in_loss
from pipetui.worker.model import next_token_loss
from pipetui.worker.own_loop import OwnLoop
from pipetui.worker.runtime import Runtime, StepWork
from pipetui.worker.stages import build_module, build_pipelined_module, loss_function
from pipetui.worker.torch_runtime import TorchRuntime


def accumulate_gradients(model: nn.Module, job: Job, work: StepWork) -> Tensor:
    """A step's gradients with no pipeline. Returns the loss, which is the mean over its tokens."""
    settings, losses = job.settings, []
    loss_of = stand_in_loss if settings.emulate else next_token_loss
    lengths = work.lengths or [settings.sequence_length] * settings.microbatches
    pieces = (half.chunk(settings.microbatches) for half in (work.tokens, work.targets))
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
        sink, work = self._sink, self._next_work()
        tokens = work.lengths and sum(work.lengths) * self.job.settings.sequences_per_microbatch
        self._line_up()
        sink.add(StepBegan(self._steps_taken, sink.now(), warmup, tokens=tokens or None))
        loss = self._compute_gradients(work)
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

    def _next_work(self) -> StepWork:
        job, step = self.job, self._steps_taken
        tokens, targets = (half.to(self._device) for half in self._corpus.batch(step))
        lengths, seconds = job.lengths(step), job.emulated_seconds(step)
        return StepWork(tokens, targets, loss_function(job, lengths), lengths, seconds)

    def _line_up(self) -> None:  # noqa: B027 (one process has nobody to wait for)
        """Wait for the other ranks, so that a step's time is its own."""

    @abstractmethod
    def _compute_gradients(self, work: StepWork) -> Tensor | None:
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

    def _compute_gradients(self, work: StepWork) -> Tensor:
        return accumulate_gradients(self._model, self.job, work)


class PipelineTrainer(Trainer):
    """Trains this rank's stages."""

    def __init__(self, job: Job, sink: Sink, device: torch.device) -> None:
        settings, rank = job.settings, dist.get_rank()
        check_gpu_memory(job, rank, device)
        self._modules = {
            stage: build_pipelined_module(job, stage).to(device)
            for stage in job.schedule.stages_on[rank]
        }
        super().__init__(job, sink, device, nn.ModuleList(self._modules.values()).parameters())
        runtime = OwnLoop if settings.runtime == TUNED or job.schedule.is_two_way else TorchRuntime
        self._runtime: Runtime = runtime(job, self._modules, sink, device)
        self._steps_differ = bool(settings.uneven and settings.uneven.steps[1:])
        sink.add(
            structs.replace(
                self._runtime.header(),
                schedule=job.schedule.name,
                source=settings.source,
                tokens_per_step=settings.tokens_per_step,
            )
        )

    def verify(self) -> tuple[float, float]:
        """How far this rank's gradients, and its loss if it has one, are from one process's.

        The weights stay as they are.
        """
        job, work = self.job, self._next_work()
        loss = self._runtime.run(work, observe=False)
        plain = replace(job, settings=replace(job.settings, recompute=NONE))
        modules = [build_module(plain, stage) for stage in range(job.schedule.stages)]
        expected = accumulate_gradients(nn.Sequential(*modules).to(self._device), job, work)
        errors = [
            (_gradient(ours) - _gradient(theirs)).abs().max()
            for stage, module in self._modules.items()
            for ours, theirs in zip(module.parameters(), modules[stage].parameters(), strict=True)
        ]
        self._optimizer.zero_grad()
        loss_error = 0.0 if loss is None else (loss - expected).abs().item()
        return torch.stack(errors).max().item(), loss_error

    def _line_up(self) -> None:
        dist.barrier(device_ids=[self._device.index] if self._device.type == "cuda" else None)

    def _compute_gradients(self, work: StepWork) -> Tensor | None:
        loss = self._runtime.run(work, observe=self.job.observe)
        if not self._steps_differ:
            self._runtime.repeat_memory()
        return loss

    def _buffer_bytes(self) -> int:
        return self._runtime.buffer_bytes()


def _gradient(parameter: Tensor) -> Tensor:
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
