"""What every version of torchtitan runs, and what their settings have in common."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pipetui.costs.formats import BF16
from pipetui.costs.transformer import FULL, SELECTIVE
from pipetui.estimates.setup import Setup
from pipetui.frameworks.framework import PlannedPipeline, caution_lines
from pipetui.frameworks.layers import StageLayers
from pipetui.frameworks.torch import UNWRITTEN, WRITE_IT, Torch
from pipetui.schedules.catalog import torch_class_for
from pipetui.schedules.placement import LOOPED, STRAIGHT, V_SHAPED, shape_of
from pipetui.schedules.registry import ScheduleType, Shape
from pipetui.schedules.schedule import Schedule
from pipetui.sources.source import CostSource

# With a CSV, torchtitan still places its stages as the schedule that it is told of would.
PLACERS = {STRAIGHT: "1F1B", LOOPED: "Interleaved1F1B", V_SHAPED: "ZBVZeroBubble"}
_LACKED = ("recompute_modules", "recompute_layers", "offload_optimizer", "offload_layers")


class Torchtitan(Torch):
    """Only what it has by name is searched, as its settings are then all that it needs."""

    title = "torchtitan"
    cuts_layers = runs_any_order = False

    def as_run(self, source: CostSource) -> tuple[CostSource, list[str]]:
        source, notes = super().as_run(source)
        if source.settings.has_model_or_gpu and source.settings.shard_optimizer:
            source = source.with_settings(replace(source.settings, shard_weights=True))
        if not source.settings.mtp_units:
            return source, notes
        note = "torchtitan has no multi-token prediction in a pipeline, so that is left out."
        return source.with_settings(replace(source.settings, mtp_layers=0)), [*notes, note]

    def why_not_setup(self, setup: Setup) -> str:
        return super().why_not_setup(setup) or next(self._objections(setup), "")

    def _objections(self, setup: Setup) -> Iterator[str]:
        settings, degrees, model = setup.settings, setup.degrees, setup.architecture
        if model.is_tied and degrees.pipeline > 1:
            yield "torchtitan cannot pipeline a model with tied embeddings: use P = 1."
        if not settings.flash_attention:
            yield "torchtitan keeps no scores: use flash_attention on."
        for name in _LACKED:
            if getattr(settings, name):
                yield f"torchtitan has nothing like {name}: leave it out."
        if model.routed_experts:
            is_spread = degrees.expert > 1
            if is_spread and degrees.expert % degrees.tensor:
                yield "torchtitan needs expert_parallel to be 1, or a multiple of tensor_parallel."
            if degrees.expert_tensor != (1 if is_spread else degrees.tensor):
                yield "torchtitan has no setting for expert_tensor_parallel: leave it out."
        shards = setup.shards.dense
        if shards % degrees.context:
            yield "torchtitan needs shard_group to be a multiple of context_parallel."
        if shards * degrees.tensor % degrees.expert:
            yield "torchtitan spreads experts only over replicas that shard their weights."

    def why_not_built_in(
        self, built_in: ScheduleType, shape: Shape, source: CostSource, is_pinned: bool
    ) -> str:
        if not (is_pinned or built_in.runs_as_class(shape)):
            return "would need a CSV in torchtitan: pin it for that"
        return self.why_not_split(source) if built_in.splits_backwards else ""

    def why_not_file(self, schedule: Schedule, source: CostSource) -> str:
        placement = schedule.placement
        if shape_of(placement) not in PLACERS or (
            shape_of(placement) == V_SHAPED and schedule.virtual_stages != 2
        ):
            return "has a placement that torchtitan does not"
        return self.why_not_split(source) if schedule.splits_backwards else ""

    def why_not_split(self, source: CostSource) -> str:
        settings, setup = source.settings, source.setup
        if settings.recompute == FULL or (setup and settings.recompute == SELECTIVE):
            return "splits backwards, which torch's checkpointing makes slow"
        if setup and setup.overlaps_tensor_parallel:
            return "splits backwards, which the compiling that overlaps TP forbids"
        if setup and settings.data_parallel > 1 and not settings.shard_optimizer:
            return "splits backwards, which is unsafe on unsharded replicas"
        return ""


def schedule_and_file(plan: PlannedPipeline, csv: Path | None) -> tuple[str, str]:
    """The schedule's name in torchtitan, and the CSV that it runs from, if any."""
    schedule = plan.schedule
    if own := torch_class_for(schedule):
        return own.removeprefix("Schedule"), ""
    file = csv or (schedule.name if plan.is_from_file else UNWRITTEN)
    return PLACERS[shape_of(schedule.placement)], str(file)


def has_batch(plan: PlannedPipeline) -> bool:
    """What a timeline or typed costs do not show of a job stays as the job has it."""
    source, settings = plan.source, plan.source.settings
    is_given = bool(settings.microbatch_size or settings.batch_size)
    return plan.is_of_model or (is_given and not source.job)


def comments_on(plan: PlannedPipeline, csv: Path | None) -> list[str]:
    """What the user must see to, whatever the version."""
    schedule, lines = plan.schedule, []
    if schedule.processes > 1 and not (torch_class_for(schedule) or csv or plan.is_from_file):
        lines.append(WRITE_IT)
    lines += caution_lines(plan)
    if not (has_batch(plan) and plan.stages):
        shape = f"{schedule.stages} stages and {schedule.microbatches} microbatches"
        lines.append(f"# Keep the job's other settings. They must give {shape}.")
    return lines


def describe_model(plan: PlannedPipeline) -> str:
    """As in "a model with 80 layers that trains in bf16"."""
    words = f"a model with {plan.stages[-1].layers.stop} layers"
    setup = plan.source.setup
    return f"{words} that trains in {setup.settings.precision if setup else BF16}"


def degrees_by_name(setup: Setup) -> dict[str, int]:
    """Those of 1 too, as its configs have choices of their own. CP shards the weights as well."""
    degrees, shards = setup.degrees, setup.shards.dense
    own = {
        "data_parallel_shard": shards // degrees.context,
        "data_parallel_replicate": degrees.context * degrees.data // shards,
        "tensor_parallel": degrees.tensor,
        "context_parallel": degrees.context,
        "expert_parallel": degrees.expert,
    }
    return {f"{name}_degree": degree for name, degree in own.items()}


def module_names(stage: StageLayers) -> list[str]:
    names = [f"layers.{layer}" for layer in stage.layers]
    if stage.has_embedding:
        names.insert(0, "tok_embeddings")
    if stage.has_head:
        names += ["norm", "lm_head"]
    return names
