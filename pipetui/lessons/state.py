"""Where a learner stands on one step. A lesson's figures are read off this state."""

from dataclasses import dataclass, replace
from typing import Self

from pipetui.editing.editor import Editor
from pipetui.jobs.prediction import Prediction
from pipetui.lessons.model import Changes, Forecast, LessonEvent, LessonStep
from pipetui.lessons.pipelines import predict_pipelines
from pipetui.lessons.puzzle import Puzzle
from pipetui.runs.state import RunState
from pipetui.sweeps.results import SweepState


@dataclass(frozen=True, eq=False)
class StepState:
    """What a learner has chosen, seen and run on one step.

    `chosen` changes the step's settings, and `seen` is what was done on the timeline. `predictions`
    has the step's own pipeline, and then any that the step sets against it. A `puzzle` is
    played in the `editor`.
    """

    step: LessonStep
    chosen: Changes
    predictions: tuple[Prediction, ...]
    puzzle: Puzzle | None = None
    editor: Editor | None = None
    guess: int | None = None
    seen: frozenset[LessonEvent] = frozenset()
    runs: tuple[RunState, ...] = ()
    race: SweepState | None = None

    @classmethod
    def of(cls, step: LessonStep, chosen: Changes | None = None) -> Self:
        """The step as it opens. Raises InputError for settings that do not work together."""
        predictions = predict_pipelines(step, chosen or {})
        puzzle = step.puzzle and Puzzle(step.settings, step.puzzle)
        return cls(step, chosen or {}, predictions, puzzle, puzzle.opened() if puzzle else None)

    def choosing(self, chosen: Changes) -> Self:
        """The state with other choices. Runs and races of the old settings are dropped."""
        return replace(self.of(self.step, chosen), seen=self.seen)

    def guessing(self, option: int) -> Self:
        return replace(self.forecast_case, guess=option)

    @property
    def forecast_case(self) -> Self:
        """The state with the changes whose effect is to be guessed, if there are any."""
        guess = self.step.guess
        return self.choosing(guess.then) if isinstance(guess, Forecast) else self
