"""Choosing the source of costs. No other code asks which kind it has."""

from dataclasses import replace
from importlib import import_module
from inspect import getmembers, isclass

from pipetui.settings.model import COST_SOURCES, MODEL, TIMELINE, TYPED, Settings
from pipetui.settings.plan_options import PlanOptions
from pipetui.settings.profiles import Profile
from pipetui.simulator.measured_job import MeasuredJob
from pipetui.sources.gpu import GpuSource
from pipetui.sources.measured import MeasuredSource
from pipetui.sources.source import CostSource


def choose_source(
    settings: Settings, options: PlanOptions | None = None, job: MeasuredJob | None = None
) -> CostSource:
    """The source that the settings ask for. A plan's options may ask for another."""
    options = options or PlanOptions()
    if options.costs_from == TIMELINE:
        if job and not options.stage_layers:
            options = replace(options, stage_layers=job.stage_layers)
        return MeasuredSource(settings.without_model_or_gpu(), options, job)
    if settings.has_model_or_gpu:
        return GpuSource(settings, options_for_source(options, MODEL))
    return source_named(options.costs_from or settings.costs_from)(settings, options)


def predicting_sources() -> list[type[CostSource]]:
    """Every kind that settings alone can choose."""
    return [*map(source_named, COST_SOURCES), GpuSource]


def source_named(name: str) -> type[CostSource]:
    """The one source that the name's module defines."""
    module = import_module(f"pipetui.sources.{COST_SOURCES[name]}")
    (source,) = (
        each
        for _, each in getmembers(module, isclass)
        if issubclass(each, CostSource) and each.__module__ == module.__name__
    )
    return source


def source_name_of(profile: Profile) -> str:
    """The value of `costs_from` for a plan, for which [plan] may choose by itself."""
    return profile.plan.costs_from or profile.settings.costs_from


def options_for_source(options: PlanOptions, name: str) -> PlanOptions:
    """Layer costs are typed costs, so choosing another source sets them aside."""
    if name != TYPED:
        options = replace(options, layer_costs=None, layer_memory=None)
    return replace(options, costs_from=name)
