"""The history's tables, one entry's details, and throughput and memory across runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from datetime import datetime
from typing import Any

import rich.table
from rich.text import Text

from pipetui.base.text import MIB, byte_size, number, printable, seconds
from pipetui.history.entries import DAMAGED, KILLED, PARTIAL, RUN, HistoryEntry
from pipetui.history.environment import environment_text
from pipetui.render.charts.model import Chart, Series
from pipetui.render.palette import Palette
from pipetui.render.scales import rough_number
from pipetui.render.table import UNKNOWN, Column, Table, figure
from pipetui.runs.state import RunState, finite
from pipetui.runs.task import Status
from pipetui.schedules.catalog import title_of
from pipetui.settings.model import FIELDS
from pipetui.settings.profiles import Axes
from pipetui.settings.values import to_text
from pipetui.sweeps.grid import settings_label
from pipetui.sweeps.races import distinguishing_settings
from pipetui.timeline.model import EMULATED, MEASURED
from pipetui.traces.assembly import StepFigures

NO_RUNS = "Each run in the list shows its tokens/s here."
NO_MEMORY = "Each run of a real model shows its peak activations here."


def _muted_colour(_entry: HistoryEntry, palette: Palette) -> str:
    return palette.muted


def _status_colour(entry: HistoryEntry, palette: Palette) -> str:
    colours: dict[str, str] = {
        Status.RUNNING: palette.good,
        Status.STOPPED: palette.warning,
        PARTIAL: palette.warning,
        Status.FAILED: palette.bad,
        KILLED: palette.bad,
        DAMAGED: palette.bad,
    }
    return colours.get(entry.status, palette.muted)


def _schedule_colour(entry: HistoryEntry, palette: Palette) -> str:
    return palette.schedule_colour(entry.settings.schedule) if entry.kind == RUN else ""


def _date(entry: HistoryEntry) -> str:
    if entry.status == DAMAGED:
        return UNKNOWN
    return f"{datetime.fromtimestamp(entry.started):%Y-%m-%d %H:%M}"


def _steps(entry: HistoryEntry) -> int | None:
    return None if entry.status == DAMAGED else entry.steps


# Each name is a key of `filters.SORTS`: the database does the sorting.
_COLUMNS: list[Column[HistoryEntry]] = [
    Column("id", lambda entry: str(entry.id), is_number=True, colour=_muted_colour),
    Column("started", _date, name="date", drop_order=1, colour=_muted_colour),
    Column("name", lambda entry: entry.title, name="name", colour=_schedule_colour),
    Column("source", lambda entry: entry.source, colour=_muted_colour),
    figure("steps", _steps, "{:,}".format, "steps", drop_order=1),
    figure("tokens/s", lambda entry: entry.tokens_per_second, "{:,.0f}".format, "throughput"),
    figure("bubble", lambda entry: entry.bubble, "{:.1%}".format, "bubble", drop_order=1),
    figure("memory", lambda entry: entry.peak_bytes, byte_size, "memory"),
    Column("status", lambda entry: entry.status, name="status", colour=_status_colour),
]


def entry_table(entries: Sequence[HistoryEntry]) -> Table[HistoryEntry]:
    def flat(entry: HistoryEntry) -> dict[str, object]:
        report = entry.report()
        settings = report.pop("settings") or dict.fromkeys(FIELDS)
        report["measured_steps"] = report.pop("steps")
        return {**report, **settings}

    return Table(_COLUMNS, entries, flat, lambda: {"entries": [e.report() for e in entries]})


def step_table(
    entry: HistoryEntry, state: RunState, environment: Mapping[str, object]
) -> Table[dict[str, object]]:
    """A run's steps as a table."""

    def column(key: str) -> Column[dict[str, object]]:
        def text(step: dict[str, object]) -> str:
            return f"{step[key]:.5g}" if isinstance(step[key], float) else to_text(step[key])

        return Column(key, text, is_number=True)

    report = run_report(entry, state, environment)
    columns = [column(field.name) for field in fields(StepFigures)]
    return Table(columns, report["step_figures"], dict, lambda: report)


