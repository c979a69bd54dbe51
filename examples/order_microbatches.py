"""A torch pipeline on sequences of different lengths, reordered at every step.

torchrun --nproc-per-node 2 examples/order_microbatches.py
"""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.nn import functional

import pipetui

MICROBATCHES, LONGEST, WIDTH, STEPS = 8, 64, 32, 3


class Layer(nn.Linear):
    """torch's hand-offs have one shape. So each stage works on the real tokens, and pads again."""

    def forward(self, padded, lengths):
        length = int(lengths)
        hidden = torch.tanh(super().forward(padded[:, :length]))
        return functional.pad(hidden, (0, 0, 0, LONGEST - length))


def summed_loss(output, targets):
    return functional.mse_loss(output, targets, reduction="sum")


dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
layer = [Layer(WIDTH, WIDTH) for _ in range(ranks)][rank]
stage = PipelineStage(layer, rank, ranks, torch.device("cpu"))
schedule = Schedule1F1B(stage, MICROBATCHES, loss_fn=summed_loss, scale_grads=False)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)

for step in range(STEPS):
    # Every rank reads the same batch, with one sequence to a microbatch.
    lengths = torch.randint(1, LONGEST + 1, (MICROBATCHES,))
    is_real = torch.arange(LONGEST)[None, :, None] < lengths[:, None, None]
    inputs = torch.randn(MICROBATCHES, LONGEST, WIDTH) * is_real

    order = pipetui.order_microbatches(lengths, processes=ranks)
    inputs, lengths = inputs[order], lengths[order]

    losses = []
    schedule.step(*([inputs] if rank == 0 else []), lengths=lengths, target=-inputs, losses=losses)
    tokens = lengths.sum()
    for parameter in layer.parameters():
        parameter.grad /= tokens
    optimizer.step()
    optimizer.zero_grad()
    if losses:
        print(f"step {step + 1}: order {order}, loss {sum(losses).item() / tokens:.6f}")

dist.destroy_process_group()
