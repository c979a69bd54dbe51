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
