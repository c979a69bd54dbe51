"""The flags that several commands have, apart from the settings' own."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pipetui.base.errors import InputError
from pipetui.cli.output import warn
from pipetui.schedules.schedule import Schedule
from pipetui.settings.flags import Flags, check_overruled, given
from pipetui.settings.model import FIELDS, Settings
from pipetui.settings.values import is_schedule_file, to_text

if TYPE_CHECKING:
    from pipetui.frameworks.framework import Framework
    from pipetui.sources.source import CostSource

json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def check_export(path: Path | None) -> Path | None:
    """A command with long work to do asks again once it has read its inputs."""
    if path:
        from pipetui.render.export.formats import TIMELINES, check_path

        check_path(path, TIMELINES)
    return path


export_flag = click.option(
    "--export",
    callback=lambda _context, _parameter, path: check_export(path),
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the timeline: .csv for torch, .json for Perfetto, or .svg, .png or .pdf "
    "as a picture.",
)


spans_flag = click.option(
    "--spans", is_flag=True, help="With --json, add every action's start and end."
)
no_order_flag = click.option(
    "--no-order", is_flag=True, help="With --json, leave out each rank's order of actions."
)


def _tokens_in(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    from pipetui.estimates.training import parse_tokens

    return None if text is None else parse_tokens(text)


tokens_flag = click.option(
    "--tokens",
    metavar="N",
    callback=_tokens_in,
    help="The length of a real model's training, as in 15T. It gives days and GPU-hours.",
)
plot_flag = click.option(
    "--plot",
    "plots",
    multiple=True,
    metavar="METRIC[:SETTING]",
    help="Also chart speedup, throughput, efficiency, bubble or memory, by schedule or against "
    "a swept setting. May be repeated.",
)


def check_spans(spans: bool, as_json: bool, *, no_order: bool = False) -> None:
    if (spans or no_order) and not as_json:
        raise click.UsageError(f"{'--spans' if spans else '--no-order'} goes with --json.")


def check_tokens(tokens: float | None, settings: Settings) -> None:
    if tokens and not settings.has_model_or_gpu:
        raise InputError("--tokens has no effect here. It is for a real model: give --model too.")


def refuse_conflicts(settings: Settings, schedule: Schedule, flags: Flags) -> None:
    if is_schedule_file(settings.schedule):
        warn(check_overruled(settings, schedule, flags, settings.schedule))


def prepared(
    framework: "Framework", source: "CostSource", flags: Flags
) -> "tuple[CostSource, list[str]]":
    """As the framework runs it, with notes. It overrules a profile, but never a flag."""
    kept, notes = framework.as_run(source)
    for name in given(flags):
        value = getattr(kept.settings, name)
        if name != "for_" and value != getattr(source.settings, name):
            reason = f"{framework.title} runs this job with {name} {to_text(value)}."
            raise InputError(f"{FIELDS[name].flag} has no effect. {' '.join(notes) or reason}")
    return kept, notes


def pipeline_flag(default: str) -> Callable[[Callable[..., int]], Callable[..., int]]:
    words = f"Which data-parallel replica to take, from 1.  [default: {default}]"
    return click.option("--pipeline", type=click.IntRange(1), metavar="N", help=words)
