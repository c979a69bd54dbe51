"""The built-in schedules, each with its step time or the reason why it is ruled out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from pipetui.errors import InputError
from pipetui.planner.bounds import lower_bound
from pipetui.planner.problem import shape_of
from pipetui.planner.question import Placement, Question
from pipetui.planner.splitting import SplitSearch, balanced, unit_work
from pipetui.planner.timing import Timer
from pipetui.planner.workload import Split
from pipetui.schedules import catalog
from pipetui.schedules.actions import BACKWARD, WEIGHT, parts
from pipetui.schedules.registry import Family, Shape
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
        family = catalog.FAMILIES.get(self.schedule)
        varies = family is not None and family.any_virtual_stages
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
class Entrant:
    """A schedule that can take part. It is built only when its turn comes, as it may be large."""

    question: Question
    name: str
    virtual_stages: int
    placement: Placement

    @property
    def size(self) -> int:
        return 3 * len(self.placement) * self.question.microbatches

    def timer(self) -> Timer:
        schedule = self.question.file or catalog.build(self.name, *self._shape)
        return Timer(schedule, self.placement, self.question.microbatches)

    @property
    def _shape(self) -> Shape:
        return Shape(self.question.processes, self.question.microbatches, self.virtual_stages)

    @cached_property
    def glance(self) -> tuple[float, float]:
        """The least memory and step time that a built-in can have, judged by its first rank."""
        question, stages = self.question, len(self.placement)
        row = catalog.FAMILIES[self.name].generate(0, self._shape)
        kinds = [action.kind for slot in row for action in parts(slot)]
        split = question.options.split
        if question.searches_split:
            split = balanced(unit_work(question.workload), stages)
        problem = question.problem(self.placement, split)
        costs = problem.costs
        if WEIGHT not in kinds:
            whole = tuple(costs.by_stage(question.processes, stages)[BACKWARD])
            costs = replace(costs, backward_input=whole, backward_weight=0.0, backward=whole)
        unlimited = replace(problem, costs=costs, capacity=sum(problem.sizes) * len(kinds))
        return max(held_counts(kinds)) * question.processes / stages, lower_bound(unlimited)

    def dismissal(self, best: float) -> Candidate | None:
        """Rules it out unbuilt, if a glance shows that it does not fit or cannot beat `best`."""
        question, (peak, bound) = self.question, self.glance
        limit = question.options.memory
        if isinstance(limit, float | int) and peak > limit + 1e-9:
            reason = f"over the limit: holds {question.describe_memory(peak)} or more"
        elif bound > best:
            time = seconds(bound) if question.workload.costs.in_seconds else number(bound)
            reason = f"too slow: takes {time} or more, so it was not simulated"
        else:
            return None
        return Candidate(self.name, self.virtual_stages, reason, self.placement)


def entrants(question: Question) -> Iterator[Candidate | Entrant]:
    """Each schedule to rank, or why it cannot take part."""
    processes, microbatches = question.processes, question.microbatches

    def admit(name: str, virtual_stages: int, placement: Placement) -> Candidate | Entrant:
        if objection := question.objection(placement):
            return Candidate(name, virtual_stages, objection)
        return Entrant(question, name, virtual_stages, placement)

    if file := question.file:
        yield admit(file.name, file.virtual_stages, file.placement)
        return
    for family in catalog.FAMILIES.values():
        if question.options.schedule not in (None, family.name):
            continue
        for v in question.virtual_stages if family.any_virtual_stages else [family.virtual_stages]:
            if family.rule and not family.rule.holds(processes, microbatches):
                yield Candidate(family.name, v, f"needs {family.rule.wording}")
            else:
                yield admit(family.name, v, _placement(family, Shape(processes, microbatches, v)))


def _placement(family: Family, shape: Shape) -> Placement:
    """Read off the same schedule with few microbatches, which is cheaper."""
    processes, microbatches, _ = shape
    counts = (1, min(microbatches, 2 * processes), microbatches)
    count = next(m for m in counts if not family.rule or family.rule.holds(processes, m))
    few = shape._replace(microbatches=count)
    ranks = {}
    for rank in range(shape.processes):
        found: set[int] = set()
        for slot in family.generate(rank, few):
            found.update(action.stage for action in parts(slot))
            if len(found) == shape.virtual_stages:
                break
        ranks.update(dict.fromkeys(found, rank))
    return tuple(ranks[stage] for stage in sorted(ranks))


def rate(question: Question, search: SplitSearch) -> Candidate:
    """A schedule's figures with the best split found so far."""
    timer, best = search.timer, search.best
    placement, workload = timer.placement, question.workload
    peak = timer.peak_count * question.processes / len(placement)
    peak_bytes = timer.peak(workload.bytes_for(best.split)) if workload.has_bytes else None
    reason = ""
    if best.excess:
        held = question.describe_memory(peak_bytes or 0 if question.counts_bytes else peak)
        reason = f"over the limit: holds {held}"
    virtual_stages = max(map(placement.count, range(question.processes)))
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


def refusal(question: Question, candidates: list[Candidate]) -> InputError:
    """Why a pinned schedule cannot be had."""
    peaks = [
        (c.peak_bytes or 0) if question.counts_bytes else c.peak_microbatches
        for c in candidates
        if c.peak_microbatches is not None
    ]
    title = catalog.title_of(candidates[0].schedule)
    if not peaks:
        return InputError(f"The pinned schedule is ruled out: {title} {candidates[0].reason}.")
    least = question.describe_memory(min(peaks))
    return InputError(f"{title} does not fit in that memory: the least that works is {least}.")
