"""Where a step's time goes, and which part of it a prediction missed by most."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from pipetui.jobs.prediction import Prediction
from pipetui.traces.assembly import StepFigures

PART_NAMES = ("in compute", "in the bubble", "outside the schedule")
IDLE = 1


class StepParts(NamedTuple):
    """A step's time, as the mean rank spends it."""

    compute: float
    idle: float
    outside: float

    @classmethod
    def of(cls, makespan: float, bubble: float, total: float) -> "StepParts":
        return cls(makespan * (1 - bubble), makespan * bubble, total - makespan)

    @classmethod
    def measured(cls, step: StepFigures) -> "StepParts":
        return cls.of(step.makespan, step.bubble, step.seconds)

    @classmethod
    def predicted(cls, prediction: Prediction) -> "StepParts":
        timeline = prediction.timeline
        return cls.of(timeline.makespan, prediction.bubble, timeline.extent)

    @classmethod
    def median(cls, steps: Sequence["StepParts"]) -> "StepParts":
        return cls(*map(median, zip(*steps, strict=True)))

    def times(self, factor: float) -> "StepParts":
        return StepParts(*(factor * part for part in self))

    def minus(self, other: "StepParts") -> "StepParts":
        return StepParts(*(own - theirs for own, theirs in zip(self, other, strict=True)))


def most_missed(measured: StepParts, predicted: StepParts, *, was_slower: bool) -> int | None:
    """The index of the part that did most to make a step slower than predicted, or faster."""
    misses = measured.minus(predicted).times(1 if was_slower else -1)
    return misses.index(max(misses)) if max(misses) > 0 else None
