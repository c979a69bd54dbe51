"""The keys of a profile's [sweep] table that are not lists of a setting's values."""

from dataclasses import dataclass

from pipetui.settings.fields import setting
from pipetui.settings.kinds import ScheduleName, Whole


@dataclass(frozen=True)
class SweepOptions:
    # fmt: off
    baseline: str = setting(
        "gpipe", "sweep", "Baseline", ScheduleName(),
        "The schedule that speedups are measured against.")
    rounds: int = setting(
        20, "sweep", "Rounds", Whole(2, 10_000),
        "Paired steps of each configuration. More rounds resolve smaller differences.")
    # fmt: on
