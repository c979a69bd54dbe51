"""The settings behind a picture or a table, as a line to print under it."""

from collections.abc import Collection

from pipetui.settings.model import COST_ROWS, FIELDS, MODEL_FIELDS, SHAPE, Settings
from pipetui.settings.uneven import LENGTH_KEYS, UNEVEN_KEYS
from pipetui.settings.values import to_text, with_repeats
from pipetui.sources.choose import choose_source

_READ_BY_REAL_RUNS = (*MODEL_FIELDS, "split", "recompute", "device", *LENGTH_KEYS)
# These are worth giving even at their defaults.
_ALWAYS_SHOWN = (
    "processes",
    "microbatches",
    "forward",
    "backward_input",
    "backward_weight",
    "latency",
)
_ALWAYS_SHOWN_FOR_MODELS = (
    "layers",
    "heads",
    "sequence_length",
    "tensor_parallel",
    "data_parallel",
)


def settings_caption(
    settings: Settings, *, is_run: bool = False, varying: Collection[str] = SHAPE
) -> str:
    """The settings that a prediction or a run reads, except any `varying` in the chart or table.

    By default P, M and v are left out, as a timeline's title has them.
    """
    names: Collection[str] = choose_source(settings).reads
    if is_run:
        names = (
            *SHAPE,
            *((*COST_ROWS, *UNEVEN_KEYS, "emulate") if settings.emulate else _READ_BY_REAL_RUNS),
        )
    words = []
    for name, field in FIELDS.items():
        value = getattr(settings, name)
        is_worth_showing = value != field.default or name in (
            *_ALWAYS_SHOWN,
            *_ALWAYS_SHOWN_FOR_MODELS,
        )
        if name in names and is_worth_showing and name not in ("schedule", *varying):
            text = with_repeats(value) if name == "split" else to_text(value)
            words.append(f"{SHAPE.get(name, field.key)} = {text}")
    return f"Settings: {'; '.join(words)}." if words else ""
