"""The first half of a layer, which looks across tokens."""

from dataclasses import dataclass

from pipetui.costs.models.tensors import Module, Product, Saved, Spread, Tensors


@dataclass(frozen=True)
class Attention:
    """Multi-head attention, in which a group of heads may share its keys and values."""

    heads: int
    key_value_heads: int
    head_dim: int
    # How many tokens back a token attends to, or 0 for all of them.
    window: int = 0
    # A token attends only within its chunk of this many tokens. 0 for no chunks.
    chunk: int = 0
    # The weights of the norms on queries and keys, or None if it has no such norms.
    norm_parameters: int | None = None
    has_qkv_bias: bool = False
    has_output_bias: bool = False
    # A learned score for each head, which takes attention from every token.
    has_sinks: bool = False
    # A projection as wide as the queries, which scales the output.
    has_output_gate: bool = False

    @property
    def value_dim(self) -> int:
        return self.head_dim

    def core_flops(self, length: int, *, is_masked: bool = True) -> float:
        """One token's share of the forward of the two products, QKᵀ and its product with V."""
        attended: float = length
        if is_masked:
            span = min(self.chunk or length, length)
            reach = min(self.window or span, span)
            attended = reach - reach * reach / (2 * span)
        return 2 * attended * self.heads * (self.head_dim + self.value_dim)

    def tensors(self, width: int) -> Tensors:
        queries, keys = self.heads * self.head_dim, self.key_value_heads * self.head_dim
        gates = queries if self.has_output_gate else 0
        projected = queries + gates + 2 * keys
        products = Product(width, projected), Product(queries, width)
        tp_sharded, replicated = sum(product.weights for product in products), 0
        # The projections and the output, and with a gate the gated output too.
        saved = projected + queries + gates
        if self.has_qkv_bias:
            tp_sharded += projected
        if self.has_output_bias:
            replicated += width
        if self.has_sinks:
            tp_sharded += self.heads
        if self.norm_parameters is not None:
            replicated += self.norm_parameters
            saved += queries + keys
        return Tensors(tp_sharded, replicated, 0, products, (Saved(saved),), all_reduces=1)


@dataclass(frozen=True, kw_only=True)
class LatentAttention(Attention):
    """Multi-head latent attention. DeepSeek-V2 (arXiv 2405.04434), section 2.1."""

    # 0 if the queries are not compressed.
    query_rank: int
    key_value_rank: int
    # The part of `head_dim` that carries the position.
    rotary_dim: int
    value_head_dim: int

    @property
    def value_dim(self) -> int:
        return self.value_head_dim

    def tensors(self, width: int) -> Tensors:
        queries, values = self.heads * self.head_dim, self.heads * self.value_dim
        keys = queries - self.heads * self.rotary_dim
        compressed = self.query_rank + self.key_value_rank + self.rotary_dim
        down, going_up = Product(width, compressed), (Module.LATENT_UP,)
        others = (
            Product(self.query_rank or width, queries, going_up),
            Product(self.key_value_rank, keys + values, going_up),
            Product(values, width),
        )
        norms = self.query_rank + self.key_value_rank
        biases = compressed + width if self.has_qkv_bias else 0
        return Tensors(
            tp_sharded=sum(product.weights for product in others),
            replicated=down.weights + norms + biases,
            products=(down, *others),
            saved=(
                Saved(2 * compressed, Spread.REPLICATED),
                Saved(2 * queries + values, modules=going_up),
                Saved(values),
            ),
            all_reduces=1,
        )


@dataclass(frozen=True)
class Recurrence:
    """A mixer that carries a state of fixed size along the sequence, and keeps no scores.

    It is Mamba-2 (Dao and Gu, arXiv 2405.21060) or Gated DeltaNet (Yang et al., arXiv 2412.06464).
    Mamba's B, C and x stand where linear attention has keys, queries and values.
    """

    heads: int
    # The groups of heads that share their queries and keys.
    key_value_heads: int
    head_dim: int
    value_dim: int
    # The length of the convolution over queries, keys and values.
    kernel: int
    # How many numbers the input gives each head for its decay and its rate.
    rates_per_head: int
    # The parameters that belong to no matrix: decays, the output's norm and biases.
    other_parameters: int
    # It is computed as attention within chunks of this many tokens, with a state between them.
    chunk: int = 64

    @property
    def convolved(self) -> int:
        return 2 * self.key_value_heads * self.head_dim + self.heads * self.value_dim

    def core_flops(self, length: int, *, is_masked: bool = True) -> float:
        """One token's share of the forward: within its chunk, and to write and read the state."""
        within = min(self.chunk, length) * (self.head_dim + self.value_dim)
        return 2 * self.heads * (within + 2 * self.head_dim * self.value_dim)

    def tensors(self, width: int) -> Tensors:
        values = self.heads * self.value_dim
        # The output's gate is as wide as the values.
        projected = self.convolved + values + self.rates_per_head * self.heads
        products = Product(width, projected), Product(values, width)
        weights = sum(product.weights for product in products) + self.kernel * self.convolved
        return Tensors(
            tp_sharded=weights + self.other_parameters,
            products=products,
            saved=(
                Saved(projected + self.convolved + values),
                Saved.product_input(values, Spread.TP_SHARDED),
            ),
            all_reduces=1,
        )


Mixer = Attention | Recurrence
