"""What a plan gives up for its safe defaults: whole backwards, and no more memory than its job."""

import math
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple, Protocol

from pipetui.planner.backwards import Backwards
from pipetui.planner.budget import HEURISTIC_WORK
from pipetui.planner.memory_limit import NothingFitsError
from pipetui.planner.plan import LEAST_GAIN, Plan
from pipetui.planner.request import PlanRequest
from pipetui.planner.search import Phase, Search

# Shares of the time limit: for the plan itself, and for it and its alternatives together.
PLAN_SHARE, _TOTAL_SHARE = 0.85, 0.95
_QUICK_WORK = HEURISTIC_WORK // 3
_HOW_TO_SPLIT = "To allow that, set --backwards to split, but never under DDP or torch.compile."


class Searching(Protocol):
    """A search under way, whose `plan` is the best so far at any time."""

    @property
    def phase(self) -> Phase: ...

    @property
    def makespan(self) -> float: ...

    @property
    def lower_bound(self) -> float: ...

    def steps(self) -> Generator[None, None, None]: ...

    def plan(self) -> Plan | None: ...


class _Alternative(NamedTuple):
    """A request without one default, and how to add to the plan what its search found."""

    request: PlanRequest
    report: Callable[[Plan, Plan | None], Plan]


def has_alternatives(request: PlanRequest) -> bool:
    return bool(_alternatives(request))


class SearchWithAlternatives:
    """A search, and after it a quick one without each default that held it back."""

    def __init__(self, search: Searching, began: float, time_limit: float) -> None:
        self._search = search
        self._ends = began + _TOTAL_SHARE * time_limit if time_limit else math.inf
        # No timer can interrupt a search's setup, and an alternative's setup takes as long.
        self._seconds_to_start = time.monotonic() - began
        self._plan: Plan | None = None
        self._is_done = False

    @property
    def phase(self) -> Phase:
        if self._is_done:
            return Phase.DONE
        return Phase.ALTERNATIVES if self._search.phase is Phase.DONE else self._search.phase

    @property
    def makespan(self) -> float:
        return self._search.makespan

    @property
    def lower_bound(self) -> float:
        return self._search.lower_bound

    def plan(self) -> Plan | None:
        return self._plan or self._search.plan()

    def steps(self) -> Generator[None, None, None]:
        try:
            with closing(self._search.steps()) as steps:
                yield from steps
        except NothingFitsError as error:
            if not (isinstance(self._search, Search) and self._search.request.is_limited_by_job):
                raise
            remedy = "That memory is what the job held. To go past it, set --memory."
            raise NothingFitsError("memory", f"{error} {remedy}") from None
        self._plan = plan = self._search.plan()
        assert plan is not None
        alternatives = _alternatives(plan.request)
        for done, (request, report) in enumerate(alternatives):
            seconds = (self._ends - time.monotonic()) / (len(alternatives) - done)
            other = yield from self._quick_search(request, seconds)
            self._plan = plan = report(plan, other)
        self._is_done = True

    def _quick_search(
        self, request: PlanRequest, seconds: float
    ) -> Generator[None, None, Plan | None]:
        if seconds < 2 * self._seconds_to_start:
            return None
        now = time.monotonic()
        search = Search(request, _QUICK_WORK, deadlines=(now, now + seconds))
        try:
            with closing(search.steps()) as steps:
                yield from steps
        except NothingFitsError:  # the plan's split may have taken a long search to fit
            return None
        return search.plan()


def _alternatives(request: PlanRequest) -> list[_Alternative]:
    found = []
    if request.backwards.can_be_asked_for:
        found.append(_Alternative(replace(request, backwards=Backwards()), _with_split_gain))
    if request.is_limited_by_job:
        unlimited = replace(request, source=request.source.with_memory_limit(None))
        found.append(_Alternative(unlimited, _with_memory_gain))
    return found


def _gain(plan: Plan, other: Plan) -> float:
    if plan.gain_over_job and other.gain_over_job:
        return other.gain_over_job / plan.gain_over_job
    return other.gain / plan.gain if plan.gain else 1.0


def _with_split_gain(plan: Plan, other: Plan | None) -> Plan:
    if other is None:
        return _with_note(
            plan, f"Split backwards may be faster, and were not tried. {_HOW_TO_SPLIT}"
        )
    if (gain := _gain(plan, other)) < LEAST_GAIN or not other.schedule.splits_backwards:
        return plan
    job = plan.request.job
    proviso = ", if I and W each take half of B" if job and not job.has_halves else ""
    gains = f"Splitting backwards would make it about {gain:.2f}× as fast{proviso}."
    return _with_note(plan, f"{gains} {_HOW_TO_SPLIT}")


def _with_memory_gain(plan: Plan, other: Plan | None) -> Plan:
    if other is None:
        return _with_note(
            plan, "More memory may be faster, and was not tried: set --memory for that."
        )
    gain, holds_more = _gain(plan, other), other.peak_microbatches > plan.peak_microbatches
    if gain < LEAST_GAIN or not holds_more:
        return _with_note(plan, "A quick search found no faster plan with more memory.")
    needs = math.ceil(other.peak_microbatches * 100 - 1e-6) / 100
    gains = f"More memory would make it about {gain:.2f}× as fast."
    return _with_note(plan, f"{gains} For that, set --memory to {needs:g}.")


def _with_note(plan: Plan, note: str) -> Plan:
    return replace(plan, notes=(*plan.notes, note))
