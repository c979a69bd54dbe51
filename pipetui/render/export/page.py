"""A plan for GPUs as one page of Markdown, for a colleague."""

from collections.abc import Iterable, Iterator, Sequence

from pipetui.base.text import byte_size, printable, seconds
from pipetui.estimates.estimate import Estimate
from pipetui.estimates.time_parts import TIME_NAMES
from pipetui.estimates.training import Training
from pipetui.planner.changes.change import Change
from pipetui.planner.changes.review import Review
from pipetui.planner.plan import Plan
from pipetui.render.export.tables import as_markdown, markdown_text
from pipetui.render.reports import plan_words
from pipetui.render.reports import review as words
from pipetui.render.reports.estimate import fit_sentence
from pipetui.render.reports.setups import setups_table
from pipetui.render.table import Column, Table, figure


def review_page(review: Review, best: Change | None, tokens: float | None) -> str:
    name, shape = words.job_words(review)
    parts = [f"# What to change in {markdown_text(review.job.name)}", "## The job"]
    log = [*words.override_words(review), *words.log_words(review), *words.scale_words(review)]
    parts += map(markdown_text, [f"{name}: {shape}.", " ".join(log), *words.doubts(review)])
    parts += _breakdown(review.estimate, review.scale)
    parts += ["## Changes", f"{words.changes_title(review).rstrip('.')}. {words.tie_words(review)}"]
    parts += [line for change in review.changes for line in _change(change)]
    if change := review.precision_change:
        parts += [f"## {words.PRECISION_TITLE}", *_change(change)]
    parts += ["## The best plan", *(_change(best) if best else [words.best_title(review, None)])]
    if tokens:
        parts.append(words.training_words(review, best, tokens))
    return _page(parts, [*review.job.notes, *review.estimate.assumptions])


def plan_page(plan: Plan, estimate: Estimate, tokens: float | None) -> str:
    parts = ["# A plan", markdown_text(plan_words.details(plan)), *_breakdown(estimate)]
    if tokens:
        parts.append(f"The training takes an estimated {Training.of(tokens, estimate).words}.")
    if plan.setups:
        parts += ["## The best setups that fit", as_markdown(setups_table(plan.setups)).strip()]
    if export := plan.export():
        parts += ["## Settings", _block(export.lines, "")]
    return _page(parts, [*plan.notes, *estimate.assumptions])


def _page(parts: Iterable[str], assumptions: Iterable[str]) -> str:
    bullets = "\n".join(f"- {markdown_text(each)}" for each in assumptions)
    return "\n\n".join(filter(None, [*parts, "## Assumptions", bullets])) + "\n"


def _breakdown(estimate: Estimate, scale: float = 1.0) -> Iterator[str]:
    parts = estimate.time_parts.scaled(scale)
    rows = [*zip(TIME_NAMES, parts, strict=True), ("the step", step := sum(parts))]
    columns: list[Column[tuple[str, float]]] = [
        Column("Part", lambda row: row[0]),
        figure("Estimated time", lambda row: row[1], seconds),
        figure("Share", lambda row: row[1] / step, "{:.1%}".format),
    ]
    yield "## Where the time goes"
    yield as_markdown(Table(columns, [row for row in rows if row[1] > step * 1e-6])).strip()
    fullest = f"{estimate.fullest_words} " if estimate.fits else ""
    yield markdown_text(fullest + fit_sentence(estimate))


def _change(change: Change) -> Iterator[str]:
    yield f"### {markdown_text(change.title)}: {words.gain_words(change)}"
    figures = f"{seconds(change.step_seconds)} and {byte_size(change.peak_bytes)}"
    yield f"{change.reason} A step takes an estimated {figures}."
    yield _block(change.diff, "diff")


def _block(lines: Sequence[str], language: str) -> str:
    return "\n".join([f"```{language}", *map(printable, lines), "```"])
