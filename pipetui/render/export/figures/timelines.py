"""Timelines on one time axis, each lane over its memory strip.

The kinds of action differ in lightness and in hatching, and so can be told apart in grey.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pipetui.render.export.figures.paper import GREY, INK, paper, plain
from pipetui.render.palette import blend, ink_on
from pipetui.render.reports.figures import held_name, timeline_figures
from pipetui.render.scales import round_ticks
from pipetui.render.timeline.axis import tick_unit
from pipetui.render.timeline.gutters import peak_words
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, KINDS, WEIGHT
from pipetui.timeline import metrics, narration
from pipetui.timeline.model import OPTIMIZER, REPLICAS, SEND, Lane, Span, Timeline
from pipetui.timeline.playback import Scene


class _Look(NamedTuple):
    name: str
    colour: str
    hatch: str = ""


LOOKS = {
    FORWARD: _Look(KINDS[FORWARD].name, "#b9e0f7"),
    BACKWARD: _Look(KINDS[BACKWARD].name, "#a85f00"),
    INPUT: _Look(KINDS[INPUT].name, "#dd9fc1", "////"),
    WEIGHT: _Look(KINDS[WEIGHT].name, "#0b6b50", "\\" * 4),
    SEND: _Look("hand-off", "#444444"),
    OPTIMIZER: _Look("optimizer", "#dddddd", "xxxxx"),
    REPLICAS: _Look("waits for replicas", "#ffffff", "-----"),
}
_MEMORY_COLOUR, _DEADLOCK_COLOUR = "#a9b2c4", "#c23a20"
# Shares of a rank's height.
_BLOCK_HEIGHT, _STRIP_HEIGHT = 0.56, 0.3
_RANK_INCHES, _MOST_INCHES, _TITLE_INCHES = 0.42, 6.0, 0.32
# The width of the lanes, and the least that a block and a character need.
_LANE_POINTS, _LEAST_POINTS, _CHARACTER_POINTS = 400, 0.6, 4.2
_MOST_BLOCKS, _MOST_LABELLED_RANKS = 30_000, 16
_PRIMES = ("", "′", "″", "‴")

Box = list[tuple[float, float]]


def write_timelines(
    stack: Sequence[Timeline], titles: Sequence[str], caption: str, path: Path
) -> None:
    scene = Scene(tuple(stack))
    heights = [min(_RANK_INCHES * timeline.processes, _MOST_INCHES) for timeline in stack]
    notes = [note for timeline in stack for note in timeline.notes]
    notes += [narration.describe_deadlock(timeline) for timeline in stack if timeline.ring]
    factor, unit = tick_unit(scene.extent, stack[0].in_seconds)
    height = sum(heights) + _TITLE_INCHES * len(stack) + 0.75
    with paper(path, height, [caption, *dict.fromkeys(notes)]) as figure:
        panels = figure.subplots(len(stack), sharex=True, squeeze=False, height_ratios=heights)
        for axes, timeline, title in zip(panels[:, 0], stack, titles, strict=True):
            axes.set_title(f"{plain(title)}\n{_figures(timeline)}", fontsize=8)
            _Panel(axes, scene, timeline, factor).draw()
        panels[-1, 0].set(xlabel=f"time ({unit})", xlim=(0, factor * scene.extent))
        handles = list(_legend(stack))
        figure.legend(
            handles=handles, loc="outside upper left", ncols=4, frameon=False, columnspacing=1
        )


def _figures(timeline: Timeline) -> str:
    if timeline.ring:
        return "deadlock"
    step, bubble, (_, peak), *_ = timeline_figures(timeline)
    return ", ".join(map(" ".join, (step, bubble, ("peak activations", peak))))


def _legend(stack: Sequence[Timeline]) -> Iterator[Patch | Line2D]:
    lanes = [lane for timeline in stack for lane in timeline.lanes]
    shown = {kind for lane in lanes for kind in {*lane.kinds, *(x.kind for x in lane.intervals)}}
    for kind, (name, colour, hatch) in LOOKS.items():
        if kind in shown:
            yield Patch(facecolor=colour, edgecolor=INK, hatch=hatch, lw=0.4, label=name)
    yield Patch(facecolor="white", edgecolor=GREY, lw=0.4, label="idle (bubble)")
    yield Patch(facecolor=_MEMORY_COLOUR, label=held_name(stack))
    if any(len(lane.stages) > 1 for lane in lanes):
        meaning = "going up" if all(each.is_two_way for each in stack) else "later stage"
        yield Line2D([], [], linestyle="", label=f"paler, 3′: {meaning}")


class _Panel:
    """Draws one timeline. A rank's blocks hang from its number on the y axis."""

    def __init__(self, axes: Axes, scene: Scene, timeline: Timeline, factor: float) -> None:
        self._axes, self._timeline, self._factor = axes, timeline, factor
        self._memory_scale = scene.memory_scale(timeline)
        self._points_per_time = _LANE_POINTS / scene.extent
        least_points = max(_LEAST_POINTS, _LANE_POINTS * timeline.processes / _MOST_BLOCKS)
        self._least_time = least_points / self._points_per_time
        self._has_labels = timeline.processes <= _MOST_LABELLED_RANKS
        self._boxes: dict[tuple[str, str], list[Box]] = defaultdict(list)

    def draw(self) -> None:
        axes, timeline, ranks = self._axes, self._timeline, range(self._timeline.processes)
        idle = [self._box(0, timeline.worked_until, rank) for rank in ranks]
        axes.add_collection(PolyCollection(idle, facecolors="white", edgecolors=GREY, lw=0.2))
        for rank in ranks:
            self._add_lane(rank)
        strips = [self._strip(rank) for rank in ranks]
        axes.add_collection(PolyCollection(strips, facecolors=_MEMORY_COLOUR, lw=0))
        is_crowded = max(map(len, timeline.lanes)) > _LANE_POINTS / 3 or not self._has_labels
        for (colour, hatch), boxes in self._boxes.items():
            blocks = PolyCollection(boxes, facecolors=colour, edgecolors=INK, hatch=hatch)
            blocks.set_linewidth(0 if is_crowded else 0.4)
            axes.add_collection(blocks)
        self._draw_ring()
        named = ranks[:: -(-len(ranks) // _MOST_LABELLED_RANKS)]
        axes.set_yticks([rank + _BLOCK_HEIGHT / 2 for rank in named], [str(rank) for rank in named])
        axes.set(ylabel="rank", ylim=(len(ranks) - 0.05, -0.08))
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)

    def _box(self, start: float, end: float, top: float, height: float = _BLOCK_HEIGHT) -> Box:
        left, right = self._factor * start, self._factor * end
        return [(left, top), (right, top), (right, top + height), (left, top + height)]

    def _add_lane(self, rank: int) -> None:
        timeline = self._timeline
        lane, stages = timeline.lanes[rank], timeline.stages_on(rank)
        for start, end, kind in lane.intervals:
            if kind in LOOKS and end - start >= self._least_time:
                look = LOOKS[kind]
                self._boxes[look.colour, look.hatch].append(self._box(start, end, rank))
        for index, span in _blocks(lane, self._least_time):
            # Actions that run at once share the lane's height, and each spans all of their time.
            group = range(index, index + 1)
            if span.duration >= self._least_time:
                group, span = lane.at_once(index), lane.over_shared_time(span)
            height = _BLOCK_HEIGHT / len(group)
            top, place = rank + height * group.index(index), stages.index(span.stage)
            _, colour, hatch = LOOKS[span.kind]
            colour = blend(colour, "#ffffff", 0.25 * place / max(1, len(stages) - 1))
            self._boxes[colour, hatch].append(self._box(span.start, span.end, top, height))
            primes = _PRIMES[place] if len(stages) <= len(_PRIMES) else ""
            self._label(span, primes, top + height / 2, colour)
        if self._has_labels and not timeline.ring:
            where = self._axes.get_yaxis_transform()
            words = peak_words(timeline, range(rank, rank + 1))
            self._axes.text(
                1.01, rank + _BLOCK_HEIGHT + _STRIP_HEIGHT, words, transform=where, fontsize=7
            )

    def _label(self, span: Span, primes: str, middle: float, colour: str) -> None:
        """Number a block only if the highest number would fit too, so like blocks match."""
        size = len(str(self._timeline.microbatches - 1)) + len(primes) / 3
        if self._has_labels and span.duration * self._points_per_time >= size * _CHARACTER_POINTS:
            self._axes.text(
                self._factor * (span.start + span.end) / 2,
                middle,
                f"{span.microbatch}{primes}",
                color=ink_on(colour),
                bbox={"facecolor": colour, "lw": 0, "pad": 0.7} if LOOKS[span.kind].hatch else None,
                ha="center",
                va="center_baseline",
                fontsize=6,
                in_layout=False,
            )

    def _strip(self, rank: int) -> Box:
        """The outline of what the rank holds, which rises in a forward and falls in a backward."""
        timeline, lane = self._timeline, self._timeline.lanes[rank]
        levels = lane.held_bytes if timeline.has_bytes else lane.held_counts
        unit = 1 if timeline.has_bytes else metrics.stage_share(timeline)
        points = [(0.0, 0)]
        for stretch in _stretches(lane, self._least_time):
            first, last = stretch[0], stretch[-1]
            if lane.starts[first] <= timeline.worked_until:
                before, after = levels[first - 1] if first else 0, max(levels[first : last + 1])
                points += [(lane.starts[first], before), (lane.ends[last], after)]
        end = max(timeline.worked_until, points[-1][0])
        points += [(end, points[-1][1]), (end, 0)]
        floor, scale = (
            rank + _BLOCK_HEIGHT + _STRIP_HEIGHT + 0.03,
            _STRIP_HEIGHT * unit / self._memory_scale,
        )
        return [(self._factor * time, floor - scale * level) for time, level in points]

    def _draw_ring(self) -> None:
        def middle(span: Span) -> tuple[float, float]:
            return self._factor * (span.start + span.end) / 2, span.rank + _BLOCK_HEIGHT / 2

        if (stuck_at := self._timeline.stuck_at) is not None:
            axes, end = self._axes, self._factor * stuck_at
            axes.axvline(end, color=_DEADLOCK_COLOUR, lw=0.8, linestyle="--")
            axes.set_xticks(round_ticks(0, end, 5))
            rest = self._factor * self._timeline.ring[0][0].start
            where = axes.get_xaxis_transform()
            axes.text(
                rest, 1.02, "These blocks never run.", color=_DEADLOCK_COLOUR, transform=where
            )
        for stuck, needed in self._timeline.ring:
            arrow = {"arrowstyle": "-|>", "color": _DEADLOCK_COLOUR, "shrinkA": 4, "shrinkB": 4}
            self._axes.annotate("", middle(stuck), middle(needed), arrowprops=arrow)


def _stretches(lane: Lane, least: float) -> Iterator[range]:
    """The lane's indexes in runs: a span, and the next spans that end within `least` of its start.

    Drawing each run as a whole bounds the file's size.
    """
    first = 0
    while first < len(lane):
        after = max(first + 1, bisect_right(lane.ends, lane.starts[first] + least))
        yield range(first, after)
        first = after


def _blocks(lane: Lane, least: float) -> Iterator[tuple[int, Span]]:
    """Spans with their indexes. A stretch's actions of one kind merge into one span."""
    for stretch in _stretches(lane, least):
        work: dict[str, float] = defaultdict(float)
        for index in stretch:
            work[lane.kinds[index]] += lane.ends[index] - lane.starts[index]
        span = lane.span(stretch[0])
        for kind, length in work.items():
            yield stretch[0], span._replace(kind=kind, end=span.start + length)
            span = span._replace(start=span.start + length)
