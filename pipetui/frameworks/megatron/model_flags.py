"""Megatron's flags for a model: its shape, and all else in its config that changes what it learns.

A key that a config leaves out has the value that transformers gives it. A model that the flags
cannot describe is refused, as they would train another one.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple, cast

from pipetui.base.errors import InputError, SettingError
from pipetui.costs.models.architecture import Architecture
from pipetui.costs.models.configs import load_config, title_of_file
from pipetui.costs.models.families.keys import Keys, ModelConfig
from pipetui.costs.models.layers import Experts, Mlp
from pipetui.costs.models.mixers import Attention, LatentAttention
from pipetui.frameworks.framework import Flag
from pipetui.settings.model import Settings
from pipetui.settings.values import to_text

# Megatron has no flag for these, in Llama 3's scaling and in the YaRN of latent attention.
_FIXED_IN_LLAMA3 = {
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 8192,
}
_FIXED_IN_LATENT_YARN = {"beta_fast": 32, "beta_slow": 1, "original_max_position_embeddings": 4096}
# Matrix products are slow unless each GPU's share of the vocabulary is a multiple of this.
_VOCABULARY_ALIGNMENT = 8
# The families that these flags describe. For any other, users keep their own.
_FAMILIES = ("gpt2", "llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "deepseek_v3")


def has_model_flags(settings: Settings) -> bool:
    return not settings.model or load_config(settings.model).family in _FAMILIES


def model_flags(model: Architecture, settings: Settings) -> list[Flag]:
    """Raises SettingError for a model that the flags cannot describe."""
    if not settings.model:
        return [*_shape_flags(model, settings), *_positions(model, settings), *_dropouts(0, 0)]
    config = load_config(settings.model)
    try:
        if not all(all(layer) for layer in model.layers):
            raise InputError("a layout cannot place layers that are each Mamba or an MLP alone.")
        if not has_model_flags(settings):
            return []
        flags = [*_shape_flags(model, settings, config)]
        flags += _positions(model, settings, config.longest)
        flags += _gpt2_flags(config) if config.family == "gpt2" else _decoder_flags(config, model)
        flags.append(("--init-method-std", config.number("initializer_range", 0.02)))
        if experts := _layer_parts(model).experts:
            flags += _expert_flags(experts, model)
            flags += _routing_flags(config, experts)
    except InputError as error:
        title = title_of_file(settings.model)
        raise SettingError("for_", f"Megatron's flags cannot describe {title}: {error}") from None
    return [tuple(map(to_text, flag)) for flag in flags]


class _LayerParts(NamedTuple):
    """Megatron's flags give one mixer, one dense MLP and one kind of experts for all layers."""

    mixer: Attention
    mlp: Mlp | None
    experts: Experts | None

    @property
    def any_mlp(self) -> Mlp:
        """Its flags for gates and biases hold for the experts too."""
        return self.experts.expert if self.experts else cast(Mlp, self.mlp)


def _layer_parts(model: Architecture) -> _LayerParts:
    mlps = [part for part in model.feed_forwards if isinstance(part, Mlp)]
    experts = [part for part in model.feed_forwards if isinstance(part, Experts)]
    if max(len(model.mixers), len(mlps), len(experts)) > 1:
        windows = "windows (layer_types or use_sliding_window)"
        raise InputError(f"its layers differ in their {windows} or their sizes.")
    return _LayerParts(
        cast(Attention, model.mixers[0]), next(iter(mlps), None), next(iter(experts), None)
    )


