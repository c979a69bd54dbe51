"""The figures that a lesson's text and checks can name."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from pipetui.runs.speedup import percent
from pipetui.runs.state import Summary
from pipetui.schedules.catalog import title_of
from pipetui.settings.prediction import Prediction, predict_model
from pipetui.text import byte_size, counted, number, round_off
from pipetui.timeline import metrics
from pipetui.timeline.model import Timeline

Source = TypeVar("Source")


class Figure(NamedTuple):
    """`show` writes the value, or a goal for it."""

    value: Any
    show: Callable[[Any], str] = number

    def __str__(self) -> str:
        return self.show(self.value)


class Table(dict[str, Callable[[Source], Figure]], Generic[Source]):
    """By name, how to get a figure from its source."""

    def names(self, prefix: str) -> list[str]:
        return [prefix + name for name in self]


def _share(value: float) -> Figure:
    return Figure(round_off(value), lambda share: f"{100 * share:.1f}".removesuffix(".0") + "%")


def _ratio(value: float) -> Figure:
    return Figure(round_off(value), "{:.2f}×".format)


def _rate(value: float | None) -> Figure:
    return Figure(value or 0.0, "{:,.0f}".format)


def _held(timeline: Timeline) -> Figure:
    peak = max(metrics.peak_microbatches(timeline))
    return Figure(peak, lambda count: counted(count, "microbatch", "microbatches"))


def _peak_memory(prediction: Prediction) -> Figure:
    """The model's bytes, whatever gives the times."""
    schedule = prediction.schedule
    workload = predict_model(prediction.settings, schedule, None).workload
    return Figure(max(workload.peak_bytes(schedule)), byte_size)


def _weights(prediction: Prediction) -> list[int]:
    """By rank."""
    contents, ranks = prediction.contents, prediction.schedule.stages_on
    return [sum(contents[stage].weight_bytes for stage in stages) for stages in ranks]


def _speedup(pair: Sequence[Prediction]) -> float:
    own, other = (each.timeline.extent / each.settings.tokens_per_step for each in pair)
    return other / own if own else 1.0


def _gap(pair: Sequence[Summary]) -> Figure:
    slower, faster = sorted(each.tokens_per_second or 0.0 for each in pair)
    return Figure(faster / slower - 1, percent)


PREDICTED = Table[Prediction](
    schedule=lambda each: Figure(each.schedule.name, title_of),
    P=lambda each: Figure(each.schedule.processes),
    M=lambda each: Figure(each.schedule.microbatches),
    v=lambda each: Figure(each.schedule.virtual_stages),
    stages=lambda each: Figure(each.schedule.stages),
    layers=lambda each: Figure(each.settings.layers),
    width=lambda each: Figure(each.settings.width),
    vocabulary=lambda each: Figure(each.settings.vocab_size),
    weights=lambda each: Figure(sum(_weights(each)), byte_size),
    rank_weights=lambda each: Figure(max(_weights(each)), byte_size),
    step_time=lambda each: Figure(round_off(each.timeline.makespan), each.timeline.format_time),
    bubble=lambda each: _share(each.bubble),
    idle_over_busy=lambda each: _share(each.bubble / (1 - each.bubble or 1)),
    held=lambda each: _held(each.timeline),
    peak_memory=_peak_memory,
    hand_offs=lambda each: Figure(metrics.hand_offs(each.timeline)),
)
PREDICTED_PAIR = Table[Sequence[Prediction]](speedup=lambda pair: _ratio(_speedup(pair)))
MEASURED = Table[Summary](
    tokens_per_second=lambda each: _rate(each.tokens_per_second),
    bubble=lambda each: _share(round(each.bubble or 0.0, 2)),
    peak_memory=lambda each: Figure(max(each.peak_bytes or [0]), byte_size),
    steps=lambda each: Figure(each.steps),
)
MEASURED_PAIR = Table[Sequence[Summary]](gap=_gap)
