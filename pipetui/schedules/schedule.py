"""A schedule: for each rank, the actions it runs, in order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from pipetui.schedules.actions import (
    BACKWARD,
    FORWARD,
    WEIGHT,
    Action,
    Overlap,
    Slot,
    parse_slot,
    parts,
)

MAX_ACTIONS = 2_000_000


@dataclass(frozen=True)
class Schedule:
    """Anything but `name`, `order` and `actions` assumes a complete order: see `check`."""

    name: str
    order: tuple[tuple[Slot, ...], ...]

    @classmethod
    def from_strings(cls, name: str, order: Iterable[Iterable[str]]) -> "Schedule":
        """The inverse of `strings`. People's files go through `csv_format` instead."""
        return cls(name, tuple(tuple(map(_strict_slot, row)) for row in order))

    def strings(self) -> list[list[str]]:
        return [[str(slot) for slot in row] for row in self.order]

    def actions(self, rank: int) -> Iterator[Action]:
        """The rank's actions, with overlapped pairs taken apart."""
        for slot in self.order[rank]:
            if isinstance(slot, Overlap):
                yield from slot
            else:
                yield slot

    @property
    def processes(self) -> int:
        return len(self.order)

    @cached_property
    def placement(self) -> tuple[int, ...]:
        """The rank of each stage."""
        ranks = {a.stage: rank for rank in range(self.processes) for a in self.actions(rank)}
        return tuple(ranks[stage] for stage in range(len(ranks)))

    @property
    def stages(self) -> int:
        return len(self.placement)

    @cached_property
    def microbatches(self) -> int:
        return 1 + max(action.microbatch for action in self.actions(0))

    @property
    def virtual_stages(self) -> int:
        """The most stages on one rank."""
        return max(len(self.stages_on(rank)) for rank in range(self.processes))

    @property
    def size(self) -> int:
        return sum(map(len, self.order))

    def stages_on(self, rank: int) -> list[int]:
        return [stage for stage, holder in enumerate(self.placement) if holder == rank]

    def peak_microbatches(self) -> list[float]:
        share = self.processes / self.stages
        return [
            share * max(held_counts(action.kind for action in self.actions(rank)))
            for rank in range(self.processes)
        ]

    @cached_property
    def sequence(self) -> Sequence[int]:
        """Ranks, one entry a slot, in an order in which every slot's inputs come before it.

        It is shorter than `size` when the schedule deadlocks.
        """
        microbatches, placement = self.microbatches, self.placement
        last = self.stages - 1
        # Indexed by (stage + 1) × M + microbatch, with a finished stage padding either end.
        edge = b"\1" * microbatches
        forwarded = bytearray(edge + bytes(microbatches * (last + 1)))
        backwarded = bytearray(bytes(microbatches * (last + 2)) + edge)
        position = [0] * self.processes
        awake = set(range(self.processes))
        sequence: list[int] = []
        while awake:
            rank = awake.pop()
            row, index = self.order[rank], position[rank]
            while index < len(row):
                actions = parts(row[index])
                for stage, kind, microbatch in actions:
                    cell = (stage + 1) * microbatches + microbatch
                    if kind == FORWARD:
                        if not forwarded[cell - microbatches]:
                            break
                    elif kind == WEIGHT:
                        if not backwarded[cell]:
                            break
                    elif not (forwarded[cell] and backwarded[cell + microbatches]):
                        break
                else:
                    for stage, kind, microbatch in actions:
                        cell = (stage + 1) * microbatches + microbatch
                        if kind == FORWARD:
                            forwarded[cell] = 1
                            if stage < last:
                                awake.add(placement[stage + 1])
                        elif kind != WEIGHT:
                            backwarded[cell] = 1
                            if stage:
                                awake.add(placement[stage - 1])
                    sequence.append(rank)
                    index += 1
                    continue
                break
            position[rank] = index
        return sequence


def held_counts(kinds: Iterable[str]) -> Iterator[int]:
    """How many forwards' activations a rank holds after each of its actions."""
    held = 0
    for kind in kinds:
        if kind == FORWARD:
            held += 1
        elif kind in (BACKWARD, WEIGHT):
            held -= 1
        yield held


def _strict_slot(text: str) -> Slot:
    if (slot := parse_slot(text)) is None:
        raise ValueError(f"{text!r} is not an action")
    return slot
