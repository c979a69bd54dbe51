"""Putting ranks with different clocks on one, from nothing but their hand-offs.

An action cannot start before its input was made. Activations bound a rank's offset from one side
and gradients from the other, so the middle is right to within half the fastest round trip.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

from pipetui import text
from pipetui.schedules.actions import FORWARD, WEIGHT
from pipetui.timeline.model import Interval, Lane, Span

_WORTH_A_NOTE_SECONDS = 1e-3

# The least time from a result to its use, by sending and receiving rank.
_Gaps = dict[tuple[int, int], float]
_Message = tuple[int, bool, int]


def _sent(span: Span) -> _Message | None:
    return None if span.kind == WEIGHT else (span.stage, span.kind == FORWARD, span.microbatch)


def _needed(span: Span) -> _Message | None:
    if span.kind == WEIGHT:
        return None
    is_forward = span.kind == FORWARD
    return span.stage + (-1 if is_forward else 1), is_forward, span.microbatch


def hand_offs(rows: Sequence[Sequence[Span]]) -> Iterator[tuple[Span, Span]]:
    """Each sender with its receiver on another rank."""
    senders = {key: span for row in rows for span in row if (key := _sent(span))}
    for row in rows:
        for span in row:
            if (key := _needed(span)) and (sender := senders.get(key)) and sender.rank != span.rank:
                yield sender, span


class Clocks:
    """One pipeline's offsets. They are checked at every step, which also follows drift."""

    def __init__(self) -> None:
        self._known: list[float] = []

    def offsets(
        self, rows: Sequence[Sequence[Span]], *, remember: bool = True, exact_starts: bool = True
    ) -> list[float]:
        """What to add to each rank's times. Clocks that contradict nothing are left alone.

        Without `exact_starts` a span may begin with its wait, so only its end says anything.
        """
        gaps: _Gaps = {}
        for sender, receiver in hand_offs(rows):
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


def shifted_lane(spans: Iterable[Span], intervals: Iterable[Interval], origin: float) -> Lane:
    """With times counted from `origin`."""
    return Lane(
        [span._replace(start=span.start - origin, end=span.end - origin) for span in spans],
        sorted(
            Interval(max(0.0, start - origin), end - origin, kind)
            for start, end, kind in intervals
            if end > origin and end >= start
        ),
    )


def after_inputs(lanes: Sequence[Lane]) -> list[Lane]:
    """With each span starting no earlier than its input and the span before it end.

    No offset can do that when a clock drifts within the step, or when a span includes its wait.
    """
    coming = {key: span.rank for lane in lanes for span in lane.spans if (key := _sent(span))}
    sent_at: dict[_Message | None, float] = {}
    waiting: dict[_Message | None, list[int]] = {}
    rows: list[list[Span]] = [[] for _ in lanes]
    awake = list(range(len(lanes)))
    while awake:
        rank = awake.pop()
        row, spans = rows[rank], lanes[rank].spans
        while len(row) < len(spans):
            span = spans[len(row)]
            needed = _needed(span)
            if needed and needed not in sent_at and coming.get(needed, rank) != rank:
                waiting.setdefault(needed, []).append(rank)
                break
            earliest = max(sent_at.get(needed, 0.0), row[-1].end if row else 0.0)
            row.append(_from(earliest, span))
            if sent := _sent(span):
                sent_at[sent] = row[-1].end
                awake += waiting.pop(sent, ())
    for row, lane in zip(rows, lanes, strict=True):
        # Spans are left over only where a damaged file has ranks waiting in a circle.
        for span in lane.spans[len(row) :]:
            row.append(_from(row[-1].end if row else 0.0, span))
    return [Lane(row, lane.intervals) for row, lane in zip(rows, lanes, strict=True)]


def _from(earliest: float, span: Span) -> Span:
    if span.start >= earliest:
        return span
    return span._replace(start=earliest, end=max(earliest, span.end))
