"""The model that the printed flags build in Megatron, against the one that transformers builds."""

import json
from importlib.util import find_spec
from itertools import pairwise

import pytest

from pipetui.base.errors import InputError
from tests.planner.helpers import plan_for

SMALL = {"num_hidden_layers": 2, "hidden_size": 128, "num_attention_heads": 2, "vocab_size": 256}
SMALL |= {"intermediate_size": 64, "num_key_value_heads": 2, "max_position_embeddings": 65_536}
LLAMA = SMALL | {"model_type": "llama"}
LLAMA3 = {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3 |= {"original_max_position_embeddings": 8192}
EXPERTS = SMALL | {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
QWEN = EXPERTS | {"model_type": "qwen3_moe", "num_experts": 16}
DEEPSEEK = EXPERTS | {"model_type": "deepseek_v3", "n_routed_experts": 16, "n_shared_experts": 1}
DEEPSEEK |= {"kv_lora_rank": 8, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 8}
DEEPSEEK |= {"n_group": 4, "topk_group": 2, "routed_scaling_factor": 1.5, "num_experts_per_tok": 4}
WINDOW = {"use_sliding_window": True, "sliding_window": 8}
needs_megatron = pytest.mark.skipif(not find_spec("megatron"), reason="it has no wheel here")


def exported(**values):
    return plan_for(budget=0, for_="megatron", **values).export()


def flags_of(**values):
    """Each flag with the word after it."""
    return dict(pairwise([*exported(**values).report["flags"], ""]))


def flags_for(config, folder):
    (folder / "config.json").write_text(json.dumps(config))
    return flags_of(model=str(folder), gpu="H100", schedule="1f1b")


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("llama-3.1-8b", "--rotary-base 500000 --rope-scaling-factor 8 --norm-epsilon 1e-05"),
        ("qwen2.5-7b", "--rotary-base 1000000 --norm-epsilon 1e-06 --padded-vocab-size 152064"),
        ("mixtral-8x7b", "--rotary-base 1000000 --norm-epsilon 1e-05 --moe-aux-loss-coeff 0.02"),
        ("qwen3-235b-a22b", "--rotary-base 1000000 --moe-aux-loss-coeff 0.001"),
        (
            "deepseek-v3",
            "--rotary-scaling-factor 40 --mscale-all-dim 1 --moe-router-score-function sigmoid "
            "--moe-router-num-groups 8 --moe-router-group-topk 4 "
            "--moe-router-topk-scaling-factor 2.5",
        ),
        ("gpt2", "--attention-dropout 0.1 --norm-epsilon 1e-05 --vocab-size 50257"),
    ],
)
def test_a_bundled_model_has_its_published_values(model, expected):
    flags, words = flags_of(model=model, gpu="B200", layers=2, mtp_layers=0), expected.split()
    assert [flags[name] for name in words[::2]] == words[1::2]
    assert "--moe-router-pre-softmax" not in flags


@pytest.mark.slow
@needs_megatron
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "rope",
    [
        {},
        {"rope_theta": 5e5, "rope_scaling": LLAMA3},
        {"rope_parameters": LLAMA3 | {"rope_theta": 2e5}},
        {"rope_theta": 1e6, "rope_scaling": {"type": "linear", "factor": 4.0}},
    ],
)
def test_megatron_rotates_positions_as_transformers_does(tmp_path, monkeypatch, rope):
    import torch
    from megatron.core.models.common.embeddings.rotary_pos_embedding import RotaryEmbedding
    from transformers import AutoConfig
    from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

    monkeypatch.setattr(torch.cuda, "current_device", lambda: "cpu")
    flags = flags_for(LLAMA | rope, tmp_path)
    theirs = LlamaRotaryEmbedding(AutoConfig.from_pretrained(tmp_path)).inv_freq
    ours = RotaryEmbedding(
        64,
        1.0,
        seq_len_interpolation_factor=int(flags.get("--rotary-seq-len-interpolation-factor", 1)),
        rotary_base=int(flags["--rotary-base"]),
        rope_scaling="--use-rope-scaling" in flags,
        rope_scaling_factor=float(flags.get("--rope-scaling-factor", 8)),
        use_cpu_initialization=True,
    )
    torch.testing.assert_close(ours.get_freqs_non_repeated(2)[1], theirs, rtol=1e-5, atol=0)


