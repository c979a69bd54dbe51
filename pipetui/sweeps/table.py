"""A sweep's rows as a table of words, for the terminal, the app and files alike."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pipetui.files import write_text
from pipetui.history import exporting
from pipetui.history.environment import environment_text
from pipetui.runs.speedup import Verdict, percent
from pipetui.schedules.catalog import title_of
from pipetui.settings.model import FIELDS
from pipetui.sweeps.axes import value_text
from pipetui.sweeps.grid import SHORT_NAMES, schedule_label
from pipetui.sweeps.results import Row, SweepState
from pipetui.text import byte_size, counted, listed, printable
from pipetui.timeline.model import EMULATED

UNKNOWN = "–"


class Column(NamedTuple):
    """`value` sorts it. Where there is no room, the highest `spare` goes first; 0 never does."""

    name: str
    heading: str
    value: Callable[[Row], Any]
    text: Callable[[Row], str]
    is_number: bool = True
    spare: int = 0


def _figure(
    name: str, heading: str, value: Callable[[Row], Any], show: Callable[[Any], str], spare: int = 0
) -> Column:
    def text(row: Row) -> str:
        return UNKNOWN if (figure := value(row)) is None else show(figure)

    return Column(name, heading, value, text, spare=spare)


def _setting(name: str) -> Column:
    def value(row: Row) -> Any:
        setting = getattr(row.settings, name)
        return setting if setting is None or isinstance(setting, tuple) else (setting,)

    def text(row: Row) -> str:
        return value_text(FIELDS[name], getattr(row.settings, name))

    return Column(name, SHORT_NAMES.get(name, name), value, text)


def _schedule_text(row: Row) -> str:
    return printable(schedule_label(row.settings)).replace("\n", " ") + " *" * row.is_oversubscribed


def _speedup_text(row: Row) -> str:
    if row.speedup:
        return str(row.speedup)
    return "1×" if row.ratio else UNKNOWN


def verdict_text(row: Row) -> str:
    return "failed" if row.failure else row.verdict or UNKNOWN


def columns(state: SweepState) -> list[Column]:
    sources = {row.source for row in state.rows}
    found = [
        Column("schedule", "schedule", _schedule_text, _schedule_text, is_number=False),
        *map(_setting, state.grid.varying),
        _figure(
            "throughput", "tokens/s", lambda r: r.summary.tokens_per_second, "{:,.0f}".format, 1
        ),
        Column("speedup", "speedup [95%]", lambda row: row.ratio, _speedup_text, is_number=False),
        Column("verdict", "verdict", verdict_text, verdict_text, is_number=False),
        _figure(
            "resolution",
            "resolves",
            lambda row: row.speedup.resolution if row.speedup else None,
            lambda share: f"±{percent(share)}",
            spare=5,
        ),
        _figure("efficiency", "efficiency", lambda row: row.efficiency, "{:.0%}".format, 2),
        _figure("bubble", "bubble", lambda row: row.summary.bubble, "{:.1%}".format, 4),
        _figure("memory", "memory", lambda row: row.peak_bytes, byte_size, 3),
    ]
    real_only = ("efficiency", "memory") if sources == {EMULATED} else ()
    return [column for column in found if column.name not in real_only]


def fitted(all_columns: Sequence[Column], rows: Sequence[Row], width: int) -> list[Column]:
    """The columns that fit, two spaces apart."""
    widths = {c.name: max(len(c.heading), *(len(c.text(row)) for row in rows)) for c in all_columns}
    kept = list(all_columns)
    while sum(widths[c.name] + 2 for c in kept) - 2 > width and any(c.spare for c in kept):
        kept.remove(max(kept, key=lambda column: column.spare))
    return kept


def sorted_rows(rows: Sequence[Row], column: Column, *, descending: bool = False) -> list[Row]:
    """Blanks go last. Emulated rows are ranked apart, after the measured ones."""
    known = [row for row in rows if column.value(row) is not None]
    known.sort(key=column.value, reverse=descending)
    blank = [row for row in rows if column.value(row) is None]
    return sorted([*known, *blank], key=lambda row: row.source == EMULATED)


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


def markdown(state: SweepState) -> str:
    shown = columns(state)
    table = exporting.markdown_table(
        [(column.heading, column.is_number) for column in shown],
        ([column.text(row) for column in shown] for row in state.rows),
    )
    left_out = [f"Left out: {label}. {reason}" for label, reason in state.grid.left_out]
    words = [conclusion(state), *state.caveats, *left_out, *state.grid.notes, method(state)]
    paragraphs = [f"{exporting.markdown_escaped(line)}\n" for line in words if line]
    return "\n".join([f"**{exporting.markdown_escaped(heading(state))}**\n", table, *paragraphs])


def export_sweep(state: SweepState, path: Path) -> None:
    """In the format that the file's ending names."""
    writers: dict[str, Callable[[], str]] = {
        ".csv": lambda: exporting.csv_text([row.report() for row in state.rows]),
        ".json": lambda: exporting.json_text(state.report()),
        ".md": lambda: markdown(state),
    }
    write_text(path, writers[exporting.export_format(path)]())
