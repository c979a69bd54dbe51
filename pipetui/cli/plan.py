"""`pipetui plan`."""

import gc
import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from pipetui.base.errors import InputError
from pipetui.base.text import listed, number, printable, seconds
from pipetui.cli import options, output
from pipetui.cli.calibrate import calibrated
from pipetui.frameworks.catalog import framework_of
from pipetui.jobs.flag_effects import planning, refuse_idle_flags
from pipetui.planner.export import usage
from pipetui.planner.inputs import find_timeline, request_for, with_shape_of
from pipetui.planner.parallelism.request import Request
from pipetui.planner.parallelism.search import start_search
from pipetui.planner.plan import Plan
from pipetui.planner.race import RacedPlan, race_of
from pipetui.planner.request import PlanRequest
from pipetui.planner.saving import (
    order_path,
    profile_to_update,
    replaced_keys,
    save_plan,
    usual_order_path,
)
from pipetui.render.charts.drawing import draw_chart
from pipetui.render.reports import plan as reports
from pipetui.render.reports import plan_words
from pipetui.render.reports.figures import figure_row, palette_for
from pipetui.render.reports.setups import setups_table
from pipetui.runs.launcher.launcher import Launcher
from pipetui.schedules.cautions import export_cautions
from pipetui.settings.flags import (
    Flags,
    check_overruled,
    field_flags,
    given,
    open_profile,
    profile_argument,
)
from pipetui.settings.model import FIELDS, Settings
from pipetui.settings.plan_options import PLAN_FIELDS, SETUP_PINS, SPLIT
from pipetui.settings.profiles import Profile, load_profile, updated_options
from pipetui.settings.values import with_repeats
from pipetui.simulator.measured_job import MeasuredJob
from pipetui.sources.by_flags import profile_under_flags
from pipetui.sources.choose import choose_source
from pipetui.sources.source import CostSource
from pipetui.sweeps.race import Race
from pipetui.system.exits import EXIT_INTERRUPTED

# --schedule, --virtual-stages and --split are pins here, and not the profile's own settings.
_OPTIONS = [name for name in PLAN_FIELDS if name not in SETUP_PINS]
_SETTINGS = [name for name in FIELDS if name not in _OPTIONS]
_CHART_HEIGHT = 14


