"""The order in which uneven microbatches enter a schedule. Nothing here imports torch.

An order lists, for each place in the schedule, the index of the microbatch that takes it.
"""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain, combinations, islice

from pipetui.base.errors import InputError
from pipetui.costs.stages import StageCosts
from pipetui.schedules import catalog
from pipetui.schedules.schedule import Schedule

Order = tuple[int, ...]

# A plan tries every order if there are at most this many: the orders of seven microbatches.
MAX_EXHAUSTIVE = math.factorial(7)
# What `order_microbatches` may spend: so many actions timed, and at least so many orders.
_QUICK_WORK, _FEWEST_ORDERS = 130_000, 12
# A search that has tried this many orders for each microbatch in vain starts afresh, nearby.
_PATIENCE = 40
# The share of the local search's moves that keep a pyramid order a pyramid.
_ACROSS_PEAK_SHARE = 0.6


class OrderTimer:
    """The makespan of a schedule for any order of its microbatches.

    It is the simulator's loop, with all that an order does not change worked out beforehand.
    """

    def __init__(self, schedule: Schedule, latency: float = 0.0) -> None:
        graph, self.schedule = schedule.graph, schedule
        paired, firsts = {n + half for n in graph.pairs for half in (0, 1)}, set(graph.firsts)
        # An action's time depends on its stage and kind, whether it is paired, and its sends.
        works: dict[tuple[int, str, bool, int], int] = {}
        # Each step is (the microbatch's place, the work, the rank's previous step, the step that
        # gives its input, the input's delay).
        # Step 0 is the start, and work -1 takes no time.
        self._program: list[tuple[int, int, int, int, float]] = []
        steps = [0] * (len(graph.actions) + 1)

        def add(node: int, work: int, before: int) -> int:
            wait, delay = steps[graph.waits[node]], latency if graph.links[node] else 0.0
            self._program.append((graph.actions[node].microbatch, work, before, wait, delay))
            return len(self._program)

        for node in graph.order:
            stage, kind, _ = graph.actions[node]
            before = 0 if node in firsts else steps[node - 1]
            if node in graph.pairs:  # a pair also waits for its second half's input
                before = add(node + 1, -1, before)
            work = works.setdefault(
                (stage, kind, node in paired, graph.send_counts[node]), len(works)
            )
            steps[node] = add(node, work, before)
        self._works = list(works)
        self._lasts = [steps[first - 1] for first in graph.firsts[1:]]

    @property
    def size(self) -> int:
        return len(self._program)

    def row(self, own: StageCosts, step: StageCosts) -> list[float]:
        """The time of each work for a microbatch. `step` gives the pair share and the overhead."""
        times = own.times(self.schedule.processes, self.schedule.stages)
        return [
            times[kind][stage] * (step.pair_share if is_paired else 1) + sends * step.overhead
            for stage, kind, is_paired, sends in self._works
        ] + [0.0]

    def makespan(self, rows: Sequence[Sequence[float]]) -> float:
        """With the microbatches of these rows, in their order."""
        ends = [0.0]
        for place, work, before, wait, delay in self._program:
            free, ready = ends[before], ends[wait] + delay
            ends.append((free if free > ready else ready) + rows[place][work])
        return max(map(ends.__getitem__, self._lasts))


class MicrobatchSearch:
    """The search for the fastest order. The given one stays the `best` unless another beats it.

    `excess_of` says by how much an order is over a limit on memory. Each iterator tries one more
    order a step, and says how much work that was. None looks at a clock, so the same steps always
    give the same order.
    """

    def __init__(
        self,
        timer: OrderTimer,
        rows: Sequence[Sequence[float]],
        excess_of: Callable[[Order], int] = lambda _: 0,
    ) -> None:
        self._timer, self._rows, self._excess_of = timer, rows, excess_of
        self._sizes = list(map(math.fsum, rows))
        self._shortest_first = tuple(sorted(range(len(rows)), key=self._sizes.__getitem__))
        self.best: Order = tuple(range(len(rows)))
        self.excess, self.makespan = excess_of(self.best), self._time(self.best)
        self.given_excess, self.given_makespan = self.excess, self.makespan
        alike: dict[tuple[float, ...], list[int]] = {}
        for index, row in enumerate(rows):
            alike.setdefault(tuple(row), []).append(index)
        self._alike, self.is_proven = list(alike.values()), len(alike) == 1

    @cached_property
    def order_count(self) -> int:
        """How many orders differ, as microbatches that are alike may change places."""
        counts = map(len, self._alike)
        return math.factorial(len(self.best)) // math.prod(map(math.factorial, counts))

    def _time(self, order: Order) -> float:
        return self._timer.makespan([self._rows[index] for index in order])

    def _score(self, order: Order, rival: tuple[int, float]) -> tuple[float, float]:
        """Its excess and its makespan. Memory is counted only if it could beat the rival."""
        makespan = self._time(order)
        if not rival[0] and makespan > rival[1]:
            return math.inf, makespan
        excess = self._excess_of(order)
        # Sums of the same costs in another order differ in their last digits.
        if (excess, makespan * (1 + 1e-12)) < (self.excess, self.makespan):
            self.best, self.excess, self.makespan = order, excess, makespan
        return excess, makespan

    def _trying(self, orders: Iterable[Order]) -> Iterator[int]:
        for order in orders:
            self._score(order, (self.excess, self.makespan))
            yield self._timer.size

    def sorted_orders(self) -> Iterator[int]:
        """Both sorted orders, and long and short in turn, which holds little."""
        rising = self._shortest_first
        in_turn = [index for pair in zip(rising[::-1], rising, strict=True) for index in pair]
        return self._trying((rising, rising[::-1], tuple(in_turn[: len(rising)])))

    def every_order(self) -> Iterator[int]:
        yield from self._trying(_distinct_orders(self._alike))
        self.is_proven = True

    def pyramid_orders(self) -> Iterator[int]:
        return self._trying(
            dict.fromkeys(_pyramid_orders(self._shortest_first, self._timer.schedule.processes))
        )

    def local_search(self) -> Iterator[int]:
        """Small changes that lose nothing, for ever. When they stop gaining, it shakes the best."""
        draw, count = random.Random(0).random, len(self.best)
        order, score, in_vain = self.best, (self.excess, self.makespan), 0
        while not self.is_proven:
            if in_vain > _PATIENCE * count:
                order = _mutated(_mutated(_mutated(self.best, draw), draw), draw)
                score, in_vain = (self._excess_of(order), self._time(order)), 0
            if draw() < _ACROSS_PEAK_SHARE:
                changed = _moved_across_peak(order, int(draw() * count), self._sizes)
            else:
                changed = _mutated(order, draw)
            excess, makespan = self._score(changed, score)
            in_vain = 0 if (excess, makespan) < score else in_vain + 1
            if (excess, makespan) <= score:
                order, score = changed, (int(excess), makespan)
            yield self._timer.size


