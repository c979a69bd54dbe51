"""Cutting a job's model into its stages' modules."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

from torch import Tensor, nn

from pipetui.jobs.job import Job
from pipetui.settings.model import Settings
from pipetui.worker import emulation, model
from pipetui.worker.lengths import Unpadded, token_weighted_loss


def build_module(job: Job, stage: int) -> nn.Module:
    if job.settings.emulate:
        return emulation.build_stand_in(job.settings, stage)
    first = sum(job.split[:stage])
    return model.build_units(job.settings, range(first, first + job.split[stage]))


def build_pipelined_module(job: Job, stage: int) -> nn.Module:
    """The same, for inputs that are padded to the one shape that hand-offs have."""
    module = build_module(job, stage)
    if job.settings.lengths and not job.settings.emulate:
        return Unpadded(module, is_last=stage == job.schedule.stages - 1)
    return module


def hand_off_shape(settings: Settings) -> tuple[int, int, int]:
    return settings.sequences_per_microbatch, settings.sequence_length, settings.width


def loss_function(job: Job, lengths: Sequence[int] | None) -> Callable[[Tensor, Tensor], Tensor]:
    """For a pipeline, which takes the mean over its microbatches."""
    if job.settings.emulate:
        return emulation.stand_in_loss
    return partial(token_weighted_loss, fmean(lengths)) if lengths else model.next_token_loss
