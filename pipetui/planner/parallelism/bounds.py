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
    # Whether it would be lower with more memory.
    is_held_back: bool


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
        self._even = setup_bound(request.settings, costs)
        self._even_apart = setup_bound(request.settings, costs, has_pairs=False)
        parameters = costs.total.footprint.parameters
        self._stepping = costs.optimizer.per_parameter * parameters / request.processes
        # Like layers are one object.
        identities = list(map(id, costs.units))
        ((commonest, self._layers),) = Counter(identities[1:-1]).most_common(1)
        self._layer_index = identities.index(commonest, 1)
        self._averaged = cache(costs.averaged)

    def layer_for(self, pending: PendingCandidate) -> Unit:
        """The commonest layer."""
        return self._averaged(len(pending.placement)).units[self._layer_index]

    def unlimited(self, pending: PendingCandidate) -> float:
        """With all the memory that it needs."""
        if not _has_free_split(pending):
            return self._even
        most = -(-self._layers // pending.shape.processes)
        return self._with_most(pending, self._costs.units[self._layer_index], most)

    def by_count(self, pending: PendingCandidate, layer: Unit | None = None) -> Bound:
        """From the commonest layer alone. Ranks that are short of memory leave more to others."""
        if not _has_free_split(pending):
            return Bound(self._even, is_held_back=False)
        layer = layer or self.layer_for(pending)
        memory, room = layer.footprint, self._room(pending, layer)
        per_stage = memory.activations / pending.virtual_stages
        rooms = [
            int(room / (memory.static_bytes + per_stage * count))
            for count in _in_flight(pending.name, pending.shape)
        ]
        if sum(rooms) < self._layers:
            return Bound(math.inf, is_held_back=True)
        even = most = -(-self._layers // pending.shape.processes)
        while sum(min(most, room) for room in rooms) < self._layers:
            most += 1
        return Bound(self._with_most(pending, layer, most), is_held_back=most > even)

    def by_split(self, pending: PendingCandidate) -> Bound:
        """From the loads of the splits that would be simulated first."""
        if not _has_free_split(pending):
            return Bound(self._even, is_held_back=False)
        ending = WEIGHT if SCHEDULE_TYPES[pending.name].splits_backwards else BACKWARD
        costs, share = self._averaged(len(pending.placement)), pending.least_share
        loads = Loads(costs, pending.placement, pending.shape.microbatches, [ending], share)
        in_flight, starts = _in_flight(pending.name, pending.shape), loads.starts()
        room = self._room(pending, self.layer_for(pending))
        fitting = (split for split in starts if loads.fullest(split, in_flight) <= room)
        if not (split := next(fitting, None) or next(loads.within_memory(in_flight, None), None)):
            return Bound(math.inf, is_held_back=True)
        seconds, _ = loads.rate(split)
        is_held_back = seconds > loads.rate(starts[0])[0]
        return Bound(seconds + self._sending(pending) + self._stepping, is_held_back)

    def _room(self, pending: PendingCandidate, layer: Unit) -> float:
        """What a GPU has for its stages. A rank at either end has the fewest receive buffers."""
        room = (self._costs.usable_bytes or 0) - layer.footprint.scratch
        if self._costs.has_receive_buffers:
            room -= _hand_offs_at_end(pending) * layer.footprint.output
        return room

    def _with_most(self, pending: PendingCandidate, layer: Unit, most: int) -> float:
        """With this many layers on the busiest rank."""
        processes, microbatches, virtual_stages, _ = pending.shape
        each = layer.forward + layer.backward
        # The last rank waits for those before it, whose first stages may be the smaller ones.
        per_stage = max(1, self._layers // (processes * virtual_stages))
        before = max(0, (processes - 1) * per_stage - 1)
        ramp = before * (layer.forward if SCHEDULE_TYPES[pending.name].splits_backwards else each)
        busiest = max(microbatches * most * each, self._even_apart - self._stepping + ramp)
        return busiest * pending.least_share + self._sending(pending) + self._stepping

    def _sending(self, pending: PendingCandidate) -> float:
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
