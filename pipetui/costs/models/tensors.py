"""What a part of a model keeps, multiplies and saves, before any parallelism divides it.

What is saved for the backward follows Korthikanti et al., Reducing Activation Recomputation in
Large Transformer Models (arXiv 2205.05198), section 4.1, extended to gates, groups and experts.
"""

from enum import Enum, StrEnum, auto
from typing import NamedTuple


class Module(StrEnum):
    """The parts of a layer that can be recomputed alone, under Megatron's names."""

    CORE_ATTENTION = "core_attn"
    NORM = "layernorm"
    LATENT_UP = "mla_up_proj"
    MLP = "mlp"
    EXPERTS = "moe"
    EXPERT_ACTIVATION = "moe_act"
    SHARED_EXPERTS = "shared_experts"


Modules = tuple[Module, ...]


class Spread(Enum):
    """How a saved tensor lies on the GPUs of a tensor-parallel group."""

    TP_SHARDED = auto()
    # Sequence parallelism divides these too.
    REPLICATED = auto()
    # Tokens at their experts. Every GPU that has a slice of an expert has all of its tokens.
    DISPATCHED = auto()


class Saved(NamedTuple):
    """A tensor that the forward saves for the backward."""

    per_token: int
    spread: Spread = Spread.TP_SHARDED
    # Recomputing any of these makes it again.
    modules: Modules = ()
    # The field of `Formats` that gives its bytes.
    format: str = "activation"

    @classmethod
    def product_input(cls, per_token: int, spread: Spread, modules: Modules = ()) -> "Saved":
        """One that only a matrix product needs, and that may be kept in its precision."""
        return cls(per_token, spread, modules, "product_input")


class Product(NamedTuple):
    """A matrix that tokens are multiplied with."""

    inputs: int
    outputs: int
    modules: Modules = ()
    # How many such matrices one token meets.
    repeats: int = 1
    # Routers and the head stay in 16 bits, whatever the precision.
    is_quantized: bool = True

    @property
    def weights(self) -> int:
        return self.repeats * self.inputs * self.outputs


class Tensors(NamedTuple):
    """A part's parameters, by how they are divided, and its work for each token."""

    tp_sharded: int = 0
    replicated: int = 0
    expert_parameters: int = 0
    products: tuple[Product, ...] = ()
    saved: tuple[Saved, ...] = ()
    # In a forward, under tensor parallelism.
    all_reduces: int = 0

    @property
    def parameters(self) -> int:
        return self.tp_sharded + self.replicated + self.expert_parameters

    @property
    def multiplied(self) -> int:
        """The weights that one token is multiplied with."""
        return sum(product.weights for product in self.products)

    def plus(self, other: "Tensors") -> "Tensors":
        return Tensors(
            self.tp_sharded + other.tp_sharded,
            self.replicated + other.replicated,
            self.expert_parameters + other.expert_parameters,
            self.products + other.products,
            self.saved + other.saved,
            self.all_reduces + other.all_reduces,
        )
