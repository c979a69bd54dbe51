"""A scene as rows of segments: lanes, memory strips, gutters and the time axis."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from rich.cells import set_cell_size
from rich.segment import Segment

from pipetui.render.palette import Palette, style
from pipetui.render.scales import round_ticks
from pipetui.render.timeline.lanes import (
    Axis,
    Cells,
    Emphasis,
    draw_bars,
    draw_lane,
    label_row,
    memory_levels,
)
from pipetui.schedules.catalog import title_of
from pipetui.text import byte_size, number, printable
from pipetui.timeline import metrics
from pipetui.timeline.model import PREDICTED, Timeline
from pipetui.timeline.playback import Scene

Line = list[Segment]
_RIGHT = 10
_CURSOR = "▎"


class Spacing(NamedTuple):
    """Rows for each rank, and for the one memory strip that stands in when theirs do not fit."""

    block: int
    memory: int = 0
    gap: int = 0
    shared_memory: int = 0
    stack_gap: int = 0

    def height(self, stack: tuple[Timeline, ...]) -> int:
        ranks, titles = sum(t.processes for t in stack), len(stack) if len(stack) > 1 else 0
        lanes = ranks * (self.block + self.memory + self.gap) - self.gap * len(stack)
        return lanes + titles + len(stack) * self.shared_memory + self.stack_gap * (len(stack) - 1)


# From roomiest to tightest.
_SPACINGS = (
    Spacing(5, 3, 1, stack_gap=1),
    Spacing(5, 2, 1, stack_gap=1),
    Spacing(3, 2, 1, stack_gap=1),
    Spacing(3, 1, 1, stack_gap=1),
    Spacing(3, 1, stack_gap=1),
    Spacing(1, 1, 1, stack_gap=1),
    Spacing(1, 1, stack_gap=1),
    Spacing(1, 1),
    Spacing(1, shared_memory=2, stack_gap=1),
    Spacing(1, shared_memory=1, stack_gap=1),
    Spacing(1, shared_memory=1),
    Spacing(1),
)
PRINTED_SPACING = Spacing(1, 1, stack_gap=1)


@dataclass(frozen=True)
class Picture:
    """`rows` gives the stack's row that each line belongs to; lanes begin at column `left`."""

    lines: list[Line]
    rows: list[int | None]
    axis: Axis
    left: int
    top: int


def heading(timeline: Timeline) -> str:
    """The schedule, where the timeline comes from, and its step."""
    words = [printable(title_of(timeline.name)), timeline.source]
    if timeline.step is not None:
        words.append(f"step {timeline.step + 1}" + (" (warm-up)" if timeline.warmup else ""))
    return " · ".join([*words, "forwards only"] if timeline.is_forward_only else words)


def draw(
    scene: Scene,
    palette: Palette,
    width: int,
    height: int | None = None,
    top: int = 0,
    titles: tuple[str, ...] = (),
) -> Picture:
    """Lanes that do not fit scroll from line `top`, which moves to keep the cursor's in view."""
    if height is None:
        spacing = PRINTED_SPACING if scene.stack[0].processes <= 16 else Spacing(1)
        height = spacing.height(scene.stack) + 1
    else:
        # Tall blocks are a luxury, had only with a margin to spare.
        fitting = (o for o in _SPACINGS if o.height(scene.stack) + max(0, o.block - 2) < height)
        spacing = next(fitting, _SPACINGS[-1])
    painter = _Painter(scene, palette, width, spacing, titles)
    room = max(1, height - 1)
    plan = list(painter.plan())
    if scene.cursor is not None:
        at = next(index for index, part in enumerate(plan) if part.row == scene.row)
        top = min(max(top, at - room + 1), max(0, at - 1) if room > 1 else at)
    top = 0 if spacing.height(scene.stack) <= room else max(0, min(top, len(plan) - room))
    drawn = ((line, part.row) for part in plan[top:] for line in part.draw(part))
    lines, rows = map(list, zip(*islice(drawn, room), strict=True))
    hidden = sum(timeline.processes for timeline in scene.stack) - len(set(rows) - {None})
    return Picture([*lines, painter.ruler(hidden)], [*rows, None], painter.axis, painter.left, top)


