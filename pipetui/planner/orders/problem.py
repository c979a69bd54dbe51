"""One order problem: stages with known costs, on known ranks, within a known room.

The searches number a step's tasks `microbatch × 3S + position`. Positions follow one microbatch
through its life: S forwards, S backwards from the last stage to the first, then S weight halves.
Each position takes its microbatches in turn, which loses nothing: microbatches are alike, so any
order can be relabelled into one that does, with the same times and the same memory.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT, Action
from pipetui.schedules.schedule import Schedule
from pipetui.settings.costs import Costs

STRAIGHT, LOOPED, V_SHAPED = "straight", "looped", "v"
PLAN_NAME = "plan"
_MAX_TICKS = 200_000
_ROUNDED_TICKS = 10_000


def place(shape: str, processes: int, virtual_stages: int) -> tuple[int, ...]:
    """The rank of each stage. A V turns round at either end, however many stages there are."""
    ranks = range(processes)
    laps = (
        ranks[::-1] if shape == V_SHAPED and lap % 2 else ranks for lap in range(virtual_stages)
    )
    return tuple(rank for lap in laps for rank in lap)


def shape_of(placement: tuple[int, ...]) -> str:
    processes = max(placement) + 1
    if placement == tuple(range(processes)):
        return STRAIGHT
    laps = len(placement) // processes
    return next((s for s in (LOOPED, V_SHAPED) if place(s, processes, laps) == placement), "custom")


class Times(NamedTuple):
    """How long each position occupies its rank, sending included, and how long its input travels.

    `whole` is, by stage, a backward that is not split.
    """

    busy: list[float]
    travel: list[float]
    whole: list[float]


class Ticks(NamedTuple):
    """`Times` as whole numbers, rounded down, so that a bound on them holds for the real costs."""

    busy: list[int]
    travel: list[int]
    whole: list[int]
    per_unit: float


class Order(NamedTuple):
    """Every task, after the tasks that it needs. A backward is whole if its W is not among them."""

    ticks: int
    tasks: list[int]


@dataclass(frozen=True)
class Problem:
    """A forward takes its stage's `size` out of its rank's `capacity`, until its B or W ends."""

    placement: tuple[int, ...]
    microbatches: int
    costs: Costs
    sizes: tuple[int, ...]
    capacity: int

    @cached_property
    def processes(self) -> int:
        return max(self.placement) + 1

    @property
    def stages(self) -> int:
        return len(self.placement)

    @property
    def task_count(self) -> int:
        return 3 * self.stages * self.microbatches

    @cached_property
    def stages_on(self) -> list[list[int]]:
        held: list[list[int]] = [[] for _ in range(self.processes)]
        for stage, rank in enumerate(self.placement):
            held[rank].append(stage)
        return held

    @property
    def least_capacity(self) -> int:
        """One microbatch is on all of a rank's stages at once, just before it turns back."""
        return max(sum(self.sizes[stage] for stage in stages) for stages in self.stages_on)

    def backward_position(self, stage: int) -> int:
        return 2 * self.stages - 1 - stage

    def weight_position(self, stage: int) -> int:
        return 2 * self.stages + stage

    @cached_property
    def stage_at(self) -> list[int]:
        stages = range(self.stages)
        return [*stages, *reversed(stages), *stages]

    @cached_property
    def rank_at(self) -> list[int]:
        return [self.placement[stage] for stage in self.stage_at]

    @cached_property
    def source_at(self) -> list[int]:
        """The position that supplies each position's input; -1 for the first."""
        return [*range(-1, 2 * self.stages - 1), *map(self.backward_position, range(self.stages))]

    @cached_property
    def times(self) -> Times:
        costs, ranks, stages = self.costs, self.rank_at, self.stages
        by_kind = costs.by_stage(self.processes, stages)
        busy = [*by_kind[FORWARD], *reversed(by_kind[INPUT]), *by_kind[WEIGHT]]
        travel, whole = [0.0] * len(busy), by_kind[BACKWARD]
        for position in range(2 * stages - 1):
            if ranks[position] != ranks[position + 1]:
                busy[position] += costs.overhead
                travel[position + 1] = costs.latency
                if position >= stages:
                    whole[self.stage_at[position]] += costs.overhead
        return Times(busy, travel, whole)

    @cached_property
    def ticks(self) -> Ticks:
        scale = _ticks_per_unit({time for times in self.times for time in times})
        busy, travel, whole = ([int(time * scale + 1e-7) for time in row] for row in self.times)
        return Ticks(busy, travel, whole, scale)

    @cached_property
    def whole_saves(self) -> list[bool]:
        """By stage, whether a whole backward is cheaper. If not, splitting it never loses."""
        busy, _, whole = self.times
        return [
            whole[stage] * (1 + 1e-12)
            < busy[self.backward_position(stage)] + busy[self.weight_position(stage)]
            for stage in range(self.stages)
        ]

    def has_room_for(self, tasks: list[int]) -> bool:
        stages, stride, present = self.stages, 3 * self.stages, set(tasks)
        held = [0] * self.processes
        for task in tasks:
            position = task % stride
            rank, stage = self.rank_at[position], self.stage_at[position]
            if position < stages:
                held[rank] += self.sizes[stage]
                if held[rank] > self.capacity:
                    return False
            elif position >= 2 * stages or task - position + 2 * stages + stage not in present:
                held[rank] -= self.sizes[stage]
        return True

    def makespan_of(self, tasks: list[int]) -> float:
        """In real costs, with every task as early as its rank's order allows."""
        (busy, travel, whole), stages = self.times, self.stages
        rank_at, source_at, stride = self.rank_at, self.source_at, 3 * stages
        present = set(tasks) if len(tasks) < self.task_count else None
        ends, free = [0.0] * self.task_count, [0.0] * self.processes
        for task in tasks:
            position = task % stride
            rank, length = rank_at[position], busy[position]
            ready = ends[task - position + source_at[position]] if position else 0.0
            if present and stages <= position < 2 * stages:
                stage = 2 * stages - 1 - position
                if task - position + 2 * stages + stage not in present:
                    length = whole[stage]
            ends[task] = free[rank] = max(free[rank], ready + travel[position]) + length
        return max(free)

    def schedule_of(self, tasks: list[int]) -> Schedule:
        stages, stride, present = self.stages, 3 * self.stages, set(tasks)
        stage_at, rank_at = self.stage_at, self.rank_at
        rows: list[list[Action]] = [[] for _ in range(self.processes)]
        for task in tasks:
            microbatch, position = divmod(task, stride)
            stage = stage_at[position]
            if position < stages:
                kind = FORWARD
            elif position >= 2 * stages:
                kind = WEIGHT
            else:
                kind = INPUT if task - position + 2 * stages + stage in present else BACKWARD
            rows[rank_at[position]].append(Action(stage, kind, microbatch))
        return Schedule(PLAN_NAME, tuple(map(tuple, rows)))

    def tasks_of(self, schedule: Schedule) -> list[int]:
        """A schedule on this placement, relabelled so that microbatches come in turn."""
        stride = 3 * self.stages
        taken = [0] * stride
        owed: list[list[int]] = [[] for _ in self.placement]
        rows = [iter(row) for row in schedule.order]
        tasks = []
        for rank in schedule.sequence:
            slot = next(rows[rank])
            for stage, kind, _ in (slot,) if isinstance(slot, Action) else slot:
                if kind == WEIGHT:
                    tasks.append(owed[stage].pop(0))
                    continue
                position = stage if kind == FORWARD else self.backward_position(stage)
                first = taken[position] * stride
                taken[position] += 1
                tasks.append(first + position)
                if kind == INPUT:
                    owed[stage].append(first + self.weight_position(stage))
                elif kind == BACKWARD and not self.whole_saves[stage]:
                    tasks.append(first + self.weight_position(stage))
        return tasks


def _ticks_per_unit(times: Iterable[float]) -> float:
    """The coarsest scale that makes every time whole, or else one that is fine enough."""
    times = [time for time in times if time]
    if not times:
        return 1.0
    fractions = [Fraction(time).limit_denominator(10_000) for time in times]
    if all(math.isclose(a, b, rel_tol=1e-13) for a, b in zip(fractions, times, strict=True)):
        scale = Fraction(
            math.lcm(*(fraction.denominator for fraction in fractions)),
            math.gcd(*(fraction.numerator for fraction in fractions)),
        )
        if scale * max(fractions) <= _MAX_TICKS:
            return float(scale)
    return _ROUNDED_TICKS / max(times)
