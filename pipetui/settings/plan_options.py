"""The keys of a profile's [plan] table."""

from dataclasses import dataclass

from pipetui.settings.fields import setting
from pipetui.settings.kinds import Number


@dataclass(frozen=True)
class PlanOptions:
    # fmt: off
    time_limit: float = setting(
        10.0, "plan", "Time limit s", Number(0, 86_400, "S"),
        "Seconds that the search for a better order may take.")
    # fmt: on
