"""Cutting the units into contiguous stages, for the least step time of a given order."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations, pairwise
from typing import NamedTuple

from pipetui.costs.workload import Split, Workload
from pipetui.planner.request import PlanRequest
from pipetui.schedules.actions import BACKWARD, WEIGHT, kind_of
from pipetui.schedules.placement import Placement
from pipetui.schedules.schedule import Schedule
from pipetui.simulator.engine import makespan

# A unit is moved across at most this many cuts at once.
_REACH = 8
_MAX_EXHAUSTIVE_STAGES = 64
_CLOSE = 1 - 1e-12


def every_split(units: int, stages: int) -> Iterator[Split]:
    for cuts in combinations(range(1, units), stages - 1):
        yield tuple(end - start for start, end in pairwise((0, *cuts, units)))


def unit_work(workload: Workload, kinds: Sequence[str] = (BACKWARD, WEIGHT)) -> list[float]:
    """The least that each unit costs a microbatch, in an order whose backwards end in `kinds`."""
    return [
        unit.forward
        + min(
            unit.backward if kind == BACKWARD else unit.backward_input + unit.backward_weight
            for kind in kinds
        )
        for unit in workload.units
    ]


def bottleneck(work: Sequence[float], stages: int) -> float:
    """The work of the heaviest stage, in the split that makes it lightest."""
    totals = [0.0, *accumulate(work)]
    low, high = max(work), totals[-1]
    for _ in range(50):
        middle, start = (low + high) / 2, 0
        for _ in range(stages):
            start = bisect_right(totals, totals[start] + middle) - 1
        low, high = (low, middle) if start == len(work) else (middle, high)
    return low


def balanced(work: Sequence[float], stages: int) -> Split:
    """Of the splits whose heaviest stage is lightest, one whose other stages are about even."""
    totals, units = [0.0, *accumulate(work)], len(work)
    most = bottleneck(work, stages) + totals[-1] * 1e-9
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


def _most_crowded(work: Sequence[float], processes: int) -> float:
    """Work that some rank must have: of the k × P + 1 heaviest units, one holds k + 1."""
    totals = [0.0, *accumulate(sorted(work, reverse=True))]
    counts = range(1, len(work) + 1, processes)
    return max(totals[count] - totals[count - k - 1] for k, count in enumerate(counts))


def bound_over_splits(request: PlanRequest, placement: Placement) -> float:
    """A step time that no split and no order on this placement can beat."""
    work, processes = unit_work(request.workload), request.processes
    heaviest = max(
        sum(work) / processes, bottleneck(work, len(placement)), _most_crowded(work, processes)
    )
    # A rank starts only once the stages before it, of a unit or more each, have run a forward.
    starts = [0.0, *accumulate(unit.forward for unit in request.workload.units)]
    mean_start = sum(starts[placement.index(rank)] for rank in range(processes)) / processes
    one_way = starts[-1] + sum(
        min(unit.backward, unit.backward_input) for unit in request.workload.units
    )
    microbatches = request.microbatches
    return max(microbatches * heaviest, microbatches * sum(work) / processes + mean_start, one_way)


class Outcome(NamedTuple):
    """Better ones sort first. `excess` is memory over the limit; `spread` breaks ties."""

    excess: int
    makespan: float
    spread: float
    split: Split | None


class SplitSearch:
    """Moves single units while that helps, then rules the other splits in or out by their loads.

    `best` is there from the start. Each of `steps` is a little more work, and says how much.
    """

    def __init__(
        self, request: PlanRequest, schedule: Schedule, start: Split | None = None
    ) -> None:
        self._request, self.schedule = request, schedule
        self.is_proven = not request.searches_split
        self.steps: Iterator[int] = iter(())
        if self.is_proven:
            self.best = self._outcome(request.options.split, 0.0)
            return
        workload = request.workload
        kinds = set(map(kind_of, schedule.graph.actions))
        self._endings = [kind for kind in (BACKWARD, WEIGHT) if kind in kinds]
        work = unit_work(workload, self._endings)
        self._totals = [0.0, *accumulate(work)]
        # An order that splits its backwards still runs them whole on such a first stage.
        self._first_totals = self._totals
        if workload.whole_first:
            self._first_totals = [0.0, *accumulate(unit_work(workload, [BACKWARD]))]
        # What the units before a rank add to its own work: their forwards, and whole backwards.
        is_whole = self._endings == [BACKWARD]
        self._ramps = [0.0, *accumulate(work if is_whole else (u.forward for u in workload.units))]
        start = start or balanced(work, schedule.stages)
        self.best = self._outcome(start, self._loads(start)[1])
        self._seen = {start}
        self.steps = self._search()

    def _outcome(self, split: Split | None, spread: float) -> Outcome:
        schedule, workload = self.schedule, self._request.workload.cut(split)
        sizes, capacity = self._request.room(schedule.stages, workload)
        excess = 0 if capacity is None else max(0, max(schedule.peaks(sizes)) - capacity)
        return Outcome(excess, makespan(schedule, workload), spread, split)

    def _stage_work(self, stage: int, start: int, end: int) -> float:
        totals = self._totals if stage else self._first_totals
        return self.schedule.microbatches * (totals[end] - totals[start])

    def _loads(self, split: Split) -> tuple[float, float]:
        """A step time that this split cannot beat, and how uneven its ranks are."""
        loads: dict[int, float] = {}
        start = 0
        for stage, (rank, count) in enumerate(zip(self.schedule.placement, split, strict=True)):
            so_far = loads.get(rank, self._ramps[start])
            loads[rank] = so_far + self._stage_work(stage, start, start + count)
            start += count
        return max(loads.values()), sum(load * load for load in loads.values())

    @property
    def _to_beat(self) -> float:
        """While the memory limit is missed, a slower split may be the one that meets it."""
        can_mend = self.best.excess and self._request.counts_bytes
        return math.inf if can_mend else self.best.makespan

    def _try(self, split: Split, spread: float) -> int:
        self._seen.add(split)
        outcome = self._outcome(split, spread)
        if math.isclose(outcome.makespan, self.best.makespan, rel_tol=1e-12):
            outcome = outcome._replace(makespan=self.best.makespan)
        self.best = min(self.best, outcome)
        return self.schedule.size + 50 * len(split)

    def _search(self) -> Iterator[int]:
        previous = None
        while (current := self.best.split) and current != previous:
            previous, rated = current, []
            for split in _neighbours(current):
                if split not in self._seen:
                    rated.append((*self._loads(split), split))
                    yield 2 * len(split)
            for bound, spread, split in sorted(rated):
                if bound * _CLOSE > self._to_beat or self.best.split != current:
                    break
                yield self._try(split, spread)
        if self.schedule.stages <= _MAX_EXHAUSTIVE_STAGES:
            yield from self._branch((), 0, {})
            self.is_proven = True

    def _branch(self, head: Split, start: int, loads: dict[int, float]) -> Iterator[int]:
        """Every split that begins with `head`, bar those that load some rank too heavily."""
        placement, stage, units = self.schedule.placement, len(head), len(self._totals) - 1
        rank, later = placement[stage], len(placement) - stage - 1
        for end in range(start + 1 if later else units, units - later + 1):
            load = loads.get(rank, self._ramps[start]) + self._stage_work(stage, start, end)
            if load >= self._to_beat * _CLOSE:
                return
            split, after = (*head, end - start), {**loads, rank: load}
            if not later:
                if split not in self._seen:
                    yield self._try(split, self._loads(split)[1])
                    self._seen.discard(split)
                return
            others = set(placement[stage + 1 :])
            spare = sum(self._to_beat - after.get(other, self._ramps[end]) for other in others)
            yield 10 + 2 * len(others)
            if spare * _CLOSE > self._stage_work(stage + 1, end, units):
                yield from self._branch(split, end, after)


def _neighbours(split: Split) -> Iterator[Split]:
    for giver, count in enumerate(split):
        for taker in range(max(0, giver - _REACH), min(len(split), giver + _REACH + 1)):
            if count > 1 and taker != giver:
                moved = list(split)
                moved[giver] -= 1
                moved[taker] += 1
                yield tuple(moved)
