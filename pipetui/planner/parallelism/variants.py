"""The ways to spread experts and shard weights that some degrees leave open."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from pipetui.costs.gpus.degrees import divisors
from pipetui.costs.gpus.devices import Gpu
from pipetui.costs.models.architecture import Architecture
from pipetui.estimates.trainers import trainer_of
from pipetui.settings.model import Settings

Choice = dict[str, Any]
Pins = Mapping[str, Any]


def expert_choices(model: Architecture, gpu: Gpu, gpus: int, pins: Pins) -> Iterator[Choice]:
    """For a pipeline rank of so many GPUs.

    Expert TP copies each expert's tokens, so it is tried only at the largest EP.
    """
    routed, pinned_tp = model.routed_experts, pins.get("expert_tensor_parallel")
    max_ep = math.gcd(routed, gpus) if routed else 1
    ep_sizes = [pins["expert_parallel"]] if "expert_parallel" in pins else divisors(max_ep)
    for ep in (each for each in ep_sizes if max_ep % each == 0):
        possible = divisors(gpus // ep) if routed else [1]
        if pinned_tp:
            tp_sizes = [pinned_tp] if pinned_tp in possible else []
        else:
            tp_sizes = [n for n in possible if n == 1 or (ep == ep_sizes[-1] and n <= gpu.per_node)]
        for tp in tp_sizes:
            yield {"expert_parallel": ep, "expert_tensor_parallel": tp}


def sharding_choices(settings: Settings, gpu: Gpu, pins: Pins) -> Iterator[Choice]:
    """Unasked, weights are sharded only without a pipeline, whose stages would keep them gathered.

    A group is all the replicas, or those of one node, which then gather over its fast links.
    """
    replicas = settings.context_parallel * settings.data_parallel
    if trainer_of(settings).always_shards_weights:
        switches = [settings.shard_optimizer]
    elif "shard_weights" in pins:
        switches = [pins["shard_weights"]]
    else:
        may_shard = settings.processes == 1 and replicas > 1 and settings.shard_optimizer
        switches = [False, True] if may_shard else [False]
    in_node = math.gcd(replicas, max(1, gpu.per_node // settings.tensor_parallel))
    for is_sharded in switches:
        groups = [None, in_node] if is_sharded and 1 < in_node < replicas else [None]
        if pinned := pins.get("shard_group"):
            groups = [] if replicas % pinned else [pinned]
        yield from ({"shard_weights": is_sharded, "shard_group": group} for group in groups)
