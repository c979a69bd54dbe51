"""The units of work in a schedule, spelled as torch spells them."""

import re
from typing import NamedTuple

FORWARD = "F"
BACKWARD = "B"
INPUT = "I"
WEIGHT = "W"
KIND_NAMES = {
    FORWARD: "forward",
    BACKWARD: "backward",
    INPUT: "input backward",
    WEIGHT: "weight backward",
}

_ACTION = re.compile(r"([0-9]{1,9})([FBIW])([0-9]{1,9})")
_OVERLAP = re.compile(r"\((\w+);(\w+)\)OVERLAP_F_B")


class Action(NamedTuple):
    stage: int
    kind: str
    microbatch: int

    def __str__(self) -> str:
        return f"{self.stage}{self.kind}{self.microbatch}"


class Overlap(NamedTuple):
    """A forward and a backward issued as one, as in DualPipeV."""

    first: Action
    second: Action

    def __str__(self) -> str:
        return f"({self.first};{self.second})OVERLAP_F_B"


Slot = Action | Overlap


def parts(slot: Slot) -> tuple[Action, ...]:
    return slot if isinstance(slot, Overlap) else (slot,)


def parse_action(text: str) -> Action | None:
    match = _ACTION.fullmatch(text)
    return Action(int(match[1]), match[2], int(match[3])) if match else None


def parse_slot(text: str) -> Slot | None:
    if not (match := _OVERLAP.fullmatch(text)):
        return parse_action(text)
    first, second = parse_action(match[1]), parse_action(match[2])
    return Overlap(first, second) if first and second else None


def prerequisites(action: Action, stages: int) -> tuple[Action, ...]:
    """The actions that can supply this one's input: any one of them is enough."""
    stage, kind, microbatch = action
    if kind == FORWARD:
        return (Action(stage - 1, FORWARD, microbatch),) if stage else ()
    if kind == WEIGHT:
        return (Action(stage, INPUT, microbatch),)
    if stage == stages - 1:
        return (Action(stage, FORWARD, microbatch),)
    return Action(stage + 1, BACKWARD, microbatch), Action(stage + 1, INPUT, microbatch)
