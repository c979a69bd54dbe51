"""Comparing schedules under one set of settings, and as the built-in model widens."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pipetui.base.errors import InputError
from pipetui.costs.stages import StageCosts
from pipetui.estimates.estimate import Estimate
from pipetui.jobs.comparison import (
    ComparedTimeline,
    Comparison,
    Crossover,
    Curves,
    compare,
    leaders_along,
)
from pipetui.jobs.prediction import Prediction, predict_with
from pipetui.jobs.shape import schedule_of, without_fixed
from pipetui.jobs.split import given_split
from pipetui.schedules import catalog
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import Settings
from pipetui.sources.choose import choose_source
from pipetui.sources.machine import MachineSource, calibration_for
from pipetui.sources.source import CostSource

_MOST_HEADS_PLOTTED = 24


class Widths(NamedTuple):
    """Each schedule's speedup against the model's width, and where the lead changes hands."""

    curves: Curves
    crossovers: list[Crossover]
    notes: list[str]


def shape_of_runs(entries: Sequence[ComparedTimeline]) -> dict[str, int]:
    """The P and M of the last entry that was run, which predictions beside it must share."""
    runs = [entry.timeline for entry in entries if not entry.timeline.is_simulated]
    return {"processes": runs[-1].processes, "microbatches": runs[-1].microbatches} if runs else {}


def schedule_labels(names: Sequence[str]) -> dict[str, str]:
    """By label: each one's title, or its full path where two files share a name."""
    titles = [catalog.title_of(name) for name in names]
    pairs = zip(names, titles, strict=True)
    return {name if titles.count(title) > 1 else title: name for name, title in pairs}


def compare_named(
    names: Sequence[str], settings: Settings, others: Sequence[ComparedTimeline]
) -> Comparison:
    """These schedules or files at the settings' shape. v applies to those that have a choice."""
    named: dict[str, Schedule | InputError] = {}
    for label, name in schedule_labels(names).items():
        try:
            named[label], _ = schedule_of(without_fixed(replace(settings, schedule=name)))
        except InputError as error:
            named[label] = error
    source = choose_source(settings)
    predictions: dict[str, Prediction] = {}

    def costs_for(schedule: Schedule) -> StageCosts:
        predictions[schedule.name] = prediction = _predict_any(source, schedule)
        return prediction.costs

    found = compare(named, costs_for, others)
    estimates = {}
    # From the timelines at hand, as a prediction's own estimate would simulate again.
    for entry, (label, schedule) in zip(found.entries, found.schedules.items(), strict=False):
        if setup := predictions[schedule.name].source.setup:
            estimates[label] = Estimate(setup, schedule, found.costs[label], entry.timeline)
    return replace(found, estimates=estimates)


def _predict_any(source: CostSource, schedule: Schedule) -> Prediction:
    """A split is for one number of stages, so other schedules get an even one."""
    if len(given_split(source.settings) or ()) != schedule.stages:
        source = source.with_settings(replace(source.settings, split=None, layout=None))
    return predict_with(source, schedule)


def against_width(schedules: Mapping[str, Schedule], settings: Settings) -> Widths | None:
    """Each schedule's predicted speedup over GPipe as the model widens. None until calibrated."""
    if not choose_source(settings).can_train:
        return Widths({}, [], ["Width is plotted only for the built-in model on this machine."])
    if (calibration := calibration_for(settings)) is None:
        return None
    source = MachineSource(settings).with_calibration(calibration)
    head = max(1, settings.width // settings.heads)
    gpipe = catalog.build("gpipe", settings.processes, settings.microbatches)

    def step_time(schedule: Schedule, width: float) -> float:
        heads = max(1, round(width / head))
        wider = replace(settings, heads=heads, dim=heads * head)
        return _predict_any(source.with_settings(wider), schedule).timeline.extent

    alike, notes = {}, []
    if source.shared_cores:
        advice = "Lower P to see the schedules themselves."
        notes.append(f"{source.sharing_words}, so that is rough. {advice}")
    for title, schedule in schedules.items():
        try:
            if (schedule.processes, schedule.microbatches) != (gpipe.processes, gpipe.microbatches):
                raise InputError("It has another P or M.")
            step_time(schedule, head)
            alike[title] = schedule
        except InputError as error:
            notes.append(f"{title} is not plotted against width. {error}")
    if not alike:
        return Widths({}, [], notes)
    most = max(_MOST_HEADS_PLOTTED, 2 * settings.heads)
    widths = sorted({head * max(1, round(most ** (step / 12))) for step in range(13)})
    samples, crossovers = leaders_along(
        widths, lambda width: {title: step_time(each, width) for title, each in alike.items()}
    )
    baseline = [step_time(gpipe, width) for width in widths]
    curves = {
        title: [(width, base / time) for (width, time), base in zip(points, baseline, strict=True)]
        for title, points in samples.items()
    }
    # The heads change half way between two widths that a model can have.
    reached = [each._replace(cost=head * math.ceil(each.cost / head - 0.25)) for each in crossovers]
    return Widths(curves, reached, notes)
