"""A job that becomes slower at some step, and stays so to its end."""

import math
from collections.abc import Collection, Sequence
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from pipetui.traces.findings.delays import AlikeSteps, Origin
from pipetui.traces.findings.digest import Ranks
from pipetui.traces.findings.finding import Cause, Finding
from pipetui.traces.findings.tally import Sample, StepTime, Tally

_LEAST_RATIO = 1.1
# On each side of the change: so many steps, of which this share is nearer to that side's median.
_LEAST_STEPS, _MOST = 5, 0.7
# The rise is at least so many times what the steps' scatter could give by chance.
_LEAST_ERRORS = 5
# For normal noise: 1.48 median deviations make a standard one, and a median errs 1.25× a mean.
_ERROR_PER_DEVIATION = 1.48 * 1.25
_ADVICE = {
    "busy": "Check that device's clock and temperature, and whether its batches grew then.",
    "loader": "Look at the data from that step on, and at the storage that holds it.",
    "optimizer": "Check that device, and its links to the other replicas.",
    "gap": "Look at what the script began to do then.",
    "": "No rank's own work explains it, so check the links between ranks.",
}


class Slowdown(NamedTuple):
    """From its `first` step on, a step takes `excess` seconds more, and `ratio` times as long.

    Unless it `is_exact`, it began a little before that step, among those that are not remembered.
    """

    first: StepTime
    is_exact: bool
    excess: float
    ratio: float
    origin: Origin

    def finding(self, share: float, pipelines: Collection[Ranks]) -> Finding:
        number, origin = self.first.number, self.origin
        when = f"at step {number}" if self.is_exact else f"by step {number}"
        statement = f"The job slowed down for good {when}: steps take {self.ratio:.2f}× as long."
        if origin.ranks:
            statement += f" It shows on {origin.words(pipelines)}."
        advice = _ADVICE[origin.place]
        if origin.place == "busy" and len(origin.ranks) == sum(map(len, pipelines)) > 1:
            advice = "Look at what changed for the whole job then, such as its batches."
        return Finding(Cause.SLOWDOWN, origin.ranks, share, statement, advice, (number,))


def find_slowdown(tally: Tally) -> Slowdown | None:
    steady = sorted((each for each in tally.sampled if not each.is_early), key=_serial)
    # Steps that follow the optimizer are longer than the others, so only one kind is compared.
    kinds = ([each for each in steady if each.starts_iteration is on] for on in (True, False))
    samples = max(kinds, key=len)
    if (cut := _slower_from(samples)) is None:
        return None
    before, after = AlikeSteps(samples[:cut]), AlikeSteps(samples[cut:])
    excess, middle = after.period - before.period, (before.period + after.period) / 2
    first, is_exact = _first_slow(tally, samples[cut - 1], samples[cut], middle)
    # If every rank slows alike, each one's own time grows only by its busy share of the excess.
    busy_share = min(1.0, max(own.busy for own in before.times.values()) / before.period)
    origin = before.origin(after.times, busy_share * excess / 2)
    return Slowdown(first, is_exact, excess, after.period / before.period, origin)


def _serial(sample: Sample) -> int:
    return sample.serial


def _slower_from(samples: Sequence[Sample]) -> int | None:
    periods = [each.period for each in samples]
    # Uneven microbatches scatter the periods, so a rise is clearer in the time for the same work.
    if any(digest.sizes for each in samples for digest in each.pipelines.values()):
        cut = _lasting_rise([each.period / _work(each) for each in samples])
        if cut and median(periods[cut:]) >= _LEAST_RATIO * median(periods[:cut]):
            return cut
    return _lasting_rise(periods)


def _work(sample: Sample) -> float:
    """That of the fullest replica, by its least busy rank, which a slow one does not change."""
    busy = (min(rank.busy for rank in digest.ranks) for digest in sample.pipelines.values())
    return max(busy) or sample.period


def _lasting_rise(periods: Sequence[float]) -> int | None:
    """The index from which the periods are higher than before it, beyond chance."""
    if len(periods) < 2 * _LEAST_STEPS:
        return None
    before, after = periods[:_LEAST_STEPS], periods[-_LEAST_STEPS:]
    # The two ends give a first cut, whose two sides then give a better one.
    for _ in range(3):
        middle = (median(before) + median(after)) / 2
        cut = _best_cut(periods, middle)
        before, after = periods[:cut], periods[cut:]
        if min(len(before), len(after)) < _LEAST_STEPS:
            return None
    low = sum(period < middle for period in before) / len(before)
    high = sum(period > middle for period in after) / len(after)
    is_lasting = median(periods[-_LEAST_STEPS:]) > middle and min(low, high) >= _MOST
    least = max((_LEAST_RATIO - 1) * median(before), _LEAST_ERRORS * _error(before, after))
    return cut if is_lasting and median(after) - median(before) >= least else None


def _error(before: Sequence[float], after: Sequence[float]) -> float:
    """The standard error of the difference of their medians.

    It comes from the median deviation of both together, as a pause must count little, and a few
    steps may be alike by chance.
    """
    sides = [(side, median(side)) for side in (before, after)]
    deviation = median(abs(period - usual) for side, usual in sides for period in side)
    return _ERROR_PER_DEVIATION * deviation * math.sqrt(1 / len(before) + 1 / len(after))


def _best_cut(periods: Sequence[float], middle: float) -> int:
    """The index that leaves the fewest periods above `middle` before it, and below it after.

    Of several it is the last, as a pause can make a step slow, and nothing makes one fast.
    """
    wrong = list(accumulate((1 if period > middle else -1 for period in periods), initial=0))
    return min(reversed(range(len(wrong))), key=wrong.__getitem__)


def _first_slow(tally: Tally, fast: Sample, slow: Sample, middle: float) -> tuple[StepTime, bool]:
    """The first slow step between two sampled ones, and whether all between are remembered."""
    between = [
        each
        for each in tally.recent
        if fast.serial < each.serial < slow.serial
        and each.starts_iteration == slow.starts_iteration
    ]
    first = [*between, slow.step_time][_best_cut([each.period for each in between], middle)]
    return first, tally.recent[0].serial <= fast.serial
