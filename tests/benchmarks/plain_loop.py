"""One rank of an ordinary torch training loop on the default model, with no hook of pipetui's.

For each number on standard input it trains that many steps, and prints the median tokens/s.
"""

import os
import sys
import time
from statistics import median

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

from pipetui.settings.model import Settings
from pipetui.worker.data import Corpus
from pipetui.worker.devices import keep_freed_pages
from pipetui.worker.model import build_units, next_token_loss

rank, settings = int(sys.argv[1]), Settings()
torch.set_num_threads(1)
keep_freed_pages()  # as ranks do, so that the two differ only in being watched
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
dist.init_process_group("gloo", store=dist.FileStore(sys.argv[2], 2), rank=rank, world_size=2)
module = build_units(settings, range(5 * rank, 5 * rank + 5))
stage = PipelineStage(module, rank, 2, torch.device("cpu"))
schedule = Schedule1F1B(stage, settings.microbatches, loss_fn=next_token_loss)
optimizer = torch.optim.AdamW(module.parameters(), lr=settings.learning_rate, fused=True)
corpus = Corpus(settings)

for line in sys.stdin:
    seconds = []
    for step in range(settings.warmup + int(line)):
        inputs, targets = corpus.batch(step)
        started = time.monotonic()
        if rank:
            schedule.step(target=targets, return_outputs=False)
        else:
            schedule.step(inputs)
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.monotonic() - started)
    print(settings.tokens_per_step / median(seconds[settings.warmup :]), flush=True)
