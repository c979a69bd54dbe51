"""How long a whole training takes."""

import re
from typing import NamedTuple

from pipetui.base.errors import InputError
from pipetui.base.text import counted, quoted, three_figures
from pipetui.estimates.estimate import Estimate

_FACTORS = {"": 1.0, "K": 1e3, "M": 1e6, "B": 1e9, "G": 1e9, "T": 1e12}
_MOST_TOKENS = 1e18
_HOUR, _DAY = 3600, 86_400


def parse_tokens(text: str) -> float:
    parts = re.fullmatch(r"([0-9]+\.?[0-9]*(?:E\+?[0-9]+)?) ?([KMBGT]?)", text.strip().upper())
    tokens = float(parts[1]) * _FACTORS[parts[2]] if parts else 0
    if not 1 <= tokens <= _MOST_TOKENS:
        raise InputError(f"--tokens must be a count such as 300B, 15T or 2e12, not {quoted(text)}.")
    return tokens


class Training(NamedTuple):
    """With no time for checkpoints, evaluation or restarts."""

    days: float
    gpu_hours: float

    @classmethod
    def of(cls, tokens: float, estimate: Estimate, scale: float = 1.0) -> "Training":
        """`scale` is how many times as long a step really takes."""
        time = scale * tokens / estimate.tokens_per_second
        return cls(time / _DAY, time / _HOUR * estimate.setup.degrees.gpus)

    @property
    def words(self) -> str:
        days = counted(float(f"{self.days:.3g}"), "day")
        return f"{days} and {three_figures(self.gpu_hours)} GPU-hours"
