"""What is remembered of a job's steps, in memory that does not grow with their number."""

import heapq
import random
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from statistics import median_low
from typing import Generic, NamedTuple, TypeVar

from pipetui.timeline.model import Timeline
from pipetui.traces.findings.digest import Digest, Ranks, RankTimes, has_gaps

# A sample has at most so many steps, and a large job's at most so many ranks × steps.
_SAMPLED_STEPS, _SAMPLED_RANK_STEPS, _FEWEST_SAMPLED = 200, 100_000, 30
_LONGEST_STEPS = 16
_RECENT_STEPS = 10_000
_MAX_POINTS = 512
Item = TypeVar("Item")


class StepTime(NamedTuple):
    """The little that is remembered of every recent step."""

    period: float
    serial: int
    number: int
    starts_iteration: bool
    # The most that a pipeline lost between steps.
    late: float


class Sample(NamedTuple):
    """One step of all the job's pipelines. `serial` counts steps; `number` is the screen's."""

    period: float
    serial: int
    number: int
    starts_iteration: bool
    # The first steps allocate the optimizer's state, and the like.
    is_early: bool
    pipelines: Mapping[Ranks, Digest]

    @property
    def step_time(self) -> StepTime:
        late = max(step.late for step in self.pipelines.values())
        return StepTime(self.period, self.serial, self.number, self.starts_iteration, late)

    @property
    def times(self) -> dict[int, RankTimes]:
        """By job rank."""
        return {
            rank: own
            for ranks, digest in self.pipelines.items()
            for rank, own in zip(ranks, digest.ranks, strict=True)
        }


class Point(NamedTuple):
    """A step on the chart of the job's steps."""

    period: float
    makespan: float
    number: int


@dataclass
class Reservoir(Generic[Item]):
    """A sample in which every item so far is equally likely to be.

    Algorithm R in Vitter, "Random Sampling with a Reservoir" (1985).
    """

    items: list[Item] = field(default_factory=list)
    size: int = _SAMPLED_STEPS
    seen: int = 0
    generator: random.Random = field(default_factory=partial(random.Random, 0))

    def add(self, item: Item) -> None:
        self.seen += 1
        if self.seen <= self.size:
            self.items.append(item)
        elif (place := self.generator.randrange(self.seen)) < self.size:
            self.items[place] = item


class Iterations(NamedTuple):
    """An iteration, from one run of the optimizer to the next. `tokens` are one pipeline's."""

    seconds: float
    steps: int
    tokens: int | None


class Tally:
    """A summary of a job's steps of one phase.

    `points` has the longest step of each few, and `latest` each pipeline's latest step.
    `seconds` is the time of all the steps.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self.recent: deque[StepTime] = deque(maxlen=_RECENT_STEPS)
        self.points: list[Point] = []
        self.latest: dict[Ranks, Timeline] = {}
        self._sampled = Reservoir[Sample]()
        # A step after the optimizer is longer than the rest of its group, so each has a heap.
        self._longest: dict[bool, list[Sample]] = {False: [], True: []}
        self._steps_per_point = 1
        self._lags: dict[Ranks, float] = {}
        self._steps = Reservoir[Iterations]()
        self._groups = Reservoir[Iterations]()
        self._open_group: Iterations | None = None

    @property
    def count(self) -> int:
        return self._sampled.seen

    def add(self, steps: Mapping[Ranks, Timeline], digests: Mapping[Ranks, Digest]) -> Sample:
        first = next(iter(steps.values()))
        period = self._period(digests, all(map(has_gaps, steps.values())))
        starts = any(step.starts_iteration for step in digests.values())
        is_early = first.step == 1 or (starts and self._open_group is None and not first.passes)
        sample = Sample(period, self.count, first.number, starts, is_early, digests)
        self._plot(Point(period, max(step.makespan for step in steps.values()), sample.number))
        if not self.count:
            fitting = _SAMPLED_RANK_STEPS // sum(map(len, steps))
            self._sampled.size = min(_SAMPLED_STEPS, max(_FEWEST_SAMPLED, fitting))
        self._sampled.add(sample)
        self.recent.append(sample.step_time)
        self.seconds += period
        heap = self._longest[starts]
        heapq.heappush(heap, sample)
        if len(heap) > _LONGEST_STEPS:
            heapq.heappop(heap)
        self.latest |= steps
        if has_gaps(first):
            self._group(Iterations(period, 1, first.edges and first.edges.tokens), starts)
        return sample

    def _period(self, steps: Mapping[Ranks, Digest], follows_on: bool) -> float:
        """How much later the last replica ends than it did a step ago. Catching up adds nothing."""
        ends = {ranks: self._lags.get(ranks, 0.0) + step.period for ranks, step in steps.items()}
        period = max(ends.values())
        if follows_on:
            self._lags = {ranks: end - period for ranks, end in ends.items()}
        return max(period, 1e-9)

    def _plot(self, point: Point) -> None:
        if self.count % self._steps_per_point:
            self.points[-1] = max(self.points[-1], point)
            return
        if len(self.points) == _MAX_POINTS:
            self.points = list(map(max, self.points[::2], self.points[1::2]))
            self._steps_per_point *= 2
        self.points.append(point)

    def _group(self, step: Iterations, starts: bool) -> None:
        self._steps.add(step)
        if starts:
            if self._open_group:
                self._groups.add(self._open_group)
            self._open_group = step
        elif group := self._open_group:
            tokens = group.tokens and step.tokens and group.tokens + step.tokens
            self._open_group = Iterations(group.seconds + step.seconds, group.steps + 1, tokens)

    def iterations(self) -> Iterations | None:
        """The median iteration. Where no optimizer was seen, each step is an iteration."""
        groups, last = list(self._groups.items), self._open_group
        if last and (not groups or last.steps == groups[-1].steps):
            groups.append(last)
        if not (groups := groups or self._steps.items):
            return None
        seconds, steps, tokens = zip(*groups, strict=True)
        usual = median_low(tokens) if all(tokens) else None
        return Iterations(median_low(seconds), median_low(steps), usual)

    def weighted(self) -> list[tuple[Sample, float]]:
        """The longest steps and a fair sample of the others, with how many each stands for."""
        longest = {each.serial: each for heap in self._longest.values() for each in heap}
        others = [each for each in self._sampled.items if each.serial not in longest]
        weight = (self.count - len(longest)) / max(1, len(others))
        return [*((each, 1.0) for each in longest.values()), *((each, weight) for each in others)]

    @property
    def sampled(self) -> list[Sample]:
        return self._sampled.items
