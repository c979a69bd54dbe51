"""A search's answer: the best schedule so far, what it beats, and how much better one could be."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from pipetui.planner.orders.problem import PLAN_NAME, shape_of
from pipetui.planner.ranking import Candidate
from pipetui.planner.request import Placement, PlanRequest, describe_placement
from pipetui.planner.timing import Timer
from pipetui.planner.workload import COST_NAMES, Split
from pipetui.schedules import catalog
from pipetui.schedules.schedule import Schedule
from pipetui.settings.costs import Costs
from pipetui.settings.jobs import even_split
from pipetui.settings.plan_options import ByteLimit
from pipetui.simulator.engine import simulate
from pipetui.timeline import metrics
from pipetui.timeline.model import Timeline

BASELINE = "1f1b"
# Sums of the same costs in another order differ in their last digits.
TOLERANCE = 1e-9


class Finder(StrEnum):
    RANKING = "ranking"
    HEURISTIC = "heuristic"
    SOLVER = "solver"


class SolverUse(StrEnum):
    USED = "used"
    NOT_NEEDED = "not needed"
    NOT_INSTALLED = "not installed"
    NO_TIME = "no time"
    TOO_LARGE = "too large"


class Baseline(NamedTuple):
    """1F1B with an even split, whatever the memory limit."""

    makespan: float
    costs: Costs
    split: Split | None


def baseline_of(request: PlanRequest) -> Baseline:
    processes, workload, split = request.processes, request.workload, None
    costs, units, layers = workload.costs, len(workload.units), request.settings.layers
    if units:
        each, spare = divmod(units, processes)
        split = tuple(each + (stage >= processes - spare) for stage in range(processes))
        if units == request.settings.units and processes <= 2 * layers:
            split = even_split(layers, processes)
        costs = workload.costs_for(split)
    elif stages := workload.stages:
        # Neighbouring stages merge into one a rank.
        edges = list(pairwise(stages * rank // processes for rank in range(processes + 1)))
        merged: dict[str, Any] = {
            name: tuple(sum(cost[start:end]) for start, end in edges)
            for name in COST_NAMES
            if isinstance(cost := getattr(costs, name), tuple)
        }
        costs = replace(costs, **merged)
    schedule = catalog.build(BASELINE, processes, request.microbatches)
    timer = Timer(schedule, tuple(range(processes)), request.microbatches)
    return Baseline(timer.makespan(costs), costs, split)


@dataclass(frozen=True, eq=False)
class Plan:
    """`among` names the orders that `lower_bound` holds for.

    `is_best_here` is the lesser claim, that no order is faster on this placement and split.
    """

    request: PlanRequest
    schedule: Schedule
    placement: Placement
    split: Split | None
    makespan: float
    found_by: Finder
    lower_bound: float
    among: str
    is_best_here: bool
    candidates: tuple[Candidate, ...]
    baseline: Baseline
    solver: SolverUse
    notes: tuple[str, ...]

    @property
    def costs(self) -> Costs:
        return self.request.workload.costs_for(self.split)

    @cached_property
    def timeline(self) -> Timeline:
        return simulate(self.schedule, self.costs)

    def timeline_of(self, candidate: Candidate) -> Timeline:
        """A ranked schedule's prediction, with its own split."""
        request = self.request
        shape = request.processes, request.microbatches, candidate.virtual_stages
        schedule = request.file or catalog.build(candidate.schedule, *shape)
        return simulate(schedule, request.workload.costs_for(candidate.split))

    @property
    def virtual_stages(self) -> int:
        return max(map(self.placement.count, range(self.request.processes)))

    @property
    def title(self) -> str:
        if self.schedule.name == PLAN_NAME:
            return f"A searched order, {describe_placement(self.placement)}"
        return Candidate(self.schedule.name, self.virtual_stages).title

    @property
    def is_optimal(self) -> bool:
        return self.makespan <= self.lower_bound * (1 + TOLERANCE)

    @property
    def gain(self) -> float:
        """The predicted speedup over the baseline."""
        return self.baseline.makespan / self.makespan if self.makespan else 1.0

    @cached_property
    def peak_microbatches(self) -> float:
        return max(metrics.peak_microbatches(self.timeline))

    @cached_property
    def peak_bytes(self) -> list[int] | None:
        """By rank, from each stage's measured bytes."""
        if not self.request.workload.has_bytes:
            return None
        sizes, signs = self.request.workload.bytes_for(self.split), {"F": 1, "I": 0}
        return [
            max(accumulate(sizes[span.stage] * signs.get(span.kind, -1) for span in lane.spans))
            for lane in self.timeline.lanes
        ]

    def report(self, *, spans: bool = False) -> dict[str, Any]:
        """What `pipetui plan --json` prints."""
        result, memory = metrics.report(self.timeline, spans=spans), self.request.options.memory
        names = (*COST_NAMES, "latency", "overhead")
        return result | {
            "virtual_stages": self.virtual_stages,
            "placement": shape_of(self.placement),
            "split": self.split,
            "costs": {name: getattr(self.costs, name) for name in names},
            "costs_source": self.request.workload.source,
            "memory": str(memory) if isinstance(memory, ByteLimit) else memory,
            "peak_activation_bytes": self.peak_bytes,
            "found_by": self.found_by.value,
            "lower_bound": result["makespan"] if self.is_optimal else self.lower_bound,
            "optimal": self.is_optimal,
            "among": self.among,
            "solver": self.solver.value,
            "baseline": {
                "schedule": BASELINE,
                "split": self.baseline.split,
                "makespan": self.baseline.makespan,
            },
            "predicted_speedup": self.gain,
            "candidates": [candidate.report() for candidate in self.candidates],
            "notes": list(self.notes),
        }
