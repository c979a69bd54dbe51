"""The stock runtime: torch's own stages and schedule, watched through the recorder's hooks."""

from collections.abc import Mapping
from contextlib import ExitStack, nullcontext

import torch
from torch import Tensor, nn
from torch.distributed.pipelining import PipelineStage

from pipetui.events.records import Header
from pipetui.jobs.job import Job
from pipetui.recording import torch_private
from pipetui.recording.probe import Probe, header_of
from pipetui.recording.sink import Sink
from pipetui.worker.emulation import SleepingStage
from pipetui.worker.lengths import UnevenStage
from pipetui.worker.runtime import StepWork
from pipetui.worker.stages import hand_off_shape


class TorchRuntime:
    """`modules` are the rank's, by stage."""

    _work: StepWork

    def __init__(
        self, job: Job, modules: Mapping[int, nn.Module], sink: Sink, device: torch.device
    ) -> None:
        torch_private.check_can_train()
        self._stages = [_build_stage(job, *each, device) for each in modules.items()]
        self._schedule = torch_private.make_schedule(
            job.schedule, self._stages, lambda output, targets: self._work.loss(output, targets)
        )
        self._probe = Probe(self._schedule, sink, measure_memory=not job.settings.emulate)
        self._hooks = ExitStack()  # never closed: the stages go when the runtime does
        if job.observe:
            self._hooks.enter_context(self._probe.installed())

    def header(self) -> Header:
        return header_of(self._schedule)

    def run(self, work: StepWork, *, observe: bool) -> Tensor | None:
        self._work = work
        for stage in self._stages:
            if isinstance(stage, SleepingStage | UnevenStage):
                stage.work = work
        losses: list[Tensor] = []
        with self._probe.step() if observe else nullcontext():
            self._schedule.step(
                *([work.tokens] if self._stages[0].is_first else []),
                target=work.targets if self._stages[-1].is_last else None,
                losses=losses,
                return_outputs=False,
            )
        return torch.stack([loss.detach() for loss in losses]).mean() if losses else None

    def repeat_memory(self) -> None:
        self._probe.repeat_memory()

    def buffer_bytes(self) -> int:
        return sum(map(torch_private.receive_buffer_bytes, self._stages))


def _build_stage(job: Job, index: int, module: nn.Module, device: torch.device) -> PipelineStage:
    settings, count = job.settings, job.schedule.stages
    *shape, width = hand_off_shape(settings)

    def floats(width: int) -> Tensor:
        return torch.empty(*shape, width, device="meta", requires_grad=True)

    makes_logits = index == count - 1 and not settings.emulate
    tokens = torch.empty(shape, dtype=torch.long, device="meta")
    stage_class: type[PipelineStage] = PipelineStage
    if settings.emulate:
        stage_class = SleepingStage
    elif settings.lengths:
        stage_class = UnevenStage
    # Given the shapes, torch skips the extra forward and backward that it infers them with.
    stage = stage_class(
        module,
        index,
        count,
        device,
        input_args=tokens if index == 0 else floats(width),
        output_args=floats(settings.vocab_size if makes_logits else width),
    )
    if isinstance(stage, UnevenStage):
        torch_private.skip_output_check(stage)
    if device.type == "cpu":
        torch_private.skip_warm_up(stage)
    return stage
