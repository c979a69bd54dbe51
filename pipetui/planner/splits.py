"""Cutting the units into contiguous stages, for the least step time of a given order."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from pipetui.costs.stages import Split, StageCosts
from pipetui.planner.cuts import bottleneck
from pipetui.planner.loads import Loads, unit_work
from pipetui.planner.memory_limit import MemoryLimit
from pipetui.planner.request import PlanRequest
from pipetui.schedules.actions import BACKWARD, KINDS, WEIGHT, held_after, kind_of
from pipetui.schedules.placement import V_SHAPED, Placement, place
from pipetui.schedules.schedule import Schedule
from pipetui.simulator.engine import makespan

# A unit is moved across at most this many cuts at once.
_MAX_MOVE_DISTANCE = 8
_MAX_EXHAUSTIVE_STAGES = 64
# The regular splits of a schedule are simulated up to about this many actions in all.
_STARTING_WORK = 30_000
# Shrinks a time by its rounding error, before a comparison.
_JUST_UNDER_ONE = 1 - 1e-12


def _pigeonhole_bound(work: Sequence[float], processes: int) -> float:
    """Work that some rank must have: of the k × P + 1 heaviest units, one holds k + 1."""
    totals = [0.0, *accumulate(sorted(work, reverse=True))]
    counts = range(1, len(work) + 1, processes)
    return max(totals[count] - totals[count - k - 1] for k, count in enumerate(counts))


def bound_over_splits(request: PlanRequest, placement: Placement) -> float:
    """A step time that no split and no order without pairs on this placement can beat."""
    work, processes = unit_work(request.unit_costs), request.processes
    heaviest = max(
        sum(work) / processes, bottleneck(work, len(placement)), _pigeonhole_bound(work, processes)
    )
    # A rank starts only once the stages before it, of a unit or more each, have run a forward.
    starts = [0.0, *accumulate(unit.forward for unit in request.units)]
    mean_start = sum(starts[placement.index(rank)] for rank in range(processes)) / processes
    one_way = starts[-1] + sum(min(unit.backward, unit.backward_input) for unit in request.units)
    microbatches = request.microbatches
    return max(microbatches * heaviest, microbatches * sum(work) / processes + mean_start, one_way)


class Outcome(NamedTuple):
    """How a split fares. Better ones sort first."""

    # Memory over the limit.
    excess: int
    makespan: float
    # How uneven the ranks are, which breaks ties.
    spread: float
    split: Split | None


class SplitSearch:
    """The search for one schedule's best split.

    It starts from the regular splits, moves single units while that helps, and then rules the
    others in or out by their loads and their memory. `best` is there from the start. Each of
    `steps` does a little more work, and yields how much. After the first regular split, another
    is tried only if its bound is below `rival`, the step time to beat.
    """

    def __init__(
        self,
        request: PlanRequest,
        schedule: Schedule,
        start: Split | None = None,
        rival: float = math.inf,
    ) -> None:
        self._request, self.schedule = request, schedule
        self.is_proven = not request.searches_split
        # Whether any split that was tried went over the limit.
        self.was_short_of_memory = False
        self.steps: Iterator[int] = iter(())
        if self.is_proven:
            self.best = self._outcome(request.options.split, 0.0)
            return
        costs = request.unit_costs
        kinds = set(map(kind_of, schedule.graph.actions))
        endings = [kind for kind in (BACKWARD, WEIGHT) if kind in kinds]
        # Either half of a two-way pipeline is loaded as a V that takes half of the microbatches.
        ways = 2 if schedule.is_two_way else 1
        processes = schedule.processes
        self._placement = place(V_SHAPED, processes // 2, 2) if ways > 1 else schedule.placement
        self._ranks = range(processes // ways)
        share = costs.least_share(schedule.has_pairs)
        microbatches = schedule.microbatches / ways
        self._loads = loads = Loads(costs, self._placement, microbatches, endings, share)
        starts = [start] if start else loads.starting_splits()
        self.best = self._outcome(starts[0], loads.bound_and_spread(starts[0])[1])
        self._seen = {starts[0]}
        self._limit = self._memory_limit(costs.cut(starts[0])).user_limit
        # Assume that any split loses at least half of what the first does to waits and hand-offs.
        rival -= (self.best.makespan - loads.bound_and_spread(starts[0])[0]) / 2
        for split in starts[1 : 1 + _STARTING_WORK // schedule.size]:
            bound, spread = loads.bound_and_spread(split)
            if bound * _JUST_UNDER_ONE < min(rival, self._to_beat):
                self._try(split, spread)
        if self.best.excess:
            in_flight = [
                sum(self._in_flight_at_peak[s] for s in schedule.stages_on[r]) for r in self._ranks
            ]
            for split in loads.within_memory(in_flight, self._limit):
                self._try(split, loads.bound_and_spread(split)[1])
        self.steps = self._search()

    @cached_property
    def _in_flight_at_peak(self) -> Counter[int]:
        """How many microbatches each stage holds at the moment when its rank holds most."""
        counts = Counter[int]()
        for row in self.schedule.rows[: len(self._ranks)]:
            held = list(held_after(row))
            for stage, kind, _ in row[: held.index(max(held)) + 1]:
                counts[stage] += KINDS[kind].holds
        return counts

    def _memory_limit(self, cut: StageCosts) -> MemoryLimit:
        return self._request.memory_limit(self.schedule.placement, cut, self.schedule.is_two_way)

    def _outcome(
        self, split: Split | None, spread: float, most_excess: float = math.inf
    ) -> Outcome:
        """A split that is further over the limit than `most_excess` is not timed."""
        schedule, excess = self.schedule, 0
        costs = self._request.costs.cut(split, schedule.name)
        memory = self._memory_limit(costs)
        if not memory.is_unlimited:
            excess = memory.excess(schedule.peaks(memory.sizes, memory.growth))
            self.was_short_of_memory |= excess > 0
        time = makespan(schedule, costs) if excess <= most_excess else math.inf
        return Outcome(excess, time, spread, split)

    @property
    def _to_beat(self) -> float:
        """While the memory limit is missed, a slower split may be the one that meets it."""
        return math.inf if self.best.excess else self.best.makespan

    def _try(self, split: Split, spread: float) -> int:
        self._seen.add(split)
        outcome = self._outcome(split, spread, self.best.excess)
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
                    rated.append((*self._loads.bound_and_spread(split), split))
                    yield 2 * len(split)
            for bound, spread, split in sorted(rated):
                if bound * _JUST_UNDER_ONE > self._to_beat or self.best.split != current:
                    break
                yield self._try(split, spread)
        if self.schedule.stages <= _MAX_EXHAUSTIVE_STAGES:
            yield from self._branch((), 0, {}, {})
            self.is_proven = True

    def _branch(
        self, head: Split, start: int, loads: dict[int, float], held: dict[int, tuple[float, float]]
    ) -> Iterator[int]:
        """Every split that begins with `head`, unless some rank gets too much work or memory."""
        placement, stage, units = self._placement, len(head), len(self._request.units)
        rank, later, sums = placement[stage], len(placement) - stage - 1, self._loads
        for end in range(start + 1 if later else units, units - later + 1):
            load = loads.get(rank, sums.ramps[start]) + sums.stage_work(stage, start, end)
            if load >= self._to_beat * _JUST_UNDER_ONE:
                return
            activations, static = held.get(rank, (0.0, 0.0))
            if self._request.is_limited:
                activations += self._in_flight_at_peak[stage] * (
                    sums.activations[end] - sums.activations[start]
                )
                static += sums.static_bytes[end] - sums.static_bytes[start]
                limit = math.inf if self._limit is None else self._limit
                capacity = min(limit, (self._request.costs.usable_bytes or math.inf) - static)
                # While no split fits, keep any that is less far over, for the error message.
                if activations > capacity + max(0, self.best.excess - 1):
                    return
            split, after = (*head, end - start), {**loads, rank: load}
            if not later:
                if split not in self._seen:
                    yield self._try(split, self._loads.bound_and_spread(split)[1])
                    self._seen.discard(split)
                return
            others = set(placement[stage + 1 :])
            spare = sum(self._to_beat - after.get(other, sums.ramps[end]) for other in others)
            yield 10 + 2 * len(others)
            if spare * _JUST_UNDER_ONE > sums.stage_work(stage + 1, end, units):
                yield from self._branch(split, end, after, {**held, rank: (activations, static)})


def _neighbours(split: Split) -> Iterator[Split]:
    for giver, count in enumerate(split):
        for taker in range(
            max(0, giver - _MAX_MOVE_DISTANCE), min(len(split), giver + _MAX_MOVE_DISTANCE + 1)
        ):
            if count > 1 and taker != giver:
                moved = list(split)
                moved[giver] -= 1
                moved[taker] += 1
                yield tuple(moved)
