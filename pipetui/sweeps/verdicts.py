"""What a sweep found, and how, in sentences."""

from collections import Counter
from collections.abc import Sequence

from pipetui.history.environment import environment_text
from pipetui.runs.speedup import Verdict, percent
from pipetui.schedules.catalog import title_of
from pipetui.sweeps.results import Row, SweepState
from pipetui.text import counted, listed


def baseline_title(state: SweepState) -> str:
    return title_of(state.grid.profile.sweep.baseline)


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
