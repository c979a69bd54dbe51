"""The order search that needs no solver: greedy passes, then annealing, over and over."""

import random
from collections.abc import Iterable, Iterator
from itertools import islice

from pipetui.planner.orders.annealing import Annealer
from pipetui.planner.orders.greedy import build_order, policies
from pipetui.planner.orders.problem import Order, Problem

# What each move costs, in greedy passes over one stage per rank.
_SETTLING, _STEP = 4, 2
_USUAL_POLICIES, _POLICIES_PER_ROUND, _STARTS_PER_ROUND = 5, 16, 3
# A round ends after this many moves without a gain, or this much work if that comes sooner.
_PATIENCE, _PATIENT_WORK = 150, 250_000


def orders(
    problem: Problem, seeds: Iterable[list[int]], rng: random.Random
) -> Iterator[tuple[Order, int]]:
    """Without end: orders that keep to the capacity, each with the work that it took."""
    size, upcoming = problem.task_count, policies(problem, rng)
    built: list[Order] = []
    annealers: list[Annealer] = []

    def build(count: int) -> Iterator[tuple[Order, int]]:
        for policy in islice(upcoming, count):
            order = build_order(problem, policy)
            built[:] = sorted([*built, order], key=_ticks)[:_STARTS_PER_ROUND]
            yield order, size * (problem.stages // problem.processes + 1) // 2

    def settle(starts: Iterable[list[int]]) -> Iterator[tuple[Order, int]]:
        for tasks in starts:
            annealer = Annealer(problem, tasks, rng)
            annealers[:] = [min([*annealers, annealer], key=lambda each: each.best.ticks)]
            yield annealer.best, _SETTLING * size

    yield from build(_USUAL_POLICIES)
    yield from settle(variant for seed in seeds for variant in _variants(problem, seed))
    while True:
        yield from settle(order.tasks for order in built[:1])
        yield from build(_POLICIES_PER_ROUND)
        yield from settle(order.tasks for order in built)
        built.clear()
        stale = 0
        while stale < min(_PATIENCE, 10 + _PATIENT_WORK // (_STEP * size)):
            before = annealers[0].best
            if any(problem.whole_saves) and rng.random() < 0.3:
                annealer = Annealer(problem, _resplit(problem, before.tasks, rng), rng)
                if annealer.best.ticks <= before.ticks:
                    annealers[0] = annealer
                yield annealers[0].best, _SETTLING * size
            else:
                annealers[0].step()
                yield annealers[0].best, _STEP * size
            stale = 0 if annealers[0].best.ticks < before.ticks else stale + 1
        if rng.random() < 0.5:
            annealers.clear()


def _ticks(order: Order) -> int:
    return order.ticks


def _variants(problem: Problem, tasks: list[int]) -> Iterator[list[int]]:
    """Where whole backwards are cheaper, splitting pays mostly as the pipeline drains."""
    stride, stages, saves = 3 * problem.stages, problem.stages, problem.whole_saves
    drain = stride * (problem.microbatches - problem.processes)
    halves = {problem.weight_position(stage) for stage in range(stages) if saves[stage]}
    merged = [task for task in tasks if task >= drain or task % stride not in halves]
    if len(merged) < len(tasks):
        yield merged
    yield tasks


def _resplit(problem: Problem, tasks: list[int], rng: random.Random) -> list[int]:
    """Split a few neighbouring backwards, or make them whole. Neither holds memory for longer."""
    stride, count = 3 * problem.stages, problem.microbatches
    centre = rng.choice([stage for stage, saves in enumerate(problem.whole_saves) if saves])
    reach = rng.choice((0, 0, 1, problem.stages))
    last = rng.choice((count - 1, rng.randrange(count)))
    # From each chosen backward to its weight half.
    halves: dict[int, int] = {}
    for stage in range(max(0, centre - reach), min(problem.stages, centre + reach + 1)):
        first = max(0, last - rng.choice((0, 0, 1, 2)))
        if problem.whole_saves[stage]:
            backward, weight = problem.backward_position(stage), problem.weight_position(stage)
            for microbatch in range(first, last + 1):
                halves[microbatch * stride + backward] = microbatch * stride + weight
    present = set(halves.values()).intersection(tasks)
    if present and (len(present) == len(halves) or rng.random() < 0.5):
        return [task for task in tasks if task not in present]
    result = []
    for task in tasks:
        result.append(task)
        if task in halves and halves[task] not in present:
            result.append(halves[task])
    return result
