"""Making a finished order cheaper to run, without making it longer.

The searches weigh only step time, so a rank with time to spare may spend it on split backwards. On
real ranks that spare time is what absorbs jitter.
"""

import random
from collections import deque
from collections.abc import Iterator

from pipetui.planner.orders.annealing import Annealer
from pipetui.planner.orders.problem import Problem, TimedOrder

_WORK = 60_000


def merge_backwards(problem: Problem, order: TimedOrder) -> Iterator[TimedOrder]:
    """After each try, the order with the fewest split backwards so far."""
    stride, limit = 3 * problem.stages, order.makespan * (1 + 1e-12)
    if (tasks := _whole_on_first_stage(problem, order.tasks)) is not order.tasks:
        order = problem.timed(tasks)
    yield order
    mergeable = {problem.weight_position(s) for s, saves in enumerate(problem.whole_saves) if saves}
    halves = sorted(task for task in tasks if task % stride in mergeable)
    groups, tries = deque([halves] if halves else []), _WORK // problem.task_count
    while groups and tries > 0:
        tries -= 1
        group = groups.popleft()
        dropped = set(group)
        merged = [task for task in order.tasks if task not in dropped]
        packed = problem.timed(Annealer(problem, merged, random.Random(0)).best.tasks)
        if packed.makespan <= limit:
            order = packed
        elif middle := len(group) // 2:
            groups += group[:middle], group[middle:]
        yield order


def _whole_on_first_stage(problem: Problem, tasks: list[int]) -> list[int]:
    """A first stage whose I does nothing can run a whole backward where it ran its W."""
    stride, (busy, _, whole) = 3 * problem.stages, problem.times
    back, weight = problem.backward_position(0), problem.weight_position(0)
    if busy[back] or whole[0] != busy[weight]:
        return tasks
    moved = {task - weight + back for task in tasks if task % stride == weight}
    return [
        task - weight + back if task % stride == weight else task
        for task in tasks
        if task not in moved
    ]
