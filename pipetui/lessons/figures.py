"""The figures that a lesson's text and checks can name, and where each can be used."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from pipetui.base.errors import InputError, did_you_mean
from pipetui.base.text import byte_size, counted, listed, number, quoted, round_off
from pipetui.costs.memory import peak_activations
from pipetui.estimates.estimate import Estimate
from pipetui.jobs.prediction import Prediction
from pipetui.jobs.split import split_of
from pipetui.lessons.model import FigureCheck, Forecast, LessonEvent, LessonStep
from pipetui.lessons.puzzle import Puzzle
from pipetui.lessons.state import StepState
from pipetui.runs.speedup import percent
from pipetui.runs.state import Summary
from pipetui.schedules.catalog import title_of
from pipetui.settings.model import SHAPE
from pipetui.sweeps import verdicts
from pipetui.timeline import metrics


class Figure(NamedTuple):
    """A value, and the function that writes it or a goal for it."""

    value: Any
    show: Callable[[Any], str] = number

    def __str__(self) -> str:
        return self.show(self.value)


class Need(NamedTuple):
    """What a step must have for a figure to exist. `words` completes "it needs"."""

    is_met: Callable[[LessonStep], bool]
    words: str
    is_measured: bool = False


class Source(NamedTuple):
    get: Callable[[StepState], Figure]
    needs: tuple[Need, ...] = ()
    is_number: bool = True


_VERSUS = Need(lambda step: step.versus is not None, "a versus")
_PUZZLE = Need(lambda step: step.puzzle is not None, "a puzzle")
_NO_PUZZLE = Need(lambda step: step.puzzle is None, "a step with no puzzle")
_FORECAST = Need(lambda step: isinstance(step.guess, Forecast), "a guess with a figure")
_GOAL = Need(lambda step: bool(step.comparisons), "a comparison in until")
_RUN = Need(lambda step: LessonEvent.RUN in step.until, 'until = "run"', is_measured=True)
_RACE = Need(lambda step: LessonEvent.RACE in step.until, 'until = "race"', is_measured=True)


def _share(value: float) -> Figure:
    return Figure(round_off(value), lambda share: f"{100 * share:.1f}".removesuffix(".0") + "%")


def _held(prediction: Prediction) -> Figure:
    peak = max(metrics.peak_microbatches(prediction.timeline))
    return Figure(peak, partial(counted, singular="microbatch"))


def _peak_memory(prediction: Prediction) -> Figure:
    """The model's bytes, whatever gives the times."""
    source, schedule = prediction.source, prediction.schedule
    costs = source.model_costs().cut(split_of(source, schedule.stages))
    return Figure(max(peak_activations(schedule, costs)), byte_size)


def _weights(prediction: Prediction) -> list[int]:
    """By rank."""
    contents, ranks = prediction.contents, prediction.schedule.stages_on
    return [sum(contents[stage].weight_bytes for stage in stages) for stages in ranks]


def _speedup(attempt: StepState) -> Figure:
    own, other = (x.timeline.extent / x.settings.tokens_per_step for x in attempt.predictions)
    return Figure(round_off(other / own) if own else 1.0, "{:.2f}×".format)


def _gap(attempt: StepState) -> Figure:
    slower, faster = sorted(run.summary.tokens_per_second or 0.0 for run in attempt.runs)
    return Figure(faster / slower - 1, percent)


def _verdict(attempt: StepState) -> Figure:
    assert attempt.race is not None
    own = next(row for row in attempt.race.rows if not row.is_baseline)
    return Figure(verdicts.row_sentence(attempt.race, own), str)


def _estimate(prediction: Prediction) -> Estimate:
    if prediction.estimate is None:
        raise InputError(f"{listed(_ESTIMATED, 'and')} need a model or a gpu.")
    return prediction.estimate


def _puzzle(attempt: StepState) -> Puzzle:
    assert attempt.puzzle is not None
    return attempt.puzzle


