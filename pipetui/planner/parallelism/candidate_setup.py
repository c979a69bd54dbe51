"""One choice of degrees, with its costs and bounds under each saving that is asked about."""

import math
from dataclasses import replace
from functools import cached_property

from pipetui.base.errors import InputError
from pipetui.costs.units import Unit, UnitCosts, blended
from pipetui.estimates.footprints import host_bytes
from pipetui.planner.candidates import Candidate, PendingCandidate, list_candidates
from pipetui.planner.checking import make_request
from pipetui.planner.parallelism.bounds import Bound, Bounds
from pipetui.planner.parallelism.request import ParallelismRequest
from pipetui.planner.parallelism.savings import (
    NO_SAVING,
    Ladder,
    Saving,
    first_ladder,
    further_ladders,
    with_optimizer_offloaded,
)
from pipetui.planner.request import PlanRequest
from pipetui.sources.gpu import GpuSource

# Other schedules need more memory for no less time, or gain only what an estimate does not model.
_CONTENDERS = ("1f1b", "interleaved", "zb-h1", "interleaved-zb", "zbv", "v-half", "v-min")
_PAIRED_CONTENDERS = ("dualpipev", "interleaved-overlap")
# The optimizer is offloaded only if that frees this share of the memory.
_WORTH_OFFLOADING = 0.1


class CandidateSetup:
    """Degrees whose schedule and savings are open. Raises InputError if the pins rule them out."""

    def __init__(self, request: ParallelismRequest, source: GpuSource, costs: UnitCosts) -> None:
        self._request, self._source, self.settings = request, source, source.settings
        self.plain = make_request(source, costs).by_layers()
        self._requests: dict[Saving, PlanRequest | None] = {NO_SAVING: self.plain}
        self._bounds = {NO_SAVING: Bounds(self.plain)}

    def candidates(self) -> list[Candidate | PendingCandidate]:
        plain, pinned = self.plain, self.plain.options.schedule
        if pinned:
            names = [pinned]
        elif plain.processes == 1:  # without a pipeline, every schedule is the same
            names = ["1f1b"]
        elif plain.pairs_gain:
            names = [*_CONTENDERS, *_PAIRED_CONTENDERS]
        else:
            names = list(_CONTENDERS)
        return list(list_candidates(plain, names))

    @cached_property
    def first_ladder(self) -> Ladder:
        return (
            first_ladder(self._source.setup, self._request.pins) if self._static_bytes_fit else []
        )

    def further_ladders(self, pending: PendingCandidate) -> list[Ladder]:
        setup, pins = self._source.setup, self._request.pins
        own = list(further_ladders(setup, pins, self._stage_layers(pending)))
        ladders = own if self._static_bytes_fit else []
        optimizer_bytes = self.plain.unit_costs.total.footprint.optimizer_state
        is_worthwhile = (
            optimizer_bytes / self.settings.processes > _WORTH_OFFLOADING * setup.usable_bytes
        )
        if is_worthwhile and "offload_optimizer" not in pins:
            ladders = [*ladders, *map(with_optimizer_offloaded, [first_ladder(setup, pins), *own])]
        return [list(filter(self._host_has_room, ladder)) for ladder in ladders]

    def _host_has_room(self, saving: Saving) -> bool:
        if not (saving.offload_layers or saving.offload_optimizer):
            return True
        settings, (for_layer, for_optimizer) = self.settings, self._host_bytes
        size = for_layer * (saving.offload_layers or settings.offload_layers)
        if saving.offload_optimizer or settings.offload_optimizer:
            size += for_optimizer
        return size <= self._source.setup.gpu.host_memory

    @cached_property
    def _host_bytes(self) -> tuple[float, float]:
        """For each offloaded layer, and for the optimizer."""
        setup = self._source.setup
        layer = host_bytes(setup, 1, offloads_optimizer=False)
        return layer, host_bytes(setup, 0, offloads_optimizer=True)

    @cached_property
    def _static_bytes_fit(self) -> bool:
        """Whether anything is left for activations, with the optimizer where it is."""
        static_bytes = self.plain.unit_costs.total.footprint.static_bytes
        return static_bytes / self.settings.processes < self._source.setup.usable_bytes

    def with_saving(self, pending: PendingCandidate, saving: Saving) -> PendingCandidate | None:
        """The same schedule with this saving, if the framework runs the two together."""
        if saving == NO_SAVING:
            return pending
        if not (request := self._request_for(saving)):
            return None
        own = list_candidates(request, [pending.name], [pending.virtual_stages])
        return next((each for each in own if isinstance(each, PendingCandidate)), None)

    def ignoring_memory(self, pending: PendingCandidate) -> float:
        """A bound for any saving, as it ignores memory."""
        return self._bounds[NO_SAVING].ignoring_memory(pending)

    def by_layer_count(self, pending: PendingCandidate, saving: Saving) -> Bound | None:
        """None if the saving cannot be run. A saving on only some layers is interpolated."""
        on_all_layers = saving
        if saving.layers:
            offloaded = saving.offload_layers and self.settings.layers - 1
            on_all_layers = saving._replace(recompute_layers=None, offload_layers=offloaded)
        if not (bounds := self._bounds_for(on_all_layers)):
            return None
        if not saving.layers:
            return bounds.by_layer_count(pending)
        if not (unsaved := self._bounds_for(Saving(offload_optimizer=saving.offload_optimizer))):
            return None
        share = saving.layers / self._stage_layers(pending)
        layer: Unit = blended(
            unsaved.commonest_layer(pending), bounds.commonest_layer(pending), share
        )
        if saving.offload_layers:  # a few layers' copies may hide altogether
            layer = unsaved.commonest_layer(pending)._replace(footprint=layer.footprint)
        return unsaved.by_layer_count(pending, layer)

    def by_split(self, pending: PendingCandidate, saving: Saving) -> Bound:
        bounds = self._bounds_for(saving)
        assert bounds is not None
        return bounds.by_split(pending)

    def _stage_layers(self, pending: PendingCandidate) -> int:
        return math.ceil(self.settings.layers / len(pending.placement))

    def _bounds_for(self, saving: Saving) -> Bounds | None:
        if saving not in self._bounds and (request := self._request_for(saving)):
            self._bounds[saving] = Bounds(request)
        return self._bounds.get(saving)

    def _request_for(self, saving: Saving) -> PlanRequest | None:
        if saving not in self._requests:
            try:
                source = self._request.source_for(replace(self.settings, **saving.changes))
                self._requests[saving] = make_request(source, source.costs()).by_layers()
            except InputError:
                self._requests[saving] = None
        return self._requests[saving]