@pytest.mark.slow
@needs_megatron
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "config",
    [
        SMALL | {"model_type": "mixtral", "num_local_experts": 16, "num_experts_per_tok": 2},
        QWEN,
        QWEN | {"norm_topk_prob": True},
        DEEPSEEK | {"first_k_dense_replace": 0},
    ],
)
def test_megatron_routes_tokens_as_transformers_does(tmp_path, config):
    import torch
    from megatron.core.transformer.moe.moe_utils import topk_routing_with_score_function
    from transformers import AutoConfig, AutoModel

    flags, routed = flags_for(config, tmp_path), []
    torch.manual_seed(0)
    block = AutoModel.from_config(AutoConfig.from_pretrained(tmp_path)).layers[0].mlp
    torch.nn.init.normal_(block.gate.weight, std=0.1)
    block.experts.register_forward_pre_hook(lambda _, arguments: routed.append(arguments))
    block(hidden := torch.randn(1, 50, 128))
    ((_, chosen, weights),) = routed
    has_bias = "--moe-router-enable-expert-bias" in flags
    ours, _ = topk_routing_with_score_function(
        hidden[0] @ block.gate.weight.T,
        int(flags["--moe-router-topk"]),
        use_pre_softmax="--moe-router-pre-softmax" in flags,
        num_groups=int(flags.get("--moe-router-num-groups", 0)),
        group_topk=int(flags.get("--moe-router-group-topk", 0)),
        scaling_factor=float(flags.get("--moe-router-topk-scaling-factor", 1)),
        score_function=flags.get("--moe-router-score-function", "softmax"),
        expert_bias=torch.zeros(16) if has_bias else None,
    )
    torch.testing.assert_close(ours, torch.zeros(50, 16).scatter(1, chosen, weights))


@pytest.mark.parametrize(
    ("config", "key"),
    [
        (LLAMA | {"rope_scaling": {"type": "dynamic", "factor": 2}}, "dynamic"),
        (LLAMA | {"rope_scaling": LLAMA3 | {"high_freq_factor": 8}}, "high_freq_factor"),
        (LLAMA | {"rope_theta": "many"}, "rope_theta"),
        (LLAMA | {"hidden_act": "relu"}, "hidden_act"),
        (LLAMA | {"attention_bias": True}, "attention_bias"),
        (SMALL | {"model_type": "qwen3", "max_window_layers": 1} | WINDOW, "use_sliding_window"),
        (DEEPSEEK | {"norm_topk_prob": False}, "norm_topk_prob"),
        (DEEPSEEK | {"topk_group": 1}, "topk_group"),
    ],
)
def test_a_model_that_the_flags_cannot_describe_is_refused_but_still_estimated(
    tmp_path, config, key
):
    with pytest.raises(InputError, match=f"cannot describe .*{key}"):
        flags_for(config, tmp_path)
    assert plan_for(model=str(tmp_path), schedule="1f1b").prediction.estimate


@pytest.mark.parametrize("degrees", [{}, {"tensor_parallel": 2}, {"context_parallel": 2}])
def test_tp_and_cp_come_with_the_variable_that_megatron_needs_to_start(degrees):
    export = exported(model="llama-3.1-8b", layers=2, **degrees)
    assert export.report["env"] == ({"CUDA_DEVICE_MAX_CONNECTIONS": "1"} if degrees else {})
    assert ("export CUDA_DEVICE_MAX_CONNECTIONS=1" in export.lines) == bool(degrees)


@pytest.mark.parametrize(
    ("values", "layers", "layout"),
    [
        ({"layer_costs": "80x1"}, "80", "Et*40|t*40L"),
        ({"layer_costs": "0.1,80x1,4"}, "80", "Et*42|t*38L"),
        ({"layer_costs": "6x1,2", "layers": 6}, "6", "Et*4|ttL"),
        ({"layer_costs": "8x1", "layers": 6}, "6", "Et*3|t*3L"),
        ({"layer_costs": "1,2,3,4,9", "layers": 5}, "5", "Et*4|tL"),
        ({"layers": 6}, "6", "Et*3|t*3L"),
        ({}, None, None),
    ],
)
def test_the_number_of_layers_is_the_users_or_is_left_out(values, layers, layout):
    flags = flags_of(schedule="1f1b", microbatches=64, **values)
    assert (flags.get("--num-layers"), flags.get("--pipeline-model-parallel-layout")) == (
        layers,
        layout,
    )


@pytest.mark.parametrize("values", [{}, {"layers": 9}, {"layer_costs": "2,79x1"}])
def test_costs_that_do_not_say_how_many_layers_there_are_are_refused(values):
    with pytest.raises(InputError, match="layer"):
        exported(**{"layer_costs": "1,2,3,4,9"} | values)


def test_torchtitan_is_given_no_size_that_the_user_did_not_give():
    flags = " ".join(plan_for(for_="torchtitan").export().report["flags"])
    assert "batch_size" not in flags and "layers." not in flags


def test_a_window_on_every_layer_is_passed_on(tmp_path):
    assert flags_for(QWEN | WINDOW, tmp_path)["--window-size"] == "7,0"


def test_a_family_without_flags_gets_those_of_its_parallelism_alone(tmp_path):
    flags = flags_for(SMALL | {"model_type": "olmo2"}, tmp_path)
    assert "--pipeline-model-parallel-layout" in flags and "--hidden-size" not in flags
    assert "Add your own model" in exported(model=str(tmp_path)).text
