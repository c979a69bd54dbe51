"""What a sweep found, and how, in sentences."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from pipetui.base.text import counted, listed, seconds
from pipetui.history.environment import environment_text
from pipetui.jobs.prediction import Prediction, predict_job, predicted_speedup
from pipetui.runs.misses import IDLE, PART_NAMES, StepParts, most_missed
from pipetui.runs.speedup import Verdict, percent
from pipetui.schedules.catalog import title_of
from pipetui.sweeps.results import Row, SweepState
from pipetui.timeline.metrics import hand_offs

_LEAST_SECONDS = 5e-5


def baseline_title(state: SweepState) -> str:
    grid = state.grid
    return grid.label(0) if grid.is_race else title_of(grid.profile.sweep.baseline)


def heading(state: SweepState) -> str:
    sources = listed(dict.fromkeys(row.source for row in state.rows), "and")
    return f"Speedup over {baseline_title(state)} · {sources}"


def row_sentence(state: SweepState, row: Row) -> str:
    if row.failure:
        return f"{row.label} failed. {row.failure}"
    if row.speedup:
        return f"{row.label} is {row.speedup.sentence(baseline_title(state))}."
    if row.is_baseline:
        return f"{row.label} is the baseline" + (
            ", which the sweep added." if row.is_added else "."
        )
    baseline = state.grid.configurations[row.index].baseline
    if baseline is None or baseline in state.failures:
        return f"{row.label} has no speedup, as its baseline could not run."
    return f"{row.label} has no verdict yet: that takes two rounds."


def explanation(state: SweepState, row: Row) -> str:
    """The row's verdict, and under it why it lost or else why it was not as predicted."""
    why = why_it_lost(state, row) or why_not_as_predicted(state, row)
    return f"{row_sentence(state, row)}\n{why}".strip()


def why_it_lost(state: SweepState, row: Row) -> str:
    """For a slower row, or a baseline that was beaten: where its measured steps spent more time."""
    baseline = state.grid.configurations[row.index].baseline
    rivals = [
        each for each in state.rows if state.grid.configurations[each.index].baseline == baseline
    ]
    if row.verdict is Verdict.SLOWER:
        winners = [each for each in rivals if each.is_baseline]
    else:
        winners = [each for each in rivals if row.is_baseline and each.verdict is Verdict.FASTER]
    if not winners:
        return ""
    winner = max(winners, key=lambda each: each.ratio or 0.0)
    extra = _extra_time(state, row, winner)
    if max(extra) <= 0:
        return ""
    part = extra.index(max(extra))
    return (
        f"It lost most {PART_NAMES[part]}: {seconds(extra[part])} more per step than "
        f"{winner.label}{_more_hand_offs(state, row, winner) if part == IDLE else ''}."
    )


def _extra_time(state: SweepState, row: Row, other: Row) -> StepParts:
    """How much longer each part of the row's step takes than the other's, for as many tokens."""
    share = row.settings.tokens_per_step / other.settings.tokens_per_step
    rounds = [each.figures for each in state.rounds[row.index] if other.index in each.figures]
    pairs = [[StepParts.measured(each[x.index]) for x in (row, other)] for each in rounds]
    return StepParts.median([ours.minus(theirs.times(share)) for ours, theirs in pairs])


def _more_hand_offs(state: SweepState, row: Row, other: Row) -> str:
    ours, theirs = (state.typical_timeline(each.index) for each in (row, other))
    if ours and theirs and hand_offs(ours) > hand_offs(theirs):
        return f", with {hand_offs(ours)} hand-offs to {hand_offs(theirs)}"
    return ""


def race_answer(race: SweepState) -> str:
    """The verdict on the fastest of those that raced the baseline."""
    speedups = [(row.label, row.speedup) for row in race.rows if row.speedup]
    if not speedups:
        return "The race has no verdict."
    (label, best), baseline = max(speedups, key=lambda x: x[1].ratio), baseline_title(race)
    if best.verdict is Verdict.FASTER:
        return f"{label} is {percent(best.ratio - 1)} faster than {baseline}."
    if best.verdict is Verdict.SLOWER:
        return f"{baseline} is {percent(1 / best.ratio - 1)} faster than {label}."
    least = percent(best.resolution)
    return f"No difference shows between {label} and {baseline}. One of {least} would have."


