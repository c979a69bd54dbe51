"""The degrees of parallelism, and which of them a model allows."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from pipetui.base.errors import SettingError
from pipetui.base.text import counted, listed
from pipetui.costs.models.architecture import Architecture

# More values than this are cut down to the two nearest.
_MOST_LISTED = 8


class Degrees(NamedTuple):
    """How many ways a job is divided along each axis.

    Experts are spread over the GPUs that the tensor, context and data degrees make up.
    """

    pipeline: int
    tensor: int
    context: int
    data: int
    expert: int
    # The GPUs that share each expert's matrices.
    expert_tensor: int = 1

    @property
    def per_rank(self) -> int:
        """The GPUs that share one place in the pipeline."""
        return self.tensor * self.context * self.data

    @property
    def gpus(self) -> int:
        return self.pipeline * self.per_rank

    @property
    def expert_spread(self) -> int:
        """The GPUs that share one copy of a layer's experts."""
        return self.expert * self.expert_tensor


def divisors(total: int) -> list[int]:
    small = [each for each in range(1, math.isqrt(total) + 1) if not total % each]
    return sorted({*small, *(total // each for each in small)})


def nearest(values: Iterable[int], wanted: int) -> str:
    """Sorted values to offer in place of one that does not work."""
    if len(values := list(values)) > _MOST_LISTED:
        below, above = [v for v in values if v < wanted], [v for v in values if v > wanted]
        values = below[-1:] + above[:1]
    return listed(values)


def require_divisor(name: str, value: int, total: int, what: str) -> None:
    if total % value:
        raise SettingError(
            name,
            f"{name} must divide {what}, and {value} does not: "
            f"use {nearest(divisors(total), value)}.",
        )


def check_degrees(
    model: Architecture, degrees: Degrees, length: int, sequence_parallel: bool
) -> None:
    """Raises SettingError for a degree that the model or its sequences cannot be divided by."""
    heads, groups = math.gcd(*(mixer.heads for mixer in model.mixers)), model.key_value_heads
    words = f"the {counted(heads, 'head')}"
    if groups != heads:
        words += f" and the {counted(groups, 'key-value head')}"
    require_divisor("tensor_parallel", degrees.tensor, groups, words)
    # Each GPU takes an early and a late piece of the sequence, to even out the masked work.
    half = 1 if length % 2 else length // 2
    require_divisor("context_parallel", degrees.context, half, f"half of the {length} tokens")
    if sequence_parallel and (tokens := length // degrees.context) % degrees.tensor:
        words += f", and with sequence_parallel on, the {counted(tokens, 'token')} of a sequence"
        require_divisor("tensor_parallel", degrees.tensor, math.gcd(groups, tokens), words)
    _check_experts(model, degrees)


def _check_experts(model: Architecture, degrees: Degrees) -> None:
    if not model.routed_experts:
        if degrees.expert > 1:
            raise SettingError("expert_parallel", "This model has no experts to spread: use 1.")
        if degrees.expert_tensor > 1:
            raise SettingError("expert_tensor_parallel", "This model has no experts to cut: use 1.")
        return
    routed, gpus = model.routed_experts, degrees.per_rank
    words = f"the {routed} experts and the {counted(gpus, 'GPU')} of a rank (TP × CP × DP)"
    require_divisor("expert_parallel", degrees.expert, math.gcd(routed, gpus), words)
    left = gpus // degrees.expert
    words = f"the {counted(left, 'GPU')} of a rank that EP leaves (TP × CP × DP over EP)"
    require_divisor("expert_tensor_parallel", degrees.expert_tensor, left, words)
