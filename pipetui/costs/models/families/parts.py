"""The parts that many families read from the same keys, and a decoder made of them."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from pipetui.base.errors import InputError, SettingError
from pipetui.base.text import counted, listed, quoted
from pipetui.costs.models.architecture import Architecture
from pipetui.costs.models.families.keys import Keys, Size
from pipetui.costs.models.layers import Experts, Layer, Mlp
from pipetui.costs.models.mixers import Attention, Mixer

FULL, SLIDING = "full_attention", "sliding_attention"
CHUNKED, LINEAR = "chunked_attention", "linear_attention"

Kind = TypeVar("Kind")


def head_dim_of(keys: Keys, size: Size) -> int:
    if not (given := keys.count("head_dim", 0)) and size.dim % size.heads:
        raise SettingError(
            "dim", f"dim must be a multiple of the {size.heads} heads, and {size.dim} is not."
        )
    return given or size.dim // size.heads


def attention(keys: Keys, size: Size, head_dim: int = 0, groups: int | None = None) -> Attention:
    """`head_dim` and `groups` are the family's defaults, where it has any."""
    groups, has_bias = keys.count("num_key_value_heads", groups), keys.is_on("attention_bias")
    return Attention(
        size.heads,
        size.heads if groups == keys.count("num_attention_heads") else groups,
        keys.count("head_dim", head_dim) if head_dim else head_dim_of(keys, size),
        has_qkv_bias=has_bias,
        has_output_bias=has_bias,
    )


def llama_attention(keys: Keys, size: Size) -> Attention:
    """Each head has its own keys and values, unless the config says otherwise."""
    return attention(keys, size, groups=keys.count("num_attention_heads"))


def with_head_norms(mixer: Attention) -> Attention:
    """One norm for all the heads' queries, and one for their keys."""
    return replace(mixer, norm_parameters=2 * mixer.head_dim)


def mlp(keys: Keys) -> Mlp:
    return Mlp(keys.count("intermediate_size"))


def experts(keys: Keys, expert: Mlp, shared_width: int = 0) -> Experts:
    routed, per_token = keys.count("num_local_experts"), keys.count("num_experts_per_tok")
    if per_token > routed:
        raise InputError(f"num_experts_per_tok is {per_token}, but there are {routed} experts.")
    shared = replace(expert, inner_width=shared_width) if shared_width else None
    return Experts(expert, routed, per_token, shared)


def by_layer(
    keys: Keys, size: Size, key: str, names: Sequence[object], kinds: Mapping[str, Kind]
) -> list[Kind]:
    """The kind that a config lists for each layer. A deeper model repeats the list."""
    if len(names) < (published := keys.count("num_hidden_layers")):
        raise InputError(f"{key} lists {counted(len(names), 'layer')}, but there are {published}.")
    for name in names:
        if str(name) not in kinds:
            raise InputError(
                f"pipetui does not know {quoted(name)} in the {key} of this family, only "
                f"{listed(kinds, 'and')}."
            )
    return [kinds[str(names[index % len(names)])] for index in range(size.layers)]


def mixers(
    keys: Keys, size: Size, kinds: Mapping[str, Mixer], usual: Callable[[int], str]
) -> list[Mixer]:
    """Each layer's, by `layer_types`. Without that key, `usual` names the kind of layer n."""
    if names := keys.items("layer_types"):
        return by_layer(keys, size, "layer_types", names, kinds)
    return [kinds[usual(index)] for index in range(size.layers)]


def windowed(
    keys: Keys, size: Size, full: Attention, slides: Callable[[int], bool], window: int = 0
) -> list[Mixer]:
    """Full attention, but for the layers that slide. `window` is the family's default."""
    window = keys.count("sliding_window", 0) or window
    if not window and SLIDING in (keys.items("layer_types") or ()):
        raise InputError("it has sliding layers, but does not give sliding_window.")
    kinds = {FULL: full, SLIDING: replace(full, window=window)}
    return mixers(keys, size, kinds, lambda index: SLIDING if slides(index) else FULL)


def unwindowed(keys: Keys, size: Size, full: Attention) -> list[Mixer]:
    """For a family whose layers all see the whole sequence, unless `layer_types` has others."""
    if SLIDING in (keys.items("layer_types") or ()):
        return windowed(keys, size, full, lambda _: False)
    return mixers(keys, size, {FULL: full}, lambda _: FULL)


def decoder(
    keys: Keys,
    size: Size,
    layer_mixers: Sequence[Mixer],
    usual: Mlp | Experts,
    dense: Container[int] = (),
    dense_key: str = "intermediate_size",
) -> Architecture:
    """Layers with the `usual` feed-forward part, but for the `dense` ones, which have an MLP."""
    keys.ignore(dense_key)
    layers = tuple(
        Layer(mixer, Mlp(keys.count(dense_key)) if index in dense else usual)
        for index, mixer in enumerate(layer_mixers)
    )
    usual_layer = Layer(layer_mixers[-1], usual)
    return Architecture(
        size.dim,
        size.vocab_size,
        layers,
        mtp_layers=(usual_layer,) * size.mtp_layers,
        is_tied=keys.is_on("tie_word_embeddings"),
        usual_layer=usual_layer,
    )


def tied_by_default(keys: Keys, model: Architecture) -> Architecture:
    return replace(model, is_tied=keys.is_on("tie_word_embeddings", True))
