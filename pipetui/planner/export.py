"""Saving a plan as a profile, with its schedule in a CSV beside it."""

from dataclasses import replace
from pathlib import Path

from pipetui.costs.workload import Split, Workload
from pipetui.errors import InputError
from pipetui.files import write_text
from pipetui.planner.plan import Plan
from pipetui.planner.targets.target import caution_lines
from pipetui.planner.targets.torch import Torch
from pipetui.planner.targets.torchtitan import csv_lines
from pipetui.schedules.csv_format import write_csv
from pipetui.settings.kinds import is_schedule_file
from pipetui.settings.model import FIELDS, MODEL, SHAPE, TYPED, Settings
from pipetui.settings.plan_options import WHOLE
from pipetui.settings.profiles import Profile
from pipetui.settings.saving import save_profile
from pipetui.text import printable


def settings_for(plan: Plan, workload: Workload | None = None) -> Settings:
    """The request's settings with the plan's shape, split and costs. Measured costs become ms."""
    workload = workload or plan.workload
    settings = plan.request.settings
    if not workload.is_estimate:
        emulate = 1.0 if settings.emulate and workload.in_seconds else settings.emulate
        settings = replace(settings.with_costs(workload), emulate=emulate)
    v, split = plan.schedule.virtual_stages, _model_split(plan)
    return replace(settings, virtual_stages=v, group_size=plan.group_size, split=split)


def _model_split(plan: Plan) -> Split | None:
    """The split as a setting, which it can be only if it counts the model's units."""
    settings, split = plan.request.settings, plan.split
    if not split and plan.request.workload.stages:
        split = settings.split  # each stage's costs are of the stages as they were cut
    fits = split and (len(split), sum(split)) == (plan.schedule.stages, settings.units)
    return split if fits else None


def order_path(profile_path: Path) -> Path:
    if is_schedule_file(profile_path.name) or not profile_path.name:
        raise InputError(f"A plan is saved as a profile: end {profile_path} with .toml.")
    if printable(profile_path.name) != profile_path.name:
        raise InputError(
            f"Cannot save as {profile_path}: the profile names its schedule file, so the name "
            "must be UTF-8 text with no control codes."
        )
    return profile_path.with_name(f"{profile_path.stem}.order.csv")


def save_plan(plan: Plan, source: Profile, path: Path) -> Path:
    """A profile on top of `source`, with its schedule in a CSV beside it, which is returned."""
    csv, options = order_path(path), plan.request.options
    # [costs] now lists each stage's, which takes the place of layer costs and of a timeline.
    is_measured = options.costs_from == MODEL or plan.workload.is_estimate
    settings = replace(settings_for(plan), schedule=str(csv.absolute()), group_size=None)
    settings = replace(settings, costs_from=MODEL if is_measured else TYPED)
    for name in SHAPE:  # a file may go past the limits of these, and then gives them alone
        try:
            FIELDS[name].parse(getattr(settings, name))
        except InputError:
            settings = settings.updated({name: None})
    held = tuple(map(float, plan.workload.held))
    options = replace(
        options,
        costs_from=MODEL if is_measured else None,
        layer_costs=None,
        stage_layers=None,
        backwards=WHOLE if plan.request.why_whole else options.backwards,
        layer_memory=held if len(set(held)) > 1 and not is_measured else None,
        memory=None if plan.request.counts_bytes and not is_measured else options.memory,
        split=options.split if settings.split else plan.split,
    )
    had_csv = csv.exists()
    write_text(csv, write_csv(plan.schedule))
    try:
        save_profile(replace(source, settings=settings, plan=options), path)
    except InputError:
        if not had_csv:
            csv.unlink(missing_ok=True)
        raise
    return csv


def usage(plan: Plan, csv: Path) -> str:
    """The lines that run the CSV in the plan's framework, or else in each."""
    if export := plan.export(csv):
        return export.text
    if plan.schedule.is_two_way:
        return "\n".join(caution_lines(plan))
    parts = Torch().export(plan, csv).lines, csv_lines(plan, csv)
    return "\n\n".join("\n".join(lines) for lines in parts if lines)
