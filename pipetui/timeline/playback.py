"""Looking at timelines: the cursor, playing, zoom, and which step is shown."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pipetui.base.text import number
from pipetui.timeline.blockers import critical_path, gap_at, last_to_finish
from pipetui.timeline.metrics import peak_held
from pipetui.timeline.model import OPTIMIZER, Lane, Span, Timeline

# Slow enough to read each rank's status.
_ACTIONS_PER_SECOND = 0.4
_SPEEDS = (1 / 16, 4096.0)
# At the closest zoom, an average action fills this much of the view.
_CLOSEST = 0.5
# A shorter step is drawn as one of no length, since dividing it into cells would underflow.
_LEAST_EXTENT = 1e-200
# A step keeps the previous step's time axis if it fills at least this share of the axis.
_LEAST_SHARE = 0.6


@dataclass(frozen=True)
class Scene:
    """Everything that decides the picture. A `window` of None fits the entire step.

    `row` counts ranks down the stack. `earlier` is the step that a live one is drawn over.
    The time axis is at least `least_extent` long, and a full memory strip at least `least_peak`. A
    scene that `is_stale` is dimmed. While an order is edited, a block is `picked`.
    """

    stack: tuple[Timeline, ...] = ()
    window: tuple[float, float] | None = None
    cursor: float | None = None
    row: int = 0
    microbatch: int | None = None
    critical: tuple[frozenset[Span], ...] = ()
    earlier: Timeline | None = None
    is_playing: bool = False
    least_extent: float = 0.0
    is_stale: bool = False
    least_peak: float = 0.0
    picked: Span | None = None

    def memory_scale(self, timeline: Timeline) -> float:
        """What a full strip stands for, in the unit that this timeline's memory is known in."""
        return max(self.least_peak, self._peaks.get(timeline.has_bytes, 0.0)) or 1.0

    @cached_property
    def _peaks(self) -> dict[bool, float]:
        """The highest peak on show, by whether it is in bytes. Every rank's strip asks for it."""
        peaks: dict[bool, float] = {}
        for each in [self.earlier] if self.earlier else self.stack:
            peaks[each.has_bytes] = max(peaks.get(each.has_bytes, 0.0), peak_held(each))
        return peaks

    @property
    def is_stepping(self) -> bool:
        return self.cursor is not None and self.picked is None

    @property
    def extent(self) -> float:
        timelines = [*self.stack, self.earlier] if self.earlier else self.stack
        longest = max((timeline.extent for timeline in timelines), default=0.0)
        return longest if longest > _LEAST_EXTENT else 1.0

    @property
    def focus(self) -> tuple[Timeline, int]:
        """The timeline and rank that the cursor is on."""
        rank = self.row
        for timeline in self.stack:
            if rank < timeline.processes:
                return timeline, rank
            rank -= timeline.processes
        raise LookupError("nothing is shown")


