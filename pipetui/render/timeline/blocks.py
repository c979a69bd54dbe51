"""A lane's actions as blocks, placed to an eighth of a cell so that equal costs look equal."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from rich.style import Style

from pipetui.render.cells import Cells
from pipetui.render.palette import Palette, blend, block_colour, ink_on, style
from pipetui.render.timeline.axis import ROUNDING, Axis
from pipetui.timeline.model import Lane, Span

EDGE = "▏"
# Without colour: between two actions at once, and along one that goes up a two-way pipeline.
BOTH, GOING_UP = "+", "═"
_LEFT_EIGHTHS = " ▏▎▍▌▋▊▉"
# The line between two blocks of one colour, by where in its cell it falls.
_DIVIDERS = "▏▏▏│││▕▕"
# How far, in eighths, narrow actions may push their neighbours before the lane counts as crowded.
_MOST_PUSH = 12
_LABEL_ROWS = 3


class Emphasis(NamedTuple):
    """What is drawn in full colour: the `lit` spans, up to the column `until`."""

    until: int
    lit: Callable[[Span], bool] | None = None


class Block(NamedTuple):
    """An action placed on its lane, with its sides in eighths of a cell.

    The microbatch's number, if it fits, is at the column `label_at`. `label_row` is 0 for the
    lane's middle row, 1 for the row below and 2 for the row above. `beneath` is an action that
    runs at the same time.
    """

    span: Span
    left: int
    right: int
    label_at: int | None = None
    label_row: int = 0
    beneath: Span | None = None


class Look(NamedTuple):
    """A block's background colour, and the style for text on it."""

    colour: str
    style: Style


@cache
def block_looks(palette: Palette, kind: str, shade: int, shades: int) -> tuple[Look, ...]:
    """A block's bright and faded looks: first in its plain colour, and then a darker tint."""
    looks = []
    for colour in (plain := block_colour(kind, shade, shades), blend(plain, "#000000", 0.13)):
        faded = palette.faded(colour)
        looks.append(Look(colour, style(ink_on(colour), colour)))
        looks.append(Look(faded, style(blend(palette.muted, faded, 0.2), faded)))
    return tuple(looks)


def place(lane: Lane, axis: Axis, *, has_colour: bool) -> list[Block] | None:
    """Every action in view that takes any time, or None if there is no room for each.

    A cell shows two colours, so no two sides may fall inside the same one.
    """
    first, last = max(0, lane.index_at(axis.start)), lane.index_at(axis.time(axis.width)) + 1
    if last - first > 3 * axis.width:
        return None
    in_view, beneath = _join_pairs(lane, first, last)
    spans = [span for span in in_view if span.end > span.start and span.end > axis.start]
    scale, limit = 8 / axis.cell, 8 * axis.width
    narrowest = min((span.end - span.start for span in spans), default=0.0) * scale
    # Sides snap to this many eighths: whole cells for letters, and halves if a block is narrow.
    if not has_colour:
        grain = 8
    elif narrowest > 5.99:
        grain = 1
    else:
        grain = 4
    blocks, edge, scale, origin = [], 0, scale / grain, axis.start
    for span in spans:
        # Comparisons stand in for max and min, whose calls would take a third of this loop's time.
        left = grain * math.floor((span.start - origin) * scale + ROUNDING)
        left = left if left > edge else edge
        end = grain * math.floor((span.end - origin) * scale + ROUNDING)
        if edge % 8 and left > edge and left // 8 == edge // 8:
            # The last block ends in this cell: close the gap, or else start in the next cell.
            to_next_cell = -left % 8
            left = edge if left - edge <= to_next_cell else left + to_next_cell
        edge = end if end > left else left + grain
        if left % 8 and edge // 8 == left // 8:
            edge += -edge % 8  # both sides were in one cell, so fill the cell to its end
        if edge - end > _MOST_PUSH:
            return None
        if left < limit:
            right, other = edge if edge < limit else limit, beneath.get(span) if beneath else None
            # Faster than Block(...), which goes through a Python function.
            blocks.append(tuple.__new__(Block, (span, left, right, None, 0, other)))
    if len(blocks) < len(spans) and lane.end <= axis.time(axis.width):
        return None  # the last were pushed out of view
    if narrowest < 8 and _hides_bubble(blocks, axis):
        return None
    return _with_labels(blocks) if has_colour else blocks


def _hides_bubble(blocks: list[Block], axis: Axis) -> bool:
    """Whether widening the blocks hid over half of the idle time, and more than one cell."""
    gaps = sum(later.span.start - block.span.end for block, later in pairwise(blocks))
    drawn = sum(later.left - block.right for block, later in pairwise(blocks))
    eighths = 8 * gaps / axis.cell
    return eighths - drawn > max(8, eighths / 2)


def _join_pairs(lane: Lane, first: int, last: int) -> tuple[list[Span], dict[Span, Span]]:
    """The spans from `first` to `last`, with two that run at once joined into the first.

    The dictionary gives each joined span's second action.
    """
    if not lane.together or first >= last:
        return lane.spans_in(first, last), {}
    first, last = lane.at_once(first).start, lane.at_once(last - 1).stop
    spans, beneath = list[Span](), dict[Span, Span]()
    for index, span in enumerate(lane.spans_in(first, last), first):
        if index in lane.together and len(lane.at_once(index)) == 2:
            spans[-1] = spans[-1]._replace(end=span.end)
            beneath[spans[-1]] = span._replace(start=spans[-1].start, paired=False)
        else:
            spans.append(span)
    return spans, beneath