def _distinct_orders(alike: Sequence[Sequence[int]]) -> Iterator[Order]:
    """Every order that keeps each list of alike microbatches in the order of that list."""
    if not alike:
        yield ()
        return
    first, total = alike[0], sum(map(len, alike))
    for others in _distinct_orders(alike[1:]):
        for places in combinations(range(total), len(first)):
            order = list(others)
            for place, index in zip(places, first, strict=True):
                order.insert(place, index)
            yield tuple(order)


def _pyramid_orders(rising: Order, processes: int) -> Iterator[Order]:
    """Orders that rise to the longest microbatch and fall again.

    Short ones at both ends fill and drain the pipeline fast, and neighbours of like length wait
    least for each other. The shortest few go to the two sides in turn. Of the rest, a share go to
    the rising side.
    """
    for few in (2 * processes, processes, 4 * processes):
        for share in (0.3, 0.5, 0.15, 0.4, 0.7, 0.0, 0.22, 0.85, 1.0):
            up: list[int] = []
            down: list[int] = []
            owed = 0.5
            for place, index in enumerate(rising):
                goes_up, owed = divmod(owed + (0.5 if place < few else share), 1)
                (up if goes_up else down).append(index)
            yield *up, *reversed(down)


def _moved_across_peak(order: Order, place: int, sizes: Sequence[float]) -> Order:
    """Moves the microbatch at `place` to the other side of all the longer microbatches."""
    others, size = [*order[:place], *order[place + 1 :]], sizes[order[place]]
    longer = [at for at, index in enumerate(others) if sizes[index] > size]
    if not longer:
        return order
    is_before_peak = place <= longer[len(longer) // 2]
    others.insert(longer[-1] + 1 if is_before_peak else longer[0], order[place])
    return tuple(others)


def _mutated(order: Order, draw: Callable[[], float]) -> Order:
    """With one microbatch moved, two swapped, or a stretch turned round."""
    changed, kind = list(order), draw()
    a, b = int(draw() * len(order)), int(draw() * len(order))
    if kind < 0.5:
        changed.insert(b, changed.pop(a))
    elif kind < 0.85:
        changed[a], changed[b] = changed[b], changed[a]
    else:
        low, high = sorted((a, b))
        changed[low : high + 1] = changed[low : high + 1][::-1]
    return tuple(changed)


def quick_search(search: MicrobatchSearch, size: int) -> Iterator[int]:
    """A fixed, small amount of search, on a schedule of `size` actions."""
    orders = max(_FEWEST_ORDERS, _QUICK_WORK // size)
    if search.order_count <= orders:
        return search.every_order()
    return islice(
        chain(search.sorted_orders(), search.pyramid_orders(), search.local_search()), orders
    )


def order_microbatches(
    costs: Iterable[float], processes: int, schedule: str, virtual_stages: int | None
) -> list[int]:
    """`pipetui.order_microbatches`."""
    sizes = [float(cost) for cost in costs]
    for index, size in enumerate(sizes):
        if not 0 <= size < math.inf:
            raise InputError(f"The cost of microbatch {index} must be 0 or more, not {size}.")
    if processes < 1 or (virtual_stages is not None and virtual_stages < 1):
        raise InputError("processes and virtual_stages must be 1 or more.")
    if not sizes:
        return []
    timer = _timer_for(schedule, processes, len(sizes), virtual_stages)
    unit = timer.row(StageCosts(), StageCosts())
    search = MicrobatchSearch(timer, [[size * time for time in unit] for size in sizes])
    for _ in quick_search(search, timer.size):
        pass
    return list(search.best)


@lru_cache(maxsize=8)
def _timer_for(name: str, processes: int, count: int, virtual_stages: int | None) -> OrderTimer:
    """A job asks at every step."""
    return OrderTimer(catalog.build(name, processes, count, virtual_stages))
