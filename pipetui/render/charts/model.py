"""A chart as data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pipetui.render.palette import Palette, blend
from pipetui.render.scales import short_number


@dataclass(frozen=True)
class Series:
    """One line, or one set of points or bars.

    `intervals` has a (low, high) for each point. The colour is the `schedule`'s, or else the
    palette's `ink`. A `shade` makes the colour greyer or paler, to tell one schedule's series
    apart.
    """

    label: str
    points: Sequence[tuple[float, float | None]]
    kind: Literal["line", "points", "named points", "line and points", "bars"] = "line"
    intervals: Sequence[tuple[float, float] | None] = ()
    schedule: str = ""
    ink: Literal["text", "muted", "good", "warning"] = "text"
    shade: int = 0
    mark: str = "●"

    def colour(self, palette: Palette) -> str:
        own = (
            palette.schedule_colour(self.schedule) if self.schedule else getattr(palette, self.ink)
        )
        toward = palette.muted if self.shade % 2 else palette.text
        return blend(own, toward, min(0.9, 0.35 + 0.15 * self.shade)) if self.shade else str(own)


@dataclass(frozen=True)
class Chart:
    """Some series, with their axes and guides.

    With `x_names`, x counts the names from 0. `levels` are dotted horizontal lines, and `marks` are
    upright ones. An exported chart names its axes in full, with their units: `y_name`, and
    `x_name`, which defaults to `x_label`.
    """

    series: Sequence[Series]
    x_label: str = ""
    x_names: Sequence[str] = ()
    x_range: tuple[float, float] | None = None
    y_format: Callable[[float], str] = short_number
    from_zero: bool = True
    levels: Sequence[float] = ()
    marks: Sequence[tuple[float, str]] = ()
    empty: str = "Nothing to plot yet."
    x_name: str = ""
    y_name: str = ""


def shaded(series: Sequence[Series]) -> list[Series]:
    """The series, with one schedule's in different shades. The last has the pure colour."""
    return [
        replace(each, shade=sum(other.schedule == each.schedule for other in series[place + 1 :]))
        for place, each in enumerate(series)
    ]
