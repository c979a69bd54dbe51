"""A small training job with faults to find: a heavy last stage, a slow loader and a hang.

torchrun --nproc-per-node 2 -m pipetui record runs/slow examples/slow_job.py
pipetui open runs/slow

With --hang, rank 1's loader never returns the third batch.
"""

import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.utils.data import DataLoader, Dataset

MICROBATCHES, ROWS, WIDTH, STEPS = 4, 1024, 256, 12
LAYERS = 2, 6


class Batches(Dataset):
    def __len__(self):
        return STEPS

    def __getitem__(self, step):
        if "--hang" in sys.argv and (rank, step) == (1, 2):
            time.sleep(3600)
        time.sleep(0.02)
        return torch.randn(ROWS, WIDTH)


dist.init_process_group("gloo")
rank = dist.get_rank()
pipeline = dist.new_group(timeout=timedelta(seconds=5 if "--hang" in sys.argv else 600))
layers = [nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU()) for _ in range(LAYERS[rank])]
stage = PipelineStage(nn.Sequential(*layers), rank, 2, torch.device("cpu"), group=pipeline)
schedule = Schedule1F1B(stage, MICROBATCHES, loss_fn=nn.MSELoss())
optimizer = torch.optim.AdamW(stage.submod.parameters())

for batch in DataLoader(Batches(), batch_size=None):
    schedule.step(*([batch] if stage.is_first else []), target=batch)
    optimizer.step()
    optimizer.zero_grad()

dist.destroy_process_group()
