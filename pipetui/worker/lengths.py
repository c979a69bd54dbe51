"""Microbatches of different lengths, on stages that take one shape for all of them.

Only the hand-offs are padded. Each stage cuts its input to the microbatch's length, and does just
that length's work.
"""

from typing import Any

from torch import Tensor, nn
from torch.distributed.pipelining import PipelineStage
from torch.nn import functional

from pipetui.worker.model import next_token_loss
from pipetui.worker.runtime import StepWork


class Unpadded(nn.Module):
    """A stage's units, run on the first `length` tokens. Logits stay that short."""

    def __init__(self, units: nn.Module, *, is_last: bool) -> None:
        super().__init__()
        self.units, self.length, self._is_last = units, 0, is_last

    def forward(self, padded: Tensor) -> Any:
        if not (spare := padded.shape[1] - self.length):
            return self.units(padded)
        # A copy, or autograd would hold on to all of the padded tensor.
        own = padded[:, : self.length]
        output = self.units(own.clone() if own.is_floating_point() else own)
        return output if self._is_last else functional.pad(output, (0, 0, 0, spare))


class UnevenStage(PipelineStage):
    """A stage that tells its `Unpadded` module each microbatch's length."""

    work: StepWork

    def forward_one_chunk(self, *args: Any, **kwargs: Any) -> Any:
        assert isinstance(self.submod, Unpadded) and self.work.lengths
        self.submod.length = self.work.lengths[args[0]]
        return super().forward_one_chunk(*args, **kwargs)


def token_weighted_loss(mean_length: float, logits: Tensor, targets: Tensor) -> Tensor:
    """A microbatch's loss, weighted so that the mean over a step is the mean over its tokens."""
    length = logits.shape[1]
    return next_token_loss(logits, targets[:, :length]) * (length / mean_length)
