"""Flags that no setting stands for, but that must come or go when a job's settings change."""

from collections.abc import Callable

from pipetui.base.command_line import CommandLine
from pipetui.costs.models.tensors import Module
from pipetui.costs.transformer import FULL
from pipetui.frameworks.megatron.flag_table import CONTEXT, DISPATCHER, GLOBAL_BATCH, GROUP
from pipetui.settings.model import Settings

_ONLY_WITH_FSDP = (
    *("--fsdp-double-buffer", "--fsdp-manual-registration", "--outer-dp-sharding-strategy"),
    *("--megatron-fsdp-grad-comm-dtype", "--init-model-with-meta-device"),
)
# The jobs in which Megatron's checks of its arguments allow each flag.
_ALLOWED: dict[str, Callable[[Settings], object]] = {
    "--distribute-saved-activations": lambda job: (
        job.tensor_parallel > 1 and job.recompute == FULL and not job.sequence_parallel
    ),
    "--defer-embedding-wgrad-compute": lambda job: job.processes > 1,
    "--overlap-param-gather-with-optimizer-step": lambda job: job.virtual_stages,
    "--overlap-p2p-communication-warmup-flush": lambda job: job.virtual_stages,
    "--no-overlap-p2p-communication": lambda job: job.processes != 2 or not job.virtual_stages,
    "--moe-shared-expert-overlap": lambda job: not job.overlap_expert_parallel,
    "--delay-wgrad-compute": lambda job: job.overlap_expert_parallel,
    "--moe-enable-deepep": lambda job: job.expert_parallel > 1 and job.expert_tensor_parallel == 1,
    "--moe-layer-recompute": lambda job: job.recompute != FULL,
    "--fine-grained-activation-offloading": lambda job: not job.offload_layers,
}
# Delayed scaling, Megatron's default for FP8, cannot recompute these.
_NOT_WITH_DELAYED_SCALING = {Module.NORM, Module.EXPERT_ACTIVATION}


def with_companions(flags: CommandLine, old: CommandLine, job: Settings) -> CommandLine:
    """`flags` are the old ones, with those of the job's new settings in their place."""
    gone = [flag for flag, is_allowed in _ALLOWED.items() if not is_allowed(job)]
    if "--use-megatron-fsdp" in old.keys() - flags.keys():
        gone += _ONLY_WITH_FSDP
    if "--hierarchical-context-parallel-sizes" in old and old.get(CONTEXT) != flags.get(CONTEXT):
        gone += ["--hierarchical-context-parallel-sizes", "--cp-comm-type"]
    if GROUP not in old and flags.count(GROUP) == job.processes:  # its default
        gone.append(GROUP)
    new: dict[str, tuple[str, ...]] = {}
    if GLOBAL_BATCH not in flags and job.microbatches > 1:  # its default is one microbatch
        new[GLOBAL_BATCH] = (str(job.global_batch_size),)
    if job.overlap_expert_parallel and flags.text(DISPATCHER, "allgather") == "allgather":
        new[DISPATCHER] = ("alltoall",)
    if Module.EXPERT_ACTIVATION in (modules := job.recompute_modules or ()):
        new["--moe-grouped-gemm"] = ()
    is_delayed = "--fp8-format" in flags and flags.text("--fp8-recipe", "delayed") == "delayed"
    if is_delayed and _NOT_WITH_DELAYED_SCALING.intersection(modules):
        new["--fp8-recipe"] = ("tensorwise",)
    return flags.changed(gone, new)
