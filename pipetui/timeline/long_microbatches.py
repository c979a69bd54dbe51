"""Microbatches that are long on every stage, and the waits that they cause."""

from collections import defaultdict
from collections.abc import Sequence
from operator import sub
from statistics import median_low

from pipetui.schedules.actions import FORWARD
from pipetui.timeline.blockers import Gap, chain_to
from pipetui.timeline.model import Timeline, by_node

# A microbatch is long from this many times the median one. Less may be noise.
_LONG = 1.25
# Work that takes less than this share of its stage's forward, as the first stage's I, says nothing.
_TOO_SHORT = 0.1


def may_be_uneven(timeline: Timeline) -> bool:
    """A quick look at one stage's forwards, which rules most even steps out."""
    lane = timeline.lanes[0]
    actions = zip(lane.actions, lane.starts, lane.ends, strict=True)
    times = [
        end - start for (stage, kind, _), start, end in actions if not stage and kind == FORWARD
    ]
    return bool(times) and max(times) >= _LONG * median_low(times)


def microbatch_times(timeline: Timeline) -> list[list[float]]:
    """For each stage and kind that every microbatch has run, their times in their order."""
    graph, (starts, ends) = timeline.graph, by_node(timeline.lanes)
    durations, count = list(map(sub, ends, starts)), timeline.microbatches
    rows = {
        work: [durations[node] for node in sorted(nodes, key=lambda n: graph.actions[n].microbatch)]
        for work, nodes in graph.nodes_by_work.items()
        if len(nodes) == count
    }
    return [
        row
        for (stage, _), row in rows.items()
        if median_low(row) > _TOO_SHORT * median_low(rows.get((stage, FORWARD), row))
    ]


def long_microbatches(rows: Sequence[Sequence[float]]) -> dict[int, float]:
    """Those that are long in every row, with how many times the median one's time they take."""
    long = set(range(len(rows[0]))) if rows else set()
    for row in rows:
        least = _LONG * median_low(row)
        if not (long := {microbatch for microbatch in long if row[microbatch] >= least}):
            return {}
    totals = list(map(sum, zip(*rows, strict=True)))
    return {microbatch: totals[microbatch] / median_low(totals) for microbatch in sorted(long)}


def long_one_behind(timeline: Timeline, gap: Gap) -> tuple[int, float] | None:
    """The long microbatch whose extra time fills most of a gap, with its ratio to the median."""
    if not gap.blocker or not (long := long_microbatches(microbatch_times(timeline))):
        return None
    extra: dict[int, float] = defaultdict(float)
    for span in chain_to(timeline, gap.blocker, since=gap.start):
        if ratio := long.get(span.microbatch):
            inside = min(span.end, gap.end) - max(span.start, gap.start)
            extra[span.microbatch] += min(inside, span.duration * (1 - 1 / ratio))
    worst = max(extra, key=extra.__getitem__, default=None)
    return None if worst is None or extra[worst] <= 0 else (worst, long[worst])
