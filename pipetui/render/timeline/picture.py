"""A scene as rows of segments: lanes, memory strips, gutters, the time axis and the model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from rich.cells import set_cell_size
from rich.segment import Segment
from rich.style import Style

from pipetui.base.text import printable
from pipetui.render.cells import Cells
from pipetui.render.palette import Palette, style
from pipetui.render.timeline import gutters
from pipetui.render.timeline.arrows import draw_hand_off
from pipetui.render.timeline.axis import Axis, axis_for, draw_phases, draw_pointer, draw_ticks
from pipetui.render.timeline.blocks import Emphasis
from pipetui.render.timeline.geometry import Geometry, fit_geometry, printed_geometry
from pipetui.render.timeline.lanes import draw_lane, label_row
from pipetui.render.timeline.marks import RankRows, draw_picked, draw_ring
from pipetui.render.timeline.memory import draw_strip
from pipetui.render.timeline.model_map import draw_map, map_rows
from pipetui.schedules.catalog import title_of
from pipetui.timeline.blockers import hand_offs_at
from pipetui.timeline.model import Timeline
from pipetui.timeline.phases import phase_at
from pipetui.timeline.playback import Scene

Line = list[Segment]
# Below this width the gutters give their room to the lanes.
_LEAST_WIDTH_FOR_GUTTERS = 60
# From each width on, the model's gutter and the status's.
_GUTTERS = {110: (15, 15), 85: (12, 14), 0: (10, 13)}
_CURSOR = "▎"


@dataclass(frozen=True)
class Picture:
    """A drawn scene.

    `rows` gives the stack's row that each line belongs to. Lanes begin at the column `left`, and
    are scrolled to the line `top`.
    """

    lines: list[Line]
    rows: list[int | None]
    axis: Axis
    left: int
    top: int
    has_pointer: bool

    def time_at(self, column: int) -> float:
        return self.axis.time(column - self.left + 0.5)


def shape_words(timeline: Timeline) -> str:
    return f"P {timeline.processes} · M {timeline.microbatches} · v {timeline.virtual_stages}"


def heading(timeline: Timeline, *, with_shape: bool = True) -> str:
    """The schedule and its shape, where the timeline comes from, and its step."""
    words = [title_of(timeline.name)]
    if with_shape:
        words.append(shape_words(timeline))
    words.append(timeline.source)
    if timeline.step is not None:
        words.append(f"step {timeline.step + 1}" + (" (warm-up)" if timeline.warmup else ""))
    if timeline.passes:
        words[-1] += ", pass {} of {}".format(*timeline.passes)
    return " · ".join([*words, "forwards only"] if timeline.is_forward_only else words)


def clock(timeline: Timeline, time: float) -> str:
    return f"{timeline.format_time(time)} · {phase_at(timeline, time)}"


def draw(
    scene: Scene,
    palette: Palette,
    width: int,
    height: int | None = None,
    top: int = 0,
    titles: tuple[str, ...] = (),
) -> Picture:
    """Draw a scene. Lanes that do not fit scroll from line `top`, keeping the cursor in view."""
    painter = _Painter(scene, palette, width, height, titles)
    geometry, needed = painter.geometry, painter.geometry.spacing.height(scene.stack)
    room = needed if height is None else max(1, height - geometry.frame)
    parts = list(painter.parts())
    if scene.cursor is not None:
        at = next(index for index, part in enumerate(parts) if part.row == scene.row)
        top = min(max(top, at - room + 1), max(0, at - 1) if room > 1 else at)
    top = 0 if needed <= room else max(0, min(top, len(parts) - room))
    rows = list(islice((row for part in parts[top:] for row in part.draw(part)), room))
    painter.draw_arrows(rows)
    hidden = sum(t.processes for t in scene.stack) - len({row.row for row in rows} - {None})
    rows = [*painter.above(), *rows, *painter.below(hidden)]
    lines, owners = painter.lines(rows), [row.row for row in rows]
    return Picture(lines, owners, painter.axis, painter.left, top, bool(geometry.pointer))


class _Row(NamedTuple):
    """One line: cells between two gutters, or a `title` across the full width."""

    cells: Cells
    left: str = ""
    right: str = ""
    row: int | None = None
    is_lane: bool = False
    left_look: Style | None = None
    right_look: Style | None = None
    title: Line | None = None


class _Part(NamedTuple):
    """Some rows of the picture. For a rank, `row` counts the ranks above it in the whole stack."""

    draw: Callable[["_Part"], list[_Row]]
    stack_index: int
    rank: int = 0
    row: int | None = None


class _Painter:
    """Draws the parts of one picture, at one size."""

    def __init__(
        self,
        scene: Scene,
        palette: Palette,
        width: int,
        height: int | None,
        titles: tuple[str, ...],
    ) -> None:
        self._scene, self._palette, self._width = scene, palette, width
        self._titles = titles or tuple(map(heading, scene.stack))
        self._has_gutters = width >= _LEAST_WIDTH_FOR_GUTTERS
        # A step under way may not have reached every stage, so the previous step stands in.
        self._complete = scene.earlier or scene.stack[0]
        digits = len(str(max(timeline.processes for timeline in scene.stack) - 1))
        self._shows_model = (
            self._has_gutters and len(scene.stack) == 1 and bool(self._complete.contents)
        )
        model, status = next(sizes for least, sizes in _GUTTERS.items() if width >= least)
        if self._shows_model:
            self.left = 2 + gutters.model_width(self._complete, model - 1)
        elif self._has_gutters:
            self.left = len("rank ") + digits + 2
        else:
            self.left = digits + 2
        self._right = gutters.status_width(scene.stack, status) if self._has_gutters else 0
        lanes = max(1, width - self.left - self._right)
        self.axis = axis_for(scene, lanes, has_colour=palette.has_colour)
        self._cursor = None if scene.cursor is None else self.axis.column(scene.cursor)
        has_map = scene.is_stepping and self._has_gutters and len(scene.stack) == 1
        mapped = map_rows(self._complete, lanes) if has_map else 0
        self.geometry: Geometry = (
            printed_geometry(scene.stack)
            if height is None
            else fit_geometry(scene.stack, height, map_rows=mapped, has_pointer=not scene.picked)
        )

    def parts(self) -> Iterator[_Part]:
        spacing, row = self.geometry.spacing, 0
        for stack_index, timeline in enumerate(self._scene.stack):
            if stack_index and spacing.stack_gap:
                yield _Part(self._gap, stack_index)
            if len(self._scene.stack) > 1:
                yield _Part(self._title, stack_index)
            for rank in range(timeline.processes):
                if rank and spacing.gap:
                    yield _Part(self._gap, stack_index)
                yield _Part(self._rank, stack_index, rank, row)
                row += 1
            if spacing.shared_memory:
                yield _Part(self._shared_memory, stack_index)

    def above(self) -> list[_Row]:
        time = self._scene.cursor
        words = "" if time is None else clock(self._scene.focus[0], time)
        pointer = draw_pointer(self.axis, self._cursor, words, self._palette)
        return [_Row(pointer)] if self.geometry.pointer else []

    def below(self, hidden_ranks: int) -> list[_Row]:
        ticks, unit = draw_ticks(self.axis, self._scene.stack[0], self._palette)
        rows = [_Row(ticks, right=f"↕ {hidden_ranks} more" if hidden_ranks else unit)]
        if self.geometry.phases:
            rows.insert(0, _Row(draw_phases(self.axis, self._complete, self._palette)))
        if self.geometry.model_map and self._scene.cursor is not None:
            model = draw_map(self._complete, self._scene.cursor, self.axis.width, self._palette)
            rows += [_Row(self._blank())] * self.geometry.map_gap
            for cells, before, after in model:
                rows.append(_Row(cells, gutters.shortened(before, self.left - 1), after))
        return rows

    def lines(self, rows: list[_Row]) -> list[Line]:
        muted, left, right = style(self._palette.muted), self.left, self._right
        segments = {cells: cells.segments() for cells in {row.cells for row in rows}}
        return [
            row.title
            or [
                Segment(row.left[: left - 1].ljust(left), row.left_look or muted),
                *segments[row.cells],
                Segment(
                    f" {gutters.shortened(row.right, right - 1)}"[:right].ljust(right),
                    row.right_look or muted,
                ),
            ]
            for row in rows
        ]

    def draw_arrows(self, rows: list[_Row]) -> None:
        if self._scene.stack[0].ring:
            self._draw_ring(rows)
        elif self._scene.cursor is not None:
            self._draw_hand_offs(rows, self._scene.cursor)

    def _draw_ring(self, rows: list[_Row]) -> None:
        places = {}
        for rank in {row.row for row in rows if row.is_lane and row.row is not None}:
            own = [y for y, row in enumerate(rows) if row.row == rank]
            blocks = [y for y in own if rows[y].is_lane]
            places[rank] = RankRows(blocks[label_row(len(blocks))], min(blocks[-1] + 1, own[-1]))
        rows[:] = [row._replace(cells=row.cells.copy()) for row in rows]
        ring = self._scene.stack[0].ring
        draw_ring([row.cells for row in rows], places, ring, self.axis, self._palette)

    def _draw_hand_offs(self, rows: list[_Row], time: float) -> None:
        scene = self._scene
        timeline, rank = scene.focus
        for sender, receiver in hand_offs_at(timeline, rank, time):
            source, target = (
                [y for y, row in enumerate(rows) if row.is_lane and row.row == wanted]
                for wanted in (scene.row - rank + sender.rank, scene.row - rank + receiver.rank)
            )
            if source and target:
                down = range(source[-1] + 1, target[0] + 1)
                up = range(source[0] - 1, target[-1] - 1, -1)
                crossed = down if target[0] > source[-1] else up
                for y in crossed:
                    rows[y] = rows[y]._replace(cells=rows[y].cells.copy())
                path = [rows[y].cells for y in crossed]
                start = timeline.lanes[sender.rank].over_shared_time(sender)
                end = timeline.lanes[receiver.rank].over_shared_time(receiver)
                draw_hand_off(start, end, path, self.axis, self._palette)

    def _blank(self) -> Cells:
        return Cells(self.axis.width, style())

    def _gap(self, _part: _Part) -> list[_Row]:
        return [_Row(self._blank())]

    def _title(self, part: _Part) -> list[_Row]:
        colour = self._palette.schedule_colour(self._scene.stack[part.stack_index].name)
        title = set_cell_size(printable(self._titles[part.stack_index]), self._width)
        return [_Row(self._blank(), title=[Segment(title, style(colour, bold=True))])]

    def _emphasis(self, stack_index: int) -> Emphasis:
        scene = self._scene
        if scene.is_stale:
            return Emphasis(0)
        if (stuck_at := scene.stack[stack_index].stuck_at) is not None:
            in_ring = {span for wait in scene.stack[stack_index].ring for span in wait}
            return Emphasis(self.axis.width, lambda span: span.end <= stuck_at or span in in_ring)
        if scene.critical:
            return Emphasis(self.axis.width, scene.critical[stack_index].__contains__)
        if scene.picked:
            return Emphasis(self.axis.width)
        if scene.microbatch is not None:
            return Emphasis(self.axis.width, lambda span: span.microbatch == scene.microbatch)
        if (time := scene.cursor) is not None and not scene.is_playing:
            return Emphasis(self.axis.width, lambda span: span.start <= time)
        return Emphasis(self.axis.width if self._cursor is None else self._cursor)

    def _rank(self, part: _Part) -> list[_Row]:
        """A rank's lane and memory, with its model down one side and its status down the other."""
        scene, palette, rank, spacing = self._scene, self._palette, part.rank, self.geometry.spacing
        timeline, time = scene.stack[part.stack_index], scene.cursor
        complete = scene.earlier or timeline
        memory = self._memory(timeline, range(rank, rank + 1), spacing.memory)
        rows = [*self._blocks(part), *memory]
        middle, is_chosen = label_row(spacing.block), time is not None and part.row == scene.row
        names = [f"rank {rank}" if self._has_gutters else str(rank)]
        if self._shows_model:
            names = gutters.model_lines(complete, rank, len(rows), self.left - 1)
        elif len(rows) > 1 and self._has_gutters:
            names += gutters.job_lines(complete, rank, self.left - 1)
        first = max(0, middle - (len(names) - 1) // 2)
        first = min(first, len(rows) - len(names))
        lefts = dict(enumerate(names, first))
        if is_chosen and len(names[0]) + 1 < self.left:
            lefts[first] = f"▸{names[0]}"
        status, held = gutters.status_lines(scene, timeline, rank)
        rights = {} if spacing.shared_memory else {len(rows) - 1: held}
        if status:
            rights[middle] = status
        is_idle = status.startswith(("idle", "waits", "stuck"))
        name_look = style(palette.accent if is_chosen else palette.text, bold=True)
        status_look = style(palette.bubble_ink if is_idle else palette.text, bold=is_chosen)
        return [
            _Row(
                cells,
                lefts.get(y, ""),
                rights.get(y, ""),
                part.row,
                y < spacing.block,
                name_look if y == first and (is_chosen or len(scene.stack) == 1) else None,
                status_look if y == middle and status else None,
            )
            for y, cells in enumerate(rows)
        ]

    def _shared_memory(self, part: _Part) -> list[_Row]:
        timeline = self._scene.stack[part.stack_index]
        ranks = range(timeline.processes)
        *upper, lowest = self._memory(timeline, ranks, self.geometry.spacing.shared_memory)
        peak = gutters.peak_words(self._scene.earlier or timeline, ranks)
        return [*map(_Row, upper), _Row(lowest, "held" if self._has_gutters else "", peak)]

    def _blocks(self, part: _Part) -> list[Cells]:
        timeline, axis, palette = self._scene.stack[part.stack_index], self.axis, self._palette
        end = timeline.worked_until if timeline.now is None else timeline.now
        emphasis, height = self._emphasis(part.stack_index), self.geometry.spacing.block
        rows = draw_lane(timeline, part.rank, axis, end, palette, emphasis, height)
        if (earlier := self._scene.earlier) and palette.has_colour:
            end = earlier.makespan
            faded = draw_lane(earlier, part.rank, axis, end, palette, Emphasis(0), height)
            for cells, old in zip(rows, faded, strict=True):
                cells.splice(old, axis.clamped(timeline.extent))
        if picked := self._scene.picked:
            if picked.rank == part.rank:
                rows = [cells.copy() for cells in rows]
                draw_picked(rows, label_row(height), picked, axis, palette)
        elif (column := self._cursor) is not None and 0 <= column < axis.width:
            for cells in rows:
                under = cells.styles[column].bgcolor
                if not cells.chars[column].isalnum():
                    cells.write(column, _CURSOR, style(palette.text, under and under.name))
        return rows

    def _memory(self, timeline: Timeline, ranks: range, height: int) -> list[Cells]:
        if not height:
            return []
        return draw_strip(self._scene, timeline, ranks, self.axis, height, self._palette)
