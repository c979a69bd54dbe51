"""`pipetui plan`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from pipetui.base.errors import InputError
from pipetui.base.files import write_text
from pipetui.base.text import listed, printable
from pipetui.cli import options, output
from pipetui.cli.answers import Answers
from pipetui.cli.calibrate import calibrated
from pipetui.cli.grouped_help import grouped
from pipetui.cli.plan_job import plan_job, review_of
from pipetui.cli.plan_printing import print_plan, print_race
from pipetui.cli.plan_scaling import counts_in, plan_scaling
from pipetui.cli.searching import search_for
from pipetui.frameworks.catalog import framework_of
from pipetui.frameworks.job_profile import JobProfile
from pipetui.frameworks.opening import open_profile
from pipetui.jobs.flag_effects import planning, refuse_idle_flags
from pipetui.planner.export import usage
from pipetui.planner.inputs import find_timeline, request_for, with_shape_of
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
from pipetui.render.export.formats import PAGE, TIMELINES, check_path
from pipetui.render.export.page import plan_page
from pipetui.render.reports import plan as reports
from pipetui.runs.launcher.launcher import Launcher
from pipetui.schedules.cautions import export_cautions
from pipetui.settings.flags import (
    Flags,
    check_overruled,
    field_flags,
    given,
    profile_argument,
)
from pipetui.settings.model import FIELDS, Settings
from pipetui.settings.plan_options import PLAN_FIELDS, SETUP_PINS, SPLIT
from pipetui.settings.profiles import Profile, load_profile, updated_options
from pipetui.simulator.measured_job import MeasuredJob
from pipetui.sources.by_flags import profile_under_flags
from pipetui.sources.choose import choose_source
from pipetui.sources.source import CostSource
from pipetui.sweeps.race import Race
from pipetui.system.exits import EXIT_INTERRUPTED

# --schedule, --virtual-stages and --split are pins here, and not the profile's own settings.
_OPTIONS = [name for name in PLAN_FIELDS if name not in SETUP_PINS]
_SETTINGS = [name for name in FIELDS if name not in _OPTIONS]
_HELP = {
    "A real model on GPUs": (
        *("model", "gpu", "gpus", "global_batch_size", "sequence_length", "precision", "tokens"),
        *("for_", "layers", "heads", "dim", "vocab_size", "mtp_layers", "gradient_precision"),
        *("optimizer_precision", "efficiency", "network_speed", "headroom"),
    ),
    "The search and its output": (
        *("memory", "backwards", "time_limit", "save", "export", "as_json", "spans", "no_order"),
        "help",
    ),
    "Pins, which are searched unless given": (
        *("schedule", "virtual_stages", "group_size", "placement", "split", "layout"),
        *SETUP_PINS,
    ),
    "A measured timeline": ("timeline", "step", "pipeline", "stage_layers"),
    "What the framework does": tuple(n for n, field in FIELDS.items() if field.section == "gpu"),
}


@click.command("plan", cls=grouped(_HELP, "The built-in model, typed costs and real runs"))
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
@options.tokens_flag
@click.option(
    "--export",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a page about a plan for GPUs, as .md, or the timeline: .csv for torch, .json "
    "for Perfetto, or .svg, .png or .pdf as a picture.",
)
@options.json_flag
@options.spans_flag
@options.no_order_flag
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
    no_order: bool,
    tokens: float | None,
    **flags: str | None,
) -> int:
    """Say what to change in a Megatron job, or find the best schedule and split.

    PROFILE may be the job's launch script, a file of its flags, or its log. Whatever is not
    pinned by a flag or by the profile's [plan] table is searched. With --gpus and
    --global-batch-size, that includes the degrees, the microbatches and recomputation. Ctrl-C
    stops the search and prints the best so far. Only calibrating and --run need torch.

    \b
    Examples:
      pipetui plan train.sh --gpu H100
      pipetui plan slurm-4711.out --gpu H100 --tokens 15T --export report.md
      pipetui plan train.sh --gpu H100 --gpus 256,512,1024
      pipetui plan --processes 8 --microbatches 32 --memory 12
      pipetui plan --processes 3 --forward 10,9,11 --latency 1 --export plan.csv
      pipetui plan --schedule 1f1b --layer-costs 0.1,80x1,4 --processes 8
      pipetui plan heavy-head --run --save my-plan.toml
      pipetui plan --timeline 12 --memory 512MiB
      pipetui plan --timeline runs/today --stage-layers 8,8,8,8
      pipetui plan --model llama-3.1-70b --gpu H100 --gpus 512 \\
          --global-batch-size 512 --sequence-length 8192 --for megatron
    """
    options.check_spans(spans, as_json, no_order=no_order)
    counts = counts_in(flags["gpus"])
    if counts and (run or save or spans):
        raise click.UsageError("--run, --save and --spans go with one count of GPUs.")
    if timeline is None and (step or pipeline or flags["stage_layers"]):
        raise click.UsageError("--step, --pipeline and --stage-layers go with --timeline.")
    find = (
        None if timeline is None else partial(find_timeline, timeline, step=step, pipeline=pipeline)
    )
    opened, flags = _opened(profile_name, flags, counts)
    profile, job = _read_inputs(opened, find, flags)
    exported_csv = export if export and export.suffix.lower() == ".csv" else None
    settings, is_exported = profile.settings, bool(save or exported_csv)
    source = choose_source(settings, replace(profile.plan, is_exported=is_exported), job)
    refuse_idle_flags(flags, [planning(source, races=run, saves=bool(save))])
    _refuse_what_the_framework_lacks(source, flags)
    options.check_tokens(tokens, settings)
    review = None
    if isinstance(opened, JobProfile) and settings.has_model_or_gpu:
        review, source = review_of(opened, source, flags)
    answers = Answers(as_json, spans, no_order, tokens, export)
    if counts:
        return plan_scaling(source, counts, review, answers)
    _check_export(export, settings)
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
        _check_export(export, settings)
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
        if review and not run:
            export_plan = partial(_export, profile=profile, save=save, to_stderr=as_json)
            return plan_job(review, request, answers, export_plan)
        plan, was_stopped = search_for(request)
        output.warn([note for note in plan.notes if note not in request.notes])
        if was_stopped:
            output.warn(["Stopped: this is the best so far."])
        csv = exported_csv or (save and order_path(plan, save))
        race: Race | None = None

        def report() -> dict[str, Any]:
            ran = {"run": RacedPlan(plan, race.state).report()} if race else {}
            return answers.as_asked(plan.report(spans=spans, csv=csv), plan.prediction) | ran

        if not as_json:
            print_plan(plan, csv)
            output.print_training(plan.prediction.estimate, tokens)
        # A file that cannot be written, or a run that is refused, must not lose the plan.
        with output.json_at_end(report if as_json else None):
            if answers.page and (estimate := plan.prediction.estimate):
                write_text(answers.page, plan_page(plan, estimate, tokens))
            _export(plan, answers.timeline_file, profile, save, to_stderr=as_json)
            if run and not was_stopped:
                _race(plan, race := race_of(plan), launcher, prints=not as_json)
    if race:
        race.state.raise_failure()
    return EXIT_INTERRUPTED if was_stopped else 0


def _opened(
    name: str | None, flags: Flags, counts: list[int]
) -> tuple[Profile, dict[str, str | None]]:
    """With a list of counts, a job keeps its own, unless its file does not give one."""
    if not counts:
        return open_profile(name, flags), dict(flags)
    least = {**flags, "gpus": str(counts[0])}
    try:
        return open_profile(name, {**flags, "gpus": None}), least
    except InputError:
        return open_profile(name, least), least


def _check_export(path: Path | None, settings: Settings) -> None:
    if path:
        check_path(path, TIMELINES | (PAGE if settings.has_model_or_gpu else {}))


def _read_inputs(
    profile: Profile,
    find_job: Callable[[Settings], tuple[MeasuredJob, Settings]] | None,
    flags: Flags,
) -> tuple[Profile, MeasuredJob | None]:
    """The profile under the flags, and the job whose timeline they name, if any."""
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


def _export(
    plan: Plan | None, export: Path | None, profile: Profile, save: Path | None, *, to_stderr: bool
) -> None:
    if not plan:
        if path := save or export:
            raise InputError(f"There is no plan to write to {path}.")
        return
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
            print_race(RacedPlan(plan, state))
    finally:
        race.writer.finish(output.note)
