"""What a lesson is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from pipetui.settings.model import Settings

Changes = Mapping[str, object]


class Event(StrEnum):
    """Something that a learner does. Those before RUN are done on the timeline."""

    GAP = "gap"
    FORWARD = "forward"
    BACKWARD = "backward"
    INPUT = "input"
    WEIGHT = "weight"
    END = "end"
    PATH = "path"
    CRITICAL_PATH = "critical path"
    RUN = "run"
    RACE = "race"


class Comparison(NamedTuple):
    """`goal` is a number, or the name of another figure."""

    figure: str
    relation: str
    goal: float | str


class Cursor(NamedTuple):
    rank: int = 0
    time: float = 0.0


class Question(NamedTuple):
    options: tuple[str, ...]
    answer: int


class Forecast(NamedTuple):
    """A guess at which way a figure will move. The simulator has the answer."""

    figure: str
    then: Changes


class Rules(NamedTuple):
    """A puzzle's: the microbatches that a rank may hold, and whether a backward is I and W."""

    memory: int
    split_backwards: bool = False


@dataclass(frozen=True, eq=False)
class Step:
    """`after` takes the place of `task` once the step is done.

    `versus` makes a second pipeline from the first. `controls` are the values that a learner can
    give to some settings. With `divide_costs`, typed costs are the whole model's on a whole batch.
    """

    settings: Settings
    text: str
    task: str
    after: str = ""
    versus: Changes | None = None
    controls: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    cursor: Cursor | None = None
    until: tuple[Event | Comparison, ...] = ()
    guess: Question | Forecast | None = None
    puzzle: Rules | None = None
    charts: bool = False
    divide_costs: bool = False

    @property
    def comparisons(self) -> list[Comparison]:
        return [check for check in self.until if isinstance(check, Comparison)]


@dataclass(frozen=True, eq=False)
class Lesson:
    """Only the bundled ones have a `number`. `pairs` is the length of its races."""

    path: Path
    title: str
    summary: str
    steps: tuple[Step, ...]
    pairs: int
    number: int | None = None

    @property
    def name(self) -> str:
        """What its progress is kept under."""
        return self.path.stem if self.number else str(self.path.resolve())
