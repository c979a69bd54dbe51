"""The frameworks by name."""

from pipetui.planner.targets.megatron import Megatron
from pipetui.planner.targets.target import Target
from pipetui.planner.targets.torch import Torch
from pipetui.planner.targets.torchtitan import Torchtitan
from pipetui.settings.plan_options import PlanOptions

_TARGETS = {target.name: target for target in (Target(), Torch(), Torchtitan(), Megatron())}


def target_of(options: PlanOptions) -> Target:
    return _TARGETS[options.for_ or ""]
