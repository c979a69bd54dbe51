"""A pause that comes back every so many steps, as a collection of garbage or a checkpoint does."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from operator import attrgetter
from statistics import median, median_low
from typing import NamedTuple

from pipetui.base.text import seconds
from pipetui.traces.findings.delays import AlikeSteps, Delay, Origin, StepKinds, median_deviation
from pipetui.traces.findings.digest import Ranks
from pipetui.traces.findings.finding import Cause, Finding
from pipetui.traces.findings.tally import StepTime, Tally

# A step pauses if it is longer than the median by this share of it, and by so many median
# deviations. That is less than a slow step takes, as the rhythm is evidence too.
_LEAST_EXCESS, _LEAST_DEVIATIONS = 0.04, 6
_LEAST_PAUSES = 3
# The share of the beats that must have a pause.
_LEAST_KEPT = 0.7
_ADVICE = (
    "Look at what runs that often, such as Python's garbage collection, logging or a checkpoint."
)


class PeriodicPause(NamedTuple):
    """The job's remembered steps that pause, with the sampled ones as `delays`.

    `lost` is the seconds that a mean step loses.
    """

    every: int
    steps: Sequence[StepTime]
    length: float
    lost: float
    delays: Sequence[Delay]

    def finding(self, share: float, pipelines: Collection[Ranks]) -> Finding:
        origin = _usual_origin(self.delays)
        where = f", starting on {origin.words(pipelines)}" if origin.ranks else ""
        statement = f"Every {self.every} steps the job pauses for {seconds(self.length)}{where}."
        steps = tuple(step.number for step in sorted(self.steps, reverse=True))
        return Finding(Cause.PERIODIC_PAUSE, origin.ranks, share, statement, _ADVICE, steps)


def find_periodic_pause(
    tally: Tally, kinds: StepKinds, explained: Collection[int]
) -> PeriodicPause | None:
    """None unless it accounts for sampled steps whose serials are not `explained` already."""
    if tally.iterations() is None:  # the steps may be any few of the job's
        return None
    # Where the steps' compute varies much, a pause still stands out in the time between them.
    found = (_find(tally, kinds, explained, attrgetter(name)) for name in ("period", "late"))
    return next(filter(None, found), None)


def _find(
    tally: Tally, kinds: StepKinds, explained: Collection[int], time_of: Callable[[StepTime], float]
) -> PeriodicPause | None:
    bars = {kind: _usual_and_least(alike, time_of) for kind, alike in kinds.alike.items()}

    def pause_in(step: StepTime) -> float:
        usual, least = bars.get(kinds.kind_of(step.serial, step.starts_iteration), (0, math.inf))
        return excess if (excess := time_of(step) - usual) > least else 0.0

    paused = [step for step in tally.recent if pause_in(step)]
    every, beats = _rhythm([step.serial for step in paused], len(tally.recent))
    if not (steps := [step for step in paused if step.serial in beats]):
        return None
    on_beat = [
        Delay(sample, weight, excess, alike.origin(sample.times, excess / 2))
        for alike in kinds.alike.values()
        for sample, weight in alike.weighted
        if sample.serial in beats or sample.serial < tally.recent[0].serial
        if (excess := pause_in(sample.step_time))
    ]
    delays = [delay for delay in on_beat if delay.sample.serial not in explained]
    if 2 * len(delays) < len(on_beat):
        return None
    lengths = [pause_in(step) for step in steps if step.serial not in explained]
    return PeriodicPause(every, steps, median(lengths), sum(lengths) / len(tally.recent), delays)


def _usual_and_least(
    alike: AlikeSteps, time_of: Callable[[StepTime], float]
) -> tuple[float, float]:
    """The steps' median time, and the least excess over it that is a pause."""
    times = [time_of(sample.step_time) for sample in alike.sampled]
    least = max(_LEAST_EXCESS * alike.period, _LEAST_DEVIATIONS * median_deviation(times))
    return median_low(times), least


def _rhythm(serials: Sequence[int], count: int) -> tuple[int, set[int]]:
    """The usual distance between these of `count` steps, and those that keep to it, if most do."""
    if len(serials) < _LEAST_PAUSES:
        return 0, set()
    # Also to the next but one, as a stray slow step may fall between two beats.
    distances = [b - a for lag in (1, 1, 2) for a, b in zip(serials, serials[lag:], strict=False)]
    ((every, _),) = Counter(distances).most_common(1)
    # Python collects after so many allocations, which is only about so many steps.
    slack = every // 10 if len(serials) > _LEAST_PAUSES else 0
    known = set(serials)
    pairs = ((a, a + every + off) for a in serials for off in range(-slack, slack + 1))
    beats = {serial for pair in pairs if pair[1] in known for serial in pair}
    least = max(_LEAST_PAUSES, _LEAST_KEPT * (count // every), len(serials) / 2)
    return (every, beats) if every > 1 and len(beats) >= least else (0, set())


def _usual_origin(delays: Sequence[Delay]) -> Origin:
    """The ranks on which at least half of the delays began."""
    if not delays:
        return Origin()
    ((place, _),) = Counter(delay.origin.place for delay in delays).most_common(1)
    counts = Counter(r for each in delays if each.origin.place == place for r in each.origin.ranks)
    return Origin(
        place, tuple(sorted(r for r, count in counts.items() if 2 * count >= len(delays)))
    )
