"""The event simulation: every action starts as early as it can."""

from pipetui.errors import InputError
from pipetui.schedules.actions import FORWARD, WEIGHT, parts
from pipetui.schedules.schedule import Schedule
from pipetui.settings.costs import Costs
from pipetui.timeline.model import PREDICTED, SEND, Interval, Lane, Span, Timeline

# NamedTuple's own constructor costs three times as much, which shows at a million spans.
_new_tuple = tuple.__new__


def simulate(schedule: Schedule, costs: Costs | None = None) -> Timeline:
    costs = costs or Costs()
    if len(schedule.sequence) < schedule.size:
        raise InputError(f"{schedule.name} deadlocks: pipetui check says where.")
    microbatches, stages, placement = schedule.microbatches, schedule.stages, schedule.placement
    durations = costs.by_stage(schedule.processes, stages)
    latency, overhead = costs.latency, costs.overhead
    # crosses[s] says whether stage s − 1 and stage s are on different ranks.
    crosses = [0 < s < stages and placement[s - 1] != placement[s] for s in range(stages + 1)]
    # When each stage's inputs arrive, by stage × M + microbatch. Inputs from the same rank
    # stay at 0: the rank's own order already puts them first.
    activations = [0.0] * (stages * microbatches)
    gradients = [0.0] * (stages * microbatches)
    free = [0.0] * schedule.processes
    upcoming = [iter(row) for row in schedule.order]
    spans: list[list[Span]] = [[] for _ in schedule.order]
    sends: list[list[Interval]] = [[] for _ in schedule.order]

    for rank in schedule.sequence:
        actions = parts(next(upcoming[rank]))
        time, hand_offs = free[rank], 0
        for stage, kind, microbatch in actions:
            if kind == WEIGHT:
                continue
            is_forward = kind == FORWARD
            arrival = (activations if is_forward else gradients)[stage * microbatches + microbatch]
            if arrival > time:
                time = arrival
            hand_offs += crosses[stage + is_forward]
        paired = False
        for stage, kind, microbatch in actions:
            end = time + durations[kind][stage]
            fields = (rank, time, end, stage, kind, microbatch, None, paired)
            spans[rank].append(_new_tuple(Span, fields))
            time, paired = end, True
        if hand_offs:
            if overhead:
                sends[rank].append(Interval(time, time + hand_offs * overhead, SEND))
                time += hand_offs * overhead
            for stage, kind, microbatch in actions:
                if kind == FORWARD:
                    if crosses[stage + 1]:
                        activations[(stage + 1) * microbatches + microbatch] = time + latency
                elif crosses[stage]:
                    gradients[(stage - 1) * microbatches + microbatch] = time + latency
        free[rank] = time

    lanes = tuple(map(Lane, spans, sends))
    return Timeline(schedule.name, PREDICTED, lanes, stages, microbatches, costs.in_seconds)
