"""The families in which most layers have a recurrence in place of attention."""

from dataclasses import replace

from pipetui.base.errors import InputError
from pipetui.costs.models.architecture import Architecture
from pipetui.costs.models.families import mixtures, parts
from pipetui.costs.models.families.keys import Keys, Size
from pipetui.costs.models.layers import Layer, Mlp
from pipetui.costs.models.mixers import Mixer, Recurrence

_PATTERN_LETTERS = {"M": parts.LINEAR, "*": parts.FULL, "-": "mlp", "E": "moe"}
_OLDER_NAMES = {"mamba": parts.LINEAR, "attention": parts.FULL}


def qwen3_next(keys: Keys, size: Size) -> Architecture:
    heads, value_dim = keys.count("linear_num_value_heads"), keys.count("linear_value_head_dim")
    delta_net = Recurrence(
        heads,
        keys.count("linear_num_key_heads"),
        keys.count("linear_key_head_dim"),
        value_dim,
        kernel=keys.count("linear_conv_kernel_dim", 4),
        rates_per_head=2,
        other_parameters=2 * heads + value_dim,
    )
    keys.ignore("attn_output_gate")  # it always has one
    full = parts.with_head_norms(parts.attention(keys, size, head_dim=256))
    kinds: dict[str, Mixer] = {parts.LINEAR: delta_net}
    kinds[parts.FULL] = replace(full, has_output_gate=True)
    period = keys.count("full_attention_interval", 4)
    mixers = parts.mixers(
        keys, size, kinds, lambda index: parts.LINEAR if (index + 1) % period else parts.FULL
    )
    shared_width = keys.count("shared_expert_intermediate_size")
    return mixtures.qwen_mixture(keys, size, mixers, shared_width)


def nemotron_h(keys: Keys, size: Size) -> Architecture:
    """Each of its layers is one part alone: Mamba, attention, an MLP or experts."""
    keys.ignore("mtp_layers_block_type", "mtp_hybrid_override_pattern")
    if size.mtp_layers:
        raise InputError("pipetui does not know Nemotron-H with multi-token prediction.")
    key, names = _layer_names(keys)
    mlp = Mlp(keys.count("intermediate_size"), is_gated=False, has_bias=keys.is_on("mlp_bias"))
    kinds = {
        parts.LINEAR: Layer(_mamba(keys), None),
        parts.FULL: Layer(parts.attention(keys, size, head_dim=128), None),
        "mlp": Layer(None, mlp),
    }
    keys.ignore("n_routed_experts", "n_shared_experts", "num_experts_per_tok")
    keys.ignore("moe_intermediate_size", "moe_shared_expert_intermediate_size")
    if "moe" in names:
        expert = Mlp(keys.count("moe_intermediate_size"), is_gated=False)
        shared_width = keys.count("moe_shared_expert_intermediate_size")
        kinds["moe"] = Layer(None, parts.experts(keys, expert, shared_width))
    layers = tuple(parts.by_layer(keys, size, key, names, kinds))
    is_tied = keys.is_on("tie_word_embeddings")
    return Architecture(size.dim, size.vocab_size, layers, is_tied=is_tied)


def _layer_names(keys: Keys) -> tuple[str, list[str]]:
    """The key that says what each layer is, and the names that it gives."""
    pattern = str(keys.get("hybrid_override_pattern") or "")
    if blocks := keys.items("layers_block_type"):
        return "layers_block_type", [_OLDER_NAMES.get(str(name), str(name)) for name in blocks]
    return "hybrid_override_pattern", [_PATTERN_LETTERS.get(letter, letter) for letter in pattern]


def _mamba(keys: Keys) -> Recurrence:
    # Some configs repeat its sizes under these names, which transformers does not read.
    keys.ignore("mamba_state_dim", "mamba_num_groups", "time_step_rank")
    heads, head_dim = keys.count("mamba_num_heads"), keys.count("mamba_head_dim")
    mamba = Recurrence(
        heads,
        keys.count("n_groups", 8),
        keys.count("ssm_state_size"),
        head_dim,
        kernel=keys.count("conv_kernel", 4),
        rates_per_head=1,
        other_parameters=heads * (3 + head_dim),
        chunk=keys.count("chunk_size", 128),
    )
    if not keys.is_on("use_conv_bias", True):
        return mamba
    return replace(mamba, other_parameters=mamba.other_parameters + mamba.convolved)
