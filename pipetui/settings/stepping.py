"""The next value up or down for a number in a form."""

from collections.abc import Mapping

from pipetui.base.errors import InputError
from pipetui.settings.fields import Field
from pipetui.settings.values import Integer, Number, OneOrList, Swept, to_number, to_text

_DOUBLED: tuple[str, ...] = ("sequence_length", "vocab_size", "learning_rate", "emulate", "timeout")
_DOUBLED += "tensor_parallel", "data_parallel", "context_parallel", "expert_parallel"
_DOUBLED += "expert_tensor_parallel", "shard_group", "gpus", "global_batch_size", "network_speed"
_SHARES = ("efficiency", "headroom")
_DIM_PER_HEAD_STEP = 8
_COST_STEP, _SHARE_STEP = 0.25, 0.02


def _bounds(field: Field) -> Number | None:
    kind = field.kind.item if isinstance(field.kind, Swept) else field.kind
    kind = kind.item if isinstance(kind, OneOrList) else kind
    return kind if isinstance(kind, Number) else None


def _number(text: str, otherwise: float | None) -> float | None:
    try:
        return to_number(text) if text else otherwise
    except InputError:
        return None


def can_step(field: Field, text: str) -> bool:
    return _bounds(field) is not None and _number(text, field.default) is not None


def stepped(field: Field, texts: Mapping[str, str], direction: int) -> str:
    """The field's next value up or down, given the text that each field of the form shows."""
    bounds, value = _bounds(field), _number(texts[field.name], field.default)
    assert bounds is not None and value is not None
    if field.name in _DOUBLED:
        value *= 2.0**direction
    elif field.name in _SHARES:
        value = round(value + direction * _SHARE_STEP, 3)
    else:
        size = 1 if isinstance(bounds, Integer) else _COST_STEP
        # These two must stay multiples of another setting.
        if field.name == "dim":
            size = _DIM_PER_HEAD_STEP * max(1, _number(texts.get("heads", ""), 1) or 1)
        elif field.name == "batch_size":
            size = max(1, _number(texts.get("microbatches", ""), 1) or 1)
        # To the next multiple that way, unless that leaves the bounds.
        following = direction * size * (direction * value // size + 1)
        value = following if following >= bounds.least else value
    value = min(max(value, bounds.least), bounds.most)
    return str(int(value)) if isinstance(bounds, Integer) else to_text(abs(float(value)))