def _shape_flags(
    model: Architecture, settings: Settings, config: ModelConfig | None = None
) -> Iterator[Flag]:
    """Megatron's defaults are GPT-2's."""
    parts = _layer_parts(model)
    mixer, mlp = parts.mixer, parts.any_mlp
    yield "--hidden-size", model.width
    if parts.mlp:
        yield "--ffn-hidden-size", parts.mlp.inner_width
    elif config:
        yield "--ffn-hidden-size", config.count("intermediate_size", mlp.inner_width)
    yield "--num-attention-heads", mixer.heads
    yield "--vocab-size", model.vocabulary
    # Otherwise the tokenizer decides, and it often has fewer tokens than the model has rows.
    if model.vocabulary % (_VOCABULARY_ALIGNMENT * settings.tensor_parallel) == 0:
        yield "--padded-vocab-size", model.vocabulary
    if isinstance(mixer, LatentAttention):
        yield ("--multi-latent-attention",)
        if mixer.query_rank:
            yield "--q-lora-rank", mixer.query_rank
        yield "--kv-lora-rank", mixer.key_value_rank
        yield "--qk-head-dim", mixer.head_dim - mixer.rotary_dim
        yield "--qk-pos-emb-head-dim", mixer.rotary_dim
        yield "--v-head-dim", mixer.value_dim
    if mixer.value_dim * mixer.heads != model.width:
        yield "--kv-channels", mixer.value_dim
    if mixer.key_value_heads != mixer.heads:
        yield ("--group-query-attention",)
        yield "--num-query-groups", mixer.key_value_heads
    if mixer.window:
        yield "--window-size", f"{mixer.window - 1},0"  # a config's window counts the token itself
    if not model.has_norm_bias:
        yield "--normalization", "RMSNorm"
    switches = {
        "--swiglu": mlp.is_gated,
        "--qk-layernorm": mixer.norm_parameters is not None or isinstance(mixer, LatentAttention),
        "--disable-bias-linear": not mlp.has_bias,
        "--add-qkv-bias": mixer.has_qkv_bias and not mlp.has_bias,
        "--untie-embeddings-and-output-weights": not model.is_tied,
    }
    yield from ((flag,) for flag, is_on in switches.items() if is_on)


def _positions(model: Architecture, settings: Settings, longest: int = 0) -> list[Flag]:
    return [
        ("--max-position-embeddings", model.positions or max(longest, settings.sequence_length))
    ]


def _dropouts(attention: float, hidden: float) -> list[Flag]:
    return [("--attention-dropout", attention), ("--hidden-dropout", hidden)]


def _gpt2_flags(config: ModelConfig) -> Iterator[Flag]:
    hidden_dropout = config.number("resid_pdrop", 0.1)
    if config.number("embd_pdrop", 0.1) != hidden_dropout:
        raise InputError("its embd_pdrop and resid_pdrop differ.")
    config.require("scale_attn_weights", True)
    config.require("scale_attn_by_inverse_layer_idx", False)
    # Megatron's fused GELU is the approximation by tanh.
    if config.require("activation_function", "gelu_new", "gelu_pytorch_tanh", "gelu") == "gelu":
        yield ("--no-bias-gelu-fusion",)
    yield "--norm-epsilon", config.number("layer_norm_epsilon", 1e-5)
    yield from _dropouts(config.number("attn_pdrop", 0.1), hidden_dropout)


def _decoder_flags(config: ModelConfig, model: Architecture) -> Iterator[Flag]:
    config.require("hidden_act", "silu", "swish")
    parts = _layer_parts(model)
    if parts.mixer.has_output_bias != parts.any_mlp.has_bias:
        raise InputError("only one of its attention_bias and mlp_bias is true.")
    yield from _rotary_flags(config, is_latent=isinstance(parts.mixer, LatentAttention))
    usual_epsilon = 1e-5 if config.family == "mixtral" else 1e-6
    yield "--norm-epsilon", config.number("rms_norm_eps", usual_epsilon)
    yield from _dropouts(config.number("attention_dropout", 0), 0)


