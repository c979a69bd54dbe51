"""The exact search, with OR-Tools' CP-SAT. Importing this module fails without that extra."""

import math
import queue
import threading
from collections.abc import Generator
from typing import NamedTuple

from ortools.sat.python import cp_model

from pipetui.planner.orders.problem import Problem
from pipetui.system import machine

_POLL_SECONDS = 0.05


class Progress(NamedTuple):
    """A better order, if there is one, and a step time that no order can beat."""

    tasks: list[int] | None
    bound: float
    is_solved: bool = False


class _Model:
    """One no-overlap constraint per rank, with each position's microbatches in turn."""

    def __init__(self, problem: Problem, hint: list[int], bound: float) -> None:
        self.problem, self.model = problem, cp_model.CpModel()
        self._stride = 3 * problem.stages
        self._hinted_whole = set(range(problem.task_count)) - set(hint)
        hint_times = self._earliest(hint)
        horizon = max(end for _, end in hint_times.values())
        least = min(horizon, math.floor(bound * problem.ticks.per_unit + 1e-6))
        self.makespan = self._new_variable(least, horizon, horizon)
        self.starts: dict[int, cp_model.IntVar] = {}
        self.ends: dict[int, cp_model.LinearExprT] = {}
        # By weight half: whether it is run at all, where a whole backward would be cheaper.
        self.is_split: dict[int, cp_model.IntVar] = {}
        lanes: list[list[cp_model.IntervalVar]] = [[] for _ in range(problem.processes)]
        for task in range(problem.task_count):
            lanes[problem.rank_at[task % self._stride]].append(
                self._add_task(task, hint_times, horizon)
            )
        for rank, lane in enumerate(lanes):
            self.model.add_no_overlap(lane)
            self._limit_memory(problem.stages_on[rank], hint_times, horizon)
            self._count_work(rank)
        self.model.minimize(self.makespan)

    def _new_variable(self, least: int, most: int, hint: int) -> cp_model.IntVar:
        variable = self.model.new_int_var(least, most, "")
        self.model.add_hint(variable, hint)
        return variable

    def _weight_of(self, task: int) -> int:
        position = task % self._stride
        return task - position + self.problem.weight_position(self.problem.stage_at[position])

    def _earliest(self, tasks: list[int]) -> dict[int, tuple[int, int]]:
        """The hint's times. A weight half that it leaves out takes no time, after its backward."""
        problem, (busy, travel, whole, _) = self.problem, self.problem.ticks
        free, times = [0] * problem.processes, dict[int, tuple[int, int]]()
        for task in tasks:
            position = task % self._stride
            rank, weight = problem.rank_at[position], self._weight_of(task)
            ready = times[task - position + problem.source_at[position]][1] if position else 0
            start = max(free[rank], ready + travel[position])
            is_whole = position >= problem.stages and weight in self._hinted_whole
            free[rank] = start + (whole[problem.stage_at[position]] if is_whole else busy[position])
            times[task] = start, free[rank]
            if is_whole:
                times[weight] = free[rank], free[rank]
        return times

    def _add_task(
        self, task: int, hint_times: dict[int, tuple[int, int]], horizon: int
    ) -> cp_model.IntervalVar:
        problem, model, (busy, travel, whole, _) = self.problem, self.model, self.problem.ticks
        position, weight = task % self._stride, self._weight_of(task)
        stage = problem.stage_at[position]
        start = self.starts[task] = self._new_variable(0, horizon, hint_times[task][0])
        is_choice = position >= problem.stages and problem.whole_saves[stage]
        if is_choice:
            if task != weight:
                self.is_split[weight] = self._new_variable(0, 1, weight not in self._hinted_whole)
            unsplit = 0 if task == weight else whole[stage]
            length = unsplit + (busy[position] - unsplit) * self.is_split[weight]
            self.ends[task] = end = self._new_variable(0, horizon, hint_times[task][1])
            interval = model.new_interval_var(start, length, end, "")
        else:
            self.ends[task] = start + busy[position]
            interval = model.new_fixed_size_interval_var(start, busy[position], "")
        if position:
            source = self.ends[task - position + problem.source_at[position]]
            model.add(start >= source + travel[position])
            if is_choice and task == weight:
                model.add(start == source).only_enforce_if(~self.is_split[weight])
        # A whole backward may overtake an earlier microbatch's weight half.
        overtaken = is_choice and task == weight
        if task >= self._stride and not overtaken:
            model.add(start >= self.ends[task - self._stride])
        if overtaken or task + self._stride >= problem.task_count:
            model.add(self.makespan >= self.ends[task])
        return interval

    def _limit_memory(
        self, stages: list[int], hint_times: dict[int, tuple[int, int]], horizon: int
    ) -> None:
        problem, model, stride = self.problem, self.model, self._stride
        capacity = problem.capacity_at(stages[0])
        if problem.microbatches * sum(problem.sizes[s] for s in stages) <= capacity:
            return
        lifetimes, sizes = [], []
        for stage in stages:
            size, chooses = problem.sizes[stage], problem.whole_saves[stage]
            for forward in range(stage, problem.task_count, stride) if size else ():
                weight, back = self._weight_of(forward), stride * (capacity // size)
                if forward >= back:
                    freeing = forward - stage + problem.backward_position(stage)
                    model.add(
                        self.starts[forward] >= self.ends[(freeing if chooses else weight) - back]
                    )
                if len(stages) > 1 or chooses:
                    length = self._new_variable(
                        0, horizon, hint_times[weight][1] - hint_times[forward][0]
                    )
                    start, end = self.starts[forward], self.ends[weight]
                    lifetimes.append(model.new_interval_var(start, length, end, ""))
                    sizes.append(size)
        if lifetimes:
            model.add_cumulative(lifetimes, sizes, capacity)

    def _count_work(self, rank: int) -> None:
        """Implied by the rest, but it shows the solver what splitting a backward costs."""
        problem, (busy, _, whole, _) = self.problem, self.problem.ticks
        stages, terms = problem.stages_on[rank], list[cp_model.LinearExpr | int]()
        for stage in stages:
            halves = busy[problem.backward_position(stage)] + busy[problem.weight_position(stage)]
            for weight in range(problem.weight_position(stage), problem.task_count, self._stride):
                split = self.is_split.get(weight, 1)
                terms.append(busy[stage] + whole[stage] + (halves - whole[stage]) * split)
        self.model.add(self.makespan >= self.starts[stages[0]] + sum(terms))


class _Listener(cp_model.CpSolverSolutionCallback):
    def __init__(self, model: _Model, found: "queue.Queue[list[int]]") -> None:
        super().__init__()
        self._model, self._found = model, found

    def on_solution_callback(self) -> None:
        model = self._model
        whole = {weight for weight, split in model.is_split.items() if not self.value(split)}
        # Task numbers already put inputs first, which settles ties between tasks of no length.
        times = [
            (self.value(start), self.value(model.ends[task]), task)
            for task, start in model.starts.items()
            if task not in whole
        ]
        self._found.put([task for _, _, task in sorted(times)])


def solve(
    problem: Problem, hint: list[int], bound: float, seconds: float
) -> Generator[Progress, None, None]:
    """Reports several times a second. Closing the generator stops the solver and waits for it."""
    model, solver = _Model(problem, hint, bound), cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = seconds
    solver.parameters.num_workers = min(8, max(2, machine.usable_cores()))
    solver.parameters.catch_sigint_signal = False
    found: queue.Queue[list[int]] = queue.Queue()
    ticks_bound, is_solved = 0.0, False

    def note_bound(value: float) -> None:
        nonlocal ticks_bound
        ticks_bound = max(ticks_bound, value)

    def work() -> None:
        nonlocal is_solved
        status = solver.solve(model.model, _Listener(model, found))
        if status in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            note_bound(solver.best_objective_bound)
        is_solved = status == cp_model.OPTIMAL

    solver.best_bound_callback = note_bound

    def stop() -> None:
        # Asked again and again, as a request that comes before the solver has begun is lost.
        while thread.is_alive():
            solver.stop_search()
            thread.join(_POLL_SECONDS)

    thread = threading.Thread(target=work, name="cp-sat", daemon=True)
    thread.start()
    try:
        while thread.is_alive() or not found.empty():
            thread.join(_POLL_SECONDS if found.empty() else 0)
            tasks = None if found.empty() else found.get()
            yield Progress(tasks, ticks_bound / problem.ticks.per_unit)
        yield Progress(None, ticks_bound / problem.ticks.per_unit, is_solved)
    finally:
        try:
            stop()
        finally:  # the time limit may have interrupted the first call
            stop()
