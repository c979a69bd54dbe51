"""Working through the built-in schedules: which to rate when, and how long to search its split."""

import math
import time
from collections.abc import Iterator

from pipetui.base.errors import InputError
from pipetui.planner.budget import SPLIT_WORK, spend
from pipetui.planner.candidates import Candidate, PendingCandidate, list_candidates, rate, ruled_out
from pipetui.planner.memory_limit import NothingFitsError
from pipetui.planner.request import PlanRequest
from pipetui.planner.splits import SplitSearch, bound_over_splits
from pipetui.schedules import catalog
from pipetui.schedules.schedule import Schedule

# Past this many actions in all, schedules that cannot win are put off.
_RANKED_IN_FULL = 300_000
# How many schedules have their splits improved, and how many times the usual work each gets.
_IMPROVED, _IMPROVED_IF_PINNED = (20, 1), (4, 20)
# On GPUs there are dozens of near ties, all far within an estimate's error.
_IMPROVED_IF_ESTIMATED = (6, 1)
NOT_REACHED = "not simulated: the search did not get to it"


class Ranking:
    """The built-in schedules, best first. Each iterator yields after a small piece of work.

    `leader` is the best schedule that fits, with its split, once there is one. `baseline` is a
    schedule that is built already, and so the quickest to rate.
    """

    def __init__(self, request: PlanRequest, baseline: Schedule) -> None:
        self._request, self._baseline = request, baseline
        self.leader: SplitSearch | None = None
        self.work_done = 0
        self._candidates: dict[tuple[str, int], Candidate] = {}
        self._pending: list[PendingCandidate] = []
        # The split searches that may still gain, each with its lower bound.
        self._unproven: dict[SplitSearch, float] = {}
        self._put_off: list[PendingCandidate] = []
        for each in list_candidates(request):
            if isinstance(each, PendingCandidate):
                self._pending.append(each)
                each = each.left_out(NOT_REACHED)
            self._keep(each)

    @property
    def ranked(self) -> list[Candidate]:
        return sorted(self._candidates.values(), key=lambda candidate: candidate.sort_key)

    def rank(self) -> Iterator[None]:
        """Large schedules that cannot win are put off."""
        request = self._request
        pending = sorted(self._pending, key=lambda each: each.name != self._baseline.name)
        is_large = sum(each.size for each in pending) > _RANKED_IN_FULL and not request.file
        if not is_large or not request.searches_orders:
            searches = []
            for each in pending:
                if not (is_large and self._put_off_if_beaten(each, math.inf)):
                    searches.append(self._rate(each))
                    yield
            yield from self._improve_splits(searches)
            return
        if pending[0].name == self._baseline.name:
            self._rate(pending.pop(0))
            self.work_done = 0
            yield
        for each in pending:
            _ = each.quick_bounds  # cached one at a time, so that the search can be stopped
            yield
        for each in sorted(pending, key=lambda each: each.quick_bounds.makespan):
            best = self.leader.best.makespan if self.leader else math.inf
            if not self._put_off_if_beaten(each, best):
                self._rate(each)
                yield

    def _put_off_if_beaten(self, pending: PendingCandidate, best: float) -> bool:
        if pruned := pending.prune(best):
            self._keep(pruned)
            self._put_off.append(pending)
        return pruned is not None

    def rank_the_rest(self, until: float) -> Iterator[None]:
        """Rates the ones that were put off, so that the ranking is complete."""
        for each in sorted(self._put_off, key=lambda each: each.size):
            if time.monotonic() < until:
                self._rate(each)
                yield

    def finish_splits(self, until: float) -> Iterator[None]:
        """With no orders to search, the time goes into proving a split the best."""
        searches = [search for search in self._unproven if not search.is_proven]
        while searches and time.monotonic() < until:
            search = searches.pop(0)
            if (yield from spend(search.steps, SPLIT_WORK)) >= SPLIT_WORK:
                searches.append(search)
            self._record(search)
            yield
        if self.leader is None:
            raise self._refusal()

    @property
    def unproven_bound(self) -> float:
        """A lower bound for the schedules and splits that are not ruled out yet."""
        if any(candidate.reason == NOT_REACHED for candidate in self._candidates.values()):
            return 0.0
        bounds = (bound for search, bound in self._unproven.items() if not search.is_proven)
        return min(bounds, default=math.inf)

    def _rate(self, pending: PendingCandidate) -> SplitSearch:
        """With the best of its regular splits."""
        request = self._request
        built = self._baseline if pending.name == self._baseline.name else None
        search = SplitSearch(request, built or request.build(pending.name, pending.virtual_stages))
        if not request.searches_orders and not search.is_proven:
            self._unproven[search] = (
                bound_over_splits(request, pending.placement) * pending.discount
            )
        self._record(search)
        self.work_done += pending.size
        return search

    def _improve_splits(self, searches: list[SplitSearch]) -> Iterator[None]:
        """The most promising first."""
        count, times = _IMPROVED_IF_ESTIMATED if self._request.source.setup else _IMPROVED
        if self._request.options.schedule:
            count, times = _IMPROVED_IF_PINNED
        unproven = (search for search in searches if not search.is_proven)
        for search in sorted(unproven, key=lambda search: search.best)[:count]:
            try:
                work = yield from spend(search.steps, SPLIT_WORK * times)
            finally:
                self._record(search)
            self.work_done += work // 3

    def _keep(self, candidate: Candidate) -> None:
        self._candidates[candidate.schedule, candidate.virtual_stages] = candidate

    def _record(self, search: SplitSearch) -> None:
        self._keep(candidate := rate(self._request, search))
        if not candidate.reason and candidate is self.ranked[0]:
            self.leader = search

    def _refusal(self) -> InputError:
        """Why the pinned schedule is ruled out, or all of the framework's schedules are."""
        request, ranked = self._request, self.ranked
        peaks = [candidate.needs for candidate in ranked]
        peaks += [each.quick_bounds.memory for each in self._put_off]
        if not (known := [peak for peak in peaks if peak is not None]):
            return ruled_out(request, ranked)
        least = request.describe_memory(min(known))
        title = (
            catalog.title_of(request.options.schedule or "")
            or f"What {request.framework.title} runs"
        )
        message = f"{title} does not fit in that memory: the least that works is {least}."
        return NothingFitsError("memory", message)
