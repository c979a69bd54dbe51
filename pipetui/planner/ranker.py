"""Working through the built-in schedules: which to rate when, and how long to search its split."""

import math
import time
from collections.abc import Iterator

from pipetui.planner import ranking
from pipetui.planner.budget import SPLIT_WORK, spend
from pipetui.planner.ranking import Candidate, PendingCandidate
from pipetui.planner.request import PlanRequest
from pipetui.planner.splits import Outcome, SplitSearch, bound_over_splits
from pipetui.planner.timing import Timer

_RANKED_IN_FULL = 300_000


class Ranker:
    """Each of its iterators yields after a small piece of work.

    `leader` is the best schedule that fits, with its split, once there is one.
    """

    def __init__(self, request: PlanRequest) -> None:
        self._request = request
        self.leader: tuple[Timer, Outcome] | None = None
        self.work_done = 0
        self._candidates: dict[tuple[str, int], Candidate] = {}
        self._unproven: dict[SplitSearch, float] = {}
        self._put_off: list[PendingCandidate] = []

    @property
    def ranked(self) -> list[Candidate]:
        return sorted(self._candidates.values(), key=lambda candidate: candidate.standing)

    @property
    def unproven_bound(self) -> float:
        """Holds for the splits of a pinned schedule that are not ruled out yet."""
        bounds = (bound for search, bound in self._unproven.items() if not search.is_proven)
        return min(bounds, default=math.inf)

    def rank(self) -> Iterator[None]:
        """Large schedules that cannot win are put off."""
        entrants = []
        for entrant in ranking.entrants(self._request):
            if isinstance(entrant, Candidate):
                self._candidates[entrant.schedule, entrant.virtual_stages] = entrant
            else:
                entrants.append(entrant)
            yield
        is_large = sum(entrant.size for entrant in entrants) > _RANKED_IN_FULL
        puts_off = is_large and not self._request.options.schedule
        if puts_off:
            entrants.sort(key=lambda entrant: entrant.glance[1])
        for entrant in entrants:
            best = self.leader[1].makespan if self.leader else math.inf
            if puts_off and (dismissal := entrant.dismissal(best)):
                self._candidates[entrant.name, entrant.virtual_stages] = dismissal
                self._put_off.append(entrant)
            else:
                yield from self._rate(entrant, hurry=puts_off)

    def rank_the_rest(self, until: float) -> Iterator[None]:
        """The ones that were put off, for the sake of a whole ranking."""
        for entrant in sorted(self._put_off, key=lambda entrant: entrant.size):
            if time.monotonic() < until:
                yield from self._rate(entrant, hurry=True)

    def finish_splits(self, until: float) -> Iterator[None]:
        """With the schedule pinned, the time goes into proving its split the best."""
        searches = list(self._unproven)
        while searches and time.monotonic() < until:
            search = searches.pop(0)
            if (yield from spend(search.steps, SPLIT_WORK)) >= SPLIT_WORK:
                searches.append(search)
            self._record(search)
            yield
        if self.leader is None:
            raise ranking.refusal(self._request, self.ranked)

    def _rate(self, entrant: PendingCandidate, *, hurry: bool) -> Iterator[None]:
        request = self._request
        search, work = SplitSearch(request, entrant.timer()), 0
        if request.options.schedule:
            work = yield from spend(search.steps, 20 * SPLIT_WORK)
            if not search.is_proven:
                self._unproven[search] = bound_over_splits(request, entrant.placement)
        elif not hurry:
            work = yield from spend(search.steps, SPLIT_WORK)
        self.work_done += entrant.size + work // 3
        self._record(search)
        yield

    def _record(self, search: SplitSearch) -> None:
        candidate = ranking.rate(self._request, search)
        self._candidates[candidate.schedule, candidate.virtual_stages] = candidate
        if not candidate.reason and candidate is self.ranked[0]:
            self.leader = search.timer, search.best
