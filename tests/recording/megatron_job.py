"""A training script on Megatron-Core's own schedules, on gloo. It knows nothing of pipetui.

Each rank writes a digest of its losses and gradients to result-N.json in the working directory.
"""

import argparse
import hashlib
import json
import time
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.overrides import TorchFunctionMode

with warnings.catch_warnings(action="ignore"):  # of each optional package that it misses
    from megatron.core import parallel_state
    from megatron.core.enums import ModelType
    from megatron.core.pipeline_parallel import get_forward_backward_func
    from megatron.core.transformer.transformer_block import get_num_layers_to_build
    from megatron.core.transformer.transformer_config import TransformerConfig

LENGTH, MICROBATCH_SIZE = 8, 2


class OnTheCpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if kwargs and kwargs.get("device") == "cuda":
            kwargs = {**kwargs, "device": "cpu"}
        return function(*args, **(kwargs or {}))


class Nap(torch.autograd.Function):
    @staticmethod
    def forward(context, x, seconds):
        context.seconds = seconds
        time.sleep(seconds)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(2 * context.seconds)
        return gradient, None


class Chunk(nn.Module):
    model_type = ModelType.encoder_or_decoder

    def __init__(self, config, vp_stage, options):
        super().__init__()
        self.config, self.vp_stage, width = config, vp_stage, options.width
        count = get_num_layers_to_build(config, vp_stage)
        self.blocks = nn.Sequential(
            *(
                nn.Sequential(nn.Linear(width, width), nn.Dropout(0.1), nn.Tanh())
                for _ in range(count)
            )
        )
        is_last = parallel_state.is_pipeline_last_stage(ignore_virtual=False, vp_stage=vp_stage)
        self.seconds = options.layer_seconds * (count + options.head * is_last)

    def set_input_tensor(self, tensors):
        (self.input,) = tensors

    def forward(self, batch):
        output = self.blocks(batch if self.input is None else self.input)
        if self.config.tensor_model_parallel_size > 1:
            dist.barrier(parallel_state.get_tensor_model_parallel_group())
        return Nap.apply(output, self.seconds) if self.seconds else output


def parse(arguments=None):
    parser = argparse.ArgumentParser()
    for name, default in {
        "processes": 2,
        "tensor": 1,
        "chunks": 0,
        "group": 0,
        "layers": 8,
        "layout": "",
        "microbatches": "4,4,4",
        "evaluate": 0,
        "width": 16,
        "length": LENGTH,
        "layer_seconds": 0.0,
        "head": 0,
        "per_token": 0,
    }.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    return parser.parse_args(arguments)


class Trainer:
    def __init__(self, options):
        torch.cuda.current_device = lambda: "cpu"
        torch.cuda.synchronize = lambda *_: None
        torch.cuda.is_current_stream_capturing = lambda: False
        torch.manual_seed(dist.get_rank())
        virtual, self.options = options.chunks or None, options
        parallel_state.initialize_model_parallel(options.tensor, options.processes, virtual)
        config = TransformerConfig(
            num_layers=options.layers,
            hidden_size=options.width,
            num_attention_heads=2,
            pipeline_dtype=torch.float32,
            tensor_model_parallel_size=options.tensor,
            pipeline_model_parallel_size=options.processes,
            virtual_pipeline_model_parallel_size=virtual,
            pipeline_model_parallel_layout=options.layout or None,
            microbatch_group_size_per_vp_stage=options.group or None,
            batch_p2p_comm=not virtual,
            overlap_p2p_comm=bool(virtual),
            # Megatron 0.16 would free an output that gloo has yet to send.
            deallocate_pipeline_outputs=not virtual,
            calculate_per_token_loss=bool(options.per_token),
            finalize_model_grads_func=self.reduce_gradients,
        )
        places = range(virtual) if virtual else [None]
        self.chunks = [Chunk(config, place, options) for place in places]
        self.parameters = list(nn.ModuleList(self.chunks).parameters())
        self.optimizer = torch.optim.SGD(self.parameters, lr=0.01)
        self.losses, self.digest = [], hashlib.sha256()

    def reduce_gradients(self, *_, **__):
        if (replicas := parallel_state.get_data_parallel_group()).size() > 1:
            for parameter in self.parameters:
                dist.all_reduce(parameter.grad, group=replicas)

    def forward(self, _batches, chunk):
        batch = torch.randn(self.options.length, MICROBATCH_SIZE, self.options.width)

        def loss_of(output):
            total, tokens = (output - batch).square().mean(-1).sum(), batch[..., 0].numel()
            return total, torch.tensor(tokens, dtype=torch.int), {"mean": total.item() / tokens}

        return chunk(batch), loss_of

    def run_schedule(self, microbatches, forward_only=False):
        with OnTheCpu(), torch.set_grad_enabled(not forward_only):
            return get_forward_backward_func()(
                forward_step_func=self.forward,
                data_iterator=[None] * len(self.chunks),
                model=self.chunks,
                num_microbatches=microbatches,
                seq_length=self.options.length,
                micro_batch_size=MICROBATCH_SIZE,
                forward_only=forward_only,
            )

    def train(self):
        for microbatches in map(int, self.options.microbatches.split(",")):
            if means := [each["mean"] for each in self.run_schedule(microbatches)]:
                self.losses.append(sum(means) / len(means))
            for parameter in self.parameters:
                self.digest.update(parameter.grad.numpy().tobytes())
            self.optimizer.step()
            self.optimizer.zero_grad()
            if self.options.evaluate:
                self.run_schedule(self.options.evaluate, forward_only=True)
        return {"losses": self.losses, "gradients": self.digest.hexdigest()}


if __name__ == "__main__":
    dist.init_process_group("gloo")
    result = Trainer(parse()).train()
    Path(f"result-{dist.get_rank()}.json").write_text(json.dumps(result))
    dist.destroy_process_group()
