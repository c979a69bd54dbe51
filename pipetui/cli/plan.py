"""`pipetui plan`."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pipetui.cli import options, output
from pipetui.cli.main import EXIT_FAILED, EXIT_INTERRUPTED
from pipetui.crash import keep_log
from pipetui.errors import InputError
from pipetui.settings.model import FIELDS
from pipetui.settings.plan_options import MODEL, PLAN_FIELDS, TYPED
from pipetui.settings.profiles import Profile, updated_options
from pipetui.text import listed, number, printable, seconds

if TYPE_CHECKING:
    from pipetui.planner.plan import Plan
    from pipetui.planner.race import RaceState
    from pipetui.planner.request import PlanRequest
    from pipetui.planner.workload import Workload
    from pipetui.runs.launcher.launcher import Launcher

# --schedule, --virtual-stages and --split are pins here, and not the profile's own settings.
_SETTINGS = [name for name in FIELDS if name not in PLAN_FIELDS and name != "steps"]
_TYPED_COSTS = [*(name for name in FIELDS if FIELDS[name].section == "costs"), "layer_costs"]
_CHART_HEIGHT = 14


@click.command("plan", short_help="Find the best schedule and layer split.")
@options.profile_argument
@options.field_flags(PLAN_FIELDS.values())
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
@click.option("--spans", is_flag=True, help="With --json, add every action's start and end.")
@options.field_flags(FIELDS[name] for name in _SETTINGS)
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
    from pipetui.planner.request import make_request, needs_calibration
    from pipetui.runs.failures import RunFailedError
    from pipetui.runs.launcher.launcher import Launcher

    if spans and not as_json:
        raise click.UsageError("--spans goes with --json.")
    _check_destinations(save, export)
    profile, measured = _read_inputs(profile_name, timeline, flags)
    with Launcher() as launcher:
        if needs_calibration(profile.plan):
            from pipetui.planner.measuring import measure_model

            try:
                with _status(lambda: "measuring the model"):
                    measured = measure_model(profile.settings, launcher)
            except RunFailedError as error:
                return _fail(str(error), error.log)
        request = make_request(profile.settings, profile.plan, measured)
        _refuse_overruled(request, profile, flags)
        output.warn(request.notes)
        plan, was_stopped = _search(request)
        news = [note for note in plan.notes if note not in request.notes]
        output.warn([*news, *["Stopped: this is the best so far."] * was_stopped])
        if not as_json:
            _print_plan(plan)
        race = None
        try:
            if save or export:
                _take_away(plan, profile, save, export, to_stderr=as_json)
            race = _prove(plan, launcher) if run and not was_stopped else None
        finally:
            # A file that cannot be written, or a run that is refused, must not lose the plan.
            if as_json:
                ran = {"run": race.report()} if race else {}
                output.print_json(plan.report(spans=spans) | ran)
    if race and race.failure:
        return _fail(race.failure, race.log)
    if race and not as_json:
        _print_race(race)
    return EXIT_INTERRUPTED if was_stopped else 0


def _fail(message: str, log: str) -> int:
    click.echo(f"Error: {printable(message)}{keep_log(log)}", err=True)
    return EXIT_FAILED


def _check_destinations(save: Path | None, export: Path | None) -> None:
    if save:
        from pipetui.planner.export import order_path

        order_path(save)
    for path in filter(None, (save, export)):
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")


def _read_inputs(
    profile_name: str | None, timeline: str | None, flags: options.Flags
) -> tuple[Profile, "Workload | None"]:
    """A flag that gives costs replaces the profile's choice of where they come from."""
    profile, measured = options.open_profile(profile_name, {}), None
    pins, typed = options.given(flags, PLAN_FIELDS), options.given(flags, _TYPED_COSTS)
    plan = updated_options(profile.plan, pins)
    wants_model = "costs_from" in pins and plan.costs_from == MODEL
    sources = ["--costs-from model"] * wants_model + ["--timeline"] * (timeline is not None)
    sources += ["--" + name.replace("_", "-") for name in typed][:1]
    if len(sources) > 1:
        raise InputError(f"{listed(sources, 'and')} each give the costs: leave all but one out.")
    if sources:
        layer_costs = plan.layer_costs if typed else None
        plan = replace(plan, costs_from=MODEL if wants_model else TYPED, layer_costs=layer_costs)
    settings = profile.settings
    if timeline is not None:
        from pipetui.planner.sources import timeline_costs

        settings, measured = timeline_costs(timeline, settings)
    settings = settings.updated(options.given(flags, _SETTINGS))
    return replace(profile, settings=settings, plan=plan), measured


