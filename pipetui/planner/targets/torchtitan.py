"""Running a plan's CSV with torchtitan."""

import shlex
from pathlib import Path

from pipetui.planner.plan import Plan
from pipetui.schedules.placement import LOOPED, STRAIGHT, V_SHAPED, shape_of

# With a CSV, torchtitan still places its stages as the schedule that it is told of would.
_SCHEDULES = {STRAIGHT: "1F1B", LOOPED: "Interleaved1F1B", V_SHAPED: "ZBVZeroBubble"}
_FLAG = "#   --parallelism.pipeline_parallel"


def torchtitan_lines(plan: Plan, csv: Path) -> list[str]:
    """There are no lines for a placement that torchtitan does not have."""
    schedule = plan.schedule
    if (name := _SCHEDULES.get(shape_of(schedule.placement))) is None:
        return []
    lines = [
        f"# In torchtitan, with {schedule.microbatches} microbatches a step:",
        f"{_FLAG}_degree {schedule.processes}",
        f"{_FLAG}_schedule {name}",
        f"{_FLAG}_schedule_csv {shlex.quote(str(csv))}",
    ]
    if plan.split or schedule.virtual_stages > 2:
        lines.append(f"# List the {schedule.stages} stages' modules in module_fqns_per_model_part.")
    return lines
