"""The Compare tab's titles and table."""

from collections.abc import Sequence

from rich.console import Group
from rich.text import Text

from pipetui.base.text import printable
from pipetui.jobs.comparison import (
    SIMULATED,
    ComparedTimeline,
    Comparison,
)
from pipetui.render.palette import Palette
from pipetui.render.reports.figures import fit_words, peak_memory
from pipetui.render.table import UNKNOWN, Column, Table, figure
from pipetui.render.timeline.picture import shape_words
from pipetui.settings.values import to_text
from pipetui.timeline import metrics

_LEAST_NAME_WIDTH = 11


def entry_title(entry: ComparedTimeline) -> str:
    source = entry.timeline.source
    return (
        entry.label
        if source in entry.label or SIMULATED in entry.label
        else f"{entry.label} · {source}"
    )


def lane_titles(comparison: Comparison) -> list[str]:
    """A schedule's title also gives its shape, which an added timeline's label has already."""
    titles = list(map(entry_title, comparison.entries))
    for place, label in enumerate(comparison.schedules):
        shape = shape_words(comparison.entries[place].timeline)
        titles[place] = f"{label} · {shape}{titles[place].removeprefix(label)}"
    return titles


def differing_settings(entries: Sequence[ComparedTimeline]) -> list[str]:
    """Each entry's values of the settings that differ. An entry without settings gets ""."""
    known = [entry.settings for entry in entries if entry.settings]
    names = [
        name
        for name in dict.fromkeys(name for settings in known for name in settings)
        if len({to_text(settings.get(name)) for settings in known}) > 1
    ]
    return [
        ", ".join(f"{name} {to_text(entry.settings.get(name)) or '–'}" for name in names)
        if entry.settings
        else ""
        for entry in entries
    ]


def figures_table(comparison: Comparison) -> Table[ComparedTimeline]:
    """A star marks the fastest entry that fits, if all are predictions with the same P and M.

    Real runs get no star, as only a race can rank them.
    """
    entries = comparison.entries
    predicted = entries[: len(comparison.schedules)]
    shapes = {(entry.timeline.processes, entry.timeline.microbatches) for entry in predicted}
    can_rank = len(shapes) == 1 and predicted == entries
    estimates = {
        e: comparison.estimates[e.label] for e in predicted if e.label in comparison.estimates
    }
    too_large = {entry for entry, estimate in estimates.items() if not estimate.fits}
    fitting = [entry for entry in predicted if entry not in too_large]
    best = min(map(_step_time, fitting), default=0.0) * (1 + 1e-9)
    has_winner = can_rank and best < max(map(_step_time, predicted))
    leaders = [entry for entry in fitting if _step_time(entry) <= best] if has_winner else []

    def step_time(entry: ComparedTimeline) -> str:
        time = entry.timeline.format_length(_step_time(entry))
        return f"★ {time}" if entry in leaders else time

    def on_gpu(entry: ComparedTimeline) -> str:
        estimate = estimates.get(entry)
        return fit_words(estimate) if estimate else UNKNOWN

    def mfu(entry: ComparedTimeline) -> float | None:
        return estimates[entry].mfu if entry in estimates else None

    def record(entry: ComparedTimeline) -> dict[str, object]:
        report = metrics.report(entry.timeline)
        del report["order"], report["notes"]
        own = estimates.get(entry)
        on_gpus = (
            {"step_seconds": own.step_seconds, "mfu": own.mfu, "fits": own.fits} if own else {}
        )
        return {"name": entry.label, **report, **on_gpus}

    sources = {entry_title(entry).removeprefix(entry.label) for entry in entries}
    shared = sources.pop().removeprefix(" · ") if len(sources) == 1 else ""
    if shared and any(estimate.why_rough for estimate in estimates.values()):
        shared = "rough"
    columns: list[Column[ComparedTimeline]] = [
        Column(
            shared,
            lambda entry: entry.label if shared else entry_title(entry),
            colour=lambda entry, palette: palette.schedule_colour(entry.timeline.name),
        ),
        Column("step time", step_time, True, colour=lambda e, p: p.good if e in leaders else ""),
        figure("bubble", lambda entry: metrics.bubble(entry.timeline), "{:.1%}".format),
        Column("peak memory", lambda entry: peak_memory(entry.timeline), True, drop_order=1),
        figure("hand-offs", lambda e: metrics.hand_offs(e.timeline), "{:,}".format, drop_order=2),
    ]
    if estimates:
        columns[3] = columns[3]._replace(heading="activations", drop_order=3)
        columns[2:2] = [
            figure("MFU", mfu, "{:.1%}".format),
            Column(
                "fullest GPU", on_gpu, True, colour=lambda e, p: p.bad if e in too_large else ""
            ),
        ]
    return Table(columns, entries, record, None, "Schedules compared")


def _step_time(entry: ComparedTimeline) -> float:
    return metrics.step_time(entry.timeline)


def comparison_table(comparison: Comparison, width: int, palette: Palette) -> Group:
    """Only names are cut. A figure that does not fit is left out."""
    entries, (names, *figures) = comparison.entries, figures_table(comparison).columns
    fitted = Table(figures, entries).fitted(width - _LEAST_NAME_WIDTH - 2)
    room = max(1, width - sum(map(fitted.width_of, fitted.columns)))

    def name(entry: ComparedTimeline) -> str:
        words = names.text(entry)
        return words if len(words) <= room else f"{words[: room - 1]}…"

    table = Table([names._replace(text=name), *fitted.columns], entries).rich(palette)
    lines = [
        Text.assemble((f"{printable(entry.label)} has ", palette.muted), printable(difference))
        for entry, difference in zip(entries, differing_settings(entries), strict=True)
        if difference
    ]
    return Group(table, *lines)
