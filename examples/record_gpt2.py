"""A job to record: Hugging Face's GPT-2, cut into stages by torch's tracing front end.

pip install transformers
torchrun --nproc-per-node 2 -m pipetui record runs/today examples/record_gpt2.py
pipetui open runs/today
"""

import torch
import torch.distributed as dist
from torch.distributed.pipelining import Schedule1F1B, SplitPoint, pipeline
from transformers import GPT2Config, GPT2LMHeadModel

MICROBATCHES, MICROBATCH_SIZE, LENGTH, VOCABULARY, STEPS = 4, 2, 32, 256, 5


class Logits(torch.nn.Module):
    def __init__(self, layers):
        super().__init__()
        sizes = {"n_layer": layers, "n_head": 2, "n_embd": 64, "vocab_size": VOCABULARY}
        tokens = {"bos_token_id": 0, "eos_token_id": 0}
        self.gpt2 = GPT2LMHeadModel(GPT2Config(**sizes, **tokens, tie_word_embeddings=False))

    def forward(self, tokens):
        return self.gpt2(tokens, use_cache=False).logits


def next_token_loss(logits, targets):
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
cuts = {f"gpt2.transformer.h.{2 * stage}": SplitPoint.BEGINNING for stage in range(1, ranks)}
sample = torch.zeros(MICROBATCH_SIZE, LENGTH, dtype=torch.long)
pipe = pipeline(Logits(layers=2 * ranks), mb_args=(sample,), split_spec=cuts)
stage = pipe.build_stage(rank, torch.device("cpu"))
schedule = Schedule1F1B(stage, MICROBATCHES, loss_fn=next_token_loss)
optimizer = torch.optim.AdamW(stage.submod.parameters(), lr=0.003)
text = torch.randint(VOCABULARY, (MICROBATCHES * MICROBATCH_SIZE, LENGTH + 1))
inputs, targets = text[:, :-1].contiguous(), text[:, 1:].contiguous()

for step in range(STEPS):
    losses = []
    schedule.step(*([inputs] if stage.is_first else []), target=targets, losses=losses)
    optimizer.step()
    optimizer.zero_grad()
    if losses:
        print(f"step {step + 1}: loss {torch.stack(losses).mean().item():.6f}")

dist.destroy_process_group()
