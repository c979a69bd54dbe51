"""The best few setups for some GPUs, each under its best built-in schedule.

There are too many to simulate. They wait in a heap, under a time that they are not expected to
beat, and are looked at more closely as they come to its top.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import count

from pipetui.base.errors import InputError
from pipetui.costs.units import UnitCosts
from pipetui.jobs.prediction import predict
from pipetui.planner.budget import SPLIT_WORK, spend
from pipetui.planner.candidates import Candidate, PendingCandidate, list_candidates, ruled_out
from pipetui.planner.export import with_order
from pipetui.planner.parallelism.bounds import Bound, setup_bound
from pipetui.planner.parallelism.candidate_setup import CandidateSetup
from pipetui.planner.parallelism.request import ParallelismRequest
from pipetui.planner.parallelism.savings import Ladder, Saving
from pipetui.planner.rated_setup import RatedSetup
from pipetui.planner.request import PlanRequest
from pipetui.planner.splits import SplitSearch
from pipetui.schedules import catalog
from pipetui.schedules.groups import is_valid_group, round_size
from pipetui.settings.model import Settings
from pipetui.sources.gpu import GpuSource

BEST_FEW = 5
# A setup that is slow to simulate, or that cannot come first, must promise to take at most this
# share of its rival's time.
_CLEARLY_FASTER = 0.97

# A closer look at a setup.
Look = Callable[[], None]


@dataclass(frozen=True, eq=False)
class Found:
    """A setup that fits. `search` has its split, in the request's whole layers."""

    request: PlanRequest
    search: SplitSearch

    @property
    def seconds(self) -> float:
        """The most that a step takes: ranks may start their optimizers early."""
        _, makespan, _, split = self.search.best
        cut = self.request.costs.cut(split)
        schedule = self.search.schedule
        return makespan + max(cut.optimizer_time(schedule, r) for r in range(schedule.processes))

    @cached_property
    def rated(self) -> RatedSetup:
        schedule, split = self.search.schedule, self.request.in_units(self.search.best.split)
        settings = replace(with_order(self.request, schedule, split), schedule=schedule.name)
        return RatedSetup.of(settings, predict(settings, schedule))


