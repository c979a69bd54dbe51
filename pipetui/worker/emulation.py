"""Stages that take as long as their costs say, and use almost no processor."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.pipelining import PipelineStage

from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT, Action
from pipetui.settings.model import Settings
from pipetui.worker.runtime import StepWork


class _Scale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(width))

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden * self.scale


def build_stand_in(settings: Settings, stage: int) -> nn.Module:
    """A module that does next to no work, but hands on tensors of the real model's size."""
    torch.manual_seed(settings.seed)
    return _Scale(settings.width) if stage else nn.Embedding(settings.vocab_size, settings.width)


def stand_in_loss(output: Tensor, _targets: Tensor) -> Tensor:
    return output.mean()


@contextmanager
def lasting(seconds: float) -> Iterator[None]:
    """Sleeps until the block has taken this long."""
    deadline = time.monotonic() + seconds
    yield
    time.sleep(max(0.0, deadline - time.monotonic()))


class SleepingStage(PipelineStage):
    """A stage whose actions last the step's `seconds`.

    Sleeping here, and not inside autograd, also times the first stage's I, which torch skips.
    """

    work: StepWork

    def _lasting(self, kind: str, microbatch: int) -> AbstractContextManager[None]:
        return lasting(self.work.seconds[Action(self.stage_index, kind, microbatch)])

    def forward_one_chunk(self, *args: Any, **kwargs: Any) -> Any:
        with self._lasting(FORWARD, args[0]):
            return super().forward_one_chunk(*args, **kwargs)

    def backward_one_chunk(self, *args: Any, **kwargs: Any) -> Any:
        with self._lasting(BACKWARD if kwargs.get("full_backward", True) else INPUT, args[0]):
            return super().backward_one_chunk(*args, **kwargs)

    def backward_weight_one_chunk(self, *args: Any, **kwargs: Any) -> Any:
        with self._lasting(WEIGHT, args[0]):
            return super().backward_weight_one_chunk(*args, **kwargs)
