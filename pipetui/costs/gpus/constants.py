"""What is fitted to published runs, beside each GPU's efficiency, and how far off that leaves it.

`make fit` writes all of it to fitted.json.
"""

import json
from pathlib import Path
from typing import NamedTuple

FITTED_FILE = Path(__file__).with_name("fitted.json")
# The kinds of job whose errors are measured apart.
DENSE, QUANTIZED, SHARDED, EXPERTS = "dense", "quantized", "sharded", "experts"


class Constants(NamedTuple):
    """The figures that are the same for every GPU."""

    # These multiply the GPU's efficiency: for products in FP8 or FP4, at their own peak, and for
    # flash attention.
    quantized_efficiency: float
    flash_efficiency: float
    # Bytes that norms, activations and copies move in a forward, for each byte that it saves:
    # in a dense part, among experts, and for attention's scores where it is not flash.
    passes: float
    expert_passes: float
    score_passes: float
    # The share of the memory's speed at which experts' products move weights and gradients.
    expert_memory_efficiency: float
    # The share of a link's speed that a collective reaches, within a node and between nodes.
    node_efficiency: float
    network_efficiency: float
    # Seconds for which a collective or a hand-off holds a GPU, whatever its size.
    latency: float
    # The share of overlapped communication that still holds compute up.
    exposed: float
    # Seconds that the host takes to launch a layer's forward and backward, dense or with experts.
    launch_time: float
    expert_launch_time: float


class TimeError(NamedTuple):
    """How estimates compare with the runs of one kind, with each source left out of the fit."""

    runs: int
    mean: float
    # Nine in ten measured steps lay between these multiples of their estimate.
    low: float
    high: float


_fitted = json.loads(FITTED_FILE.read_text("utf-8"))
FITTED = Constants(**_fitted["constants"])
TIME_ERRORS = {kind: TimeError(**error) for kind, error in _fitted["time_errors"].items()}
# The mean error of the fullest GPU's memory, with and without sharded weights.
MEMORY_ERROR: float = _fitted["memory_error"]
SHARDED_MEMORY_ERROR: float = _fitted["sharded_memory_error"]
# By GPU, the precisions that it has published runs in.
CHECKED_PRECISIONS: dict[str, list[str]] = _fitted["checked_precisions"]
