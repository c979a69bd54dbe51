"""One rank's rows of cells. The work depends on the view's width, not on the lane's length."""

import re
from weakref import WeakKeyDictionary

from pipetui.render.cells import Cells
from pipetui.render.palette import Palette, blend, style
from pipetui.render.timeline.axis import Axis
from pipetui.render.timeline.bands import draw_bands, mixes_of
from pipetui.render.timeline.blocks import (
    Block,
    Emphasis,
    draw_blocks,
    draw_labels,
    draw_letters,
    place,
)
from pipetui.render.timeline.pairs import draw_pairs, second_halves
from pipetui.timeline.model import OPTIMIZER, REPLICAS, SEND, Lane, Timeline

IDLE = "·"
INTERVAL_MARKS = {OPTIMIZER: "▒", SEND: "»", REPLICAS: "≈"}
_BUBBLE = "bubble"
_WIDE_GAP = re.compile(f"{IDLE}{{{len(_BUBBLE)},}}")

# Playing moves the cursor and not the view, so a lane's last blocks usually serve again.
_last_placed: WeakKeyDictionary[Lane, tuple[tuple[Axis, bool], list[Block] | None]] = (
    WeakKeyDictionary()
)


def label_row(height: int) -> int:
    return (height - 1) // 2


def blocks_of(lane: Lane, axis: Axis, palette: Palette) -> list[Block] | None:
    """The lane's blocks in view, or None if it is too crowded to draw each action."""
    view = axis, palette.has_colour
    if lane not in _last_placed or _last_placed[lane][0] != view:
        _last_placed[lane] = view, place(lane, axis, has_colour=palette.has_colour)
    return _last_placed[lane][1]


def draw_lane(
    timeline: Timeline,
    rank: int,
    axis: Axis,
    end: float,
    palette: Palette,
    emphasis: Emphasis,
    height: int,
) -> list[Cells]:
    """A lane's rows. Time up to `end` that no action fills is bubble.

    Rows that look the same are one object.
    """
    lane, stages, foot = timeline.lanes[rank], timeline.stages_on(rank), None
    blocks = blocks_of(lane, axis, palette)
    ground = _ground(lane, axis, end, palette, emphasis, is_crowded=blocks is None)
    if blocks is None:
        mixes, rows = mixes_of(lane, axis, emphasis), [ground.copy() for _ in range(height)]
        for row, cells in enumerate(rows):
            draw_bands(cells, mixes, palette, row, height)
        return rows
    if palette.has_colour:
        if lane.together:
            draw_blocks(foot := ground.copy(), stages, second_halves(blocks), palette, emphasis)
        draw_blocks(ground, stages, blocks, palette, emphasis)
        labelled = draw_labels(ground, blocks, height)
        _name_the_bubble(labelled[0], palette, emphasis)
    else:
        labelled, up_stage = [ground.copy()], stages[1] if timeline.is_two_way else None
        draw_letters(ground, lane, blocks, emphasis, labels=False, up_stage=up_stage)
        draw_letters(labelled[0], lane, blocks, emphasis, labels=True, up_stage=up_stage)
    middle = label_row(height)
    by_row = dict(zip((middle, middle + 1, middle - 1), labelled, strict=False))
    rows = [by_row.get(row, ground) for row in range(height)]
    return draw_pairs(rows, ground, foot, blocks) if foot else rows


def _ground(
    lane: Lane, axis: Axis, end: float, palette: Palette, emphasis: Emphasis, *, is_crowded: bool
) -> Cells:
    """What lies under a lane's blocks: the bubble, and marks for time outside any action."""
    cells, idle = Cells(axis.width, style()), axis.clamped(end)
    bright = min(idle, max(0, emphasis.until))
    tint = palette.bubble if palette.has_colour else None
    cells.fill(0, bright, IDLE, style(blend(palette.bubble_ink, palette.bubble, 0.55), tint))
    faded = tint and palette.faded(tint)
    cells.fill(bright, idle, IDLE, style(palette.faded(palette.bubble_ink), faded))
    visible = lane.intervals_between(axis.start, axis.time(axis.width))
    for start, stop, kind in visible[-1:] if is_crowded else visible:
        if kind in INTERVAL_MARKS:
            left = axis.clamped(start)
            ink = palette.muted if left < emphasis.until else palette.faint
            bubble_tint = tint if left < bright else faded
            look = style(ink, None if kind == OPTIMIZER else bubble_tint)
            cells.fill(left, axis.clamped(stop), INTERVAL_MARKS[kind], look)
    return cells


def _name_the_bubble(cells: Cells, palette: Palette, emphasis: Emphasis) -> None:
    """Write "bubble" in the lane's widest gap, if the gap has room."""
    # Not in the last two cells, where it would run into the gutter's own word.
    gaps = _WIDE_GAP.finditer("".join(cells.chars[:-2]), 0, emphasis.until)
    if gap := max(gaps, key=lambda gap: len(gap[0]), default=None):
        word = f" {_BUBBLE} " if len(gap[0]) >= len(_BUBBLE) + 2 else _BUBBLE
        left = (gap.start() + gap.end() - len(word)) // 2
        cells.write(left, word, style(palette.bubble_ink, palette.bubble))
