"""`pipetui plan`."""

import gc
import math
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from pipetui.cli import options, output
from pipetui.errors import InputError
from pipetui.exits import EXIT_INTERRUPTED
from pipetui.files import require_folder
from pipetui.planner.export import order_path, save_plan, usage
from pipetui.planner.plan import Plan
from pipetui.planner.race import Race, RaceState
from pipetui.planner.request import PlanRequest
from pipetui.planner.search import Search
from pipetui.planner.sources import TIMELINE, Sources, find_timeline, with_source
from pipetui.render.charts import draw_chart
from pipetui.render.reports import plan as reports
from pipetui.render.reports.figures import figure_row, palette_for
from pipetui.runs.launcher.launcher import Launcher
from pipetui.settings.flags import (
    Flags,
    check_overruled,
    field_flags,
    given,
    open_profile,
    profile_argument,
)
from pipetui.settings.model import FIELDS
from pipetui.settings.plan_options import MODEL, PLAN_FIELDS, TYPED, TYPED_COSTS
from pipetui.settings.profiles import Profile, updated_options
from pipetui.text import listed, number, printable, seconds

# --schedule, --virtual-stages and --split are pins here, and not the profile's own settings.
_SETTINGS = [name for name in FIELDS if name not in PLAN_FIELDS and name != "steps"]
_CHART_HEIGHT = 14


@click.command("plan")
@profile_argument
@field_flags(PLAN_FIELDS.values())
@click.option(
    "--timeline",
    metavar="RUN|PATH",
    help="Take the costs from a run in the history, by number, or from a recording or a trace.",
)
@click.option("--run", is_flag=True, help="Run the plan against 1F1B, and check its gradients.")
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the plan as a profile, with its schedule in a CSV beside it.",
)
@options.export_flag
@options.json_flag
@options.spans_flag
@field_flags(FIELDS[name] for name in _SETTINGS)
def command(
    profile_name: str | None,
    timeline: str | None,
    run: bool,
    save: Path | None,
    export: Path | None,
    as_json: bool,
    spans: bool,
    **flags: str | None,
) -> int:
    """Rank the built-in schedules, split the layers, and search for a better order.

    Whatever is not pinned by a flag or by the profile's [plan] table is searched. Ctrl-C stops
    the search and prints the best so far. Only measuring the model and --run need torch.

    \b
    Examples:
      pipetui plan --processes 8 --microbatches 32 --memory 12
      pipetui plan --processes 3 --forward 10,9,11 --latency 1 --export plan.csv
      pipetui plan --schedule 1f1b --layer-costs 1,1,1,1,1,1,4
      pipetui plan heavy-head --run --save my-plan.toml
      pipetui plan --timeline 12 --memory 512MiB
    """
    options.check_spans(spans, as_json)
    if save:
        order_path(save)
        require_folder(save)
    sources = Sources()
    profile = _read_inputs(profile_name, timeline, flags, sources)
    with Launcher() as launcher:
        with output.progress("measuring the model" * (profile.plan.costs_from == MODEL)):
            request = sources.request(profile.settings, profile.plan, launcher)
        if file := request.file:
            output.warn(check_overruled(profile.settings, file, given(flags, _SETTINGS), file.name))
        output.warn(request.notes)
        plan, was_stopped = _search(request)
        notes = [note for note in plan.notes if note not in request.notes]
        output.warn([*notes, *["Stopped: this is the best so far."] * was_stopped])
        if not as_json:
            _print_plan(plan)
        race = None
        try:
            if save or export:
                _export(plan, profile, save, export, to_stderr=as_json)
            race = _race(plan, launcher) if run and not was_stopped else None
        finally:
            # A file that cannot be written, or a run that is refused, must not lose the plan.
            if as_json:
                ran = {"run": race.report()} if race else {}
                output.print_json(plan.report(spans=spans) | ran)
    if race:
        race.raise_failure()
    if race and not as_json:
        _print_race(race)
    return EXIT_INTERRUPTED if was_stopped else 0


def _read_inputs(
    profile_name: str | None, timeline: str | None, flags: Flags, sources: Sources
) -> Profile:
    """A flag that gives costs replaces the profile's choice of where they come from."""
    profile = open_profile(profile_name, {})
    pins, typed = given(flags, PLAN_FIELDS), given(flags, TYPED_COSTS)
    settings, plan = profile.settings, updated_options(profile.plan, pins)
    chosen = (
        {"--costs-from model": MODEL} if "costs_from" in pins and plan.costs_from == MODEL else {}
    )
    if timeline is not None:
        chosen["--timeline"] = TIMELINE
    if typed:
        chosen["--" + next(iter(typed)).replace("_", "-")] = TYPED
    if len(chosen) > 1:
        raise InputError(f"{listed(chosen, 'and')} each give the costs: leave all but one out.")
    for source in chosen.values():
        plan = with_source(plan, source)
    if timeline is not None:
        settings = sources.use_timeline(*find_timeline(timeline, settings))
    return replace(profile, settings=settings.updated(given(flags, _SETTINGS)), plan=plan)


def _search(request: PlanRequest) -> tuple[Plan, bool]:
    """The plan, and whether Ctrl-C cut the search short."""
    gc.set_threshold(500_000)  # millions of tuples and no cycles
    search, was_stopped = Search(request), False
    show = seconds if request.workload.in_seconds else number

    try:
        with output.progress(search.phase) as report, closing(search.steps()) as steps:
            for _ in steps:
                best = f": best {show(search.makespan)}. Ctrl-C keeps it."
                report(description=search.phase + best * math.isfinite(search.makespan))
    except KeyboardInterrupt:
        was_stopped = True
    if (plan := search.plan()) is None:
        raise KeyboardInterrupt
    output.skip_freeing(search, plan)
    return plan, was_stopped


def _print_plan(plan: Plan) -> None:
    out = output.console()
    palette = palette_for(out)
    table = reports.ranking_table(plan).rich(palette)
    table.columns[-1].no_wrap = False
    out.print(table)
    if sum(candidate.makespan is not None for candidate in plan.candidates) > 1:
        out.print("\nPredicted step time against peak memory", style="bold")
        chart = reports.tradeoff_chart(plan)
        out.print(draw_chart(chart, min(out.width, 100), _CHART_HEIGHT, palette))
    out.print()
    output.print_timeline(plan.timeline, reports.plan_figures(plan))
    out.print()
    for line in reports.summary(plan, None, palette):
        out.print(line, soft_wrap=not out.is_terminal)


def _export(
    plan: Plan, profile: Profile, save: Path | None, export: Path | None, *, to_stderr: bool
) -> None:
    output.export(plan.timeline, export)
    if export and export.suffix.lower() == ".csv":
        click.echo(f"\n{printable(usage(plan, export))}", err=to_stderr)
    if save:
        csv = save_plan(plan, profile, save)
        click.echo(printable(f"Saved {save}, with its schedule in {csv}."), err=True)


def _race(plan: Plan, launcher: Launcher) -> RaceState:
    race = Race(plan)
    output.warn(race.warnings)
    with output.progress("checking the plan's gradients") as show:
        return race.execute(
            launcher, lambda: show(description=f"racing 1F1B: {reports.race_progress(race.state)}")
        )


def _print_race(race: RaceState) -> None:
    out = output.console()
    out.print()
    out.print(figure_row(reports.race_figures(race), palette_for(out)))
    out.print(reports.race_sentence(race), soft_wrap=not out.is_terminal)
