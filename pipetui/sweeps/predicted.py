"""A grid of settings with a prediction for each, which takes no run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pipetui.base.errors import InputError
from pipetui.history.entries import differing_settings
from pipetui.jobs.prediction import Prediction, predict, predict_job, predicted_speedup
from pipetui.jobs.shape import schedule_of, with_implied_schedule
from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile
from pipetui.sweeps.grid import (
    Grid,
    LeftOut,
    combination_label,
    combinations,
    idle_axes,
    with_own_stages,
)
from pipetui.timeline import metrics


@dataclass(frozen=True)
class PredictedRow:
    """One point of a grid. In a sweep, it has its `index` there, and a speedup over a baseline."""

    index: int
    settings: Settings
    prediction: Prediction
    speedup: float | None = None
    is_baseline: bool = False

    @property
    def step_time(self) -> float:
        """With the optimizer, where that is timed."""
        return self.prediction.timeline.extent

    def report(self, *, spans: bool = False) -> dict[str, Any]:
        """The answer that `simulate` gives for these settings alone, with their v."""
        own = self.prediction.answer(spans=spans)
        return own | {"virtual_stages": self.prediction.schedule.virtual_stages}


@dataclass(frozen=True, eq=False)
class PredictedGrid:
    """`varying` is what tells the rows apart, besides the schedule and its v."""

    profile: Profile
    rows: Sequence[PredictedRow]
    varying: Sequence[str]
    left_out: Sequence[LeftOut] = ()
    notes: Sequence[str] = ()


def predict_lists(
    profile: Profile, sized: Callable[[Settings], Settings] = lambda settings: settings
) -> PredictedGrid:
    """Every combination of the profile's lists, once `sized`. Raises InputError if none works."""
    rows: dict[Settings, PredictedRow] = {}
    left_out, notes = [], idle_axes(profile)
    for settings in dict.fromkeys(map(with_own_stages, combinations(profile))):
        try:
            schedule, on_file = schedule_of(own := with_implied_schedule(sized(settings)))
            prediction = predict(own, schedule)
            metrics.build_indexes(prediction.timeline)
        except InputError as error:
            left_out.append(LeftOut(combination_label(profile, settings), str(error)))
            continue
        # A file has its own P and M, and so is listed once.
        shaped = prediction.settings
        rows.setdefault(shaped, PredictedRow(len(rows), shaped, prediction))
        notes += [*on_file, *prediction.costs.notes]
    if not rows:
        raise InputError("Nothing in these lists can be simulated. {}: {}".format(*left_out[0]))
    differing = {*differing_settings(list(rows)), *profile.axes}
    varying = [name for name in ("processes", "microbatches") if name in differing]
    stage_counts = {(each.schedule, each.virtual_stages) for each in rows}
    if len(stage_counts) == len(dict(stage_counts)):  # no schedule has two, so v is no axis
        axes = {name: values for name, values in profile.axes.items() if name != "virtual_stages"}
        profile = replace(profile, axes=axes)
    return PredictedGrid(profile, [*rows.values()], varying, left_out, [*dict.fromkeys(notes)])


def predict_sweep(grid: Grid) -> PredictedGrid:
    """What a sweep should find."""
    predictions = {index: predict_job(grid.job(index)) for index in grid.shown}
    rows = []
    for index, prediction in predictions.items():
        metrics.build_indexes(prediction.timeline)
        baseline = grid.configurations[index].baseline
        gain = None if baseline is None else predicted_speedup(prediction, predictions[baseline])
        settings = grid.job(index).settings
        rows.append(PredictedRow(index, settings, prediction, gain, baseline == index))
    return PredictedGrid(grid.profile, rows, grid.varying, grid.left_out)
