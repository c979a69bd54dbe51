"""The rules between the settings of a model and its batch."""

from pipetui.base.errors import SettingError
from pipetui.base.text import listed
from pipetui.settings.model import Settings


def nearest_multiples(value: int, factor: int) -> str:
    below = value - value % factor
    return listed(multiple for multiple in (below, below + factor) if multiple)


def check_model(settings: Settings) -> None:
    """Raises SettingError for sizes that do not divide."""
    if not settings.model and settings.width % settings.heads:
        raise SettingError(
            "dim",
            f"dim must be a multiple of the {settings.heads} heads, and {settings.width} is not: "
            f"use {nearest_multiples(settings.width, settings.heads)}.",
        )
    if settings.batch_size and settings.batch_size % settings.microbatches:
        raise SettingError(
            "batch_size",
            f"A batch of {settings.batch_size} does not divide into {settings.microbatches} equal "
            f"microbatches: use {nearest_multiples(settings.batch_size, settings.microbatches)}.",
        )


def check_lengths(settings: Settings) -> None:
    """Raises SettingError for a microbatch that is longer than the model's sequences."""
    if not (lengths := settings.lengths):
        return
    for number, step in enumerate(lengths.steps):
        if (longest := max(step)) > settings.sequence_length:
            raise SettingError(
                lengths.setting,
                f"{lengths.place_of(number, step.index(longest))}: {longest:,} is past the model's "
                f"{settings.sequence_length:,} tokens. Raise sequence_length, or shorten it.",
            )
