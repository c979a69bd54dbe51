"""A Megatron job and the changes to it, in sentences and for a terminal."""

import textwrap

from rich.text import Text

from pipetui.base.text import byte_size, counted, listed, printable, seconds
from pipetui.costs.gpus.constants import TIME_ERRORS
from pipetui.estimates.estimate import Fit
from pipetui.estimates.setup import gpu_of
from pipetui.estimates.training import Training
from pipetui.planner.changes.change import Change
from pipetui.planner.changes.review import Review, setup_words
from pipetui.render.palette import Palette
from pipetui.render.scales import parameter_count

PRECISION_TITLE = "Only if you accept a lower precision"
_INDENT = " " * 7


def job_words(review: Review) -> list[str]:
    estimate, settings = review.estimate, review.job.settings
    model = f"{parameter_count(estimate.setup.architecture.parameters)} parameters"
    gpus = f"{estimate.setup.degrees.gpus:,} × {gpu_of(settings).name}"
    batch = (
        f"{counted(estimate.global_batch_size, 'sequence')} of {settings.sequence_length:,} tokens"
    )
    return [
        f"{review.job.name}: {model} in {settings.precision} on {gpus}, {batch} a step",
        setup_words(estimate),
    ]


def log_words(review: Review) -> list[str]:
    """What the log measured, beside the estimate of the same job."""
    if not ((log := review.measured) and (estimate := review.logged)):
        return []
    job, lines = "" if review.is_as_written else " of the job as it was logged", []
    if log.step_seconds:
        lines.append(
            f"The measured step{job} is {seconds(log.step_seconds)}, the median of "
            f"{counted(log.iterations, 'iteration')}, and the estimated one "
            f"{seconds(estimate.step_seconds)}."
        )
    else:
        lines.append("The log has no iteration after the first, so no step was measured.")
    if log.peak_bytes:
        lines.append(
            f"The measured peak of memory is {byte_size(log.peak_bytes)}, on the ranks that report "
            f"it, and the estimated one {byte_size(estimate.peak_bytes)}."
        )
    return lines


def override_words(review: Review) -> list[str]:
    if not review.overrides:
        return []
    return [f"Every change below goes on top of your own: {', '.join(review.overrides)}."]


def scale_words(review: Review) -> list[str]:
    if review.scale == 1:
        return []
    return [
        f"Times are scaled by {review.scale:.2f} to meet the measured step, "
        "and gains are relative to it."
    ]


def doubts(review: Review) -> list[str]:
    """Why the estimate may not be this job's."""
    lines = []
    if review.is_far_off:
        lines.append(
            "The measured and the estimated step are far apart, so something outside the model is "
            "at work, and the gains are unsure. Check --gpu. To see where the job's time goes, put "
            "-m pipetui record runs/today before the script in its torchrun line."
        )
    if review.measured and review.measured.ran_out_of_memory:
        fits = review.logged and review.logged.fit is not Fit.OVER
        lines.append(
            "The log ends out of memory"
            + (", though the estimate is within the GPU's" if fits else "")
            + f". A change must need no more than {byte_size(review.memory_limit)}."
        )
    elif review.fits and review.estimate.fit is Fit.OVER:
        lines.append("The log shows that the job runs, so its memory is estimated too high.")
    if assumed := review.assumed_flags:
        lines.append(
            f"Consider adding {listed(assumed, 'and')}. The estimate counts on that already, so "
            "its gain is not known."
        )
    return lines


def changes_title(review: Review) -> str:
    if not review.changes:
        return "No single change " + ("is faster." if review.fits else "makes it fit.")
    label = f"{'roughly ' if review.estimate.why_rough else ''}estimated"
    if review.fits:
        return f"Single changes, best first · {label}"
    return f"Single changes that make it fit, cheapest first · {label}"


def tie_words(review: Review) -> str:
    error = TIME_ERRORS[review.estimate.kind].mean
    return f"A tie is a difference within the estimate's mean error of {error:.0%}."


def best_title(review: Review, best: Change | None) -> str:
    if best:
        return "The best plan"
    if review.fits:
        return "Keep the job as it is: no plan that was searched is faster."
    return "No plan that was searched fits."


def gain_words(change: Change) -> str:
    return f"{change.speedup:.2f}×" + (", a tie" if change.is_tie else "")


def training_words(review: Review, best: Change | None, tokens: float) -> str:
    own = Training.of(tokens, review.estimate, review.scale)
    words = f"The training takes an estimated {own.words}"
    if best:
        planned = Training.of(tokens, best.new.estimate, review.scale)
        words += f", or {planned.words} under the best plan"
    return f"{words}."


def change_lines(change: Change, palette: Palette, width: int) -> list[Text]:
    """A flag stays on one line, however long, so that it can be copied."""
    look = palette.good if change.speedup > 1 else palette.warning
    gain = Text(
        f"{change.speedup:.2f}×".ljust(len(_INDENT)),
        f"bold {palette.muted if change.is_tie else look}",
    )
    figures = f"{seconds(change.step_seconds)}, {byte_size(change.peak_bytes)}"
    figures += ", a tie" if change.is_tie else ""
    first, *more = textwrap.wrap(change.title, max(20, width - len(_INDENT) - len(figures) - 3))
    reason = textwrap.wrap(change.reason, max(20, width - len(_INDENT)))
    return [
        Text.assemble(gain, (first, "bold"), (f"   {figures}", palette.muted)),
        *(Text(_INDENT + line, "bold") for line in more),
        *(Text(_INDENT + line) for line in reason),
        *(
            Text(_INDENT + printable(line), palette.good if line[0] == "+" else palette.bad)
            for line in change.diff
        ),
    ]
