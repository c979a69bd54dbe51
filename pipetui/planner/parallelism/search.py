"""A search on GPUs: first the degrees, where they are open, and then the schedule and the split."""

import math
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from pipetui.planner.alternatives import (
    PLAN_SHARE,
    Searching,
    SearchWithAlternatives,
    has_alternatives,
)
from pipetui.planner.export import settings_for
from pipetui.planner.memory_limit import NothingFitsError
from pipetui.planner.parallelism.request import ParallelismRequest, Request
from pipetui.planner.parallelism.setups import SetupSearch
from pipetui.planner.parallelism.shortfall import explain_shortfall, with_degrees_pinned
from pipetui.planner.plan import Finder, Plan
from pipetui.planner.rated_setup import RatedSetup
from pipetui.planner.search import Phase, Search
from pipetui.planner.uneven_search import UnevenSearch

# The share of the time limit that is for the degrees.
_DEGREES_SHARE = 0.65
# An estimate's error is larger than what a long search of orders gains.
_REFINING_SHARE = 0.15
_CUT_SHORT = "The time limit ended the search of degrees early. A longer one may find better ones."
_ONE_ORDER = "Only the first setup had its order searched. Pin another's degrees to search its own."


class ParallelismSearch:
    """The search of degrees, and then a Search on the best of them."""

    def __init__(self, request: ParallelismRequest) -> None:
        self._request, self._began = request, time.monotonic()
        self._setups = SetupSearch(request)
        self._search: Search | None = None
        self._is_cut_short = False

    @property
    def phase(self) -> Phase:
        return self._search.phase if self._search else Phase.DEGREES

    @property
    def makespan(self) -> float:
        if self._search:
            return self._search.makespan
        return next((found.search.best.makespan for found in self._setups.found), math.inf)

    @property
    def lower_bound(self) -> float:
        return self._search.lower_bound if self._search else 0.0

    def steps(self) -> Generator[None, None, None]:
        limit, setups = self._request.options.time_limit, self._setups
        for _ in setups.steps():
            yield
            is_late = limit > 0 and time.monotonic() - self._began > _DEGREES_SHARE * limit
            if is_late and setups.found:
                self._is_cut_short = not setups.is_decided
                break
        if not setups.found:
            raise explain_shortfall(self._request)
        self._search = self._search_of_best()
        with closing(self._search.steps()) as steps:
            yield from steps

    def plan(self) -> Plan | None:
        if not (found := self._setups.found):
            return None
        plan = (self._search or self._search_of_best()).plan()
        assert plan is not None
        own = replace(settings_for(plan), schedule=plan.schedule.name)
        setups = RatedSetup.of(own, plan.prediction), *(each.rated for each in found[1:])
        notes = [*self._request.notes, *plan.notes]
        if self._is_cut_short:
            notes.append(_CUT_SHORT)
        if plan.found_by is not Finder.RANKING and len(setups) > 1:
            notes.append(_ONE_ORDER)
        return replace(plan, setups=setups, notes=tuple(notes))

    def _search_of_best(self) -> Search:
        best, limit = self._setups.found[0], self._request.options.time_limit
        hard_deadline = self._began + PLAN_SHARE * limit if limit else math.inf
        soft_deadline = min(hard_deadline, time.monotonic() + _REFINING_SHARE * limit)
        return Search(
            best.request.ungrouped, start=best.search, deadlines=(soft_deadline, hard_deadline)
        )


class _FixedSearch(Search):
    """A search on GPUs whose degrees are given. If nothing fits, it says what would."""

    def steps(self) -> Generator[None, None, None]:
        try:
            yield from super().steps()
        except NothingFitsError:
            request = with_degrees_pinned(self.request.settings, self.request.options)
            raise explain_shortfall(request) from None


def start_search(request: Request) -> Searching:
    began, limit = time.monotonic(), request.options.time_limit
    if isinstance(request, ParallelismRequest):
        return SearchWithAlternatives(ParallelismSearch(request), began, limit)
    if request.source.uneven:
        return UnevenSearch(request)
    kind = _FixedSearch if request.source.setup else Search
    if not has_alternatives(request):
        return kind(request)
    return SearchWithAlternatives(kind(request, time_share=PLAN_SHARE), began, limit)
