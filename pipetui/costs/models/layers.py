"""A layer, and its second half, which takes each token alone."""

from dataclasses import dataclass
from typing import NamedTuple

from pipetui.costs.models.mixers import Mixer
from pipetui.costs.models.tensors import Module, Modules, Product, Saved, Spread, Tensors


@dataclass(frozen=True)
class Mlp:
    """A dense feed-forward part."""

    inner_width: int
    is_gated: bool = True
    has_bias: bool = False

    @property
    def projected_width(self) -> int:
        return 2 * self.inner_width if self.is_gated else self.inner_width

    def tensors(self, width: int, modules: Modules = (Module.MLP,)) -> Tensors:
        inner, projected = self.inner_width, self.projected_width
        return Tensors(
            tp_sharded=width * (projected + inner) + (projected if self.has_bias else 0),
            replicated=width if self.has_bias else 0,
            products=(Product(width, projected, modules), Product(inner, width, modules)),
            saved=(
                Saved(projected, modules=modules),
                Saved.product_input(inner, Spread.TP_SHARDED, modules),
            ),
            all_reduces=1,
        )


@dataclass(frozen=True)
class Experts:
    """A feed-forward part in which a router sends each token to a few of many experts."""

    expert: Mlp
    routed: int
    per_token: int
    # The experts that every token goes through, as one.
    shared: Mlp | None = None
    has_router_bias: bool = False
    # A learned weight for each token on the shared experts' output.
    has_shared_gate: bool = False

    def tensors(self, width: int) -> Tensors:
        modules, copies = (Module.EXPERTS,), self.per_token
        expert = self.expert.tensors(width, modules)
        router = Product(width, self.routed, modules, is_quantized=False)
        activated = (*modules, Module.EXPERT_ACTIVATION)
        routed = Tensors(
            replicated=router.weights + (self.routed if self.has_router_bias else 0),
            expert_parameters=self.routed * expert.parameters,
            products=(
                router,
                *(each._replace(repeats=copies) for each in expert.products),
            ),
            saved=(
                Saved(self.routed, Spread.REPLICATED, modules, "router_score"),
                Saved.product_input(copies * width, Spread.DISPATCHED, modules),
                Saved(copies * self.expert.projected_width, modules=modules),
                Saved.product_input(copies * self.expert.inner_width, Spread.TP_SHARDED, activated),
            ),
        )
        if not self.shared:
            return routed
        shared = self.shared.tensors(width, (*modules, Module.SHARED_EXPERTS))
        return routed.plus(shared).plus(Tensors(replicated=width if self.has_shared_gate else 0))


class Layer(NamedTuple):
    """A mixer, and then a feed-forward part. A Mamba hybrid's layers have only one of the two."""

    mixer: Mixer | None
    feed_forward: Mlp | Experts | None
