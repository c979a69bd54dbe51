"""Which run was faster: tokens/s by step, and each run's median and range."""

import math
from collections.abc import Sequence
from statistics import fmean

from rich.text import Text

from pipetui.base.text import byte_size, printable
from pipetui.history.entries import differing_settings
from pipetui.render.cells import BAR_TOPS
from pipetui.render.charts.model import Chart, Series, shaded
from pipetui.render.palette import Palette
from pipetui.render.reports.settings import settings_caption
from pipetui.render.scales import rough_number
from pipetui.render.table import Column, Table, figure
from pipetui.runs.throughput import Throughput, comparable

NO_THROUGHPUT = "Press ^r to train on real ranks. Each step's speed appears here."
_OTHER_WORK, _UNRANKED = "unranked: it does other work", "unranked"
_LEAST_BAR = len(_UNRANKED)


def run_series(runs: Sequence[Throughput]) -> list[Series]:
    """Each run's tokens/s by step, named by what tells it apart. Repeats get their ids."""
    from pipetui.sweeps.races import job_labels

    labels = job_labels([run.job for run in runs])
    series = []
    for run, label in zip(runs, labels, strict=True):
        is_repeat = labels.count(label) > 1 and run.entry_id
        name = run.name or (f"{label} #{run.entry_id}" if is_repeat else label)
        points = list(enumerate(run.rates, start=1))
        series.append(Series(name, points, schedule=run.job.schedule.name))
    return shaded(series)


def throughput_chart(runs: Sequence[Throughput]) -> Chart:
    if not runs:
        return Chart((), empty=NO_THROUGHPUT)
    alike = comparable(runs)
    series = [each for run, each in zip(runs, run_series(runs), strict=True) if run in alike]
    longest = max(len(run.rates) for run in alike)
    steps = max(len(runs[-1].rates), min(runs[-1].job.settings.steps, 2 * longest))
    return Chart(series, "step", x_range=(1, steps), from_zero=False, y_name="tokens/s")


def rows_title(runs: Sequence[Throughput]) -> str:
    title = "Which was faster?" if len(comparable(runs)) > 1 else "Throughput"
    return f"{title} · {runs[-1].job.settings.source}" if runs else title


def runs_caption(runs: Sequence[Throughput]) -> str:
    """The settings that the runs share. Their names have the others."""
    settings = [run.job.settings for run in runs]
    varying = differing_settings(settings)
    return settings_caption(settings[-1], is_run=True, varying=varying) if runs else ""


def caution(runs: Sequence[Throughput]) -> str:
    """How far to trust the rows."""
    is_disturbed, can_race = any(run.is_disturbed for run in runs), len(comparable(runs)) > 1
    cautions = {"! busy machine": is_disturbed, "noisy: r races them": can_race}
    return " · ".join(words for words, holds in cautions.items() if holds)


def _ranked(runs: Sequence[Throughput]) -> list[tuple[Throughput, Series]]:
    """The runs, fastest first. Runs that are not comparable with the latest come last."""
    alike, named = comparable(runs), zip(runs, run_series(runs), strict=True)
    return sorted(named, key=lambda pair: -pair[0].median if pair[0] in alike else 0)


def run_rows(
    runs: Sequence[Throughput], width: int, height: int, palette: Palette, *, by_step: bool
) -> list[Text]:
    """A row for each run, on one scale: its speed `by_step`, or else its range under a heading.

    With too few rows, the oldest runs are left out.
    """
    alike = comparable(runs)
    ranked = [pair for pair in _ranked(runs) if pair[0] in runs[-max(1, height) :]]
    names = [Text(printable(f"! {x.label}" if run.is_disturbed else x.label)) for run, x in ranked]
    rates = [f" {run.median:,.0f}" + (" tokens/s" if by_step else "") for run, _ in ranked]
    prefix = "  peak " if by_step else "  "
    peaks = [prefix + byte_size(run.peak_bytes) if run.peak_bytes else "" for run, _ in ranked]
    rate_size, peak_size = max(map(len, [*rates, " tokens/s"])), max(map(len, peaks))
    room = width - rate_size - peak_size
    name_size = max(1, min(max(name.cell_len for name in names) + 1, room - _LEAST_BAR))
    bar = max(1, room - name_size)
    low, high = min(min(run.rates) for run in alike), max(max(run.rates) for run in alike)
    rows = []
    if not by_step:
        scale = rough_number(low).ljust(bar - len(rough_number(high))) + rough_number(high)
        heading = " " * name_size + (scale if " " in scale else "range".ljust(bar))
        heading += "tokens/s".rjust(rate_size) + "peak".rjust(peak_size)[:peak_size]
        rows.append(Text(heading, palette.muted))
    steps = max(len(run.rates) for run in alike)
    for (run, series), name, rate, peak in zip(ranked, names, rates, peaks, strict=True):
        name.truncate(name_size - 1, overflow="ellipsis", pad=True)
        colour = series.colour(palette) if run in alike else palette.muted
        if run not in alike:
            marks = _OTHER_WORK if len(_OTHER_WORK) <= bar else _UNRANKED
        else:
            marks = _sparkline(run, steps, high, bar) if by_step else _whisker(run, low, high, bar)
        figures = (rate.rjust(rate_size), "bold" if run in alike else colour), peak.rjust(peak_size)
        rows.append(Text.assemble((f"{name.plain} {marks.ljust(bar)}", colour), *figures))
    return rows


def _sparkline(run: Throughput, steps: int, high: float, width: int) -> str:
    """A bar for each step, from zero. Steps share a bar where there are too many."""
    steps_per_bar = math.ceil(steps / width)
    starts = range(0, len(run.rates), steps_per_bar)
    means = (fmean(run.rates[start : start + steps_per_bar]) for start in starts)
    # The tallest stops short of the row above.
    return "".join(BAR_TOPS[max(1, round(7 * mean / (high or 1)))] for mean in means)


def _whisker(run: Throughput, low: float, high: float, width: int) -> str:
    first, middle, last = (
        round((width - 1) * (rate - low) / (high - low or 1))
        for rate in (min(run.rates), run.median, max(run.rates))
    )
    whisker = [" "] * first + ["─"] * (last - first + 1)
    whisker[first], whisker[last] = "├", "┤"
    whisker[middle] = "●"
    return "".join(whisker)


def runs_table(runs: Sequence[Throughput]) -> Table[Throughput]:
    names = {run: series.label for run, series in _ranked(runs)}

    def record(run: Throughput) -> dict[str, object]:
        figures = {"tokens_per_second": run.median, "peak_bytes": run.peak_bytes}
        return {"id": run.entry_id, "name": names[run], **figures, **run.job.settings.as_dict()}

    columns: list[Column[Throughput]] = [
        Column("run", names.__getitem__),
        figure("median tokens/s", lambda run: run.median, "{:,.0f}".format),
        figure("slowest step", lambda run: min(run.rates), "{:,.0f}".format),
        figure("fastest step", lambda run: max(run.rates), "{:,.0f}".format),
        figure("peak activations", lambda run: run.peak_bytes, byte_size),
    ]
    title = f"Separate runs · {runs[-1].job.settings.source}"
    return Table(columns, list(names), record, None, title)
