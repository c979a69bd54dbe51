"""A planning request: its inputs and pins, and what they leave open."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from pipetui.base.text import MIB, counted, number
from pipetui.costs.stages import Costs, Split, StageCosts
from pipetui.costs.units import Unit, UnitCosts
from pipetui.frameworks.catalog import framework_of
from pipetui.frameworks.framework import Framework
from pipetui.frameworks.layers import Ends
from pipetui.planner.backwards import Backwards
from pipetui.planner.memory_limit import MemoryLimit
from pipetui.planner.orders.problem import Problem
from pipetui.schedules import catalog
from pipetui.schedules.groups import needed_group
from pipetui.schedules.placement import (
    LOOPED,
    V_SHAPED,
    Placement,
    place,
    shape_of,
    stages_by_rank,
)
from pipetui.schedules.registry import ScheduleType, Shape
from pipetui.schedules.schedule import MAX_ACTIONS, MAX_VIRTUAL_STAGES, Schedule
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import ByteLimit, PlanOptions
from pipetui.simulator.measured_job import MeasuredJob
from pipetui.sources.layer_fit import with_ends
from pipetui.sources.source import CostSource
from pipetui.sources.uneven import costs_by_step

# The most that v is searched up to, without layers to cut.
USUAL_VIRTUAL_STAGES = 4


@dataclass(frozen=True)
class PlanRequest:
    """What to plan: the costs, the pins in the source's options, and what was decided from them."""

    source: CostSource
    costs: Costs
    # A pinned schedule that was read from a file.
    file: Schedule | None = None
    notes: tuple[str, ...] = ()
    # How many stages the model can be cut into, where its costs do not say.
    most_stages: int | None = None
    # For a request whose units are grouped into layers, the ungrouped request.
    original: "PlanRequest | None" = None
    backwards: Backwards = Backwards()  # noqa: RUF009 (a tuple)
    # Whether the limit on memory is what the measured job held.
    is_limited_by_job: bool = False
    # Whether the user gave the number of layers.
    has_layers: bool = False
    # Which ends of a list of layer costs are the embedding and the head.
    ends: Ends = Ends()  # noqa: RUF009 (a tuple)
    # The size of groups that a search of degrees chose, where none is pinned.
    chosen_group: int | None = None

    @property
    def settings(self) -> Settings:
        return self.source.settings

    @property
    def options(self) -> PlanOptions:
        return self.source.options

    @property
    def job(self) -> MeasuredJob | None:
        return self.source.job

    @property
    def units(self) -> tuple[Unit, ...]:
        """Empty if the costs are by stage."""
        return self.costs.units if isinstance(self.costs, UnitCosts) else ()

    @property
    def unit_costs(self) -> UnitCosts:
        """For a request that has units."""
        assert isinstance(self.costs, UnitCosts)
        return self.costs

    @property
    def processes(self) -> int:
        return self.settings.processes

    @property
    def microbatches(self) -> int:
        return self.settings.microbatches

    @property
    def searches_split(self) -> bool:
        return bool(self.units) and not self.options.split

    @property
    def framework(self) -> Framework:
        return framework_of(self.options)

    @property
    def searches_orders(self) -> bool:
        return not self.options.schedule and self.framework.runs_any_order

    @property
    def is_of_model(self) -> bool:
        """Whether its units are a model's own, with two to a layer."""
        return bool(self.units) and not self.unit_costs.is_by_layer

    @property
    def layer_groups(self) -> Split:
        """How many of a model's units go together. Megatron keeps its MTP layers on one stage."""
        layers, mtp_layers = self.settings.layers, self.settings.mtp_units
        mtp_group = [mtp_layers] if mtp_layers else []
        return 1, *[2] * layers, *mtp_group, 1

    @property
    def ungrouped(self) -> "PlanRequest":
        return self.original or self

    def by_layers(self) -> "PlanRequest":
        """The request to search. Real models and most frameworks are cut only between layers."""
        if self.original or not (self.is_of_model and self.searches_split):
            return self
        groups, least = self.layer_groups, self.pinned_stages or self.processes
        is_preferred = self.source.prefers_whole_layers and least <= len(groups)
        if self.framework.cuts_layers and not is_preferred:
            return self
        return replace(self, costs=self.unit_costs.grouped(groups), original=self)

    def with_group(self, size: int) -> "PlanRequest":
        return replace(
            self, chosen_group=size, original=self.original and self.original.with_group(size)
        )

    def in_units(self, split: Split | None) -> Split | None:
        """A split of whole layers, counted in the units of the ungrouped request."""
        if not (split and self.original):
            return split
        groups = iter(self.layer_groups)
        return tuple(sum(islice(groups, count)) for count in split)

    @property
    def is_fitted(self) -> bool:
        """Whether its units are a job's layers, with one more at either end."""
        return bool(self.job and self.options.stage_layers)

    def as_shown(self, split: Split | None) -> Split | None:
        """A fitted split in layers, as the job's was given."""
        if not (split and self.is_fitted):
            return split
        return with_ends(split, -1)

    @property
    def is_limited(self) -> bool:
        return self.options.memory is not None or self.costs.usable_bytes is not None

    @property
    def counts_bytes(self) -> bool:
        return isinstance(self.options.memory, ByteLimit)

    @property
    def pinned_stages(self) -> int | None:
        if self.file:
            return self.file.stages
        if self.options.virtual_stages:
            return self.options.virtual_stages * self.processes
        return len(self.options.split) if self.options.split else self.costs.stages

    @property
    def virtual_stages(self) -> tuple[int, ...]:
        if stages := self.pinned_stages:
            return (stages // self.processes,)
        most = MAX_VIRTUAL_STAGES if self.units else USUAL_VIRTUAL_STAGES
        if stages := len(self.units) or self.most_stages:
            most = min(
                most, stages // self.processes, MAX_ACTIONS // self._actions_per_virtual_stage
            )
        return tuple(range(1, max(1, most) + 1))

    @property
    def is_held_by_layers(self) -> bool:
        """Whether typed costs would be searched to a larger v, given a deeper model."""
        is_capped = self.most_stages is not None and not self.units
        return is_capped and self.virtual_stages[-1] < USUAL_VIRTUAL_STAGES

    @property
    def _actions_per_virtual_stage(self) -> int:
        return 3 * self.processes * self.microbatches

    @cached_property
    def keeps_backwards_whole(self) -> bool:
        """The order search cannot count bytes that an I adds, so it then splits no backward."""
        in_bytes = self.counts_bytes or self.costs.usable_bytes is not None
        grows = any(unit.footprint.growth > 0 for unit in self.units)
        return bool(self.backwards.no_split_reason) or (in_bytes and grows)

    def why_excluded(self, placement: Placement, is_two_way: bool = False) -> str:
        """Why nothing can lie on this placement, whatever its order; empty if something can."""
        stages, pinned = len(placement), self.options.placement
        units = len(self.units) or self.most_stages or 0
        if self.pinned_stages not in (None, stages):
            return f"has {counted(stages, 'stage')}, and {self.pinned_stages} are pinned"
        if pinned and (is_two_way or pinned not in _shapes(placement)):
            return f"is not on the pinned {describe_shape(pinned)} placement"
        if 0 < units < stages:
            return f"has {stages} stages for only {counted(units, 'unit')}"
        if 3 * stages * self.microbatches > MAX_ACTIONS:
            return f"is past the limit of P × M × v = {MAX_ACTIONS // 3:,}"
        return ""

    def placements(self) -> list[Placement]:
        """Where the order search may put stages. torch's V has exactly two stages per rank."""
        every = [place(LOOPED, self.processes, v) for v in self.virtual_stages]
        every.append(place(V_SHAPED, self.processes, 2))
        return [placement for placement in dict.fromkeys(every) if not self.why_excluded(placement)]

    @cached_property
    def group_size(self) -> int | None:
        """The size for the schedules that have groups, or None for torch's rounds."""
        given = self.options.group_size or self.chosen_group
        return given or needed_group(self.processes, self.microbatches)

    def cut(self, split: Split | None, schedule: str = "") -> StageCosts:
        """Each stage's costs, with any uneven microbatches in their given order."""
        return costs_by_step(self.source, self.costs.cut(split, schedule), schedule)[0]

    def shape_for(self, built_in: ScheduleType, virtual_stages: int) -> Shape:
        own = self.group_size if built_in.has_groups else None
        return Shape(self.processes, self.microbatches, virtual_stages, own)

    def build(self, name: str, virtual_stages: int) -> Schedule:
        """The candidate of this name."""
        if self.file:
            return self.file
        return catalog.build(name, *self.shape_for(catalog.SCHEDULE_TYPES[name], virtual_stages))

    @property
    def pairs_gain(self) -> bool:
        return self.costs.pair_share < 1

    @property
    def needs_pairs(self) -> bool:
        options = self.options
        return (
            options.searches_degrees
            and self.processes > 1
            and bool(options.overlap_expert_parallel)
        )

    @property
    def why_not_two_way(self) -> str:
        """Printed after a two-way schedule's name. Empty if such a schedule was asked for.

        By default, a plan must be loadable by torch, and have no cost left uncounted.
        """
        is_asked = self.options.schedule or (self.job and self.job.timeline.is_two_way)
        return "" if is_asked else "is two-way, which torch cannot load: pin it to plan for it"

    def memory_limit(
        self, placement: Placement, cut: StageCosts, is_two_way: bool = False
    ) -> MemoryLimit:
        ranks = stages_by_rank(placement, is_two_way)
        return MemoryLimit.of(self.options.memory, ranks, cut, self.microbatches)

    def problem(self, placement: Placement, split: Split | None) -> Problem:
        cut = self.costs.cut(split)
        memory = self.memory_limit(placement, cut)
        sizes = (1,) * len(placement) if memory.is_unlimited else memory.sizes
        everything = sum(sizes) * self.microbatches
        capacities = tuple(int(min(memory.capacity(r), everything)) for r in range(self.processes))
        if is_whole := self.keeps_backwards_whole:
            cut = cut.with_whole_backwards(self.processes, len(placement))
        return Problem(placement, self.microbatches, cut, sizes, capacities, is_whole)

    def describe_memory(self, amount: float) -> str:
        """In the limit's unit, rounded up so that it can be typed back as a limit that works."""
        if self.counts_bytes:
            return f"{number(math.ceil(amount / MIB * 100) / 100).replace(',', '')} MiB"
        return counted(math.ceil(amount * 100 - 1e-6) / 100, "microbatch")


def _shapes(placement: Placement) -> set[str]:
    """On one rank, a loop and a V are the same thing."""
    return {LOOPED, V_SHAPED} if placement == (0, 0) else {shape_of(placement)}


def describe_shape(shape: str) -> str:
    return "V" if shape == V_SHAPED else shape
