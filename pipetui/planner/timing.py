"""A schedule's step time and peak memory alone, several times faster than a whole simulation."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from operator import itemgetter, mul
from typing import Any

from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT, Overlap, parts
from pipetui.schedules.schedule import Schedule
from pipetui.settings.costs import Costs

_HELD = {FORWARD: 1, INPUT: 0, BACKWARD: -1, WEIGHT: -1}
_NOT_YET = -1.0


class Timer:
    """For a valid schedule, whose placement and M the caller already knows."""

    def __init__(self, schedule: Schedule, placement: tuple[int, ...], microbatches: int) -> None:
        self.schedule, self.placement, self.microbatches = schedule, placement, microbatches
        self._has_pairs = any(Overlap in map(type, row) for row in schedule.order)
        # The same rows with pairs taken apart.
        self._rows: list[Sequence[Any]] = [
            list(schedule.actions(rank)) if self._has_pairs else row
            for rank, row in enumerate(schedule.order)
        ]

    @cached_property
    def kinds(self) -> set[str]:
        return {kind for row in self._rows for kind in set(map(itemgetter(1), row))}

    @cached_property
    def peak_count(self) -> int:
        """The most forwards that any rank holds."""
        changes = (map(_HELD.__getitem__, map(itemgetter(1), row)) for row in self._rows)
        return max(max(accumulate(row)) for row in changes)

    def peak(self, sizes: tuple[int, ...]) -> int:
        """The most that any rank holds, if a forward holds its stage's size."""
        if len(set(sizes)) == 1:
            return sizes[0] * self.peak_count
        peaks = [0]
        for stages, holdings in self._holdings:
            own = [sizes[stage] for stage in stages]
            peaks.extend(sum(map(mul, own, counts)) for counts in holdings)
        return max(peaks)

    @cached_property
    def _holdings(self) -> list[tuple[list[int], set[tuple[int, ...]]]]:
        """For each rank, its stages and every mix of their forwards that it ever holds."""
        result = []
        for rank, row in enumerate(self._rows):
            held = {stage: 0 for stage, holder in enumerate(self.placement) if holder == rank}
            mixes = set()
            for stage, kind, _ in row:
                held[stage] += _HELD[kind]
                if kind == FORWARD:
                    mixes.add(tuple(held.values()))
            result.append((list(held), mixes))
        return result

    def makespan(self, costs: Costs) -> float:
        """Equal to `simulate`'s."""
        order, placement, stages = self.schedule.order, self.placement, len(self.placement)
        durations = costs.by_stage(len(order), stages)
        latency, overhead = costs.latency, costs.overhead
        # When each input arrives, by stage and microbatch.
        activations = [[_NOT_YET if s else 0.0] * self.microbatches for s in range(stages)]
        gradients = [[_NOT_YET] * self.microbatches for _ in range(stages - 1)]
        gradients.append([0.0] * self.microbatches)
        # By kind and stage: its inputs, its cost, and the rank and the row that it sends to.
        nowhere, always = [0.0] * self.microbatches, [0.0] * self.microbatches
        routes: dict[str, list[tuple[list[float], float, int, list[float]]]] = {}
        for kind, times in durations.items():
            inputs, step = (activations, 1) if kind == FORWARD else (gradients, -1)
            routes[kind] = [
                (always, time, placement[s], nowhere)
                if kind == WEIGHT
                else (inputs[s], time, placement[s + step], inputs[s + step])
                if 0 <= s + step < stages
                else (inputs[s], time, placement[s], nowhere)
                for s, time in enumerate(times)
            ]
        free, reached, awake = [0.0] * len(order), [0] * len(order), set(range(len(order)))
        has_pairs = self._has_pairs
        while awake:
            rank = awake.pop()
            row, time, index = order[rank], free[rank], reached[rank]
            for index in range(reached[rank], len(row)):
                slot = row[index]
                if has_pairs and isinstance(slot, Overlap):
                    pair = [(routes[kind][stage], j) for stage, kind, j in parts(slot)]
                    arrivals = [route[0][j] for route, j in pair]
                    if min(arrivals) < 0:
                        break
                    time = max(time, *arrivals) + pair[0][0][1] + pair[1][0][1]
                    time += overhead * sum(route[2] != rank for route, _ in pair)
                    for (_, _, receiver, outputs), j in pair:
                        outputs[j] = time + latency if receiver != rank else 0.0
                        awake.add(receiver)
                    continue
                stage, kind, microbatch = slot  # type: ignore[misc]
                arriving, cost, receiver, outputs = routes[kind][stage]
                arrival = arriving[microbatch]
                if arrival > time:
                    time = arrival
                elif arrival < 0:
                    break
                time += cost
                if receiver == rank:
                    outputs[microbatch] = 0.0
                else:
                    time += overhead
                    outputs[microbatch] = time + latency
                    awake.add(receiver)
            else:
                index = len(row)
            free[rank], reached[rank] = time, index
        return max(free)
