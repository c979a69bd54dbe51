"""The keys of a profile's [plan] table."""

import re
from dataclasses import dataclass
from typing import Any

from pipetui.base.errors import InputError
from pipetui.base.text import quoted
from pipetui.schedules.schedule import MAX_MICROBATCHES, MAX_VIRTUAL_STAGES
from pipetui.settings.fields import fields_of, setting
from pipetui.settings.model import COST_FIELDS, COST_SOURCES, FIELDS, FRAMEWORKS
from pipetui.settings.sweep_options import MAX_ROUNDS
from pipetui.settings.values import (
    Choice,
    Integer,
    ListOf,
    Number,
    ScheduleName,
    to_number,
    to_text,
)

_BYTES = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "kB": 10**3, "MB": 10**6, "GB": 10**9}
_LARGEST = 1e12
AUTO, WHOLE, SPLIT = "auto", "whole", "split"


@dataclass(frozen=True)
class ByteLimit:
    amount: float
    unit: str

    @property
    def bytes(self) -> int:
        return int(self.amount * _BYTES[self.unit])

    def __str__(self) -> str:
        return f"{to_text(self.amount)}{self.unit}"


@dataclass(frozen=True)
class Memory:
    """A number of microbatches, or a size."""

    metavar: str = "N|512MiB"

    def parse(self, raw: object) -> float | ByteLimit:
        units = {unit.lower(): unit for unit in _BYTES}
        size = re.fullmatch(r"(.+?)([kmg]i?b)", str(raw).strip().lower()[:100])
        try:
            amount = to_number(size[1] if size else raw)
        except InputError:
            amount = -1
        if not 0 <= amount <= _LARGEST:
            raise InputError(
                f"must be a number of microbatches or a size such as 512MiB, not {quoted(raw)}."
            )
        return ByteLimit(amount, units[size[2]]) if size else amount


def _pin(name: str, blank: str = "search") -> Any:
    own = FIELDS[name]
    return setting(None, "plan", own.label, own.kind, own.help, blank)


@dataclass(frozen=True)
class PlanOptions:
    """What a plan is asked for. The fields from `schedule` on are pins, and searched if unset.

    Those from `processes` on count only in a search of degrees. Any other search takes
    the settings' values.
    """

    # fmt: off
    memory: float | ByteLimit | None = setting(
        None, "plan", "Memory limit", Memory(),
        "Activations that a rank may hold: microbatches, or a size with the model or a timeline. "
        "A plan from a timeline keeps to what its job held.",
        "none")
    costs_from: str | None = setting(
        None, "plan", "Costs from", Choice(tuple(COST_SOURCES)),
        "typed takes the F, I and W figures; model predicts the built-in model on this machine.",
        "as in [costs]")
    layer_costs: tuple[float, ...] | None = setting(
        None, "plan", "Layer costs", ListOf(Number()),
        "Each layer's cost, as in 0.1,80x1,4. A stage costs its layers' sum times F, I and W.",
        "none")
    layer_memory: tuple[float, ...] | None = setting(
        None, "plan", "Layer memory", ListOf(Number()),
        "What each of those layers holds, relative to the others, as in 0,80x1,3.", "equal")
    stage_layers: tuple[int, ...] | None = setting(
        None, "plan", "Stage layers", ListOf(Integer(0, 10_000)),
        "How many layers each stage of the timeline held. The split, v and P can then change.",
        "as recorded")
    backwards: str = setting(
        AUTO, "plan", "Backwards", Choice((AUTO, WHOLE, SPLIT)),
        "Whether the plan may use I and W. Under auto, one that a job could load does not.")
    time_limit: float = setting(
        10.0, "plan", "Time limit s", Number(0, 86_400, "S"),
        "Seconds that the search for a better order may take. 0 runs only the heuristic.")
    pairs: int = setting(
        30, "plan", "Pairs", Integer(2, MAX_ROUNDS),
        "Paired steps when the plan is run against 1F1B. More resolve a smaller gain.")

    gpus: int | None = setting(
        None, "plan", "GPUs", Integer(1, 1 << 20),
        "With a global batch, searches how to spread a real model over this many GPUs.",
        "auto")
    global_batch_size: int | None = setting(
        None, "plan", "Global batch", Integer(1, 1 << 20),
        "Sequences in each step, over all the replicas.", "auto")
    for_: str | None = setting(
        None, "plan", "For", Choice(FRAMEWORKS),
        "Searches only what this framework runs, and gives its settings.", "any")

    schedule: str | None = setting(
        None, "plan", "Schedule", ScheduleName(),
        "Pins the schedule, a name or a CSV file, and so skips the order search.", "search")
    virtual_stages: int | None = setting(
        None, "plan", "Stages/rank v", Integer(1, MAX_VIRTUAL_STAGES),
        "Pins v. The search tries every v that the layers allow, or else 1 to 4.", "search")
    group_size: int | None = setting(
        None, "plan", "Group size", Integer(1, MAX_MICROBATCHES),
        "Pins the group size of the schedules that have groups.", "the least")
    placement: str | None = setting(
        None, "plan", "Placement", Choice(("straight", "looped", "v")),
        "Pins how stages lie on ranks: one each, round and round, or down and back.", "search")
    split: tuple[int, ...] | None = setting(
        None, "plan", "Split", ListOf(Integer(1, 10_000)),
        "Pins the units in each stage, as in 6,4, and so the number of stages.", "search")
    # fmt: on
    layout: str | None = _pin("layout")

    processes: int | None = _pin("processes")
    microbatches: int | None = _pin("microbatches")
    microbatch_size: int | None = _pin("microbatch_size")
    tensor_parallel: int | None = _pin("tensor_parallel")
    data_parallel: int | None = _pin("data_parallel")
    context_parallel: int | None = _pin("context_parallel")
    expert_parallel: int | None = _pin("expert_parallel")
    expert_tensor_parallel: int | None = _pin("expert_tensor_parallel")
    shard_weights: bool | None = _pin("shard_weights")
    shard_group: int | None = _pin("shard_group")
    overlap_expert_parallel: bool | None = _pin("overlap_expert_parallel")
    recompute: str | None = _pin("recompute")
    recompute_modules: tuple[str, ...] | None = _pin("recompute_modules")
    recompute_layers: int | None = _pin("recompute_layers")
    offload_optimizer: bool | None = _pin("offload_optimizer")
    offload_layers: int | None = _pin("offload_layers")

    # No key of a profile: whether the order will be written to a file that a job could load.
    is_exported: bool = False

    @property
    def searches_degrees(self) -> bool:
        return bool(self.gpus or self.global_batch_size)


PLAN_FIELDS = fields_of(PlanOptions)
RECOMPUTE_PINS = ("recompute", "recompute_modules", "recompute_layers")
SETUP_PINS = (
    *("processes", "microbatches", "microbatch_size"),
    *("tensor_parallel", "data_parallel", "context_parallel", "expert_parallel"),
    *("expert_tensor_parallel", "shard_weights", "shard_group", "overlap_expert_parallel"),
    *RECOMPUTE_PINS,
    *("offload_optimizer", "offload_layers"),
)
TYPED_COSTS = (*COST_FIELDS, "microbatch_costs", "layer_costs", "layer_memory")
