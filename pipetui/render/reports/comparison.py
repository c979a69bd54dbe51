"""The Compare tab's table and plots."""

from dataclasses import dataclass

from rich.console import Group
from rich.table import Table
from rich.text import Text

from pipetui.render.charts import Chart, Series
from pipetui.render.palette import Palette
from pipetui.render.reports.figures import peak_memory
from pipetui.simulator.comparison import (
    MAX_PLOTTED_ACTIONS,
    ComparedTimeline,
    Comparison,
    Curves,
    against_hand_off,
    against_microbatches,
    differing_settings,
)
from pipetui.text import number, printable
from pipetui.timeline import metrics


def entry_title(entry: ComparedTimeline) -> str:
    source = entry.timeline.source
    return entry.label if source in entry.label else f"{entry.label} · {source}"


def comparison_table(comparison: Comparison, palette: Palette) -> Group:
    """A star marks the fastest of like predictions. Ranking real runs takes a sweep."""
    entries = comparison.entries
    predicted = entries[: len(comparison.schedules)]
    is_fair = len({(e.timeline.processes, e.timeline.microbatches) for e in predicted}) == 1
    rivals = [entry.timeline.makespan for entry in predicted]
    table = Table(box=None, expand=True, padding=(0, 1), header_style=f"not bold {palette.muted}")
    table.add_column("", no_wrap=True, ratio=3)
    for name in ("step time", "bubble", "peak memory", "hand-offs"):
        table.add_column(name, justify="right", no_wrap=True)
    for entry in entries:
        timeline = entry.timeline
        is_ranked = is_fair and entry in predicted
        leads = is_ranked and timeline.makespan <= min(rivals) * (1 + 1e-9) < max(rivals)
        time = timeline.format_time(timeline.makespan)
        table.add_row(
            Text(printable(entry_title(entry))),
            Text(f"★ {time}", palette.good) if leads else Text(time),
            f"{metrics.bubble(timeline):.1%}",
            peak_memory(timeline),
            f"{metrics.hand_offs(timeline):,}",
        )
    lines = [
        Text.assemble((f" {printable(entry.label)} has ", palette.muted), printable(difference))
        for entry, difference in zip(entries, differing_settings(entries), strict=True)
        if difference
    ]
    return Group(table, *lines)


@dataclass(frozen=True)
class Plots:
    bubble: Chart
    memory: Chart
    hand_off: Chart
    lesson: str = ""


def _series(curves: Curves, scale: float = 1.0) -> list[Series]:
    return [
        Series(title, [(x * scale, y * scale) for x, y in points])
        for title, points in curves.items()
    ]


def comparison_plots(comparison: Comparison, cost_name: str) -> Plots:
    schedules, costs = comparison.schedules, comparison.costs
    if not schedules or sum(schedule.size for schedule in schedules.values()) > MAX_PLOTTED_ACTIONS:
        reason = (
            "Too many actions to plot: lower P or M." if schedules else "Tick a schedule to plot."
        )
        blank = Chart((), empty=reason)
        return Plots(blank, blank, blank)
    bubbles, peaks = against_microbatches(schedules, costs)
    times, crossovers = against_hand_off(schedules, costs, cost_name)
    scale, unit = (1e3, " ms") if costs.in_seconds else (1.0, "")
    changes = [
        f"{change.after} takes over from {change.before} at {cost_name} "
        f"{number(change.cost * scale)}{unit}"
        for change in crossovers
    ]
    return Plots(
        Chart(_series(bubbles), "M", y_format="{:.0%}".format),
        Chart(_series(peaks), "M"),
        Chart(
            _series(times, scale),
            f"hand-off {cost_name}{unit}",
            from_zero=False,
            marks=[(change.cost * scale, number(change.cost * scale)) for change in crossovers],
        ),
        f"Fastest: {'; '.join(changes)}."
        if changes
        else f"The same schedule stays fastest at every {cost_name} plotted.",
    )
