"""Recomputing and offloading, as ladders: each rung saves more memory and takes more time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pipetui.costs.models.tensors import Module, Modules
from pipetui.costs.transformer import FULL, NONE, SELECTIVE
from pipetui.estimates.setup import Setup
from pipetui.planner.parallelism.variants import Pins

# These repeat no product, or only a narrow one.
_CHEAP_MODULES = (Module.NORM, Module.LATENT_UP, Module.EXPERT_ACTIVATION)
_COSTLY_MODULES = (Module.NORM, Module.LATENT_UP, Module.MLP, Module.EXPERTS)


class Saving(NamedTuple):
    """Changes to a setup's settings, under the settings' names. None changes nothing."""

    recompute: str | None = None
    recompute_modules: tuple[str, ...] | None = None
    recompute_layers: int | None = None
    offload_layers: int | None = None
    offload_optimizer: bool | None = None

    @property
    def changes(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    @property
    def layers(self) -> int | None:
        """How many of a stage's layers it is for, if not all."""
        return self.recompute_layers or self.offload_layers


NO_SAVING = Saving()
Ladder = list[Saving]


def first_ladder(setup: Setup, pins: Pins) -> Ladder:
    """No saving, and then the cheapest. Other ladders are tried only if memory is still short."""
    if "recompute" in pins:
        return [NO_SAVING]
    if not setup.trainer.recomputes_by_module:
        return [NO_SAVING, Saving(SELECTIVE)]
    return [NO_SAVING, _recomputing(setup, _CHEAP_MODULES)]


def further_ladders(setup: Setup, pins: Pins, stage_layers: int) -> Iterator[Ladder]:
    """The costlier ladders that the pins leave open, for stages of so many layers."""
    settings, counts = setup.settings, range(1, stage_layers)
    if "recompute" not in pins and not setup.trainer.recomputes_by_module:
        yield [Saving(FULL)]
    elif "recompute" not in pins:
        yield [_recomputing(setup, _COSTLY_MODULES)]
        yield [*(Saving(FULL, recompute_layers=count) for count in counts), Saving(FULL)]
    # Megatron, the one framework that offloads whole layers, does so only on these terms.
    if "offload_layers" not in pins and settings.processes == 1 and settings.recompute == NONE:
        yield [Saving(offload_layers=count) for count in counts]


def with_optimizer_offloaded(ladder: Ladder) -> Ladder:
    return [rung._replace(offload_optimizer=True) for rung in ladder]


def _recomputing(setup: Setup, wanted: Modules) -> Saving:
    """Recomputes the wanted modules that the model has, and attention unless it is flash."""
    if not setup.settings.flash_attention:
        wanted = (Module.CORE_ATTENTION, *wanted)
    modules = (str(module) for module in setup.architecture.modules if module in wanted)
    return Saving(SELECTIVE, tuple(modules))
