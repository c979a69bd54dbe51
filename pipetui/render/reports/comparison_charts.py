"""The Compare tab's charts: against M, and on request against a hand-off's cost or the width."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pipetui.base.text import number
from pipetui.jobs.comparing_settings import Widths, against_width
from pipetui.jobs.comparison import (
    MAX_PLOTTED_ACTIONS,
    Comparison,
    Curves,
    against_hand_off,
    against_microbatches,
)
from pipetui.render.charts.model import Chart, Series
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import FIELDS, Settings

# The settings that the charts can be drawn against, in the order in which they are offered.
AGAINST = ("microbatches", "latency", "overhead", "dim")


class Plots(NamedTuple):
    """One or two charts by title, and what they show in words."""

    charts: dict[str, Chart]
    lessons: Sequence[str] = ()


def _series(curves: Curves, schedules: Mapping[str, Schedule], scale: float = 1.0) -> list[Series]:
    return [
        Series(title, [(x * scale, y * scale) for x, y in points], schedule=schedules[title].name)
        for title, points in curves.items()
    ]


def comparison_plots(comparison: Comparison, against: str, settings: Settings) -> Plots:
    schedules = comparison.schedules
    if not schedules:
        return Plots({"Charts": Chart((), empty="Tick a schedule to plot.")})
    if sum(schedule.size for schedule in schedules.values()) > MAX_PLOTTED_ACTIONS:
        return Plots({"Charts": Chart((), empty="Too many actions to plot: lower P or M.")})
    if against == "dim":
        chart, lessons = _width_plot(against_width(schedules, settings), schedules)
        return Plots({"Speedup over GPipe": chart}, lessons)
    if against != "microbatches":
        return _hand_off_plot(comparison, against)
    bubbles, peaks = against_microbatches(schedules, comparison.costs)
    by_count = Chart((), "M", x_name=FIELDS["microbatches"].label)
    bubble = replace(by_count, series=_series(bubbles, schedules), y_format="{:.0%}".format)
    held = replace(by_count, series=_series(peaks, schedules), y_name="peak (microbatches)")
    return Plots({"Bubble": replace(bubble, y_name="bubble"), "Microbatches held": held})


def _hand_off_plot(comparison: Comparison, cost_name: str) -> Plots:
    schedules, costs = comparison.schedules, comparison.costs
    times, crossovers = against_hand_off(schedules, costs, cost_name)
    scale, unit = (1e3, "ms") if next(iter(costs.values())).in_seconds else (1.0, "ticks")
    changes = [
        f"{change.after} takes over from {change.before} at {cost_name} "
        f"{number(change.cost * scale)} {unit}"
        for change in crossovers
    ]
    chart = Chart(
        _series(times, schedules, scale),
        f"{cost_name}, {unit}",
        from_zero=False,
        marks=[(change.cost * scale, number(change.cost * scale)) for change in crossovers],
        y_name=f"step time, {unit}",
    )
    lesson = f"The same schedule stays fastest at every {cost_name} plotted."
    lesson = f"Fastest: {'; '.join(changes)}." if changes else lesson
    return Plots({f"Step time, {unit}": chart}, [lesson])


def _width_plot(
    widths: Widths | None, schedules: Mapping[str, Schedule]
) -> tuple[Chart, list[str]]:
    """The chart, and what it shows in words."""
    if widths is None:
        return Chart((), empty="Speedup against width appears once this machine is calibrated."), []
    curves, crossovers, notes = widths
    if not curves:
        return Chart((), empty=notes[-1]), []
    # Of several crossovers at one width, only the last names a schedule that wins there.
    winners = {change.cost: change.after for change in crossovers}
    first = crossovers[0].before if crossovers else max(curves, key=lambda t: curves[t][0][1])
    later = "".join(f", {title} from dim {number(width)}" for width, title in winners.items())
    chart = Chart(
        _series(curves, schedules),
        "dim",
        y_format="{:.2f}×".format,
        from_zero=False,
        marks=[(width, number(width)) for width in winners],
        y_name="speedup over GPipe",
    )
    words = f"{first} wins on narrow models{later}" if later else f"{first} wins at every width"
    return chart, [f"On this machine, {words}.", *notes]
