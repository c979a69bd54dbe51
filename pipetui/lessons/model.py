"""What a lesson is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import Settings

Changes = Mapping[str, object]


class LessonEvent(StrEnum):
    """Something that a learner does. All but RUN and RACE are done on the timeline."""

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


class FigureCheck(NamedTuple):
    """A check on a figure, such as "bubble < 20%". The goal is a number or another figure."""

    figure: str
    relation: str
    goal: float | str


class Cursor(NamedTuple):
    """Where the timeline's cursor is when a step opens."""

    rank: int = 0
    time: float = 0.0


class Question(NamedTuple):
    """A multiple-choice question, with the index of the right option."""

    options: tuple[str, ...]
    answer: int


class Forecast(NamedTuple):
    """A guess at which way a figure will move. The simulator has the answer."""

    figure: str
    then: Changes


class Rules(NamedTuple):
    """The microbatches a rank may hold, whether backwards may be split, and the first order."""

    memory: int
    split_backwards: bool = False
    start: Schedule | None = None


@dataclass(frozen=True, eq=False)
class LessonStep:
    """One screen of a lesson: its words, its pipelines, and what the learner must do.

    `after` takes the place of `task` once the step is done. `versus` makes a second pipeline from
    the first. `controls` are the values that a learner can give to some settings. With
    `divide_costs`, typed costs are for the entire model and batch, and are divided by P × M.
    """

    settings: Settings
    text: str
    task: str
    after: str = ""
    versus: Changes | None = None
    controls: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    cursor: Cursor | None = None
    until: tuple[LessonEvent | FigureCheck, ...] = ()
    guess: Question | Forecast | None = None
    puzzle: Rules | None = None
    charts: bool = False
    divide_costs: bool = False

    @property
    def comparisons(self) -> list[FigureCheck]:
        return [check for check in self.until if isinstance(check, FigureCheck)]


@dataclass(frozen=True, eq=False)
class Lesson:
    """A lesson file's contents.

    Only bundled lessons have a `number`. `pairs` is the length of the lesson's races.
    """

    path: Path
    title: str
    summary: str
    steps: tuple[LessonStep, ...]
    pairs: int
    number: int | None = None

    @property
    def name(self) -> str:
        """The key that the lesson's progress is kept under."""
        return self.path.stem if self.number else str(self.path.resolve())