class _Part(NamedTuple):
    """Some lines of the picture. `place` is their timeline's index in the stack."""

    draw: Callable[["_Part"], list[Line]]
    place: int
    rank: int = 0
    row: int | None = None


class _Painter:
    def __init__(
        self, scene: Scene, palette: Palette, width: int, spacing: Spacing, titles: tuple[str, ...]
    ) -> None:
        self._scene, self._palette, self._spacing = scene, palette, spacing
        self._titles = titles or tuple(map(heading, scene.stack))
        self._width = width
        self._is_roomy = width >= 64
        digits = len(str(max(timeline.processes for timeline in scene.stack) - 1))
        self.left = digits + (7 if self._is_roomy else 2)
        self._right = _RIGHT if self._is_roomy else 0
        self.axis = _axis_for(scene, max(1, width - self.left - self._right))
        self._cursor = None if scene.cursor is None else self.axis.column(scene.cursor)
        self._peaks: dict[bool, float] = {}

    def plan(self) -> Iterator[_Part]:
        spacing, row = self._spacing, 0
        for place, timeline in enumerate(self._scene.stack):
            if place and spacing.stack_gap:
                yield _Part(self._blank, place)
            if len(self._scene.stack) > 1:
                yield _Part(self._title, place)
            for rank in range(timeline.processes):
                if rank and spacing.gap:
                    yield _Part(self._blank, place)
                yield _Part(self._lane, place, rank, row)
                if spacing.memory:
                    yield _Part(self._memory, place, rank, row)
                row += 1
            if spacing.shared_memory:
                yield _Part(self._memory, place)

    def _blank(self, _part: _Part) -> list[Line]:
        return [[]]

    def _title(self, part: _Part) -> list[Line]:
        title = set_cell_size(f" {printable(self._titles[part.place])}", self._width)
        return [[Segment(title, style(self._palette.text, bold=True))]]

    def ruler(self, hidden_ranks: int) -> Line:
        axis, timeline = self.axis, self._scene.stack[0]
        cells = Cells(axis.width, style(self._palette.muted))
        end = axis.time(axis.width)
        factor, unit = (
            (1.0, "") if not timeline.in_seconds else (1e3, "ms") if end < 10 else (1.0, "s")
        )
        for tick in round_ticks(axis.start * factor, end * factor, max(2, axis.width // 8)):
            label, at = f"▏{tick:.7g}", axis.column(tick / factor)
            if at >= 0 and at + len(label) <= axis.width:
                cells.chars[at : at + len(label)] = label
        if self._cursor is not None and 0 <= self._cursor < axis.width:
            cells.fill(self._cursor, self._cursor + 1, "▲", style(self._palette.text))
        note = f"↕ {hidden_ranks} more" if hidden_ranks else unit or "units"
        return self._framed("", cells.segments(), note)

    def _framed(self, left: str, middle: Line, right: str, is_chosen: bool = False) -> Line:
        muted = style(self._palette.muted)
        look = style(self._palette.accent, bold=True) if is_chosen else muted
        line = [Segment(left.rjust(self.left - 1) + " ", look), *middle]
        return [*line, Segment(right.rjust(self._right), muted)] if self._right else line

    def _emphasis(self, place: int) -> Emphasis:
        scene = self._scene
        if scene.critical:
            return Emphasis(self.axis.width, scene.critical[place].__contains__)
        if scene.microbatch is not None:
            return Emphasis(self.axis.width, lambda span: span.microbatch == scene.microbatch)
        if (time := scene.cursor) is not None and not scene.is_playing:
            return Emphasis(self.axis.width, lambda span: span.start <= time)
        return Emphasis(self.axis.width if self._cursor is None else self._cursor)

    def _lane(self, part: _Part) -> list[Line]:
        timeline, height = self._scene.stack[part.place], self._spacing.block
        is_chosen = self._cursor is not None and part.row == self._scene.row
        name = f"rank {part.rank}" if self._is_roomy else str(part.rank)
        busy = metrics.busy_share(self._scene.earlier or timeline, part.rank)
        gutters = f"▸{name}" if is_chosen else name, f"busy {busy:.0%}"
        return [
            self._framed(gutters[0], blocks, gutters[1], is_chosen)
            if row == label_row(height)
            else self._framed("", blocks, "")
            for row, blocks in enumerate(self._blocks(part))
        ]

    def _blocks(self, part: _Part) -> list[Line]:
        timeline, axis, palette = self._scene.stack[part.place], self.axis, self._palette
        end, height = (
            timeline.makespan if timeline.now is None else timeline.now,
            self._spacing.block,
        )
        emphasis = self._emphasis(part.place)
        rows = draw_lane(timeline.lanes[part.rank], axis, end, palette, emphasis, height)
        if (earlier := self._scene.earlier) and palette.has_colour:
            lane = earlier.lanes[part.rank]
            faded = draw_lane(lane, axis, earlier.makespan, palette, Emphasis(0), height)
            for cells, old in zip(rows, faded, strict=True):
                cells.splice(old, axis.clamped(timeline.extent))
        if (column := self._cursor) is not None and 0 <= column < axis.width:
            for cells in rows:
                under = cells.styles[column].bgcolor
                if not cells.chars[column].isalnum():
                    cells.fill(
                        column, column + 1, _CURSOR, style(palette.text, under and under.name)
                    )
        segments = {cells: cells.segments() for cells in set(rows)}
        return [segments[cells] for cells in rows]

    def _memory(self, part: _Part) -> list[Line]:
        """A part with no row stands for all of its timeline's ranks together."""
        scene = self._scene
        timeline, earlier = scene.stack[part.place], scene.earlier
        ranks = range(timeline.processes) if part.row is None else [part.rank]
        rows = self._memory_rows(timeline, ranks)
        is_whole = self._cursor is None or scene.critical or scene.microbatch is not None
        cut = self.axis.width if is_whole else max(0, self._cursor or 0)
        if earlier:
            cut = self.axis.clamped(timeline.extent)
            before = self._memory_rows(earlier, ranks)
            rows = [new[:cut] + old[cut:] for new, old in zip(rows, before, strict=True)]
        bright, faded = (
            style(self._palette.memory),
            style(self._palette.faded(self._palette.memory)),
        )
        *upper, lowest = ([Segment(row[:cut], bright), Segment(row[cut:], faded)] for row in rows)
        shown = earlier or timeline
        lane = shown.lanes[part.rank]
        if part.row is None:
            note = "all ranks"
        elif shown.has_bytes:
            note = byte_size(max(lane.held_bytes, default=0))
        else:
            note = f"peak {number(lane.peak_count * metrics.stage_share(shown))}"
        last = self._framed("held" if self._is_roomy else "", lowest, note)
        return [*(self._framed("", line, "") for line in upper), last]

    def _memory_rows(self, timeline: Timeline, ranks: Sequence[int]) -> list[str]:
        in_bytes, end = timeline.has_bytes, timeline.extent
        levels = [
            memory_levels(lane, lane.held_bytes if in_bytes else lane.held_counts, self.axis, end)
            for lane in (timeline.lanes[rank] for rank in ranks)
        ]
        unit, peak = 1 if in_bytes else metrics.stage_share(timeline), self._peak(in_bytes)
        totals = [unit * sum(column) for column in zip(*levels, strict=True)]
        height = self._spacing.memory or self._spacing.shared_memory
        return draw_bars(totals, len(ranks) * peak or 1, height)

    def _peak(self, in_bytes: bool) -> float:
        """Strips in the same unit share one scale, so that they can be compared."""
        if in_bytes not in self._peaks:
            shown = [t for t in (*self._scene.stack, self._scene.earlier) if t]
            self._peaks[in_bytes] = max(
                max(metrics.peak_bytes(timeline) or metrics.peak_microbatches(timeline))
                for timeline in shown
                if timeline.has_bytes == in_bytes
            )
        return self._peaks[in_bytes]


def _axis_for(scene: Scene, width: int) -> Axis:
    if scene.window:
        start, end = scene.window
        return Axis(start, (end - start) / width, width)
    cell = scene.extent / width
    if all(timeline.source == PREDICTED for timeline in scene.stack):
        # Equal actions look equal only when each is a whole number of cells.
        firsts = [t.lanes[0].span(0).duration for t in scene.stack if t.lanes[0]]
        shortest = min(firsts, default=0.0)
        if (count := int(shortest / cell + 1e-9)) and count * cell > 0.85 * shortest:
            cell = shortest / count
    return Axis(0.0, cell, width)
