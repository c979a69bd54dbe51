"""A setup in a few words."""

from pipetui.base.text import counted
from pipetui.costs.formats import BF16
from pipetui.costs.models.configs import title_of_file
from pipetui.costs.transformer import NONE
from pipetui.estimates.setup import degrees_of, gpu_of
from pipetui.settings.model import Settings


def subject_of(settings: Settings) -> str:
    """As in "gpt2 on H100"."""
    model = title_of_file(settings.model) if settings.model else "The built-in model"
    precision = "" if settings.precision == BF16 else f" in {settings.precision}"
    return f"{model} on {gpu_of(settings).name}{precision}"


def saving_words(settings: Settings) -> list[str]:
    """What saves memory, as in "recompute 3 layers" or "FSDP"."""
    words = []
    if settings.shard_weights:
        words.append(f"FSDP in {settings.shard_group}s" if settings.shard_group else "FSDP")
    if settings.recompute_modules:
        words.append(f"recompute {'+'.join(settings.recompute_modules)}")
    elif settings.recompute_layers:
        words.append(f"recompute {counted(settings.recompute_layers, 'layer')} a stage")
    elif settings.recompute != NONE:
        words.append(f"{settings.recompute} recompute")
    if settings.offload_layers:
        words.append(f"offload {counted(settings.offload_layers, 'layer')}")
    if settings.offload_optimizer:
        words.append("offload the optimizer")
    return words


def degree_words(settings: Settings) -> str:
    """As in "P 8 × TP 4 × DP 16". Experts are spread over some of those GPUs."""
    words = f"P {settings.processes} × TP {settings.tensor_parallel}"
    if settings.context_parallel > 1:
        words += f" × CP {settings.context_parallel}"
    words += f" × DP {settings.data_parallel}"
    if settings.expert_parallel > 1:
        words += f", EP {settings.expert_parallel}"
    if (slices := degrees_of(settings).expert_tensor) > 1:
        words += f", expert TP {slices}"
    return words
