"""Cutting the units into contiguous stages, for the least step time of a given order."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from pipetui.costs.workload import Split, Workload
from pipetui.planner.cuts import balanced, bottleneck, capped, regular_splits
from pipetui.planner.request import PlanRequest
from pipetui.schedules.actions import BACKWARD, KINDS, WEIGHT, held_after, kind_of
from pipetui.schedules.placement import Placement
from pipetui.schedules.schedule import Schedule
from pipetui.simulator.engine import makespan

# A unit is moved across at most this many cuts at once.
_REACH = 8
_MAX_EXHAUSTIVE_STAGES = 64
# The regular splits of a schedule are simulated up to about this many actions in all.
_STARTING_WORK = 30_000
_CLOSE = 1 - 1e-12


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
    """Starts from the regular splits, moves single units while that helps, and then rules the other
    splits in or out by their loads and their memory.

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
        self._sizes = [0.0, *accumulate(unit.held for unit in workload.units)]
        starts = [start] if start else self._starts(work)
        self.best = self._outcome(starts[0], self._loads(starts[0])[1])
        self._seen = {starts[0]}
        self._capacity = request.room(schedule.placement, workload.cut(starts[0])).capacity
        for split in starts[1 : 1 + _STARTING_WORK // schedule.size]:
            bound, spread = self._loads(split)
            if bound * _CLOSE < self._to_beat:
                self._try(split, spread)
        if self.best.excess and (fitting := self._within_memory(work)):
            self._try(fitting, self._loads(fitting)[1])
        self.steps = self._search()

    def _starts(self, work: list[float]) -> list[Split]:
        """The most promising first."""
        placement = self.schedule.placement
        splits = dict.fromkeys([balanced(work, len(placement)), *regular_splits(work, placement)])
        return sorted(splits, key=self._loads)

    @cached_property
    def _counts(self) -> Counter[int]:
        """How many microbatches each stage holds at the moment when its rank holds most."""
        counts = Counter[int]()
        for row in self.schedule.rows:
            held = list(held_after(row))
            for stage, kind, _ in row[: held.index(max(held)) + 1]:
                counts[stage] += KINDS[kind].holds
        return counts

    def _within_memory(self, work: list[float]) -> Split | None:
        """A rank's stages get equal caps, which together fill it at that moment."""
        schedule, counts = self.schedule, self._counts
        fullest = [sum(counts[stage] for stage in stages) for stages in schedule.stages_on]
        caps = [(self._capacity or 0) / fullest[rank] for rank in schedule.placement]
        return capped(work, [unit.held for unit in self._request.workload.units], caps)

    def _outcome(self, split: Split | None, spread: float) -> Outcome:
        schedule, excess = self.schedule, 0
        workload = self._request.workload.cut(split, schedule.name)
        room = self._request.room(schedule.placement, workload)
        if room.capacity is not None:
            excess = max(0, max(room.peaks(schedule)) - room.capacity)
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
        return math.inf if self.best.excess else self.best.makespan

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
            yield from self._branch((), 0, {}, {})
            self.is_proven = True

    def _branch(
        self, head: Split, start: int, loads: dict[int, float], held: dict[int, float]
    ) -> Iterator[int]:
        """Every split that begins with `head`, bar those that load or fill some rank too much."""
        placement, stage, units = self.schedule.placement, len(head), len(self._totals) - 1
        rank, later = placement[stage], len(placement) - stage - 1
        for end in range(start + 1 if later else units, units - later + 1):
            load = loads.get(rank, self._ramps[start]) + self._stage_work(stage, start, end)
            if load >= self._to_beat * _CLOSE:
                return
            holding = held.get(rank, 0.0)
            if self._capacity is not None:
                holding += self._counts[stage] * (self._sizes[end] - self._sizes[start])
                # With no split that fits, the least that would is still wanted.
                if holding > self._capacity + max(0, self.best.excess - 1):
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
                yield from self._branch(split, end, after, {**held, rank: holding})


def _neighbours(split: Split) -> Iterator[Split]:
    for giver, count in enumerate(split):
        for taker in range(max(0, giver - _REACH), min(len(split), giver + _REACH + 1)):
            if count > 1 and taker != giver:
                moved = list(split)
                moved[giver] -= 1
                moved[taker] += 1
                yield tuple(moved)
