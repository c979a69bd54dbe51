"""The whole search: rank the built-ins, then look for a better order, fast and then exactly."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from importlib.util import find_spec
from typing import NamedTuple

from pipetui.errors import SettingError
from pipetui.planner.budget import HEURISTIC_WORK, SPLIT_WORK, WORK_A_TURN, seconds_to_search, spend
from pipetui.planner.layouts import Layout, lay_out
from pipetui.planner.orders.merge_backwards import merge_backwards
from pipetui.planner.orders.problem import Problem
from pipetui.planner.plan import TOLERANCE, Finder, Plan, SolverUse, baseline_of
from pipetui.planner.ranker import Ranker
from pipetui.planner.ranking import Candidate
from pipetui.planner.request import Placement, PlanRequest, describe_scope
from pipetui.planner.splits import SplitSearch
from pipetui.planner.timing import Timer
from pipetui.planner.workload import Split
from pipetui.schedules.schedule import Schedule

_WORK_A_TASK = 2_500
MAX_SOLVER_TASKS = 4_000
_SECONDS_BEFORE_SOLVING = 2.0
_NOTES = {
    SolverUse.NOT_INSTALLED: "OR-Tools is not installed, so the heuristic's result stands. "
    "pip install ortools adds the exact search.",
    SolverUse.TOO_LARGE: f"The solver takes up to {MAX_SOLVER_TASKS:,} actions, so the heuristic "
    "had all of the time.",
}


class Phase(StrEnum):
    RANKING = "ranking the built-in schedules"
    SPLITTING = "searching splits"
    HEURISTIC = "searching orders with the heuristic"
    SOLVER = "searching orders with CP-SAT"
    DONE = "done"


@dataclass(frozen=True)
class _Searched:
    problem: Problem
    tasks: list[int]

    @cached_property
    def schedule(self) -> Schedule:
        return self.problem.schedule_of(self.tasks)


class _Answer(NamedTuple):
    makespan: float
    found_by: Finder
    placement: Placement
    split: Split | None
    order: Schedule | _Searched


class Search:
    """Run `steps` to its end, or close it to stop. `plan` gives the best so far at any time."""

    def __init__(self, request: PlanRequest, budget: int = HEURISTIC_WORK) -> None:
        self.request, self._effort = request, budget
        self.phase = Phase.RANKING
        self._deadline = math.inf
        self._baseline = baseline_of(request)
        self._ranker = Ranker(request)
        self._layouts: list[Layout] = []
        # Holds for whatever the layouts, or a pinned schedule's finished searches, do not cover.
        self._other_bound = 0.0
        self._best: _Answer | None = None
        self._solver = SolverUse.NOT_NEEDED

    @property
    def makespan(self) -> float:
        return self._best.makespan if self._best else math.inf

    @property
    def lower_bound(self) -> float:
        return min([self.makespan, self._other_bound, *(each.bound for each in self._layouts)])

    def steps(self) -> Generator[None, None, None]:
        """Yields after each small piece of work. Raises InputError if nothing can fit."""
        request, ranker = self.request, self._ranker
        seconds = seconds_to_search(request.options.time_limit, request.most_actions)
        self._deadline = time.monotonic() + seconds
        if request.options.schedule:
            yield from self._follow(ranker.rank(), Phase.RANKING)
            yield from self._follow(ranker.finish_splits(self._deadline), Phase.SPLITTING)
            self._other_bound = ranker.unproven_bound
        else:
            if not _has_solver():
                self._solver = SolverUse.NOT_INSTALLED
            self._lay_out([])  # refuses an impossible limit before any long work
            yield from self._follow(ranker.rank(), Phase.RANKING)
            self._lay_out(ranker.ranked)
            # Ranking a large problem, and showing its answer, take from the heuristic's share.
            work = ranker.work_done + 4 * max(each.problem.task_count for each in self._layouts)
            yield from self._search_orders(max(self._effort // 6, self._effort - work))
            if self._solver is not SolverUse.NOT_INSTALLED:
                halfway = (time.monotonic() + self._deadline) / 2
                yield from self._follow(ranker.rank_the_rest(halfway), Phase.RANKING)
                yield from self._use_time()
            yield from self._tidy()
        self.phase = Phase.DONE

    def plan(self) -> Plan | None:
        if (best := self._best) is None:
            return None
        schedule = best.order if isinstance(best.order, Schedule) else best.order.schedule
        is_best_here = any(
            (layout.problem.placement, layout.split) == (best.placement, best.split)
            and not self._can_win(layout.bound)
            for layout in self._layouts
        )
        notes = [*self.request.notes, *filter(None, [_NOTES.get(self._solver)])]
        return Plan(
            self.request,
            schedule,
            best.placement,
            best.split,
            best.makespan,
            best.found_by,
            self.lower_bound,
            describe_scope(self.request),
            is_best_here,
            tuple(self._ranker.ranked),
            self._baseline,
            self._solver,
            tuple(notes),
        )

    def _can_win(self, makespan: float) -> bool:
        return makespan * (1 + TOLERANCE) < self.makespan

    def _follow(self, steps: Iterator[None], phase: Phase) -> Iterator[None]:
        """The ranking's leader is the answer, unless a searched order is as good."""
        for _ in steps:
            self.phase = phase
            if self._ranker.leader:
                timer, best = self._ranker.leader
                is_searched = self._best and self._best.found_by is not Finder.RANKING
                if not is_searched or self._can_win(best.makespan):
                    self._best = _Answer(
                        best.makespan, Finder.RANKING, timer.placement, best.split, timer.schedule
                    )
            yield

    def _lay_out(self, ranked: list[Candidate]) -> None:
        request = self.request
        found = [lay_out(request, placement, ranked) for placement in request.placements()]
        layouts = [layout for some, _ in found for layout in some]
        if fitting := [layout for layout in layouts if layout.fits]:
            self._layouts, self._other_bound = fitting, min(bound for _, bound in found)
            return
        least = min(layout.problem.least_capacity for layout in layouts)
        amount = request.describe_memory(least if request.counts_bytes else 1)
        raise SettingError(
            "memory", f"No schedule fits in that memory: the least that works is {amount}."
        )

    def _open(self) -> list[Layout]:
        """The layouts that could still beat the best, the most promising first."""
        hopeful = (each for each in self._layouts if self._can_win(each.bound))
        return sorted(
            (layout for layout in hopeful if not layout.is_solved),
            key=lambda layout: (layout.makespan, layout.bound, layout.problem.stages),
        )

    def _consider(self, layout: Layout, found_by: Finder) -> None:
        if self._can_win(layout.makespan):
            placement, order = layout.problem.placement, _Searched(layout.problem, layout.tasks)
            self._best = _Answer(layout.makespan, found_by, placement, layout.split, order)

    def _turn(self) -> int:
        """A little of the heuristic. Each layout gets about twice the work of the next best."""
        if not (layouts := self._open()):
            return 0
        _, layout = min(enumerate(layouts), key=lambda pair: pair[1].work_done << min(pair[0], 6))
        work = layout.advance()
        while work < WORK_A_TURN and layout.makespan > layout.bound * (1 + TOLERANCE):
            work += layout.advance()
        self._consider(layout, Finder.HEURISTIC)
        return work

    def _search_orders(self, budget: int) -> Iterator[None]:
        self.phase = Phase.HEURISTIC
        # A tiny problem runs out of new things to try long before a whole budget is spent.
        budget = min(budget, _WORK_A_TASK * sum(each.problem.task_count for each in self._open()))
        # A round takes a whole pass and a simulation, so a large order gets only one.
        rounds = 3 if self.request.searches_split and self.request.most_actions <= budget else 1
        for _ in range(rounds):
            yield from spend(iter(self._turn, 0), max(1, budget // rounds))
            yield from self._recut()

    def _recut(self) -> Iterator[None]:
        """A searched order may be faster still with another split, which is then searched too."""
        if not (self.request.searches_split and self._best and (plan := self.plan())):
            return
        timer = Timer(plan.schedule, plan.placement, self.request.microbatches)
        search = SplitSearch(self.request, timer, plan.split)
        yield from spend(search.steps, SPLIT_WORK)
        if self._can_win(search.best.makespan):
            layout = Layout(self.request, plan.placement, search.best.split)
            tasks = layout.problem.tasks_of(plan.schedule)
            layout.seeds.append(tasks)
            layout.offer(tasks)
            self._layouts.append(layout)
            self._consider(layout, Finder.HEURISTIC)

    def _tidy(self) -> Iterator[None]:
        if (best := self._best) and isinstance(order := best.order, _Searched):
            for tasks in merge_backwards(order.problem, order.tasks, best.makespan):
                if tasks is not order.tasks:
                    order = _Searched(order.problem, tasks)
                    self._best = best._replace(
                        makespan=order.problem.makespan_of(tasks), order=order
                    )
                yield

    def _use_time(self) -> Iterator[None]:
        if not self._open():
            return
        if (left := self._deadline - time.monotonic()) <= 0:
            self._solver = SolverUse.NO_TIME
            return
        has_small = any(each.problem.task_count <= MAX_SOLVER_TASKS for each in self._open())
        if has_small:
            yield from self._refine(time.monotonic() + min(left / 5, _SECONDS_BEFORE_SOLVING))
            yield from self._solve()
        else:
            self._solver = SolverUse.TOO_LARGE
        if self._solver is not SolverUse.NOT_INSTALLED:
            yield from self._refine(self._deadline)

    def _refine(self, until: float) -> Iterator[None]:
        while time.monotonic() < until and self._turn():
            self.phase = Phase.HEURISTIC
            yield

    def _solve(self) -> Iterator[None]:
        tried: list[Layout] = []
        while (left := self._deadline - time.monotonic()) > 0:
            hopeful = [layout for layout in self._open() if layout.tasks and layout not in tried]
            if not hopeful:
                return
            tried.append(layout := hopeful[0])
            if layout.problem.task_count > MAX_SOLVER_TASKS:
                # The time is better spent on the heuristic if the solver cannot help the leader.
                if len(tried) == 1:
                    self._solver = SolverUse.TOO_LARGE
                    return
                continue
            try:
                from pipetui.planner.orders.solver import solve
            except ImportError:
                self._solver = SolverUse.NOT_INSTALLED
                return
            self.phase, self._solver = Phase.SOLVER, SolverUse.USED
            # The solver can be a second late in stopping; the heuristic takes what it leaves.
            seconds = left * (0.85 if len(hopeful) == 1 else 0.5)
            with closing(solve(layout.problem, layout.tasks, layout.bound, seconds)) as progress:
                for tasks, bound, layout.is_solved in progress:
                    # Tasks of no length can hide a peak from the solver.
                    if tasks and layout.problem.has_room_for(tasks):
                        layout.offer(tasks)
                        self._consider(layout, Finder.SOLVER)
                    layout.bound = max(layout.bound, bound)
                    yield
                    if not self._can_win(layout.bound) or time.monotonic() > self._deadline:
                        break


def find_plan(request: PlanRequest, budget: int = HEURISTIC_WORK) -> Plan:
    search = Search(request, budget)
    for _ in search.steps():
        pass
    plan = search.plan()
    assert plan is not None
    return plan


def _has_solver() -> bool:
    try:
        return find_spec("ortools") is not None
    except (ImportError, ValueError):
        return False
