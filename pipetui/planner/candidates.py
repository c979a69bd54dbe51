"""The built-in schedules, each with its step time or the reason why it is ruled out."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from pipetui.base.errors import InputError
from pipetui.base.text import byte_size, number, seconds
from pipetui.costs.memory import fullest_rank_bytes, peak_activations
from pipetui.costs.stages import Split, StageCosts
from pipetui.estimates.estimate import Fit, fit_of
from pipetui.planner.cuts import balanced
from pipetui.planner.loads import unit_work
from pipetui.planner.orders.bounds import lower_bound
from pipetui.planner.orders.problem import PLAN_NAME
from pipetui.planner.request import PlanRequest
from pipetui.planner.splits import SplitSearch
from pipetui.schedules import catalog
from pipetui.schedules.actions import WEIGHT, held_after
from pipetui.schedules.placement import TWO_WAY, Placement, place, shape_of
from pipetui.schedules.registry import ScheduleType, Shape
from pipetui.schedules.schedule import Schedule
from pipetui.settings.plan_options import ByteLimit

# GPipe is not among them, as it should never win a tie by holding every microbatch.
_BEST_KNOWN = ("1f1b", "interleaved", "zb-h1", "zbv", "zb-h2", "interleaved-zb", "dualpipev")


def title_at(name: str, virtual_stages: int) -> str:
    """With v, where the schedule has a choice of it."""
    if name == PLAN_NAME:
        return f"Searched order v={virtual_stages}"
    built_in = catalog.SCHEDULE_TYPES.get(name)
    title = catalog.title_of(name)
    return f"{title} v={virtual_stages}" if built_in and built_in.any_virtual_stages else title


@dataclass(frozen=True)
class Candidate:
    """A schedule in the ranking. One that is over the memory limit still has its figures."""

    schedule: str
    virtual_stages: int
    reason: str = ""
    placement: Placement = ()
    makespan: float | None = None
    peak_microbatches: float | None = None
    peak_bytes: int | None = None
    split: Split | None = None
    # For a schedule over the limit, its peak memory in the limit's unit.
    needs: float | None = None
    is_two_way: bool = False
    # With uneven microbatches, the order that these figures are for.
    microbatch_order: tuple[int, ...] = ()

    @property
    def title(self) -> str:
        return title_at(self.schedule, self.virtual_stages)

    @property
    def sort_key(self) -> tuple[bool, bool, float, bool, int, int, float]:
        """Sorts the best first. Of equals: one-way, fewer stages, better known, less memory."""
        time = float(f"{self.makespan or 0:.12g}")
        peak = self.peak_microbatches or 0
        return (
            bool(self.reason),
            self.makespan is None,
            time,
            self.is_two_way,
            self.virtual_stages,
            _BEST_KNOWN.index(self.schedule) if self.schedule in _BEST_KNOWN else len(_BEST_KNOWN),
            peak,
        )

    def report(self) -> dict[str, object]:
        shape = shape_of(self.placement) if self.placement else None
        return {
            "schedule": self.schedule,
            "virtual_stages": self.virtual_stages,
            "placement": TWO_WAY if self.is_two_way else shape,
            "makespan": self.makespan,
            "peak_microbatches": self.peak_microbatches,
            "peak_activation_bytes": self.peak_bytes,
            "split": self.split,
            "feasible": not self.reason,
            "reason": self.reason or None,
        }


class QuickBounds(NamedTuple):
    memory: float
    makespan: float


@dataclass(frozen=True, eq=False)
class PendingCandidate:
    """A schedule that can take part. It is built only when its turn comes, as it may be large."""

    request: PlanRequest
    name: str
    virtual_stages: int
    placement: Placement

    @property
    def size(self) -> int:
        return 3 * len(self.placement) * self.request.microbatches

    @property
    def _kind(self) -> Schedule | ScheduleType:
        return self.request.file or catalog.SCHEDULE_TYPES[self.name]

    @property
    def shape(self) -> Shape:
        return self.request.shape_for(catalog.SCHEDULE_TYPES[self.name], self.virtual_stages)

    @property
    def is_two_way(self) -> bool:
        return self._kind.is_two_way

    @property
    def least_share(self) -> float:
        return self.request.costs.least_share(self._kind.has_pairs)

    @property
    def discount(self) -> float:
        """Scales a bound for one-way orders without pairs into a bound for this schedule."""
        return self.least_share / 2 if self.is_two_way else self.least_share

    def left_out(self, reason: str) -> Candidate:
        return Candidate(
            self.name, self.virtual_stages, reason, self.placement, is_two_way=self.is_two_way
        )

    @cached_property
    def quick_bounds(self) -> QuickBounds:
        """The least memory and step time that a built-in can have, judged by its fullest rank."""
        request, stages = self.request, len(self.placement)
        built_in = catalog.SCHEDULE_TYPES[self.name]
        row = built_in.quick_row(built_in.fullest_rank % request.processes, self.shape)
        split = request.options.split
        if request.searches_split:
            split = balanced(unit_work(request.unit_costs), stages)
        problem = request.problem(self.placement, split)
        costs = problem.costs
        memory = request.memory_limit(self.placement, costs, self.is_two_way)
        if all(action.kind != WEIGHT for action in row):
            costs = costs.with_whole_backwards(request.processes, stages)
        if request.searches_split:
            smallest = round(min(unit.footprint.activations for unit in request.units))
            peak = memory.in_limit_unit(smallest * max(held_after(row)))
        else:
            peak = memory.in_limit_unit(max(held_after(row, memory.sizes)))
        everything = (sum(problem.sizes) * len(row),) * request.processes
        unlimited = replace(problem, costs=costs, capacities=everything)
        return QuickBounds(peak, lower_bound(unlimited) * self.discount)

    def prune(self, best: float) -> Candidate | None:
        """Rules it out unbuilt, if its bounds show that it does not fit or cannot beat `best`."""
        request, (peak, bound) = self.request, self.quick_bounds
        limit = request.options.memory
        most = limit.bytes if isinstance(limit, ByteLimit) else limit
        if self.is_two_way and request.why_not_two_way:
            reason = request.why_not_two_way
        elif most is not None and peak > most + 1e-9:
            reason = f"over the limit: holds {request.describe_memory(peak)} or more"
        elif bound > best:
            time = seconds(bound) if request.costs.in_seconds else number(bound)
            reason = f"too slow: takes {time} or more, so it was not simulated"
        else:
            return None
        return self.left_out(reason)


def list_candidates(
    request: PlanRequest,
    names: Collection[str] = catalog.SCHEDULE_TYPES,
    virtual_stages: Collection[int] = (),
) -> Iterator[Candidate | PendingCandidate]:
    """Each of these schedules to rank, or why it cannot take part. By default, at every v."""

    def admit(name: str, v: int, placement: Placement, reason: str) -> Candidate | PendingCandidate:
        pending = PendingCandidate(request, name, v, placement)
        reason = reason or request.why_excluded(placement, pending.is_two_way)
        return Candidate(name, v, reason) if reason else pending

    def why_not_split(kind: Schedule | ScheduleType) -> str:
        return request.backwards.no_split_reason if kind.splits_backwards else ""

    def why_not_two_way(kind: Schedule | ScheduleType) -> str:
        return framework.why_not_two_way if kind.is_two_way else ""

    framework, source, pinned = request.framework, request.source, request.options.schedule
    if file := request.file:
        reason = (
            why_not_split(file) or framework.why_not_file(file, source) or why_not_two_way(file)
        )
        yield admit(file.name, file.virtual_stages, file.placement, reason)
        return
    for name, built_in in catalog.SCHEDULE_TYPES.items():
        if pinned not in (None, name) or name not in names:
            continue
        choices = virtual_stages or request.virtual_stages
        for v in choices if built_in.any_virtual_stages else [built_in.virtual_stages]:
            shape = request.shape_for(built_in, v)
            refusal = framework.why_not_built_in(built_in, shape, source, bool(pinned))
            refusal = refusal or why_not_two_way(built_in)
            if request.needs_pairs and not built_in.has_pairs:
                refusal = refusal or "has no pairs, and overlap_expert_parallel is pinned on"
            if not refusal and (unmet := built_in.unmet_rule(shape)):
                yield Candidate(name, v, f"needs {unmet}")
            else:
                reason = why_not_split(built_in) or refusal
                yield admit(name, v, place(built_in.placement, request.processes, v), reason)


def ruled_out(request: PlanRequest, candidates: Collection[Candidate]) -> InputError:
    """The error when every candidate is ruled out. It cites the plainest at an allowed v."""

    def oddness(each: Candidate) -> tuple[bool, bool]:
        is_plain = each.schedule in ("1f1b", "interleaved")
        return each.virtual_stages not in request.virtual_stages, not is_plain

    candidate = min(candidates, key=oddness)
    title = catalog.title_of(candidate.schedule)
    if not request.options.schedule:
        return InputError(f"The pins rule out every schedule: {title} {candidate.reason}.")
    return InputError(f"The pinned schedule is ruled out: {title} {candidate.reason}.")


def rate(request: PlanRequest, search: SplitSearch) -> Candidate:
    """A schedule's figures with the best split found so far."""
    schedule, (excess, makespan, _, split) = search.schedule, search.best
    cut, needs = request.costs.cut(split), None
    if excess:
        memory = request.memory_limit(schedule.placement, cut, schedule.is_two_way)
        needs = memory.in_limit_unit(max(schedule.peaks(memory.sizes, memory.growth)))
    return rated(request, schedule, split, cut, makespan, needs)


def rated(
    request: PlanRequest,
    schedule: Schedule,
    split: Split | None,
    cut: StageCosts,
    makespan: float,
    needs: float | None,
) -> Candidate:
    """A schedule's figures at these costs. `needs` is None unless it is over the limit."""
    peak, is_two_way = max(schedule.peak_microbatches(cut.activations)), schedule.is_two_way
    peak_bytes = max(peak_activations(schedule, cut)) if cut.has_bytes else None
    reason = f"over the limit: holds {request.describe_memory(needs)}" if needs else ""
    if needs is not None and (setup := request.source.setup):
        fullest = fullest_rank_bytes(schedule, cut)
        if (fit := fit_of(fullest, setup)) is not Fit.FITS:
            verdict = "tight" if fit is Fit.TIGHT else "does not fit"
            reason = f"{verdict}: needs {byte_size(fullest)}"
    if is_two_way and not reason:
        reason = request.why_not_two_way
    return Candidate(
        schedule.name,
        schedule.virtual_stages,
        reason,
        schedule.placement,
        makespan=makespan,
        peak_microbatches=peak,
        peak_bytes=peak_bytes,
        split=split,
        needs=needs,
        is_two_way=is_two_way,
    )
