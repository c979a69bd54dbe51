"""`pipetui plan` on a Megatron job's script or log."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pipetui.base.errors import InputError
from pipetui.base.files import write_text
from pipetui.base.text import printable
from pipetui.cli import output
from pipetui.cli.answers import Answers
from pipetui.cli.searching import search_for
from pipetui.frameworks.job_profile import JobProfile
from pipetui.planner.changes.change import Change
from pipetui.planner.changes.review import Review, why_megatron_refuses
from pipetui.planner.parallelism.request import Request
from pipetui.planner.plan import Plan
from pipetui.render.export.page import review_page
from pipetui.render.reports import review as reports
from pipetui.render.reports.estimate import memory_report, time_report
from pipetui.render.reports.figures import palette_for
from pipetui.settings.flags import Flags, given
from pipetui.settings.model import MEGATRON
from pipetui.sources.source import CostSource
from pipetui.system.exits import EXIT_INTERRUPTED

_WIDEST = 100


def review_of(job: JobProfile, source: CostSource, flags: Flags) -> tuple[Review, CostSource]:
    """The job's review, and what to search for its best plan."""
    if source.options.for_ != MEGATRON:
        raise InputError(
            f"{job.name} is a Megatron job, so its changes are for Megatron. To plan it for "
            f"{source.options.for_}, first make a profile of it with --save."
        )
    review = Review(job, set(given(flags)))
    output.warn([*job.notes, *review.prediction.costs.notes])
    if reason := why_megatron_refuses(job.settings):
        if not review.is_as_written:
            raise InputError(reason)
        output.note(reason)
    return review, source.with_settings(review.search_settings)


def plan_job(
    review: Review,
    request: Request,
    answers: Answers,
    export_plan: Callable[[Plan | None, Path | None], None],
) -> int:
    if not answers.as_json:
        _print_job(review)
    plan, was_stopped = None, False
    try:
        plan, was_stopped = search_for(request)
        output.warn(note for note in plan.notes if note not in review.prediction.costs.notes)
    except InputError as error:  # the job's own figures are still an answer
        output.note(str(error))
    best = review.best_of(plan)
    if not answers.as_json:
        _print_best(review, best, answers.tokens)
    report = partial(_report, review, plan, best, answers)
    with output.json_at_end(report if answers.as_json else None):
        if answers.page:
            write_text(answers.page, review_page(review, best, answers.tokens))
        export_plan(plan, answers.timeline_file)
    return EXIT_INTERRUPTED if was_stopped else 0


def _report(
    review: Review, plan: Plan | None, best: Change | None, answers: Answers
) -> dict[str, Any]:
    report, spans = review.report(), answers.spans
    if plan:
        report |= answers.as_asked(plan.report(spans=spans), plan.prediction, review.scale)
        report[MEGATRON]["flags"] = review.flags_of(plan).words
    job = answers.as_asked(review.prediction.answer(spans=spans), review.prediction, review.scale)
    precision = review.precision_change
    return report | {
        "job": job | {"flags": review.variant.flags.words},
        "changes": [change.report() for change in review.changes],
        "precision_change": precision and precision.report(),
        "best": best and best.report(),
    }


def _print_job(review: Review) -> None:
    """All that needs no search, so that it can be read while one runs."""
    out = output.console()
    palette, width = palette_for(out), min(out.width, _WIDEST)
    name, shape = reports.job_words(review)
    out.print(printable(name), style="bold")
    out.print(shape)
    for line in (
        *reports.override_words(review),
        *reports.log_words(review),
        *reports.scale_words(review),
    ):
        out.print(printable(line), width=width)
    for line in reports.doubts(review):
        out.print(line, style=palette.warning, width=width)
    out.print()
    out.print(time_report(review.estimate, palette, width, review.scale))
    out.print()
    out.print(memory_report(review.estimate, palette, width), width=width)
    _print_changes(reports.changes_title(review), review.changes)
    if change := review.precision_change:
        _print_changes(reports.PRECISION_TITLE, [change])


def _print_best(review: Review, best: Change | None, tokens: float | None) -> None:
    out = output.console()
    _print_changes(reports.best_title(review, best), [best] if best else [])
    out.print()
    if tokens:
        out.print(reports.training_words(review, best, tokens), width=min(out.width, _WIDEST))
    words = f"{review.estimate.error} {reports.tie_words(review)}"
    out.print(
        f"{words} --export report.md writes a page with the assumptions.",
        style=palette_for(out).muted,
        width=min(out.width, _WIDEST),
    )


def _print_changes(title: str, changes: list[Change]) -> None:
    out = output.console()
    out.print()
    out.print(title, style="bold")
    for change in changes:
        for line in reports.change_lines(change, palette_for(out), min(out.width, _WIDEST)):
            out.print(line, soft_wrap=True)
