"""What a split puts on each rank, from sums alone: no order is built or simulated."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from pipetui.costs.stages import Split
from pipetui.costs.units import UnitCosts
from pipetui.planner.cuts import balanced, capped, regular_splits
from pipetui.schedules.actions import BACKWARD, WEIGHT
from pipetui.schedules.placement import Placement


def unit_work(costs: UnitCosts, kinds: Sequence[str] = (BACKWARD, WEIGHT)) -> list[float]:
    """The least that each unit costs a microbatch, in an order whose backwards end in `kinds`."""
    return [
        unit.forward
        + min(
            unit.backward if kind == BACKWARD else unit.backward_input + unit.backward_weight
            for kind in kinds
        )
        for unit in costs.units
    ]


class Loads:
    """Each rank's work and memory under a split, from prefix sums over the units.

    `endings` are the kinds of action that finish a backward in the order: B, W or both. `share`
    scales every time, for an order whose pairs overlap.
    """

    def __init__(
        self,
        costs: UnitCosts,
        placement: Placement,
        microbatches: float,
        endings: Sequence[str],
        share: float = 1.0,
    ) -> None:
        self._costs, self._placement = costs, placement
        self._microbatches = microbatches * share
        self._work = work = unit_work(costs, endings)
        self._totals = [0.0, *accumulate(work)]
        # An order that splits its backwards may still have to run the first stage's whole.
        self._first_totals = self._totals
        if costs.unsplit_first_stage:
            self._first_totals = [0.0, *accumulate(unit_work(costs, [BACKWARD]))]
        # How long a rank idles for the units before it: their forwards, and any whole backwards.
        is_whole = WEIGHT not in endings
        ramps = accumulate(work if is_whole else (unit.forward for unit in costs.units))
        self.ramps = [0.0, *(share * ramp for ramp in ramps)]
        self.activations = [0.0, *accumulate(unit.footprint.activations for unit in costs.units)]
        self.static_bytes = [0.0, *accumulate(unit.footprint.static_bytes for unit in costs.units)]

    def stage_work(self, stage: int, start: int, end: int) -> float:
        totals = self._totals if stage else self._first_totals
        return self._microbatches * (totals[end] - totals[start])

    def bound_and_spread(self, split: Split) -> tuple[float, float]:
        """A step time that this split cannot beat, and how uneven its ranks are."""
        loads: dict[int, float] = {}
        start = 0
        for stage, (rank, count) in enumerate(zip(self._placement, split, strict=True)):
            so_far = loads.get(rank, self.ramps[start])
            loads[rank] = so_far + self.stage_work(stage, start, start + count)
            start += count
        return max(loads.values()), sum(load * load for load in loads.values())

    def starting_splits(self) -> list[Split]:
        """The regular splits, the most promising first."""
        work, placement = self._work, self._placement
        splits = dict.fromkeys([balanced(work, len(placement)), *regular_splits(work, placement)])
        return sorted(splits, key=self.bound_and_spread)

    def within_memory(self, in_flight: Sequence[float], limit: int | None) -> Iterator[Split]:
        """A split that keeps to the limit, and one that keeps to the GPU.

        `in_flight` is the most forwards that each rank holds. A rank's stages get equal caps,
        which together fill it at that moment.
        """
        costs, placement = self._costs, self._placement
        # Each cap comes with how many stages' static bytes it counts: none for the user's limit.
        caps: list[tuple[float, int]] = [] if limit is None else [(limit, 0)]
        if costs.usable_bytes is not None:
            scratch = max(unit.footprint.scratch for unit in costs.units)
            caps.append((costs.usable_bytes - scratch, len(placement) // len(in_flight)))
        totals = list(zip(self.activations, self.static_bytes, strict=True))
        for cap, static_stages in caps:
            by_rank = [
                [count * activations + static_stages * static for activations, static in totals]
                for count in in_flight
            ]
            if split := capped(self._work, [by_rank[rank] for rank in placement], cap):
                yield split

    def fullest_bytes(self, split: Split, in_flight: Sequence[float]) -> float:
        """About how many bytes the fullest GPU needs, if its stages share its forwards evenly."""
        virtual_stages, needs, start = len(split) // len(in_flight), [0.0] * len(in_flight), 0
        for rank, count in zip(self._placement, split, strict=True):
            end = start + count
            held = (
                in_flight[rank] / virtual_stages * (self.activations[end] - self.activations[start])
            )
            needs[rank] += held + self.static_bytes[end] - self.static_bytes[start]
            start = end
        return max(needs)