def _with_labels(blocks: list[Block]) -> list[Block]:
    """The blocks with their numbers placed, inside the blocks and a cell apart.

    A number that would fill its block goes on another row, so as not to crowd out its neighbours.
    In a run of like blocks, even numbers stay on the first row.
    """
    free = [0] * _LABEL_ROWS
    for index, (span, left, right, _, _, beneath) in enumerate(blocks):
        size, first, last = len(str(span.microbatch)), -(-left // 8), right // 8
        if last - first < size or beneath:
            continue
        skips_middle_row = right - left < 8 * size + 4
        if skips_middle_row and not span.microbatch % 2:
            following = [(b.span.stage, b.span.kind) for b in blocks[index + 1 : index + 3]]
            skips_middle_row = following != [(span.stage, span.kind)] * 2
        for row in range(1 if skips_middle_row else 0, _LABEL_ROWS):
            at = max(free[row], first + (last - first - size + 1) // 2)
            if at + size <= last:
                blocks[index], free[row] = Block(span, left, right, at, row), at + size + 1
                break
    return blocks


def draw_blocks(
    cells: Cells, stages: list[int], blocks: Sequence[Block], palette: Palette, emphasis: Emphasis
) -> None:
    """Draw the blocks over the row, which still shows beside a block that ends inside a cell.

    `stages` are the rank's, from the darkest to the palest.
    """
    looks = {
        (stage, kind): block_looks(palette, kind, stages.index(stage), len(stages))
        for stage, kind in {(block.span.stage, block.span.kind) for block in blocks}
    }
    chars, styles, (until, lit) = cells.chars, cells.styles, emphasis
    edge, before = -1, ""
    for span, left, right, _, _, _ in blocks:
        first, last = -(-left // 8), right // 8
        bright, faded, darker, darker_faded = looks[span.stage, span.kind]
        # A block with no room for an edge is told from a like neighbour by its tint.
        has_edge = right - left >= (16 if span.microbatch < 10 else 24)
        if not has_edge and left == edge and before in (bright.colour, faded.colour):
            bright, faded = darker, darker_faded
        colour, look = faded if left >= 8 * until or (lit is not None and not lit(span)) else bright
        if left % 8:
            behind = before if left == edge else _ground(styles[first - 1], palette)
            is_alike = behind == colour
            chars[first - 1] = (_DIVIDERS if is_alike else _LEFT_EIGHTHS)[left % 8]
            styles[first - 1] = look if is_alike else style(behind, colour)
        if last > first:
            is_edged = has_edge and not (left % 8 or span.paired)
            chars[first:last] = (EDGE if is_edged else "").ljust(last - first)
            styles[first:last] = [look] * (last - first)
        if first <= until < last:
            colour, look = faded
            styles[until:last] = [look] * (last - until)
        if right % 8:
            chars[last] = _LEFT_EIGHTHS[right % 8]
            styles[last] = style(colour, _ground(styles[last], palette))
        edge, before = right, colour


def _ground(look: Style, palette: Palette) -> str:
    return look.bgcolor.name if look.bgcolor else palette.background


def _kind_and_digits(block: Block) -> tuple[str, int]:
    return block.span.kind, len(str(block.span.microbatch))


def draw_labels(ground: Cells, blocks: Sequence[Block], rows: int) -> list[Cells]:
    """A row for each `label_row`, up to `rows`: the ground itself, or a copy with numbers on it.

    A kind of action gets no numbers at all if most of its numbers of any one length do not fit.
    The few that did fit would look like strays.
    """
    labelled = [ground.copy(), *[ground] * (min(rows, _LABEL_ROWS) - 1)]
    single = [block for block in blocks if not block.beneath]
    fitting = [block for block in single if block.label_at is not None and block.label_row < rows]
    counts, fits = (Counter(map(_kind_and_digits, some)) for some in (single, fitting))
    too_narrow = {kind for kind, size in counts if 2 * fits[kind, size] < counts[kind, size]}
    for span, _, _, at, row, _ in fitting:
        if at is not None and span.kind not in too_narrow:
            if labelled[row] is ground:
                labelled[row] = ground.copy()
            label = str(span.microbatch)
            labelled[row].chars[at : at + len(label)] = label
    return labelled


def draw_letters(
    cells: Cells,
    lane: Lane,
    blocks: Sequence[Block],
    emphasis: Emphasis,
    *,
    labels: bool,
    up_stage: int | None,
) -> None:
    """Draw the blocks as letters, for no colour. A two-way `up_stage` has a doubled line."""
    names_stages = len(lane.stages) > 1 and all(
        (right - left) // 8 > len(str(span.action)) for span, left, right, *_ in blocks[1:-1]
    )
    for block in blocks:
        spans = list(filter(None, (block.span, block.beneath)))
        left, right = block.left // 8, block.right // 8
        is_lit = emphasis.lit is None or any(map(emphasis.lit, spans))
        line = GOING_UP if block.span.stage == up_stage else "─"
        names = [BOTH.join(str(span.action) for span in spans) + line] if names_stages else []
        names += [BOTH.join(f"{span.kind}{span.microbatch}" for span in spans)]
        names += [BOTH.join(span.kind for span in spans), BOTH]
        name = next(name for name in names if len(name) <= right - left)
        cells.fill(left, right, line, style(bold=is_lit and emphasis.lit is not None))
        if labels:
            cells.chars[left : left + len(name)] = name if is_lit else name.lower()
