"""A plan as settings, and the lines that load its CSV."""

from dataclasses import replace
from pathlib import Path

from pipetui.costs.stages import Split, StageCosts
from pipetui.frameworks.framework import caution_lines
from pipetui.frameworks.torch import Torch
from pipetui.frameworks.torchtitan.flags import csv_lines
from pipetui.jobs.shape import can_hide_experts
from pipetui.planner.plan import Plan
from pipetui.planner.request import PlanRequest
from pipetui.schedules import catalog
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import Settings
from pipetui.sources.cost_settings import with_typed_costs


def settings_for(plan: Plan, costs: StageCosts | None = None) -> Settings:
    """The request's settings with the plan's shape, split and costs. Measured costs become ms."""
    costs = costs or plan.costs
    settings = plan.reordered(with_order(plan.request, plan.schedule, _model_split(plan)))
    if not plan.request.source.can_train:
        return settings
    emulate = 1.0 if settings.emulate and costs.in_seconds else settings.emulate
    return replace(with_typed_costs(settings, costs), emulate=emulate)


def with_order(request: PlanRequest, schedule: Schedule, split: Split | None) -> Settings:
    """The settings under a schedule. A pinned layout stays, as it may have empty stages."""
    settings, layout = request.settings, request.options.layout
    return replace(
        settings,
        virtual_stages=schedule.virtual_stages,
        group_size=catalog.shape_of_schedule(schedule).group_size,
        split=None if layout else split,
        layout=layout,
        overlap_expert_parallel=settings.overlap_expert_parallel and can_hide_experts(schedule),
    )


def _model_split(plan: Plan) -> Split | None:
    """The split as a setting, which it can be only if it counts the model's units."""
    settings, split = plan.request.settings, plan.split
    if not split and plan.request.costs.stages:
        split = settings.split  # each stage's costs are of the stages as they were cut
    fits = split and (len(split), sum(split)) == (plan.schedule.stages, settings.units)
    return split if fits else None


def usage(plan: Plan, csv: Path) -> str:
    """The lines that run the CSV in the plan's framework, or else in each."""
    if export := plan.export(csv):
        return export.text
    if plan.schedule.is_two_way:
        return "\n".join(caution_lines(plan.for_framework))
    parts = Torch().export(plan.for_framework, csv).lines, csv_lines(plan.for_framework, csv)
    return "\n\n".join("\n".join(lines) for lines in parts if lines)
