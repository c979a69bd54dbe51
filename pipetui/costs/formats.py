"""The formats in which training keeps its numbers, and which of them the replicas shard."""

from typing import NamedTuple

BF16, FP8, MXFP8, NVFP4 = "bf16", "fp8", "mxfp8", "nvfp4"
# The bytes of a number in a matrix product of each precision, with its share of the scales.
PRODUCT_BYTES = {BF16: 2, FP8: 1, MXFP8: 1 + 1 / 32, NVFP4: 1 / 2 + 1 / 16}
# The choices for gradients and for Adam's moments.
STATE_BYTES = {"fp32": 4, BF16: 2}


class Formats(NamedTuple):
    """How many bytes each kind of number takes."""

    # As the forward takes it, and as it is kept between steps.
    weight: int
    stored_weight: float
    # As the replicas gather it, and as a matrix product reads it.
    sent_weight: float
    product_weight: float
    gradient: int
    # The optimizer's own copy of a weight, or 0 if it steps the weight itself.
    master_weight: int
    # Each of Adam's two.
    moment: int
    activation: int
    # An activation that is saved only for a matrix product.
    product_input: float
    logit: int
    router_score: int
    dropout_mask: int = 1

    @property
    def optimizer_state(self) -> int:
        """Bytes for each parameter. Rajbhandari et al., ZeRO (arXiv 1910.02054), section 3.1."""
        return self.master_weight + 2 * self.moment


FP32 = Formats(
    weight=4,
    stored_weight=4,
    sent_weight=4,
    product_weight=4,
    gradient=4,
    master_weight=0,
    moment=4,
    activation=4,
    product_input=4,
    logit=4,
    router_score=4,
)
MIXED_BF16 = FP32._replace(
    weight=2,
    stored_weight=2,
    sent_weight=2,
    product_weight=2,
    master_weight=4,
    activation=2,
    product_input=2,
)


class Sharding(NamedTuple):
    """The parts of which each replica keeps only its share. ZeRO, section 5."""

    weights: bool = False
    gradients: bool = False
    optimizer_state: bool = False
