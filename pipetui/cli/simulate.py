"""`pipetui simulate`."""

import gc
from pathlib import Path

import click

from pipetui.cli import options, output
from pipetui.settings.flags import open_profile, profile_argument, settings_flags
from pipetui.settings.jobs import schedule_of
from pipetui.simulator.engine import simulate
from pipetui.timeline.metrics import report


@click.command("simulate")
@profile_argument
@settings_flags
@options.json_flag
@options.spans_flag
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
    options.check_spans(spans, as_json)
    gc.disable()  # a million actions and no cycles: collecting would double the time
    settings = open_profile(profile_name, flags).settings
    schedule, notes = schedule_of(settings)
    options.refuse_conflicts(settings, schedule, flags)
    if settings.split:
        notes.append("split does not change a prediction: give each stage's costs as a list.")
    output.warn(notes)
    timeline = simulate(schedule, settings.workload)
    output.export(timeline, export)
    if as_json:
        output.print_json(report(timeline, spans=spans))
    else:
        output.print_timeline(timeline)
    output.skip_freeing(timeline)
