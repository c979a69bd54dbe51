"""`pipetui simulate`."""

import gc
from pathlib import Path

import click

from pipetui.cli import options, output


@click.command("simulate", short_help="Print the predicted timeline of a schedule.")
@options.profile_argument
@options.settings_flags
@options.json_flag
@click.option("--spans", is_flag=True, help="With --json, add every action's start and end.")
@options.export_flag
def command(
    profile_name: str | None, as_json: bool, spans: bool, export: Path | None, **flags: str | None
) -> None:
    """Print the predicted timeline of a schedule. This needs no torch.

    \b
    Examples:
      pipetui simulate --schedule interleaved --processes 4 --microbatches 8
      pipetui simulate --schedule zb-h1 --forward 10,10,10,14 --processes 4 --latency 1
      pipetui simulate --schedule zbv --export zbv.csv
    """
    from pipetui.settings.jobs import schedule_of
    from pipetui.simulator.engine import simulate
    from pipetui.timeline.metrics import report

    if spans and not as_json:
        raise click.UsageError("--spans goes with --json.")
    gc.disable()  # a million spans and no cycles: collecting would double the time
    settings = options.open_profile(profile_name, flags).settings
    schedule, notes = schedule_of(settings)
    options.refuse_conflicts(settings, schedule, flags)
    if settings.split:
        notes.append("split does not change a prediction: give each stage's costs as a list.")
    output.warn(notes)
    timeline = simulate(schedule, settings.costs)
    output.export(timeline, export)
    if as_json:
        output.print_json(report(timeline, spans=spans))
    else:
        output.print_timeline(timeline)
