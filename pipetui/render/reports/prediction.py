"""A prediction's headline figures, and what a calibration found."""

from pipetui.base.text import byte_size, seconds, three_figures
from pipetui.costs.calibration import Calibration
from pipetui.estimates.estimate import Estimate
from pipetui.jobs.prediction import Prediction, predict_with
from pipetui.jobs.shape import schedule_of
from pipetui.render.reports.figures import Figures, fit_words, timeline_figures
from pipetui.render.scales import parameter_count, rough_number
from pipetui.settings.model import Settings
from pipetui.sources.machine import MachineSource


def predicted_rate(prediction: Prediction) -> str:
    return three_figures(prediction.tokens_per_second or 0)


def _range_words(low: float, high: float) -> str:
    """As in "11.0–13.9 s"."""
    number, _, unit = seconds(low).rpartition(" ")
    return f"{number if seconds(high).endswith(f' {unit}') else seconds(low)}–{seconds(high)}"


def estimate_figures(prediction: Prediction, estimate: Estimate) -> Figures:
    return [
        (f"{estimate.label} step", seconds(estimate.step_seconds)),
        ("likely range", _range_words(*estimate.step_range)),
        ("fullest GPU", fit_words(estimate)),
        ("tokens/s", predicted_rate(prediction)),
        ("MFU", f"{estimate.mfu:.1%}"),
        ("bubble", f"{prediction.bubble:.1%}"),
        ("GPUs", f"{estimate.setup.degrees.gpus:,}"),
        ("parameters", parameter_count(prediction.parameters)),
    ]


def prediction_figures(prediction: Prediction, of_run: Prediction | None = None) -> Figures:
    """The headline figures. Beside typed costs, `of_run` gives the speed on this machine."""
    return [*_over_steps_figures(prediction), *_step_figures(prediction, of_run)]


def _over_steps_figures(prediction: Prediction) -> Figures:
    if not (over := prediction.over_steps):
        return []
    figures, show = over.report(), prediction.timeline.format_length
    # The headline step time may include the optimizer, so these figures must match.
    makespan = prediction.timeline.makespan
    optimizer_time = prediction.step_seconds - makespan if prediction.step_seconds else 0.0
    mean, least, most = (figures[name] + optimizer_time for name in ("mean", "least", "most"))
    return [
        (f"mean of {len(over.makespans):,} steps", f"{show(mean)} ± {show(figures['deviation'])}"),
        ("least to most", f"{show(least)} to {show(most)}"),
    ]


def _step_figures(prediction: Prediction, of_run: Prediction | None) -> Figures:
    if prediction.estimate:
        return estimate_figures(prediction, prediction.estimate)
    step, bubble, memory, hand_offs, *others = timeline_figures(prediction.timeline)
    timed = of_run or prediction
    speed = [("predicted tokens/s", predicted_rate(timed))] if timed.step_seconds else []
    if not prediction.is_of_model:
        return [step, bubble, memory, hand_offs, *speed, *others]
    if prediction.step_seconds:
        step = step[0], seconds(prediction.step_seconds)
    return [
        step,
        *speed,
        bubble,
        ("peak activations", memory[1]),
        ("fullest rank", byte_size(max(prediction.memory_bytes))),
        ("parameters", rough_number(prediction.parameters)),
        hand_offs,
    ]


def calibration_lines(settings: Settings, calibration: Calibration) -> list[str]:
    schedule, _ = schedule_of(settings)
    source = MachineSource(settings).with_calibration(calibration)
    rate, costs = predicted_rate(predict_with(source, schedule)), source.costs()
    return [
        f"Calibrated. For the default model, 1F1B is predicted at {rate} tokens/s.",
        f"A stage costs {seconds(costs.per_stage.forward + costs.per_stage.backward)} per "
        f"microbatch apart from its layers. A hand-off takes {seconds(costs.overhead)} of its "
        f"sender's time, and arrives {seconds(costs.latency)} later.",
    ]
