"""How each framework uses memory and links, where they differ under the same settings."""

import math
from typing import NamedTuple

from pipetui.settings.model import MEGATRON, TORCH, TORCHTITAN, TORCHTITAN_0_4, Settings


class Trainer(NamedTuple):
    """The defaults are Megatron's."""

    title: str
    # Whether a stage allocates a buffer for every microbatch that it will receive.
    has_receive_buffers: bool = False
    # Whether sharded weights are 32-bit and stepped in place, and become 16-bit when gathered.
    steps_sharded_weights: bool = False
    # Whether it shards the weights wherever it shards the optimizer.
    always_shards_weights: bool = False
    # In a pipeline, how many of a rank's stages keep their sharded weights gathered. With none,
    # each layer is gathered for each microbatch, as it is without a pipeline.
    gathered_stages: float = 0
    # Whether a token goes just once to a GPU or a node that has several of its experts.
    merges_token_copies: bool = True
    # Whether a product in fewer than 16 bits keeps its input and its weights in that precision.
    keeps_quantized: bool = True
    # Given no modules, selective recomputation keeps attention's output and this share of the
    # products, and repeats the rest. With 0, it repeats only attention itself.
    kept_products: float = 0
    overlaps_latent_attention: bool = False
    # For each logit, the bytes that the loss needs for a while beside the 4 that it saves.
    loss_scratch: int = 2
    # In how many pieces the head and the loss run, each with its backward, so that none is saved.
    loss_chunks: int = 1

    @property
    def recomputes_by_module(self) -> bool:
        return not self.kept_products


_MEGATRON = Trainer("Megatron")
_TORCH_FSDP = Trainer(
    "torch's FSDP",
    has_receive_buffers=True,
    steps_sharded_weights=True,
    gathered_stages=3,
    keeps_quantized=False,
    kept_products=1 / 2,
    overlaps_latent_attention=True,
    # The 16-bit logits, and the 32-bit gradients of the log-softmax and of the logits.
    loss_scratch=10,
)
_TORCHTITAN = _TORCH_FSDP._replace(
    title="torchtitan 0.3", always_shards_weights=True, merges_token_copies=False
)
_BY_NAME = {
    MEGATRON: _MEGATRON,
    TORCH: _TORCH_FSDP._replace(title="torch"),
    TORCHTITAN: _TORCHTITAN,
    TORCHTITAN_0_4: _TORCHTITAN._replace(
        title="torchtitan 0.4",
        has_receive_buffers=False,  # its torch allocates them as they are needed
        gathered_stages=math.inf,
        kept_products=1,
        loss_chunks=8,
    ),
}


def trainer_of(settings: Settings) -> Trainer:
    """With none named, the one that most jobs with these settings run on."""
    if settings.for_:
        return _BY_NAME[settings.for_]
    return _TORCH_FSDP if settings.shard_weights else _MEGATRON
