"""A real model, its GPUs, and how it is spread over them."""

from dataclasses import dataclass, replace
from functools import lru_cache

from pipetui.base.text import byte_size
from pipetui.costs.formats import MIXED_BF16, Formats, Sharding
from pipetui.costs.gpus.degrees import Degrees, check_degrees
from pipetui.costs.gpus.devices import Gpu
from pipetui.costs.models.architecture import Architecture
from pipetui.costs.models.configs import load_config, title_of_file
from pipetui.costs.models.families import Config, Size
from pipetui.estimates.gpu_files import GB, load_gpu
from pipetui.settings.model import Settings

USUAL_GPU = "H100"


@dataclass(frozen=True)
class Setup:
    """What an estimate is for. Its formulas read their switches from the settings."""

    settings: Settings
    architecture: Architecture
    gpu: Gpu
    degrees: Degrees
    formats: Formats
    sharding: Sharding

    @property
    def overlaps_tensor_parallel(self) -> bool:
        is_asked_for = self.settings.overlap_tensor_parallel and self.settings.sequence_parallel
        return self.degrees.tensor > 1 and is_asked_for

    @property
    def usable_bytes(self) -> int:
        return int(self.gpu.memory * (1 - self.settings.headroom))

    @property
    def usable_words(self) -> str:
        """As in "72.0 GiB (80 GiB less 10% headroom)"."""
        capacity, headroom = byte_size(self.gpu.memory).replace(".0 ", " "), self.settings.headroom
        return f"{byte_size(self.usable_bytes)} ({capacity} less {headroom:.0%} headroom)"


def degrees_of(settings: Settings) -> Degrees:
    return Degrees(
        settings.processes,
        settings.tensor_parallel,
        settings.context_parallel,
        settings.data_parallel,
        settings.expert_parallel,
    )


def setup_of(settings: Settings) -> Setup:
    """Raises SettingError for degrees that the model cannot be spread by."""
    model, degrees = architecture_of(settings), degrees_of(settings)
    check_degrees(model, degrees, settings.sequence_length, settings.sequence_parallel)
    sharding = Sharding(optimizer_state=settings.shard_optimizer)
    return Setup(settings, model, gpu_of(settings), degrees, MIXED_BF16, sharding)


def architecture_of(settings: Settings) -> Architecture:
    if not settings.model:
        return Architecture.of_built_in(settings.transformer, settings.mtp_layers)
    config = load_config(settings.model)
    width = settings.dim or config.size.dim
    size = Size(settings.layers, settings.heads, width, settings.vocab_size, settings.mtp_layers)
    return _architecture(config, size, settings.sequence_length)


@lru_cache(maxsize=16)
def _architecture(config: Config, size: Size, sequence_length: int) -> Architecture:
    model = config.architecture(size)
    # A learned table must have a row for each token.
    if 0 < model.positions < sequence_length:
        return replace(model, positions=sequence_length)
    return model


def gpu_of(settings: Settings) -> Gpu:
    gpu = load_gpu(settings.gpu or USUAL_GPU)
    return gpu._replace(
        efficiency=settings.efficiency or gpu.efficiency,
        network_speed=GB * settings.network_speed if settings.network_speed else gpu.network_speed,
    )


def subject_of(settings: Settings) -> str:
    """As in "gpt2 on H100"."""
    model = title_of_file(settings.model) if settings.model else "The built-in model"
    return f"{model} on {gpu_of(settings).name}"


def degree_words(settings: Settings) -> str:
    """As in "P 8 × TP 4 × DP 16". Experts are spread over some of those GPUs."""
    words = f"P {settings.processes} × TP {settings.tensor_parallel}"
    if settings.context_parallel > 1:
        words += f" × CP {settings.context_parallel}"
    words += f" × DP {settings.data_parallel}"
    if settings.expert_parallel > 1:
        words += f", EP {settings.expert_parallel}"
    return words
