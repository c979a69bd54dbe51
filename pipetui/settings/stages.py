"""What each stage holds of the built-in model."""

from itertools import accumulate, pairwise

from pipetui.costs.transformer import FLOAT_BYTES, sizes_of
from pipetui.errors import InputError
from pipetui.settings.jobs import split_of
from pipetui.settings.model import Settings
from pipetui.timeline.model import StageContents


def stage_contents(settings: Settings, stages: int) -> tuple[StageContents, ...]:
    """Nothing if the stages only sleep, or if the model cannot be cut into so many."""
    try:
        split = () if settings.emulate else split_of(settings, stages)
    except InputError:
        return ()
    model = settings.model
    by_kind = {kind: round(sizes_of(model, kind).parameters) for kind in set(model.kinds)}
    before = [0, *accumulate(by_kind[kind] for kind in model.kinds)]
    contents = []
    for first, end in pairwise((0, *accumulate(split))):
        parameters = before[end] - before[first]
        layers = _name_units(first, end, settings.units)
        contents.append(StageContents(layers, parameters, FLOAT_BYTES * parameters))
    return tuple(contents)


def _name_units(first: int, end: int, units: int) -> str:
    """L2a is layer 2's attention, and L2b its MLP."""
    words = ["emb"] * (first == 0)
    # Half-blocks, counted from 0.
    low, high = max(first, 1) - 1, min(end, units - 1) - 2
    if low <= high:
        lowest, highest = f"L{low // 2}{'b' * (low % 2)}", f"L{high // 2}{'a' * (1 - high % 2)}"
        apart = high // 2 - low // 2
        joined = f"{lowest}{' ' if apart == 1 else '–'}{highest}"
        words.append(joined if apart else max(lowest, highest, key=len))
    return " ".join(words + ["head"] * (end == units))
