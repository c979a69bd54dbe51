"""Improving an order by shaking it, then packing it towards the end and back to the start.

Packing takes the tasks in a given order and drops each into the first gap on its rank that fits,
so it closes gaps that a greedy pass had to leave.
"""

import math
import random
from bisect import bisect_left
from collections import deque

from pipetui.planner.orders.problem import Order, Problem

Links = list[list[tuple[int, int]]]
# A loss of this share of a typical task is accepted about one time in three.
_TEMPERATURE = 0.05


class Annealer:
    """Each `step` tries one neighbour of the current order. `best` is the best one seen."""

    def __init__(self, problem: Problem, tasks: list[int], rng: random.Random) -> None:
        self._problem, self._rng = problem, rng
        stride, ticks = 3 * problem.stages, problem.ticks
        self._rank = problem.rank_at * problem.microbatches
        self._busy = ticks.busy * problem.microbatches
        # What each task takes from its rank's room; a negative size gives it back.
        self._takes = [0] * problem.task_count
        # The dependencies that every order has. `_link` adds those for memory.
        self._data_links: Links = [[] for _ in self._rank]
        present = set(tasks)
        for task in tasks:
            position = task % stride
            first, stage = task - position, problem.stage_at[position]
            if position:
                source = first + problem.source_at[position]
                self._data_links[task].append((source, ticks.travel[position]))
            if task - stride in present:
                self._data_links[task].append((task - stride, 0))
            if position < problem.stages:
                self._takes[task] = problem.sizes[stage]
            elif position >= 2 * problem.stages:
                self._takes[task] = -problem.sizes[stage]
            elif first + problem.weight_position(stage) not in present:
                self._takes[task], self._busy[task] = -problem.sizes[stage], ticks.whole[stage]
        self._mean_ticks = max(1.0, sum(self._busy[task] for task in tasks) / len(tasks))
        self._link(tasks)
        self._settle(tasks)
        self._accept()
        self.best = self._current

    def _link(self, tasks: list[int]) -> None:
        """Make each forward wait for the tasks whose room it takes over in this order."""
        problem, takes, ranks = self._problem, self._takes, self._rank
        before = self._data_links[:]
        after: Links = [[] for _ in before]
        returned = [deque([[-1, capacity]]) for capacity in problem.capacities]
        for task in tasks:
            size, queue = takes[task], returned[ranks[task]]
            if size < 0:
                queue.append([task, -size])
            while size > 0:
                giver, amount = queue[0]
                if giver >= 0:
                    before[task] = [*before[task], (giver, 0)]
                if amount > size:
                    queue[0][1] -= size
                else:
                    queue.popleft()
                size -= amount
            for source, travel in before[task]:
                after[source].append((task, travel))
        self._before, self._after = before, after

    def _pack(self, tasks: list[int], links: Links) -> list[int]:
        """When each task ends. With the links reversed, time runs back from the step's end."""
        ranks, busy, processes = self._rank, self._busy, self._problem.processes
        ends = [0] * len(ranks)
        free = [0] * processes
        gap_starts: list[list[int]] = [[] for _ in free]
        gap_ends: list[list[int]] = [[] for _ in free]
        for task in tasks:
            ready = 0
            for source, travel in links[task]:
                if ends[source] + travel > ready:
                    ready = ends[source] + travel
            rank, length = ranks[task], busy[task]
            closes = gap_ends[rank]
            if closes and closes[-1] >= ready + length:
                opens = gap_starts[rank]
                for gap in range(bisect_left(closes, ready + length), len(closes)):
                    if closes[gap] - opens[gap] >= length:
                        if ready > opens[gap]:
                            opens.insert(gap, opens[gap])
                            closes.insert(gap, ready)
                            gap += 1
                        else:
                            ready = opens[gap]
                        ends[task] = opens[gap] = ready + length
                        if opens[gap] == closes[gap]:
                            del opens[gap], closes[gap]
                        break
                else:
                    ends[task] = free[rank] = free[rank] + length
                continue
            if ready > free[rank]:
                gap_starts[rank].append(free[rank])
                closes.append(ready)
            else:
                ready = free[rank]
            ends[task] = free[rank] = ready + length
        return ends

    def _settle(self, tasks: list[int]) -> None:
        """Pack backwards and then forwards. Sorting is stable, which keeps inputs first."""
        tasks = tasks[::-1]
        self._tails = self._pack(tasks, self._after)
        tasks.sort(key=self._tails.__getitem__)
        tasks.reverse()
        self._ends = ends = self._pack(tasks, self._before)
        tasks.sort(key=ends.__getitem__)
        self._tried = Order(ends[tasks[-1]], tasks)

    def _accept(self) -> None:
        self._current, self._current_ends, self._current_tails = (
            self._tried,
            self._ends,
            self._tails,
        )

    def step(self) -> None:
        problem, rng, current = self._problem, self._rng, self._current
        if problem.stages > problem.processes and rng.random() < 0.3:
            self._link(current.tasks)
        self._settle(self._shaken())
        loss = self._tried.ticks - current.ticks
        if loss <= 0 or rng.random() < math.exp(-loss / (_TEMPERATURE * self._mean_ticks)):
            self._accept()
            if self._current.ticks < self.best.ticks:
                self.best = self._current

    def _shaken(self) -> list[int]:
        """The current order, with the tasks in one stretch of time moved about at random."""
        rng, early, late, busy = self._rng, self._current_ends, self._current_tails, self._busy
        makespan, tasks = self._current
        blend = rng.random()
        reach = self._mean_ticks * rng.uniform(1, 4)
        width = self._mean_ticks * 3 + makespan * rng.random() ** 2
        opens = rng.uniform(-width, makespan)
        closes, chance, before = opens + width, rng.random, self._before
        density = chance()
        keys = [0.0] * len(early)
        for task in tasks:
            key = blend * early[task] + (1 - blend) * (makespan - late[task] + busy[task])
            if opens <= key <= closes and chance() < density:
                key += reach * (2 * chance() - 1)
            for source, _ in before[task]:
                if keys[source] > key:
                    key = keys[source]
            keys[task] = key
        tasks = sorted(tasks, key=keys.__getitem__)
        tasks.sort(key=self._pack(tasks, before).__getitem__)
        return tasks
