"""The search for a plan: rank the built-ins, then seek a better order, fast and then exactly."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from enum import StrEnum
from importlib.util import find_spec
from typing import NamedTuple

from pipetui.costs.stages import Split
from pipetui.estimates.estimate import is_tie
from pipetui.planner.budget import (
    HEURISTIC_WORK,
    SPLIT_WORK,
    WORK_PER_TURN,
    OutOfTime,
    ending_at,
    spend,
)
from pipetui.planner.candidates import Candidate
from pipetui.planner.memory_limit import NothingFitsError
from pipetui.planner.order_search import OrderSearch, order_searches
from pipetui.planner.orders.merge_backwards import merge_backwards
from pipetui.planner.orders.problem import PLAN_NAME, Problem
from pipetui.planner.plan import BASELINE, TOLERANCE, Finder, Plan, SolverUse, baseline_of
from pipetui.planner.ranking import Ranking
from pipetui.planner.request import USUAL_VIRTUAL_STAGES, PlanRequest
from pipetui.planner.scope import describe_scope
from pipetui.planner.splits import SplitSearch
from pipetui.schedules import catalog
from pipetui.schedules.cautions import DEVICE_ID
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import TORCH

_WORK_PER_TASK = 2_500
MAX_SOLVER_TASKS = 4_000
_SECONDS_BEFORE_SOLVING = 2.0
# Importing OR-Tools takes about this long.
_LEAST_SOLVER_SECONDS = 0.5
# Time set aside for showing the plan and for merging backwards, at most a share of the time limit.
_SHOWING_SECONDS, _MAX_SHOWING_SHARE = 0.4, 0.3
_MERGING_SECONDS, _MAX_MERGING_SHARE = 0.3, 0.05
CUT_SHORT = "The time limit ended the search early. A longer one may find a better plan."
_NOTES = {
    SolverUse.NOT_INSTALLED: "OR-Tools is not installed, so the heuristic's result stands. "
    "pip install ortools adds the exact search.",
    SolverUse.TOO_LARGE: f"The solver takes up to {MAX_SOLVER_TASKS:,} actions, so the heuristic "
    "had all of the time.",
}


class Phase(StrEnum):
    DEGREES = "searching the degrees"
    RANKING = "ranking the built-in schedules"
    SPLITTING = "searching splits"
    HEURISTIC = "searching orders with the heuristic"
    SOLVER = "searching orders with CP-SAT"
    MICROBATCHES = "ordering the microbatches"
    REFINING = "refining the order of the microbatches"
    ALTERNATIVES = "seeing what the safe defaults cost"
    DONE = "done"


class _Answer(NamedTuple):
    """The best so far. A searched order has the search that found it."""

    makespan: float
    found_by: Finder
    schedule: Schedule
    split: Split | None
    search: OrderSearch | None = None


class Search:
    """The search for one request's plan. Run `steps` to its end, or close it to stop.

    `plan` gives the best so far at any time. `start` is an answer to begin with. The search uses
    `time_share` of the time limit, unless a pair of `deadlines` is given. The soft deadline ends
    the work that could go on for ever, and the hard deadline ends everything.
    """

    def __init__(
        self,
        request: PlanRequest,
        budget: int = HEURISTIC_WORK,
        start: SplitSearch | None = None,
        deadlines: tuple[float, float] | None = None,
        time_share: float = 1.0,
    ) -> None:
        self.request = request = request.by_layers()
        self._budget = budget
        self.phase = Phase.RANKING
        limit = time_share * request.options.time_limit
        showing = min(_SHOWING_SECONDS, _MAX_SHOWING_SHARE * limit)
        merging = min(_MERGING_SECONDS, _MAX_MERGING_SHARE * limit)
        self._soft_deadline = time.monotonic() + limit - showing - merging
        # With a limit of 0 there is no clock: the heuristic does its fixed amount of work.
        self._hard_deadline = self._soft_deadline + merging if limit else math.inf
        if deadlines:
            self._soft_deadline, self._hard_deadline = deadlines
        one_f_one_b = catalog.build(BASELINE, request.processes, request.microbatches)
        self._baseline = baseline_of(request.ungrouped, one_f_one_b)
        self._ranking = Ranking(request, one_f_one_b)
        self._searches: list[OrderSearch] = []
        # A lower bound for the placements and splits that have no order search.
        self._other_bound = 0.0
        self._best: _Answer | None = None
        if start:
            self._best = _Answer(
                start.best.makespan, Finder.RANKING, start.schedule, start.best.split
            )
        self._start = self._best
        lacks_solver = request.searches_orders and not _has_solver()
        self._solver = SolverUse.NOT_INSTALLED if lacks_solver else SolverUse.NOT_NEEDED
        self._is_cut_short = False

    @property
    def makespan(self) -> float:
        return self._best.makespan if self._best else math.inf

    @property
    def lower_bound(self) -> float:
        if not self.request.searches_orders:
            return min(self.makespan, self._ranking.unproven_bound)
        return min([self.makespan, self._other_bound, *(each.bound for each in self._searches)])

    def steps(self) -> Generator[None, None, None]:
        """Yields after each small piece of work. Raises InputError if nothing can fit.

        Once there is an answer, the time limit ends the search even in the middle of a piece.
        """
        try:
            with closing(self._pieces()) as pieces:
                while True:
                    with ending_at(self._hard_deadline) if self._best else nullcontext():
                        if next(pieces, Phase.DONE) is Phase.DONE:
                            break
                    self._follow_ranking()
                    yield
        except OutOfTime:
            if self._solver is SolverUse.NOT_NEEDED and self._open_searches():
                self._solver = SolverUse.NO_TIME
        self._follow_ranking()
        self.phase = Phase.DONE

    def _pieces(self) -> Generator[None, None, None]:
        ranking, self._is_cut_short = self._ranking, True
        if not self.request.searches_orders:
            yield from ranking.rank()
            self.phase, self._is_cut_short = Phase.SPLITTING, False
            yield from ranking.finish_splits(self._soft_deadline)
            return
        # Called first to refuse an impossible memory limit before any long work.
        self._start_searches([], USUAL_VIRTUAL_STAGES)
        for _ in ranking.rank():
            yield
            is_late = time.monotonic() > self._hard_deadline
            if is_late and not self._best and any(each.makespan for each in ranking.ranked):
                self._offer_staggered_order()
        if not (ranking.leader or self._best):
            self._offer_staggered_order()
        yield
        if ranking.leader or self.request.searches_split:
            self._start_searches(ranking.ranked)
        # Ranking a large problem, and showing its answer, take from the heuristic's share.
        largest = max(each.problem.task_count for each in self._searches)
        work = ranking.work_done + 4 * largest
        yield from self._search_orders(max(self._budget // 6, self._budget - work), largest)
        self._is_cut_short = False
        if self._solver is not SolverUse.NOT_INSTALLED:
            self.phase = Phase.RANKING
            yield from ranking.rank_the_rest((time.monotonic() + self._soft_deadline) / 2)
            yield from self._use_remaining_time()
        yield from self._merge_backwards()

    def plan(self) -> Plan | None:
        if (best := self._worth_offering()) is None:
            return None
        bound = self.lower_bound
        is_best_here = (
            best is self._best
            and not best.schedule.has_pairs
            and any(
                (search.problem.placement, search.split) == (best.schedule.placement, best.split)
                and not self._can_win(search.bound)
                for search in self._searches
            )
        )
        is_cut_short = self._is_cut_short and self.phase is Phase.DONE and self._can_win(bound)
        notes = list(self.request.notes)
        # On GPUs, the estimate's error is more than the solver would gain.
        if self._solver in _NOTES and not self.request.source.setup:
            notes.append(_NOTES[self._solver])
        if best.schedule.name == PLAN_NAME:
            notes.append(DEVICE_ID)
        if is_cut_short:
            notes.append(CUT_SHORT)
        in_units = self.request.in_units
        return Plan(
            self.request.ungrouped,
            best.schedule,
            in_units(best.split),
            best.makespan,
            best.found_by,
            bound,
            describe_scope(self.request),
            is_best_here,
            tuple(replace(each, split=in_units(each.split)) for each in self._ranking.ranked),
            self._baseline,
            self._solver,
            tuple(notes),
        )

    def _worth_offering(self) -> _Answer | None:
        """Only torch loads a searched order, so on GPUs a built-in that ties with one wins."""
        best, setup = self._best, self.request.source.setup
        if not (best and best.search and setup) or self.request.options.for_ == TORCH:
            return best
        built_ins = filter(None, (self._start, self._leader()))
        built_in = min(built_ins, key=lambda answer: answer.makespan, default=None)
        return built_in if built_in and is_tie(built_in.makespan / best.makespan, setup) else best

    def _leader(self) -> _Answer | None:
        if not (leader := self._ranking.leader):
            return None
        return _Answer(leader.best.makespan, Finder.RANKING, leader.schedule, leader.best.split)

    def _can_win(self, makespan: float) -> bool:
        return makespan * (1 + TOLERANCE) < self.makespan

    def _follow_ranking(self) -> None:
        """The ranking's leader is the answer, unless the start or a searched order is as good."""
        if leader := self._leader():
            is_kept = self._best is not None and (self._best.search or self._best is self._start)
            if not is_kept or self._can_win(leader.makespan):
                self._best = leader

    def _offer_staggered_order(self) -> None:
        """A first answer while no built-in fits, with the fewest stages, the fastest to search."""
        search = min(self._searches, key=lambda search: search.problem.stages)
        search.offer(search.problem.staggered())
        self._consider(search, Finder.HEURISTIC)

    def _start_searches(
        self, ranked: list[Candidate], most_virtual_stages: float = math.inf
    ) -> None:
        request, every = self.request, self.request.placements()
        placements = [
            each for each in every if len(each) <= most_virtual_stages * request.processes
        ] or every
        found = [order_searches(request, placement, ranked) for placement in placements]
        searches = [search for some, _ in found for search in some]
        if fitting := [search for search in searches if search.fits]:
            self._searches = fitting
            self._other_bound = min(bound for _, bound in found) if placements == every else 0.0
            return
        if placements != every:
            self._start_searches(ranked)
            return
        if start := self._best:
            self._searches = [OrderSearch(request, start.schedule.placement, start.split)]
            return
        least = min(_least_memory(request, search.problem) for search in searches)
        amount = request.describe_memory(least)
        raise NothingFitsError(
            "memory", f"No schedule fits in that memory: the least that works is {amount}."
        )

    def _open_searches(self) -> list[OrderSearch]:
        """The searches that could still beat the best, the most promising first."""
        hopeful = (each for each in self._searches if self._can_win(each.bound))
        return sorted(
            (search for search in hopeful if not search.is_solved),
            key=lambda search: (search.makespan, search.bound, search.problem.stages),
        )

    def _consider(self, search: OrderSearch, found_by: Finder) -> None:
        if search.best and self._can_win(search.makespan):
            schedule = search.best.schedule
            self._best = _Answer(search.makespan, found_by, schedule, search.split, search)

    def _advance_heuristic(self) -> int:
        """A little of the heuristic. Each search gets about twice the work of the next best."""
        if not (searches := self._open_searches()):
            return 0
        weighted_work = [each.work_done * 2 ** min(place, 6) for place, each in enumerate(searches)]
        search = searches[weighted_work.index(min(weighted_work))]
        work = search.advance()
        while work < WORK_PER_TURN and search.makespan > search.bound * (1 + TOLERANCE):
            work += search.advance()
        self._consider(search, Finder.HEURISTIC)
        return work

    def _search_orders(self, budget: int, largest: int) -> Iterator[None]:
        self.phase = Phase.HEURISTIC
        # A tiny problem runs out of new things to try long before all its budget is spent.
        budget = min(
            budget, _WORK_PER_TASK * sum(each.problem.task_count for each in self._open_searches())
        )
        # A round takes a full pass and a simulation, so a large order gets only one.
        rounds = 3 if self.request.searches_split and largest <= budget else 1
        for _ in range(rounds):
            yield from spend(iter(self._advance_heuristic, 0), max(1, budget // rounds))
            yield from self._improve_split()

    def _improve_split(self) -> Iterator[None]:
        """A searched order may be faster still with another split, which is then searched too."""
        if not (self.request.searches_split and (best := self._best)) or best.schedule.is_two_way:
            return
        splits = SplitSearch(self.request, best.schedule, best.split)
        yield from spend(splits.steps, SPLIT_WORK)
        if self._can_win(splits.best.makespan):
            search = OrderSearch(self.request, best.schedule.placement, splits.best.split)
            search.seeds.append(best.schedule)
            search.offer(search.problem.tasks_of(best.schedule))
            self._searches.append(search)
            self._consider(search, Finder.HEURISTIC)

    def _merge_backwards(self) -> Iterator[None]:
        if (best := self._best) and best.search and best.search.best:
            for makespan, schedule, _ in merge_backwards(best.search.problem, best.search.best):
                self._best = best._replace(makespan=makespan, schedule=schedule)
                yield

    def _use_remaining_time(self) -> Iterator[None]:
        if not self._open_searches():
            return
        if (left := self._soft_deadline - time.monotonic()) <= 0:
            self._solver = SolverUse.NO_TIME
            return
        has_small = any(
            each.problem.task_count <= MAX_SOLVER_TASKS for each in self._open_searches()
        )
        if has_small:
            yield from self._refine(time.monotonic() + min(left / 5, _SECONDS_BEFORE_SOLVING))
            yield from self._solve()
        else:
            self._solver = SolverUse.TOO_LARGE
        if self._solver is not SolverUse.NOT_INSTALLED:
            yield from self._refine(self._soft_deadline)

    def _refine(self, until: float) -> Iterator[None]:
        while time.monotonic() < until and self._advance_heuristic():
            self.phase = Phase.HEURISTIC
            yield

    def _solve(self) -> Iterator[None]:
        tried: list[OrderSearch] = []
        while (left := self._soft_deadline - time.monotonic()) > 0:
            hopeful = [
                search for search in self._open_searches() if search.best and search not in tried
            ]
            if not hopeful:
                return
            tried.append(search := hopeful[0])
            if search.problem.task_count > MAX_SOLVER_TASKS:
                # The time is better spent on the heuristic if the solver cannot help the leader.
                if len(tried) == 1:
                    self._solver = SolverUse.TOO_LARGE
                    return
                continue
            if self._solver is not SolverUse.USED and left < _LEAST_SOLVER_SECONDS:
                self._solver = SolverUse.NO_TIME
                return
            try:
                from pipetui.planner.orders.solver import solve
            except ImportError:
                self._solver = SolverUse.NOT_INSTALLED
                return
            self.phase, self._solver = Phase.SOLVER, SolverUse.USED
            # The solver can be a second late in stopping; the heuristic takes what it leaves.
            share = 0.85 if len(hopeful) == 1 else 0.5
            seconds = share * max(0.0, self._soft_deadline - time.monotonic())
            assert search.best is not None
            with closing(
                solve(search.problem, search.best.tasks, search.bound, seconds)
            ) as progress:
                for tasks, bound, is_solved in progress:
                    search.is_solved = is_solved
                    if tasks:
                        search.offer(tasks)
                        self._consider(search, Finder.SOLVER)
                    search.bound = max(search.bound, bound)
                    yield
                    if not self._can_win(search.bound) or time.monotonic() > self._soft_deadline:
                        break


def _least_memory(request: PlanRequest, problem: Problem) -> float:
    """The smallest limit that any order fits in, in the limit's own unit."""
    memory = request.memory_limit(problem.placement, problem.costs)
    return memory.in_limit_unit(problem.least_capacity)


def _has_solver() -> bool:
    try:
        return find_spec("ortools") is not None
    except (ImportError, ValueError):
        return False
