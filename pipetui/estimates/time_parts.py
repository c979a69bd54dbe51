"""Where the time of an estimated step goes, on the mean rank."""

import math
from typing import NamedTuple

from pipetui.costs.gpus.constants import FITTED
from pipetui.costs.stages import StageCosts
from pipetui.costs.units import unit_ranges
from pipetui.estimates.formulas import Formulas
from pipetui.estimates.placed_costs import with_places
from pipetui.estimates.setup import Setup
from pipetui.estimates.times import Overheads
from pipetui.schedules.schedule import Schedule
from pipetui.timeline.model import Timeline


class TimeParts(NamedTuple):
    """Seconds that add up to the step. Traffic counts only as far as it is not hidden."""

    compute: float
    recomputation: float
    bubble: float
    tensor_parallel: float
    context_parallel: float
    expert_parallel: float
    data_parallel: float
    hand_offs: float
    offloading: float
    host: float
    optimizer: float

    def scaled(self, factor: float) -> "TimeParts":
        return TimeParts(*(factor * time for time in self))


TIME_NAMES = (
    *("compute", "recomputation", "bubble", "TP traffic", "CP traffic", "EP traffic"),
    *("DP traffic", "hand-offs", "offloading", "waiting for the host", "optimizer"),
)


def time_parts(
    setup: Setup, schedule: Schedule, costs: StageCosts, timeline: Timeline
) -> TimeParts:
    formulas, ranks = Formulas(setup, FITTED), schedule.processes
    each = [
        [count / ranks * time for time in _overheads(of_length, schedule, costs)]
        for of_length, count in setup.microbatch_setups
    ]
    own = Overheads(*map(math.fsum, zip(*each, strict=True)))
    share = schedule.microbatches / ranks
    apart = share * math.fsum(costs.work(ranks, schedule.stages))
    busy = math.fsum(lane.busy for lane in timeline.lanes) / ranks
    # What a pair saves is the experts' traffic, unless a typed figure says that it is more.
    experts = max(0.0, own.expert_parallel - max(0.0, apart - busy))
    own = own._replace(expert_parallel=experts)
    if (total := sum(own)) > busy:
        own = Overheads(*(time * busy / total for time in own))
    ending = math.fsum(costs.optimizer_time(schedule, rank) for rank in range(ranks)) / ranks
    stepping = min(ending, formulas.stepping_time() / ranks)
    after = math.fsum(part.end - part.start for lane in timeline.lanes for part in lane.intervals)
    sending = max(0.0, after / ranks - ending)
    return TimeParts(
        **own._replace(data_parallel=own.data_parallel + ending - stepping)._asdict(),
        compute=max(0.0, busy - sum(own)),
        bubble=max(0.0, timeline.extent - busy - sending - ending),
        hand_offs=sending,
        optimizer=stepping,
    )


def _overheads(setup: Setup, schedule: Schedule, costs: StageCosts) -> list[float]:
    """Each of `Overheads`, for one microbatch on all of the stages."""
    formulas, units = Formulas(setup, FITTED), setup.architecture.units
    each = [
        formulas.overheads(unit, is_leading, schedule.virtual_stages)
        for start, end in unit_ranges(costs.split)
        for unit, is_leading in with_places(units[start:end], setup.leading_layers)
    ]
    return list(map(math.fsum, zip(*each, strict=True)))
