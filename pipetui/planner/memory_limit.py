"""The memory that a plan must keep to: a limit on activations, a GPU's capacity, or both."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pipetui.base.errors import SettingError
from pipetui.costs.memory import batch_bytes, fixed_bytes
from pipetui.costs.stages import StageCosts
from pipetui.settings.plan_options import ByteLimit


class NothingFitsError(SettingError):
    """No schedule keeps to the memory that there is."""


class MemoryLimit(NamedTuple):
    """How much the ranks may hold, and how much each action makes them hold."""

    # By stage, the activations that a forward saves, and what an I adds to them.
    sizes: tuple[int, ...]
    growth: tuple[int, ...]
    # What the user lets any rank hold.
    user_limit: int | None
    # By rank, what its GPU has left for activations.
    free: tuple[int, ...]
    # From sizes to the unit that the user gave the limit in.
    scale: float
    offset: int

    @classmethod
    def of(
        cls,
        limit: float | ByteLimit | None,
        ranks: list[list[int]],
        cut: StageCosts,
        microbatches: int,
    ) -> "MemoryLimit":
        """For ranks with these stages.

        A limit in microbatches is in even shares of the model, so a larger stage takes more.
        """
        sizes = cut.activations or (1,) * (1 + max(map(max, ranks)))
        growth, free = tuple(max(0, size) for size in cut.growth), tuple[int, ...]()
        if (usable := cut.usable_bytes) is not None:
            free = tuple(usable - fixed_bytes(cut, stages, microbatches) for stages in ranks)
        if isinstance(limit, ByteLimit):
            batch = max(batch_bytes(cut, stages) for stages in ranks)
            return cls(sizes, growth, limit.bytes - batch, free, 1.0, batch)
        share = sum(sizes) / len(ranks)
        user_limit = None if limit is None else math.floor(limit * share * (1 + 1e-12))
        return cls(sizes, growth if free else (), user_limit, free, 1 / share, 0)

    @property
    def is_unlimited(self) -> bool:
        return self.user_limit is None and not self.free

    def capacity(self, rank: int) -> float:
        limit = math.inf if self.user_limit is None else self.user_limit
        return min(limit, self.free[rank]) if self.free else limit

    def excess(self, peaks: Sequence[int]) -> int:
        """By how much the fullest rank is over."""
        return int(max(0, *(peak - self.capacity(rank) for rank, peak in enumerate(peaks))))

    def in_limit_unit(self, activations: int) -> float:
        """A rank's activations in the unit that the user gave: bytes or microbatches."""
        return activations * self.scale + self.offset
