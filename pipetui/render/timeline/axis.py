"""The time axis: its scale, its ticks, and the phases that are bracketed on it."""

import math
from typing import NamedTuple

from pipetui.render.cells import Cells
from pipetui.render.palette import Palette, style
from pipetui.render.scales import round_ticks
from pipetui.schedules.actions import FORWARD
from pipetui.timeline.model import Timeline
from pipetui.timeline.phases import phases
from pipetui.timeline.playback import Scene

# Added before a floor, this rounds to the nearest column. Ties go up despite float error.
ROUNDING = 0.5 + 1e-6
# How much of the width may go unused so that a forward is a whole number of cells.
_MOST_WASTE = 0.25


class Axis(NamedTuple):
    """The scale of time: column 0 begins at `start`, and each of `width` columns lasts `cell`."""

    start: float
    cell: float
    width: int

    def column(self, time: float) -> int:
        return math.floor((time - self.start) / self.cell + ROUNDING)

    def clamped(self, time: float) -> int:
        return min(max(self.column(time), 0), self.width)

    def time(self, column: float) -> float:
        return self.start + column * self.cell


def axis_for(scene: Scene, width: int, *, has_colour: bool) -> Axis:
    if scene.window:
        start, end = scene.window
        return Axis(start, (end - start) / width, width)
    cell = max(scene.extent, scene.least_extent) / width
    if all(timeline.is_simulated for timeline in scene.stack):
        cell = _snapped(cell, max(scene.stack, key=lambda each: each.virtual_stages), has_colour)
    return Axis(0.0, cell, width)


def _snapped(cell: float, timeline: Timeline, has_colour: bool) -> float:
    """A longer cell, in which equal actions come out equally wide.

    The cell divides the forwards of all a rank's stages together where it can, so that the scale
    stays as v changes.
    """
    lane, stages = timeline.lanes[0], timeline.virtual_stages
    if not lane or lane.kinds[0] != FORWARD or not (forward := lane.span(0).duration):
        return cell
    cells = forward / cell + 1e-9
    if not has_colour:  # letters cannot share a cell
        return forward / int(cells) if cells >= 1 else cell
    if cells < 0.5:
        return cell
    if cells < 1:
        return forward / (0.75 if cells >= 0.75 else 0.5)
    snapped = int(cells * stages) / stages
    parts = 4 if stages == 1 else 2 * stages
    is_close = snapped >= (1 - _MOST_WASTE) * cells
    return forward / (snapped if is_close else int(parts * cells) / parts)


def tick_unit(length: float, in_seconds: bool) -> tuple[float, str]:
    """For an axis of this length: the factor to multiply times by, and the resulting unit."""
    if not in_seconds:
        return 1.0, "ticks"
    return (1e3, "ms") if length < 10 else (1.0, "s")


def draw_ticks(axis: Axis, timeline: Timeline, palette: Palette) -> tuple[Cells, str]:
    """The row of ticks, and their unit."""
    cells, end = Cells(axis.width, style(palette.muted)), axis.time(axis.width)
    factor, unit = tick_unit(end, timeline.in_seconds)
    for tick in round_ticks(axis.start * factor, end * factor, max(2, axis.width // 6)):
        if timeline.stuck_at is not None and tick > timeline.stuck_at * factor:
            break
        label, at = f"▏{tick:.7g}", axis.column(tick / factor)
        if at >= 0 and at + len(label) <= axis.width and cells.chars[at] == " ":
            cells.chars[at : at + len(label)] = label
    return cells, unit


def draw_phases(axis: Axis, timeline: Timeline, palette: Palette) -> Cells:
    cells, line = Cells(axis.width, style()), style(palette.muted)
    for name, start, end in phases(timeline):
        left, right = axis.clamped(start), axis.clamped(end)
        if right - left < 2:
            continue
        cells.write(left, f"╰{'─' * (right - left - 2)}╯", line)
        label = f" {name} " if right - left >= len(name) + 4 else name
        if len(label) <= right - left:
            cells.write(left + (right - left - len(label)) // 2, label, style(palette.text))
    return cells


def draw_pointer(axis: Axis, column: int | None, clock: str, palette: Palette) -> Cells:
    """The head of the cursor, on a row of its own."""
    cells, look = Cells(axis.width, style()), style(palette.text, bold=True)
    if column is not None and 0 <= column <= axis.width:
        column = min(column, axis.width - 1)
        fits = column + 2 + len(clock) <= axis.width
        cells.write(column + 2 if fits else column - 1 - len(clock), clock, look)
        cells.write(column, "▼", look)
    return cells
