"""The single changes that are tried on a job. None of them changes what it trains."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from pipetui.base.text import counted
from pipetui.costs.transformer import NONE
from pipetui.estimates.setup import Setup
from pipetui.estimates.words import saving_words
from pipetui.frameworks.megatron.layout import layout_of_split
from pipetui.jobs.job_size import size_flags, with_job_size
from pipetui.planner.cuts import balanced
from pipetui.planner.parallelism.savings import first_ladder, further_ladders
from pipetui.schedules.groups import needed_group
from pipetui.settings.model import Settings
from pipetui.sources.gpu import GpuSource

# Megatron leaves these off unless it is told, and they cost no memory.
FREE_SWITCHES = {
    "shard_optimizer": "Shard the optimizer",
    "overlap_data_parallel": "Overlap the replicas' traffic",
    "sequence_parallel": "Turn sequence parallelism on",
    "overlap_tensor_parallel": "Overlap TP traffic",
    "flash_attention": "Use flash attention",
}
_TRADES = {
    "overlap_expert_parallel": (
        "Overlap the experts' traffic",
        "Stop overlapping the experts' traffic",
    ),
    "shard_weights": ("Shard the weights (FSDP)", "Stop sharding the weights"),
    "offload_optimizer": ("Offload the optimizer", "Keep the optimizer on the GPUs"),
}
_COUNTS = {
    "processes": "P",
    "virtual_stages": "v",
    "tensor_parallel": "TP",
    "context_parallel": "CP",
    "expert_parallel": "EP",
    "expert_tensor_parallel": "the experts' TP",
    "microbatch_size": "the microbatch size",
}
_NO_RECOMPUTE = {"recompute": NONE, "recompute_modules": None, "recompute_layers": None}


class Move(NamedTuple):
    """New values for some settings. Of several moves of one `kind`, only the best is advised."""

    kind: str
    title: str
    values: dict[str, Any]


def moves_for(setup: Setup, *, fits: bool) -> Iterator[Move]:
    settings = setup.settings
    for name, title in FREE_SWITCHES.items():
        if not getattr(settings, name):
            needs = {"sequence_parallel": True} if name == "overlap_tensor_parallel" else {}
            yield Move(name, title, {name: True} | needs)
    for name, (turn_on, turn_off) in _TRADES.items():
        is_on = getattr(settings, name)
        if name != "shard_weights" or is_on or settings.processes == 1:
            needs = {"shard_optimizer": True} if name == "offload_optimizer" and not is_on else {}
            yield Move(name, turn_off if is_on else turn_on, {name: not is_on} | needs)
    yield from _count_moves(settings, (2,) if fits else (2, 4, 8))
    yield from _saving_moves(setup)
    if settings.processes > 1:
        yield Move("layout", "Balance the stages", {"layout": _balanced_layout(settings)})


def moved(setup: Setup, move: Move) -> Settings:
    """On the same GPUs and with the same global batch. Raises InputError if that cannot be."""
    job = setup.settings
    settings = replace(job, **move.values)
    if move.kind in ("processes", "virtual_stages"):
        stages = settings.virtual_stages if settings.processes > 1 else None
        schedule = "interleaved" if (stages or 1) > 1 else "1f1b"
        settings = replace(settings, layout=None, virtual_stages=stages, schedule=schedule)
    settings = with_job_size(settings, size_flags(job, {}))
    shape = settings.processes, settings.microbatches, settings.virtual_stages
    if shape != (job.processes, job.microbatches, job.virtual_stages):
        has_groups = settings.schedule != "1f1b" and settings.processes <= settings.microbatches
        settings = replace(settings, group_size=needed_group(*shape[:2]) if has_groups else None)
    return settings


def _count_moves(settings: Settings, factors: tuple[int, ...]) -> Iterator[Move]:
    """Each count is divided and multiplied by each factor, and v goes further still."""
    for name, title in _COUNTS.items():
        now = getattr(settings, name) or 1
        counts = {count for factor in factors for count in (now // factor, now * factor)}
        if name == "virtual_stages":
            most = settings.layers // settings.processes if settings.processes > 1 else 0
            counts = {count for count in (*counts, 4 * now, 5 * now) if count <= most}
        for count in sorted(counts - {0}):
            values: dict[str, Any] = {name: count}
            if name == "tensor_parallel" and now == 1:
                values["sequence_parallel"] = True
            if name == "tensor_parallel" and settings.expert_tensor_parallel == now > count:
                values["expert_tensor_parallel"] = count
            yield Move(
                name, f"{'Raise' if count > now else 'Lower'} {title} from {now} to {count}", values
            )


def _saving_moves(setup: Setup) -> Iterator[Move]:
    settings = setup.settings
    if settings.recompute != NONE:
        yield Move("recompute", "Stop recomputing", _NO_RECOMPUTE)
    if settings.offload_layers:
        yield Move("offload_layers", "Stop offloading layers", {"offload_layers": 0})
    layers = math.ceil(settings.layers / (settings.processes * (settings.virtual_stages or 1)))
    # A saving is tried on all of a stage's layers (None), and on one to three quarters of them.
    counts = {None, *(math.ceil(layers * quarters / 4) for quarters in (1, 2, 3))}
    ladders = [first_ladder(setup, {})[1:], *further_ladders(setup, {}, layers)]
    for saving in (rung for ladder in ladders for rung in ladder if rung.layers in counts):
        if saving.offload_layers:
            title = f"Offload {counted(saving.offload_layers, 'layer')}"
            yield Move("offload_layers", title, saving.changes)
        else:
            (words,) = saving_words(replace(Settings(), **saving.changes))
            title = words.replace("full recompute", "recompute every layer").capitalize()
            yield Move("recompute", title, _NO_RECOMPUTE | saving.changes)


def _balanced_layout(settings: Settings) -> str:
    """Cuts only between whole layers. MTP layers stay with the head."""
    times = [unit.forward + unit.backward for unit in GpuSource(settings).model_costs().units]
    layers, stages = settings.layers, settings.processes * (settings.virtual_stages or 1)
    work = [times[0], *(sum(times[n : n + 2]) for n in range(1, 2 * layers, 2))]
    work.append(sum(times[1 + 2 * layers :]))
    # Back to units: a layer is two, but the embedding and the head are one each.
    split = [2 * count for count in balanced(work, min(stages, len(work)))]
    split[0] -= 1
    split[-1] += settings.mtp_layers - 1
    return layout_of_split(tuple(split), layers)
