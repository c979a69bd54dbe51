"""How stages lie on ranks."""

from collections import Counter
from collections.abc import Sequence

from pipetui.schedules.actions import Action

STRAIGHT, LOOPED, V_SHAPED, TWO_WAY = "straight", "looped", "v", "two-way"

# The rank of each stage. In a two-way pipeline, that of the copy which microbatches go down.
Placement = tuple[int, ...]


def place(shape: str, processes: int, virtual_stages: int) -> Placement:
    """A V turns round at either end, however many stages there are."""
    ranks = range(processes)
    laps = (
        ranks[::-1] if shape == V_SHAPED and lap % 2 else ranks for lap in range(virtual_stages)
    )
    return tuple(rank for lap in laps for rank in lap)


def stages_by_rank(placement: Placement, is_two_way: bool = False) -> list[list[int]]:
    held: list[list[int]] = [[] for _ in range(max(placement) + 1)]
    for stage, rank in enumerate(placement):
        held[rank].append(stage)
    if is_two_way:
        return [sorted(down + up) for down, up in zip(held, held[::-1], strict=True)]
    return held


def upward_microbatches(rows: Sequence[Sequence[Action]]) -> frozenset[int]:
    """Those that meet stage s on rank P − 1 − s, if others meet it on rank s.

    Each goes the way that most of its actions do, so that a misplaced one can be told apart.
    """
    last, votes = len(rows) - 1, Counter[int]()
    if len(rows) % 2 or any(action.stage > last for row in rows for action in row):
        return frozenset()
    for rank, row in enumerate(rows):
        for stage, _, microbatch in row:
            votes[microbatch] += (rank == last - stage) - (rank == stage)
    upward = frozenset(microbatch for microbatch, lead in votes.items() if lead > 0)
    return upward if any(lead < 0 for lead in votes.values()) else frozenset()


def shape_of(placement: Placement) -> str:
    processes = max(placement) + 1
    if placement == tuple(range(processes)):
        return STRAIGHT
    laps = len(placement) // processes
    return next((s for s in (LOOPED, V_SHAPED) if place(s, processes, laps) == placement), "custom")
