"""A timeline's legend and headline figures, and a timeline ready to print."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rich.console import Console
from rich.segment import Segment, SegmentLines
from rich.table import Table
from rich.text import Text

from pipetui.base.text import byte_size, counted, printable
from pipetui.render.palette import DARK, Palette, block_colour, style
from pipetui.render.timeline.blocks import BOTH, GOING_UP
from pipetui.render.timeline.lanes import IDLE, INTERVAL_MARKS
from pipetui.render.timeline.pairs import PAIR
from pipetui.render.timeline.picture import draw, heading
from pipetui.schedules.actions import BACKWARD, FORWARD, KINDS
from pipetui.timeline import metrics
from pipetui.timeline.model import ESTIMATED, REPLICAS, Timeline
from pipetui.timeline.playback import Scene

if TYPE_CHECKING:
    from pipetui.estimates.estimate import Estimate
    from pipetui.simulator.measured_costs import Breakdown

Figures = list[tuple[str, str]]
# A longer estimated pipeline is printed by its ends, as the ranks between repeat their pattern.
_MOST_ESTIMATED_RANKS, _END_RANKS = 8, 3


def legend(stack: Sequence[Timeline], palette: Palette, width: int = 1000) -> Text:
    """The key to what the timelines contain. Entries drop off the end when there is no room."""
    lanes = [lane for timeline in stack for lane in timeline.lanes]
    entries = [
        Text.assemble(
            ("■" if palette.has_colour else kind, block_colour(kind)), f" {about.short_name}"
        )
        for kind, about in KINDS.items()
        if any(kind in lane.kinds for lane in lanes)
    ]
    tint = style(palette.bubble_ink, palette.bubble if palette.has_colour else None)
    entries.append(Text.assemble((IDLE, tint), " bubble"))
    if any(lane.together for lane in lanes):
        both = PAIR, style(block_colour(FORWARD), block_colour(BACKWARD))
        entries.append(Text.assemble(both if palette.has_colour else BOTH, " at once"))
    pale, one_way = ("■", block_colour(FORWARD, 1, 2)), [t for t in stack if not t.is_two_way]
    if len(one_way) < len(stack):
        entries.append(Text.assemble(pale if palette.has_colour else GOING_UP, " going up"))
    entries.append(Text.assemble(("▄", palette.memory), f" {held_name(stack)}"))
    if palette.has_colour and any(len(lane.stages) > 1 for t in one_way for lane in t.lanes):
        entries.append(Text.assemble(pale, " later stage"))
    others = {interval.kind for lane in lanes for interval in lane.intervals[-1:]} - {REPLICAS}
    if any(metrics.replica_wait(timeline) for timeline in stack):
        entries.insert(-1, Text(f"{INTERVAL_MARKS[REPLICAS]} waits for replicas"))
    entries += [Text(f"{mark} {kind}") for kind, mark in INTERVAL_MARKS.items() if kind in others]
    while len(entries) > 1 and sum(len(entry) + 2 for entry in entries) - 2 > width:
        entries.pop()
    return Text("  ", style=palette.muted).join(entries)


def held_name(stack: Sequence[Timeline]) -> str:
    """What the memory strips show."""
    return "activations held" if any(each.has_bytes for each in stack) else "microbatches held"


def peak_memory(timeline: Timeline) -> str:
    if peaks := metrics.peak_bytes(timeline):
        return byte_size(max(peaks))
    return counted(max(metrics.peak_microbatches(timeline)), "microbatch")


def fit_words(estimate: "Estimate") -> str:
    return f"{byte_size(estimate.peak_bytes)}, {estimate.fit}"


def timeline_figures(timeline: Timeline) -> Figures:
    figures = [
        ("step time", timeline.format_length(metrics.step_time(timeline))),
        ("bubble", f"{metrics.bubble(timeline):.1%}"),
        ("peak memory", peak_memory(timeline)),
        ("hand-offs", f"{metrics.hand_offs(timeline):,}"),
    ]
    longest = metrics.longest_rank_time(timeline)
    if longest < timeline.makespan * 0.999:
        figures.append(("longest rank", timeline.format_length(longest)))
    return figures


def breakdown_figures(breakdown: "Breakdown") -> Figures:
    parts = {
        "compute": breakdown.compute,
        "schedule's bubble": breakdown.bubble,
        "stage imbalance": breakdown.imbalance,
        "hand-offs, contention": breakdown.rest,
    }
    if breakdown.replicas:
        parts["replicas"] = breakdown.replicas
    total, show = sum(parts.values()) or 1.0, breakdown.predicted.format_length
    return [(name, f"{show(value)} · {value / total:.0%}") for name, value in parts.items()]


def breakdown_titles(step: Timeline) -> tuple[str, str]:
    return heading(step), "Simulated with that step's own costs, with free hand-offs"


def figure_row(figures: Figures, palette: Palette) -> Table:
    """Each value under its name, spread across the width."""
    table = Table.grid(expand=True, padding=(0, 1))
    for _ in figures:
        table.add_column(no_wrap=True)
    table.add_row(*(Text(name, style(palette.muted)) for name, _ in figures))
    table.add_row(*(Text(value, style(bold=True)) for _, value in figures))
    return table


def palette_for(console: Console) -> Palette:
    has_colour = console.color_system is not None and not console.no_color
    return DARK if has_colour else replace(DARK, has_colour=False)


def print_picture(console: Console, timeline: Timeline) -> None:
    """Print a timeline with its heading and legend, as wide as the console."""
    palette, stages = palette_for(console), counted(timeline.stages, "stage")
    shape = f"P = {timeline.processes}, M = {timeline.microbatches}, {stages}"
    name = heading(timeline, with_shape=False)
    console.print(Text.assemble((name, "bold"), (f"   {shape}", palette.muted)))
    picture = draw(Scene((timeline,)), palette, console.width)
    lines = list(picture.lines)
    if timeline.source == ESTIMATED and timeline.processes > _MOST_ESTIMATED_RANKS:
        first, end = _END_RANKS, timeline.processes - _END_RANKS
        between = Segment(f"⋮ ranks {first}–{end - 1}", style(palette.muted))
        lines[picture.rows.index(first) : picture.rows.index(end)] = [[between]]
    console.print(SegmentLines(lines, True))
    console.print(legend([timeline], palette))
    for note in timeline.notes:
        console.print(Text(printable(note), palette.warning))