def why_not_as_predicted(
    state: SweepState, row: Row, predictions: tuple[Prediction, Prediction] | None = None
) -> str:
    """If the predicted speedup is outside the interval: the part of the step that differs most.

    `predictions` are the row's and its baseline's, where the caller has its own.
    """
    index, speedup = state.grid.configurations[row.index].baseline, row.speedup
    if not speedup or index is None:
        return ""
    baseline = next(each for each in state.rows if each.index == index)
    own, other = predictions or (predict_job(state.grid.job(x.index)) for x in (row, baseline))
    expected = predicted_speedup(own, other)
    if not expected or speedup.low <= expected <= speedup.high:
        return ""
    measured = _extra_time(state, row, baseline)
    predicted = _predicted_extra_time(own, other, expected).times(
        _step_seconds(state, baseline, row)
    )
    basis = "predicted" if own.costs.in_seconds else "ideal"
    words = f"{row.label}'s {basis} speedup is {expected:.2f}×."
    if (part := most_missed(measured, predicted, was_slower=speedup.ratio < expected)) is None:
        return words
    crossings = _more_hand_offs(state, row, baseline) if part == IDLE else ""
    return (
        f"{words} Its steps spent {_more_or_less(measured[part], 'no more')} {PART_NAMES[part]} "
        f"than {baseline.label}'s{crossings}, where "
        f"{_more_or_less(predicted[part], 'no difference')} was expected."
    )


def _predicted_extra_time(own: Prediction, baseline: Prediction, speedup: float) -> StepParts:
    """As shares of the baseline's step, so that ticks will do, and a slow day does not count."""
    ours, theirs = StepParts.predicted(own), StepParts.predicted(baseline)
    return ours.times(1 / speedup / sum(ours)).minus(theirs.times(1 / sum(theirs)))


def _step_seconds(state: SweepState, baseline: Row, row: Row) -> float:
    """What the baseline took for as many tokens as the row's step has."""
    step = median(each.figures[baseline.index].seconds for each in state.rounds[baseline.index])
    return step * row.settings.tokens_per_step / baseline.settings.tokens_per_step


def _more_or_less(difference: float, if_none: str) -> str:
    if abs(difference) < _LEAST_SECONDS:
        return if_none
    return f"{seconds(abs(difference))} {'more' if difference > 0 else 'less'}"


def conclusion(state: SweepState) -> str:
    """The verdicts counted, with what the inconclusive ones could have seen."""
    speedups = [row.speedup for row in state.rows if row.speedup]
    if not speedups:
        return ""
    tally = Counter(speedup.verdict for speedup in speedups)
    words = f"Against {baseline_title(state)}: "
    words += listed((f"{tally[v]} {v}" for v in Verdict if tally[v]), "and") + "."
    if unseen := [s.resolution for s in speedups if s.verdict is Verdict.INDISTINGUISHABLE]:
        limits = " to ".join(dict.fromkeys(map(percent, (min(unseen), max(unseen)))))
        words += f" A difference under {limits} would not have shown; more rounds narrow that."
    return words


def method(state: SweepState) -> str:
    words = []
    if speedups := [row.speedup for row in state.rows if row.speedup]:
        pairs, launches = [s.pairs for s in speedups], [s.launches for s in speedups]
        words.append(
            f"Each speedup is from {_span(pairs, 'pair', 'pairs')} of steps in shuffled order, "
            f"over {_span(launches, 'launch', 'launches')}."
        )
    if state.environment:
        words.append(f"{environment_text(state.environment)}.")
    return " ".join(words)


def _span(counts: Sequence[int], singular: str, plural: str) -> str:
    least = f"{min(counts)} to " if min(counts) < max(counts) else ""
    return least + counted(max(counts), singular, plural)
