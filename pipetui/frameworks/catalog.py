"""The frameworks by name."""

from pipetui.frameworks.framework import Framework
from pipetui.frameworks.megatron.framework import Megatron
from pipetui.frameworks.torch import Torch
from pipetui.frameworks.torchtitan.flags import TorchtitanFlags
from pipetui.frameworks.torchtitan.recipe import TorchtitanRecipe
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import PlanOptions

_FRAMEWORKS = {
    framework.name: framework
    for framework in (Framework(), Torch(), TorchtitanFlags(), TorchtitanRecipe(), Megatron())
}


def framework_of(options: PlanOptions | Settings) -> Framework:
    return _FRAMEWORKS[options.for_ or ""]
