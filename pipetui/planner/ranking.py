"""The built-in schedules, each with its step time or the reason why it is ruled out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from pipetui.errors import InputError
from pipetui.planner.orders.bounds import lower_bound
from pipetui.planner.orders.problem import shape_of
from pipetui.planner.request import Placement, PlanRequest
from pipetui.planner.splits import SplitSearch, balanced, unit_work
from pipetui.planner.timing import Timer
from pipetui.planner.workload import Split
from pipetui.schedules import catalog
from pipetui.schedules.actions import BACKWARD, WEIGHT, parts
from pipetui.schedules.registry import ScheduleType, Shape
from pipetui.schedules.schedule import held_counts
from pipetui.text import number, seconds


@dataclass(frozen=True)
class Candidate:
    """One that is over the memory limit still has its figures."""

    schedule: str
    virtual_stages: int
    reason: str = ""
    placement: Placement = ()
    makespan: float | None = None
    peak_microbatches: float | None = None
    peak_bytes: int | None = None
    split: Split | None = None

    @property
    def title(self) -> str:
        built_in = catalog.SCHEDULE_TYPES.get(self.schedule)
        varies = built_in is not None and built_in.any_virtual_stages
        return catalog.title_of(self.schedule) + (f" v={self.virtual_stages}" if varies else "")

    @property
    def standing(self) -> tuple[bool, bool, float, int, float]:
        """Sorts the best first. Of equals, the one with fewer stages and then less memory wins."""
        time = float(f"{self.makespan or 0:.12g}")
        peak = self.peak_microbatches or 0
        return bool(self.reason), self.makespan is None, time, self.virtual_stages, peak

    def report(self) -> dict[str, object]:
        return {
            "schedule": self.schedule,
            "virtual_stages": self.virtual_stages,
            "placement": shape_of(self.placement) if self.placement else None,
            "makespan": self.makespan,
            "peak_microbatches": self.peak_microbatches,
            "peak_activation_bytes": self.peak_bytes,
            "split": self.split,
            "feasible": not self.reason,
            "reason": self.reason or None,
        }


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

    def timer(self) -> Timer:
        schedule = self.request.file or catalog.build(self.name, *self._shape)
        return Timer(schedule, self.placement, self.request.microbatches)

    @property
    def _shape(self) -> Shape:
        return Shape(self.request.processes, self.request.microbatches, self.virtual_stages)

    @cached_property
    def glance(self) -> tuple[float, float]:
        """The least memory and step time that a built-in can have, judged by its first rank."""
        request, stages = self.request, len(self.placement)
        row = catalog.SCHEDULE_TYPES[self.name].generate(0, self._shape)
        kinds = [action.kind for slot in row for action in parts(slot)]
        split = request.options.split
        if request.searches_split:
            split = balanced(unit_work(request.workload), stages)
        problem = request.problem(self.placement, split)
        costs = problem.costs
        if WEIGHT not in kinds:
            whole = tuple(costs.by_stage(request.processes, stages)[BACKWARD])
            costs = replace(costs, backward_input=whole, backward_weight=0.0, backward=whole)
        unlimited = replace(problem, costs=costs, capacity=sum(problem.sizes) * len(kinds))
        return max(held_counts(kinds)) * request.processes / stages, lower_bound(unlimited)

    def dismissal(self, best: float) -> Candidate | None:
        """Rules it out unbuilt, if a glance shows that it does not fit or cannot beat `best`."""
        request, (peak, bound) = self.request, self.glance
        limit = request.options.memory
        if isinstance(limit, float | int) and peak > limit + 1e-9:
            reason = f"over the limit: holds {request.describe_memory(peak)} or more"
        elif bound > best:
            time = seconds(bound) if request.workload.costs.in_seconds else number(bound)
            reason = f"too slow: takes {time} or more, so it was not simulated"
        else:
            return None
        return Candidate(self.name, self.virtual_stages, reason, self.placement)


def entrants(request: PlanRequest) -> Iterator[Candidate | PendingCandidate]:
    """Each schedule to rank, or why it cannot take part."""
    processes, microbatches = request.processes, request.microbatches

    def admit(name: str, virtual_stages: int, placement: Placement) -> Candidate | PendingCandidate:
        if why_excluded := request.why_excluded(placement):
            return Candidate(name, virtual_stages, why_excluded)
        return PendingCandidate(request, name, virtual_stages, placement)

    if file := request.file:
        yield admit(file.name, file.virtual_stages, file.placement)
        return
    for built_in in catalog.SCHEDULE_TYPES.values():
        if request.options.schedule not in (None, built_in.name):
            continue
        for v in (
            request.virtual_stages if built_in.any_virtual_stages else [built_in.virtual_stages]
        ):
            if built_in.rule and not built_in.rule.holds(processes, microbatches):
                yield Candidate(built_in.name, v, f"needs {built_in.rule.wording}")
            else:
                yield admit(
                    built_in.name, v, _placement(built_in, Shape(processes, microbatches, v))
                )


def _placement(built_in: ScheduleType, shape: Shape) -> Placement:
    """Read off the same schedule with few microbatches, which is cheaper."""
    processes, microbatches, _ = shape
    counts = (1, min(microbatches, 2 * processes), microbatches)
    count = next(m for m in counts if not built_in.rule or built_in.rule.holds(processes, m))
    few = shape._replace(microbatches=count)
    ranks = {}
    for rank in range(shape.processes):
        found: set[int] = set()
        for slot in built_in.generate(rank, few):
            found.update(action.stage for action in parts(slot))
            if len(found) == shape.virtual_stages:
                break
        ranks.update(dict.fromkeys(found, rank))
    return tuple(ranks[stage] for stage in sorted(ranks))


def rate(request: PlanRequest, search: SplitSearch) -> Candidate:
    """A schedule's figures with the best split found so far."""
    timer, best = search.timer, search.best
    placement, workload = timer.placement, request.workload
    peak = timer.peak_count * request.processes / len(placement)
    peak_bytes = timer.peak(workload.bytes_for(best.split)) if workload.has_bytes else None
    reason = ""
    if best.excess:
        held = request.describe_memory(peak_bytes or 0 if request.counts_bytes else peak)
        reason = f"over the limit: holds {held}"
    virtual_stages = max(map(placement.count, range(request.processes)))
    return Candidate(
        timer.schedule.name,
        virtual_stages,
        reason,
        placement,
        best.makespan,
        peak,
        peak_bytes,
        best.split,
    )


def refusal(request: PlanRequest, candidates: list[Candidate]) -> InputError:
    """Why a pinned schedule cannot be had."""
    peaks = [
        (c.peak_bytes or 0) if request.counts_bytes else c.peak_microbatches
        for c in candidates
        if c.peak_microbatches is not None
    ]
    title = catalog.title_of(candidates[0].schedule)
    if not peaks:
        return InputError(f"The pinned schedule is ruled out: {title} {candidates[0].reason}.")
    least = request.describe_memory(min(peaks))
    return InputError(f"{title} does not fit in that memory: the least that works is {least}.")
