"""Putting ranks with different clocks on one, from nothing but their hand-offs.

An action cannot start before its input was made. Activations bound a rank's offset from one side
and gradients from the other, so the middle is right to within half the fastest round trip.
"""

import math
from array import array
from collections.abc import Sequence
from itertools import pairwise

from pipetui.base import text
from pipetui.schedules.actions import Action
from pipetui.schedules.graph import Graph
from pipetui.timeline.model import Interval, Lane, by_node

_WORTH_A_NOTE_SECONDS = 1e-3

# The least time from a result to its use, by sending and receiving rank.
_Gaps = dict[tuple[int, int], float]


class Clocks:
    """The offsets between one pipeline's clocks. Checking them at every step also follows drift."""

    def __init__(self) -> None:
        self._known: list[float] = []
        self._last: tuple[list[Sequence[Action]], Graph] | None = None

    def graph(self, lanes: Sequence[Lane], stages: int) -> Graph:
        """The step's graph, which most steps share. No pairs: each half is measured alone."""
        rows = [lane.actions for lane in lanes]
        if self._last is None or self._last[0] != rows:
            self._last = rows, Graph(rows, stages)
        return self._last[1]

    def offsets(
        self,
        lanes: Sequence[Lane],
        stages: int,
        *,
        remember: bool = True,
        exact_starts: bool = True,
    ) -> list[float]:
        """What to add to each rank's times. Clocks that contradict nothing are left alone.

        Without `exact_starts` a span may begin with its wait, so only its end says anything.
        """
        gaps: _Gaps = {}
        graph, (starts, ends) = self.graph(lanes, stages), by_node(lanes)
        ranks, received = graph.ranks, starts if exact_starts else ends
        for sender, receiver in graph.hand_offs():
            # A span of no length was placed, not measured.
            if starts[sender] < ends[sender] and starts[receiver] < ends[receiver]:
                gap, pair = received[receiver] - ends[sender], (ranks[sender], ranks[receiver])
                if gap < gaps.get(pair, math.inf):
                    gaps[pair] = gap
        offsets = self._known or [0.0] * len(lanes)
        if any(
            offsets[receiver] + gap < offsets[sender] for (sender, receiver), gap in gaps.items()
        ):
            offsets = _middle(gaps, offsets)
        if remember:
            self._known = offsets
        return offsets


def _middle(gaps: _Gaps, fallback: list[float]) -> list[float]:
    """Offsets midway between the lowest and the highest that the gaps allow."""
    unknown = [0.0] + [-math.inf] * (len(fallback) - 1)
    lowest = _raised(unknown, gaps)
    reversed_gaps = {(receiver, sender): gap for (sender, receiver), gap in gaps.items()}
    highest = [-offset for offset in _raised(unknown, reversed_gaps)]
    middle = [
        (low + high) / 2 if math.isfinite(high - low) else guess
        for low, high, guess in zip(lowest, highest, fallback, strict=True)
    ]
    return _raised(middle, gaps)


def _raised(offsets: list[float], gaps: _Gaps) -> list[float]:
    """The offsets, raised just enough to put each receive after its send (Bellman-Ford)."""
    offsets = list(offsets)
    for _ in offsets:
        is_settled = True
        for (sender, receiver), gap in gaps.items():
            if offsets[receiver] < offsets[sender] - gap:
                offsets[receiver], is_settled = offsets[sender] - gap, False
        if is_settled:
            break
    return offsets


def alignment_note(offsets: Sequence[float]) -> tuple[str, ...]:
    spread = max(offsets) - min(offsets)
    if spread < _WORTH_A_NOTE_SECONDS:
        return ()
    return (f"The ranks' clocks were {text.seconds(spread)} apart, and are aligned by hand-offs.",)


def shifted(lane: Lane, origin: float, intervals: Sequence[Interval] = ()) -> Lane:
    """The lane with its actions' times counted from `origin`, as the intervals' already are."""
    starts = [time - origin for time in lane.starts]
    return lane.retimed(starts, [time - origin for time in lane.ends], intervals)


def after_inputs(lanes: Sequence[Lane], graph: Graph) -> list[Lane]:
    """The lanes with each span starting no earlier than its input and the span before it end.

    Offsets alone cannot ensure that when a clock drifts within the step, or when a span includes
    its wait.
    """
    starts, ends = by_node(lanes)
    ranks, sources, links, order = graph.ranks, graph.sources, graph.links, graph.order
    if len(order) < len(ends):  # only where a damaged file has ranks waiting in a circle
        reached = set(order)
        links = [link if node in reached else 0 for node, link in enumerate(links)]
        order = [*order, *(node for node in range(len(ends)) if node not in reached)]
    free = [0.0] * len(lanes)
    for node in order:
        earliest = free[rank := ranks[node]]
        if links[node] and ends[sources[node]] > earliest:
            earliest = ends[sources[node]]
        if starts[node] < earliest:
            starts[node], ends[node] = earliest, max(ends[node], earliest)
        free[rank] = ends[node]
    return [
        lane.retimed(array("d", starts[first:last]), array("d", ends[first:last]), lane.intervals)
        for lane, (first, last) in zip(lanes, pairwise(graph.firsts), strict=True)
    ]
