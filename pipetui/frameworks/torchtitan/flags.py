"""torchtitan 0.3, which is configured by flags."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from pipetui.costs.formats import BF16, FP8, MXFP8
from pipetui.estimates.setup import Setup
from pipetui.frameworks.framework import (
    Export,
    Flag,
    PlannedPipeline,
    comment,
    shell_array,
    words_of,
)
from pipetui.frameworks.torchtitan.framework import (
    PLACERS,
    Torchtitan,
    comments_on,
    degrees_by_name,
    describe_model,
    has_batch,
    module_names,
    schedule_and_file,
)
from pipetui.schedules.placement import shape_of
from pipetui.settings.model import TORCHTITAN, Settings
from pipetui.sources.source import CostSource

# No flag sets the precision, so each config is for one.
_CONFIGS = {
    ("llama-3.1-8b", BF16): ("llama3", "llama3_8b"),
    ("llama-3.1-8b", MXFP8): ("llama3", "llama3_8b_mxfp8"),
    ("llama-3.1-70b", BF16): ("llama3", "llama3_70b"),
    ("llama-3.1-405b", FP8): ("llama3", "llama3_405b"),
    ("deepseek-v3", BF16): ("deepseek_v3", "deepseek_v3_671b"),
}
_PIPELINE = "--parallelism.pipeline_parallel"
_UNCHUNK_THE_LOSS = [
    "# In your config, set config.loss = config.loss.loss_fn. With split backwards,",
    "# the chunked loss leaves the last norm untrained.",
]


class TorchtitanFlags(Torchtitan):
    name, suffix = TORCHTITAN, ".sh"

    def _objections(self, setup: Setup) -> Iterator[str]:
        yield from super()._objections(setup)
        if setup.settings.gradient_precision == BF16:
            yield "torchtitan 0.3 reduces gradients only in fp32: use that, or torchtitan-0.4."

    def export(self, plan: PlannedPipeline, csv: Path | None) -> Export:
        source, settings = plan.source, plan.source.settings
        comments = [
            '# torchtitan 0.3: put "${TORCHTITAN_ARGS[@]}" last on its command line.',
            "# Version 0.4 has no such flags: plan with --for torchtitan-0.4 for its recipe.",
            *comments_on(plan, csv),
        ]
        if plan.schedule.splits_backwards:
            comments += _UNCHUNK_THE_LOSS
        model = _model_flags(settings)
        if plan.stages and not (model or source.job):
            comments.append(f"# Give it the --module and --config of {describe_model(plan)}.")
        batch = _batch_flags(source) if has_batch(plan) else []
        degrees = _degree_flags(source.setup) if source.setup else []
        groups = [model, batch, degrees, [*_pipeline_flags(plan, csv)]]
        if plan.stages and plan.schedule.processes > 1:
            names = (",".join(module_names(stage)) for stage in plan.stages)
            groups.append([("--parallelism.module_fqns_per_model_part", *names)])
        if not source.job:
            batch += _graph_flags(settings)
            groups.append([(f"activation-checkpoint:{settings.recompute}",)])
        flags = words_of([flag for group in groups for flag in group])
        return Export([*comments, *shell_array("TORCHTITAN_ARGS", groups)], {"flags": flags})


def csv_lines(plan: PlannedPipeline, csv: Path) -> list[str]:
    """The least that loads any plan's CSV, or nothing if torchtitan lacks its placement."""
    schedule = plan.schedule
    if (name := PLACERS.get(shape_of(schedule.placement))) is None:
        return []
    lines = [
        f"# In torchtitan, with {schedule.microbatches} microbatches a step:",
        f"#   {_PIPELINE}_degree {schedule.processes}",
        f"#   {_PIPELINE}_schedule {name}",
        comment(f"  {_PIPELINE}_schedule_csv {shlex.quote(str(csv))}"),
    ]
    if plan.split or schedule.virtual_stages > 2:
        lines.append(f"# List the {schedule.stages} stages' modules in module_fqns_per_model_part.")
    return lines


def _pipeline_flags(plan: PlannedPipeline, csv: Path | None) -> Iterator[Flag]:
    yield f"{_PIPELINE}_degree", plan.schedule.processes
    if plan.schedule.processes == 1:
        return
    name, file = schedule_and_file(plan, csv)
    yield f"{_PIPELINE}_schedule", name
    if has_batch(plan):
        yield f"{_PIPELINE}_microbatch_size", plan.source.settings.sequences_per_microbatch
    if file:
        yield f"{_PIPELINE}_schedule_csv", file


def _model_flags(settings: Settings) -> list[Flag]:
    known = _CONFIGS.get((settings.model or "", settings.precision))
    if known and settings.has_published_size:
        return [("--module", known[0]), ("--config", known[1])]
    return []


def _batch_flags(source: CostSource) -> list[Flag]:
    """Without a pipeline, its microbatches are steps of gradient accumulation."""
    settings = source.settings
    size, is_pipelined = settings.sequences_per_microbatch, settings.processes > 1
    local = size * (settings.microbatches if is_pipelined else 1)
    flags: list[Flag] = [("--training.local_batch_size", local)]
    if source.setup:
        flags += [
            ("--training.global_batch_size", settings.global_batch_size),
            ("--training.seq_len", settings.sequence_length),
        ]
    if source.setup and settings.optimizer_precision == BF16:
        flags.append(("--optimizer.implementation", "fused_opt_states_bf16"))
    return flags


def _graph_flags(settings: Settings) -> list[Flag]:
    """It refuses CUDA graphs with a pipeline, and with its usual dispatch to experts."""
    if settings.processes > 1 or settings.expert_parallel > 1:
        return [("--training.disable_cuda_graphs",)]
    return []


def _degree_flags(setup: Setup) -> list[Flag]:
    """What is off too, as its configs have choices of their own."""
    settings = setup.settings
    flags: list[Flag] = [(f"--parallelism.{name}", n) for name, n in degrees_by_name(setup).items()]
    if not settings.sequence_parallel:
        flags.append(("--parallelism.no_enable_sequence_parallel",))
    if not setup.overlaps_tensor_parallel:
        return [*flags, ("--compile.no_enable",), ("--compile.no_enable_async_tensor_parallel",)]
    flags += [("--compile.enable",), ("--compile.components", "model,loss")]
    return [*flags, ("--compile.enable_async_tensor_parallel",)]
