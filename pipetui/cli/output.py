"""Results to standard output; progress and warnings to standard error."""

import gc
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipetui.base.text import printable

if TYPE_CHECKING:
    from rich.console import Console

    from pipetui.estimates.estimate import Estimate
    from pipetui.timeline.model import Timeline
    from pipetui.traces.loaded import LoadedJob

_PIPED_WIDTH = 100
_WIDEST_PIPED = 200
_GUTTERS = 32
# What has been said on standard error since the last JSON object.
_notes: list[str] = []


def console(*, stderr: bool = False) -> "Console":
    """Strings print as they are: a name such as [red]x is never markup."""
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr,
        markup=False,
        highlight=False,
        emoji=False,
        width=None if is_terminal else _PIPED_WIDTH,
    )


def print_json(result: Mapping[str, Any]) -> None:
    """With the notes so far, as a program that reads the result does not read standard error."""
    notes = list(dict.fromkeys([*result.get("notes", ()), *_notes]))
    _notes.clear()
    sys.stdout.write(json.dumps({**result, "notes": notes}, allow_nan=False) + "\n")


@contextmanager
def json_at_end(result: Callable[[], Mapping[str, Any]] | None) -> Iterator[None]:
    """Prints the result after the block's notes, and even if the block fails."""
    try:
        yield
    finally:
        if result:
            print_json(result())


def note(message: str) -> None:
    _notes.append(message)
    click.echo(f"Note: {printable(message)}", err=True)


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        note(message)


@contextmanager
def progress(words: str, *, with_time: bool = False) -> Iterator[Callable[..., None]]:
    """A line of progress, on a terminal only. Gives the function that updates it, as in Rich."""
    if not sys.stderr.isatty():
        yield lambda **_: None
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = [TextColumn("{task.description}"), BarColumn()]
    if with_time:
        columns.append(TimeRemainingColumn())
    with Progress(
        *columns, console=console(stderr=True), transient=True, refresh_per_second=4
    ) as bar:
        yield partial(bar.update, bar.add_task(words, total=None))


def print_timeline(timeline: "Timeline", figures: list[tuple[str, str]] | None = None) -> None:
    """The picture, over these figures or else the timeline's own."""
    from pipetui.render.reports import figures as reports

    out = console()
    if not out.is_terminal:
        # With no colour, an action is best told from its neighbours in three cells.
        shortest = min((lane.span(0).duration for lane in timeline.lanes if lane), default=0)
        actions = timeline.extent / shortest if shortest else 0
        widths = (int(cells * actions) + _GUTTERS for cells in (3, 2, 1))
        out.width = max(out.width, next((x for x in widths if x <= _WIDEST_PIPED), _WIDEST_PIPED))
    reports.print_picture(out, timeline)
    out.print()
    row = reports.figure_row(
        figures or reports.timeline_figures(timeline), reports.palette_for(out)
    )
    out.print(row, width=min(out.width, _PIPED_WIDTH))


def print_estimate(estimate: "Estimate") -> None:
    from pipetui.render.reports.estimate import assumptions_report, memory_report, time_report
    from pipetui.render.reports.figures import palette_for

    out = console()
    palette = palette_for(out)
    for report in (
        time_report(estimate, palette, out.width),
        memory_report(estimate, palette, out.width),
        assumptions_report(estimate, palette),
    ):
        out.print()
        out.print(report, width=min(out.width, _PIPED_WIDTH))


def print_training(estimate: "Estimate | None", tokens: float | None, scale: float = 1.0) -> None:
    if estimate and tokens:
        from pipetui.estimates.training import Training

        click.echo(
            f"\nThe training takes an estimated {Training.of(tokens, estimate, scale).words}."
        )


def skip_freeing(*results: object) -> None:
    """Leave these for the process's end to free. One by one, a million actions take a while."""
    cycle: list[object] = [results]
    cycle.append(cycle)
    gc.freeze()


def export(
    timeline: "Timeline", path: Path | None, of_job: "LoadedJob | None" = None, caption: str = ""
) -> None:
    if path:
        from pipetui.render.export.timelines import export_timeline

        warn(export_timeline(timeline, path, of_job, caption))
