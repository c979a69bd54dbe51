"""Random valid schedules, built without the checker's help."""

from pipetui.schedules.actions import Action
from pipetui.schedules.schedule import Schedule


def random_schedule(rng, processes, stages, microbatches):
    """Runs a random ready action until none is left, so the order cannot deadlock."""
    placement = [*range(processes), *(rng.randrange(processes) for _ in range(stages - processes))]
    rng.shuffle(placement)
    order = [[] for _ in range(processes)]
    ready = [Action(0, "F", microbatch) for microbatch in range(microbatches)]
    last, next_loss = stages - 1, 0
    while ready:
        allowed = [a for a in ready if a[:2] != (last, "F") or a.microbatch == next_loss]
        stage, kind, microbatch = action = rng.choice(allowed)
        ready.remove(action)
        order[placement[stage]].append(action)
        if kind == "F" and stage < last:
            ready.append(Action(stage + 1, "F", microbatch))
        elif kind == "F":
            next_loss += 1
            ready.append(Action(stage, rng.choice("BI"), microbatch))
        elif kind != "W" and stage:
            ready.append(Action(stage - 1, rng.choice("BI"), microbatch))
        if kind == "I":
            ready.append(Action(stage, "W", microbatch))
    return Schedule("random", tuple(map(tuple, order)))
