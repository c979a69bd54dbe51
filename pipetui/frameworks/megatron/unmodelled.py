"""What in a job's flags changes its speed or its memory, and is not in the estimate."""

from pipetui.base.command_line import CommandLine
from pipetui.costs.models.tensors import Module
from pipetui.estimates.setup import Setup
from pipetui.frameworks.megatron.flag_table import DISPATCHER, printed_groups

# Each with the values that the estimate does stand for. A switch has none.
# fmt: off
UNMODELLED: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((
        "--enable-cuda-graph", "--external-cuda-graph", "--deterministic-mode",
        "--use-nccl-ub", "--use-sharp", "--fsdp-double-buffer", "--ddp-bucket-size",
        "--no-overlap-p2p-communication", "--overlap-p2p-communication-warmup-flush",
        "--overlap-param-gather-with-optimizer-step", "--use-tp-pp-dp-mapping",
        "--defer-embedding-wgrad-compute", "--delay-wgrad-compute",
        "--distribute-saved-activations", "--fine-grained-activation-offloading",
        "--moe-shared-expert-overlap", "--moe-layer-recompute", "--moe-expert-capacity-factor",
        "--moe-enable-deepep", "--fp8-dot-product-attention", "--first-last-layers-bf16",
        "--fp32-residual-connection", "--rampup-batch-size", "--reset-attention-mask", "--sft",
        "--hierarchical-context-parallel-sizes", "--no-gradient-accumulation-fusion",
        "--no-rope-fusion", "--no-bias-swiglu-fusion", "--no-bias-dropout-fusion", "--deepspeed",
    ), ()),
    "--cuda-graph-impl": ("none",),
    "--cp-comm-type": ("p2p",),
    "--empty-unused-memory-level": ("0",),
    "--optimizer": ("adam",),
    "--optimizer-offload-fraction": ("1", "1.0"),
    "--main-params-dtype": ("fp32",),
    "--transformer-impl": ("transformer_engine",),
    "--outer-dp-sharding-strategy": ("no_shard",),
    "--data-parallel-sharding-strategy": ("optim_grads_params", "optim", "no_shard"),
    "--fp8-recipe": ("delayed", "tensorwise", "mxfp8"),
    "--recompute-modules": tuple(Module),
}
# fmt: on
# What a plan would print, and the estimate counts on whether or not the job has it.
_FREE_GAINS = (
    *("--cross-entropy-loss-fusion", "--overlap-param-gather"),
    *("--moe-grouped-gemm", "--moe-permute-fusion"),
)
_ASSUMED = ("--bf16", "--fp8-param-gather", "--fp4-param-gather", *_FREE_GAINS)


def unmodelled_flags(flags: CommandLine) -> list[str]:
    found = [
        " ".join((flag, *values))
        for flag, values in flags.items()
        if flag in UNMODELLED and not (values and set(values) <= set(UNMODELLED[flag]))
    ]
    is_uniform = flags.text("--recompute-method") == "uniform"
    if is_uniform and (layers := flags.count("--recompute-num-layers", 1)) > 1:
        found.append(f"--recompute-num-layers {layers}")
    return found


def assumed_flags(flags: CommandLine, setup: Setup) -> list[str]:
    """Those that the job lacks."""
    printed = {str(flag): values for group in printed_groups(setup) for flag, *values in group}
    own = {*flags, "--bf16"} if "--fp16" in flags else flags
    lacking = [flag for flag in _ASSUMED if flag in printed and flag not in own]
    if DISPATCHER in printed and printed[DISPATCHER] != [flags.text(DISPATCHER)]:
        lacking.append(f"{DISPATCHER} {printed[DISPATCHER][0]}")
    return lacking


def with_free_gains(flags: CommandLine, setup: Setup) -> CommandLine:
    """With the assumed flags that change no precision, and need no other library."""
    lacking = assumed_flags(flags, setup)
    return flags.changed([], {flag: () for flag in lacking if flag in _FREE_GAINS})
