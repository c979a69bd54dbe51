"""Megatron-LM, which runs 1F1B and its interleaved form on whole layers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pipetui.base.text import counted
from pipetui.costs.models.tensors import Module
from pipetui.costs.transformer import FULL, NONE
from pipetui.estimates.setup import Setup
from pipetui.frameworks.framework import (
    Export,
    Flag,
    Framework,
    PlannedPipeline,
    caution_lines,
    shell_array,
    words_of,
)
from pipetui.frameworks.layers import StageLayers
from pipetui.frameworks.megatron.flag_table import (
    CONTEXT,
    EXPERT,
    OVERLAP_EXPERTS,
    TENSOR,
    environment_for,
    group_flags,
    needs_precision_aware_optimizer,
    printed_groups,
    recompute_flags,
    shard_groups,
    split_flags,
)
from pipetui.frameworks.megatron.layout import layout_of
from pipetui.frameworks.megatron.model_flags import has_model_flags, model_flags
from pipetui.jobs.shape import can_hide_experts
from pipetui.schedules.catalog import shape_of_schedule
from pipetui.schedules.registry import ScheduleType, Shape
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import MEGATRON, Settings
from pipetui.simulator.measured_job import MeasuredJob
from pipetui.sources.source import CostSource

NOT_ITS_OWN = "is not one of Megatron's"


class Megatron(Framework):
    name, title, suffix = MEGATRON, "Megatron", ".sh"
    cuts_layers = runs_any_order = runs_without_layers = splits_backwards = False

    def prepare(self, source: CostSource) -> tuple[CostSource, list[str]]:
        if model := source.architecture:
            model_flags(model, source.settings)  # refuses an unknown model before any search
        return super().prepare(source)

    def why_not_setup(self, setup: Setup) -> str:
        return next(_objections(setup), "")

    def why_not_built_in(
        self, built_in: ScheduleType, shape: Shape, source: CostSource, is_pinned: bool
    ) -> str:
        if not built_in.has_groups:
            return "" if built_in.name == "1f1b" else NOT_ITS_OWN
        if built_in.has_pairs:
            settings, setup = source.settings, source.setup
            if not (setup or is_pinned):
                return "needs experts in Megatron: pin it if the model has them"
            if (setup and setup.degrees.expert == 1) or _recomputes_experts(settings):
                return "needs EP ≥ 2, and no recompute of whole layers or of moe, in Megatron"
            if settings.mtp_units > 1:
                return "takes at most one MTP layer in Megatron"
            if setup and not (setup.overlaps_expert_parallel or settings.overlapped):
                return "needs overlap_expert_parallel on"
        can_loop = shape.virtual_stages > 1 and 1 < shape.processes <= shape.microbatches
        return "" if can_loop else "needs v ≥ 2 and 2 ≤ P ≤ M in Megatron"

    def why_not_file(self, schedule: Schedule, source: CostSource) -> str:
        return NOT_ITS_OWN

    def export(self, plan: PlannedPipeline, csv: Path | None) -> Export:
        schedule, stages = plan.schedule, plan.stages
        settings, setup = plan.source.settings, plan.source.setup
        layout, environment = layout_of(stages) if stages else None, {}
        hides = settings.overlap_expert_parallel and can_hide_experts(schedule)
        shape = shape_of_schedule(schedule)._asdict()
        settings = replace(
            settings, **shape, layout=layout, overlap_expert_parallel=schedule.has_pairs or hides
        )
        model = [*_layer_flags(stages)]
        if setup:
            where = f"on {counted(setup.degrees.gpus, 'GPU')}"
            model += model_flags(setup.architecture, settings)
            groups = printed_groups(replace(setup, settings=settings))
            environment = environment_for(setup)
        else:
            where = f"with {counted(schedule.microbatches, 'microbatch')} a step"
            pairing: list[Flag] = [(OVERLAP_EXPERTS,)] if settings.overlap_expert_parallel else []
            groups = [[*split_flags(settings), *group_flags(settings), *pairing]]
            job = plan.source.job
            groups.append([*(_degree_flags(job) if job else recompute_flags(settings))])
        groups.append(model)
        own = "data, tokenizer and optimizer" if setup else "model, batch, data and optimizer"
        if setup and not has_model_flags(settings):
            own = f"model, {own}: pipetui has no flags for this family"
        lines = [
            f'# Megatron-LM, {where}: pretrain_gpt.py "${{MEGATRON_ARGS[@]}}" …',
            f"# Add your own {own}.",
        ]
        if not stages:
            lines.append(f"# Its layers must divide into {schedule.stages} equal stages.")
        lines += caution_lines(plan)
        lines += [f"export {name}={value}" for name, value in environment.items()]
        lines += shell_array("MEGATRON_ARGS", groups)
        flags = words_of([flag for group in groups for flag in group])
        return Export(lines, {"layout": layout, "flags": flags, "env": environment})


def _recomputes_experts(settings: Settings) -> bool:
    return settings.recompute == FULL or Module.EXPERTS in (settings.recompute_modules or ())


def _objections(setup: Setup) -> Iterator[str]:
    """Its checks of its arguments, and of its transformer's config."""
    settings, degrees = setup.settings, setup.degrees
    if setup.architecture.routed_experts and degrees.tensor > 1 and not settings.sequence_parallel:
        yield "With experts and tensor parallelism, Megatron needs sequence_parallel on."
    if settings.offload_layers and (degrees.pipeline > 1 or settings.recompute != NONE):
        yield "Megatron takes offload_layers only with P = 1 and no recompute."
    if settings.offload_layers >= settings.layers:
        yield f"Megatron needs offload_layers to be below the {settings.layers} layers."
    if needs_precision_aware_optimizer(settings) and not setup.sharding.optimizer_state:
        yield "To offload its optimizer or keep bf16 moments, Megatron needs shard_optimizer on."
    if settings.offload_optimizer and settings.shard_weights:
        yield "Megatron takes offload_optimizer only without shard_weights."
    if settings.overlap_expert_parallel and _recomputes_experts(settings):
        yield "Megatron takes overlap_expert_parallel with no recompute of whole layers or of moe."
    if settings.overlap_expert_parallel and settings.mtp_units > 1:
        yield "Megatron takes overlap_expert_parallel with at most one MTP layer."
    if setup.architecture.routed_experts and setup.copies.experts % shard_groups(setup):
        yield "Megatron needs each shard_group to hold whole copies of the experts."


def _degree_flags(job: MeasuredJob) -> list[Flag]:
    """Those that a recorded job had, as its costs hold only for them."""
    if not (degrees := job.degrees):
        return []
    sizes = {TENSOR: degrees.tensor, CONTEXT: degrees.context, EXPERT: degrees.expert}
    return [(flag, size) for flag, size in sizes.items() if size > 1]


def _layer_flags(stages: Sequence[StageLayers]) -> Iterator[Flag]:
    if stages:
        yield "--num-layers", stages[-1].layers.stop
    if mtp_layers := sum(stage.mtp_layers for stage in stages):
        yield "--mtp-num-layers", mtp_layers
