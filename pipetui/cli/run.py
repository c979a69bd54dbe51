"""`pipetui run`."""

from pathlib import Path

import click

from pipetui.cli import options, output
from pipetui.cli.calibrate import try_to_calibrate
from pipetui.frameworks.opening import open_profile
from pipetui.history.tasks import StoredRun
from pipetui.jobs.flag_effects import (
    read_by_runs,
    refuse_idle_flags,
    running_beside_prediction,
)
from pipetui.jobs.job import make_job
from pipetui.jobs.prediction import expectation
from pipetui.render.reports.run import progress_words, reliability_note, run_details, run_figures
from pipetui.render.reports.settings import settings_caption
from pipetui.runs.launcher.launcher import Launcher
from pipetui.settings.flags import profile_argument, settings_flags
from pipetui.sources.by_flags import settings_under_flags
from pipetui.sources.choose import choose_source


@click.command("run")
@profile_argument
@settings_flags({*read_by_runs(), "costs_from"})
@click.option("--verify", is_flag=True, help="Check the loss and gradients against one process.")
@options.json_flag
@options.export_flag
def command(
    profile_name: str | None, verify: bool, as_json: bool, export: Path | None, **flags: str | None
) -> None:
    """Train a transformer on real ranks, and print a typical step's timeline and the figures.

    \b
    Examples:
      pipetui run --schedule gpipe --microbatches 16
      pipetui run zero-bubble --verify --json
      pipetui run --processes 8 --emulate 40 --steps 3
    """
    settings, set_aside = settings_under_flags(open_profile(profile_name, flags).settings, flags)
    source = choose_source(settings)
    refuse_idle_flags(flags, [running_beside_prediction(source)])
    job = make_job(settings)
    options.refuse_conflicts(settings, job.schedule, flags)
    options.check_export(export)
    run, steps = StoredRun(job, verify=verify), settings.warmup + settings.steps
    output.warn([*set_aside, *job.warnings])
    with Launcher() as launcher:
        if source.needs_calibration and not settings.emulate:
            output.warn(try_to_calibrate(job.settings, launcher))
        with output.progress("starting", with_time=True) as show:
            state = run.execute(
                launcher,
                lambda: show(description=progress_words(run.state), advance=1, total=steps),
            )
    expected = expectation(job)
    if as_json:
        output.warn(filter(None, [reliability_note(state, expected)]))
    elif state.typical_timeline:
        output.print_timeline(state.typical_timeline, run_figures(state, expected))
        for detail in run_details(state, expected):
            click.echo(detail)
        if not (expected.prediction or settings.emulate):
            click.echo("To see a prediction beside these figures, run pipetui calibrate.")
    with output.json_at_end((lambda: state.report() | expected.report()) if as_json else None):
        try:
            state.raise_failure()
            if state.typical_timeline:
                output.export(
                    state.typical_timeline,
                    export,
                    caption=settings_caption(state.job.settings, is_run=True),
                )
        finally:
            run.writer.finish(output.note)
