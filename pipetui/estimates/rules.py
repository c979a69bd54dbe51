"""Which settings of an estimate go together, and with a model and a GPU."""

from pipetui.base.errors import SettingError
from pipetui.base.text import counted, listed
from pipetui.costs.gpus.degrees import Degrees, check_degrees, require_divisor
from pipetui.costs.gpus.devices import BUNDLED_GPUS, Gpu
from pipetui.costs.models.architecture import Architecture
from pipetui.costs.transformer import FULL
from pipetui.estimates.gpu_files import load_gpu
from pipetui.settings.model import RECOMPUTE_DETAILS, Settings


def check_setup(settings: Settings, model: Architecture, gpu: Gpu, degrees: Degrees) -> None:
    """Raises SettingError for the first setting that does not."""
    check_degrees(model, degrees, settings.sequence_length, settings.sequence_parallel)
    check_precision(settings.precision, gpu)
    check_savings(settings, model)
    if settings.overlap_expert_parallel and degrees.expert == 1:
        message = (
            "overlap_expert_parallel has no traffic to hide unless expert_parallel is above 1."
        )
        raise SettingError("overlap_expert_parallel", message)
    if group := settings.shard_group:
        if not (settings.shard_optimizer or settings.shard_weights):
            message = "shard_group needs shard_weights or shard_optimizer on."
            raise SettingError("shard_group", message)
        replicas = degrees.context * degrees.data
        words = f"the {counted(replicas, 'replica')} of the weights (CP × DP)"
        require_divisor("shard_group", group, replicas, words)


def check_precision(precision: str, gpu: Gpu) -> None:
    if precision in gpu.peaks:
        return
    if gpu.name in BUNDLED_GPUS:
        others = (name for name in BUNDLED_GPUS if precision in load_gpu(name).peaks)
        remedy = f"a GPU that has it: {listed(others)}"
    else:
        remedy = f"give {precision}_tflops in its file"
    raise SettingError(
        "precision", f"The {gpu.name} has no {precision}. Use {listed(gpu.peaks)}, or {remedy}."
    )


def check_savings(settings: Settings, model: Architecture) -> None:
    for name, needed in RECOMPUTE_DETAILS.items():
        if getattr(settings, name) and settings.recompute != needed:
            message = f"{name} goes with recompute {needed}, and that is {settings.recompute}."
            raise SettingError(name, message)
    for name in "recompute_layers", "offload_layers":
        if (count := getattr(settings, name) or 0) > len(model.layers):
            raise SettingError(
                name, f"{name} is {count}, but there are {len(model.layers)} layers."
            )
    if lacking := [each for each in settings.recompute_modules or () if each not in model.modules]:
        message = f"This model has no {listed(lacking)} to recompute: use {listed(model.modules)}."
        raise SettingError("recompute_modules", message)
    if settings.offload_layers and settings.recompute == FULL:
        message = "offload_layers has little to offload with recompute full: use one of the two."
        raise SettingError("offload_layers", message)
