"""Whether a schedule trains correctly and, if not, where it goes wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, KINDS, WEIGHT, Action, parts
from pipetui.schedules.deadlock import ring_of
from pipetui.schedules.schedule import Schedule

MAX_FAULTS = 20


class Fault(NamedTuple):
    """What is wrong, and the slot in the rank's order where it shows."""

    message: str
    rank: int
    slot: int


# Each action's rank, and its slot in that rank's order.
Places = dict[Action, tuple[int, int]]


def check(schedule: Schedule, *, allow_deadlock: bool = False) -> list[Fault]:
    """The first faults of the most basic kind present; none means that the schedule is valid."""
    places: Places = {}
    # Each test relies on the ones before it having passed.
    tests = [_duplicates, _strays, _missing, _misordered]
    for test in tests if allow_deadlock else [*tests, _deadlock]:
        if faults := list(islice(test(schedule, places), MAX_FAULTS)):
            return faults
    return []


def _duplicates(schedule: Schedule, places: Places) -> Iterator[Fault]:
    """Empty rows and repeated actions. This test also fills `places` for the others."""
    if not schedule.order:
        yield Fault("there are no actions: write a row for each rank, as in 0F0,0B0", 0, 0)
    for rank, row in enumerate(schedule.order):
        if not row:
            yield Fault(f"rank {rank} has no actions", rank, 0)
        for index, slot in enumerate(row):
            for action in parts(slot):
                if action in places:
                    yield Fault(f"{action} is a duplicate: it may run only once", rank, index)
                places.setdefault(action, (rank, index))


def _strays(schedule: Schedule, places: Places) -> Iterator[Fault]:
    """Actions on the wrong rank, or of a stage or a microbatch that is out of range."""
    votes: dict[int, Counter[int]] = defaultdict(Counter)
    for action, (rank, _) in places.items():
        votes[action.stage][rank] += 1
    homes = {stage: ranks.most_common(1)[0][0] for stage, ranks in votes.items()}
    absent = next(stage for stage in range(len(homes) + 1) if stage not in homes)
    microbatches = max(Counter((action.stage, action.kind) for action in places).values())
    backwards = Counter(action.stage for action in places if action.kind in (BACKWARD, INPUT))
    microbatches = max([microbatches, *backwards.values()])
    for action, (rank, index) in places.items():
        stage, _, microbatch = action
        if stage > absent:
            message = f"{action} is on stage {action.stage}, but no rank has stage {absent}"
        elif schedule.is_two_way and (home := schedule.rank_of(stage, microbatch)) != rank:
            way = "up" if action.microbatch in schedule.upward else "down"
            message = (
                f"{action} is on rank {rank}, but on its way {way} its stage is on rank {home}"
            )
        elif not schedule.is_two_way and homes[action.stage] != rank:
            message = f"{action} is on rank {rank}, but its stage is on rank {homes[stage]}"
            is_mirrored = len(homes) == schedule.processes == rank + stage + 1
            if is_mirrored and len(homes) % 2:
                message += "; a two-way order needs an even P"
        elif action.microbatch >= microbatches:
            message = f"{action} is out of range: microbatches run from 0 to {microbatches - 1}"
        else:
            continue
        yield Fault(message, rank, index)


def _missing(schedule: Schedule, places: Places) -> Iterator[Fault]:
    microbatches = 1 + max(action.microbatch for action in places)
    for stage in range(schedule.stages):
        for microbatch in range(microbatches):
            forward, whole, inputs, weights = (
                Action(stage, kind, microbatch) for kind in (FORWARD, BACKWARD, INPUT, WEIGHT)
            )
            present = [action for action in (forward, whole, inputs, weights) if action in places]
            if whole in places and present[-1] != whole:
                message = f"{present[-1]} repeats work: {whole} is already the whole backward"
                yield Fault(message, *places[present[-1]])
                continue
            is_split = inputs in places or weights in places
            for action in (forward, inputs, weights) if is_split else (forward, whole):
                if action in places:
                    continue
                message = (
                    f"{action} is missing, the {KINDS[action.kind].name} of "
                    f"microbatch {microbatch} on stage {stage}"
                )
                if present:
                    yield Fault(f"{message}, to go with {present[0]}", *places[present[0]])
                else:
                    rank = schedule.rank_of(stage, microbatch)
                    yield Fault(message, rank, len(schedule.order[rank]) - 1)


def _misordered(schedule: Schedule, places: Places) -> Iterator[Fault]:
    """Actions that come before their own stage's earlier work, and losses out of turn."""
    last_stage, expected = schedule.stages - 1, 0
    for action, place in places.items():
        if follows := KINDS[action.kind].follows:
            earlier = action._replace(kind=follows)
            if places[earlier] >= place:
                yield Fault(f"{action} must come after {earlier}", *place)
        # The order of the losses matters only to torch's runtime, which runs nothing two-way.
        elif action.stage == last_stage and expected >= 0 and not schedule.is_two_way:
            if action.microbatch != expected:
                yield Fault(
                    f"{action} comes before {last_stage}F{expected}. The last stage must run its "
                    "forwards in microbatch order: torch accepts this, then pairs backwards with "
                    "the wrong losses and trains on wrong gradients",
                    *place,
                )
            expected = expected + 1 if action.microbatch == expected else -1


def _deadlock(schedule: Schedule, places: Places) -> Iterator[Fault]:
    """A cycle of ranks that each wait for the next."""
    graph, words = schedule.graph, []
    ring = ring_of(graph)
    for stuck, needed in ring:
        rank, index = places[graph.actions[stuck]]
        words.append(
            f"rank {rank} is stuck at {schedule.order[rank][index]}, which needs "
            f"{graph.actions[needed]} from rank {graph.ranks[needed]}"
        )
    if ring:
        yield Fault("deadlock: " + "; ".join(words), *places[graph.actions[ring[0].stuck]])