@click.command("plan")
@profile_argument
@field_flags(PLAN_FIELDS[name] for name in _OPTIONS)
@click.option(
    "--timeline",
    metavar="RUN|PATH",
    help="Take the costs from a run in the history, by number, or from a recording or a trace.",
)
@click.option(
    "--step",
    type=click.IntRange(1),
    metavar="N",
    help="Take the timeline's costs from this step.  [default: the median of its training steps]",
)
@options.pipeline_flag("the slowest with no slow rank")
@click.option("--run", is_flag=True, help="Run the plan against 1F1B, and check its gradients.")
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the plan into a profile, with its schedule in a CSV beside it.",
)
@options.export_flag
@options.json_flag
@options.spans_flag
@field_flags((FIELDS[name] for name in _SETTINGS), taken=FIELDS.keys() - {"steps"})
def command(
    profile_name: str | None,
    timeline: str | None,
    step: int | None,
    pipeline: int | None,
    run: bool,
    save: Path | None,
    export: Path | None,
    as_json: bool,
    spans: bool,
    **flags: str | None,
) -> int:
    """Rank the built-in schedules, split the layers, and search for a better order.

    Whatever is not pinned by a flag or by the profile's [plan] table is searched. Ctrl-C stops
    the search and prints the best so far. Only calibrating and --run need torch. With --gpus
    and --global-batch-size, the degrees, the microbatches and recomputation are searched too.

    \b
    Examples:
      pipetui plan --processes 8 --microbatches 32 --memory 12
      pipetui plan --processes 3 --forward 10,9,11 --latency 1 --export plan.csv
      pipetui plan --schedule 1f1b --layer-costs 0.1,80x1,4 --processes 8
      pipetui plan heavy-head --run --save my-plan.toml
      pipetui plan --timeline 12 --memory 512MiB
      pipetui plan --timeline runs/today --stage-layers 8,8,8,8
      pipetui plan --model llama-3.1-70b --gpu H100 --gpus 512 \\
          --global-batch-size 512 --sequence-length 8192 --for megatron
    """
    options.check_spans(spans, as_json)
    if timeline is None and (step or pipeline or flags["stage_layers"]):
        raise click.UsageError("--step, --pipeline and --stage-layers go with --timeline.")
    find = (
        None if timeline is None else partial(find_timeline, timeline, step=step, pipeline=pipeline)
    )
    profile, job = _read_inputs(profile_name, find, flags)
    exported_csv = export if export and export.suffix.lower() == ".csv" else None
    settings, is_exported = profile.settings, bool(save or exported_csv)
    source = choose_source(settings, replace(profile.plan, is_exported=is_exported), job)
    refuse_idle_flags(flags, [planning(source, races=run, saves=bool(save))])
    _refuse_what_the_framework_lacks(source, flags)
    if save:
        profile_to_update(save, settings)
    with Launcher() as launcher:
        has_layers = bool(flags["layers"]) or "layers" in profile.keys
        request = request_for(
            source,
            partial(calibrated, settings, launcher),
            fits_model=run or bool(flags["layers"]),
            has_layers=has_layers,
        )
        options.check_export(export)
        output.warn(source.unread_gpu_notes)
        if not (run or save):
            # A framework's stages are made of the model's layers, whatever they cost.
            uses_layers = flags["layers"] or profile.plan.for_
            output.warn(
                source.unread_model_notes(["split", "layers"] if uses_layers else ["split"])
            )
        if isinstance(request, PlanRequest) and (file := request.file):
            shape_flags = given(flags, [*_SETTINGS, "group_size"])
            output.warn(check_overruled(settings, file, shape_flags, file.name))
        output.warn(request.notes)
        plan, was_stopped = _search(request)
        output.warn([note for note in plan.notes if note not in request.notes])
        if was_stopped:
            output.warn(["Stopped: this is the best so far."])
        csv = exported_csv or (save and order_path(plan, save))
        race: Race | None = None

        def report() -> dict[str, Any]:
            ran = {"run": RacedPlan(plan, race.state).report()} if race else {}
            return plan.report(spans=spans, csv=csv) | ran

        if not as_json:
            _print_plan(plan, csv)
        # A file that cannot be written, or a run that is refused, must not lose the plan.
        with output.json_at_end(report if as_json else None):
            _export(plan, profile, save, export, to_stderr=as_json)
            if run and not was_stopped:
                _race(plan, race := race_of(plan), launcher, prints=not as_json)
    if race:
        race.state.raise_failure()
    return EXIT_INTERRUPTED if was_stopped else 0


def _read_inputs(
    profile_name: str | None,
    find_job: Callable[[Settings], tuple[MeasuredJob, Settings]] | None,
    flags: Flags,
) -> tuple[Profile, MeasuredJob | None]:
    """The profile under the flags, and the job whose timeline they name, if any."""
    profile = open_profile(profile_name)
    profile = replace(profile, plan=updated_options(profile.plan, given(flags, _OPTIONS)))
    profile, set_aside = profile_under_flags(profile, flags, has_timeline=find_job is not None)
    output.warn(set_aside)
    settings, plan, job = profile.settings, profile.plan, None
    if plan.searches_degrees:
        if flags["batch_size"]:
            raise InputError(
                "--batch-size is one replica's. With --gpus, give --global-batch-size."
            )
        plan = updated_options(plan, given(flags, SETUP_PINS))
    if find_job:
        job, settings = find_job(settings)
        settings = with_shape_of(job, settings)
    return replace(profile, settings=settings.updated(given(flags, _SETTINGS)), plan=plan), job


def _refuse_what_the_framework_lacks(source: CostSource, flags: Flags) -> None:
    """A framework overrules a profile with a note, but never a flag."""
    framework = framework_of(source.options)
    if flags["backwards"] and source.options.backwards == SPLIT and not framework.splits_backwards:
        raise InputError(f"--backwards has no effect, as {framework.title} cannot split them.")
    options.prepared(framework, source, flags)


