"""A run's headline figures, and what to know about them."""

from collections.abc import Sequence

from pipetui.base.text import byte_size, seconds
from pipetui.jobs.prediction import Expectation
from pipetui.render.reports.figures import Figures, peak_memory
from pipetui.render.reports.prediction import predicted_rate
from pipetui.render.table import UNKNOWN
from pipetui.runs.contradictions import is_far_off, over_prediction
from pipetui.runs.load import is_disturbed
from pipetui.runs.misses import PART_NAMES, StepParts, most_missed
from pipetui.runs.state import RunState
from pipetui.runs.task import Status

_PROGRESS_CELLS = 12


def run_figures(state: RunState, expected: Expectation | None = None) -> Figures:
    summary, emulated = state.summary, bool(state.job.settings.emulate)
    rate, bubble = summary.tokens_per_second, summary.bubble
    if summary.peak_bytes:
        memory = byte_size(max(summary.peak_bytes))
    else:
        memory = peak_memory(state.timelines[-1]) if summary.steps else UNKNOWN
    speed = UNKNOWN if rate is None else f"{rate:,.0f}"
    share = UNKNOWN if bubble is None else f"{bubble:.1%}"
    figures = [("emulated tokens/s" if emulated else "tokens/s", speed), ("bubble", share)]
    if expected and expected.prediction:
        figures.insert(1, ("predicted tokens/s", predicted_rate(expected.prediction)))
    figures.append(("peak memory", memory))
    if not emulated:
        figures.append(
            ("loss", _loss_trend([step.loss for step in state.figures if not step.warmup]))
        )
    return figures


def _loss_trend(losses: Sequence[float | None]) -> str:
    ends = [losses[0], losses[-1]] if len(losses) > 1 else losses
    shown = [f"{loss:.3g}" for loss in ends if loss is not None]
    return " → ".join(shown) or UNKNOWN


def reliability_note(state: RunState, expected: Expectation | None) -> str:
    """Why the run's tokens/s, or its prediction, may not be typical."""
    if state.has_outdated_calibration:
        return (
            "This run contradicts the machine's calibration, so that is set aside. It is measured "
            "again when a prediction next needs it."
        )
    if is_disturbed(state.other_load):
        return (
            f"Other programs took {state.other_load:.1f} of the cores that the ranks needed, so "
            "this run may read slow."
        )
    prediction = expected.prediction if expected else None
    ratio = over_prediction(state, prediction)
    if not (prediction and ratio and is_far_off(ratio)):
        return ""
    words = f"Tokens/s was {ratio:.2f}× the prediction."
    measured = StepParts.median([StepParts.measured(x) for x in state.figures if not x.warmup])
    predicted = StepParts.predicted(prediction)
    if (part := most_missed(measured, predicted, was_slower=ratio < 1)) is None:
        return words
    spent = f"{seconds(measured[part])} {PART_NAMES[part]}"
    return f"{words} A step spent {spent}, where {seconds(predicted[part])} was expected."


def run_details(state: RunState, expected: Expectation | None = None) -> list[str]:
    """Sentences for what does not fit among the headline figures."""
    details, summary = [], state.summary
    if expected:
        words = f"The ideal bubble, with free hand-offs, is {expected.ideal_bubble:.1%}."
        if expected.prediction:
            words += f" For this machine, {expected.prediction.bubble:.1%} was predicted."
        details.append(words)
    if summary.peak_bytes and summary.buffer_bytes:
        details.append(
            f"Receive buffers take up to {byte_size(max(summary.buffer_bytes))} per rank, "
            "apart from activations."
        )
    if doubt := reliability_note(state, expected):
        details.append(doubt)
    if (check := state.verification) and check.passed:
        details.append(
            f"Verified against one process: gradients within {check.gradient_error:.1e}, "
            f"loss within {check.loss_error:.1e}."
        )
    return details


def progress_words(state: RunState, is_torch_ready: bool = True) -> str:
    """Where the run has got to, in a few words."""
    settings, done = state.job.settings, len(state.figures)
    if state.status == Status.STARTING:
        return "starting ranks" if is_torch_ready else "importing torch"
    if state.status != Status.RUNNING:
        return state.status.value
    if done < settings.warmup:
        return f"warm-up {done + 1}/{settings.warmup}"
    return f"step {min(done - settings.warmup + 1, settings.steps)}/{settings.steps}"


def progress_figure(state: RunState) -> tuple[str, str]:
    settings = state.job.settings
    filled = _PROGRESS_CELLS * len(state.figures) // (settings.warmup + settings.steps)
    return progress_words(state), "━" * filled + "┄" * (_PROGRESS_CELLS - filled)
