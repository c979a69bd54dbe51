"""What a calibration measures: the model's units by themselves, and then short real pipelines."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import NamedTuple, TypeVar

from pipetui.costs.calibration import Calibration
from pipetui.costs.store import Rig
from pipetui.costs.transformer import ATTENTION, EMBEDDING, FULL, HEAD, MLP, RUNTIMES, STOCK, TUNED
from pipetui.events.commands import Trial
from pipetui.runs.launcher.ranks import Ranks
from pipetui.settings.jobs import Job, make_job
from pipetui.settings.model import Settings
from pipetui.simulator.fitting.fit import fit
from pipetui.simulator.fitting.readings import Part, Pipeline, StepReading


def _shape(
    dim: int, heads: int, length: int, vocabulary: int, size: int, layers: int = 1
) -> Settings:
    """With one layer, a unit's index is its kind."""
    return Settings(
        dim=dim,
        heads=heads,
        sequence_length=length,
        vocab_size=vocabulary,
        microbatch_size=size,
        layers=layers,
        microbatches=6,
    )


class Course(NamedTuple):
    """The shapes whose units are timed, those that are trained, and how often each is."""

    timed: Sequence[Settings]
    trained: Sequence[Settings]
    timings: int
    steps: int


# Each size varies by itself, so that the fit can tell their costs apart.
COURSE = Course(
    [
        _shape(32, 1, 16, 64, 2),
        _shape(48, 3, 40, 2000, 2),
        _shape(80, 2, 320, 100, 1),
        _shape(112, 7, 24, 500, 12),
        _shape(120, 5, 200, 50, 2),
        _shape(144, 3, 80, 3000, 1),
        _shape(208, 4, 48, 200, 5),
        _shape(416, 13, 12, 700, 2),
        _shape(448, 7, 100, 300, 2),
    ],
    [_shape(48, 3, 24, 100, 2, layers=4), _shape(160, 4, 56, 100, 4, layers=2)],
    timings=3,
    steps=7,
)
_YARDSTICK = Trial(_shape(112, 4, 50, 64, 4), (MLP,))
PIPELINES = [("gpipe", STOCK)]
PIPELINES += [(name, runtime) for name in ("1f1b", "interleaved", "zbv") for runtime in RUNTIMES]
# At the widths above, a GPU would show only what it takes to launch a kernel.
_GPU_WIDENING = 8
Item = TypeVar("Item")


class Readings:
    """What is left to measure and what has been, which outlasts any one launch."""

    def __init__(self, rig: Rig, course: Course) -> None:
        self._rig, self._random = rig, random.Random(0)
        visits = [each for shape in course.timed for each in visits_to(self._on_rig(shape))]
        self._visits = self._shuffled(visits, course.timings)
        self._jobs = [
            job_for(self._on_rig(shape), name, runtime)
            for shape in course.trained
            for name, runtime in PIPELINES
        ]
        has_room = rig.device == "cpu" and rig.cores > rig.ranks
        # By whether the ranks have every core.
        self.steps_left = {
            is_crowded: self._shuffled(range(len(self._jobs)), course.steps)
            for is_crowded in (True, False)[: 1 + has_room]
        }
        self._total = self._left
        self._parts: dict[Part, list[list[float]]] = defaultdict(list)
        self._steps: dict[tuple[bool, int], list[StepReading]] = defaultdict(list)
        self._yardsticks: list[float] = []

    @property
    def _left(self) -> int:
        return len(self._visits) + sum(map(len, self.steps_left.values()))

    @property
    def progress(self) -> float:
        return 1 - self._left / self._total

    def time_parts(self, ranks: Ranks, check: Callable[[], None]) -> None:
        """`check` comes between taking a reading and keeping it, and may raise."""
        while self._visits:
            trials = self._shuffled(self._visits[-1])
            answers = ranks.time([_YARDSTICK, *trials, _YARDSTICK])
            check()
            for before, *results, after in answers:
                self._yardsticks.append(yardstick := fmean([sum(before), sum(after)]))
                for (settings, kinds, is_split), times in zip(trials, results, strict=True):
                    part = Part(settings.transformer, kinds, is_split)
                    self._parts[part].append([time / yardstick for time in times])
            self._visits.pop()

    def train(self, ranks: Ranks, check: Callable[[], None], *, is_crowded: bool) -> None:
        def yardstick() -> float:
            # The first pass finds the caches full of the step's data.
            return fmean(sum(second) for _, second in ranks.time([_YARDSTICK] * 2))

        held, left = [ranks.load(job) for job in self._jobs], self.steps_left[is_crowded]
        for loaded in held:
            ranks.step(loaded, warmup=True)
            check()
        before = yardstick()
        while left:
            (figures, timeline), after = ranks.step(held[left[-1]]), yardstick()
            check()
            reading = StepReading(timeline, figures.seconds, (before + after) / 2)
            self._steps[is_crowded, left.pop()].append(reading)
            self._yardsticks.append(before := after)

    def fitted(self) -> Calibration:
        parts = {p: list(map(median, zip(*rows, strict=True))) for p, rows in self._parts.items()}
        crowded, roomy = (
            [
                Pipeline(job.settings.transformer, job.split, steps)
                for index, job in enumerate(self._jobs)
                if (steps := self._steps[is_crowded, index])
            ]
            for is_crowded in (True, False)
        )
        calibration = fit(parts, crowded, roomy, median(self._yardsticks))
        return replace(calibration, date=time.strftime("%Y-%m-%d"))

    def _on_rig(self, settings: Settings) -> Settings:
        scale = 1 if self._rig.device == "cpu" else _GPU_WIDENING
        wider = replace(settings, dim=scale * settings.width, heads=scale * settings.heads)
        return replace(wider, device=self._rig.device, processes=self._rig.ranks)

    def _shuffled(self, items: Sequence[Item], times: int = 1) -> list[Item]:
        return [item for _ in range(times) for item in self._random.sample(items, len(items))]


def job_for(shape: Settings, schedule: str, runtime: str) -> Job:
    """Stages of one and three half-blocks, side by side, show what a stage itself costs."""
    is_uneven = (schedule, shape.layers, shape.processes) == ("interleaved", 4, 2)
    split = (2, 1, 3, 4) if is_uneven else None
    return make_job(replace(shape, schedule=schedule, runtime=runtime, split=split), local=False)


def visits_to(shape: Settings) -> Iterator[list[Trial]]:
    """The trials of one visit run back to back, and so at one speed of the machine."""
    yield [Trial(shape, (EMBEDDING,))]
    for kinds in (ATTENTION,), (MLP,), (HEAD,), (ATTENTION, MLP):
        trials = [Trial(shape, kinds), Trial(shape, kinds, True)]
        trials.append(Trial(replace(shape, runtime=TUNED), kinds, True))
        if len(kinds) > 1:
            recomputing = (replace(shape, runtime=runtime, recompute=FULL) for runtime in RUNTIMES)
            trials += [Trial(each, kinds, half) for each in recomputing for half in (False, True)]
        yield trials