_PREDICTED: dict[str, Callable[[Prediction], Figure]] = {
    "schedule": lambda each: Figure(each.schedule.name, title_of),
    "processes": lambda each: Figure(each.schedule.processes),
    "microbatches": lambda each: Figure(each.schedule.microbatches),
    "virtual_stages": lambda each: Figure(each.schedule.virtual_stages),
    "stages": lambda each: Figure(each.schedule.stages),
    "layers": lambda each: Figure(each.settings.layers),
    "dim": lambda each: Figure(each.settings.width),
    "vocab_size": lambda each: Figure(each.settings.vocab_size),
    "weights": lambda each: Figure(sum(_weights(each)), byte_size),
    "rank_weights": lambda each: Figure(max(_weights(each)), byte_size),
    "step_time": lambda x: Figure(round_off(x.timeline.makespan), x.timeline.format_time),
    "bubble": lambda each: _share(each.bubble),
    "idle_over_busy": lambda each: _share(each.bubble / (1 - each.bubble or 1)),
    "held": _held,
    "peak_memory": _peak_memory,
    "hand_offs": lambda each: Figure(metrics.hand_offs(each.timeline)),
}
_ESTIMATED: dict[str, Callable[[Estimate], Figure]] = {
    "mfu": lambda each: _share(round(each.mfu, 3)),
    "gpu_memory": lambda each: Figure(each.peak_bytes, byte_size),
    "usable_memory": lambda each: Figure(each.setup.usable_bytes, byte_size),
}
_PREDICTED |= {letter: _PREDICTED[name] for name, letter in SHAPE.items()}
_MEASURED: dict[str, Callable[[Summary], Figure]] = {
    "tokens_per_second": lambda each: Figure(each.tokens_per_second or 0.0, "{:,.0f}".format),
    "bubble": lambda each: _share(round(each.bubble or 0.0, 2)),
    "peak_memory": lambda each: Figure(max(each.peak_bytes or [0]), byte_size),
    "steps": lambda each: Figure(each.steps),
}


def _each_of(
    table: dict[str, Callable[[Any], Figure]],
    prefix: str,
    pick: Callable[[StepState], object],
    *needs: Need,
) -> Iterator[tuple[str, Source]]:
    def get(figure: Callable[[Any], Figure], attempt: StepState) -> Figure:
        return figure(pick(attempt))

    for name, figure in table.items():
        yield prefix + name, Source(partial(get, figure), needs, name != "schedule")


FIGURES = dict(
    [
        *_each_of(_PREDICTED, "", lambda x: x.predictions[0], _NO_PUZZLE),
        *_each_of(_PREDICTED, "versus.", lambda x: x.predictions[1], _VERSUS),
        *_each_of(_PREDICTED, "before.", lambda x: x.choosing({}).predictions[0], _FORECAST),
        *_each_of(_PREDICTED, "then.", lambda x: x.forecast_case.predictions[0], _FORECAST),
        *_each_of(_ESTIMATED, "", lambda x: _estimate(x.predictions[0]), _NO_PUZZLE),
        *_each_of(_ESTIMATED, "versus.", lambda x: _estimate(x.predictions[1]), _VERSUS),
        *_each_of(_MEASURED, "run.", lambda x: x.runs[0].summary, _RUN),
        *_each_of(_MEASURED, "versus.run.", lambda x: x.runs[1].summary, _VERSUS, _RUN),
    ]
)
# A puzzle's schedule is still to be made, but its shape is known.
FIGURES |= {name: FIGURES[name]._replace(needs=()) for name in (*SHAPE, *SHAPE.values())}
FIGURES |= {
    "goal": Source(lambda x: goal_of(x, x.step.comparisons[0]), (_GOAL,), is_number=False),
    "speedup": Source(_speedup, (_VERSUS,)),
    "run.gap": Source(_gap, (_VERSUS, _RUN)),
    "race.verdict": Source(_verdict, (_RACE,), is_number=False),
    "par": Source(lambda x: Figure(_puzzle(x).par), (_PUZZLE,)),
    "memory_limit": Source(lambda x: Figure(_puzzle(x).rules.memory), (_PUZZLE,)),
}


def goal_of(attempt: StepState, check: FigureCheck) -> Figure:
    """What a check compares with: another figure, or a number written as its own figure is."""
    if isinstance(check.goal, str) and check.goal in FIGURES:
        return FIGURES[check.goal].get(attempt)
    return FIGURES[check.figure].get(attempt)._replace(value=check.goal)


def find_figure(name: str, step: LessonStep, *, is_after: bool = False) -> Source:
    """Raises InputError unless this step has the figure. `is_after` is for once it is done."""
    if not (source := FIGURES.get(name)):
        plain = listed((each for each in FIGURES if "." not in each), "and")
        hint = did_you_mean(name, FIGURES) or f" There are {plain}."
        raise InputError(f"there is no figure called {quoted(name)}.{hint}")
    for need in source.needs:
        if need.is_measured and not is_after:
            raise InputError(f"{name} is measured, so it can stand only in after.")
        if not need.is_met(step):
            raise InputError(f"{name} needs {need.words}.")
    return source


def find_number(name: str, step: LessonStep, *, is_after: bool = False) -> None:
    if not find_figure(name, step, is_after=is_after).is_number:
        raise InputError(f"a number is needed here, and {name} may not be one.")