def run_report(
    entry: HistoryEntry, state: RunState, environment: Mapping[str, object]
) -> dict[str, Any]:
    """What `run --json` printed, plus the entry's facts and each step's figures."""
    steps = [{**asdict(step), "loss": finite(step.loss)} for step in state.figures]
    return {**state.report(), **entry.report(), **environment, "step_figures": steps}


def describe(
    entry: HistoryEntry, environment: Mapping[str, object], axes: Axes
) -> list[tuple[str, str]]:
    """An entry's ending, settings and machine. `axes` are a sweep's lists of values."""
    ending = entry.status
    if entry.ended:
        ending += f" after {seconds(max(0.0, entry.ended - entry.started))}"
    sections: dict[str, list[str]] = {}
    for name, field in FIELDS.items():
        value = getattr(entry.settings, name)
        if name in axes:
            values = "|".join(to_text(each) or field.blank for each in axes[name])
            sections.setdefault(field.section, []).append(f"{name}={values}")
        elif value is not None and (
            value != field.default or field.section in ("pipeline", "model")
        ):
            sections.setdefault(field.section, []).append(f"{name}={to_text(value)}")
    return [
        ("entry", f"{entry.label}, {ending}. {entry.failure}".strip()),
        *((section, " ".join(words)) for section, words in sections.items()),
        ("machine", environment_text(environment)),
    ]


def details_table(details: Iterable[tuple[str, str]], palette: Palette) -> rich.table.Table:
    table = rich.table.Table.grid(padding=(0, 1))
    table.add_column(style=palette.muted, no_wrap=True)
    table.add_column(overflow="fold")
    for heading, words in details:
        table.add_row(Text(heading), Text(printable(words)))
    return table


def _mebibytes(value: float) -> str:
    return number(round(value, 1 if value >= 2 else 2))


def across_runs(
    entries: Sequence[HistoryEntry], selected: HistoryEntry | None, most_bars: int
) -> tuple[str, Chart, Chart]:
    """The runs' source, and charts of their tokens/s and their memory.

    Up to `most_bars` runs are bars, and more are points. Emulated runs are plotted apart, when one
    of them is selected. Lessons' runs are left out.
    """
    runs = [entry for entry in entries if entry.tokens_per_second and not entry.is_of_lesson]
    runs.sort(key=lambda run: run.id)
    if selected and selected in runs:
        source = selected.source
    else:
        source = EMULATED if runs and all(run.source == EMULATED for run in runs) else MEASURED
    runs = [run for run in runs if run.source == source]
    telling = [
        name
        for name in distinguishing_settings([run.settings for run in runs])
        if name != "schedule"
    ]
    as_bars = len(runs) <= most_bars
    places = {run.id: place if as_bars else run.id for place, run in enumerate(runs)}
    by_schedule: dict[str, list[HistoryEntry]] = defaultdict(list)
    for run in runs:
        by_schedule[run.settings.schedule].append(run)

    def chart(
        value: Callable[[HistoryEntry], float | None], show: Callable[[float], str], empty: str
    ) -> Chart:
        series = [
            Series(
                title_of(name),
                [(places[run.id], value(run)) for run in some],
                "bars" if as_bars else "points",
                schedule=name,
                mark="•",
            )
            for name, some in by_schedule.items()
        ]
        chosen = selected.id if selected else None
        if as_bars:
            labels = (f"{run.id} {settings_label(run.settings, telling)}".strip() for run in runs)
            names = [
                f"▸{label}" if run.id == chosen else label
                for run, label in zip(runs, labels, strict=True)
            ]
            return Chart(series, "run", names, y_format=show, empty=empty)
        marks = [(chosen, "▼")] if chosen in places else []
        return Chart(series, "run", y_format=show, from_zero=False, marks=marks, empty=empty)

    rates = chart(lambda run: run.tokens_per_second, rough_number, NO_RUNS)
    memory = chart(lambda run: run.peak_bytes and run.peak_bytes / MIB, _mebibytes, NO_MEMORY)
    return (
        source,
        replace(rates, y_name="tokens/s"),
        replace(memory, y_name="peak activations (MiB)"),
    )
