"""Megatron-LM, which runs 1F1B and its interleaved form on whole layers."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from pipetui.costs.gpu.architecture import Architecture
from pipetui.costs.gpu.setup import Setup
from pipetui.costs.transformer import FULL, SELECTIVE
from pipetui.planner.targets.layers import StageLayers, stage_layers
from pipetui.planner.targets.target import Export, Flag, Target, shell_array, words_of
from pipetui.schedules.groups import round_size
from pipetui.schedules.registry import ScheduleType, Shape
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import Settings
from pipetui.text import counted

if TYPE_CHECKING:
    from pipetui.planner.plan import Plan

_NOT_ITS_OWN = "is not one of Megatron's"


class Megatron(Target):
    name, title, suffix = "megatron", "Megatron", ".sh"
    cuts_layers = runs_any_order = runs_without_layers = False

    def why_not_setup(self, setup: Setup) -> str:
        if setup.architecture.experts and setup.degrees.tensor > 1 and not setup.sequence_parallel:
            return "With experts and tensor parallelism, Megatron needs sequence_parallel on."
        return ""

    def why_not_built_in(
        self, built_in: ScheduleType, shape: Shape, settings: Settings, is_pinned: bool
    ) -> str:
        if not built_in.has_groups:
            return _NOT_ITS_OWN * (built_in.name != "1f1b")
        if built_in.has_pairs and not (settings.is_estimated or is_pinned):
            return "needs experts in Megatron: pin it if the model has them"
        has_experts = settings.expert_parallel > 1 or not settings.is_estimated
        if built_in.has_pairs and not (has_experts and settings.recompute != FULL):
            return "needs EP ≥ 2 and no full recompute in Megatron"
        can_loop = shape.virtual_stages > 1 and 1 < shape.processes <= shape.microbatches
        return "" if can_loop else "needs v ≥ 2 and 2 ≤ P ≤ M in Megatron"

    def why_not_file(self, schedule: Schedule, settings: Settings) -> str:
        return _NOT_ITS_OWN

    def export(self, plan: "Plan", csv: Path | None) -> Export:
        schedule, stages, estimate = plan.schedule, stage_layers(plan), plan.prediction.estimate
        layout, mtp_layers = layout_of(stages), sum(stage.mtp_layers for stage in stages)
        pipeline: list[Flag] = [
            ("--pipeline-model-parallel-size", schedule.processes),
            ("--pipeline-model-parallel-layout", layout),
        ]
        if schedule.virtual_stages > 1:
            group = plan.group_size or round_size(schedule.processes, schedule.microbatches)
            pipeline.append(("--microbatch-group-size-per-virtual-pipeline-stage", group))
        if schedule.name == "interleaved-overlap":
            pipeline.append(("--overlap-moe-expert-parallel-comm",))
        model: list[Flag] = [("--num-layers", stages[-1].layers.stop)]
        model += [("--mtp-num-layers", mtp_layers)] * bool(mtp_layers)
        groups = [pipeline, model]
        where = f"with {counted(schedule.microbatches, 'microbatch')} a step"
        if estimate:
            setup, where = estimate.setup, f"on {counted(estimate.setup.degrees.gpus, 'GPU')}"
            batch: list[Flag] = [
                ("--micro-batch-size", setup.sequences),
                ("--global-batch-size", estimate.global_batch_size),
                ("--seq-length", setup.sequence_length),
                ("--bf16",),
            ]
            model += _model_flags(setup.architecture, setup.sequence_length)
            groups = [pipeline, [*_degree_flags(setup)], batch, [*_memory_flags(setup)], model]
            groups.append([*_expert_flags(setup)])
        elif plan.request.settings.recompute == FULL and not plan.request.job:
            groups.append(_FULL_RECOMPUTE)
        lines = [
            f'# Megatron-LM, {where}: pretrain_gpt.py "${{MEGATRON_ARGS[@]}}" …',
            "# Add your own data, tokenizer, optimizer, rotary base, norm epsilon and routing.",
            *shell_array("MEGATRON_ARGS", groups),
        ]
        flags = words_of([flag for group in groups for flag in group])
        return Export(lines, {"layout": layout, "flags": flags})


def layout_of(stages: Sequence[StageLayers]) -> str:
    """As in Et*3|(tt|)*29m|L."""

    def repeated(letter: str, count: int) -> str:
        return f"{letter}*{count}" if count > 2 else letter * count

    *others, last = (
        f"{'E' * embeds}{repeated('t', len(layers))}{repeated('m', mtp)}{'L' * has_head}"
        for embeds, layers, mtp, has_head in stages
    )
    runs = ((stage, len(list(run))) for stage, run in groupby(others))
    return "".join(f"({each}|)*{n}" if n > 2 else f"{each}|" * n for each, n in runs) + last


_FULL_RECOMPUTE: list[Flag] = [
    ("--recompute-granularity", "full"),
    ("--recompute-method", "uniform"),
    ("--recompute-num-layers", 1),
]


def _degree_flags(setup: Setup) -> Iterator[Flag]:
    degrees = setup.degrees
    yield "--tensor-model-parallel-size", degrees.tensor
    if degrees.context > 1:
        yield "--context-parallel-size", degrees.context
    if degrees.tensor > 1 and setup.sequence_parallel:
        yield ("--sequence-parallel",)
    if setup.overlaps_tensor_parallel:
        yield ("--tp-comm-overlap",)


def _memory_flags(setup: Setup) -> Iterator[Flag]:
    if setup.shard_optimizer:
        yield ("--use-distributed-optimizer",)
    if setup.overlap_data_parallel:
        yield ("--overlap-grad-reduce",)
        if setup.shard_optimizer:
            yield ("--overlap-param-gather",)
    if not setup.flash_attention:
        yield "--attention-backend", "unfused"
    if setup.recompute == SELECTIVE:
        yield "--recompute-granularity", "selective"
    elif setup.recompute == FULL:
        yield from _FULL_RECOMPUTE


def _model_flags(model: Architecture, length: int) -> Iterator[Flag]:
    """Megatron's defaults are GPT-2's."""
    yield "--hidden-size", model.width
    yield "--ffn-hidden-size", model.mlp_width
    yield "--num-attention-heads", model.heads
    if latent := model.latent:
        yield ("--multi-latent-attention",)
        if latent.query_rank:
            yield "--q-lora-rank", latent.query_rank
        yield "--kv-lora-rank", latent.key_value_rank
        yield "--qk-head-dim", model.head_dim - latent.rotary_dim
        yield "--qk-pos-emb-head-dim", latent.rotary_dim
        yield "--v-head-dim", latent.value_dim
    if model.value_dim * model.heads != model.width:
        yield "--kv-channels", model.value_dim
    if model.key_value_heads != model.heads:
        yield ("--group-query-attention",)
        yield "--num-query-groups", model.key_value_heads
    if 0 < model.window < length:
        yield "--window-size", f"{model.window - 1},0"  # a config's window counts the token itself
    yield "--max-position-embeddings", model.positions or length
    if not model.positions:
        yield "--position-embedding-type", "rope"
    if "norm" not in model.biases:
        yield "--normalization", "RMSNorm"
    if not model.has_dropout:
        yield from (("--attention-dropout", 0), ("--hidden-dropout", 0))
    switches = {
        "--swiglu": model.is_gated,
        "--qk-layernorm": model.has_head_norms or model.latent is not None,
        "--disable-bias-linear": "mlp" not in model.biases,
        "--add-qkv-bias": "qkv" in model.biases and "mlp" not in model.biases,
        "--untie-embeddings-and-output-weights": not model.is_tied,
    }
    yield from ((flag,) for flag, is_on in switches.items() if is_on)


def _expert_flags(setup: Setup) -> Iterator[Flag]:
    if not (experts := setup.architecture.experts):
        return
    yield "--expert-model-parallel-size", setup.degrees.expert
    yield "--expert-tensor-parallel-size", setup.degrees.expert_tensor
    yield "--num-experts", experts.routed
    yield "--moe-router-topk", experts.per_token
    yield "--moe-ffn-hidden-size", experts.width
    if experts.shared_width:
        yield "--moe-shared-expert-intermediate-size", experts.shared_width
    if experts.dense_layers:
        marks = (int(n not in experts.dense_layers) for n in range(setup.architecture.layers))
        runs = (f"[{mark}]*{len(list(run))}" for mark, run in groupby(marks))
        yield "--moe-layer-freq", f"({'+'.join(runs)})"
    yield ("--moe-grouped-gemm",)
    if setup.degrees.expert > 1:
        yield from (("--moe-token-dispatcher-type", "flex"), ("--moe-enable-deepep",))
        yield "--moe-router-dtype", "fp32"
    else:
        yield "--moe-token-dispatcher-type", "alltoall"
