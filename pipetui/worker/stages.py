"""Cutting a job's model into the modules and stages that torch's pipeline takes."""

from collections.abc import Callable, Sequence
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.distributed.pipelining import PipelineStage

from pipetui.jobs.job import Job
from pipetui.recording import torch_private
from pipetui.worker import emulation, model
from pipetui.worker.deferral import Deferral
from pipetui.worker.lengths import TokenWeightedLoss, UnevenStage, Unpadded


def build_module(job: Job, stage: int) -> nn.Module:
    if job.settings.emulate:
        return emulation.build_stand_in(job.settings, stage)
    first = sum(job.split[:stage])
    return model.build_units(job.settings, range(first, first + job.split[stage]))


def loss_function(job: Job) -> Callable[[Tensor, Tensor], Tensor]:
    """For a pipeline, which takes the mean over its microbatches."""
    if job.settings.emulate:
        return emulation.stand_in_loss
    return TokenWeightedLoss() if job.settings.lengths else model.next_token_loss


def build_stage(
    job: Job, index: int, module: nn.Module, deferral: Deferral | None, device: torch.device
) -> PipelineStage:
    settings, count = job.settings, job.schedule.stages
    shape = settings.sequences_per_microbatch, settings.sequence_length

    def floats(width: int) -> Tensor:
        return torch.empty(*shape, width, device="meta", requires_grad=True)

    makes_logits = index == count - 1 and not settings.emulate
    tokens = torch.empty(shape, dtype=torch.long, device="meta")
    stage_class: type[PipelineStage] = PipelineStage
    if settings.emulate:
        stage_class = emulation.SleepingStage
    elif settings.lengths:
        stage_class, module = UnevenStage, Unpadded(module, is_last=makes_logits)
    # Given the shapes, torch skips the extra forward and backward that it infers them with.
    stage = stage_class(
        module,
        index,
        count,
        device,
        input_args=tokens if index == 0 else floats(settings.width),
        output_args=floats(settings.vocab_size if makes_logits else settings.width),
        dw_builder=deferral.take if deferral else None,
    )
    if isinstance(stage, UnevenStage):
        torch_private.skip_output_check(stage)
    if device.type == "cpu":
        torch_private.skip_warm_up(stage)
    return stage


def prepare_step(job: Job, step: int, stages: Sequence[PipelineStage], loss: object) -> None:
    """Tells the stages and the loss what this step's microbatches are like."""
    lengths, seconds = job.lengths(step) or [], job.emulated_seconds(step)
    for stage in stages:
        if isinstance(stage, emulation.SleepingStage):
            stage.seconds = seconds
        elif isinstance(stage, UnevenStage):
            stage.lengths = lengths
    if isinstance(loss, TokenWeightedLoss):
        loss.mean_length = fmean(lengths)