class SetupSearch:
    """Keeps the best setup for each P and TP, so that the few differ in more than a detail."""

    def __init__(self, request: ParallelismRequest, wanted: int = BEST_FEW) -> None:
        self._request, self._wanted = request, wanted
        self._heap: list[tuple[float, int, Settings, Look]] = []
        self._order = count()
        self._best: dict[tuple[int, int], tuple[float, Found]] = {}
        self._build = lru_cache(maxsize=16)(catalog.build)
        self._refusal: InputError | None = None
        self._has_candidates = False
        # Whether the first is settled, and only the others may still change.
        self.is_decided = False

    @property
    def found(self) -> list[Found]:
        ranked = sorted(self._best.values(), key=lambda pair: pair[0])
        return [found for _, found in ranked[: self._wanted]]

    def steps(self) -> Iterator[None]:
        """Raises InputError if the pins allow no schedule at all."""
        usual, many_microbatches, last_resort = self._request.tiers
        yield from self._enter(usual)
        yield from self._look(self._fastest)
        runners_up, self._heap = self._heap, []
        yield from self._enter(many_microbatches)
        ceiling = _CLEARLY_FASTER * self._fastest()
        yield from self._look(lambda: min(ceiling, self._fastest()))
        if not self._best:
            yield from self._enter(last_resort)
            yield from self._look(self._to_beat)
        if self._refusal and not self._has_candidates:
            raise self._refusal
        yield from self._improve(first := self.found[:1])
        self._heap, self.is_decided = runners_up, True
        yield from self._look(self._to_beat)
        improved = [_family(each.request.settings) for each in first]
        yield from self._improve(
            x for x in self.found if _family(x.request.settings) not in improved
        )

    def _enter(self, setups: Iterable[Settings]) -> Iterator[None]:
        for settings in setups:
            for source in self._request.variants_of(settings):
                costs = source.costs()
                bound = setup_bound(source.settings, costs)
                self._offer(bound, settings, partial(self._list_schedules, source, costs))
            yield

    def _look(self, ceiling: Callable[[], float]) -> Iterator[None]:
        """At all that may take less time than the ceiling."""
        while self._heap and self._heap[0][0] < ceiling():
            bound, _, settings, look = heapq.heappop(self._heap)
            if bound < self._rival_of(settings):
                look()
                yield

    def _improve(self, chosen: Iterable[Found]) -> Iterator[None]:
        """Seeks better groups, and then a better split."""
        for found in chosen:
            for pending in _with_other_groups(found):
                self._simulate(pending)
                yield
            _, best = self._best[family := _family(found.request.settings)]
            yield from spend(best.search.steps, SPLIT_WORK)
            self._best[family] = best.seconds, best

    def _offer(self, bound: float, settings: Settings, look: Look) -> None:
        if bound < math.inf:
            heapq.heappush(self._heap, (bound, next(self._order), settings, look))

    def _best_of(self, settings: Settings) -> float:
        return self._best.get(_family(settings), (math.inf,))[0]

    def _rival_of(self, settings: Settings) -> float:
        """The time under which a setup matters: as the fastest, or as a clearly better second."""
        to_beat = min(self._best_of(settings), self._to_beat())
        return max(self._fastest(), _CLEARLY_FASTER * to_beat)

    def _fastest(self) -> float:
        return min((seconds for seconds, _ in self._best.values()), default=math.inf)

    def _to_beat(self) -> float:
        times = sorted(seconds for seconds, _ in self._best.values())
        return times[self._wanted - 1] if len(times) >= self._wanted else math.inf

    def _list_schedules(self, source: GpuSource, costs: UnitCosts) -> None:
        try:
            setup = CandidateSetup(self._request, source, costs)
        except InputError as error:
            self._refusal = self._refusal or error
            return
        candidates = setup.candidates()
        if refused := [each for each in candidates if isinstance(each, Candidate)]:
            self._refusal = self._refusal or ruled_out(setup.plain, refused)
        for each in (each for each in candidates if isinstance(each, PendingCandidate)):
            self._has_candidates = True
            further = partial(self._climb_further, setup, each)
            climb = partial(self._climb, setup, each, setup.first_ladder, further)
            self._offer(setup.unlimited(each), source.settings, climb)

    def _climb(
        self,
        setup: CandidateSetup,
        pending: PendingCandidate,
        ladder: Ladder,
        past_top: Look | None = None,
    ) -> None:
        """Offers each saving that seems to fit, up to the first that memory does not hold back.

        Should that one prove short of memory after all, the climb goes on. `past_top` comes last.
        """
        for place, saving in enumerate(ladder):
            if not (bound := setup.by_count(pending, saving)):
                continue
            rest = partial(self._climb, setup, pending, ladder[place + 1 :], past_top)
            save_more = None if bound.is_held_back else rest
            cut = partial(self._cut, setup, pending, saving, save_more)
            self._offer(bound.seconds, setup.settings, cut)
            if save_more:
                return
        if past_top:
            past_top()

    def _climb_further(self, setup: CandidateSetup, pending: PendingCandidate) -> None:
        for ladder in setup.further_ladders(pending):
            # Trying the top first saves climbing a ladder that leads nowhere.
            top = setup.by_count(pending, ladder[-1]) if ladder else None
            if top and top.seconds < math.inf:
                self._climb(setup, pending, ladder)

    def _cut(
        self, setup: CandidateSetup, plain: PendingCandidate, saving: Saving, save_more: Look | None
    ) -> None:
        pending = setup.under(plain, saving)
        bound = setup.by_split(pending, saving) if pending else Bound(math.inf, True)
        if save_more and bound.is_held_back:
            save_more()
            save_more = None
        if pending:
            self._offer(bound.seconds, setup.settings, partial(self._simulate, pending, save_more))

    def _simulate(self, pending: PendingCandidate, save_more: Look | None = None) -> None:
        request = pending.request
        schedule = request.file or self._build(pending.name, *pending.shape)
        rival = self._rival_of(request.settings)
        found = Found(request, SplitSearch(request, schedule, rival=rival))
        if not found.search.best.excess and found.seconds < self._best_of(request.settings):
            self._best[_family(request.settings)] = found.seconds, found
        if save_more and found.search.was_short_of_memory:
            save_more()


def _family(settings: Settings) -> tuple[int, int]:
    return settings.processes, settings.tensor_parallel


def _with_other_groups(found: Found) -> Iterator[PendingCandidate]:
    """The least group holds least, and a larger one rides out uneven stages."""
    request, schedule = found.request, found.search.schedule
    built_in, processes = catalog.SCHEDULE_TYPES.get(schedule.name), schedule.processes
    if request.options.group_size or not (built_in and built_in.has_groups):
        return
    own = request.group_size or round_size(processes, schedule.microbatches)
    for least in processes, processes * 3 // 2, 2 * processes:
        sizes = range(least, schedule.microbatches + 1)
        size = next((n for n in sizes if is_valid_group(processes, schedule.microbatches, n)), own)
        if size != own:
            others = list_candidates(
                request.with_group(size), [schedule.name], [schedule.virtual_stages]
            )
            yield from (each for each in others if isinstance(each, PendingCandidate))
