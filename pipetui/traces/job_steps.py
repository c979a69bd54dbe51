"""A job's steps as they are read: every one is counted, and some are kept to be looked at."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from pipetui.timeline.model import Timeline
from pipetui.traces.assembly import StepFigures
from pipetui.traces.findings.analysis import Analysis, analyse
from pipetui.traces.findings.digest import Digest, Ranks, digest, has_gaps
from pipetui.traces.findings.tally import Tally
from pipetui.traces.limits import KEPT_LONGEST, steps_to_keep
from pipetui.traces.loaded import Pipeline
from pipetui.traces.replicas import without_replica_waits


class _Phase(IntEnum):
    """What a step is doing. The job is judged by its steps of the first phase here that it has."""

    TRAINING = 0
    TRAINING_WITH_NO_STEP_BEFORE = 1
    WARMING_UP = 2
    EVALUATING = 3
    EVALUATING_WITH_NO_STEP_BEFORE = 4


class _Kept(NamedTuple):
    """One step of every pipeline. `serial` counts steps in the order that they were read."""

    period: float
    serial: int
    timelines: Mapping[Ranks, Timeline]
    figures: Mapping[Ranks, StepFigures]


class JobSteps:
    """A job's tallies, and its latest and slowest steps.

    The step numbered `wanted`, from 1, is always kept. `hides_replica_waits` says that an action
    may include a wait for another replica. `peers` has each job rank's tensor- and context-parallel
    ones, whose steps are not given.
    """

    def __init__(self, wanted: int | None = None, *, hides_replica_waits: bool = True) -> None:
        self.peers: Mapping[int, Ranks] = {}
        self._wanted, self._hides_replica_waits = wanted, hides_replica_waits
        self._serial = 0
        self._counts = Counter[Ranks]()
        self._tallies: dict[_Phase, Tally] = defaultdict(Tally)
        self._latest: deque[_Kept] = deque()
        self._last: dict[Ranks, _Kept] = {}
        self._last_trained: dict[Ranks, _Kept] = {}
        self._longest: dict[bool, list[_Kept]] = {False: [], True: []}
        self._evaluated: dict[Ranks, Digest] = {}
        self._asked_for: list[_Kept] = []
        self._analysis: Analysis | None = Analysis()

    def add(
        self, steps: Mapping[Ranks, Timeline], figures: Mapping[Ranks, StepFigures] | None = None
    ) -> None:
        """Takes one complete step, of every pipeline that has that step."""
        timelines = _with_waits_apart(steps) if self._hides_replica_waits else steps
        first = next(iter(steps.values()))
        kept = _Kept(0.0, self._serial, timelines, figures or {})
        most_kept = steps_to_keep(sum(step.size for step in steps.values()))
        if first.in_seconds and not first.is_simulated:
            sample = self._tallies[self._phase_of(first)].add(timelines, self._digests(timelines))
            self._analysis = None
            if self._phase_of(first) is min(self._tallies):
                heap = self._longest[sample.starts_iteration]
                heapq.heappush(heap, kept._replace(period=sample.period))
                while len(heap) > min(KEPT_LONGEST, most_kept):
                    heapq.heappop(heap)
        self._latest.append(kept)
        while len(self._latest) > most_kept:
            self._latest.popleft()
        if first.number == self._wanted:
            self._asked_for.append(kept)
        self._last |= dict.fromkeys(steps, kept)
        if not first.is_forward_only:
            self._last_trained |= dict.fromkeys(steps, kept)
        self._counts.update(steps.keys())
        self._serial += 1

    def _digests(self, steps: Mapping[Ranks, Timeline]) -> dict[Ranks, Digest]:
        """Each pipeline's digest. Time before an evaluation counts with the next training step."""
        digests = {ranks: digest(step) for ranks, step in steps.items()}
        for ranks, step in steps.items():
            joined = digests[ranks].after(self._evaluated.pop(ranks, None))
            if step.is_forward_only:
                self._evaluated[ranks] = joined
            elif has_gaps(step):
                digests[ranks] = joined
        return digests

    def _phase_of(self, step: Timeline) -> _Phase:
        if step.is_forward_only:
            return _Phase.EVALUATING if has_gaps(step) else _Phase.EVALUATING_WITH_NO_STEP_BEFORE
        # The first step infers shapes and compiles. A profiler starts after that step.
        if step.warmup or (step.step == 0 and not has_gaps(step)):
            return _Phase.WARMING_UP
        return _Phase.TRAINING if has_gaps(step) else _Phase.TRAINING_WITH_NO_STEP_BEFORE

    @property
    def analysis(self) -> Analysis:
        if self._analysis is None:
            self._analysis = analyse(self._tallies[min(self._tallies)], self.peers)
        return self._analysis

    def pipeline(self, ranks: Ranks) -> Pipeline:
        """One pipeline, with its latest steps, its slow ones and the one that was asked for."""
        slow = {number for finding in self.analysis.findings for number in finding.steps}
        longest = [each for heap in self._longest.values() for each in heap]
        outliers = [each for each in longest if _number_of(each) in slow]
        last = [each[ranks] for each in (self._last, self._last_trained) if ranks in each]
        every = (*outliers, *self._asked_for, *last, *self._latest)
        by_serial = {each.serial: each for each in every if ranks in each.timelines}
        kept = [by_serial[serial] for serial in sorted(by_serial)]
        return Pipeline(
            ranks,
            tuple(each.timelines[ranks] for each in kept),
            self._counts[ranks],
            figures=tuple(each.figures[ranks] for each in kept if each.figures),
        )


def _number_of(kept: _Kept) -> int:
    return next(iter(kept.timelines.values())).number


def _with_waits_apart(steps: Mapping[Ranks, Timeline]) -> dict[Ranks, Timeline]:
    """The steps, with waits for other replicas taken out of their actions."""
    by_shape: dict[tuple[int, ...], dict[Ranks, Timeline]] = defaultdict(dict)
    for ranks, step in sorted(steps.items()):
        by_shape[step.shape][ranks] = step
    return {
        ranks: step
        for twins in by_shape.values()
        for ranks, step in zip(twins, without_replica_waits(list(twins.values())), strict=True)
    }
