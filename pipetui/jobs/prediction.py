"""What settings predict, with the costs of whichever source they choose."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from pipetui.costs.memory import peak_activations, rank_memory
from pipetui.costs.stages import StageCosts
from pipetui.costs.units import UnitCosts
from pipetui.estimates.estimate import Estimate
from pipetui.jobs.job import Job
from pipetui.jobs.over_steps import OverSteps
from pipetui.jobs.shape import shaped_like
from pipetui.jobs.split import split_of
from pipetui.jobs.stages import stage_contents
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import TYPED, Settings
from pipetui.simulator.engine import simulate
from pipetui.sources.choose import choose_source
from pipetui.sources.cost_settings import typed_costs
from pipetui.sources.machine import MachineSource
from pipetui.sources.source import CostSource
from pipetui.sources.typed import TypedSource
from pipetui.sources.uneven import costs_by_step
from pipetui.timeline import metrics
from pipetui.timeline.model import StageContents, Timeline

IDEAL = "ideal"


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a job's settings predict: its schedule, each stage's costs, and their timeline."""

    source: CostSource
    schedule: Schedule
    costs: StageCosts
    contents: tuple[StageContents, ...] = ()
    # Where the settings give several steps, of which this is one.
    over_steps: OverSteps | None = None

    @property
    def settings(self) -> Settings:
        return self.source.settings

    @cached_property
    def timeline(self) -> Timeline:
        return simulate(self.schedule, self.costs, self.contents)

    @property
    def label(self) -> str:
        """What to call its figures."""
        if self.costs.description == IDEAL:
            return IDEAL
        return self.estimate.label if self.estimate else self.timeline.source

    @property
    def is_of_model(self) -> bool:
        """Whether the costs say what the model's parameters and bytes are."""
        return bool(self.costs.parameters)

    @cached_property
    def estimate(self) -> Estimate | None:
        """Its figures on GPUs, if it is for any."""
        if (setup := self.source.setup) is None:
            return None
        return Estimate(setup, self.schedule, self.costs, self.timeline)

    @property
    def parameters(self) -> int:
        """How many the model has."""
        model = self.source.architecture
        return model.parameters if model else sum(self.costs.parameters)

    @property
    def step_seconds(self) -> float | None:
        """The time of a step, with its optimizer."""
        return self.timeline.extent if self.is_of_model and self.costs.in_seconds else None

    @property
    def tokens_per_second(self) -> float | None:
        return self.settings.tokens_per_step / seconds if (seconds := self.step_seconds) else None

    @cached_property
    def bubble(self) -> float:
        return metrics.bubble(self.timeline)

    @cached_property
    def memory_bytes(self) -> list[int]:
        ranks = self.estimate.memory if self.estimate else rank_memory(self.schedule, self.costs)
        return [rank.total for rank in ranks]

    def answer(self, *, spans: bool = False) -> dict[str, Any]:
        """What `simulate --json` prints."""
        caveats = {"notes": list(self.costs.notes)}
        over_steps = {"over_steps": self.over_steps.report()} if self.over_steps else {}
        return metrics.report(self.timeline, spans=spans) | self.report() | over_steps | caveats

    def report(self) -> dict[str, Any]:
        """What `--json` adds for a model."""
        if not self.is_of_model:
            return {}
        return {
            "step_seconds": self.step_seconds,
            "tokens_per_second": self.tokens_per_second,
            "parameters": self.parameters,
            "peak_activation_bytes": peak_activations(self.schedule, self.costs),
            "memory_bytes": self.memory_bytes,
        } | (self.estimate.report() if self.estimate else {})


def predict(settings: Settings, schedule: Schedule) -> Prediction:
    """With the costs that the settings choose."""
    return predict_with(choose_source(settings), schedule)


def predict_with(source: CostSource, schedule: Schedule) -> Prediction:
    source = source.with_settings(shaped_like(source.settings, schedule))
    costs, split, contents = source.costs(), None, tuple[StageContents, ...]()
    if isinstance(costs, UnitCosts):
        split = split_of(source, schedule.stages)
        contents = stage_contents(source.settings, schedule.stages)
    by_step = costs_by_step(source, costs.cut(split, schedule.name), schedule.name)
    first, *others = (source.adjusted(step, schedule) for step in by_step)
    if not (others and source.uneven):
        return Prediction(source, schedule, first, contents)
    over = OverSteps.of(schedule, steps := [first, *others])
    shown = source.with_settings(source.settings.with_sizes(source.uneven.steps[over.shown]))
    noted = replace(steps[over.shown], notes=(*first.notes, over.note))
    return Prediction(shown, schedule, noted, contents, over)


def predict_run(job: Job) -> Prediction | None:
    """What a real run will do, once this machine is calibrated."""
    source = MachineSource(job.settings)
    if job.settings.emulate or source.calibration is None:
        return None
    return predict_with(source.with_calibration(source.calibration), job.schedule)


class Expectation(NamedTuple):
    """What a run's figures are shown beside."""

    ideal_bubble: float
    prediction: Prediction | None

    def report(self) -> dict[str, Any]:
        own = self.prediction
        predicted = own and own.report() | {"bubble": own.bubble}
        return {"ideal_bubble": self.ideal_bubble, "predicted": predicted}


def ideal(job: Job) -> Prediction:
    """With free hand-offs, and the textbook's costs or those that are emulated."""
    textbook = replace(job.settings, **StageCosts().as_settings, overlapped=None)
    settings = job.settings if job.settings.emulate else textbook
    free = replace(settings, costs_from=TYPED, latency=0.0, overhead=0.0)
    source = TypedSource(free if job.settings.emulate else replace(free, microbatch_costs=None))
    costs = replace(typed_costs(free), description=IDEAL)
    return Prediction(source, job.schedule, costs_by_step(source, costs)[0])


def expectation(job: Job) -> Expectation:
    return Expectation(ideal(job).bubble, predict_run(job))


def predict_job(job: Job) -> Prediction:
    """For this machine if that is calibrated, and otherwise the ideal."""
    return predict_run(job) or ideal(job)


def predicted_speedup(own: Prediction, baseline: Prediction) -> float | None:
    """In ticks, a microbatch is the unit of work. None if only one of the two is in ticks."""
    if own.tokens_per_second and baseline.tokens_per_second:
        return own.tokens_per_second / baseline.tokens_per_second
    if own.costs.in_seconds or baseline.costs.in_seconds or not own.timeline.makespan:
        return None
    ours, theirs = (x.timeline.makespan / x.schedule.microbatches for x in (own, baseline))
    return theirs / ours
