"""Entries as a table of words, for the terminal, the app and files alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from pipetui.files import write_text
from pipetui.history import exporting
from pipetui.history.entries import HistoryEntry
from pipetui.history.environment import environment_text
from pipetui.runs.state import RunState
from pipetui.settings.kinds import to_text
from pipetui.settings.model import FIELDS
from pipetui.settings.profiles import Axes
from pipetui.text import seconds

UNKNOWN = "–"


class Column(NamedTuple):
    """`sort` is its key in `filters.SORTS`, if it has one."""

    heading: str
    text: Callable[[HistoryEntry], str]
    is_number: bool = False
    sort: str = ""


def _date(entry: HistoryEntry) -> str:
    return f"{datetime.fromtimestamp(entry.started):%Y-%m-%d %H:%M}"


def _rate(entry: HistoryEntry) -> str:
    return UNKNOWN if entry.tokens_per_second is None else f"{entry.tokens_per_second:,.0f}"


def _bubble(entry: HistoryEntry) -> str:
    return UNKNOWN if entry.bubble is None else f"{entry.bubble:.1%}"


COLUMNS = (
    Column("id", lambda entry: str(entry.id), is_number=True),
    Column("started", _date, sort="date"),
    Column("name", lambda entry: entry.title.replace("\n", " "), sort="name"),
    Column("source", lambda entry: entry.source),
    Column("steps", lambda entry: f"{entry.steps:,}", is_number=True, sort="steps"),
    Column("tokens/s", _rate, is_number=True, sort="throughput"),
    Column("bubble", _bubble, is_number=True, sort="bubble"),
    Column("status", lambda entry: entry.status, sort="status"),
)


def _flat(entry: HistoryEntry) -> dict[str, Any]:
    report = entry.report()
    settings = report.pop("settings")
    report["measured_steps"] = report.pop("steps")
    return {**report, **settings}


def export_entries(entries: Sequence[HistoryEntry], path: Path) -> None:
    """In the format that the file's ending names."""
    writers: dict[str, Callable[[], str]] = {
        ".csv": lambda: exporting.csv_text([_flat(entry) for entry in entries]),
        ".json": lambda: exporting.json_text({"entries": [entry.report() for entry in entries]}),
        ".md": lambda: exporting.markdown_table(
            [(column.heading, column.is_number) for column in COLUMNS],
            ([column.text(entry) for column in COLUMNS] for entry in entries),
        ),
    }
    write_text(path, writers[exporting.export_format(path)]())


def describe(
    entry: HistoryEntry, environment: Mapping[str, Any], axes: Axes
) -> list[tuple[str, str]]:
    """How it ended, its settings and where it ran. `axes` are a sweep's lists."""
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


def _step_records(state: RunState) -> list[dict[str, Any]]:
    """JSON has no NaN, so such a loss is left blank."""
    return [
        {**asdict(step), "loss": step.loss if math.isfinite(step.loss or 0) else None}
        for step in state.figures
    ]


def run_report(
    entry: HistoryEntry, state: RunState, environment: Mapping[str, Any]
) -> dict[str, Any]:
    """What `pipetui run --json` printed, with the entry's own facts and every step."""
    return {
        **state.report(),
        **entry.report(),
        **environment,
        "step_figures": _step_records(state),
    }


def export_run(
    entry: HistoryEntry, state: RunState, environment: Mapping[str, Any], path: Path
) -> None:
    """A table has a row for each step; JSON has everything."""
    records = _step_records(state)
    writers: dict[str, Callable[[], str]] = {
        ".csv": lambda: exporting.csv_text(records),
        ".json": lambda: exporting.json_text(run_report(entry, state, environment)),
        ".md": lambda: exporting.markdown_table(
            [(key, True) for key in (records or [{"step": 0}])[0]],
            ([_brief(value) for value in record.values()] for record in records),
        ),
    }
    write_text(path, writers[exporting.export_format(path)]())


def _brief(value: object) -> str:
    return f"{value:.5g}" if isinstance(value, float) else to_text(value)
