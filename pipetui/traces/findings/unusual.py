"""The causes that are in some of a job's steps only, and the usual steps that they leave."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from pipetui.traces.findings.delays import Delay, StepKinds
from pipetui.traces.findings.digest import Ranks
from pipetui.traces.findings.finding import Cause, Finding
from pipetui.traces.findings.periodic_pause import PeriodicPause, find_periodic_pause
from pipetui.traces.findings.scattered_pauses import ScatteredPauses, find_scattered_pauses
from pipetui.traces.findings.slow_steps import is_settling, slow_step_findings, slow_steps
from pipetui.traces.findings.slowdown import Slowdown, find_slowdown
from pipetui.traces.findings.tally import Sample, Tally


def unusual_steps(tally: Tally) -> "UnusualSteps":
    """A delay goes to the first cause here that explains it."""
    slowdown = find_slowdown(tally)
    slow_from = slowdown.first.serial if slowdown else math.inf
    kinds = StepKinds(tally.sampled, tally.weighted(), slow_from)
    scattered = find_scattered_pauses(kinds)
    explained = _serials(scattered.delays if scattered else ())
    periodic = find_periodic_pause(tally, kinds, explained)
    slow = slow_steps(kinds, explained | _serials(periodic.delays if periodic else ()))
    settling = [step for step in slow if is_settling(step)]
    others = [step for step in slow if not is_settling(step)]
    return UnusualSteps(tally, kinds, slowdown, scattered, periodic, others, settling)


def _serials(delays: Iterable[Delay]) -> set[int]:
    return {delay.sample.serial for delay in delays}


@dataclass(frozen=True, eq=False)
class UnusualSteps:
    """What the first steps lose in `settling` is no finding, and is left out of the time too."""

    tally: Tally
    kinds: StepKinds
    slowdown: Slowdown | None
    scattered: ScatteredPauses | None
    periodic: PeriodicPause | None
    slow: Sequence[Delay]
    settling: Sequence[Delay]

    @property
    def period(self) -> float:
        """The mean step."""
        return self.tally.seconds / self.tally.count - self._per_step(self.settling)

    @cached_property
    def lost(self) -> dict[Cause, float]:
        """The seconds that a mean step loses to each cause."""
        slowdown, count = self.slowdown, self.tally.count
        return {
            Cause.SLOW_STEP: self._per_step(self.slow),
            Cause.SLOWDOWN: slowdown.excess * (1 - slowdown.first.serial / count)
            if slowdown
            else 0.0,
            Cause.PERIODIC_PAUSE: self.periodic.lost if self.periodic else 0.0,
            Cause.SCATTERED_PAUSES: self._per_step(self.scattered.delays if self.scattered else ()),
        }

    def _per_step(self, delays: Iterable[Delay]) -> float:
        return sum(delay.lost for delay in delays) / self.tally.count

    def findings(self, period: float, pipelines: Collection[Ranks]) -> list[Finding]:
        findings = slow_step_findings(self.slow, period * self.tally.count, pipelines)
        for cause, found in (
            (Cause.SLOWDOWN, self.slowdown),
            (Cause.PERIODIC_PAUSE, self.periodic),
            (Cause.SCATTERED_PAUSES, self.scattered),
        ):
            if found:
                findings.append(found.finding(self.lost[cause] / period, pipelines))
        return findings

    @property
    def counted(self) -> list[tuple[Sample, float]]:
        """The weighted steps that make up the job's time."""
        settling = _serials(self.settling)
        return [each for each in self.kinds.weighted if each[0].serial not in settling]

    @cached_property
    def _delayed(self) -> set[int]:
        periodic = self.periodic.delays if self.periodic else ()
        return _serials((*self.slow, *self.settling, *periodic))

    def _undelayed(self, sample: Sample, *, is_after: bool) -> Sample | None:
        """The step without any scattered pause. None if it is delayed, or on the other side."""
        if sample.serial in self._delayed or (sample.serial >= self.kinds.slow_from) != is_after:
            return None
        return self.scattered.mended.get(sample.serial, sample) if self.scattered else sample

    @property
    def usual(self) -> list[tuple[Sample, float]]:
        """The weighted steps that have none of these causes."""
        every = ((self._undelayed(each, is_after=False), n) for each, n in self.kinds.weighted)
        return [(sample, weight) for sample, weight in every if sample]

    def sampled(self, *, is_after: bool) -> list[Sample]:
        """A fair sample of the steps without a delay, before any slowdown or after it."""
        every = (self._undelayed(each, is_after=is_after) for each in self.kinds.sampled)
        return [sample for sample in every if sample]
