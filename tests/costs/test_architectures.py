"""Parameter counts, against the published ones and against transformers' own models."""

import json

import pytest

from pipetui.costs.models.families.config import Config
from pipetui.costs.models.mixers import Recurrence
from pipetui.estimates.setup import architecture_of
from pipetui.settings.model import Settings
from pipetui.settings.values import ModelName
from tests.support import published

PUBLISHED = {
    "gpt2": 124_439_808,
    "llama-3.1-8b": 8_030_261_248,
    "llama-3.1-70b": 70_553_706_496,
    "llama-3.1-405b": 405_853_388_800,
    "qwen2.5-7b": 7_615_616_512,
    "mixtral-8x7b": 46_702_792_704,
    "qwen3-235b-a22b": 235_093_634_560,
    "deepseek-v3": 671_026_404_352,
}
SIZE = {"num_hidden_layers": 4, "hidden_size": 48, "num_attention_heads": 4, "vocab_size": 101}
DECODER = {"intermediate_size": 80, "num_key_value_heads": 2}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 24}
LATENT = {"kv_lora_rank": 10, "qk_rope_head_dim": 4, "qk_nope_head_dim": 6, "v_head_dim": 14}
DEEPSEEK = DECODER | EXPERTS | LATENT | {"n_routed_experts": 8, "num_key_value_heads": 4}
MAMBA = {"mamba_num_heads": 8, "mamba_head_dim": 12, "n_groups": 2, "ssm_state_size": 5}
WINDOW = {"use_sliding_window": True, "sliding_window": 16, "max_window_layers": 3}
SMALL = [
    ("gpt2", {}),
    ("gpt2", {"n_inner": 70, "tie_word_embeddings": False, "n_positions": 33}),
    ("llama", DECODER | {"tie_word_embeddings": True, "head_dim": 20}),
    ("llama", DECODER | {"attention_bias": True, "mlp_bias": True}),
    ("mistral", DECODER | {"head_dim": 20}),
    ("mixtral", DECODER | {"num_local_experts": 6, "num_experts_per_tok": 2}),
    ("qwen2", DECODER | {"tie_word_embeddings": True}),
    ("qwen3", DECODER | {"attention_bias": True}),
    ("qwen3_moe", DECODER | EXPERTS | {"num_experts": 6, "head_dim": 20}),
    ("qwen3_moe", DECODER | EXPERTS | {"decoder_sparse_step": 2, "mlp_only_layers": [3]}),
    ("deepseek_v3", DEEPSEEK | {"q_lora_rank": 18, "attention_bias": True, "n_shared_experts": 2}),
    ("deepseek_v3", DEEPSEEK | {"q_lora_rank": None, "first_k_dense_replace": 1}),
    ("deepseek_v2", DEEPSEEK | {"q_lora_rank": None, "first_k_dense_replace": 2}),
    ("gemma2", DECODER | {"head_dim": 20, "attention_bias": True}),
    ("gemma3_text", DECODER | {"sliding_window_pattern": 3, "sliding_window": 16}),
    ("glm4_moe", DECODER | EXPERTS | {"head_dim": 20, "attention_bias": True, "use_qk_norm": True}),
    ("gpt_oss", DECODER | {"num_local_experts": 6, "num_experts_per_tok": 2}),
    ("llama4_text", DECODER | {"interleave_moe_layer_step": 2, "intermediate_size_mlp": 90}),
    ("nemotron", DECODER | {"head_dim": 20, "mlp_bias": True}),
    ("nemotron_h", DECODER | MAMBA | {"hybrid_override_pattern": "M-*M"}),
    ("nemotron_h", DECODER | MAMBA | EXPERTS | {"hybrid_override_pattern": "ME*E"}),
    ("olmo2", DECODER),
    ("phi3", DECODER | {"sliding_window": 16, "pad_token_id": 0}),
    ("qwen2", DECODER | WINDOW),
    ("qwen2_moe", DECODER | EXPERTS | WINDOW | {"mlp_only_layers": [1]}),
    ("qwen3_next", DECODER | EXPERTS | {"full_attention_interval": 2, "num_experts": 6}),
]
RECENT = published("recent")["models"]


def architecture(values):
    return (config := Config(values)).architecture(config.size)


def layer_type(layer):
    """As transformers names it."""
    if isinstance(layer.mixer, Recurrence):
        return "linear_attention"
    if layer.mixer.chunk:
        return "chunked_attention"
    return "sliding_attention" if layer.mixer.window else "full_attention"


def parameters(**values):
    return architecture_of(Settings().updated({"sequence_length": 64, **values})).parameters


def test_bundled_models_have_their_published_counts():
    assert {name: parameters(model=name) for name in ModelName().names} == PUBLISHED


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_bundled_model_is_its_whole_config(tmp_path, name):
    config = published("models")["models"][name]["config"]
    (path := tmp_path / f"{name}.json").write_text(json.dumps(config))
    models = name, str(path)
    own, theirs = (architecture_of(Settings().updated({"model": each})) for each in models)
    assert own == theirs


def test_flags_override_the_config():
    one_layer = 855_654_400
    assert (
        parameters(model="llama-3.1-70b", layers=78) == PUBLISHED["llama-3.1-70b"] - 2 * one_layer
    )
    assert parameters(model="gpt2", vocab_size=50_258) == PUBLISHED["gpt2"] + 768


@pytest.mark.slow
def test_each_family_counts_as_transformers_builds_it():
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    for family, values in SMALL:
        theirs = AutoConfig.for_model(family, **SIZE, **values)
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(theirs)
        saved = architecture(json.loads(theirs.to_json_string()))
        assert saved.parameters == model.num_parameters(), (family, values)


@pytest.mark.parametrize("name", RECENT)
def test_recent_models_have_their_published_counts(name):
    config = RECENT[name]["config"]
    model = architecture(config)
    assert model.parameters == RECENT[name]["parameters"]
    assert model.has_vision_tower == ("vision_config" in config)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["gemma-2-9b", "gemma-3-27b", "gpt-oss-20b", "llama-4-scout", "qwen3-next-80b-a3b"]
)
def test_layers_are_of_the_types_that_transformers_gives_them(name):
    from transformers import AutoConfig

    config = RECENT[name]["config"]
    values = {k: v for k, v in config.get("text_config", config).items() if k != "layer_types"}
    theirs = AutoConfig.for_model(**values).layer_types
    assert len(set(theirs)) == 2
    for each in config, values:
        assert list(map(layer_type, architecture(each).layers)) == theirs
    backwards = architecture(values | {"layer_types": theirs[::-1]})
    assert list(map(layer_type, backwards.layers)) == theirs[::-1]