def _search(request: Request) -> tuple[Plan, bool]:
    """The plan, and whether Ctrl-C cut the search short."""
    gc.set_threshold(500_000)  # millions of tuples and no cycles
    search, was_stopped = start_search(request), False
    show = number if isinstance(request, PlanRequest) and not request.costs.in_seconds else seconds

    try:
        with output.progress(search.phase) as report, closing(search.steps()) as steps:
            for _ in steps:
                words: str = search.phase
                if math.isfinite(search.makespan):
                    words += f": best {show(search.makespan)}. Ctrl-C keeps it."
                report(description=words)
    except KeyboardInterrupt:
        was_stopped = True
    if (plan := search.plan()) is None:
        raise KeyboardInterrupt
    output.skip_freeing(search, plan)
    return plan, was_stopped


def _print_plan(plan: Plan, csv: Path | None) -> None:
    out = output.console()
    palette = palette_for(out)
    for line in plan_words.summary(plan, None, palette):
        out.print(line, soft_wrap=not out.is_terminal)
    out.print()
    if plan.setups:
        out.print(reports.setups_title(plan), style="bold")
        out.print(setups_table(plan.setups).fitted(out.width).rich(palette))
    else:
        _print_ranking(plan)
    out.print()
    output.print_timeline(plan.timeline, reports.plan_figures(plan))
    if estimate := plan.prediction.estimate:
        output.print_estimate(estimate)
    else:
        out.print()
        out.print(plan_words.costs_line(plan), style=palette.muted, soft_wrap=not out.is_terminal)
    if estimate and len(plan.split or ()) > 1:
        out.print(f"Split: {with_repeats(plan.split)}", style=palette.muted)
    if export := plan.export(csv):
        click.echo(f"\n{printable(export.text)}", nl=False)


def _print_ranking(plan: Plan) -> None:
    out = output.console()
    palette = palette_for(out)
    table = reports.ranking_table(plan).rich(palette)
    table.columns[-1].no_wrap = False
    out.print(table)
    if hidden := len(plan.candidates) - table.row_count:
        out.print(f" --json has the other choices of v, {hidden} in all.", style=palette.muted)
    if sum(candidate.makespan is not None for candidate in plan.candidates) > 1:
        out.print(
            f"\n{reports.step_heading(plan)}, against peak memory · {plan.timeline.source}",
            style="bold",
        )
        chart = reports.tradeoff_chart(plan)
        out.print(draw_chart(chart, min(out.width, 100), _CHART_HEIGHT, palette))


def _export(
    plan: Plan, profile: Profile, save: Path | None, export: Path | None, *, to_stderr: bool
) -> None:
    output.export(plan.timeline, export, caption=reports.plan_caption(plan))
    if export and export.suffix.lower() == ".csv" and not plan.request.options.for_:
        click.echo(f"\n{printable(usage(plan, export))}", err=to_stderr)
    if save:
        before = profile_to_update(save, profile.settings)
        csv = save_plan(plan, profile, save)
        if before and (keys := replaced_keys(before, load_profile(save))):
            output.note(f"In {save}, the plan replaces {listed(keys, 'and')}.")
        output.warn(export_cautions(plan.schedule))
        if csv != (usual := usual_order_path(save)):
            output.note(f"{usual} may be your own work, so it stays. The schedule is in {csv}.")
        click.echo(printable(f"Saved {save}, with its schedule in {csv}."), err=True)


def _race(plan: Plan, race: Race, launcher: Launcher, *, prints: bool) -> None:
    output.warn(RacedPlan(plan, race.state).warnings)
    with output.progress("starting") as show:
        state = race.execute(
            launcher, lambda: show(description=f"racing 1F1B: {reports.race_progress(race.state)}")
        )
    try:
        if prints and not state.failure:
            _print_race(RacedPlan(plan, state))
    finally:
        race.writer.finish(output.note)


def _print_race(race: RacedPlan) -> None:
    out = output.console()
    out.print()
    out.print(figure_row(reports.race_figures(race), palette_for(out)))
    out.print(plan_words.race_sentence(race), soft_wrap=not out.is_terminal)
