"""The units of work in a schedule, spelled as torch spells them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, product, repeat
from operator import add, itemgetter, mul
from typing import NamedTuple

FORWARD = "F"
BACKWARD = "B"
INPUT = "I"
WEIGHT = "W"


class ActionKind(NamedTuple):
    """What a kind of action does.

    `direction` is where its result goes: 1 to the next stage, −1 to the one before, 0 nowhere.
    `holds` is 1 if the action takes a microbatch's activations, and −1 if it frees them. `follows`
    is the kind that the same stage must have run first, for the same microbatch.

    Splitting a backward into I and W is from Qi et al. (2024), "Zero Bubble Pipeline Parallelism",
    arXiv 2401.10241, where I is called B.
    """

    name: str
    direction: int
    holds: int
    follows: str | None

    @property
    def short_name(self) -> str:
        return self.name.split()[0]


KINDS = {
    FORWARD: ActionKind("forward", 1, 1, None),
    BACKWARD: ActionKind("backward", -1, -1, FORWARD),
    INPUT: ActionKind("input backward", -1, 0, FORWARD),
    WEIGHT: ActionKind("weight backward", 0, -1, INPUT),
}

ACTION_PATTERN = re.compile(r"([0-9]{1,9})([FBIW])([0-9]{1,9})")
_OVERLAP = re.compile(r"\((\w+);(\w+)\)OVERLAP_F_B")


class Action(NamedTuple):
    """One stage's work of one kind on one microbatch."""

    stage: int
    kind: str
    microbatch: int

    def __str__(self) -> str:
        return f"{self.stage}{self.kind}{self.microbatch}"


# Mapped over a million actions, these take a fraction of the time of a loop that unpacks them.
stage_of, kind_of, microbatch_of = itemgetter(0), itemgetter(1), itemgetter(2)


def every_action(stages: Iterable[int], kind: str, microbatches: Iterable[int]) -> list[Action]:
    """The actions of one kind, stage by stage.

    This avoids Action's own constructor, which takes three times as long.
    """
    return list(map(tuple.__new__, repeat(Action), product(stages, [kind], microbatches)))


class Overlap(NamedTuple):
    """A forward and a backward issued as one, as in DualPipeV."""

    first: Action
    second: Action

    def __str__(self) -> str:
        return f"({self.first};{self.second})OVERLAP_F_B"


Slot = Action | Overlap


def parts(slot: Slot) -> tuple[Action, ...]:
    return slot if isinstance(slot, Overlap) else (slot,)


def taken_apart(slots: Iterable[Slot]) -> list[Action]:
    """The slots' actions, with each pair's two in turn."""
    return [action for slot in slots for action in parts(slot)]


def parse_action(text: str) -> Action | None:
    match = ACTION_PATTERN.fullmatch(text)
    return Action(int(match[1]), match[2], int(match[3])) if match else None


def parse_slot(text: str) -> Slot | None:
    if not (match := _OVERLAP.fullmatch(text)):
        return parse_action(text)
    first, second = parse_action(match[1]), parse_action(match[2])
    return Overlap(first, second) if first and second else None


def held_after(
    actions: Sequence[Action], sizes: Sequence[int] = (), growth: Sequence[int] = ()
) -> Iterator[int]:
    """What a rank holds after each of its actions.

    A forward takes its stage's entry in `sizes`, or 1. From I to W, the rank also holds the stage's
    entry in `growth`.
    """
    holds = {letter: kind.holds for letter, kind in KINDS.items()}
    changes: Iterator[int] = map(holds.__getitem__, map(kind_of, actions))
    if sizes:
        changes = map(mul, changes, map(sizes.__getitem__, map(stage_of, actions)))
    if any(growth):
        signs = {INPUT: 1, WEIGHT: -1}
        grown = (signs.get(kind, 0) * growth[stage] for stage, kind, _ in actions)
        changes = map(add, changes, grown)
    return accumulate(changes)
