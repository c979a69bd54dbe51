"""The search for a plan with uneven microbatches: each schedule, with the best order of them."""

import math
import sys
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import cached_property
from statistics import fmean

from pipetui.base.text import counted
from pipetui.costs.memory import held_by_microbatch
from pipetui.costs.stages import Split, StageCosts
from pipetui.planner.budget import spend
from pipetui.planner.candidates import Candidate, rated, ruled_out
from pipetui.planner.memory_limit import NothingFitsError
from pipetui.planner.orders.microbatches import (
    MAX_EXHAUSTIVE,
    MicrobatchSearch,
    Order,
    OrderTimer,
    quick_search,
)
from pipetui.planner.plan import BASELINE, Finder, Plan, Reordering, SolverUse, baseline_of
from pipetui.planner.ranking import NOT_REACHED, Ranking
from pipetui.planner.request import PlanRequest
from pipetui.planner.scope import describe_uneven_scope
from pipetui.planner.search import CUT_SHORT, Phase
from pipetui.schedules import catalog
from pipetui.schedules.schedule import Schedule
from pipetui.simulator.engine import makespan

# The actions that the best few schedules' searches may time, in the order of their rank.
_LONG_WORK = 12_000_000, 3_000_000, 3_000_000
_TIME_SHARE = 0.85


class _Entry:
    """One schedule with one split, and the search for its order."""

    def __init__(self, request: PlanRequest, schedule: Schedule, split: Split | None) -> None:
        self.schedule, self.split, self._request = schedule, split, request
        self._costs = costs = request.cut(split, schedule.name)
        memory = request.memory_limit(schedule.placement, costs, schedule.is_two_way)
        # An order changes the bytes that are held, and not how many microbatches are.
        if request.counts_bytes:
            count_limit, self._byte_limit = memory._replace(user_limit=None, free=()), memory
        else:
            count_limit = memory._replace(free=())
            self._byte_limit = memory._replace(user_limit=None)
        self._count_excess = count_limit.excess(schedule.peaks(memory.sizes))
        self._memory, self._timer = memory, OrderTimer(schedule, costs.latency)
        rows = [self._timer.row(own, costs) for own in costs.by_microbatch]
        self.search = MicrobatchSearch(self._timer, rows, self._excess_of)

    def _peak_bytes(self, order: Order) -> list[int]:
        each = [self._costs.by_microbatch[index] for index in order]
        return [max(held_by_microbatch(row, each)) for row in self.schedule.rows]

    def _excess_of(self, order: Order) -> int:
        if self._count_excess or self._byte_limit.is_unlimited:
            return self._count_excess
        return self._byte_limit.excess(self._peak_bytes(order))

    def quick(self) -> Iterator[int]:
        return quick_search(self.search, self._timer.size)

    @property
    def costs(self) -> StageCosts:
        return self._costs.reordered(self.search.best)

    @property
    def _is_barred(self) -> bool:
        return self.schedule.is_two_way and bool(self._request.why_not_two_way)

    @property
    def fits(self) -> bool:
        return not (self._is_barred or self.search.excess)

    @property
    def sort_key(self) -> tuple[bool, int, float]:
        return self._is_barred, self.search.excess, self.search.makespan

    @cached_property
    def _busiest_rank_time(self) -> float:
        schedule, costs = self.schedule, self._costs
        times = (
            costs.action_times(row, schedule.processes, schedule.stages) for row in schedule.rows
        )
        return costs.least_share(schedule.has_pairs) * max(map(math.fsum, times))

    @property
    def bound(self) -> float:
        """No order that fits is faster."""
        if self._count_excess or self._is_barred or (self.search.is_proven and self.search.excess):
            return math.inf
        return self.search.makespan if self.search.is_proven else self._busiest_rank_time

    def candidate(self) -> Candidate:
        search, needs = self.search, None
        if search.excess:
            in_bytes = self._request.counts_bytes
            peaks = (
                self._peak_bytes(search.best)
                if in_bytes
                else self.schedule.peaks(self._memory.sizes)
            )
            needs = self._memory.in_limit_unit(max(peaks))
        own = rated(self._request, self.schedule, self.split, self.costs, search.makespan, needs)
        return replace(own, microbatch_order=search.best)


