"""How the forms group a real model's settings."""

from pipetui.settings.model import GPU_FIELDS

REAL_MODEL, DEGREES, SAVING_MEMORY = "Real model", "Parallelism", "Saving memory"
HARDWARE, DETAILS = "Cluster", "Model details"
_NAMED = {
    REAL_MODEL: ("model", "gpu"),
    DEGREES: ("tensor_parallel", "data_parallel", "context_parallel", "expert_parallel"),
    SAVING_MEMORY: ("shard_optimizer", "sequence_parallel", "flash_attention", "headroom"),
    HARDWARE: ("network_speed", "efficiency", "overlap_tensor_parallel", "overlap_data_parallel"),
}
_OTHERS = tuple(name for name in GPU_FIELDS if all(name not in x for x in _NAMED.values()))
GPU_SECTIONS = _NAMED | {DETAILS: _OTHERS}
# These show only once there is a real model or a GPU.
DEPENDENT = tuple(title for title in GPU_SECTIONS if title != REAL_MODEL)
