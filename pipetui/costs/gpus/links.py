"""How long a GPU's share of each kind of communication takes.

GPUs are numbered as Megatron numbers them: tensor ranks side by side, then context, then data,
and the pipeline's ranks furthest apart.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pipetui.costs.gpus.constants import Constants
from pipetui.costs.gpus.degrees import Degrees
from pipetui.costs.gpus.devices import Gpu

# The share of a link's speed that a send straight to its receiver is assumed to reach.
DIRECT_EFFICIENCY = 0.8


class Transfer(NamedTuple):
    """The seconds of some collectives: as they run alone, and were the links kept full."""

    alone: float = 0.0
    at_best: float = 0.0

    def plus(self, other: "Transfer") -> "Transfer":
        return Transfer(self.alone + other.alone, self.at_best + other.at_best)

    def times(self, count: float) -> "Transfer":
        return Transfer(count * self.alone, count * self.at_best)


@dataclass(frozen=True)
class Links:
    """The links between a job's GPUs."""

    gpu: Gpu
    degrees: Degrees
    constants: Constants

    @property
    def crosses_nodes(self) -> bool:
        return self.degrees.gpus > self.gpu.per_node

    @property
    def hand_off_speed(self) -> float:
        """Every hand-off is given the slowest link that any of them takes."""
        speed = self.gpu.network_speed if self.crosses_nodes else self.gpu.pair_speed
        return speed * DIRECT_EFFICIENCY

    def ring(self, size: float, members: int, apart: int = 1) -> Transfer:
        """An all-gather or a reduce-scatter of this many bytes, among GPUs so far `apart`.

        Each member sends (p − 1) / p of the bytes. Thakur et al., Optimization of Collective
        Communication Operations in MPICH (2005), section 4.1.
        """
        if members == 1:
            return Transfer()
        gpu, sent = self.gpu, size * (members - 1) / members
        on_node = min(members, max(1, gpu.per_node // apart))
        within = sent / self._node_speed(on_node) if on_node > 1 else 0.0
        # The members on one node pool their network cards.
        between = sent / (gpu.network_speed * on_node) if on_node < members else 0.0
        constants = self.constants
        alone = max(within / constants.node_efficiency, between / constants.network_efficiency)
        return Transfer(alone, max(within, between) / DIRECT_EFFICIENCY)

    def exposed(self, transfer: Transfer, compute: float) -> float:
        """What is left of a transfer's time behind this much compute, which cannot hide more."""
        return max(transfer.alone * self.constants.exposed, transfer.at_best - compute)

    def all_to_all(self, size: float, per_token: int, *, merges_copies: bool) -> Transfer:
        """Sending tokens of this many bytes in all to their experts, or taking them back.

        If it `merges_copies`, as DeepEP does, a token goes once to each GPU and each node that has
        any of its experts. Otherwise it goes once for each expert.
        """

        def sends(places: int) -> float:
            """How many times a token is expected to be sent to another of these places."""
            if merges_copies:
                return float((places - 1) * (1 - (1 - 1 / places) ** per_token))
            return per_token * (1 - 1 / places)

        gpu, degrees = self.gpu, self.degrees
        nodes = min(degrees.expert, math.ceil(degrees.expert_spread / gpu.per_node))
        within = sends(degrees.expert) / self._node_speed(max(2, degrees.expert // nodes))
        between = sends(nodes) / gpu.network_speed
        alone = max(within / self.constants.node_efficiency, between / DIRECT_EFFICIENCY)
        return Transfer(size * alone, size * max(within, between) / DIRECT_EFFICIENCY)

    def _node_speed(self, members: int) -> float:
        """Where the links are a mesh, a group has only those between its own members."""
        return min(self.gpu.node_speed, self.gpu.pair_speed * (members - 1))
