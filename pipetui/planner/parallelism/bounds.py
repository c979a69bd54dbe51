"""Step times that a setup is not expected to beat, from the cheapest to the closest.

They order and cut the search of degrees. Each is infinite for what does not seem to fit.
"""

import math
from collections import Counter
from functools import cache, lru_cache
from typing import NamedTuple

from pipetui.costs.units import Unit, UnitCosts
from pipetui.planner.candidates import PendingCandidate
from pipetui.planner.loads import Loads
from pipetui.planner.request import PlanRequest
from pipetui.schedules.actions import BACKWARD, WEIGHT, held_after
from pipetui.schedules.registry import SCHEDULE_TYPES, Shape
from pipetui.settings.model import Settings


class Bound(NamedTuple):
    seconds: float
    # Whether the bound would be lower with more memory.
    is_memory_limited: bool


def setup_bound(settings: Settings, costs: UnitCosts, *, has_pairs: bool = True) -> float:
    """With equal ranks and no bubble, and all recomputed or offloaded that can be."""
    total, memory, processes = costs.total, costs.total.footprint, settings.processes
    if (memory.weights + memory.gradients) / processes > (costs.usable_bytes or 0):
        return math.inf
    share = costs.least_share(has_pairs)
    work = settings.microbatches * (total.forward + total.backward) * share
    return (work + costs.optimizer.per_parameter * memory.parameters) / processes


def _peaks_at_ends(name: str, shape: Shape) -> list[int]:
    rows = (SCHEDULE_TYPES[name].quick_row(rank, shape) for rank in (0, shape.processes - 1))
    return [max(held_after(row)) for row in rows]


def _steady_peaks(name: str, shape: Shape) -> list[int]:
    """Most schedules stop growing after a few groups, which saves building thousands of them."""
    group = shape.group_size or shape.processes
    has_same_groups = shape.group_size or shape.microbatches % group == 0
    if has_same_groups and shape.microbatches > 16 * group:
        few, more = (_peaks_at_ends(name, shape._replace(microbatches=n * group)) for n in (4, 6))
        if few == more:
            return few
    return _peaks_at_ends(name, shape)


@lru_cache(maxsize=1024)
def _in_flight(name: str, shape: Shape) -> list[float]:
    """The most forwards that each rank holds, on a line from the first rank's to the last's."""
    (first, last), last_rank = _steady_peaks(name, shape), shape.processes - 1
    return [first + (last - first) * rank / max(1, last_rank) for rank in range(shape.processes)]


class Bounds:
    """The bounds for one setup, under each of its schedules."""

    def __init__(self, request: PlanRequest) -> None:
        self._costs = costs = request.unit_costs
        self._balanced_time = setup_bound(request.settings, costs)
        self._balanced_time_without_pairs = setup_bound(request.settings, costs, has_pairs=False)
        parameters = costs.total.footprint.parameters
        self._optimizer_time = costs.optimizer.per_parameter * parameters / request.processes
        # Identical layers are the same object, so they can be counted by id.
        identities = list(map(id, costs.units))
        ((commonest, self._layers),) = Counter(identities[1:-1]).most_common(1)
        self._layer_index = identities.index(commonest, 1)
        self._averaged = cache(costs.averaged)

    def commonest_layer(self, pending: PendingCandidate) -> Unit:
        return self._averaged(len(pending.placement)).units[self._layer_index]

    def ignoring_memory(self, pending: PendingCandidate) -> float:
        if not _has_free_split(pending):
            return self._balanced_time
        most = math.ceil(self._layers / pending.shape.processes)
        return self._step_time(pending, self._costs.units[self._layer_index], most)

    def by_layer_count(self, pending: PendingCandidate, layer: Unit | None = None) -> Bound:
        """From the commonest layer alone. Ranks that are short of memory leave more to others."""
        if not _has_free_split(pending):
            return Bound(self._balanced_time, is_memory_limited=False)
        layer = layer or self.commonest_layer(pending)
        memory, usable = layer.footprint, self._usable_bytes(pending, layer)
        per_stage = memory.activations / pending.virtual_stages
        max_layers = [
            int(usable / (memory.static_bytes + per_stage * count))
            for count in _in_flight(pending.name, pending.shape)
        ]
        if sum(max_layers) < self._layers:
            return Bound(math.inf, is_memory_limited=True)
        even = most = math.ceil(self._layers / pending.shape.processes)
        while sum(min(most, layers) for layers in max_layers) < self._layers:
            most += 1
        return Bound(self._step_time(pending, layer, most), is_memory_limited=most > even)

    def by_split(self, pending: PendingCandidate) -> Bound:
        """From the loads of the splits that would be simulated first."""
        if not _has_free_split(pending):
            return Bound(self._balanced_time, is_memory_limited=False)
        ending = WEIGHT if SCHEDULE_TYPES[pending.name].splits_backwards else BACKWARD
        costs, share = self._averaged(len(pending.placement)), pending.least_share
        loads = Loads(costs, pending.placement, pending.shape.microbatches, [ending], share)
        in_flight, starts = _in_flight(pending.name, pending.shape), loads.starting_splits()
        usable = self._usable_bytes(pending, self.commonest_layer(pending))
        fitting = (split for split in starts if loads.fullest_bytes(split, in_flight) <= usable)
        if not (split := next(fitting, None) or next(loads.within_memory(in_flight, None), None)):
            return Bound(math.inf, is_memory_limited=True)
        seconds, _ = loads.bound_and_spread(split)
        is_memory_limited = seconds > loads.bound_and_spread(starts[0])[0]
        return Bound(seconds + self._send_time(pending) + self._optimizer_time, is_memory_limited)

    def _usable_bytes(self, pending: PendingCandidate, layer: Unit) -> float:
        """What a GPU has for its stages. A rank at either end has the fewest receive buffers."""
        room = (self._costs.usable_bytes or 0) - layer.footprint.scratch
        if self._costs.has_receive_buffers:
            room -= _hand_offs_at_end(pending) * layer.footprint.output
        return room

    def _step_time(self, pending: PendingCandidate, layer: Unit, most: int) -> float:
        """With this many layers on the busiest rank."""
        processes, microbatches, virtual_stages, _ = pending.shape
        each = layer.forward + layer.backward
        # The last rank waits for those before it, whose first stages may be the smaller ones.
        per_stage = max(1, self._layers // (processes * virtual_stages))
        before = max(0, (processes - 1) * per_stage - 1)
        ramp = before * (layer.forward if SCHEDULE_TYPES[pending.name].splits_backwards else each)
        busiest = max(
            microbatches * most * each,
            self._balanced_time_without_pairs - self._optimizer_time + ramp,
        )
        return busiest * pending.least_share + self._send_time(pending) + self._optimizer_time

    def _send_time(self, pending: PendingCandidate) -> float:
        """What a rank at either end spends on hand-offs."""
        return _hand_offs_at_end(pending) * self._costs.overhead


def _has_free_split(pending: PendingCandidate) -> bool:
    request = pending.request
    return request.searches_split and not (request.file or pending.is_two_way)


def _hand_offs_at_end(pending: PendingCandidate) -> int:
    """How many a rank at either end sends in a step, and how many it receives."""
    processes, microbatches, virtual_stages, _ = pending.shape
    if processes == 1:
        return 0
    return microbatches * (2 * virtual_stages - (2 if pending.placement[-1] == 0 else 1))
