"""What opening a recording or a trace gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pipetui.errors import InputError
from pipetui.text import counted, listed
from pipetui.timeline.model import Timeline
from pipetui.traces.assembly import StepFigures
from pipetui.traces.rank_status import RankStatus, State

RECORDING = "recording"
PROFILER_TRACE = "profiler trace"
EXPORT = "exported trace"

# Called with the bytes read and the bytes in all. It may raise, to give up.
Progress = Callable[[int, int], None]


@dataclass(frozen=True, eq=False)
class Pipeline:
    """One pipeline of a job: data parallelism makes several. `ranks` are the job's own numbers.

    `steps` are the latest whole ones, of `step_count`. The rest comes only from a recording:
    `last_written` is the Unix time at which one of its files last grew.
    """

    ranks: tuple[int, ...]
    steps: tuple[Timeline, ...]
    step_count: int
    unfinished: Timeline | None = None
    figures: tuple[StepFigures, ...] = ()
    statuses: tuple[RankStatus, ...] = ()
    last_written: float | None = None

    @property
    def timelines(self) -> tuple[Timeline, ...]:
        return (*self.steps, self.unfinished) if self.unfinished else self.steps

    @property
    def latest(self) -> Timeline | None:
        """The last whole step, or else what there is of the first."""
        return self.steps[-1] if self.steps else self.unfinished

    @property
    def is_finished(self) -> bool:
        """Whether every rank ended well."""
        return all(status.state is State.FINISHED for status in self.statuses)

    @property
    def has_failed(self) -> bool:
        return any(status.state is State.FAILED for status in self.statuses)

    def require_latest(self) -> Timeline:
        if self.latest is None:
            places = [f"Rank {s.rank} {s.description}." for s in self.statuses[:8]]
            raise InputError(" ".join(["The recording has no action yet.", *places]))
        return self.latest

    def step_numbered(self, number: int) -> Timeline:
        """Counting from 1, as the screen does."""
        self.require_latest()
        by_number = {1 + (timeline.step or 0): timeline for timeline in self.timelines}
        if number not in by_number:
            first, last = min(by_number), max(by_number)
            there = f"steps {first} to {last}" if first < last else f"step {last}"
            raise InputError(f"There is no step {number} to show, only {there}.")
        return by_number[number]

    def figures_of(self, timeline: Timeline) -> StepFigures | None:
        return next((step for step in self.figures if step.step == timeline.step), None)


@dataclass(frozen=True, eq=False)
class LoadedJob:
    """`notes` are about the files. Caveats on a step are in its timeline's own."""

    kind: str
    pipelines: tuple[Pipeline, ...]
    notes: tuple[str, ...] = ()

    @property
    def steps(self) -> tuple[Timeline, ...]:
        """The first pipeline's whole steps, or its unfinished one when there is no other."""
        return self.pipelines[0].steps or self.pipelines[0].timelines


def no_such_pipeline(loaded: LoadedJob, index: int) -> str:
    there = counted(len(loaded.pipelines), "pipeline")
    return f"There is no pipeline {index + 1}: the job has {there}."


def name_ranks(ranks: Iterable[int]) -> str:
    """As in "ranks 1 and 3". A long list is cut short."""
    numbers = [str(rank) for rank in ranks]
    if len(numbers) > 9:
        numbers[8:] = [f"{len(numbers) - 8} more"]
    return f"{'rank' if len(numbers) == 1 else 'ranks'} {listed(numbers, 'and')}"
