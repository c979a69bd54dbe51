"""A rank's part of a schedule as a list of instructions, with the hand-offs put in."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from pipetui.schedules.actions import Action
from pipetui.schedules.graph import NONE, Graph


class Operation(Enum):
    COMPUTE = auto()
    SEND = auto()
    RECEIVE = auto()


class Instruction(NamedTuple):
    """A hand-off's `action` is the one that takes it in, and `peer` is the rank at its far end."""

    operation: Operation
    action: Action
    peer: int


def program_of(graph: Graph, rank: int) -> Iterator[Instruction]:
    """Hand-offs are matched by their order, so every rank takes them in the graph's order."""
    actions, ranks = graph.actions, graph.ranks
    for node in graph.order:
        if ranks[node] == rank:
            yield Instruction(Operation.COMPUTE, actions[node], rank)
        if node in graph.pairs:  # a pair sends both its results at its end
            continue
        for sender in (node - 1, node) if node - 1 in graph.pairs else (node,):
            if (receiver := graph.receivers.get(sender)) is None:
                continue
            if ranks[sender] == rank:
                yield Instruction(Operation.SEND, actions[receiver], ranks[receiver])
            elif ranks[receiver] == rank:
                yield Instruction(Operation.RECEIVE, actions[receiver], ranks[sender])


def suppliers_of(graph: Graph) -> dict[Action, Action]:
    """For each action that takes its input from another stage, the action that makes it."""
    actions = graph.actions
    return {
        action: actions[source]
        for action, source in zip(actions, graph.sources, strict=True)
        if source != NONE and actions[source].stage != action.stage
    }