class Playback:
    """Shows a stack of timelines, or a stream of steps.

    A stream is followed until the user touches it. The view then stays on one finished step,
    while later ones go on arriving.
    """

    def __init__(self) -> None:
        self.stack: tuple[Timeline, ...] = ()
        self.steps: Sequence[Timeline] = ()
        self.is_following = False
        self.is_live = False
        self.is_playing = False
        self.cursor: float | None = None
        self.row = 0
        self.microbatch: int | None = None
        self.is_stale = False
        self.typical: Timeline | None = None
        self.picked: Span | None = None
        self._least_extent = self._least_peak = 0.0
        self._speed = 1.0
        self._window: tuple[float, float] | None = None
        self._critical: tuple[frozenset[Span], ...] = ()

    @property
    def scene(self) -> Scene:
        is_partial = self.is_following and self.steps and self.stack[0].now is not None
        earlier = self.steps[-1] if is_partial else None
        return Scene(
            self.stack,
            self._window,
            self.cursor,
            self.row,
            self.microbatch,
            self._critical,
            earlier,
            self.is_playing,
            self._least_extent,
            self.is_stale,
            self._least_peak,
            self.picked,
        )

    @property
    def focus(self) -> tuple[Timeline, int]:
        return self.scene.focus

    @property
    def speed_label(self) -> str:
        return f"speed {number(self._speed)}×"

    def show(
        self, stack: Sequence[Timeline], least_extent: float = 0.0, least_peak: float = 0.0
    ) -> None:
        """Show a stack of timelines, with the cursor put away."""
        self._show(tuple(stack), least_extent, least_peak)
        self.release()
        self.fit()

    def update(
        self, stack: Sequence[Timeline], least_extent: float = 0.0, least_peak: float = 0.0
    ) -> None:
        """Show a newer version of the stack. The cursor and the view keep their places in it."""
        if not (self.stack and stack):
            self.show(stack, least_extent, least_peak)
            return
        before = self.scene
        self._show(tuple(stack), least_extent, least_peak)
        has_new_unit = before.stack[0].in_seconds != self.stack[0].in_seconds
        stretch = self.scene.extent / before.extent if has_new_unit else 1.0
        if self._window:
            start, end = self._window
            self._set_window(stretch * start, stretch * (end - start))
        if self.cursor is not None:
            self.cursor = min(stretch * self.cursor, self.scene.extent)

    def _show(self, stack: tuple[Timeline, ...], least_extent: float, least_peak: float) -> None:
        """Orders of one shape, shown in turn, keep their scales so that they can be compared."""
        before = self.scene
        self.steps, self.is_following, self.is_live, self.is_stale = (), False, False, False
        self._replace(stack)
        self._least_extent, self._least_peak = least_extent, least_peak
        if not _are_alike(before.stack, stack):
            return
        if self.scene.extent >= _LEAST_SHARE * (extent := max(before.extent, before.least_extent)):
            self._least_extent = max(extent, least_extent)
        if _is_another_order(before.stack[0], stack[0]):
            self._least_peak = max(before.memory_scale(stack[0]), least_peak)

    def pick(self, span: Span) -> None:
        """Put the cursor on a block that is being edited."""
        self.row, self.picked = span.rank, span
        self._move_to((span.start + span.end) / 2)

    def stream(
        self, steps: Sequence[Timeline], under_way: Timeline | None = None, *, live: bool = False
    ) -> None:
        """Show the finished steps and the one under way. `live` says that more will come."""
        if not self.stack and not self.steps:
            self.is_following = True
        self.steps, self.is_live = steps, live
        if self.is_following or not self.stack:
            self._replace((under_way,) if under_way else tuple(steps[-1:]))

    def settle(self, typical: Timeline) -> None:
        """Rest a finished stream on this step, unless the user has chosen another."""
        self.typical = typical
        if self.is_following:
            self.is_following = False
            self._replace((typical,))

    def release(self) -> None:
        """Put the cursor away, and go back to following a live stream."""
        self.cursor, self.microbatch, self.is_playing, self._critical = None, None, False, ()
        self.picked = None
        if self.is_live:
            self.is_following = True

    def change_step(self, direction: int) -> None:
        self._stop_following()
        if self.steps:
            shown = self.stack[0]
            index = self.steps.index(shown) + direction if shown in self.steps else 0
            if shown not in self.steps and shown.step is not None:  # unfinished, or no longer kept
                earlier = sum((step.step or 0) < shown.step for step in self.steps)
                index = earlier - 1 if direction < 0 else earlier
            self._replace((self.steps[max(0, min(index, len(self.steps) - 1))],))

    def go_to_step(self, step: Timeline) -> None:
        self._stop_following()
        self._replace((step,))

    def toggle_play(self) -> None:
        """Play or pause. On a live stream, the first press only pauses the view."""
        if self.is_live and self.is_following:
            self._stop_following()
            return
        self._stop_following()
        self.is_playing = not self.is_playing
        if self.is_playing and (self.cursor is None or self.cursor >= self.scene.extent):
            self._move_to(0.0)

    def advance(self, seconds: float) -> None:
        if self.is_playing:
            time = (self.cursor or 0.0) + seconds * self._rate
            self.is_playing = time < self.scene.extent
            self._move_to(time)

    def change_speed(self, factor: float) -> None:
        self._speed = min(max(self._speed * factor, _SPEEDS[0]), _SPEEDS[1])

    def tick(self, direction: int) -> None:
        """Move to the next or previous moment at which anything changes."""
        self._pause()
        extent = self.scene.extent
        if self.cursor is None:
            self._move_to(self._window[0] if self._window else 0.0)
            return
        # Sums of costs that should be equal may differ in their last digits.
        slack = extent * 1e-9
        ticks = [0.0, extent]
        for timeline in self.stack:
            ticks.append(timeline.makespan)
            for lane in timeline.lanes:
                ticks += _ticks_near(lane, self.cursor, slack, timeline.is_simulated)
        if direction > 0:
            target = min((t for t in ticks if t > self.cursor + slack), default=extent)
        else:
            target = max((t for t in ticks if t < self.cursor - slack), default=0.0)
        self._move_to(max(t for t in ticks if t <= target + slack))

    def go_to(self, share: float) -> None:
        self._pause()
        self._move_to(share * self.scene.extent)

    def move_row(self, count: int) -> None:
        if self.cursor is None:
            self.tick(0)
        self.row = max(0, min(self.row + count, sum(t.processes for t in self.stack) - 1))

    def place_cursor(self, row: int, time: float) -> None:
        self._pause()
        self.row, self.microbatch = row, None
        self._move_to(time)

    def point_at(self, row: int, time: float) -> None:
        self.place_cursor(row, time)
        self.select()

    def select(self) -> None:
        """Light up the path of the microbatch under the cursor, or put it out."""
        self.move_row(0)
        timeline, rank = self.focus
        span = timeline.lanes[rank].span_at(self.cursor or 0.0)
        is_new = span is not None and span.microbatch != self.microbatch
        self.microbatch = span.microbatch if span and is_new else None
        self._critical = ()

    def jump_to_blocker(self) -> bool:
        """Go from a gap to the action that it waits for. False if on no such gap."""
        self.move_row(0)
        timeline, rank = self.focus
        gap = gap_at(timeline, rank, self.cursor or 0.0)
        blocker = gap and (gap.blocker if gap.upcoming else last_to_finish(timeline))
        if not blocker:
            return False
        self.point_at(self.row - rank + blocker.rank, blocker.start)
        return True

    def toggle_critical_path(self) -> None:
        self._stop_following()
        self.microbatch = None
        self._critical = () if self._critical else self._critical_paths()

    def zoom(self, factor: float) -> None:
        """Zoom around the cursor, or else around the middle of the view."""
        start, end = self._window or (0.0, self.scene.extent)
        if self.cursor is not None and start <= self.cursor <= end:
            anchor = self.cursor
        else:
            anchor = (start + end) / 2 if start else 0.0
        length = max((end - start) / factor, self._mean_action / _CLOSEST)
        self._set_window(anchor - (anchor - start) * length / (end - start), length)

    def pan(self, share: float) -> None:
        if self._window:
            start, end = self._window
            self._set_window(start + share * (end - start), end - start)

    def fit(self) -> None:
        self._window = None

    @property
    def _mean_action(self) -> float:
        timeline = self.stack[0]
        busy = sum(lane.busy for lane in timeline.lanes)
        return busy / timeline.size if busy else self.scene.extent / 20

    @property
    def _rate(self) -> float:
        return self._mean_action * _ACTIONS_PER_SECOND * self._speed

    def _critical_paths(self) -> tuple[frozenset[Span], ...]:
        return tuple(frozenset(critical_path(timeline)) for timeline in self.stack)

    def _replace(self, stack: tuple[Timeline, ...]) -> None:
        self.stack = stack
        self.row = max(0, min(self.row, sum(timeline.processes for timeline in stack) - 1))
        if self._critical:
            is_stuck = any(timeline.ring for timeline in stack)
            self._critical = () if is_stuck else self._critical_paths()

    def _stop_following(self) -> None:
        if self.is_following and self.steps and self.is_live:
            self._replace((self.steps[-1],))
        self.is_following = False

    def _pause(self) -> None:
        self._stop_following()
        self.is_playing = False

    def _move_to(self, time: float) -> None:
        self.cursor = time = min(max(time, 0.0), self.scene.extent)
        if self._window:
            start, end = self._window
            if not start <= time < end - 0.05 * (end - start):
                self._set_window(time - (end - start) * (0.2 if time > start else 0.8), end - start)

    def _set_window(self, start: float, length: float) -> None:
        extent = self.scene.extent
        start = max(0.0, min(start, extent - length))
        self._window = (start, start + length) if length < extent * 0.999 else None


def _are_alike(old: Sequence[Timeline], new: Sequence[Timeline]) -> bool:
    shapes = {(t.processes, t.microbatches, t.source, t.in_seconds) for t in (*old, *new)}
    return len(old) == len(new) == len(shapes) == 1


def _is_another_order(old: Timeline, new: Timeline) -> bool:
    """Whether only the order changed, and so a microbatch takes as much memory as before."""
    is_same_order = [lane.actions for lane in old.lanes] == [lane.actions for lane in new.lanes]
    return old.has_bytes == new.has_bytes and not is_same_order


def _ticks_near(lane: Lane, time: float, slack: float, with_ends: bool) -> list[float]:
    """The moments near `time` at which the lane changes.

    A measured action ends a few microseconds before the next starts, so its end is no tick.
    """
    first = max(0, bisect_left(lane.starts, time - slack) - 2)
    nearby = slice(first, bisect_right(lane.starts, time + slack) + 1)
    ticks = [*lane.starts[nearby], *(lane.ends[nearby] if with_ends else ())]
    return ticks + [i.start for i in lane.intervals[-1:] if i.kind == OPTIMIZER]
