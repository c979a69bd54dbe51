"""A search's answer: the best schedule so far, what it beats, and how much better one could be."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pipetui.base.text import round_off
from pipetui.costs.memory import peak_activations
from pipetui.costs.stages import Split, StageCosts
from pipetui.frameworks.framework import Export, PlannedPipeline
from pipetui.frameworks.layers import Ends, StageLayers, stage_layers
from pipetui.jobs.prediction import Prediction, predict
from pipetui.jobs.shape import schedule_of
from pipetui.jobs.split import even_layers, usual_split
from pipetui.jobs.stages import stage_contents
from pipetui.planner.backwards import decide_backwards
from pipetui.planner.candidates import Candidate, title_at
from pipetui.planner.orders.problem import PLAN_NAME
from pipetui.planner.rated_setup import RatedSetup
from pipetui.planner.request import PlanRequest
from pipetui.planner.scope import describe_placement
from pipetui.schedules import catalog
from pipetui.schedules.cautions import DEVICE_ID, export_cautions
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import ByteLimit
from pipetui.simulator.engine import makespan, sharing_cores, simulate
from pipetui.sources.uneven import costs_by_step
from pipetui.timeline import metrics
from pipetui.timeline.model import Timeline

BASELINE = "1f1b"
# A smaller gain would be printed as 1.00×.
LEAST_GAIN = 1.005
# Sums of the same costs in another order differ in their last digits.
TOLERANCE = 1e-9
REORDER = "This plan reorders the microbatches. In a job, pipetui.order_microbatches does that."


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
    costs: StageCosts
    split: Split | None
    with_optimizer: float


class Reordering(NamedTuple):
    """For each place in the schedule, which of its step's microbatches to put there.

    `given_makespan` is that of the same schedule and split without reordering. `first_index` is the
    step's place among all the microbatches of the `given` settings.
    """

    order: tuple[int, ...]
    given_makespan: float
    given: Settings
    first_index: int
    # Whether the given order is over the limit on memory.
    is_for_memory: bool

    @property
    def indexes(self) -> list[int]:
        return [self.first_index + index for index in self.order]


def _as_run(request: PlanRequest, schedule: Schedule, costs: StageCosts) -> Prediction:
    """The search gives each rank a core, and this machine may not."""
    if cores := request.source.shared_cores:
        costs = sharing_cores(schedule, costs, cores)
    return Prediction(request.source, schedule, costs)


def baseline_of(request: PlanRequest, schedule: Schedule) -> Baseline:
    processes, units, split = request.processes, len(request.units), None
    if units == request.settings.units and processes <= 2 * request.settings.layers:
        split = usual_split(request.source, processes)
    elif units:
        each, spare = divmod(units, processes)
        split = (each,) * (processes - spare) + (each + 1,) * spare
    costs = request.costs.cut(split, schedule.name)
    if not units:
        costs = costs.merged(processes)
    costs = costs_by_step(request.source, costs, schedule.name)[0]
    time = with_optimizer = makespan(schedule, costs)
    if any(costs.optimizer):
        with_optimizer = _as_run(request, schedule, costs).timeline.extent
    return Baseline(time, costs, split, with_optimizer)


@dataclass(frozen=True, eq=False)
class Plan:
    """The best schedule and split that a search has found, and what is known about them."""

    request: PlanRequest
    schedule: Schedule
    split: Split | None
    makespan: float
    found_by: Finder
    lower_bound: float
    # The orders that the bound holds for.
    among: str
    # The lesser claim, that no order is faster on this placement and split.
    is_best_here: bool
    candidates: tuple[Candidate, ...]
    baseline: Baseline
    solver: SolverUse
    notes: tuple[str, ...]
    # After a search of degrees, the best few. The plan's own is the first.
    setups: tuple[RatedSetup, ...] = ()
    reordering: Reordering | None = None

    def reordered(self, settings: Settings) -> Settings:
        """The settings, with any uneven microbatches in the plan's order."""
        if not (self.reordering and (uneven := settings.uneven)):
            return settings
        return settings.with_sizes(tuple(uneven.steps[0][i] for i in self.reordering.order))

    @cached_property
    def costs(self) -> StageCosts:
        costs = self.request.cut(self.split, self.schedule.name)
        return costs.reordered(self.reordering.order) if self.reordering else costs

    @cached_property
    def prediction(self) -> Prediction:
        request = self.request
        is_of_model = self.costs.parameters or (request.most_stages and not self.split)
        settings = replace(request.settings, split=self.split)
        contents = stage_contents(settings, self.schedule.stages) if is_of_model else ()
        return Prediction(request.source, self.schedule, self.costs, contents)

    @cached_property
    def as_run(self) -> Prediction:
        """What running it would give."""
        if not self.request.source.shared_cores:
            return self.prediction
        return _as_run(self.request, self.schedule, self.costs)

    @property
    def baseline_as_run(self) -> Prediction:
        request = self.request
        schedule = catalog.build(BASELINE, request.processes, request.microbatches)
        return _as_run(request, schedule, self.baseline.costs)

    @property
    def timeline(self) -> Timeline:
        return self.prediction.timeline

    def timeline_of(self, candidate: Candidate) -> Timeline:
        """A ranked schedule's prediction, with its own split."""
        request = self.request
        schedule = request.build(candidate.schedule, candidate.virtual_stages)
        costs = request.cut(candidate.split, schedule.name)
        return simulate(schedule, costs.reordered(candidate.microbatch_order))

    def timeline_of_setup(self, setup: RatedSetup) -> Timeline:
        if setup is self.setups[0]:
            return self.timeline
        return predict(setup.settings, schedule_of(setup.settings)[0]).timeline

    @property
    def title(self) -> str:
        if self.schedule.name == PLAN_NAME:
            return f"A searched order, {describe_placement(self.schedule.placement)}"
        title = title_at(self.schedule.name, self.schedule.virtual_stages)
        return f"{title} in groups of {self.group_size}" if self.group_size else title

    @property
    def group_size(self) -> int | None:
        """None for a schedule that has no groups, or has torch's."""
        return catalog.shape_of_schedule(self.schedule).group_size

    @property
    def is_optimal(self) -> bool:
        return self.makespan <= self.lower_bound * (1 + TOLERANCE)

    @property
    def gain(self) -> float:
        """The predicted speedup over the baseline."""
        step = self.as_run.timeline.extent if any(self.costs.optimizer) else self.makespan
        return self.baseline.with_optimizer / step if step else 1.0

    @property
    def reordering_gain(self) -> float:
        """The predicted speedup from the order of the microbatches alone."""
        if not (self.reordering and self.makespan):
            return 1.0
        tail = self.timeline.extent - self.makespan
        return (self.reordering.given_makespan + tail) / (self.makespan + tail)

    @property
    def needs_reordering(self) -> bool:
        is_for_memory = self.reordering is not None and self.reordering.is_for_memory
        return is_for_memory or self.reordering_gain >= LEAST_GAIN

    @cached_property
    def gain_over_job(self) -> float | None:
        """The predicted speedup of the measured job, whose time between steps stays as it is."""
        if not (job := self.request.job) or job.timeline.microbatches != self.schedule.microbatches:
            return None
        before = makespan(job.timeline.complete_schedule(), job.costs) + job.between
        return before / after if (after := self.makespan + job.between) else None

    @property
    def stage_layers(self) -> Split | None:
        """How many layers each stage gets, where the request said how many they had."""
        return self.request.as_shown(self.split) if self.request.is_fitted else None

    @property
    def splits_backwards_by_default(self) -> bool:
        """Whether it has split backwards that a plan for export would not have."""
        request = self.request
        for_export = replace(request.options, is_exported=True)
        return self.schedule.splits_backwards and bool(
            decide_backwards(for_export, request.job, request.file).no_split_reason
        )

    @property
    def cautions(self) -> list[str]:
        """Warnings for whoever runs it in torch."""
        cautions = export_cautions(self.schedule)
        if self.needs_reordering:
            cautions.append(REORDER)
        return [*cautions, DEVICE_ID] if self.schedule.name == PLAN_NAME else cautions

    @cached_property
    def peak_microbatches(self) -> float:
        return max(self.schedule.peak_microbatches(self.costs.activations))

    @cached_property
    def peak_bytes(self) -> list[int] | None:
        return peak_activations(self.schedule, self.costs) if self.costs.has_bytes else None

    @property
    def for_framework(self) -> PlannedPipeline:
        request = self.request
        return PlannedPipeline(
            request.source,
            self.schedule,
            self.split,
            self._layers_by_stage(),
            self.stage_layers,
            request.is_of_model,
            request.file is not None,
            self.cautions,
        )

    def _layers_by_stage(self) -> list[StageLayers]:
        request, layers = self.request, self.request.settings.layers
        if not request.units:
            if not request.has_layers:
                return []
            return stage_layers(even_layers(layers, self.schedule.stages, 0), layers, 2, Ends())
        assert self.split is not None
        if request.is_of_model:
            return stage_layers(self.split, layers, 2, Ends())
        layers = len(request.units) - sum(request.ends)
        *others, last = stage_layers(self.split, layers, 1, request.ends)
        # A job's MTP layers were measured as part of its head, and stay with it.
        return [*others, last._replace(mtp_layers=request.job.mtp_layers if request.job else 0)]

    def export(self, csv: Path | None = None) -> Export | None:
        """The settings of the framework that it was planned for."""
        if not self.request.options.for_:
            return None
        return self.request.framework.export(self.for_framework, csv)

    def report(self, *, spans: bool = False, csv: Path | None = None) -> dict[str, Any]:
        """What `pipetui plan --json` prints."""
        result, memory = metrics.report(self.timeline, spans=spans), self.request.options.memory
        result |= self.as_run.report()
        share, apart = self.costs.pair_share, self.costs.mean_rank_times(self.schedule.processes)
        pairs = {} if share == 1 else {"overlapped": round_off(share * sum(apart))}
        if self.setups:
            result["setups"] = [setup.report() for setup in self.setups]
        if self.reordering:
            result["microbatch_order"] = self.reordering.indexes
            result["reordering_speedup"] = self.reordering_gain
        if export := self.export(csv):
            result[self.request.framework.name] = export.report
        return result | {
            "virtual_stages": self.schedule.virtual_stages,
            "group_size": self.group_size,
            "placement": self.schedule.placement_shape,
            "split": self.split,
            "costs": self.costs.as_settings | pairs,
            "costs_source": self.costs.description,
            "memory": str(memory) if isinstance(memory, ByteLimit) else memory,
            "peak_activation_bytes": self.peak_bytes,
            "found_by": self.found_by.value,
            "lower_bound": result["makespan"] if self.is_optimal else round_off(self.lower_bound),
            "optimal": self.is_optimal,
            "among": self.among,
            "solver": self.solver.value,
            "baseline": {
                "schedule": BASELINE,
                "split": self.baseline.split,
                "makespan": self.baseline.makespan,
            },
            "predicted_speedup": self.gain,
            "speedup_over_timeline": self.gain_over_job,
            "stage_layers": self.stage_layers,
            "candidates": [candidate.report() for candidate in self.candidates],
            "notes": list(self.notes),
        }
