"""Taking a plan away: as a profile, or as a CSV with the lines that load it."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipetui.errors import InputError
from pipetui.files import write_text
from pipetui.planner.orders.problem import LOOPED, STRAIGHT, V_SHAPED, shape_of
from pipetui.planner.plan import Plan
from pipetui.planner.workload import COST_NAMES, Split
from pipetui.schedules.csv_format import write_csv
from pipetui.settings.costs import Costs
from pipetui.settings.kinds import is_schedule_file, to_text
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import MODEL, TYPED
from pipetui.settings.profiles import Profile
from pipetui.settings.saving import save_profile

# With a CSV, torchtitan still places its stages as the schedule that it is told of would.
_TITAN_SCHEDULES = {STRAIGHT: "1F1B", LOOPED: "Interleaved1F1B", V_SHAPED: "ZBVZeroBubble"}


def settings_for(plan: Plan, costs: Costs | None = None) -> Settings:
    """The request's settings with the plan's shape, split and costs. Measured costs become ms."""
    costs = costs or plan.costs

    def typed(cost: Any) -> Any:
        if isinstance(cost, tuple):
            return tuple(map(typed, cost))
        return round(cost * 1e3, 3) if cost and costs.in_seconds else cost

    emulate = plan.request.settings.emulate
    return replace(
        plan.request.settings,
        emulate=1.0 if emulate and costs.in_seconds else emulate,
        virtual_stages=plan.virtual_stages,
        split=_model_split(plan),
        **{name: typed(getattr(costs, name)) for name in (*COST_NAMES, "latency", "overhead")},
    )


def _model_split(plan: Plan) -> Split | None:
    """The split as a setting, which it can be only if it counts the built-in model's units."""
    settings, split = plan.request.settings, plan.split
    if not split and plan.request.workload.stages:
        split = settings.split  # each stage's costs are of the stages as they were cut
    fits = split and (len(split), sum(split)) == (len(plan.placement), settings.units)
    return split if fits else None


def order_path(profile_path: Path) -> Path:
    if is_schedule_file(profile_path.name) or not profile_path.name:
        raise InputError(f"A plan is saved as a profile: end {profile_path} with .toml.")
    return profile_path.with_name(f"{profile_path.stem}.order.csv")


def save_plan(plan: Plan, source: Profile, path: Path) -> Path:
    """A profile on top of `source`, with its schedule in a CSV beside it, which is returned."""
    csv, options = order_path(path), plan.request.options
    settings = replace(settings_for(plan), schedule=str(csv.absolute()))
    # [costs] now lists each stage's, which takes the place of layer costs and of a timeline.
    is_measured = options.costs_from == MODEL
    options = replace(
        options,
        costs_from=MODEL if is_measured else TYPED,
        layer_costs=None,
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
    """The lines that run the CSV in torch and in torchtitan."""
    processes, stages = plan.request.processes, len(plan.placement)
    microbatches = plan.request.microbatches
    held = [[s for s in range(stages) if plan.placement[s] == rank] for rank in range(processes)]
    shape = shape_of(plan.placement)
    indexes = {
        STRAIGHT: "[rank]",
        LOOPED: f"range(rank, {stages}, {processes})",
        V_SHAPED: f"[rank, {stages - 1} - rank]",
    }.get(shape, f"{held}[rank]")
    cut = [f"# The stages hold {to_text(plan.split)} of its units."] if plan.split else []
    lines = [
        f"# In torch, on {processes} ranks. parts[i] is stage i of your model.",
        *cut,
        "from torch.distributed.pipelining import PipelineStage",
        "from torch.distributed.pipelining.schedules import _PipelineScheduleRuntime",
        f"stages = [PipelineStage(parts[i], i, {stages}, device) for i in {indexes}]",
        f"schedule = _PipelineScheduleRuntime(stages, {microbatches}, loss_fn=loss_fn)",
        f"schedule._load_csv({str(csv)!r})",
    ]
    if shape in _TITAN_SCHEDULES:
        flag = "#   --parallelism.pipeline_parallel"
        lines += [
            "",
            f"# In torchtitan, with {microbatches} microbatches a step:",
            f"{flag}_degree {processes}",
            f"{flag}_schedule {_TITAN_SCHEDULES[shape]}",
            f"{flag}_schedule_csv {shlex.quote(str(csv))}",
        ]
        if plan.split or plan.virtual_stages > 2:
            lines.append(f"# List the {stages} stages' modules in module_fqns_per_model_part.")
    return "\n".join(lines)
