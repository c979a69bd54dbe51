"""Running a plan's CSV with torch.distributed.pipelining."""

from pathlib import Path

from pipetui.planner.plan import Plan
from pipetui.schedules.placement import LOOPED, STRAIGHT, V_SHAPED, shape_of
from pipetui.settings.kinds import to_text


def torch_lines(plan: Plan, csv: Path) -> list[str]:
    schedule = plan.schedule
    processes, stages, microbatches = schedule.processes, schedule.stages, schedule.microbatches
    indexes = {
        STRAIGHT: "[rank]",
        LOOPED: f"range(rank, {stages}, {processes})",
        V_SHAPED: f"[rank, {stages - 1} - rank]",
    }.get(shape_of(schedule.placement), f"{schedule.stages_on}[rank]")
    return [
        f"# In torch, on {processes} ranks. parts[i] is stage i of your model.",
        *([f"# The stages hold {to_text(plan.split)} of its units."] if plan.split else []),
        "from torch.distributed.pipelining import PipelineStage",
        "from torch.distributed.pipelining.schedules import _PipelineScheduleRuntime",
        f"stages = [PipelineStage(parts[i], i, {stages}, device) for i in {indexes}]",
        f"schedule = _PipelineScheduleRuntime(stages, {microbatches}, loss_fn=loss_fn)",
        f"schedule._load_csv({str(csv)!r})",
    ]
