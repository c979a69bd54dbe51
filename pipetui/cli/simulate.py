"""`pipetui simulate`."""

import gc
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from pipetui.base.errors import SettingError
from pipetui.base.files import user_path
from pipetui.cli import options, output
from pipetui.cli.answers import Answers
from pipetui.frameworks.job_profile import JobProfile
from pipetui.frameworks.opening import open_profile
from pipetui.jobs.flag_effects import predicting, read_by_predictions, refuse_idle_flags
from pipetui.jobs.job_size import SIZE_FIELDS, size_flags, with_job_size
from pipetui.jobs.prediction import Prediction, predict
from pipetui.jobs.shape import pair_notes, schedule_of
from pipetui.settings.flags import (
    Flags,
    field_flags,
    given,
    profile_argument,
    settings_flags,
)
from pipetui.settings.model import SHAPE, Settings
from pipetui.sources.by_flags import settings_under_flags
from pipetui.sources.choose import choose_source
from pipetui.sources.source import CostSource


@click.command("simulate")
@profile_argument
@settings_flags(read_by_predictions())
@field_flags(SIZE_FIELDS)
@options.tokens_flag
@options.json_flag
@options.spans_flag
@options.no_order_flag
@click.option(
    "--plot",
    "plots",
    multiple=True,
    metavar="METRIC[:SETTING]",
    help="With lists, chart bubble, step or memory, against P, M, v or schedule. May be repeated.",
)
@click.option(
    "--export",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a picture, as .svg, .png or .pdf. One timeline also goes to .csv for torch "
    "or .json for Perfetto, and the table of several to .csv, .md, .tex or .json.",
)
def command(
    profile_name: str | None,
    as_json: bool,
    spans: bool,
    no_order: bool,
    tokens: float | None,
    plots: Sequence[str],
    export: Path | None,
    **flags: str | None,
) -> None:
    """Print the predicted timeline of a schedule, or estimate a real model on GPUs.

    With a list for the schedule, P, M or v, it prints a table of every combination, and a plot.
    This needs no torch, except to calibrate the machine once for --costs-from model.

    \b
    Examples:
      pipetui simulate --schedule interleaved --processes 4 --microbatches 8
      pipetui simulate --schedule gpipe,1f1b,interleaved,zbv --processes 4 --microbatches 8,16,32
      pipetui simulate --schedule zb-h1 --forward 10,10,10,14 --processes 4 --latency 1
      pipetui simulate --schedule zbv --export zbv.csv
      pipetui simulate --costs-from model --heads 8 --runtime tuned --schedule zb-h1
      pipetui simulate train.sh --gpu H100 --tokens 15T
      pipetui simulate --model llama-3.1-8b --gpu H100 --processes 4 --data-parallel 2
      pipetui simulate --model llama-3.1-70b --gpu H100 --precision fp8 --processes 8 \\
          --tensor-parallel 4 --gpus 512 --global-batch-size 1024
    """
    options.check_spans(spans, as_json, no_order=no_order)
    lists = _lists_in(flags)
    single = {name: None if name in lists else text for name, text in flags.items()}
    profile = open_profile(profile_name, single)
    settings, set_aside = settings_under_flags(profile.settings, single)
    options.check_tokens(tokens, settings)
    answers = Answers(as_json, spans, no_order, tokens, export)
    sized = partial(with_job_size, flags=flags)
    job = profile if isinstance(profile, JobProfile) and settings.has_model_or_gpu else None
    if job:
        output.warn(job.notes)
        size = size_flags(job.settings, given(flags))
        sized = partial(with_job_size, flags={**flags, **size} if lists else {})
    source = choose_source(settings if lists else sized(settings))
    sizes = [field.name for field in SIZE_FIELDS if field.name in source.plan_reads]
    refuse_idle_flags(flags, [predicting(source).also_reading(*sizes)])
    if settings.for_ and settings.has_model_or_gpu:
        source = _as_its_framework_runs_it(source, flags)
    settings = source.settings
    output.warn([*set_aside, *source.unread_gpu_notes, *source.unread_model_notes()])
    gc.disable()  # a million actions and no cycles: collecting would double the time
    if lists:
        from pipetui.cli.simulate_lists import simulate_lists

        if source.needs_calibration:
            output.warn(_calibrate(settings))
        simulate_lists(settings, lists, sized, plots, answers)
        return
    if plots:
        raise click.UsageError("--plot goes with a list for the schedule, P, M or v.")
    schedule, notes = schedule_of(settings)
    options.refuse_conflicts(settings, schedule, flags)
    options.check_export(export)
    prediction = predict(settings, schedule)
    if source.needs_calibration:
        notes += _calibrate(settings)
        prediction = predict(settings, schedule)
    notes += pair_notes(settings, schedule, in_turn=prediction.costs.runs_pairs_in_turn)
    output.warn([*notes, *prediction.costs.notes])
    _show(prediction, job, answers)
    output.skip_freeing(prediction)


def _as_its_framework_runs_it(source: CostSource, flags: Flags) -> CostSource:
    """What the framework refuses is refused. A schedule that it lacks only gets a note."""
    from pipetui.frameworks.catalog import framework_of

    framework = framework_of(source.settings)
    source, notes = options.prepared(framework, source, flags)
    if _lists_in(flags) and flags.get("gpus"):  # each row has a setup of its own
        output.warn(notes)
        return source
    assert source.setup is not None
    if reason := framework.why_not_setup(source.setup):
        raise SettingError("for_", reason)
    output.warn([*notes, *framework.schedule_notes(source)])
    return source


def _lists_in(flags: Flags) -> dict[str, str]:
    """The flags that list several values. A file's name may have a comma of its own."""
    texts = given(flags, ["schedule", *SHAPE])
    return {name: text for name, text in texts.items() if "," in text and not _is_file(text)}


def _is_file(name: str) -> bool:
    return os.path.exists(user_path(name))


def _show(prediction: Prediction, job: JobProfile | None, answers: Answers) -> None:
    scale, of_job, lines = 1.0, {}, []
    if job:
        from pipetui.planner.changes.review import Review
        from pipetui.render.reports.review import doubts, log_words, scale_words

        review = Review(job, prediction=prediction)
        scale, of_job, lines = review.scale, review.report(), log_words(review)
        output.warn([*doubts(review), *(scale_words(review) if answers.tokens else ())])
    if export := answers.export:
        from pipetui.render.reports.settings import settings_caption

        output.export(prediction.timeline, export, caption=settings_caption(prediction.settings))
    if answers.as_json:
        output.print_json(
            answers.as_asked(prediction.answer(spans=answers.spans), prediction, scale) | of_job
        )
        return
    from pipetui.render.reports.prediction import prediction_figures

    output.print_timeline(prediction.timeline, prediction_figures(prediction))
    if lines:
        output.console().print("\n" + " ".join(lines))
    output.print_training(prediction.estimate, answers.tokens, scale)
    if prediction.estimate:
        output.print_estimate(prediction.estimate)


def _calibrate(settings: Settings) -> list[str]:
    """Returns why that could not be done."""
    from pipetui.cli.calibrate import try_to_calibrate
    from pipetui.runs.launcher.launcher import Launcher
    from pipetui.runs.turns import is_anything_running

    if is_anything_running():
        return [
            "A run is under way, and a calibration would disturb it: run pipetui calibrate later."
        ]
    with Launcher() as launcher:
        return try_to_calibrate(settings, launcher)
