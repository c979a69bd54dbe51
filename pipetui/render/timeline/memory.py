"""The strip of activations that a rank holds."""

from collections.abc import Sequence

from pipetui.render.cells import BAR_TOPS, Cells
from pipetui.render.palette import Palette, blend, style
from pipetui.render.timeline.axis import Axis
from pipetui.timeline import metrics
from pipetui.timeline.model import Lane, Timeline
from pipetui.timeline.playback import Scene


def draw_strip(
    scene: Scene, timeline: Timeline, ranks: range, axis: Axis, height: int, palette: Palette
) -> list[Cells]:
    """The most that any of these ranks holds. A full strip is the scene's `memory_scale`."""
    scale = scene.memory_scale(timeline)
    rows = _bars(timeline, ranks, axis, scale, height)
    bright = _bright_columns(scene, axis)
    if scene.earlier:
        bright = axis.clamped(timeline.extent)
        before = _bars(scene.earlier, ranks, axis, scale, height)
        rows = [new[:bright] + old[bright:] for new, old in zip(rows, before, strict=True)]
    track = blend(palette.background, palette.memory, 0.13) if palette.has_colour else None
    end = axis.clamped((scene.earlier or timeline).worked_until)
    strips = [Cells(axis.width, style(palette.memory)) for _ in rows]
    for cells, bars in zip(strips, rows, strict=True):
        cells.fill(0, end, " ", style(blend(palette.memory, palette.background, 0.55), track))
        cells.fill(0, min(bright, end), " ", style(palette.memory, track))
        cells.chars[:] = bars
    return strips


def _bright_columns(scene: Scene, axis: Axis) -> int:
    """The strip is faded after this many."""
    if scene.is_stale:
        return 0
    if scene.cursor is None or scene.critical or scene.picked or scene.microbatch is not None:
        return axis.width
    return axis.clamped(scene.cursor)


def _bars(timeline: Timeline, ranks: range, axis: Axis, scale: float, height: int) -> list[str]:
    in_bytes = timeline.has_bytes
    unit = 1 if in_bytes else metrics.stage_share(timeline)
    end = timeline.extent if timeline.stuck_at is None else timeline.stuck_at
    times = [axis.time(column + 0.5) for column in range(axis.clamped(end))]
    by_rank = []
    for rank in ranks:
        lane = timeline.lanes[rank]
        levels = lane.held_bytes if in_bytes else lane.held_counts
        by_rank.append([_level(lane, levels, time, axis.cell) for time in times])
    steps = 8 * height - 1  # stops short of the blocks above
    shares = (unit * max(column) / scale for column in zip(*by_rank, strict=True))
    # Any memory at all shows as at least one eighth.
    heights = [(min(steps, round(steps * share)) or 1) if share > 0 else 0 for share in shares]
    # For each row from the bottom up, the character to draw for a bar of each height in eighths.
    rows = [(" " * 8 * row + BAR_TOPS).ljust(steps + 1, BAR_TOPS[-1]) for row in range(height)]
    return [
        "".join([bars[value] for value in heights]).ljust(axis.width) for bars in reversed(rows)
    ]


def _level(lane: Lane, levels: Sequence[int], time: float, cell: float) -> float:
    """The most that is held in the cell around `time`.

    A forward saves its activations layer by layer, and a backward frees them so. The level is
    therefore drawn as a slope, from before the action to after it.
    """
    if (index := lane.index_at(time)) < 0:
        return 0
    start, end = lane.starts[index], lane.ends[index]
    before, after = levels[index - 1] if index else 0, levels[index]
    if time >= end:
        return after
    if end - start <= cell:
        return max(before, after)
    highest_at = min(end, time + cell / 2) if after > before else max(start, time - cell / 2)
    return before + (after - before) * (highest_at - start) / (end - start)