class UnevenSearch:
    """Like `Search`, but only among the built-ins: the order search assumes even microbatches.

    Splits are those that are best for microbatches of the mean length and, under a limit in bytes,
    of the longest.
    """

    def __init__(self, request: PlanRequest) -> None:
        self._given = request.settings
        request, self._first_index = _for_heaviest_step(request)
        self.request, self.phase = request, Phase.RANKING
        limit = request.options.time_limit
        self._deadline = time.monotonic() + _TIME_SHARE * limit if limit else math.inf
        self._one_f_one_b = catalog.build(BASELINE, request.processes, request.microbatches)
        self._baseline = baseline_of(request, self._one_f_one_b)
        self._entries: list[_Entry] = []
        self._ranked: list[Candidate] = []
        self._is_cut_short = False

    @property
    def _best(self) -> _Entry | None:
        fitting = (each for each in self._entries if each.fits)
        # Of equals, the first, as the ranking has the better known before the others.
        return min(fitting, key=lambda each: float(f"{each.search.makespan:.12g}"), default=None)

    @property
    def makespan(self) -> float:
        return best.search.makespan if (best := self._best) else math.inf

    @property
    def lower_bound(self) -> float:
        if self.phase is not Phase.DONE or self._is_cut_short:
            return 0.0
        return min([self.makespan, *(each.bound for each in self._entries)])

    def steps(self) -> Generator[None, None, None]:
        """Yields after each small piece of work. Raises InputError if nothing can fit."""
        for _ in self._pieces():
            yield
            if time.monotonic() > self._deadline and self._best:
                self._is_cut_short = self._is_cut_short or self.phase is not Phase.REFINING
                break
        self.phase = Phase.DONE
        if not self._best:
            raise self._refusal()

    def _pieces(self) -> Iterator[None]:
        request, tried = self.request, dict[tuple[str, int, Split | None], None]()
        for even in _even_requests(request):
            yield from (ranking := Ranking(even, self._one_f_one_b)).rank()
            self._ranked = self._ranked or ranking.ranked
            for each in ranking.ranked:
                if each.makespan is not None:
                    tried[each.schedule, each.virtual_stages, even.in_units(each.split)] = None
        if (BASELINE, 1) in {key[:2] for key in tried} and request.searches_split:
            tried[BASELINE, 1, self._baseline.split] = None
        self.phase = Phase.MICROBATCHES
        for name, virtual_stages, split in tried:
            entry = _Entry(request, request.build(name, virtual_stages), split)
            # No yield here, so that the time limit leaves no entry without its sorted orders.
            for _ in entry.search.sorted_orders():
                pass
            self._entries.append(entry)
            if entry.bound < self.makespan:
                yield from spend(entry.quick(), _LONG_WORK[0])
            yield
        hopeful = sorted(self._entries, key=lambda each: each.sort_key)
        if all(each.search.order_count <= MAX_EXHAUSTIVE for each in hopeful):
            for entry in hopeful:
                if entry.bound < self.makespan:
                    yield from spend(entry.search.every_order(), sys.maxsize)
            return
        self.phase = Phase.REFINING
        hopeful = [entry for entry in hopeful if entry.bound < self.makespan]
        for entry, work in zip(hopeful, _LONG_WORK, strict=False):
            yield from spend(entry.search.local_search(), work)

    def _candidates(self) -> list[Candidate]:
        """Each schedule with its best split and order, or else why it took no part."""
        found: dict[tuple[str, int], Candidate] = {}
        for each in self._ranked:
            key = each.schedule, each.virtual_stages
            # The ranking's figures are for even microbatches, so only its refusals are kept.
            found[key] = each if each.makespan is None else Candidate(*key, NOT_REACHED)
        for entry in sorted(self._entries, key=lambda each: each.sort_key, reverse=True):
            own = entry.candidate()
            found[own.schedule, own.virtual_stages] = own
        return sorted(found.values(), key=lambda candidate: candidate.sort_key)

    def plan(self) -> Plan | None:
        if (best := self._best) is None:
            return None
        request, search = self.request, best.search
        return Plan(
            request,
            best.schedule,
            best.split,
            makespan(best.schedule, best.costs),
            Finder.RANKING,
            self.lower_bound,
            describe_uneven_scope(request),
            is_best_here=False,
            candidates=tuple(self._candidates()),
            baseline=self._baseline,
            solver=SolverUse.NOT_NEEDED,
            notes=(*request.notes, CUT_SHORT) if self._is_cut_short else request.notes,
            reordering=Reordering(
                search.best,
                search.given_makespan,
                self._given,
                self._first_index,
                search.given_excess > 0,
            ),
        )

    def _refusal(self) -> Exception:
        request, candidates = self.request, self._candidates()
        if not (over := [each for each in candidates if each.needs]):
            return ruled_out(request, candidates)
        least = min(over, key=lambda each: each.needs or 0)
        return NothingFitsError(
            "memory",
            "No order of these microbatches was found that fits in that memory. The nearest is "
            f"{least.title}, which is {least.reason.replace('does not fit', 'over the limit')}.",
        )


def _for_heaviest_step(request: PlanRequest) -> tuple[PlanRequest, int]:
    """The request for its heaviest step, and the index of that step's first microbatch."""
    uneven = request.source.uneven
    assert uneven is not None
    index = max(range(len(uneven.steps)), key=lambda index: sum(uneven.steps[index]))
    notes = [*request.notes, *uneven.notes]
    if len(uneven.steps) > 1:
        notes.append(
            f"This plan is for the heaviest of {counted(len(uneven.steps), 'step')}, step "
            f"{index + 1}. In a job, pipetui.order_microbatches orders each."
        )
    source = request.source.with_settings(request.settings.with_sizes(uneven.steps[index]))
    return replace(request, source=source, notes=tuple(notes)), index * request.microbatches


def _even_requests(request: PlanRequest) -> Iterator[PlanRequest]:
    source, uneven = request.source, request.source.uneven
    assert uneven is not None
    if source.reads_typed_costs:
        yield replace(request, source=source.with_settings(source.settings.evened()))
        return
    limits_bytes = request.counts_bytes or request.costs.usable_bytes is not None
    lengths = [round(fmean(uneven.steps[0]))]
    if limits_bytes and request.searches_split:
        lengths.append(int(max(uneven.steps[0])))
    for even in map(source.at_length, lengths):
        yield replace(request, source=even, costs=even.costs()).by_layers()
