"""Ways to cut a row of units into contiguous stages, judged by their sums alone."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations, pairwise

from pipetui.costs.stages import Split
from pipetui.costs.units import unit_ranges
from pipetui.schedules.placement import Placement


def every_split(units: int, stages: int) -> Iterator[Split]:
    for cuts in combinations(range(1, units), stages - 1):
        yield tuple(end - start for start, end in pairwise((0, *cuts, units)))


def bottleneck(work: Sequence[float], stages: int) -> float:
    """The work of the heaviest stage, in the split that makes it lightest."""
    totals = [0.0, *accumulate(work)]
    low, high = max(work), totals[-1]
    for _ in range(50):
        middle, start = (low + high) / 2, 0
        for _ in range(stages):
            start = bisect_right(totals, totals[start] + middle) - 1
        if start == len(work):
            high = middle
        else:
            low = middle
    return low


def balanced(work: Sequence[float], stages: int) -> Split:
    """Of the splits whose heaviest stage is lightest, one whose other stages are about even."""
    totals, units = [0.0, *accumulate(work)], len(work)
    most = bottleneck(work, stages) + totals[-1] * 1e-9
    # By first unit: where a stage ends at the latest, and how many stages the rest then needs.
    furthest = [bisect_right(totals, total + most) - 1 for total in totals]
    needed = [0] * (units + 1)
    for start in reversed(range(units)):
        needed[start] = 1 + needed[furthest[start]]
    split, start = [], 0
    for later in reversed(range(stages)):
        fair = totals[start] + (totals[-1] - totals[start]) / (later + 1)
        ends = range(start + 1, min(furthest[start], units - later) + 1)
        _, end = min((abs(totals[end] - fair), end) for end in ends if needed[end] <= later)
        split.append(end - start)
        start = end
    return tuple(split)


def regular_splits(work: Sequence[float], placement: Placement) -> list[Split]:
    """The splits that a person would try: as many units on each rank, with or without the ends.

    The spare units go to stages in a row, which with several stages per rank keeps the ranks even.
    """
    stages, processes, splits = len(placement), max(placement) + 1, []
    for first, last in (0, 0), (1, 0), (0, 1), (1, 1):
        each, spare = divmod(len(work) - first - last, stages)
        for start in {0, processes, stages - spare, stages - spare - 1}:
            split = [
                each + 1 if (stage - start) % stages < spare else each for stage in range(stages)
            ]
            split[0] += first
            split[-1] += last
            splits.append(tuple(split))
    return sorted({split for split in splits if all(split)})


def heaviest_rank(work: Sequence[float], placement: Placement, split: Split) -> float:
    loads = [0.0] * (max(placement) + 1)
    for rank, (start, end) in zip(placement, unit_ranges(split), strict=True):
        loads[rank] += sum(work[start:end])
    return max(loads)


def capped(work: Sequence[float], sizes: Sequence[Sequence[float]], cap: float) -> Split | None:
    """Of the splits with no stage larger than the cap, the one whose heaviest stage is lightest.

    `sizes` has, for each stage, the prefix sums of the memory that the units would take there.
    """
    works, units = [0.0, *accumulate(work)], len(work)

    def fill(most: float) -> Split | None:
        split, start = [], 0
        for stage, totals in enumerate(sizes):
            end = min(
                bisect_right(works, works[start] + most) - 1,
                bisect_right(totals, totals[start] + cap) - 1,
                units - (len(sizes) - stage - 1),
            )
            split.append(end - start)
            start = end
        return tuple(split) if start == units and min(split) > 0 else None

    low, high = 0.0, 2 * works[-1]
    for _ in range(40):
        middle = (low + high) / 2
        if fill(middle):
            high = middle
        else:
            low = middle
    return fill(high)
