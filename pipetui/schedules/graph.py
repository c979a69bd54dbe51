"""Who needs whom: each action's rank, its input, and whether that input crosses a link."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, compress, count, repeat, starmap
from typing import TypeVar

from pipetui.schedules.actions import KINDS, Action, microbatch_of

NONE = -1
Value = TypeVar("Value")


def _supplier(stage: int, kind: str, stages: int) -> tuple[int, int]:
    """The stage and direction of the action that supplies the input of this stage and kind."""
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
        # Whatever depends only on an action's stage and kind is worked out once for each.
        self._works = [(stage, kind) for kind in KINDS for stage in range(stages)]
        offsets = {kind: index * stages for index, kind in enumerate(KINDS)}
        self._work_of = [offsets[action.kind] + action.stage for action in self.actions]
        self.sources = self._find_sources(stages)

    def by_node(self, value: Callable[[int, str], Value]) -> Iterator[Value]:
        """For each node, the value of its stage and kind."""
        return map(list(starmap(value, self._works)).__getitem__, self._work_of)

    @cached_property
    def nodes_by_work(self) -> dict[tuple[int, str], list[int]]:
        """The nodes of each stage and kind that has any."""
        nodes = defaultdict(list)
        for node, work in enumerate(self._work_of):
            nodes[self._works[work]].append(node)
        return dict(nodes)

    def _find_sources(self, stages: int) -> Sequence[int]:
        """For each node, the node that supplies its input.

        Each action is filed under its stage and direction, and then by microbatch.
        """
        nodes: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        microbatches = list(map(microbatch_of, self.actions))
        own = self.by_node(lambda stage, kind: nodes[stage, KINDS[kind].direction])
        for filed, microbatch, node in zip(own, microbatches, count()):
            filed[microbatch] = node
        suppliers = self.by_node(lambda stage, kind: nodes[_supplier(stage, kind, stages)])
        return array("i", list(map(dict.get, suppliers, microbatches, repeat(NONE))))

    def locate(self, node: int) -> tuple[int, int]:
        """A node's rank, and its index among the rank's actions."""
        rank = self.ranks[node]
        return rank, node - self.firsts[rank]

    @cached_property
    def links(self) -> list[int]:
        """The link that each input crosses, or 0. Link s joins stage s − 1 and stage s."""
        ranks = self.ranks
        links = self.by_node(lambda stage, kind: stage + 1 if KINDS[kind].direction < 0 else stage)
        return [
            0 if source == NONE or ranks[source] == rank else link
            for link, rank, source in zip(links, ranks, self.sources, strict=True)
        ]

    def hand_offs(self) -> Iterator[tuple[int, int]]:
        """Each sender with its receiver on another rank."""
        return compress(zip(self.sources, count()), self.links)

    @cached_property
    def send_counts(self) -> list[int]:
        """For each node, how many hand-offs leave at its end."""
        counts = [0] * len(self.actions)
        for _, receiver in self.hand_offs():
            counts[self.waits[receiver]] += 1
        return counts

    @cached_property
    def receivers(self) -> dict[int, int]:
        """For each sender, the node on another rank that takes its result."""
        return dict(self.hand_offs())

    @cached_property
    def waits(self) -> Sequence[int]:
        """The node at whose end each input is sent. A pair sends both its results at its end."""
        if not (pairs := self.pairs):
            return self.sources
        return [source + 1 if source in pairs else source for source in self.sources]

    @property
    def has_deadlock(self) -> bool:
        return len(self.order) < len(self.actions)

    @cached_property
    def order(self) -> Sequence[int]:
        """The nodes, each after all that it waits for. A pair waits for both of its inputs.

        Nodes that a deadlock never reaches are left out.
        """
        waits, pairs, firsts = self.waits, self.pairs, self.firsts
        # The last entry stands for NONE.
        is_done = [False] * len(waits) + [True]
        order: list[int] = []
        reached, awake = firsts[:-1], list(range(len(firsts) - 1))
        waiting_for: list[list[int]] = [[] for _ in awake]
        for rank in awake:  # the list grows as ranks wake
            node, end = reached[rank], firsts[rank + 1]
            while (
                node < end
                and is_done[waits[node]]
                and (node not in pairs or is_done[waits[node + 1]])
            ):
                is_done[node] = True
                order.append(node)
                node += 1
            if node > reached[rank]:
                awake += waiting_for[rank]
                reached[rank], waiting_for[rank] = node, []
            if node < end:
                needed = waits[node + 1] if is_done[waits[node]] else waits[node]
                waiting_for[self.ranks[needed]].append(rank)
        return array("i", order)
