"""Building an order in one pass: whenever a rank is free, a policy picks what it runs next."""

import random
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import accumulate
from typing import NamedTuple

from pipetui.planner.orders.problem import Order, Problem

_NEVER = 1 << 62
_NO_CAP = 1e6
FORWARDS_FIRST, BACKWARDS_FIRST, BY_TURNS = range(3)


class Policy(NamedTuple):
    """How a rank chooses among the work that it has, and when it would rather wait.

    `preference` decides between a forward and a backward that are both ready.
    `patience` is the share of a weight half that a rank idles for, if other work is on its way.
    `caution` is the same for a forward, if a backward is on its way.
    `lead` caps the forwards that a stage runs ahead of its backwards, in round trips.
    `reserve` is how much of their fair share of memory is kept free for a rank's later stages.
    `frees_first` runs a weight half ahead of a backward when a forward is waiting for room.
    `split_last` is how many of the last backwards are split where whole ones are cheaper.
    """

    preference: int
    patience: float
    caution: float
    lead: float
    reserve: float
    frees_first: bool
    split_last: int


def policies(problem: Problem, rng: random.Random) -> Iterator[Policy]:
    """Without end: first the ones that usually do best, then random ones."""
    microbatches = problem.microbatches
    splits = [microbatches]
    if any(problem.whole_saves):
        splits = [min(problem.processes, microbatches), microbatches, 0, 1]
    for usual in (
        # preference, patience, caution, lead, reserve, frees_first
        (BY_TURNS, 0.25, 0.0, 1.0, 1.0, True),
        (FORWARDS_FIRST, 1.0, 0.0, 0.75, 1.0, True),
        (BY_TURNS, 0.5, 1.0, 1.0, 1.0, True),
        (BY_TURNS, 0.5, 0.5, 0.5, 1.0, True),
        (BY_TURNS, 1.0, 1.0, 0.6, 1.0, True),
        (BACKWARDS_FIRST, 0.8, 0.0, 0.5, 1.0, True),
        (BY_TURNS, 0.0, 0.0, 1.0, 1.0, False),
        (BY_TURNS, 1.0, 1.0, _NO_CAP, 0.7, True),
    ):
        for split_last in splits:
            yield Policy(*usual, split_last)
    while True:
        yield Policy(
            preference=rng.choice((BY_TURNS, BY_TURNS, FORWARDS_FIRST, BACKWARDS_FIRST)),
            patience=rng.choice((0.0, 1.0, rng.random(), rng.random())),
            caution=rng.choice((0.0, 1.0, rng.random())),
            lead=rng.choice((_NO_CAP, 1.0, rng.uniform(0.3, 1.0), rng.uniform(0.3, 1.0))),
            reserve=rng.choice((1.0, rng.random())),
            frees_first=rng.random() < 0.7,
            split_last=rng.choice([*splits, rng.randint(0, microbatches)]),
        )


def _leads(problem: Problem, share: float, earliest: list[int]) -> list[int]:
    """How far each stage may run ahead: `share` of the forwards that fit into its round trip."""
    busy = problem.ticks.busy
    pace = max(1, *busy[: problem.stages])
    trips = (earliest[problem.backward_position(s)] - earliest[s] for s in range(problem.stages))
    return [max(1, round(1 + share * max(trip / pace - 1, 1e-3))) for trip in trips]


