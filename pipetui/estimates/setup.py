"""A real model, its GPUs, and how it is spread over them."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from pipetui.base.text import byte_size
from pipetui.costs.formats import (
    BF16,
    FP8,
    MIXED_BF16,
    PRODUCT_BYTES,
    STATE_BYTES,
    Formats,
    Sharding,
)
from pipetui.costs.gpus.degrees import Degrees
from pipetui.costs.gpus.devices import Gpu
from pipetui.costs.models.architecture import Architecture, ModelUnit
from pipetui.costs.models.configs import load_config
from pipetui.costs.models.families.keys import ModelConfig, Size
from pipetui.costs.models.tensors import Module, Modules
from pipetui.costs.transformer import SELECTIVE
from pipetui.estimates.gpu_files import GB, load_gpu
from pipetui.estimates.rules import check_setup
from pipetui.estimates.trainers import Trainer, trainer_of
from pipetui.settings.model import Settings

USUAL_GPU = "H100"


class Groups(NamedTuple):
    """The sizes of two groups of GPUs: one for the dense parameters, and one for the experts'."""

    dense: int
    experts: int


@dataclass(frozen=True)
class Setup:
    """What an estimate is for. Its formulas read their switches from the settings."""

    settings: Settings
    architecture: Architecture
    gpu: Gpu
    degrees: Degrees
    trainer: Trainer
    formats: Formats
    sharding: Sharding

    @cached_property
    def tokens(self) -> float:
        """Those of a microbatch that one GPU of the context-parallel group has."""
        settings = self.settings
        return settings.sequences_per_microbatch * settings.sequence_length / self.degrees.context

    @cached_property
    def hidden_bytes(self) -> float:
        """What those tokens take between two layers."""
        return self.formats.activation * self.tokens * self.architecture.width

    @cached_property
    def microbatch_flops(self) -> float:
        """The model FLOPs of those tokens, forward and backward, on one GPU of the TP group."""
        flops = self.architecture.flops_per_token(self.settings.sequence_length)
        return self.tokens * flops / self.degrees.tensor

    @cached_property
    def microbatch_setups(self) -> list[tuple["Setup", int]]:
        """A setup for each length in the first step, with how many microbatches have it."""
        if not (lengths := self.settings.lengths):
            return [(self, self.settings.microbatches)]
        counts = Counter(lengths.steps[0]).items()
        return [(setup_of(at_length(self.settings, length)), count) for length, count in counts]

    @property
    def sequence_shards(self) -> int:
        return self.degrees.tensor if self.settings.sequence_parallel else 1

    @property
    def copies(self) -> Groups:
        """How many GPUs have the same dense weights, and how many the same experts."""
        degrees = self.degrees
        return Groups(degrees.context * degrees.data, degrees.per_rank // degrees.expert_spread)

    @cached_property
    def shards(self) -> Groups:
        """How many of those share one copy of what is sharded."""
        (dense, experts), settings = self.copies, self.settings
        if not (settings.shard_optimizer or settings.shard_weights):
            dense = self.degrees.context  # torchtitan shards over these in any case
        dense = settings.shard_group or dense
        in_group = max(1, dense * self.degrees.tensor // self.degrees.expert_spread)
        return Groups(dense, math.gcd(experts, in_group))

    def parameters_of(self, unit: ModelUnit) -> tuple[float, float]:
        """The dense parameters and the experts' that one GPU computes with."""
        degrees, tensors = self.degrees, unit.tensors
        tp_sharded = tensors.tp_sharded
        if unit.uses_embedding and degrees.pipeline > 1:
            tp_sharded += self.architecture.embedding_table  # its stage needs a copy
        dense = tp_sharded / degrees.tensor + tensors.replicated
        return dense, tensors.expert_parameters / degrees.expert_spread

    @cached_property
    def largest_layer(self) -> float:
        """The most parameters that one GPU has of any layer."""
        layers = self.architecture.layer_units
        return max(sum(sum(self.parameters_of(unit)) for unit in layer) for layer in layers)

    @property
    def keeps_stages_gathered(self) -> bool:
        """Whether sharded weights stay gathered from one microbatch to the next."""
        is_pipelined = self.degrees.pipeline > 1
        return self.sharding.weights and is_pipelined and self.trainer.gathered_stages > 0

    @property
    def may_gather_again(self) -> bool:
        """Whether a large enough v would have them gathered again and again."""
        return self.keeps_stages_gathered and self.trainer.gathered_stages < math.inf

    @cached_property
    def recomputed_modules(self) -> Modules:
        """Empty unless recomputation is selective, and goes by module."""
        settings = self.settings
        if settings.recompute_modules:
            return tuple(module for module in Module if module in settings.recompute_modules)
        by_module = settings.recompute == SELECTIVE and self.trainer.recomputes_by_module
        return (Module.CORE_ATTENTION,) if by_module else ()

    @property
    def leading_layers(self) -> int:
        """How many layers at the start of each stage are recomputed or offloaded, if not all."""
        return self.settings.recompute_layers or self.settings.offload_layers

    @property
    def overlaps_tensor_parallel(self) -> bool:
        if self.architecture.has_latent_attention and not self.trainer.overlaps_latent_attention:
            return False
        is_asked_for = self.settings.overlap_tensor_parallel and self.settings.sequence_parallel
        return self.degrees.tensor > 1 and is_asked_for

    @property
    def overlaps_data_parallel(self) -> bool:
        """FSDP always does."""
        return self.settings.overlap_data_parallel or self.sharding.weights

    @property
    def overlaps_expert_parallel(self) -> bool:
        return self.settings.overlap_expert_parallel and self.degrees.expert > 1

    @property
    def merges_token_copies(self) -> bool:
        """Experts that are cut get their tokens from a plain all-to-all."""
        return self.trainer.merges_token_copies and self.degrees.expert_tensor == 1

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
        settings.expert_tensor_parallel or _usual_expert_tensor(settings),
    )


def _usual_expert_tensor(settings: Settings) -> int:
    """Tensor parallelism cuts an expert only where expert parallelism has not spread them."""
    if settings.tensor_parallel == 1 or not architecture_of(settings).routed_experts:
        return 1
    return settings.tensor_parallel // math.gcd(settings.tensor_parallel, settings.expert_parallel)


def setup_of(settings: Settings) -> Setup:
    """Raises SettingError for settings that do not suit the model, the GPU or each other."""
    model, gpu, degrees = architecture_of(settings), gpu_of(settings), degrees_of(settings)
    check_setup(settings, model, gpu, degrees)
    trainer = trainer_of(settings)
    is_fsdp = settings.shard_weights or trainer.always_shards_weights
    sharding = Sharding(is_fsdp, is_fsdp, is_fsdp or settings.shard_optimizer)
    formats = _formats_of(settings, trainer, is_fsdp=is_fsdp)
    return Setup(settings, model, gpu, degrees, trainer, formats, sharding)


def at_length(settings: Settings, length: float) -> Settings:
    """For microbatches that all have this length, padded so that the GPUs can share a sequence."""
    context = 2 * settings.context_parallel if settings.context_parallel > 1 else 1
    unit = context * (settings.tensor_parallel if settings.sequence_parallel else 1)
    return replace(settings.evened(), sequence_length=math.ceil(length / unit) * unit)


def keeps_weights_quantized(settings: Settings) -> bool:
    """Whether Megatron can do without 16-bit weights, as its optimizer gives it quantized ones."""
    is_sharded = settings.shard_optimizer or settings.shard_weights
    return settings.precision != BF16 and is_sharded and not settings.offload_optimizer


def _formats_of(settings: Settings, trainer: Trainer, *, is_fsdp: bool) -> Formats:
    product = PRODUCT_BYTES[settings.precision]
    formats = MIXED_BF16._replace(
        product_weight=product,
        gradient=STATE_BYTES[settings.gradient_precision],
        moment=STATE_BYTES[settings.optimizer_precision],
    )
    if settings.precision != BF16 and trainer.keeps_quantized:
        # The backward needs a transposed copy.
        original = 0 if keeps_weights_quantized(settings) else formats.weight
        formats = formats._replace(product_input=product, stored_weight=original + 2 * product)
    if settings.precision == FP8:
        formats = formats._replace(sent_weight=product)
    if is_fsdp and trainer.steps_sharded_weights:
        formats = formats._replace(stored_weight=formats.master_weight, master_weight=0)
    return formats


def architecture_of(settings: Settings) -> Architecture:
    if not settings.model:
        return Architecture.of_built_in(settings.transformer, settings.mtp_layers)
    config = load_config(settings.model)
    width = settings.dim or config.size.dim
    size = Size(settings.layers, settings.heads, width, settings.vocab_size, settings.mtp_layers)
    return _architecture(config, size, settings.sequence_length)


@lru_cache(maxsize=16)
def _architecture(config: ModelConfig, size: Size, sequence_length: int) -> Architecture:
    return config.architecture(size).for_length(sequence_length)


def gpu_of(settings: Settings) -> Gpu:
    gpu = load_gpu(settings.gpu or USUAL_GPU)
    return gpu._replace(
        efficiency=settings.efficiency or gpu.efficiency,
        network_speed=GB * settings.network_speed if settings.network_speed else gpu.network_speed,
    )
