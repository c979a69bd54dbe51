"""A GPU's figures."""

from collections.abc import Mapping
from typing import NamedTuple

from pipetui.costs.formats import BF16

# Each has a file in the folder `files`.
BUNDLED_GPUS = (
    *("A100-40", "A100-80", "A800", "H100", "H100-96", "H800", "H200", "H20"),
    *("B200", "B300", "GB200", "GB300", "L40S", "RTX-4090", "MI300X", "MI325X"),
)


class Gpu(NamedTuple):
    """One GPU, in FLOPs, bytes and seconds. A link's speed is its own, in one direction."""

    name: str
    # For each precision that it has.
    peaks: Mapping[str, float]
    # The share of the 16-bit peak that matrix products reach.
    efficiency: float
    memory: int
    memory_speed: float
    node_speed: float
    # Between just two GPUs of a node.
    pair_speed: float
    network_speed: float
    # How many GPUs share the fast links, be that a server or a rack.
    per_node: int
    # Its link to its host, and its share of the host's memory.
    host_speed: float
    host_memory: int
    # The precisions in which published runs stand behind its times.
    checked_precisions: tuple[str, ...]

    @property
    def peak(self) -> float:
        return self.peaks[BF16]
