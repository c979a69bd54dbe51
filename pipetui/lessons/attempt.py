"""What a learner has done on one step, and whether that is enough."""

from dataclasses import replace
from functools import cached_property, lru_cache

from pipetui.jobs.job import Job, make_job
from pipetui.lessons import templates
from pipetui.lessons.checks import RELATIONS
from pipetui.lessons.figures import FIGURES, Figure, goal_of
from pipetui.lessons.model import Changes, FigureCheck, Forecast, LessonEvent, LessonStep, Question
from pipetui.lessons.pipelines import predict_pipelines
from pipetui.lessons.state import StepState
from pipetui.runs.task import Status
from pipetui.sweeps.races import can_pair
from pipetui.timeline.metrics import peak_held
from pipetui.timeline.model import Timeline

_FALLS, _STAYS, _RISES = _DIRECTIONS = ("it falls", "it stays the same", "it rises")


@lru_cache(maxsize=1)
def _highest_peak(step: LessonStep) -> float:
    """Over each value of the step's controls, and the changes that it asks a guess about."""
    choices: list[Changes] = [{name: x} for name, values in step.controls.items() for x in values]
    if isinstance(step.guess, Forecast):
        choices.append(step.guess.then)
    predictions = [each for chosen in choices for each in predict_pipelines(step, chosen)]
    return max((peak_held(each.timeline) for each in predictions), default=0.0)


class Attempt(StepState):
    """A step's state, with its figures and whether the step is done."""

    @cached_property
    def question(self) -> Question | None:
        if not isinstance(guess := self.step.guess, Forecast):
            return guess
        before = self.choosing({}).figure(guess.figure).value
        after = self.forecast_case.figure(guess.figure).value
        right = _RISES if after > before else _FALLS if after < before else _STAYS
        return Question(_DIRECTIONS, _DIRECTIONS.index(right))

    @property
    def jobs(self) -> list[Job]:
        """The step's pipelines as jobs. Raises InputError if they cannot run."""
        if self.editor:
            schedule = self.editor.schedule
            return [make_job(replace(self.step.settings, schedule=schedule.name), schedule)]
        return [make_job(each.settings, each.schedule) for each in self.predictions]

    @property
    def to_start(self) -> LessonEvent | None:
        """What the key that starts things does here: RUN, RACE or nothing."""
        if self.editor:
            return None if self.editor.timeline.ring else LessonEvent.RUN
        until = self.step.until
        if LessonEvent.RACE in until and (self.has_run or LessonEvent.RUN not in until):
            return LessonEvent.RACE
        return LessonEvent.RUN if LessonEvent.RUN in until else None

    @property
    def can_race(self) -> bool:
        settings = [each.settings for each in self.predictions]
        return bool(self.to_start) and len(settings) == 2 and can_pair(*settings)

    @property
    def has_run(self) -> bool:
        return [run.status for run in self.runs] == [Status.FINISHED] * len(self.predictions)

    @property
    def has_raced(self) -> bool:
        race = self.race
        return bool(race and race.status is Status.FINISHED and not race.failures)

    @property
    def timelines(self) -> list[Timeline]:
        """The timelines to show: measured ones if there are any, or else predicted."""
        measured: list[Timeline | None] = []
        if self.race and self.has_raced:
            measured = [self.race.typical_timeline(index) for index in (1, 0)]
        elif self.has_run:
            measured = [run.typical_timeline for run in self.runs]
        if shown := [timeline for timeline in measured if timeline]:
            return shown
        return [self.editor.timeline] if self.editor else [x.timeline for x in self.predictions]

    @property
    def least_extent(self) -> float:
        """How long the time axis stays, so that a schedule is seen to grow or a step to shrink."""
        if self.has_run or self.has_raced:
            return 0.0
        return self.choosing({}).timelines[0].extent if self.step.divide_costs else 0.0

    @property
    def least_peak(self) -> float:
        """What a full memory strip stands for, so that a peak is seen to grow or to shrink."""
        return 0.0 if self.has_run or self.has_raced else _highest_peak(self.step)

    @property
    def is_done(self) -> bool:
        if self.puzzle and self.editor:
            return self.puzzle.is_solved(self.editor.timeline)
        if self.step.guess:
            return self.guess is not None
        happened = set(self.seen)
        if self.has_run:
            happened.add(LessonEvent.RUN)
        if self.has_raced:
            happened.add(LessonEvent.RACE)
        return all(
            self.meets(check) if isinstance(check, FigureCheck) else check in happened
            for check in self.step.until
        )

    def meets(self, check: FigureCheck) -> bool:
        """Whether the check holds. Figures that read the same count as equal."""
        figure, goal = self.figure(check.figure), goal_of(self, check)
        if str(figure) == str(goal):
            return "=" in check.relation
        return RELATIONS[check.relation](figure.value, goal.value)

    def figure(self, name: str) -> Figure:
        return FIGURES[name].get(self)

    def fill(self, template: str) -> str:
        return templates.fill(template, self.figure)
