"""What opening a recording or a trace gives."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from pipetui.base.errors import InputError
from pipetui.base.text import counted, numbered
from pipetui.schedules.actions import INPUT
from pipetui.schedules.cautions import DDP, why_not_split
from pipetui.simulator.measured_job import MeasuredJob
from pipetui.timeline.model import Timeline
from pipetui.traces.assembly import StepFigures
from pipetui.traces.findings.account import REPLICAS
from pipetui.traces.findings.analysis import Analysis
from pipetui.traces.parallelism import Parallelism
from pipetui.traces.rank_status import RankStatus, State
from pipetui.traces.stuck import StuckVerdict, judge

RECORDING = "recording"
PROFILER_TRACE = "profiler trace"
JOB_TRACE = "job trace"
EXPORT = "exported trace"
_WORTH_A_NOTE = 0.1

# Called with the bytes read and the bytes in all. It may raise, to give up.
Progress = Callable[[int, int], None]


@dataclass(frozen=True, eq=False)
class Pipeline:
    """One pipeline of a job: data parallelism makes several. `ranks` are the job's own numbers.

    `steps` are the finished ones that were kept, of `step_count`. The rest comes only from a
    recording: `broken` steps ended without an action of their order, and `last_written` is the Unix
    time at which one of its files last grew. `verdict` is the job's, once the job has stopped.
    `peers` are its tensor- and context-parallel ones, which have statuses and no steps.
    """

    ranks: tuple[int, ...]
    steps: tuple[Timeline, ...]
    step_count: int
    unfinished: Timeline | None = None
    figures: tuple[StepFigures, ...] = ()
    statuses: tuple[RankStatus, ...] = ()
    last_written: float | None = None
    broken: tuple[Timeline, ...] = ()
    sums_losses: bool = False
    verdict: StuckVerdict = StuckVerdict()  # noqa: RUF009 (a tuple)
    peers: tuple["Pipeline", ...] = ()

    @property
    def with_peers(self) -> tuple["Pipeline", ...]:
        return (self, *self.peers)

    def has_any_of(self, job_ranks: Collection[int]) -> bool:
        return any(rank in job_ranks for each in self.with_peers for rank in each.ranks)

    @property
    def timelines(self) -> tuple[Timeline, ...]:
        return (*self.steps, self.unfinished) if self.unfinished else self.steps

    @property
    def latest(self) -> Timeline | None:
        """The last finished training step, or else the last evaluation, or else part of a step."""
        training = (step for step in reversed(self.steps) if not step.is_forward_only)
        return next(training, self.steps[-1] if self.steps else self.unfinished)

    @property
    def is_finished(self) -> bool:
        """Whether every rank ended well."""
        return all(s.state is State.FINISHED for each in self.with_peers for s in each.statuses)

    @property
    def has_failed(self) -> bool:
        return any(s.state is State.FAILED for each in self.with_peers for s in each.statuses)

    @property
    def is_starting(self) -> bool:
        return any(status.state is State.STARTING for status in self.statuses)

    def require_latest(self) -> Timeline:
        if self.latest is None:
            places = [f"Rank {s.rank} {s.description}." for s in self.statuses[:8]]
            opening = "It has no action yet."
            if self.is_starting:
                opening = judge({self.ranks: self.statuses}).words
            raise InputError(" ".join(["The recording has no step to show.", opening, *places]))
        return self.latest

    def step_numbered(self, number: int, pass_: int | None = None) -> Timeline:
        """Counting from 1, as the screen does. Of several passes, the last unless one is named."""
        self.require_latest()
        every = [(each.number, each) for each in (*self.broken, *self.timelines)]
        if not (passes := [timeline for own, timeline in every if own == number]):
            numbers = sorted({own for own, _ in every})
            if self.statuses and numbers[0] < number < numbers[-1]:
                raise InputError(f"Step {number} was left out of the recording.")
            is_run = len(numbers) > 1 and (self.statuses or numbers[-1] < numbers[0] + len(numbers))
            first = 1 if self.step_count > len(self.steps) else numbers[0]
            there = f"steps {first} to {numbers[-1]}" if is_run else numbered("step", numbers)
            raise InputError(f"There is no step {number} to show, only {there}.")
        if pass_ and pass_ > len(passes):
            there = counted(len(passes), "pass", "passes")
            raise InputError(f"There is no pass {pass_} to show: step {number} has {there}.")
        return passes[pass_ - 1 if pass_ else -1]

    def figures_of(self, timeline: Timeline) -> StepFigures | None:
        return next((step for step in self.figures if step.step == timeline.step), None)


@dataclass(frozen=True, eq=False)
class LoadedJob:
    """A job as its files show it. Its notes are on the files, and a step's are in its timeline."""

    kind: str
    pipelines: tuple[Pipeline, ...]
    notes: tuple[str, ...] = ()
    analysis: Analysis = field(default_factory=Analysis)
    parallelism: Parallelism = field(default_factory=Parallelism)

    @property
    def verdict(self) -> StuckVerdict:
        """The one that its stopped pipelines share. The others' is empty."""
        return max(each.verdict for each in self.pipelines)

    @property
    def stuck_ranks(self) -> tuple[int, ...]:
        """The job's own ranks that hold up the others."""
        return self.verdict.ranks

    @property
    def first_to_show(self) -> int:
        """The index of a pipeline that holds up the job, or that failed, or of the slowest."""
        stuck, slowest = set(self.stuck_ranks), self.analysis.slowest
        keys = [
            (not each.has_any_of(stuck), not each.has_failed, each.ranks != slowest)
            for each in self.pipelines
        ]
        return keys.index(min(keys))

    @property
    def first_to_plan_for(self) -> int:
        """Every replica gets the plan, so it is not made around one slow device."""
        slow, shown = self.analysis.slow_ranks, self.first_to_show
        healthy = [i for i, each in enumerate(self.pipelines) if slow.isdisjoint(each.ranks)]
        return shown if shown in healthy or not healthy else healthy[0]

    def index_of(self, number: int | None) -> int:
        """Of the pipeline that --pipeline names, if it does."""
        if number and number > len(self.pipelines):
            raise InputError(no_such_pipeline(self, number - 1))
        return number - 1 if number else self.first_to_show

    @property
    def all_notes(self) -> list[str]:
        """With those on the job itself, for which there is no finding."""
        steps = [each.latest for each in self.pipelines if each.latest and each.latest.wrappers]
        halved = [step for step in steps if any(INPUT in lane.kinds for lane in step.lanes)]
        notes = []
        if any(DDP in (step.wrappers or ()) for step in halved):
            notes.append(f"This job splits backwards, and {why_not_split([DDP])}.")
        if (share := self.analysis.shares.get(REPLICAS, 0.0)) >= _WORTH_A_NOTE:
            notes.append(
                f"{share:.0%} of the time goes on reducing gradients, or on waiting for a replica "
                "whose records are not here."
            )
        return [*notes, *self.notes]

    def tokens_per_second(self, figures: StepFigures | None) -> float | None:
        """The built-in model's steps have their own. A recorded script's is for an iteration."""
        return (figures and figures.tokens_per_second) or self.analysis.tokens_per_second

    def measured(self, index: int) -> MeasuredJob:
        """The median of the pipeline's training steps."""
        pipeline = self.pipelines[index]
        known = self.analysis.measured.get(pipeline.ranks)
        return replace(
            known or MeasuredJob.of(pipeline.require_latest()),
            degrees=self.parallelism.degrees,
            stage_layers=self.parallelism.stage_layers,
            mtp_layers=self.parallelism.mtp_layers,
        )

    @property
    def steps(self) -> tuple[Timeline, ...]:
        """The first pipeline's finished steps, or its unfinished one when there is no other."""
        return self.pipelines[0].steps or self.pipelines[0].timelines


def no_such_pipeline(loaded: LoadedJob, index: int) -> str:
    there = counted(len(loaded.pipelines), "pipeline")
    return f"There is no pipeline {index + 1}: the job has {there}."
