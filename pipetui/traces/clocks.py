"""Putting ranks with different clocks on one, from nothing but their hand-offs.

An action cannot start before its input was made. Activations bound a rank's offset from one side
and gradients from the other, so the middle is right to within half the fastest round trip.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, pairwise

from pipetui import text
from pipetui.schedules.graph import Graph
from pipetui.timeline.model import Interval, Lane, Span

_WORTH_A_NOTE_SECONDS = 1e-3

# The least time from a result to its use, by sending and receiving rank.
_Gaps = dict[tuple[int, int], float]


class Clocks:
    """One pipeline's offsets. They are checked at every step, which also follows drift."""

    def __init__(self) -> None:
        self._known: list[float] = []

    def offsets(
        self,
        rows: Sequence[Sequence[Span]],
        stages: int,
        *,
        remember: bool = True,
        exact_starts: bool = True,
    ) -> list[float]:
        """What to add to each rank's times. Clocks that contradict nothing are left alone.

        Without `exact_starts` a span may begin with its wait, so only its end says anything.
        """
        gaps: _Gaps = {}
        spans = list(chain.from_iterable(rows))
        for nodes in Graph([[span.action for span in row] for row in rows], stages).hand_offs():
            sender, receiver = (spans[node] for node in nodes)
            # A span of no length was placed, not measured; one with no end is still running.
            if 0 < sender.duration < math.inf and receiver.duration > 0:
                gap = (receiver.start if exact_starts else receiver.end) - sender.end
                pair = sender.rank, receiver.rank
                gaps[pair] = min(gap, gaps.get(pair, gap))
        offsets = self._known or [0.0] * len(rows)
        if any(offsets[to] + gap < offsets[by] for (by, to), gap in gaps.items()):
            offsets = _middle(gaps, offsets)
        if remember:
            self._known = offsets
        return offsets


def _middle(gaps: _Gaps, fallback: list[float]) -> list[float]:
    unknown = [0.0] + [-math.inf] * (len(fallback) - 1)
    lowest = _raised(unknown, gaps)
    highest = [-o for o in _raised(unknown, {(to, by): gap for (by, to), gap in gaps.items()})]
    middle = [
        (low + high) / 2 if math.isfinite(high - low) else guess
        for low, high, guess in zip(lowest, highest, fallback, strict=True)
    ]
    return _raised(middle, gaps)


def _raised(offsets: list[float], gaps: _Gaps) -> list[float]:
    """The least offsets from these up that put each receive after its send (Bellman-Ford)."""
    offsets = list(offsets)
    for _ in offsets:
        is_settled = True
        for (by, to), gap in gaps.items():
            if offsets[to] < offsets[by] - gap:
                offsets[to], is_settled = offsets[by] - gap, False
        if is_settled:
            break
    return offsets


def alignment_note(offsets: Sequence[float]) -> tuple[str, ...]:
    spread = max(offsets) - min(offsets)
    if spread < _WORTH_A_NOTE_SECONDS:
        return ()
    return (f"The ranks' clocks were {text.seconds(spread)} apart, and are aligned by hand-offs.",)


def shifted_lane(spans: Sequence[Span], intervals: Iterable[Interval], origin: float) -> Lane:
    """With times counted from `origin`."""
    lane = Lane.of(spans)
    return replace(
        lane,
        starts=[start - origin for start in lane.starts],
        ends=[end - origin for end in lane.ends],
        intervals=sorted(
            Interval(max(0.0, start - origin), end - origin, kind)
            for start, end, kind in intervals
            if end > origin and end >= start
        ),
    )


def after_inputs(lanes: Sequence[Lane], stages: int) -> list[Lane]:
    """With each span starting no earlier than its input and the span before it end.

    No offset can do that when a clock drifts within the step, or when a span includes its wait.
    """
    # Without its pairs: a measured pair runs, and sends, one half after the other.
    graph = Graph([lane.actions for lane in lanes], stages)
    starts = [start for lane in lanes for start in lane.starts]
    ends = [end for lane in lanes for end in lane.ends]
    free, reached = [0.0] * len(lanes), set(graph.order)
    # Nodes are left over only where a damaged file has ranks waiting in a circle.
    for node in (*graph.order, *(node for node in range(len(ends)) if node not in reached)):
        rank = graph.ranks[node]
        arrival = ends[graph.sources[node]] if graph.links[node] and node in reached else 0.0
        starts[node] = max(starts[node], arrival, free[rank])
        free[rank] = ends[node] = max(ends[node], starts[node])
    return [
        replace(lane, starts=starts[first:last], ends=ends[first:last])
        for lane, (first, last) in zip(lanes, pairwise(graph.firsts), strict=True)
    ]
