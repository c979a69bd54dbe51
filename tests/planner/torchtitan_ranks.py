"""What the harnesses for both versions of torchtitan do on each rank."""

import json
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.fsdp import FSDPModule
from torch.distributed.pipelining import schedules


def reduce_by_sums(parts):
    for module in torch.nn.ModuleList(parts).modules():
        if isinstance(module, FSDPModule):
            module.set_force_sum_reduction_for_comms(True)  # gloo has no PREMUL_SUM


def modules_with_parameters(part):
    paths = (name.split(".") for name, _ in part.named_parameters())
    return list(dict.fromkeys(".".join(p[:2]) if p[0] == "layers" else p[0] for p in paths))


def write_result(parts, schedule, losses):
    indices = [0]
    if schedule:
        single = isinstance(schedule, schedules.PipelineScheduleSingle)
        indices = [s.stage_index for s in ([schedule._stage] if single else schedule._stages)]
    result = {
        "stages": dict(zip(indices, map(modules_with_parameters, parts), strict=True)),
        "schedule": type(schedule).__name__ if schedule else None,
        "microbatches": schedule._n_microbatches if schedule else 1,
        "losses": losses,
    }
    Path(f"rank{dist.get_rank()}.json").write_text(json.dumps(result))
