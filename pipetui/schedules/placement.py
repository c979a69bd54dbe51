"""How stages lie on ranks."""

STRAIGHT, LOOPED, V_SHAPED = "straight", "looped", "v"

# The rank of each stage.
Placement = tuple[int, ...]


def place(shape: str, processes: int, virtual_stages: int) -> Placement:
    """A V turns round at either end, however many stages there are."""
    ranks = range(processes)
    laps = (
        ranks[::-1] if shape == V_SHAPED and lap % 2 else ranks for lap in range(virtual_stages)
    )
    return tuple(rank for lap in laps for rank in lap)


def stages_by_rank(placement: Placement) -> list[list[int]]:
    held: list[list[int]] = [[] for _ in range(max(placement) + 1)]
    for stage, rank in enumerate(placement):
        held[rank].append(stage)
    return held


def shape_of(placement: Placement) -> str:
    processes = max(placement) + 1
    if placement == tuple(range(processes)):
        return STRAIGHT
    laps = len(placement) // processes
    return next((s for s in (LOOPED, V_SHAPED) if place(s, processes, laps) == placement), "custom")
