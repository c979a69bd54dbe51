"""The best few setups for some GPUs, each under its best built-in schedule.

There are too many to simulate. This is a best-first search: each setup waits in a heap under a
bound on its step time. At the top of the heap, it gets a tighter bound or, at last, a simulation.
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

# The next step for a setup in the heap: a tighter bound, or a simulation.
Refinement = Callable[[], None]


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
        self._heap: list[tuple[float, int, Settings, Refinement]] = []
        self._order = count()
        self._best: dict[tuple[int, int], tuple[float, Found]] = {}
        self._build = lru_cache(maxsize=16)(catalog.build)
        self._refusal: InputError | None = None
        self._has_candidates = False
        # Whether the fastest setup is settled, and only the runners-up may still change.
        self.is_decided = False

    @property
    def found(self) -> list[Found]:
        ranked = sorted(self._best.values(), key=lambda pair: pair[0])
        return [found for _, found in ranked[: self._wanted]]

    def steps(self) -> Iterator[None]:
        """Raises InputError if the pins allow no schedule at all."""
        usual, many_microbatches, last_resort = self._request.tiers
        yield from self._queue_setups(usual)
        yield from self._refine_below(self._fastest_time)
        runners_up, self._heap = self._heap, []
        yield from self._queue_setups(many_microbatches)
        ceiling = _CLEARLY_FASTER * self._fastest_time()
        yield from self._refine_below(lambda: min(ceiling, self._fastest_time()))
        if not self._best:
            yield from self._queue_setups(last_resort)
            yield from self._refine_below(self._last_place_time)
        if self._refusal and not self._has_candidates:
            raise self._refusal
        first = self.found[:1]
        yield from self._improve(first)
        self._heap, self.is_decided = runners_up, True
        yield from self._refine_below(self._last_place_time)
        improved = [_family(each.request.settings) for each in first]
        yield from self._improve(
            x for x in self.found if _family(x.request.settings) not in improved
        )

    def _queue_setups(self, setups: Iterable[Settings]) -> Iterator[None]:
        for settings in setups:
            for source in self._request.variants_of(settings):
                costs = source.costs()
                bound = setup_bound(source.settings, costs)
                self._queue(bound, settings, partial(self._queue_schedules, source, costs))
            yield

    def _refine_below(self, ceiling: Callable[[], float]) -> Iterator[None]:
        """Refines every setup whose bound is below the ceiling."""
        while self._heap and self._heap[0][0] < ceiling():
            bound, _, settings, refine = heapq.heappop(self._heap)
            if bound < self._time_to_matter(settings):
                refine()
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

    def _queue(self, bound: float, settings: Settings, refine: Refinement) -> None:
        if bound < math.inf:
            heapq.heappush(self._heap, (bound, next(self._order), settings, refine))

    def _family_best_time(self, settings: Settings) -> float:
        seconds, _ = self._best.get(_family(settings), (math.inf, None))
        return seconds

    def _time_to_matter(self, settings: Settings) -> float:
        """The time under which a setup matters: as the fastest, or as a clearly better second."""
        to_beat = min(self._family_best_time(settings), self._last_place_time())
        return max(self._fastest_time(), _CLEARLY_FASTER * to_beat)

    def _fastest_time(self) -> float:
        return min((seconds for seconds, _ in self._best.values()), default=math.inf)

    def _last_place_time(self) -> float:
        times = sorted(seconds for seconds, _ in self._best.values())
        return times[self._wanted - 1] if len(times) >= self._wanted else math.inf

    def _queue_schedules(self, source: GpuSource, costs: UnitCosts) -> None:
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
            further = partial(self._queue_further_savings, setup, each)
            climb = partial(self._queue_savings, setup, each, setup.first_ladder, further)
            self._queue(setup.ignoring_memory(each), source.settings, climb)

    def _queue_savings(
        self,
        setup: CandidateSetup,
        pending: PendingCandidate,
        ladder: Ladder,
        after_ladder: Refinement | None = None,
    ) -> None:
        """Queues the ladder's savings in turn, up to the first whose bound memory does not limit.

        If that saving proves short of memory after all, `save_more` queues the rest of the ladder.
        `after_ladder` is called once no saving is left.
        """
        for place, saving in enumerate(ladder):
            if not (bound := setup.by_layer_count(pending, saving)):
                continue
            rest = partial(self._queue_savings, setup, pending, ladder[place + 1 :], after_ladder)
            save_more = None if bound.is_memory_limited else rest
            refine = partial(self._queue_simulation, setup, pending, saving, save_more)
            self._queue(bound.seconds, setup.settings, refine)
            if save_more:
                return
        if after_ladder:
            after_ladder()

    def _queue_further_savings(self, setup: CandidateSetup, pending: PendingCandidate) -> None:
        for ladder in setup.further_ladders(pending):
            # Trying the top first saves climbing a ladder that leads nowhere.
            top = setup.by_layer_count(pending, ladder[-1]) if ladder else None
            if top and top.seconds < math.inf:
                self._queue_savings(setup, pending, ladder)

    def _queue_simulation(
        self,
        setup: CandidateSetup,
        plain: PendingCandidate,
        saving: Saving,
        save_more: Refinement | None,
    ) -> None:
        pending = setup.with_saving(plain, saving)
        bound = (
            setup.by_split(pending, saving) if pending else Bound(math.inf, is_memory_limited=True)
        )
        if save_more and bound.is_memory_limited:
            save_more()
            save_more = None
        if pending:
            self._queue(bound.seconds, setup.settings, partial(self._simulate, pending, save_more))

    def _simulate(self, pending: PendingCandidate, save_more: Refinement | None = None) -> None:
        request = pending.request
        schedule = request.file or self._build(pending.name, *pending.shape)
        rival = self._time_to_matter(request.settings)
        found = Found(request, SplitSearch(request, schedule, rival=rival))
        if not found.search.best.excess and found.seconds < self._family_best_time(
            request.settings
        ):
            self._best[_family(request.settings)] = found.seconds, found
        if save_more and found.search.was_short_of_memory:
            save_more()


def _family(settings: Settings) -> tuple[int, int]:
    return settings.processes, settings.tensor_parallel


def _with_other_groups(found: Found) -> Iterator[PendingCandidate]:
    """The smallest group needs the least memory, and a larger one absorbs uneven stages."""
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
