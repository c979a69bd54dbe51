"""Costs that the user types: for a rank, for each stage, or for each layer."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import ClassVar

from pipetui.base.errors import SettingError
from pipetui.base.text import counted, listed
from pipetui.costs.footprint import Footprint
from pipetui.costs.stages import Costs, StageCosts
from pipetui.costs.transformer import FULL
from pipetui.costs.units import Unit, UnitCosts
from pipetui.settings.model import COST_ROWS, FIELDS, MODEL_FIELDS, TYPED
from pipetui.settings.uneven import UNEVEN_KEYS
from pipetui.sources.cost_settings import recompute_notes, typed_costs
from pipetui.sources.source import MODEL_AND_SPLIT, PIPELINE, CostSource, Reasons

MAX_UNITS = 10_000
# Relative sizes are kept as whole numbers, to this many digits.
_SIZE_DIGITS = 6


class TypedSource(CostSource):
    name, title = TYPED, "typed costs"
    reads = (*PIPELINE, *COST_ROWS, *UNEVEN_KEYS, "recompute", "costs_from")
    # The layers bound the number of stages.
    plan_reads = ("layer_costs", "layer_memory", "layers")
    reasons: ClassVar[Reasons] = {
        (*MODEL_AND_SPLIT, "runtime", "device"): (
            "Add --costs-from model to predict the built-in model instead."
        )
    }
    is_saved_by_stage = True

    def costs(self) -> Costs:
        typed = typed_costs(self.settings)
        layer_costs, layer_memory = self.options.layer_costs, self.options.layer_memory
        if layer_costs:
            return by_layer_costs(typed, layer_costs, layer_memory)
        if not layer_memory:
            return typed
        if len(layer_memory) != typed.stages:
            raise SettingError(
                "layer_memory",
                f"layer_memory goes with layer_costs, such as {len(layer_memory)}x1, or with "
                "costs for as many stages.",
            )
        return replace(typed, footprints=_relative_footprints(layer_memory), in_bytes=False)

    def unread_model_notes(self, used: Collection[str] = ()) -> list[str]:
        settings, remedy = self.settings, "Add --costs-from model"
        notes = recompute_notes(settings)
        sizes = [name for name in MODEL_FIELDS if FIELDS[name].section == "model"]
        if unread := [name for name in self.changed(sizes) if name not in used]:
            verb, them = ("has", "it") if len(unread) == 1 else ("have", "them")
            notes.append(
                f"The profile's {listed(unread, 'and')} {verb} no effect on typed costs. "
                f"{remedy} to use {them}."
            )
        if settings.recompute == FULL:
            notes.append(
                f"recompute adds a forward to each backward. {remedy} to see what it saves."
            )
        if settings.split and "split" not in used and not typed_costs(settings).stages:
            notes.append(f"split does not change a prediction from typed costs. {remedy}.")
        return notes


def by_layer_costs(
    typed: StageCosts, layer_costs: Sequence[float], layer_memory: Sequence[float] | None = None
) -> UnitCosts:
    """Each layer takes its cost times the typed F, I, W and B."""
    if len(layer_costs) > MAX_UNITS:
        raise SettingError("layer_costs", f"layer_costs may list up to {MAX_UNITS:,} layers.")
    for name, cost in typed.as_settings.items():
        if isinstance(cost, tuple):
            raise SettingError(
                name, f"{name} lists each stage's cost, and layer_costs would too: give one number."
            )
    footprints = _relative_footprints(layer_memory or [1] * len(layer_costs))
    if len(footprints) != len(layer_costs):
        lengths = f"{counted(len(footprints), 'layer')}, but layer_costs lists {len(layer_costs)}"
        raise SettingError("layer_memory", f"layer_memory lists {lengths}.")
    forward, inputs, weights, whole = (time for (time,) in typed.times(1, 1).values())
    units = tuple(
        Unit(cost * forward, cost * inputs, cost * weights, cost * whole, footprint)
        for cost, footprint in zip(layer_costs, footprints, strict=True)
    )
    return replace(
        UnitCosts(units, is_by_layer=True, **typed.common()),
        has_own_backward=typed.backward is not None,
        in_bytes=False,
        description=f"typed, for {len(units)} layers",
    )


def _relative_footprints(sizes: Sequence[float]) -> tuple[Footprint, ...]:
    """With activations in these proportions, as the least whole numbers."""
    if not any(sizes):
        raise SettingError("layer_memory", "layer_memory must be above 0 for at least one layer.")
    power = math.floor(math.log10(max(sizes)))
    scaled = [round(Decimal(size).scaleb(_SIZE_DIGITS - power)) for size in sizes]
    common = math.gcd(*scaled)
    return tuple(Footprint(activations=size // common) for size in scaled)
