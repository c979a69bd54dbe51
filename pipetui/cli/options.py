"""The flags that several commands have, apart from the settings' own."""

from collections.abc import Callable, Mapping
from pathlib import Path

import click

from pipetui.cli.output import warn
from pipetui.errors import InputError
from pipetui.files import require_folder
from pipetui.schedules.schedule import Schedule
from pipetui.settings.flags import Flags, check_overruled, given
from pipetui.settings.kinds import is_schedule_file
from pipetui.settings.model import FIELDS, MODEL, TYPED, Settings
from pipetui.settings.plan_options import TYPED_COSTS
from pipetui.text import listed

json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def _check_export(
    _context: click.Context, _parameter: click.Parameter, path: Path | None
) -> Path | None:
    if path:
        from pipetui.render.timeline.export import check_export_path

        check_export_path(path)
        require_folder(path)
    return path


export_flag = click.option(
    "--export",
    callback=_check_export,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the timeline: .csv for torch, .json for Perfetto, .svg as a picture.",
)


spans_flag = click.option(
    "--spans", is_flag=True, help="With --json, add every action's start and end."
)
plot_flag = click.option(
    "--plot",
    "plots",
    multiple=True,
    metavar="METRIC[:SETTING]",
    help="Also chart speedup, throughput, efficiency, bubble or memory, by schedule or against "
    "a swept setting. May be repeated.",
)


def check_spans(spans: bool, as_json: bool) -> None:
    if spans and not as_json:
        raise click.UsageError("--spans goes with --json.")


def without_estimate(settings: Settings) -> Settings:
    """For when flags give other costs than a profile's real model."""
    if settings.is_estimated:
        warn(["The flags give the costs, so the profile's model and GPU are set aside."])
    return settings.without_estimate()


def chosen_source(flags: Flags, others: Mapping[str, str] | None = None) -> str | None:
    """Where the flags say that the costs come from. `others` has more flags, with their sources."""
    chosen = dict(others or {})
    named = FIELDS["costs_from"].parse(flags.get("costs_from"))
    if real := [f"--{name}" for name in ("gpu", "model") if flags.get(name)]:
        chosen = {real[0]: MODEL} | chosen
        if flags.get("costs_from") and named == TYPED:
            chosen["--costs-from typed"] = TYPED
    elif named == MODEL:
        chosen = {"--costs-from model": MODEL} | chosen
    if typed := given(flags, TYPED_COSTS):
        chosen["--" + next(iter(typed)).replace("_", "-")] = TYPED
    if len(chosen) > 1:
        raise InputError(f"{listed(chosen, 'and')} each give the costs: leave all but one out.")
    return next(iter(chosen.values()), named if flags.get("costs_from") else None)


def refuse_conflicts(settings: Settings, schedule: Schedule, flags: Flags) -> None:
    if is_schedule_file(settings.schedule):
        warn(check_overruled(settings, schedule, flags, settings.schedule))


def pipeline_flag(default: str) -> Callable[[Callable[..., int]], Callable[..., int]]:
    words = f"Which data-parallel replica to take, from 1.  [default: {default}]"
    return click.option("--pipeline", type=click.IntRange(1), metavar="N", help=words)
