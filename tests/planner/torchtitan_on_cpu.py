"""Train torchtitan 0.3.0's llama3 debug model on the CPU, with the flags given.

    torchrun --standalone --nproc-per-node N torchtitan_on_cpu.py <torchtitan flags>

Each rank writes what it really ran to rank<N>.json in the working directory. With only-parse
before the flags, one process reads them and prints P, TP and whether TP is overlapped.
"""

import sys
from itertools import repeat
from unittest.mock import MagicMock

import torch
import torch.distributed as dist
from torchtitan_ranks import reduce_by_sums, write_result

# Imported by torchtitan but not used here, so they need not be installed.
for name in (
    "datasets",
    "datasets.distributed",
    "torch.utils.tensorboard",
    "torchtitan.distributed.minimal_async_ep.kernels",
):
    sys.modules[name] = MagicMock()
# With no accelerator, torchtitan would pick CUDA.
torch._utils._get_available_device_type = lambda: "cpu"


def step_with_split_inputs(schedule):
    """torchtitan hands step() ready-made microbatches, which torch 2.13 does not accept."""
    step = schedule.step

    def adapted(*, arg_mbs, kwarg_mbs, target_mbs, **options):
        schedule._split_inputs = lambda *_: (arg_mbs or [()] * len(kwarg_mbs), kwarg_mbs)
        return step(target=torch.cat(target_mbs) if target_mbs else None, **options)

    schedule.step = adapted


def only_parse():
    from torchtitan.config import ConfigManager

    config = ConfigManager().parse_args(sys.argv[2:])
    degrees = config.parallelism.pipeline_parallel_degree, config.parallelism.tensor_parallel_degree
    print(*degrees, config.compile.enable_async_tensor_parallel)


def main():
    from torchtitan.components import metrics
    from torchtitan.config import ConfigManager
    from torchtitan.distributed import utils
    from torchtitan.models.common.attention import ScaledDotProductAttention
    from torchtitan.tools.logging import init_logger

    init_logger()
    model = ["--module", "llama3", "--config", "llama3_debugmodel"]
    config = ConfigManager().parse_args(model + sys.argv[1:])

    # The CPU has no memory statistics, and FlexAttention has no backward pass on it.
    monitor = MagicMock(device_name="cpu")
    monitor.get_peak_stats.return_value = metrics.DeviceMemStats(0, 0, 0, 0, 0, 0)
    metrics.build_device_memory_monitor = lambda: monitor
    for layer in config.model_spec.model.layers:
        layer.attention.inner_attention = ScaledDotProductAttention.Config()
    # The default backend gives FSDP plain tensors, which torch 2.13 refuses on several ranks.
    config.parallelism.spmd_backend = "partial_dtensor"
    # This calls torch.distributed.set_timeout, which torch 2.13 lacks.
    utils.set_pg_timeouts = lambda **_: None

    # One batch over and over needs no assets, and makes the loss fall within a few steps.
    def batches(*, local_batch_size, seq_len, **_):
        positions = torch.arange(seq_len).repeat(local_batch_size, 1)
        tokens = positions % 100
        return repeat(({"input": tokens, "positions": positions}, tokens + 1))

    type(config.tokenizer).build = lambda *_, **__: None
    type(config.dataloader).build = staticmethod(batches)

    trainer = config.build()
    reduce_by_sums(trainer.model_parts)
    schedule = getattr(trainer, "pp_schedule", None)
    if schedule:
        step_with_split_inputs(schedule)
    losses = []
    if not schedule or trainer.pp_has_last_stage:
        trainer.metrics_processor.log = lambda step, loss, *_, **__: losses.append(loss)
    trainer.train()

    write_result(trainer.model_parts, schedule, losses)
    trainer.close()
    dist.destroy_process_group()


if __name__ == "__main__":
    only_parse() if sys.argv[1] == "only-parse" else main()
