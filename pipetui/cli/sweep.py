"""`pipetui sweep`: run a grid of configurations and say which are really faster."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from pipetui.base.errors import InputError
from pipetui.base.text import printable
from pipetui.cli import output
from pipetui.cli.options import json_flag, plot_flag
from pipetui.frameworks.opening import open_profile
from pipetui.history.store import open_history
from pipetui.jobs.flag_effects import EMULATED_RUN, REAL_RUN, read_by
from pipetui.render.export.formats import TABLES, check_path
from pipetui.render.export.tables import export_table
from pipetui.render.reports.sweep import print_sweep, sweep_table
from pipetui.render.reports.sweep_charts import read_view
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.speedup import Verdict
from pipetui.settings.flags import (
    Flags,
    field_flags,
    given,
    profile_argument,
    settings_flags,
)
from pipetui.settings.model import FIELDS
from pipetui.settings.profiles import updated_options
from pipetui.settings.sweep_options import MAX_ROUNDS, SWEEP_FIELDS
from pipetui.sweeps.axes import with_lists
from pipetui.sweeps.flags import refuse_unswept_flags
from pipetui.sweeps.grid import build_grid
from pipetui.sweeps.preview import machine_slowness, omissions, outline, progress_text
from pipetui.sweeps.results import SweepState
from pipetui.sweeps.stored import find_unfinished, load_sweep
from pipetui.sweeps.sweep import Sweep
from pipetui.system.exits import EXIT_FAILED, EXIT_INTERRUPTED

_PIPED_REPORTS = 10


@click.command("sweep")
@profile_argument
@json_flag
@click.option(
    "--export",
    "exports",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the table as .csv, .json, .md or .tex. May be repeated.",
)
@plot_flag
@click.option("--dry-run", is_flag=True, help="Only say what would run, and for how long.")
@click.option("--fresh", is_flag=True, help="Start over, even if this sweep was cut short before.")
@click.option("--resume", type=int, metavar="ID", help="Continue this sweep from the history.")
@click.option(
    "--add-rounds",
    type=click.IntRange(1, MAX_ROUNDS),
    metavar="N",
    help="With --resume: measure this many more rounds.",
)
@field_flags(SWEEP_FIELDS.values())
@settings_flags(read_by([REAL_RUN, EMULATED_RUN]))
def command(
    profile_name: str | None,
    as_json: bool,
    exports: Sequence[Path],
    plots: Sequence[str],
    dry_run: bool,
    fresh: bool,
    resume: int | None,
    add_rounds: int | None,
    **flags: str | None,
) -> int:
    """Run every combination of the listed values, each paired with its baseline.

    Lists come from the profile's [sweep], or from any setting's flag. Where one value is itself
    a list, semicolons divide the values. The same command again resumes a sweep that was cut short.

    \b
    Examples:
      pipetui sweep cpu-benchmark --export results.md
      pipetui sweep --schedule 1f1b,interleaved --heads 4,8 --rounds 40
      pipetui sweep --schedule interleaved --virtual-stages 2,4 --baseline 1f1b
      pipetui sweep --microbatches 4,8,16 --plot memory
      pipetui sweep --resume 12 --add-rounds 60
    """
    if plots and as_json:
        raise InputError("--plot draws on the terminal, so it cannot go with --json.")
    if resume is not None:
        state = _stored(resume, has_changes=bool(profile_name or fresh or _all_given(flags)))
    elif add_rounds:
        raise InputError("--add-rounds needs --resume ID: pipetui history lists the ids.")
    else:
        state = _planned(profile_name, flags, fresh)
    for path in exports:
        check_path(path, TABLES)
    sweep = Sweep(state, add_rounds=add_rounds or 0)
    views = [read_view(state, plot) for plot in plots]

    plan = outline(sweep.state, machine_slowness())
    click.echo(printable(plan), err=as_json or not dry_run)
    output.warn(omissions(state))
    if dry_run:
        if exports:
            output.warn(["A dry run measures nothing, so nothing is exported."])
        if as_json:
            output.print_json(sweep.state.report())
        return 0

    is_interrupted = not _execute(sweep)
    state = sweep.state
    if not as_json and (state.rounds or state.failures):
        print_sweep(output.console(), state, views)
    with output.json_at_end(state.report if as_json else None):
        try:
            for path in exports if state.rounds else ():
                export_table(sweep_table(state), path)
        finally:
            sweep.writer.finish(output.note)
            output.warn(filter(None, [_next_step(sweep)]))
    state.raise_failure()
    if is_interrupted:
        click.echo("Interrupted.", err=True)
        return EXIT_INTERRUPTED
    return EXIT_FAILED if state.failures else 0


def _all_given(flags: Flags) -> dict[str, str]:
    return given(flags, [*FIELDS, *SWEEP_FIELDS])


def _planned(profile_name: str | None, flags: Flags, fresh: bool) -> SweepState:
    if not profile_name and not _all_given(flags):
        raise InputError(
            "Name a profile, or list values to sweep: pipetui sweep cpu-benchmark, or "
            "pipetui sweep --schedule 1f1b,interleaved."
        )
    profile = with_lists(open_profile(profile_name, flags), given(flags))
    options = updated_options(profile.sweep, given(flags, SWEEP_FIELDS))
    if flags["steps"] is not None:
        if flags["rounds"] is not None:
            raise InputError("In a sweep a round is one step of each: give --rounds or --steps.")
        options = replace(options, rounds=None)
    grid = build_grid(replace(profile, sweep=options))
    refuse_unswept_flags(flags, grid)
    if not fresh and (unfinished := find_unfinished(grid, output.note)):
        output.note(f"Resuming sweep {unfinished.entry_id}. --fresh starts over instead.")
        return unfinished
    return SweepState(grid)


def _stored(entry_id: int, *, has_changes: bool) -> SweepState:
    if has_changes:
        raise InputError("--resume continues a sweep as it was: give no profile or settings.")
    with open_history() as history:
        return load_sweep(history, entry_id)


def _execute(sweep: Sweep) -> bool:
    """False if Ctrl-C ended it. A pipe gets a line of progress now and then, not a bar."""
    reported = 0

    def report() -> None:
        nonlocal reported
        done, total = sweep.state.progress
        words = progress_text(sweep.state, sweep.seconds_left())
        show(description=words, completed=done, total=total)
        if not sys.stderr.isatty() and (tenths := _PIPED_REPORTS * done // total) > reported:
            reported = tenths
            click.echo(words, err=True)

    try:
        with Launcher() as launcher, output.progress("starting") as show:
            sweep.execute(launcher, report)
    except KeyboardInterrupt:
        return False
    return True


def _next_step(sweep: Sweep) -> str:
    state = sweep.state
    if sweep.writer.entry_id is None or sweep.writer.warning:
        return ""
    again = f"pipetui sweep --resume {sweep.writer.entry_id}"
    if not state.is_complete:
        return f"Continue with: {again}"
    if state.failures:
        return f"Try the failed ones again with: {again}"
    if any(row.verdict is Verdict.INDISTINGUISHABLE for row in state.rows):
        return f"To halve the intervals: {again} --add-rounds {state.rounds_to_halve}"
    return ""