def _reserves(problem: Problem, share: float) -> list[int]:
    """Forwards that each stage always has room for. One each already rules out a deadlock.

    A stage's fair share follows how long it holds a microbatch, which is longer for early stages.
    """
    busy, travel, _, _ = problem.ticks
    lifetimes, round_trip = [0] * problem.stages, 0
    for stage in reversed(range(problem.stages)):
        back = problem.backward_position(stage)
        round_trip += busy[stage] + busy[back] + 2 * travel[back]
        lifetimes[stage] = 1 + round_trip + busy[problem.weight_position(stage)]
    reserves = [1] * problem.stages
    for stages, capacity in zip(problem.stages_on, problem.capacities, strict=True):
        spare = capacity - sum(problem.sizes[stage] for stage in stages)
        demand = sum(problem.sizes[stage] * lifetimes[stage] for stage in stages) or 1
        for stage in stages[1:]:
            fair = round(share * capacity * lifetimes[stage] / demand)
            extra = max(0, min(fair - 1, spare // max(1, problem.sizes[stage])))
            reserves[stage] += extra
            spare -= extra * problem.sizes[stage]
    return reserves


def build_order(problem: Problem, policy: Policy) -> Order:
    """This is the planner's hottest loop, which is why it is one function."""
    preference, patience, caution, lead, reserve, frees_first, split_last = policy
    stages, microbatches, sizes = problem.stages, problem.microbatches, problem.sizes
    busy, travel, whole, _ = problem.ticks
    rank_at, stage_at, stride, last = problem.rank_at, problem.stage_at, 3 * stages, 2 * stages - 1
    reserves = _reserves(problem, reserve)
    # When one microbatch would reach each position if it never had to wait.
    earliest = [0, *accumulate(busy[position] + travel[position + 1] for position in range(last))]
    leads = _leads(problem, lead, earliest)
    first_split = [microbatches - split_last if saves else 0 for saves in problem.whole_saves]
    latest_first = [on_rank[::-1] for on_rank in problem.stages_on]

    # By position: when each microbatch's input arrives, and when the next one's does.
    arrivals: list[list[int]] = [[0] * microbatches, *([] for _ in range(last))]
    due = [0] + [_NEVER] * last
    taken = [0] * (last + 1)
    # By microbatch: how far behind `earliest` it is running.
    delays = [_NEVER] * (microbatches + 1)
    held = [0] * stages
    room = list(problem.capacities)
    pending_weights: list[list[int]] = [[] for _ in room]
    went_forward = [False] * len(room)
    free = [0] * len(room)
    wake_time = [_NEVER] * len(room)
    wake_time[rank_at[0]] = 0
    wakeups = [(0, rank_at[0])]
    tasks: list[int] = []

    while wakeups:
        now, rank = heappop(wakeups)
        if wake_time[rank] != now:
            continue
        forward = backward = -1
        next_forward = next_backward = _NEVER
        spare, wants_room = room[rank], False
        for stage in latest_first[rank]:
            back = last - stage
            if taken[stage] - taken[back] < leads[stage]:
                time = due[stage]
                if sizes[stage] > spare:
                    wants_room = wants_room or time <= now
                elif time <= now:
                    if forward < 0:
                        forward = stage
                else:
                    if time == _NEVER:
                        time = delays[taken[stage]] + earliest[stage]
                    if now < time < next_forward:
                        next_forward = time
            if (short := reserves[stage] - held[stage]) > 0:
                spare -= short * sizes[stage]
            if (time := due[back]) <= now:
                backward = back
            else:
                if time == _NEVER:
                    time = delays[taken[back]] + earliest[back]
                if now < time < next_backward:
                    next_backward = time
        soonest = next_forward if next_forward < next_backward else next_backward

        forwards_turn = preference == FORWARDS_FIRST or (
            preference == BY_TURNS and not went_forward[rank]
        )
        if forward >= 0 and (
            forwards_turn or (backward < 0 and next_backward - now >= caution * busy[forward])
        ):
            position = forward
        elif (
            pending_weights[rank] and wants_room and frees_first and (forwards_turn or backward < 0)
        ):
            position = pending_weights[rank][0] % stride
        elif backward >= 0 or not pending_weights[rank]:
            position = backward
        else:
            position = pending_weights[rank][0] % stride
            if soonest - now < patience * busy[position]:
                position = -1
        if position < 0:
            wake_time[rank] = soonest
            if soonest != _NEVER:
                heappush(wakeups, (soonest, rank))
            continue

        stage, end = stage_at[position], now + busy[position]
        if position > last:
            tasks.append(pending_weights[rank].pop(0))
            held[stage] -= 1
            room[rank] += sizes[stage]
        else:
            microbatch = taken[position]
            taken[position] = microbatch + 1
            inputs = arrivals[position]
            due[position] = inputs[microbatch + 1] if microbatch + 1 < len(inputs) else _NEVER
            tasks.append(microbatch * stride + position)
            went_forward[rank] = position < stages
            if position < stages:
                held[stage] += 1
                room[rank] -= sizes[stage]
            elif microbatch < first_split[stage]:
                end = now + whole[stage]
                held[stage] -= 1
                room[rank] += sizes[stage]
            else:
                pending_weights[rank].append(microbatch * stride + last + 1 + stage)
            if position < last:
                arrival, receiver = end + travel[position + 1], rank_at[position + 1]
                arrivals[position + 1].append(arrival)
                delays[microbatch] = arrival - earliest[position + 1]
                if due[position + 1] == _NEVER:
                    due[position + 1] = arrival
                    wake = arrival if arrival > free[receiver] else free[receiver]
                    if wake < wake_time[receiver]:
                        wake_time[receiver] = wake
                        heappush(wakeups, (wake, receiver))
        free[rank] = wake_time[rank] = end
        heappush(wakeups, (end, rank))
    return Order(max(free), tasks)
