"""A user's pipeline of two ranks, with a model of its own."""

import threading

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import pipelining

from pipetui.recording.torch_private import skip_warm_up

_CLASS_NAMES = {
    "gpipe": "ScheduleGPipe",
    "1f1b": "Schedule1F1B",
    "interleaved": "ScheduleInterleaved1F1B",
    "looped-bfs": "ScheduleLoopedBFS",
    "interleaved-zb": "ScheduleInterleavedZeroBubble",
    "zbv": "ScheduleZBVZeroBubble",
    "dualpipev": "ScheduleDualPipeV",
}
# An older torch has fewer.
CLASSES = {
    n: getattr(pipelining, own) for n, own in _CLASS_NAMES.items() if hasattr(pipelining, own)
}
if torch.__version__ < (2, 10):  # its ZBV has a rank send to itself, which gloo cannot
    del CLASSES["zbv"]
MICROBATCHES, WIDTH = 4, 16


def layers(_stage):
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout(0.1), nn.Tanh())


def _stage(module, index, stages, group):
    shapes = {}
    if isinstance(module, nn.parallel.DistributedDataParallel):  # inferring them breaks it
        shapes["input_args"] = torch.empty(2, WIDTH, requires_grad=index > 0)
        shapes["output_args"] = torch.empty(2, WIDTH, requires_grad=True)
    cpu = torch.device("cpu")
    return skip_warm_up(pipelining.PipelineStage(module, index, stages, cpu, group=group, **shapes))


class Pipeline:
    """With a `csv`, `name` only places the stages."""

    def __init__(self, name, group, module=layers, csv=None):
        torch.manual_seed(dist.get_rank())
        rank, is_single = dist.get_rank(group), name in ("gpipe", "1f1b")
        indexes = [rank] if is_single else [rank, 3 - rank if "v" in name[-1] else rank + 2]
        self.stages = [_stage(module(i), i, 2 * len(indexes), group) for i in indexes]
        stages = self.stages[0] if is_single and not csv else self.stages
        build = pipelining.schedules._PipelineScheduleRuntime if csv else CLASSES[name]
        self.schedule = build(stages, MICROBATCHES, loss_fn=nn.functional.mse_loss)
        if csv:
            self.schedule._load_csv(str(csv))
        self.parameters = [p for stage in self.stages for p in stage.submod.parameters()]
        self.optimizer = torch.optim.SGD(self.parameters, lr=0.1)
        self.losses = []

    def step(self, method="step"):
        batch, losses = torch.randn(2 * MICROBATCHES, WIDTH), []
        inputs = [batch] if self.stages[0].is_first else []
        getattr(self.schedule, method)(*inputs, target=batch, losses=losses)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.losses += [sum(loss.item() for loss in losses) / MICROBATCHES] if losses else []

    def train(self, context):
        with context:
            self.step()
            self.step()
        return [self.losses, [parameter.tolist() for parameter in self.parameters]]

    def callables(self):
        owners = self.schedule, *self.stages, pipelining.schedules
        found = [{k: v for k, v in vars(owner).items() if callable(v)} for owner in owners]
        return found, threading.active_count()
