"""`pipetui history`: list, show, export, name and delete past runs and sweeps."""

from collections.abc import Sequence
from pathlib import Path

import click

from pipetui.base.errors import InputError
from pipetui.base.text import counted, printable
from pipetui.cli import output
from pipetui.cli.options import export_flag, json_flag, plot_flag
from pipetui.history.entries import SWEEP
from pipetui.history.filters import SORTS
from pipetui.history.store import open_history
from pipetui.render.export.tables import export_table
from pipetui.render.reports.figures import palette_for
from pipetui.render.reports.history import (
    describe,
    details_table,
    entry_table,
    run_report,
    step_table,
)
from pipetui.render.reports.run import run_figures
from pipetui.render.reports.settings import settings_caption
from pipetui.render.reports.sweep import print_sweep, sweep_table
from pipetui.render.reports.sweep_charts import read_view
from pipetui.sweeps.stored import load_sweep

_LISTED = 30
_FILE = click.Path(dir_okay=False, path_type=Path)
_id_argument = click.argument("entry_id", metavar="ID", type=int)


@click.group("history", invoke_without_command=True)
@click.option(
    "--filter",
    "matching",
    default="",
    metavar="WORDS",
    help="Words of the name, kind, source or status, and settings such as heads=8.",
)
@click.option("--sort", type=click.Choice(list(SORTS)), default="date", help="Largest first.")
@click.option("--reverse", is_flag=True, help="Smallest or oldest first.")
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help=f"[default: {_LISTED} in a table; all with --json or --export]",
)
@json_flag
@click.option("--export", type=_FILE, help="Write the list as .csv, .json, .md or .tex.")
@click.pass_context
def command(
    context: click.Context,
    matching: str,
    sort: str,
    reverse: bool,
    limit: int | None,
    as_json: bool,
    export: Path | None,
) -> None:
    """Every run and sweep is kept. With no command, this lists them, newest first.

    \b
    Examples:
      pipetui history --filter "1f1b heads=8" --sort throughput
      pipetui history show 12
      pipetui history export 12 results.csv
      pipetui history name 12 "before the new split"
      pipetui history delete 12 13
    """
    if name := context.invoked_subcommand:
        if matching or sort != "date" or reverse or limit or as_json or export:
            raise InputError(f"Those flags are for the list. Flags of {name} go after its name.")
        return

    limit = limit or (None if as_json or export else _LISTED)
    with open_history() as history:
        entries = history.entries(matching, sort, descending=not reverse, limit=limit)
        total = history.count(matching)
    if export:
        export_table(entry_table(entries), export)
    if as_json:
        output.print_json({"entries": [entry.report() for entry in entries], "total": total})
    elif export:
        output.note(f"Wrote {counted(len(entries), 'entry', 'entries')} to {export}.")
    elif not entries:
        click.echo("Nothing matches." if matching else "Nothing has been run yet: try pipetui run.")
    else:
        console = output.console()
        entry_table(entries).print(console, palette_for(console))
        if total > len(entries):
            output.note(f"These are {len(entries)} of {total:,}; --limit shows more.")


@command.command("show")
@_id_argument
@json_flag
@plot_flag
@export_flag
def show(entry_id: int, as_json: bool, plots: Sequence[str], export: Path | None) -> None:
    """Print a run's timeline and figures, or a sweep's table."""
    console = output.console()
    with open_history() as history:
        entry, environment = history.entry(entry_id), history.details(entry_id).environment
        sweep = load_sweep(history, entry_id) if entry.kind == SWEEP else None
        run = None if sweep else history.run_state(entry_id)
    if plots and (run or as_json):
        raise InputError("--plot draws a sweep on the terminal: not a run, and not with --json.")
    if export and not (run and run.typical_timeline):
        raise InputError(f"Entry {entry_id} has no single timeline: use pipetui history export.")
    if entry.name and not as_json:
        console.print(printable(entry.name), style="bold")
    if sweep and as_json:
        output.print_json({**sweep.report(), **entry.report()})
    elif sweep:
        print_sweep(console, sweep, [read_view(sweep, plot) for plot in plots])
    elif run and as_json:
        output.print_json(run_report(entry, run, environment))
    elif run:
        if run.typical_timeline:
            output.print_timeline(run.typical_timeline, run_figures(run))
            console.print()
        console.print(details_table(describe(entry, environment, {}), palette_for(console)))
    if run and run.typical_timeline:
        output.export(
            run.typical_timeline, export, caption=settings_caption(run.job.settings, is_run=True)
        )


@command.command("export")
@_id_argument
@click.argument("path", metavar="FILE", type=_FILE)
def export_entry(entry_id: int, path: Path) -> None:
    """Write a run's steps or a sweep's rows as .csv, .json, .md or .tex."""
    with open_history() as history:
        entry = history.entry(entry_id)
        if entry.kind == SWEEP:
            export_table(sweep_table(load_sweep(history, entry_id)), path)
        else:
            environment = history.details(entry_id).environment
            export_table(step_table(entry, history.run_state(entry_id), environment), path)


@command.command("name")
@_id_argument
@click.argument("name")
def name_entry(entry_id: int, name: str) -> None:
    """Name an entry. An empty name takes it back."""
    with open_history(write=True) as history:
        history.rename(entry_id, name)


@command.command("delete")
@click.argument("entry_ids", metavar="ID...", type=int, nargs=-1, required=True)
def delete(entry_ids: Sequence[int]) -> None:
    """Delete entries, with their steps and timelines."""
    with open_history(write=True) as history:
        history.delete(entry_ids)
    click.echo(f"Deleted {counted(len(set(entry_ids)), 'entry', 'entries')}.", err=True)
