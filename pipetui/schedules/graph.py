"""Who needs whom: each action's rank, its input, and whether that input crosses a link."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, compress, count

from pipetui.schedules.actions import KINDS, Action

NONE = -1


def _supplier(stage: int, kind: str, stages: int) -> tuple[int, int]:
    """The stage and direction of the action whose result is this one's input."""
    _, direction, _, follows = KINDS[kind]
    if follows and not (direction and stage - direction < stages):
        return stage, KINDS[follows].direction
    return stage - direction, direction


class Graph:
    """The actions as nodes, numbered rank by rank in the order in which they run.

    An input is looked up by stage and microbatch, so a stage may be on several ranks. The rows
    need not be complete: an input that is not among them is NONE, as is the first stage's.
    `paired` gives, for each rank, the indexes of the second halves of its overlapped pairs.
    """

    def __init__(
        self, rows: Sequence[Sequence[Action]], stages: int, paired: Sequence[Collection[int]] = ()
    ) -> None:
        self.actions = list(chain.from_iterable(rows))
        self.firsts = [0, *accumulate(map(len, rows))]
        self.ranks = list(chain.from_iterable([rank] * len(row) for rank, row in enumerate(rows)))
        # The first half of each pair. The second is the next node.
        self.pairs = {
            first + index - 1
            for first, indexes in zip(self.firsts, paired, strict=False)
            for index in indexes
            if index
        }
        self.sources = self._find_sources(stages)

    def _find_sources(self, stages: int) -> Sequence[int]:
        nodes: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        every = range(stages)
        gives = {kind: [nodes[s, KINDS[kind].direction] for s in every] for kind in KINDS}
        takes = {kind: [nodes[_supplier(s, kind, stages)] for s in every] for kind in KINDS}
        for node, (stage, kind, microbatch) in enumerate(self.actions):
            gives[kind][stage][microbatch] = node
        return array("i", [takes[kind][s].get(each, NONE) for s, kind, each in self.actions])

    def locate(self, node: int) -> tuple[int, int]:
        """Its rank, and its index among that rank's actions."""
        rank = self.ranks[node]
        return rank, node - self.firsts[rank]

    @cached_property
    def links(self) -> list[int]:
        """The link that each input crosses, or 0. Link s joins stage s − 1 and stage s."""
        ranks, backwards = self.ranks, {kind: KINDS[kind].direction < 0 for kind in KINDS}
        return [
            0 if source == NONE or ranks[source] == rank else stage + backwards[kind]
            for (stage, kind, _), rank, source in zip(
                self.actions, ranks, self.sources, strict=True
            )
        ]

    def hand_offs(self) -> Iterator[tuple[int, int]]:
        """Each sender with its receiver on another rank."""
        return compress(zip(self.sources, count()), self.links)

    @cached_property
    def waits(self) -> Sequence[int]:
        """The node at whose end each input is sent. A pair sends both its results at its end."""
        if not (pairs := self.pairs):
            return self.sources
        return array("i", [source + (source in pairs) for source in self.sources])

    @cached_property
    def order(self) -> Sequence[int]:
        """The nodes, each after all that it waits for. A pair waits for both of its inputs.

        Nodes that a deadlock never reaches are left out.
        """
        waits, pairs, firsts = self.waits, self.pairs, self.firsts
        # The last entry stands for NONE.
        is_done = [False] * len(waits) + [True]
        order: list[int] = []
        reached = firsts[:-1]
        awake = list(reversed(range(len(reached))))
        waiting: dict[int, list[int]] = {}
        while awake:
            rank = awake.pop()
            for node in range(reached[rank], firsts[rank + 1]):
                needed = waits[node]
                if node in pairs and is_done[needed]:
                    needed = waits[node + 1]
                if not is_done[needed]:
                    reached[rank] = node
                    waiting.setdefault(needed, []).append(rank)
                    break
                is_done[node] = True
                order.append(node)
                if node in waiting:
                    awake += waiting.pop(node)
        return array("i", order)
