"""`pipetui run`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pipetui.cli import options, output
from pipetui.exits import EXIT_FAILED, report_error
from pipetui.settings.flags import open_profile, profile_argument, settings_flags

if TYPE_CHECKING:
    from pipetui.history.writer import KeptRun
    from pipetui.runs.state import RunState


@click.command("run", short_help="Train on real ranks, and print the timeline and figures.")
@profile_argument
@settings_flags
@click.option("--verify", is_flag=True, help="Check the loss and gradients against one process.")
@options.json_flag
@options.export_flag
def command(
    profile_name: str | None, verify: bool, as_json: bool, export: Path | None, **flags: str | None
) -> int:
    """Train a transformer on real ranks, and print a typical step's timeline and the figures.

    \b
    Examples:
      pipetui run --schedule gpipe --microbatches 16
      pipetui run zero-bubble --verify --json
      pipetui run --processes 8 --emulate 40 --steps 3
    """
    from pipetui.history.writer import KeptRun
    from pipetui.settings.jobs import make_job

    settings = open_profile(profile_name, flags).settings
    job = make_job(settings)
    options.refuse_conflicts(settings, job.schedule, flags)
    output.warn(job.warnings)
    state = _execute(KeptRun(job, verify=verify))
    if as_json:
        output.print_json(state.report())
    elif state.typical_timeline:
        from pipetui.render.reports.run import run_details, run_figures

        output.print_timeline(state.typical_timeline, run_figures(state))
        for detail in run_details(state):
            click.echo(detail)
    if state.failure:
        report_error(state.failure, state.log)
        return EXIT_FAILED
    if state.typical_timeline:
        output.export(state.typical_timeline, export)
    return 0


def _execute(run: "KeptRun") -> "RunState":
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    from pipetui.render.reports.run import progress_words
    from pipetui.runs.launcher.launcher import Launcher

    settings, console = run.state.job.settings, output.console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TimeRemainingColumn()
    bar = Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    with Launcher() as launcher, bar:
        task = bar.add_task("starting", total=settings.warmup + settings.steps)
        run.execute(
            launcher, lambda: bar.update(task, advance=1, description=progress_words(run.state))
        )
    output.warn(filter(None, [run.writer.warning]))
    return run.state
