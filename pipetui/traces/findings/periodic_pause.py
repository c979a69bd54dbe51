"""A pause that comes back every so many steps, as a collection of garbage or a checkpoint does."""

from collections import Counter
from collections.abc import Collection, Sequence
from statistics import median
from typing import NamedTuple

from pipetui.base.text import seconds
from pipetui.traces.findings.delays import AlikeSteps, Delay, Origin, StepKinds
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
    excesses = {
        step: step.period - alike.period
        for step in tally.recent
        if (alike := kinds.alike.get(kinds.kind_of(step.serial, step.starts_iteration)))
        and _pauses(step.period, alike)
    }
    every, beats = _rhythm([step.serial for step in excesses], len(tally.recent))
    steps, oldest = [step for step in excesses if step.serial in beats], tally.recent[0].serial
    on_beat = [
        alike.delay(sample, weight)
        for alike in kinds.alike.values()
        for sample, weight in alike.weighted
        if sample.serial in beats or (sample.serial < oldest and _pauses(sample.period, alike))
    ]
    delays = [delay for delay in on_beat if delay.sample.serial not in explained]
    if not steps or 2 * len(delays) < len(on_beat):
        return None
    lengths = [excesses[step] for step in steps if step.serial not in explained]
    return PeriodicPause(every, steps, median(lengths), sum(lengths) / len(tally.recent), delays)


def _pauses(period: float, alike: AlikeSteps) -> bool:
    least = max(_LEAST_EXCESS * alike.period, _LEAST_DEVIATIONS * alike.deviation)
    return period - alike.period > least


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
