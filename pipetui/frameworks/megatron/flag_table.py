"""Megatron's flags and the settings that they stand for, but for the model's.

Reading a job, printing a plan and changing a job's flags all go by this one table. A flag that is
left out has Megatron's default, and not pipetui's.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from pipetui.base.command_line import CommandLine
from pipetui.base.errors import InputError
from pipetui.costs.formats import BF16, FP8, MXFP8, NVFP4
from pipetui.costs.transformer import FULL, NONE, SELECTIVE
from pipetui.estimates.setup import Setup, keeps_weights_quantized
from pipetui.frameworks.framework import Flag
from pipetui.frameworks.megatron.splits import (
    LAYOUT,
    RANKS,
    SPLIT_FLAGS,
    SPLIT_SWITCHES,
    STAGES_PER_RANK,
    read_layout,
)
from pipetui.schedules.groups import round_size
from pipetui.settings.layout import virtual_stages_of
from pipetui.settings.model import Settings

Values = dict[str, Any]

TENSOR, CONTEXT = "--tensor-model-parallel-size", "--context-parallel-size"
EXPERT = "--expert-model-parallel-size"
GROUP = "--microbatch-group-size-per-virtual-pipeline-stage"
GLOBAL_BATCH, INSTANCES = "--global-batch-size", "--num-distributed-optimizer-instances"
OVERLAP_EXPERTS, DISPATCHER = "--overlap-moe-expert-parallel-comm", "--moe-token-dispatcher-type"
_EXPERT_TENSOR = "--expert-tensor-parallel-size"
_FSDP, _TORCH_FSDP = "--use-megatron-fsdp", "--use-torch-fsdp2"
_STRATEGY, _ALL_SHARDED = "--data-parallel-sharding-strategy", "optim_grads_params"
_FSDP_GRADIENTS = "--megatron-fsdp-main-grads-dtype"
_PRECISIONS: dict[str, list[Flag]] = {
    BF16: [],
    # Its default, delayed scaling, cannot recompute norms or the experts' activation.
    FP8: [("--fp8-format", "hybrid"), ("--fp8-recipe", "tensorwise")],
    MXFP8: [("--fp8-format", "e4m3"), ("--fp8-recipe", "mxfp8")],
    NVFP4: [("--fp4-format", "e2m1"), ("--fp4-recipe", "nvfp4")],
}


class Entry(NamedTuple):
    """Flags that go together. One with no `names` only follows from other settings."""

    flags: tuple[str, ...]
    write: Callable[[Setup], Iterable[Flag]]
    # The settings that `read` gives the values of.
    names: tuple[str, ...] = ()
    read: Callable[[CommandLine], tuple[Any, ...]] = lambda flags: ()


def _count(flag: str, name: str, is_printed: Callable[[Setup], object], least: int = 1) -> Entry:
    """Its default is its least value."""

    def write(setup: Setup) -> list[Flag]:
        return [(flag, getattr(setup.settings, name))] if is_printed(setup) else []

    return Entry((flag,), write, (name,), lambda flags: (flags.count(flag, least, least),))


def _switch(flag: str, name: str, is_printed: Callable[[Setup], object]) -> Entry:
    return _implied(flag, is_printed)._replace(names=(name,), read=lambda flags: (flag in flags,))


def _implied(flag: str, is_printed: Callable[[Setup], object], *values: str) -> Entry:
    return Entry((flag,), lambda setup: [(flag, *values)] if is_printed(setup) else [])


def _always(_setup: Setup) -> bool:
    return True


def _has_experts(setup: Setup) -> bool:
    return setup.architecture.routed_experts > 0


def split_flags(settings: Settings) -> Iterator[Flag]:
    yield RANKS, settings.processes
    if settings.layout:
        yield LAYOUT, settings.layout
    elif (settings.virtual_stages or 1) > 1:
        yield STAGES_PER_RANK, settings.virtual_stages


def _read_split(flags: CommandLine) -> tuple[Any, ...]:
    layout, processes = read_layout(flags), flags.count(RANKS, 1)
    virtual_stages = virtual_stages_of(layout, processes)
    return processes, layout, virtual_stages, "interleaved" if virtual_stages > 1 else "1f1b"


def group_flags(settings: Settings) -> Iterator[Flag]:
    if (settings.virtual_stages or 1) > 1:
        yield GROUP, settings.group_size or round_size(settings.processes, settings.microbatches)


def _read_precision(flags: CommandLine) -> tuple[str]:
    if "--fp4-format" in flags:
        return (NVFP4,)
    if "--fp8-format" not in flags:
        return (BF16,)
    return (MXFP8 if flags.text("--fp8-recipe") == "mxfp8" else FP8,)


def _gathering_flags(setup: Setup) -> Iterator[Flag]:
    if keeps_weights_quantized(settings := setup.settings):
        yield ("--fp4-param-gather" if settings.precision == NVFP4 else "--fp8-param-gather",)
        if settings.precision == MXFP8 and not settings.shard_weights:
            yield ("--reuse-grad-buf-for-mxfp8-param-ag",)


def _gradient_flags(setup: Setup) -> Iterator[Flag]:
    if setup.settings.gradient_precision == BF16:
        yield ("--grad-reduce-in-bf16",)
    if setup.settings.shard_weights:
        yield _FSDP_GRADIENTS, setup.settings.gradient_precision


def _read_gradients(flags: CommandLine) -> tuple[str]:
    if _FSDP in flags:
        is_narrow = flags.text(_FSDP_GRADIENTS) != "fp32"
    elif "--fp16" in flags:
        is_narrow = "--accumulate-allreduce-grads-in-fp32" not in flags
    else:
        is_narrow = "--grad-reduce-in-bf16" in flags or flags.text("--main-grads-dtype") == BF16
    return (BF16 if is_narrow else "fp32",)


def needs_precision_aware_optimizer(settings: Settings) -> bool:
    return settings.optimizer_precision == BF16 or settings.offload_optimizer


def _moment_flags(setup: Setup) -> Iterator[Flag]:
    if setup.settings.optimizer_precision == BF16:
        yield from (("--exp-avg-dtype", BF16), ("--exp-avg-sq-dtype", BF16))


def _read_moments(flags: CommandLine) -> tuple[str]:
    formats = {flags.text(flag, "fp32") for flag in ("--exp-avg-dtype", "--exp-avg-sq-dtype")}
    return ("fp32" if "fp32" in formats else BF16,)


def _sharding_flags(setup: Setup) -> Iterator[Flag]:
    if setup.sharding.optimizer_state:
        yield ("--use-distributed-optimizer",)
    if setup.settings.shard_weights:
        yield from ((_FSDP,), (_STRATEGY, _ALL_SHARDED))


def _read_sharding(flags: CommandLine) -> tuple[bool, bool]:
    strategy = flags.text(_STRATEGY, _ALL_SHARDED) if _FSDP in flags else ""
    weights = strategy == _ALL_SHARDED or _TORCH_FSDP in flags
    optimizer = strategy != "no_shard" if strategy else "--use-distributed-optimizer" in flags
    return optimizer or weights, weights


def shard_groups(setup: Setup) -> int:
    """How many groups each shard a whole copy."""
    return setup.copies.dense // setup.shards.dense if setup.sharding.optimizer_state else 1


def _overlap_flags(setup: Setup) -> Iterator[Flag]:
    if setup.overlaps_data_parallel:
        yield ("--overlap-grad-reduce",)
        if setup.sharding.optimizer_state:
            yield ("--overlap-param-gather",)


def _attention_flags(setup: Setup) -> Iterator[Flag]:
    if not setup.settings.flash_attention:
        yield "--attention-backend", "unfused"


def recompute_flags(settings: Settings) -> Iterator[Flag]:
    if settings.recompute == SELECTIVE:
        yield "--recompute-granularity", "selective"
        if settings.recompute_modules:
            yield "--recompute-modules", *settings.recompute_modules
    elif settings.recompute == FULL:
        yield "--recompute-granularity", "full"
        yield "--recompute-method", "block" if settings.recompute_layers else "uniform"
        yield "--recompute-num-layers", settings.recompute_layers or 1


def _read_recompute(flags: CommandLine) -> tuple[Any, ...]:
    if "--checkpoint-activations" in flags:
        return FULL, None, None
    way = flags.text("--recompute-granularity", NONE)
    if way == SELECTIVE or "--recompute-activations" in flags:
        return SELECTIVE, flags.get("--recompute-modules") or None, None
    if way not in (NONE, FULL):
        raise InputError(f"--recompute-granularity must be full or selective, not {way}.")
    is_by_block = way == FULL and flags.text("--recompute-method") == "block"
    layers = min(flags.count("--recompute-num-layers", 1), flags.count("--num-layers"))
    return way, None, layers if is_by_block else None


def _expert_tensor_flags(setup: Setup) -> Iterator[Flag]:
    if _has_experts(setup):
        yield _EXPERT_TENSOR, setup.degrees.expert_tensor


def _dispatcher_flags(setup: Setup) -> Iterator[Flag]:
    """How tokens reach their experts. The estimate counts one copy of a token for each."""
    if setup.degrees.expert > 1 and setup.merges_token_copies:
        yield DISPATCHER, "flex"
        # DeepEP's fast links end at a server of 8.
        yield "--moe-flex-dispatcher-backend", "hybridep" if setup.gpu.per_node > 8 else "deepep"
    elif _has_experts(setup):
        yield DISPATCHER, "alltoall"


# Each group is printed from a line of its own.
# fmt: off
GROUPS: tuple[tuple[Entry, ...], ...] = (
    (
        Entry((RANKS, *SPLIT_FLAGS), lambda setup: split_flags(setup.settings),
              ("processes", "layout", "virtual_stages", "schedule"), _read_split),
        Entry((GROUP,), lambda setup: group_flags(setup.settings),
              ("group_size",), lambda flags: (flags.count(GROUP, flags.count(RANKS, 1)),)),
        _switch(OVERLAP_EXPERTS, "overlap_expert_parallel",
                lambda setup: setup.settings.overlap_expert_parallel),
    ),
    (
        _count(TENSOR, "tensor_parallel", _always),
        _count(CONTEXT, "context_parallel", lambda setup: setup.degrees.context > 1),
        _switch("--sequence-parallel", "sequence_parallel",
                lambda setup: setup.sequence_shards > 1),
        _switch("--tp-comm-overlap", "overlap_tensor_parallel",
                lambda setup: setup.overlaps_tensor_parallel),
    ),
    (
        Entry(("--micro-batch-size",),
              lambda setup: [("--micro-batch-size", setup.settings.sequences_per_microbatch)],
              ("microbatch_size",), lambda flags: (flags.count("--micro-batch-size"),)),
        Entry((GLOBAL_BATCH,), lambda setup: [(GLOBAL_BATCH, setup.settings.global_batch_size)]),
        _count("--seq-length", "sequence_length", _always),
        _implied("--bf16", _always),
        Entry(("--fp8-format", "--fp8-recipe", "--fp4-format", "--fp4-recipe"),
              lambda setup: _PRECISIONS[setup.settings.precision], ("precision",), _read_precision),
        Entry(("--fp8-param-gather", "--fp4-param-gather", "--reuse-grad-buf-for-mxfp8-param-ag"),
              _gathering_flags),
        Entry(("--grad-reduce-in-bf16", "--main-grads-dtype", _FSDP_GRADIENTS), _gradient_flags,
              ("gradient_precision",), _read_gradients),
        _implied("--use-precision-aware-optimizer",
                 lambda setup: needs_precision_aware_optimizer(setup.settings)),
        Entry(("--exp-avg-dtype", "--exp-avg-sq-dtype"), _moment_flags,
              ("optimizer_precision",), _read_moments),
    ),
    (
        # The estimate counts one copy of the logits.
        _implied("--cross-entropy-loss-fusion", _always),
        Entry(("--use-distributed-optimizer", _FSDP, _TORCH_FSDP, _STRATEGY), _sharding_flags,
              ("shard_optimizer", "shard_weights"), _read_sharding),
        _implied("--ckpt-format", lambda setup: setup.settings.shard_weights, "fsdp_dtensor"),
        Entry((INSTANCES,),
              lambda setup: [(INSTANCES, shard_groups(setup))] if shard_groups(setup) > 1 else []),
        Entry(("--overlap-grad-reduce", "--overlap-param-gather"), _overlap_flags,
              ("overlap_data_parallel",), lambda flags: ("--overlap-grad-reduce" in flags,)),
        _switch("--optimizer-cpu-offload", "offload_optimizer",
                lambda setup: setup.settings.offload_optimizer),
        _count("--cpu-offloading-num-layers", "offload_layers",
               lambda setup: setup.settings.offload_layers, least=0),
        Entry(("--attention-backend",), _attention_flags, ("flash_attention",),
              lambda flags: (flags.text("--attention-backend") not in ("unfused", "local"),)),
        Entry(("--recompute-granularity", "--recompute-modules", "--recompute-method",
               "--recompute-num-layers", "--recompute-activations", "--checkpoint-activations"),
              lambda setup: recompute_flags(setup.settings),
              ("recompute", "recompute_modules", "recompute_layers"), _read_recompute),
    ),
    (
        _count(EXPERT, "expert_parallel", _has_experts),
        Entry((_EXPERT_TENSOR,), _expert_tensor_flags, ("expert_tensor_parallel",),
              lambda flags: (flags.count(_EXPERT_TENSOR, flags.count(TENSOR, 1)),)),
        _implied("--moe-grouped-gemm", _has_experts),
        _implied("--moe-permute-fusion", _has_experts),
        _implied("--moe-router-dtype", _has_experts, "fp32"),
        Entry((DISPATCHER, "--moe-flex-dispatcher-backend"), _dispatcher_flags),
    ),
)
# fmt: on
ENTRIES = tuple(entry for group in GROUPS for entry in group)
# With those that only decide how another one is read.
TABLE_FLAGS = (
    *(flag for entry in ENTRIES for flag in entry.flags),
    *("--fp16", "--accumulate-allreduce-grads-in-fp32"),
)
TABLE_SWITCHES = (
    *SPLIT_SWITCHES,
    *(OVERLAP_EXPERTS, _FSDP, _TORCH_FSDP, "--sequence-parallel", "--tp-comm-overlap"),
    *("--bf16", "--fp16", "--accumulate-allreduce-grads-in-fp32", "--grad-reduce-in-bf16"),
    *("--fp8-param-gather", "--fp4-param-gather", "--reuse-grad-buf-for-mxfp8-param-ag"),
    *("--use-precision-aware-optimizer", "--use-distributed-optimizer", "--optimizer-cpu-offload"),
    *("--overlap-grad-reduce", "--overlap-param-gather", "--cross-entropy-loss-fusion"),
    *("--recompute-activations", "--checkpoint-activations"),
    *("--moe-grouped-gemm", "--moe-permute-fusion"),
)


def read_table(flags: CommandLine) -> Values:
    return {
        name: value
        for entry in ENTRIES
        for name, value in zip(entry.names, entry.read(flags), strict=True)
    }


def printed_groups(setup: Setup) -> list[list[Flag]]:
    return [[flag for entry in group for flag in entry.write(setup)] for group in GROUPS]


def environment_for(setup: Setup) -> dict[str, str]:
    """Before Blackwell, Megatron refuses to start TP or CP without this, and FSDP with it."""
    degrees = setup.degrees
    if (degrees.tensor > 1 or degrees.context > 1) and not setup.sharding.weights:
        return {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    return {}