def _rotary_flags(config: ModelConfig, *, is_latent: bool) -> Iterator[Flag]:
    rope = config.with_table("rope_parameters").with_table("rope_scaling")
    rope.require("partial_rotary_factor", 1)
    key = "type" if rope.get("rope_type") is None else "rope_type"
    kinds = ("default", "yarn") if is_latent else ("default", "yarn", "llama3", "linear")
    kind = rope.require(key, *kinds)
    yield "--position-embedding-type", "yarn" if kind == "yarn" and not is_latent else "rope"
    base = rope.number("rope_theta", 1e6 if config.family == "mixtral" else 1e4)
    if base != int(base):
        raise InputError(f"its rope_theta is {base}, which is no whole number.")
    yield "--rotary-base", int(base)
    if is_latent:
        yield "--rope-type", "yarn" if kind == "yarn" else "rope"
    if kind == "llama3":
        for name, value in _FIXED_IN_LLAMA3.items():
            rope.require(name, value)
        yield from (("--use-rope-scaling",), ("--rope-scaling-factor", rope.number("factor")))
    elif kind == "linear":
        yield "--rotary-seq-len-interpolation-factor", rope.count("factor")
    elif kind == "yarn":
        yield from _yarn_flags(rope, is_latent=is_latent)


def _yarn_flags(rope: Keys, *, is_latent: bool) -> Iterator[Flag]:
    rope.require("attention_factor", None)
    rope.require("truncate", True)
    yield "--rotary-scaling-factor", rope.number("factor")
    yield "--mscale", rope.number("mscale", 1)
    yield "--mscale-all-dim", rope.number("mscale_all_dim", 0)
    if is_latent:
        for name, value in _FIXED_IN_LATENT_YARN.items():
            rope.require(name, value)
        return
    original = rope.count("original_max_position_embeddings", rope.longest or None)
    yield "--yarn-original-max-position-embeddings", original
    yield "--yarn-beta-fast", rope.number("beta_fast", 32)
    yield "--yarn-beta-slow", rope.number("beta_slow", 1)


def _expert_flags(experts: Experts, model: Architecture) -> Iterator[Flag]:
    yield "--num-experts", experts.routed
    yield "--moe-router-topk", experts.per_token
    yield "--moe-ffn-hidden-size", experts.expert.inner_width
    if experts.shared:
        yield "--moe-shared-expert-intermediate-size", experts.shared.inner_width
    marks = [1 if layer.feed_forward == experts else 0 for layer in model.layers]
    if not all(marks):
        runs = (f"[{mark}]*{len(list(run))}" for mark, run in groupby(marks))
        yield "--moe-layer-freq", f"({'+'.join(runs)})"


def _routing_flags(config: ModelConfig, experts: Experts) -> Iterator[Flag]:
    """Megatron's default, a softmax over the chosen experts, gives weights that add up to 1."""
    is_normalised = config.is_on("norm_topk_prob", config.family != "qwen3_moe")
    if is_normalised and experts.per_token == 1:
        raise InputError("it gives each token's one expert a weight of 1.")
    if config.family == "deepseek_v3":
        yield from _deepseek_routing_flags(config, experts)
        return
    if not is_normalised:
        yield ("--moe-router-pre-softmax",)
    yield "--moe-router-load-balancing-type", "aux_loss"
    yield "--moe-aux-loss-coeff", config.number("router_aux_loss_coef", 0.001)
    if jitter := config.number("router_jitter_noise", 0):
        yield "--moe-input-jitter-eps", jitter


def _deepseek_routing_flags(config: ModelConfig, experts: Experts) -> Iterator[Flag]:
    """DeepSeek-V3 Technical Report (arXiv 2412.19437), section 2.1.2."""
    config.require("scoring_func", "sigmoid")
    config.require("topk_method", "noaux_tc")
    config.require("norm_topk_prob", True)
    groups, chosen_groups = config.count("n_group", 8), config.count("topk_group", 4)
    # The model rates a group by its best two experts, and Megatron by a token's share of it.
    if chosen_groups < groups and experts.per_token // chosen_groups != 2:
        raise InputError("its num_experts_per_tok is not twice its topk_group.")
    yield "--moe-router-score-function", "sigmoid"
    yield ("--moe-router-enable-expert-bias",)
    yield "--moe-router-num-groups", groups
    yield "--moe-router-group-topk", chosen_groups
    yield "--moe-router-topk-scaling-factor", config.number("routed_scaling_factor", 2.5)
    yield "--moe-router-load-balancing-type", "seq_aux_loss"
    yield "--moe-aux-loss-coeff", config.number("aux_loss_alpha", 0)
