"""Recomputing and offloading, as ladders whose each rung saves more memory and takes more time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pipetui.costs.models.tensors import Module
from pipetui.costs.transformer import FULL, NONE, SELECTIVE
from pipetui.estimates.setup import Setup
from pipetui.planner.parallelism.variants import Pins

# These repeat no product, or only a narrow one.
_CHEAP_MODULES = (Module.NORM, Module.LATENT_UP, Module.EXPERT_ACTIVATION)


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


def ladders_of(setup: Setup, pins: Pins, stage_layers: int, *, may_offload: bool) -> list[Ladder]:
    """Those that the pins leave open, for stages of so many layers.

    With `may_offload`, each ladder is there again with the optimizer in the host's memory.
    """
    ladders = [] if "recompute" in pins else list(_recomputing(setup, stage_layers))
    settings = setup.settings
    # Megatron, the one framework that offloads whole layers, does so only on these terms.
    if "offload_layers" not in pins and settings.processes == 1 and settings.recompute == NONE:
        ladders.append([Saving(offload_layers=count) for count in range(1, stage_layers)])
    if may_offload and "offload_optimizer" not in pins:
        ladders += [
            [rung._replace(offload_optimizer=True) for rung in (NO_SAVING, *ladder)]
            for ladder in ladders or [[]]
        ]
    return ladders


def _recomputing(setup: Setup, stage_layers: int) -> Iterator[Ladder]:
    if setup.trainer.kept_products:
        yield [Saving(SELECTIVE), Saving(FULL)]
        return
    cheap = [module for module in setup.architecture.modules if module in _CHEAP_MODULES]
    if not setup.settings.flash_attention:
        cheap.insert(0, Module.CORE_ATTENTION)
    # Recomputing all of the experts takes in their activation.
    costly = [module for module in cheap if module is not Module.EXPERT_ACTIVATION]
    costly += [x for x in setup.architecture.modules if x in (Module.MLP, Module.EXPERTS)]
    yield [Saving(SELECTIVE, tuple(map(str, modules))) for modules in (cheap, costly)]
    yield [*(Saving(FULL, recompute_layers=n) for n in range(1, stage_layers)), Saving(FULL)]
