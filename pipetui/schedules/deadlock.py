"""The ranks that wait for each other in an order that never ends."""

from typing import NamedTuple

from pipetui.schedules.graph import Graph


class Wait(NamedTuple):
    """A rank cannot start the node `stuck`, whose input would come from the node `needed`."""

    stuck: int
    needed: int


def never_run(graph: Graph) -> set[int]:
    return set(range(len(graph.actions))).difference(graph.order)


def ring_of(graph: Graph) -> list[Wait]:
    """Waits that close a circle: each needs a node that is held up behind the next one's.

    It is empty if there is no deadlock.
    """
    if not (unreached := never_run(graph)):
        return []
    stuck_at = {graph.ranks[node]: node for node in sorted(unreached, reverse=True)}
    rank = min(stuck_at)
    waits: dict[int, Wait] = {}
    while rank not in waits:
        node = stuck_at[rank]
        halves = (node, node + 1) if node in graph.pairs else (node,)
        needed = next(graph.sources[half] for half in halves if graph.sources[half] in unreached)
        waits[rank] = Wait(node, needed)
        rank = graph.ranks[needed]
    return list(waits.values())[list(waits).index(rank) :]
