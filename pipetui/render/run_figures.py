"""A run's headline figures, and its throughput beside earlier runs'."""

from collections.abc import Sequence

from pipetui.render.figures import Figures, peak_memory
from pipetui.runs.state import RunState
from pipetui.text import byte_size

UNKNOWN = "–"


def run_figures(state: RunState, predicted_bubble: float | None = None) -> Figures:
    summary, emulated = state.summary, bool(state.job.settings.emulate)
    rate, bubble = summary.tokens_per_second, summary.bubble
    if summary.peak_bytes:
        memory = byte_size(max(summary.peak_bytes))
    else:
        memory = peak_memory(state.timelines[-1]) if summary.steps else UNKNOWN
    share = UNKNOWN if bubble is None else f"{bubble:.1%}"
    if predicted_bubble is not None:
        share += f" (predicted {predicted_bubble:.1%})"
    figures = [
        (f"tokens/s, {state.source}", UNKNOWN if rate is None else f"{rate:,.0f}"),
        ("bubble", share),
        ("peak memory", memory),
    ]
    if not emulated:
        figures.append(
            ("loss", _loss_trend([step.loss for step in state.figures if not step.warmup]))
        )
    return figures


def _loss_trend(losses: Sequence[float | None]) -> str:
    shown = [f"{loss:.3g}" for loss in (*losses[:1], *losses[1:][-1:]) if loss is not None]
    return " → ".join(shown) or UNKNOWN


def run_details(state: RunState) -> list[str]:
    """What does not fit among the headline figures."""
    details, summary = [], state.summary
    if summary.peak_bytes and summary.buffer_bytes:
        details.append(
            f"torch's receive buffers take up to {byte_size(max(summary.buffer_bytes))} a rank, "
            "apart from activations."
        )
    if (check := state.verification) and check.passed:
        details.append(
            f"Verified against one process: gradients within {check.gradient_error:.1e}, "
            f"loss within {check.loss_error:.1e}."
        )
    return details
