"""`pipetui plan`."""

import gc
import math
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from pipetui.cli import options, output
from pipetui.cli.calibrate import calibrated
from pipetui.exits import EXIT_INTERRUPTED
from pipetui.files import require_folder
from pipetui.planner.export import order_path, save_plan, usage
from pipetui.planner.plan import Plan
from pipetui.planner.race import Race, RaceState
from pipetui.planner.request import PlanRequest, make_request
from pipetui.planner.search import Search
from pipetui.planner.sources import TIMELINE, Sources, find_timeline, source_of, with_source
from pipetui.render.charts.drawing import draw_chart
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
from pipetui.settings.model import FIELDS, TYPED
from pipetui.settings.plan_options import PLAN_FIELDS
from pipetui.settings.prediction import machine_workload, typed_notes
from pipetui.settings.profiles import Profile, updated_options
from pipetui.text import number, printable, seconds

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
    the search and prints the best so far. Only calibrating and --run need torch.

    \b
    Examples:
      pipetui plan --processes 8 --microbatches 32 --memory 12
      pipetui plan --processes 3 --forward 10,9,11 --latency 1 --export plan.csv
      pipetui plan --schedule 1f1b --layer-costs 0.1,80x1,4 --processes 8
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
        settings = profile.settings
        if (workload := sources.known(settings, profile.plan)) is None:
            workload = machine_workload(settings, calibrated(settings, launcher))
        request = make_request(
            settings, profile.plan, workload, fits_model=run or bool(flags["layers"])
        )
        if profile.plan.costs_from == TYPED and not run:
            output.warn(typed_notes(settings, given(flags)))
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
    settings, plan = profile.settings, updated_options(profile.plan, given(flags, PLAN_FIELDS))
    source = options.chosen_source(flags, {} if timeline is None else {"--timeline": TIMELINE})
    # Layer costs beside a profile's choice of the model are refused later, and not dropped here.
    plan = with_source(plan, source) if source else replace(plan, costs_from=source_of(profile))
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
    if hidden := len(plan.candidates) - table.row_count:
        out.print(f" --json has the other choices of v, {hidden} in all.", style=palette.muted)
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
