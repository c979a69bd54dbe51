"""The edits that can be made to one rank's order. None adds work or takes any away."""

from collections.abc import Sequence
from typing import NamedTuple

from pipetui.base.errors import InputError
from pipetui.schedules.actions import (
    BACKWARD,
    FORWARD,
    INPUT,
    KINDS,
    WEIGHT,
    Action,
    Overlap,
    Slot,
    parts,
    taken_apart,
)

Row = tuple[Slot, ...]


class Edit(NamedTuple):
    """A rank's new order, the index that the picked block has in it, and what was done."""

    row: Row
    slot: int
    words: str


def block_name(slot: Slot, row: Sequence[Slot]) -> str:
    """As in "forward 3", or "2F3" where the rank has several stages."""
    if len({action.stage for action in taken_apart(row)}) > 1:
        return " with ".join(map(str, parts(slot)))
    return " with ".join(f"{KINDS[each.kind].name} {each.microbatch}" for each in parts(slot))


def move(row: Row, index: int, to: int) -> Edit:
    slot = row[index]
    if not 0 <= to < len(row):
        raise InputError(
            f"{block_name(slot, row)} is the rank's {'first' if to < 0 else 'last'} block."
        )
    others = row[:index] + row[index + 1 :]
    side = "before" if to < index else "after"
    words = f"{block_name(slot, row)} moved {side} {block_name(row[to], row)}"
    return Edit((*others[:to], slot, *others[to:]), to, words)


def split_or_join(row: Row, index: int) -> Edit:
    """Split a backward, or join the halves of one where its I is. A pair is taken apart."""
    slot = row[index]
    if isinstance(slot, Overlap):
        words = f"{slot.first} and {slot.second} now run in turn"
        return Edit((*row[:index], *slot, *row[index + 1 :]), index, words)
    if slot.kind == FORWARD:
        raise InputError("Only a backward can be split. Pick one first.")
    whole, inputs, weights = (slot._replace(kind=kind) for kind in (BACKWARD, INPUT, WEIGHT))
    if slot == whole:
        words = f"{block_name(whole, row)} is split into I and W"
        return Edit((*row[:index], inputs, weights, *row[index + 1 :]), index + 1, words)
    if inputs not in row:
        raise InputError(f"{inputs} is in a pair. Take the pair apart first.")
    joined = tuple(whole if each == inputs else each for each in row if each != weights)
    return Edit(joined, joined.index(whole), f"{block_name(whole, row)} is whole again")


def split_all(row: Row) -> Row:
    """With each backward that is not in a pair split, and its W right after its I."""
    split: list[Slot] = []
    for slot in row:
        if isinstance(slot, Action) and slot.kind == BACKWARD:
            split += [slot._replace(kind=INPUT), slot._replace(kind=WEIGHT)]
        else:
            split.append(slot)
    return tuple(split)


def join_all(row: Row) -> Row:
    """With each backward whose I is not in a pair joined."""
    inputs = [slot for slot in row if isinstance(slot, Action) and slot.kind == INPUT]
    whole: dict[Slot, Slot] = {each: each._replace(kind=BACKWARD) for each in inputs}
    weights = {each._replace(kind=WEIGHT) for each in inputs}
    return tuple(whole.get(slot, slot) for slot in row if slot not in weights)
