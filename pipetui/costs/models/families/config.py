"""A config.json as a model of one of the families that pipetui knows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from pipetui.base.errors import InputError, SettingError
from pipetui.base.text import listed, quoted
from pipetui.costs.models.architecture import Architecture
from pipetui.costs.models.families import dense, hybrids, mixtures
from pipetui.costs.models.families.keys import Keys, ModelConfig, Size

_CLASS_ENDINGS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")


class _Family(NamedTuple):
    read: Callable[[Keys, Size], Architecture]
    # What transformers' classes for it begin with.
    class_prefix: str
    # Other values of model_type that stand for it.
    other_types: tuple[str, ...] = ()
    # Its defaults for keys that every family has, as a config may leave them out.
    defaults: Mapping[str, object] = {}

    def has_class(self, name: str) -> bool:
        """MPT's own code and transformers differ in their capitals."""
        return name.lower() in [f"{self.class_prefix}{end}".lower() for end in _CLASS_ENDINGS]


_GEMMA3_DEFAULTS = {"vocab_size": 262_208, "num_attention_heads": 8}
_FAMILIES = {
    "deepseek_v2": _Family(mixtures.deepseek, "DeepseekV2"),
    "deepseek_v3": _Family(mixtures.deepseek, "DeepseekV3", ("kimi_k2",)),
    "gemma2": _Family(dense.gemma2, "Gemma2"),
    "gemma3": _Family(dense.gemma3, "Gemma3", ("gemma3_text",), _GEMMA3_DEFAULTS),
    "glm4_moe": _Family(mixtures.glm4_moe, "Glm4Moe"),
    "gpt2": _Family(dense.gpt2, "GPT2"),
    "gpt_oss": _Family(mixtures.gpt_oss, "GptOss"),
    "llama": _Family(dense.llama, "Llama"),
    "llama4": _Family(mixtures.llama4, "Llama4", ("llama4_text",)),
    "mistral": _Family(dense.mistral, "Mistral"),
    "mixtral": _Family(mixtures.mixtral, "Mixtral"),
    "mpt": _Family(dense.mpt, "Mpt"),
    "nemotron": _Family(dense.nemotron, "Nemotron"),
    "nemotron_h": _Family(hybrids.nemotron_h, "NemotronH"),
    "olmo2": _Family(dense.olmo2, "Olmo2"),
    "phi3": _Family(dense.mistral, "Phi3"),
    "qwen2": _Family(dense.qwen2, "Qwen2"),
    "qwen2_5_vl": _Family(dense.qwen2, "Qwen2_5_VL", ("qwen2_5_vl_text",)),
    "qwen2_moe": _Family(mixtures.qwen2_moe, "Qwen2Moe"),
    "qwen3": _Family(dense.qwen3, "Qwen3"),
    "qwen3_moe": _Family(mixtures.qwen3_moe, "Qwen3Moe"),
    "qwen3_next": _Family(hybrids.qwen3_next, "Qwen3Next"),
}


class Config(ModelConfig):
    """The keys of the language model. Those under `text_config` take the place of outer ones."""

    def __init__(self, values: Mapping[str, object]) -> None:
        outer = Keys(values)
        self.family = _family_of(outer)
        own = {**_FAMILIES[self.family].defaults, **values, **outer.table("text_config")}
        if isinstance(blocks := own.get("layers_block_type"), list):
            own.setdefault("num_hidden_layers", len(blocks))
        super().__init__(own)
        self.size = Size(
            self.count("num_hidden_layers"),
            self.count("num_attention_heads"),
            self.count("hidden_size"),
            self.count("vocab_size"),
            self.count("num_nextn_predict_layers", 0),
        )

    def architecture(self, size: Size) -> Architecture:
        """Raises InputError for a key that changes the shape in a way that is not understood."""
        model = _FAMILIES[self.family].read(self, size)
        if unread := self.unread_shape_keys:
            raise InputError(
                f"pipetui does not know what {listed(map(quoted, unread[:5]), 'and')} would change "
                f"in a model of the type {self.family}. If that is nothing, leave it out."
            )
        for mixer in model.mixers:
            if mixer.heads % (groups := mixer.key_value_heads):
                rule = f"a multiple of the {groups} key-value heads"
                raise SettingError("heads", f"heads must be {rule}, not {mixer.heads}.")
        return replace(model, has_vision_tower=bool(self.get("vision_config")))


def _family_of(keys: Keys) -> str:
    named, given = keys.get("model_type"), keys.get("architectures") or []
    classes = list(map(str, given)) if isinstance(given, list) else [str(given)]
    for name, family in _FAMILIES.items():
        is_named = named in (name, *family.other_types)
        if is_named and not classes:
            return name
        if (is_named or named is None) and any(map(family.has_class, classes)):
            return name
    if not (names := [quoted(each) for each in (*classes[:1], named) if each]):
        raise InputError("it has no model_type, so it is not a Hugging Face config.")
    raise InputError(
        f"pipetui does not know the architecture {' of type '.join(names)}. It reads causal "
        f"language models of the types {listed(_FAMILIES, 'and')}."
    )
