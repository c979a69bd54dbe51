"""How the forms group the settings that are folded away."""

from pipetui.settings.model import GPU_FIELDS

REAL_MODEL, DEGREES, SAVING_MEMORY = "Real model", "Parallelism", "Saving memory"
PRECISION, OVERLAP, HARDWARE, DETAILS = "Precision", "Overlap", "Cluster", "Model details"
_NAMED = {
    REAL_MODEL: ("model", "gpu", "for_"),
    DEGREES: (
        *("tensor_parallel", "data_parallel", "context_parallel"),
        *("expert_parallel", "expert_tensor_parallel", "layout"),
    ),
    PRECISION: ("precision", "gradient_precision", "optimizer_precision"),
    SAVING_MEMORY: (
        *("recompute_modules", "recompute_layers", "shard_optimizer", "shard_weights"),
        *("shard_group", "offload_optimizer", "offload_layers", "sequence_parallel"),
        *("flash_attention", "headroom"),
    ),
    OVERLAP: ("overlap_tensor_parallel", "overlap_data_parallel", "overlap_expert_parallel"),
    HARDWARE: ("network_speed", "efficiency"),
}
_OTHERS = tuple(name for name in GPU_FIELDS if all(name not in x for x in _NAMED.values()))
GPU_SECTIONS = _NAMED | {DETAILS: _OTHERS}
# These show only once there is a real model or a GPU.
NEEDS_MODEL_OR_GPU = tuple(title for title in GPU_SECTIONS if title != REAL_MODEL)
