"""Train a torchtitan 0.4.0 recipe for the llama3 debug model on the CPU, for 3 steps.

    torchrun --standalone --nproc-per-node N torchtitan_0_4_on_cpu.py <recipe.py>

The recipe defines plan(), which returns a Trainer.Config. Each rank writes what it really ran to
rank<N>.json in the working directory. With only-parse
before the recipe, one process builds and validates the config and prints P, TP, CP and EP.

torchtitan 0.4 is written for torch 2.15, and what torch 2.13 lacks is filled in here. That is
enough for pipelines and data parallelism, but not to train with TP, CP or EP.
"""

import sys
from itertools import repeat
from pathlib import Path
from unittest.mock import MagicMock

import torch
import torch.distributed as dist
from torch.distributed.fsdp import MixedPrecisionPolicy
from torch.distributed.pipelining import schedules
from torchtitan_ranks import reduce_by_sums, write_result

# Imported by torchtitan but not used here, so they need not be installed.
for name in (
    "datasets",
    "datasets.distributed",
    "grain",
    "grain.python",
    "renderers",
    "renderers.configs",
    "torch.utils.tensorboard",
    "torchtitan.models.common.dist_moe.runtime",
):
    sys.modules[name] = MagicMock()
# With no accelerator, torchtitan would pick CUDA.
torch._utils._get_available_device_type = lambda: "cpu"


def load(recipe):
    from torchtitan.config import ConfigLoader

    sys.path.insert(0, str(recipe.parent))
    config = ConfigLoader().load(["--module", recipe.stem, "--config", "plan"])
    # The trainer repeats only some of the checks that a config passed before it was changed.
    for part in config.parallelism, config.training, config:
        part.__post_init__()
    return config


def without(function, *names):
    return lambda *args, **options: function(
        *args, **{name: value for name, value in options.items() if name not in names}
    )


def fit_torch_2_13():
    from torchtitan.distributed import fsdp, utils

    utils.dist_config = MagicMock()  # It must have pipeline_per_edge_p2p.
    utils.set_pg_timeouts = lambda **_: None
    torch._C._set_storage_data_ptr_access_error_msg = lambda *_: None  # torch_remat calls it.
    # A split backward detaches a recomputed layer's output, a view. torchtitan mends only 2.15.
    detach = torch.Tensor.detach_
    torch.Tensor.detach_ = lambda tensor: tensor if tensor._is_view() else detach(tensor)
    fsdp.MixedPrecisionPolicy = without(MixedPrecisionPolicy, "param_dtype_override_fn")
    # With these, FSDP would refuse plain tensors.
    fsdp.fully_shard = without(fsdp.fully_shard, "dp_mesh_dims")
    tuning = "unshard_lookahead", "defer_reduce_grad_wait", "max_outstanding_sends"
    for kind in (
        schedules._PipelineScheduleRuntime,
        *schedules._PipelineScheduleRuntime.__subclasses__(),
    ):
        kind.__init__ = without(kind.__init__, "max_active_stages", *tuning)


def fit_cpu(config):
    """It has no memory statistics or kernel for packed attention. bf16 and compiling are slow."""
    from torchtitan import training_engine
    from torchtitan.models.common.attention import attention
    from torchtitan.observability.metrics import DeviceMemStats

    def causal(*tensors, scale, **_):
        heads = (t.unflatten(0, (-1, length)).transpose(1, 2) for t in tensors[:3])
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(*heads, is_causal=True, scale=scale).transpose(1, 2).flatten(0, 1)

    monitor = MagicMock(device_name="cpu")
    monitor.get_peak_stats.return_value = DeviceMemStats(0, 0, 0, 0, 0, 0)
    training_engine.build_device_memory_monitor = lambda: monitor
    torch.cpu.empty_cache = lambda: None
    length = config.training.max_context_length
    attention.varlen_attn = causal
    config.model.local_compile_regions = []
    config.training.mixed_precision_param = "float32"


def batches(*, num_tokens_per_microbatch, max_context_length, **_):
    """One batch over and over needs no assets, and makes the loss fall within a few steps."""
    from torchtitan.components.data.types import TokenizedTrainingMicrobatch

    positions = torch.arange(num_tokens_per_microbatch) % max_context_length
    tokens = positions % 100
    batch = TokenizedTrainingMicrobatch(
        input=tokens,
        labels=tokens + 1,
        positions=positions,
        padding_mask=torch.zeros_like(tokens, dtype=torch.bool),
        loss_token_counts=torch.tensor(len(tokens)),
        routing_token_counts=torch.tensor([len(tokens)]),
    )
    return MagicMock(__iter__=lambda _: repeat(batch))


def step_with_split_inputs(schedule):
    """torchtitan hands step() ready-made microbatches, which torch 2.13 does not accept."""
    step = schedule.step

    def adapted(*, arg_mbs, kwarg_mbs, target_mbs, loss_kwarg_mbs, finalize_gradients, **options):
        schedule._split_inputs = lambda *_: (arg_mbs or [()] * len(kwarg_mbs), kwarg_mbs)
        target = torch.cat(target_mbs) if target_mbs else None
        return step(target=target, loss_kwargs=loss_kwarg_mbs[0], **options)

    schedule.step = adapted


def only_parse(config):
    kinds = "pipeline", "tensor", "context", "expert"
    print(*(getattr(config.parallelism, f"{kind}_parallel_degree") for kind in kinds))


def main(config):
    from torchtitan.observability.logging import init_logger

    init_logger()
    fit_torch_2_13()
    fit_cpu(config)
    config.training.steps, config.metrics.log_freq = 3, 1
    type(config.tokenizer).build = lambda *_, **__: None
    type(config.dataloader).build = staticmethod(batches)

    trainer = config.build()
    engine = trainer.engine
    reduce_by_sums(engine.model_parts)
    schedule = getattr(engine, "pp_schedule", None)
    if schedule:
        step_with_split_inputs(schedule)
    losses = []
    if engine.pp_has_last_stage:
        trainer.metrics_processor.log = lambda step, loss, *_, **__: losses.append(loss)
    trainer.train()

    write_result(engine.model_parts, schedule, losses)
    trainer.close()
    dist.destroy_process_group()


if __name__ == "__main__":
    run = only_parse if sys.argv[1] == "only-parse" else main
    run(load(Path(sys.argv[-1])))
