"""A plan's stages in whole layers, as Megatron and torchtitan take them."""

from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, NamedTuple

from pipetui.settings.jobs import even_layers

if TYPE_CHECKING:
    from pipetui.planner.plan import Plan


class StageLayers(NamedTuple):
    has_embedding: bool
    layers: range
    mtp_layers: int
    has_head: bool


def stage_layers(plan: "Plan") -> list[StageLayers]:
    """A list of layer costs starts with the embedding and ends with the head."""
    request, split = plan.request, plan.split
    layers, per_layer = request.settings.layers, 2
    if request.workload.units and not request.is_of_model:
        layers, per_layer = len(request.workload.units) - 2, 1
    elif not (split and request.workload.units):
        split = even_layers(layers, plan.schedule.stages, 0)
    assert split is not None
    units, after_layers = sum(split), 1 + per_layer * layers

    def layers_before(unit: int) -> int:
        return (min(max(unit, 1), after_layers) - 1) // per_layer

    return [
        StageLayers(
            first == 0,
            range(layers_before(first), layers_before(end)),
            len(range(max(first, after_layers), min(end, units - 1))),
            end == units,
        )
        for first, end in pairwise((0, *accumulate(split)))
    ]
