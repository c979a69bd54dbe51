"""Megatron's flags for all that an estimate assumes, but for the model and the pipeline."""

from collections.abc import Iterator

from pipetui.costs.formats import BF16, FP8, MXFP8, NVFP4
from pipetui.costs.transformer import FULL, SELECTIVE
from pipetui.estimates.setup import Setup, keeps_weights_quantized
from pipetui.frameworks.framework import Flag
from pipetui.settings.model import Settings

_PRECISIONS: dict[str, list[Flag]] = {
    BF16: [],
    # Its default, delayed scaling, cannot recompute norms or the experts' activation.
    FP8: [("--fp8-format", "hybrid"), ("--fp8-recipe", "tensorwise")],
    MXFP8: [("--fp8-format", "e4m3"), ("--fp8-recipe", "mxfp8")],
    NVFP4: [("--fp4-format", "e2m1"), ("--fp4-recipe", "nvfp4")],
}


def environment_for(setup: Setup) -> dict[str, str]:
    """Before Blackwell, Megatron refuses to start TP or CP without this, and FSDP with it."""
    degrees = setup.degrees
    if (degrees.tensor > 1 or degrees.context > 1) and not setup.sharding.weights:
        return {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    return {}


def degree_flags(setup: Setup) -> Iterator[Flag]:
    degrees = setup.degrees
    yield "--tensor-model-parallel-size", degrees.tensor
    if degrees.context > 1:
        yield "--context-parallel-size", degrees.context
    if degrees.tensor > 1 and setup.settings.sequence_parallel:
        yield ("--sequence-parallel",)
    if setup.overlaps_tensor_parallel:
        yield ("--tp-comm-overlap",)


def needs_precision_aware_optimizer(settings: Settings) -> bool:
    return settings.optimizer_precision == BF16 or settings.offload_optimizer


def precision_flags(setup: Setup) -> Iterator[Flag]:
    settings = setup.settings
    yield ("--bf16",)
    yield from _PRECISIONS[settings.precision]
    if keeps_weights_quantized(settings):
        yield ("--fp4-param-gather" if settings.precision == NVFP4 else "--fp8-param-gather",)
        if settings.precision == MXFP8 and not settings.shard_weights:
            yield ("--reuse-grad-buf-for-mxfp8-param-ag",)
    if settings.gradient_precision == BF16:
        yield ("--grad-reduce-in-bf16",)
    if settings.shard_weights:
        yield "--megatron-fsdp-main-grads-dtype", settings.gradient_precision
    if needs_precision_aware_optimizer(settings):
        yield ("--use-precision-aware-optimizer",)
    if settings.optimizer_precision == BF16:
        yield from (("--exp-avg-dtype", "bf16"), ("--exp-avg-sq-dtype", "bf16"))


def shard_groups(setup: Setup) -> int:
    """How many groups each shard a whole copy."""
    return setup.copies.dense // setup.shards.dense if setup.sharding.optimizer_state else 1


def memory_flags(setup: Setup) -> Iterator[Flag]:
    settings = setup.settings
    yield ("--cross-entropy-loss-fusion",)  # the estimate counts one copy of the logits
    if setup.sharding.optimizer_state:
        yield ("--use-distributed-optimizer",)
    if settings.shard_weights:
        yield ("--use-megatron-fsdp",)
        yield "--data-parallel-sharding-strategy", "optim_grads_params"
        yield "--ckpt-format", "fsdp_dtensor"
    if (groups := shard_groups(setup)) > 1:
        yield "--num-distributed-optimizer-instances", groups
    if setup.overlaps_data_parallel:
        yield ("--overlap-grad-reduce",)
        if setup.sharding.optimizer_state:
            yield ("--overlap-param-gather",)
    if settings.offload_optimizer:
        yield ("--optimizer-cpu-offload",)
    if settings.offload_layers:
        yield "--cpu-offloading-num-layers", settings.offload_layers
    if not settings.flash_attention:
        yield "--attention-backend", "unfused"
    yield from recompute_flags(settings)


def recompute_flags(settings: Settings) -> Iterator[Flag]:
    if settings.recompute == SELECTIVE:
        yield "--recompute-granularity", "selective"
        if settings.recompute_modules:
            yield "--recompute-modules", *settings.recompute_modules
    elif settings.recompute == FULL:
        yield "--recompute-granularity", "full"
        yield "--recompute-method", "block" if settings.recompute_layers else "uniform"
        yield "--recompute-num-layers", settings.recompute_layers or 1


def dispatch_flags(setup: Setup) -> Iterator[Flag]:
    """How tokens reach their experts. The estimate counts one copy of a token for each."""
    if not setup.architecture.routed_experts:
        return
    degrees = setup.degrees
    yield "--expert-model-parallel-size", degrees.expert
    yield "--expert-tensor-parallel-size", degrees.expert_tensor
    yield from (("--moe-grouped-gemm",), ("--moe-permute-fusion",), ("--moe-router-dtype", "fp32"))
    if degrees.expert > 1 and setup.merges_token_copies:
        yield "--moe-token-dispatcher-type", "flex"
        # DeepEP's fast links end at a server of 8.
        yield "--moe-flex-dispatcher-backend", "hybridep" if setup.gpu.per_node > 8 else "deepep"
    else:
        yield "--moe-token-dispatcher-type", "alltoall"
