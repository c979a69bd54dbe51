"""A causal transformer language model, as a list of units that stages are cut between."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from pipetui.costs.transformer import FULL, TUNED
from pipetui.settings.model import Settings


class Embedding(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.tokens = nn.Embedding(settings.vocab_size, settings.width)
        self.positions = nn.Parameter(0.1 * torch.randn(settings.sequence_length, settings.width))

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.add(self.tokens(tokens), self._positions_of(tokens.shape[1]))

    def _positions_of(self, length: int) -> Tensor:
        return self.positions if length == len(self.positions) else self.positions[:length]


class Attention(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.heads = settings.heads
        self.norm = nn.LayerNorm(settings.width)
        self.project_in = nn.Linear(settings.width, 3 * settings.width)
        self.project_out = nn.Linear(settings.width, settings.width)

    def forward(self, hidden: Tensor) -> Tensor:
        projected = self.project_in(self.norm(hidden)).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return torch.add(hidden, self.project_out(mixed.transpose(1, 2).flatten(2)))


class Mlp(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(settings.width)
        self.widen = nn.Linear(settings.width, 4 * settings.width)
        self.narrow = nn.Linear(4 * settings.width, settings.width)

    def forward(self, hidden: Tensor) -> Tensor:
        return torch.add(hidden, self.narrow(functional.gelu(self.widen(self.norm(hidden)))))


class Head(nn.Sequential):
    def __init__(self, settings: Settings) -> None:
        super().__init__(
            nn.LayerNorm(settings.width), nn.Linear(settings.width, settings.vocab_size)
        )


class Recomputed(nn.Module):
    """A half-block that keeps only its input, and runs again in the backward.

    torch's split backward needs a checkpoint that is not `reentrant`. A `Deferral` needs a
    reentrant one.
    """

    def __init__(self, unit: nn.Module, *, reentrant: bool) -> None:
        super().__init__()
        self.unit, self._reentrant = unit, reentrant

    def forward(self, hidden: Tensor) -> Any:
        return checkpoint(
            self.unit, hidden, use_reentrant=self._reentrant, preserve_rng_state=False
        )


def build_unit(settings: Settings, index: int) -> nn.Module:
    """One unit of the model. Each has its own seed, so its weights do not depend on the split."""
    torch.manual_seed(settings.seed * 10_007 + index)
    if index == 0:
        return Embedding(settings)
    if index == settings.units - 1:
        return Head(settings)
    unit = Attention(settings) if index % 2 else Mlp(settings)
    if settings.recompute == FULL:
        return Recomputed(unit, reentrant=settings.runtime == TUNED)
    return unit


def build_units(settings: Settings, indexes: Iterable[int]) -> nn.Module:
    return nn.Sequential(*(build_unit(settings, index) for index in indexes))


def next_token_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
