"""The families that are mixtures of experts."""

from dataclasses import replace

from pipetui.base.errors import InputError
from pipetui.costs.models.architecture import Architecture
from pipetui.costs.models.families import dense, parts
from pipetui.costs.models.families.keys import Keys, Size
from pipetui.costs.models.layers import Mlp
from pipetui.costs.models.mixers import Attention, LatentAttention, Mixer


def mixtral(keys: Keys, size: Size) -> Architecture:
    mixers = parts.windowed(keys, size, dense.mistral_attention(keys, size), lambda _: True)
    return parts.decoder(keys, size, mixers, parts.experts(keys, parts.mlp(keys)))


def qwen_mixture(keys: Keys, size: Size, mixers: list[Mixer], shared_width: int) -> Architecture:
    """Qwen's shared experts have a gate."""
    keys.ignore(*dense.QWEN_EXTRAS)
    every, plain = keys.count("decoder_sparse_step", 1), keys.items("mlp_only_layers") or []
    with_mlp = {index for index in range(size.layers) if index in plain or (index + 1) % every}
    experts = parts.experts(keys, Mlp(keys.count("moe_intermediate_size")), shared_width)
    experts = replace(experts, has_shared_gate=shared_width > 0)
    return parts.decoder(keys, size, mixers, experts, with_mlp)


def qwen2_moe(keys: Keys, size: Size) -> Architecture:
    has_window, end = keys.is_on("use_sliding_window"), keys.count("max_window_layers", 0)
    full = dense.qwen2_attention(keys, size)
    mixers = parts.windowed(keys, size, full, lambda n: has_window and n < end and n % 2 == 0)
    return qwen_mixture(keys, size, mixers, keys.count("shared_expert_intermediate_size"))


def qwen3_moe(keys: Keys, size: Size) -> Architecture:
    keys.ignore("max_window_layers")
    has_window = keys.is_on("use_sliding_window")
    full = parts.with_head_norms(parts.attention(keys, size))
    return qwen_mixture(keys, size, parts.windowed(keys, size, full, lambda _: has_window), 0)


def _after_dense_layers(keys: Keys, size: Size, full: Attention) -> Architecture:
    if keys.count("moe_layer_freq", 1) != 1:
        raise InputError("pipetui does not know this family with a moe_layer_freq other than 1.")
    width, shared = keys.count("moe_intermediate_size"), keys.count("n_shared_experts", 0)
    experts = parts.experts(keys, Mlp(width), shared * width)
    with_mlp = range(keys.count("first_k_dense_replace", 0))
    return parts.decoder(keys, size, parts.unwindowed(keys, size, full), experts, with_mlp)


def deepseek(keys: Keys, size: Size) -> Architecture:
    """V2 and V3 differ only in how they route. Kimi K2 is a V3."""
    keys.ignore("num_key_value_heads", "head_dim", "qk_head_dim")
    rotary_dim, has_bias = keys.count("qk_rope_head_dim"), keys.is_on("attention_bias")
    mixer = LatentAttention(
        heads=size.heads,
        key_value_heads=size.heads,
        head_dim=keys.count("qk_nope_head_dim") + rotary_dim,
        has_qkv_bias=has_bias,
        has_output_bias=has_bias,
        query_rank=keys.count("q_lora_rank", 0),
        key_value_rank=keys.count("kv_lora_rank"),
        rotary_dim=rotary_dim,
        value_head_dim=keys.count("v_head_dim"),
    )
    return _after_dense_layers(keys, size, mixer)


def glm4_moe(keys: Keys, size: Size) -> Architecture:
    full = replace(parts.attention(keys, size), has_output_bias=False)
    if keys.is_on("use_qk_norm"):
        full = parts.with_head_norms(full)
    return _after_dense_layers(keys, size, full)


def gpt_oss(keys: Keys, size: Size) -> Architecture:
    has_bias, full = keys.is_on("attention_bias", True), parts.attention(keys, size, head_dim=64)
    full = replace(full, has_qkv_bias=has_bias, has_output_bias=has_bias, has_sinks=True)
    mixers = parts.windowed(keys, size, full, lambda index: index % 2 == 0, window=128)
    experts = parts.experts(keys, replace(parts.mlp(keys), has_bias=True))
    return parts.decoder(keys, size, mixers, replace(experts, has_router_bias=True))


def llama4(keys: Keys, size: Size) -> Architecture:
    """Its layers with rotary positions attend within chunks, and may norm queries and keys."""
    full = parts.attention(keys, size, head_dim=128)
    # A null means no chunks, and no key means the default.
    chunk = keys.count("attention_chunk_size", 8192) if keys.get("attention_chunk_size", 1) else 0
    norm_parameters = 0 if keys.is_on("use_qk_norm", True) else None
    chunked = replace(full, chunk=chunk, norm_parameters=norm_parameters)
    marks, period = keys.items("no_rope_layers"), keys.count("no_rope_layer_interval", 4)

    def usual(index: int) -> str:
        # Whatever its name says, a 1 in that list marks a layer that has rotary positions.
        is_rotary = marks[index % len(marks)] if marks else (index + 1) % period
        return parts.CHUNKED if is_rotary else parts.FULL

    mixers = parts.mixers(keys, size, {parts.FULL: full, parts.CHUNKED: chunked}, usual)
    every, published = keys.count("interleave_moe_layer_step", 1), keys.count("num_hidden_layers")
    if (with_experts := keys.items("moe_layers")) is None:
        with_experts = list(range(every - 1, published, every))
    with_mlp = {index for index in range(size.layers) if index % published not in with_experts}
    expert = parts.mlp(keys)
    experts = parts.experts(keys, expert, expert.inner_width)
    return parts.decoder(keys, size, mixers, experts, with_mlp, "intermediate_size_mlp")
