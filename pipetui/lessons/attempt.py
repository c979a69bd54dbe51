"""What a learner has done on one step, and the figures and timelines that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from pipetui.lessons import checks, figures, templates
from pipetui.lessons.figures import Figure
from pipetui.lessons.model import Comparison, Event, Forecast, Question, Step
from pipetui.lessons.pipelines import can_race, predict_pipelines
from pipetui.lessons.puzzle import Board, Puzzle
from pipetui.runs.state import RunState
from pipetui.runs.task import Status
from pipetui.settings.jobs import Job, make_job
from pipetui.settings.prediction import Prediction
from pipetui.sweeps import verdicts
from pipetui.sweeps.results import SweepState
from pipetui.timeline.model import Timeline

_WAYS = ("it falls", "it stays the same", "it rises")


def figure_names(step: Step, *, is_done: bool) -> list[str]:
    """Those that `Attempt.figure` knows. What is measured is known only once the step is done."""
    if step.puzzle:
        return ["P", "M", "par", "memory_limit", "step_time"]
    is_pair, names = step.versus is not None, figures.PREDICTED.names("")
    if is_pair:
        names += figures.PREDICTED.names("versus.") + figures.PREDICTED_PAIR.names("")
    if any(isinstance(check, Comparison) for check in step.until):
        names.append("goal")
    if isinstance(step.guess, Forecast):
        names += figures.PREDICTED.names("before.") + figures.PREDICTED.names("then.")
    if is_done and Event.RUN in step.until:
        names += figures.MEASURED.names("run.")
        if is_pair:
            names += figures.MEASURED.names("versus.run.") + figures.MEASURED_PAIR.names("run.")
    return names + ["race.verdict"] * (is_done and Event.RACE in step.until)


@dataclass(frozen=True, eq=False)
class Attempt:
    """`chosen` has the controls that were moved, and `seen` what was done on the timeline."""

    step: Step
    chosen: Mapping[str, object] = field(default_factory=dict)
    guess: int | None = None
    seen: frozenset[Event] = frozenset()
    runs: tuple[RunState, ...] = ()
    race: SweepState | None = None
    board: Board | None = None

    @classmethod
    def of(cls, step: Step) -> "Attempt":
        return cls(step, board=step.puzzle and Board(Puzzle(step.settings, step.puzzle)))

    def changed(self, **changes: object) -> "Attempt":
        """For changes that leave the settings alone, and so the timelines on show."""
        changed = replace(self, **changes)  # type: ignore[arg-type]
        vars(changed)["predictions"] = self.predictions
        return changed

    @cached_property
    def predictions(self) -> tuple[Prediction, ...]:
        """The step's own pipeline, and then any that it is set against."""
        step = self.step
        if isinstance(step.guess, Forecast) and self.guess is not None:
            return predict_pipelines(step.settings.updated(step.guess.then), step.versus)
        return predict_pipelines(step.settings.updated(self.chosen), step.versus)

    @property
    def jobs(self) -> list[Job]:
        """Raises InputError if they cannot run."""
        if board := self.board:
            return [
                make_job(replace(self.step.settings, schedule=board.schedule.name), board.schedule)
            ]
        return [make_job(each.settings, each.schedule) for each in self.predictions]

    @property
    def trial(self) -> Event | None:
        """What starting this step does: RUN, RACE or nothing."""
        if self.board:
            return Event.RUN if self.board.is_full else None
        until = self.step.until
        if Event.RACE in until and (self.has_run or Event.RUN not in until):
            return Event.RACE
        return Event.RUN if Event.RUN in until else None

    @property
    def can_race(self) -> bool:
        return bool(self.trial) and can_race(self.predictions)

    @property
    def has_run(self) -> bool:
        wanted = 1 if self.step.versus is None else 2
        return [run.status for run in self.runs] == [Status.FINISHED] * wanted

    @property
    def has_raced(self) -> bool:
        race = self.race
        return bool(race and race.status is Status.FINISHED and not race.failures)

    @property
    def timelines(self) -> list[Timeline]:
        """What was measured takes the place of what was predicted."""
        measured: list[Timeline | None] = []
        if self.race and self.has_raced:
            measured = [self.race.typical_timeline(index) for index in (1, 0)]
        elif self.has_run:
            measured = [run.typical_timeline for run in self.runs]
        if shown := [timeline for timeline in measured if timeline]:
            return shown
        return [self.board.timeline] if self.board else [x.timeline for x in self.predictions]

    @cached_property
    def question(self) -> Question | None:
        if not isinstance(guess := self.step.guess, Forecast):
            return guess
        before, then = (
            Attempt(self.step, guess=given).figure(guess.figure).value for given in (None, 0)
        )
        return Question(_WAYS, 1 + (then > before) - (then < before))

    @property
    def is_done(self) -> bool:
        if self.board:
            return self.board.makes_par
        if self.step.guess:
            return self.guess is not None
        happened = {*self.seen, *[Event.RUN] * self.has_run, *[Event.RACE] * self.has_raced}
        return all(
            checks.holds(check, self.figure) if isinstance(check, Comparison) else check in happened
            for check in self.step.until
        )

    def fill(self, template: str) -> str:
        return templates.fill(template, self.figure)

    def figure(self, name: str) -> Figure:
        if self.board:
            return _puzzle_figures(self.board)[name]
        if name == "goal":
            first = next(check for check in self.step.until if isinstance(check, Comparison))
            return checks.goal_of(first, self.figure)
        if self.race and name == "race.verdict":
            own = next(row for row in self.race.rows if not row.is_baseline)
            return Figure(verdicts.row_sentence(self.race, own), str)
        *scopes, name = name.split(".")
        if scopes in (["before"], ["then"]):
            return Attempt(self.step, guess=0 if "then" in scopes else None).figure(name)
        which = int("versus" in scopes)
        if "run" not in scopes:
            if name in figures.PREDICTED_PAIR:
                return figures.PREDICTED_PAIR[name](self.predictions)
            return figures.PREDICTED[name](self.predictions[which])
        summaries = [run.summary for run in self.runs]
        if name in figures.MEASURED_PAIR:
            return figures.MEASURED_PAIR[name](summaries)
        return figures.MEASURED[name](summaries[which])


def _puzzle_figures(board: Board) -> dict[str, Figure]:
    puzzle = board.puzzle
    values = {
        "P": puzzle.settings.processes,
        "M": puzzle.settings.microbatches,
        "par": puzzle.par,
        "memory_limit": puzzle.rules.memory,
        "step_time": board.step_time,
    }
    return {name: Figure(value) for name, value in values.items()}
