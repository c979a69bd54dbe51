"""A real model as a sequence of layers, and the units that a pipeline can be cut between."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, cached_property

from pipetui.costs.models.layers import Experts, Layer, Mlp
from pipetui.costs.models.mixers import Attention, LatentAttention, Mixer, Recurrence
from pipetui.costs.models.tensors import Module, Product, Saved, Spread, Tensors
from pipetui.costs.transformer import Model


@dataclass(frozen=True, eq=False)
class ModelUnit:
    """The embedding, half a layer, an MTP layer or the head. Like units are one object."""

    tensors: Tensors
    mixer: Mixer | None = None
    experts: Experts | None = None
    # Only layers are recomputed.
    is_in_layer: bool = False
    # Whether its input is its layer's, which a recomputed layer keeps.
    opens_layer: bool = False
    # Whether it uses the embedding's table, which its own tensors do not count.
    uses_embedding: bool = False

    def flops_per_token(self, length: int) -> float:
        """Those of a forward."""
        return 2 * self.tensors.multiplied + (self.mixer.core_flops(length) if self.mixer else 0.0)


@dataclass(frozen=True)
class Architecture:
    """A decoder-only language model."""

    width: int
    vocabulary: int
    layers: tuple[Layer, ...]
    # Multi-token-prediction layers, which only its training has.
    mtp_layers: tuple[Layer, ...] = ()
    is_tied: bool = False
    # The rows of a learned table of positions, or 0 for rotary ones.
    positions: int = 0
    has_dropout: bool = False
    has_norm_bias: bool = False
    has_head_bias: bool = False
    # 2 where each half of a layer has a norm after it as well as before.
    norms_per_half: int = 1
    # Whether the published model also has a vision tower, which is no part of this.
    has_vision_tower: bool = False
    # A model that is cut down to its first, dense layers still takes the settings of its experts.
    usual_layer: Layer | None = None

    @classmethod
    def of_built_in(cls, model: Model, mtp_layers: int = 0) -> "Architecture":
        heads, head_dim = model.heads, model.width // model.heads
        layer = Layer(
            Attention(heads, heads, head_dim, has_qkv_bias=True, has_output_bias=True),
            Mlp(4 * model.width, is_gated=False, has_bias=True),
        )
        return cls(
            model.width,
            model.vocabulary,
            (layer,) * model.layers,
            (layer,) * mtp_layers,
            positions=model.sequence_length,
            has_norm_bias=True,
            has_head_bias=True,
        )

    @cached_property
    def mixers(self) -> list[Mixer]:
        """Each different one, in order."""
        mixers = (layer.mixer for layer in self.layers + self.mtp_layers)
        return list(dict.fromkeys(filter(None, mixers)))

    @cached_property
    def feed_forwards(self) -> list[Mlp | Experts]:
        """Each different one, in order."""
        layers = filter(None, [*self.layers, *self.mtp_layers, self.usual_layer])
        return list(dict.fromkeys(filter(None, (layer.feed_forward for layer in layers))))

    @property
    def has_latent_attention(self) -> bool:
        return any(isinstance(mixer, LatentAttention) for mixer in self.mixers)

    @property
    def has_recurrence(self) -> bool:
        return any(isinstance(mixer, Recurrence) for mixer in self.mixers)

    @cached_property
    def modules(self) -> list[Module]:
        """Those of its parts that can be recomputed alone."""
        saved = (each for unit in self.unit_counts for each in unit.tensors.saved)
        own = {Module.CORE_ATTENTION, *(module for each in saved for module in each.modules)}
        return [module for module in Module if module in own]

    @cached_property
    def key_value_heads(self) -> int:
        """The most GPUs over which every layer's key-value heads divide."""
        return math.gcd(*(mixer.key_value_heads for mixer in self.mixers)) or 1

    @cached_property
    def routed_experts(self) -> int:
        """The most GPUs over which every layer's experts divide, or 0 if it has none."""
        return math.gcd(*(part.routed for part in self.feed_forwards if isinstance(part, Experts)))

    @property
    def embedding_table(self) -> int:
        return self.vocabulary * self.width

    @cached_property
    def units(self) -> list[ModelUnit]:
        half_layer, mtp_layer = cache(self._half_layer), cache(self._mtp_layer)
        halves = []
        for mixer, feed_forward in self.layers:
            halves += [half_layer(mixer, True), half_layer(feed_forward, mixer is None)]
        return [self._embedding, *halves, *map(mtp_layer, self.mtp_layers), self._head]

    @cached_property
    def unit_counts(self) -> Counter[ModelUnit]:
        return Counter(self.units)

    @cached_property
    def layer_units(self) -> list[tuple[ModelUnit, ModelUnit]]:
        """The two halves of each different layer."""
        halves = self.units[1 : 1 + 2 * len(self.layers)]
        return list(dict.fromkeys(zip(halves[::2], halves[1::2], strict=True)))

    @cached_property
    def parameters(self) -> int:
        """As the model is published: without its MTP layers."""
        published = [*self.units[: 1 + 2 * len(self.layers)], self.units[-1]]
        return sum(unit.tensors.parameters for unit in published)

    def for_length(self, length: int) -> "Architecture":
        """As it is on sequences of this length, which a longer window does not cut."""

        def seen(layer: Layer) -> Layer:
            if isinstance(mixer := layer.mixer, Attention) and mixer.window >= length:
                return layer._replace(mixer=replace(mixer, window=0))
            return layer

        # A learned table must have a row for each token.
        positions = self.positions and max(self.positions, length)
        layers, mtp_layers = tuple(map(seen, self.layers)), tuple(map(seen, self.mtp_layers))
        return replace(self, layers=layers, mtp_layers=mtp_layers, positions=positions)

    def flops_per_token(self, length: int) -> float:
        """The model FLOPs of a forward and a backward, which is twice a forward.

        Chowdhery et al., PaLM (arXiv 2204.02311), appendix B, less the scores that are masked.
        """
        return 3 * sum(
            count * unit.flops_per_token(length) for unit, count in self.unit_counts.items()
        )

    @property
    def _norm_parameters(self) -> int:
        return 2 * self.width if self.has_norm_bias else self.width

    @property
    def _embedding(self) -> ModelUnit:
        return ModelUnit(Tensors(self.embedding_table, self.positions * self.width, all_reduces=1))

    def _half_layer(self, part: Mixer | Mlp | Experts | None, opens_layer: bool) -> ModelUnit:
        if part is None:
            return ModelUnit(Tensors(), is_in_layer=True)
        width = self.width
        # A router keeps the norm's output in 16 bits.
        output_format = "activation" if isinstance(part, Experts) else "product_input"
        norms = Tensors(
            replicated=self.norms_per_half * self._norm_parameters,
            saved=(
                Saved(self.norms_per_half * width, Spread.REPLICATED),
                Saved(width, Spread.REPLICATED, (Module.NORM,), output_format),
                Saved(width if self.has_dropout else 0, Spread.REPLICATED, (), "dropout_mask"),
            ),
        )
        return ModelUnit(
            norms.plus(part.tensors(width)),
            mixer=part if isinstance(part, Mixer) else None,
            experts=part if isinstance(part, Experts) else None,
            is_in_layer=True,
            opens_layer=opens_layer,
        )

    def _mtp_layer(self, layer: Layer) -> ModelUnit:
        """It joins the hidden state with the next token's embedding, and then runs a layer.

        DeepSeek-V3 Technical Report (arXiv 2412.19437), section 2.2.
        """
        product = Product(2 * self.width, self.width)
        join = Tensors(
            tp_sharded=product.weights,
            replicated=3 * self._norm_parameters,
            products=(product,),
            saved=(Saved(5 * self.width, Spread.REPLICATED),),
            all_reduces=1,
        )
        first, second = (self._half_layer(part, opens_layer=False) for part in layer)
        return ModelUnit(
            join.plus(first.tensors).plus(second.tensors),
            first.mixer,
            second.experts,
            is_in_layer=True,
            opens_layer=True,
            uses_embedding=True,
        )

    @property
    def _head(self) -> ModelUnit:
        """It runs once for the model's own output, and once for each MTP layer's."""
        outputs = 1 + len(self.mtp_layers)
        weights = 0 if self.is_tied else self.embedding_table
        biases = self.vocabulary if self.has_head_bias else 0
        tensors = Tensors(
            tp_sharded=weights + biases,
            replicated=self._norm_parameters,
            products=(Product(self.width, self.vocabulary, repeats=outputs, is_quantized=False),),
            saved=(
                Saved(outputs * 2 * self.width, Spread.REPLICATED),
                Saved(outputs * self.vocabulary, format="logit"),
            ),
            all_reduces=outputs,
        )
        return ModelUnit(tensors, uses_embedding=self.is_tied)
