"""The families whose layers each have attention and one MLP."""

from dataclasses import replace

from pipetui.base.errors import InputError
from pipetui.costs.models.architecture import Architecture
from pipetui.costs.models.families import parts
from pipetui.costs.models.families.keys import Keys, Size
from pipetui.costs.models.layers import Mlp
from pipetui.costs.models.mixers import Attention

# Qwen3 norms its queries and keys whatever the first says, and the second is only for inference.
QWEN_EXTRAS = ("use_qk_norm", "dual_chunk_attention_config")


def gpt2(keys: Keys, size: Size) -> Architecture:
    keys.ignore("num_key_value_heads")
    heads, head_dim = size.heads, parts.head_dim_of(keys, size)
    mixer = Attention(heads, heads, head_dim, has_qkv_bias=True, has_output_bias=True)
    mlp = Mlp(keys.count("n_inner", 4 * size.dim), is_gated=False, has_bias=True)
    return replace(
        parts.tied_by_default(keys, parts.decoder(keys, size, [mixer] * size.layers, mlp)),
        positions=keys.longest or 1024,
        has_dropout=keys.get("attn_pdrop") != 0,
        has_norm_bias=True,
    )


def mpt(keys: Keys, size: Size) -> Architecture:
    """As LLM Foundry builds it, which has biases and learned positions unless told otherwise."""
    attention = Keys(keys.table("attn_config"))
    try:
        attention.require("attn_type", "multihead_attention")
        attention.require("qk_ln", False)
        attention.require("sliding_window_size", -1)
        Keys(keys.table("ffn_config")).require("ffn_type", "mptmlp")
    except InputError as error:
        raise InputError(f"pipetui does not know this MPT: {error}") from None
    has_bias, heads = not keys.is_on("no_bias"), size.heads
    mixer = Attention(heads, heads, parts.head_dim_of(keys, size))
    mixer = replace(mixer, has_qkv_bias=has_bias, has_output_bias=has_bias)
    mlp = Mlp(int(keys.number("expansion_ratio", 4) * size.dim), is_gated=False, has_bias=has_bias)
    is_learned = keys.is_on("learned_pos_emb", True) and not (
        attention.is_on("alibi") or attention.is_on("rope")
    )
    return replace(
        parts.tied_by_default(keys, parts.decoder(keys, size, [mixer] * size.layers, mlp)),
        positions=(keys.longest or 2048) if is_learned else 0,
        has_dropout=keys.number("resid_pdrop", 0) > 0,
        has_norm_bias=has_bias,
    )


def llama(keys: Keys, size: Size) -> Architecture:
    mixers = parts.unwindowed(keys, size, parts.llama_attention(keys, size))
    mlp = replace(parts.mlp(keys), has_bias=keys.is_on("mlp_bias"))
    return parts.decoder(keys, size, mixers, mlp)


def mistral_attention(keys: Keys, size: Size) -> Attention:
    return replace(parts.attention(keys, size), has_qkv_bias=False, has_output_bias=False)


def mistral(keys: Keys, size: Size) -> Architecture:
    """Phi-3 is the same, with its matrices joined."""
    mixers = parts.windowed(keys, size, mistral_attention(keys, size), lambda _: True)
    return parts.decoder(keys, size, mixers, parts.mlp(keys))


def qwen2_attention(keys: Keys, size: Size) -> Attention:
    has_bias = keys.is_on("qkv_bias", True)
    return replace(parts.attention(keys, size), has_qkv_bias=has_bias, has_output_bias=False)


def _qwen(keys: Keys, size: Size, full: Attention) -> Architecture:
    """Its window is on its later layers alone."""
    keys.ignore(*QWEN_EXTRAS)
    has_window, first = keys.is_on("use_sliding_window"), keys.count("max_window_layers", 0)
    mixers = parts.windowed(keys, size, full, lambda index: has_window and index >= first)
    return parts.decoder(keys, size, mixers, parts.mlp(keys))


def qwen2(keys: Keys, size: Size) -> Architecture:
    return _qwen(keys, size, qwen2_attention(keys, size))


def qwen3(keys: Keys, size: Size) -> Architecture:
    return _qwen(keys, size, parts.with_head_norms(parts.attention(keys, size, head_dim=128)))


def _gemma(keys: Keys, size: Size, full: Attention, period: int) -> Architecture:
    """The last layer of each period sees the whole sequence."""
    if keys.is_on("use_bidirectional_attention"):
        raise InputError("pipetui does not know Gemma with use_bidirectional_attention.")
    mixers = parts.windowed(keys, size, full, lambda index: (index + 1) % period > 0, window=4096)
    model = parts.decoder(keys, size, mixers, parts.mlp(keys))
    return replace(parts.tied_by_default(keys, model), norms_per_half=2)


def gemma2(keys: Keys, size: Size) -> Architecture:
    return _gemma(keys, size, parts.attention(keys, size, head_dim=256, groups=4), period=2)


def gemma3(keys: Keys, size: Size) -> Architecture:
    full = parts.with_head_norms(parts.attention(keys, size, head_dim=256, groups=4))
    return _gemma(keys, size, full, keys.count("sliding_window_pattern", 6))


def nemotron(keys: Keys, size: Size) -> Architecture:
    mixers = parts.unwindowed(keys, size, parts.llama_attention(keys, size))
    mlp = Mlp(keys.count("intermediate_size"), is_gated=False, has_bias=keys.is_on("mlp_bias"))
    return replace(parts.decoder(keys, size, mixers, mlp), has_norm_bias=True)


def olmo2(keys: Keys, size: Size) -> Architecture:
    """Its norms on queries and keys span all the heads."""
    full = parts.llama_attention(keys, size)
    full = replace(full, norm_parameters=(full.heads + full.key_value_heads) * full.head_dim)
    return parts.decoder(keys, size, parts.unwindowed(keys, size, full), parts.mlp(keys))