def _refuse_overruled(request: "PlanRequest", profile: Profile, flags: options.Flags) -> None:
    if request.file:
        pinned = replace(profile.settings, schedule=str(profile.plan.schedule))
        options.refuse_conflicts(pinned, request.file, options.given(flags, _SETTINGS))


@contextmanager
def _status(words: Callable[[], str]) -> Iterator[None]:
    """A line of progress, on a terminal only."""
    with ExitStack() as stack:
        if sys.stderr.isatty():
            from rich.live import Live
            from rich.spinner import Spinner
            from rich.text import Text

            spinner = Spinner("dots")

            def draw() -> Spinner:
                spinner.text = Text(words())
                return spinner

            console = output.console(stderr=True)
            stack.enter_context(Live(console=console, transient=True, get_renderable=draw))
        yield


def _search(request: "PlanRequest") -> tuple["Plan", bool]:
    """The plan, and whether Ctrl-C cut the search short."""
    from pipetui.planner.search import Search

    gc.set_threshold(500_000)  # millions of tuples and no cycles
    search, was_stopped = Search(request), False
    show = seconds if request.workload.costs.in_seconds else number

    def words() -> str:
        if search.makespan == float("inf"):
            return search.phase.value
        return f"{search.phase.value}: best {show(search.makespan)}. Ctrl-C keeps it."

    try:
        with _status(words), closing(search.steps()) as steps:
            for _ in steps:
                pass
    except KeyboardInterrupt:
        was_stopped = True
    if (plan := search.plan()) is None:
        raise KeyboardInterrupt
    return plan, was_stopped


def _print_plan(plan: "Plan") -> None:
    from pipetui.render.charts import draw_chart
    from pipetui.render.reports import plan as plan_results
    from pipetui.render.reports.figures import palette_for

    out = output.console()
    palette = palette_for(out)
    out.print(plan_results.ranking_table(plan, palette))
    if len(plan.candidates) > 1:
        out.print("\nPredicted step time against peak memory", style="bold")
        chart = plan_results.tradeoff_chart(plan)
        out.print(draw_chart(chart, min(out.width, 100), _CHART_HEIGHT, palette))
    out.print()
    output.print_timeline(plan.timeline, plan_results.plan_figures(plan))
    out.print()
    for line in plan_results.summary(plan, None, palette):
        out.print(line, soft_wrap=not out.is_terminal)


def _take_away(
    plan: "Plan", profile: Profile, save: Path | None, export: Path | None, *, to_stderr: bool
) -> None:
    from pipetui.planner.export import save_plan, usage

    output.export(plan.timeline, export)
    if export and export.suffix.lower() == ".csv":
        click.echo(f"\n{printable(usage(plan, export))}", err=to_stderr)
    if save:
        csv = save_plan(plan, profile, save)
        click.echo(printable(f"Saved {save}, with its schedule in {csv}."), err=True)


def _prove(plan: "Plan", launcher: "Launcher") -> "RaceState":
    from pipetui.planner.race import Race
    from pipetui.render.reports.plan import race_progress

    race = Race(plan)
    output.warn(race.warnings)
    with _status(lambda: f"running the plan against 1F1B: {race_progress(race.state)}"):
        return race.execute(launcher)


def _print_race(race: "RaceState") -> None:
    from pipetui.render.reports.figures import figure_row, palette_for
    from pipetui.render.reports.plan import race_figures, race_sentence

    out = output.console()
    out.print()
    out.print(figure_row(race_figures(race), palette_for(out)))
    out.print(race_sentence(race), soft_wrap=not out.is_terminal)
