"""torch.distributed.pipelining, which runs any order."""

import textwrap
from pathlib import Path

from pipetui.base.text import counted
from pipetui.estimates.setup import Setup
from pipetui.estimates.words import degree_words, saving_words
from pipetui.frameworks.framework import Export, Framework, PlannedPipeline, caution_lines, comment
from pipetui.schedules.catalog import torch_class_for
from pipetui.schedules.placement import LOOPED, STRAIGHT, V_SHAPED, shape_of
from pipetui.settings.model import TORCH
from pipetui.settings.values import to_text

UNWRITTEN = Path("plan.csv")
WRITE_IT = f"# This order runs from a file: export the plan as {UNWRITTEN}."
_TAKE_ONE_STAGE = ("ScheduleGPipe", "Schedule1F1B")


class Torch(Framework):
    name, title, suffix = TORCH, "torch", ".py"

    def why_not_setup(self, setup: Setup) -> str:
        if setup.settings.overlap_expert_parallel:
            return f"{self.title} runs a pair's actions in turn: use overlap_expert_parallel off."
        return ""

    def export(self, plan: PlannedPipeline, csv: Path | None) -> Export:
        schedule = plan.schedule
        processes, stages, microbatches = schedule.processes, schedule.stages, schedule.microbatches
        indexes = {
            STRAIGHT: "[rank]",
            LOOPED: f"range(rank, {stages}, {processes})",
            V_SHAPED: f"[rank, {stages - 1} - rank]",
        }.get(shape_of(schedule.placement), f"{schedule.stages_on}[rank]")
        own = None if csv and not plan.source.options.for_ else torch_class_for(schedule)
        name = own or "_PipelineScheduleRuntime"
        given = "stages[0]" if own in _TAKE_ONE_STAGE else "stages"
        lines = [f"# In torch, on {counted(processes, 'rank')}. parts[i] is stage i of your model."]
        if plan.job_layers:
            lines.append(f"# The stages hold {to_text(plan.job_layers)} of its layers.")
        elif plan.split:
            lines.append(f"# The stages hold {to_text(plan.split)} of its units.")
        if plan.source.setup:
            own_job = degree_words(settings := plan.source.settings), *saving_words(settings)
            words = (
                f"Set up the rest as it was estimated: {plan.source.subject}, {', '.join(own_job)}."
            )
            lines += map(comment, textwrap.wrap(words, 74))
        lines += caution_lines(plan)
        if not (own or csv):
            lines.append(WRITE_IT)
        lines += [
            "from torch.distributed.pipelining import PipelineStage",
            f"from torch.distributed.pipelining.schedules import {name}",
            f"stages = [PipelineStage(parts[i], i, {stages}, device) for i in {indexes}]",
            f"schedule = {name}({given}, {microbatches}, loss_fn=loss_fn)",
        ]
        if not own:
            lines.append(f"schedule._load_csv({str(csv or UNWRITTEN)!r})")
        return Export(lines, {"lines": lines})
