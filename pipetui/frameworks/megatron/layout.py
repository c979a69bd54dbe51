"""Megatron's string for which layers each stage holds."""

from collections.abc import Sequence
from itertools import groupby

from pipetui.costs.stages import Split
from pipetui.frameworks.layers import Ends, StageLayers, stage_layers


def layout_of(stages: Sequence[StageLayers]) -> str:
    """As in Et*3|(tt|)*29m|L."""
    *others, last = map(_letters, stages)
    runs = ((stage, len(list(run))) for stage, run in groupby(others))
    return "".join(f"({each}|)*{n}" if n > 2 else f"{each}|" * n for each, n in runs) + last


def layout_of_split(split: Split, layers: int) -> str:
    return layout_of(stage_layers(split, layers, 2, Ends()))


def _letters(stage: StageLayers) -> str:
    embedding, loss = "E" if stage.has_embedding else "", "L" if stage.has_head else ""
    return embedding + _repeated("t", len(stage.layers)) + _repeated("m", stage.mtp_layers) + loss


def _repeated(letter: str, count: int) -> str:
    return f"{letter}*{count}" if count > 2 else letter * count
