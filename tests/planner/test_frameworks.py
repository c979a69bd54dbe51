"""Exported settings, in the hands of Megatron's own parser and of a shell."""

import json
import random
import subprocess
from importlib.util import find_spec
from itertools import accumulate, pairwise

import pytest

from pipetui.base.errors import InputError
from tests.planner.helpers import plan_for

LLAMA = {"model": "llama-3.1-8b", "gpu": "H200", "processes": 4, "microbatches": 8}
MIXTRAL = {"model": "mixtral-8x7b", "layers": 16, "data_parallel": 8, "expert_parallel": 8}
TITANS_DEBUG_MODEL = {
    "model_type": "llama",
    "num_hidden_layers": 6,
    "num_attention_heads": 16,
    "hidden_size": 256,
    "intermediate_size": 768,
    "vocab_size": 2048,
}


def random_request(draw):
    """Half of them have their split pinned, so that layouts which no search would pick occur."""
    processes, model = draw.randint(1, 6), draw.choice(["gpt2", "qwen2.5-7b", "deepseek-v3"])
    virtual_stages = draw.randint(1, 4) if processes > 1 else 1
    stages, mtp_layers = processes * virtual_stages, draw.randint(0, 2)
    layers = draw.randint(stages, stages + 12)
    values = {"model": model, "layers": layers, "mtp_layers": mtp_layers, "gpu": "B200"}
    values |= {"tensor_parallel": 4, "data_parallel": 64, "sequence_length": 1024}
    values |= {"expert_parallel": 256 if model == "deepseek-v3" else 1, "for_": "megatron"}
    values |= {"processes": processes, "microbatches": draw.randint(processes, 3 * processes)}
    values |= {"virtual_stages": virtual_stages}
    if draw.random() < 0.5:
        cuts = [0, *sorted(1 + 2 * n for n in draw.sample(range(layers + 1), stages - 1))]
        ends = [*cuts[1:], 2 * layers + 2 + mtp_layers]
        values["split"] = [end - start for start, end in zip(cuts, ends, strict=True)]
    return values


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("megatron"), reason="megatron-core has no wheel for this Python")
@pytest.mark.filterwarnings("ignore")
def test_megatron_accepts_every_layout_with_the_layers_where_the_plan_put_them():
    from megatron.core import parallel_state
    from megatron.core.transformer.pipeline_parallel_layer_layout import PipelineParallelLayerLayout

    draw, checked = random.Random(0), 0
    for values in (random_request(draw) for _ in range(150)):
        try:
            plan = plan_for(budget=0, **values)
        except InputError as error:
            assert "Interleaved needs M" in str(error), values
            continue
        flags = plan.export().report["flags"]
        after = dict(pairwise(flags))
        processes = int(after["--pipeline-model-parallel-size"])
        layout = PipelineParallelLayerLayout(after["--pipeline-model-parallel-layout"], processes)
        mtp_layers = int(after.get("--mtp-num-layers", 0)) or None
        layout.validate_layer_layout(int(after["--num-layers"]), mtp_layers)
        assert layout.virtual_pipeline_model_parallel_size == values["virtual_stages"]
        parallel_state.set_virtual_pipeline_model_parallel_world_size(values["virtual_stages"])
        ends = list(accumulate(plan.split))
        assert plan.split == tuple(values.get("split", plan.split))
        for stage, (start, end) in enumerate(pairwise([0, *ends])):
            own = [n for n in range(values["layers"]) if start <= 1 + 2 * n and 2 + 2 * n < end]
            lap, rank = divmod(stage, processes)
            assert layout.get_layer_id_list(vp_stage=lap, pp_rank=rank) == own, values
        # Megatron checks this only at its first step.
        group = int(after.get("--microbatch-group-size-per-virtual-pipeline-stage", 0))
        assert bool(group) == (values["virtual_stages"] > 1)
        if group:
            assert processes <= group <= values["microbatches"]
            assert not 0 < values["microbatches"] % group < processes
        checked += 1
    assert checked >= 100


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"for_": "megatron", "schedule": "zbv"}, "not one of Megatron's"),
        ({"for_": "megatron", "split": "16,17,16,17"}, "only between layers"),
        ({"for_": "torchtitan", "model": "gpt2", "sequence_length": 64}, "tied embeddings"),
        ({"for_": "torchtitan", "offload_optimizer": True}, "nothing like offload_optimizer"),
        ({"for_": "torchtitan", "gradient_precision": "bf16"}, "only in fp32"),
        ({"for_": "torchtitan-0.4", "precision": "fp8"}, "no plain fp8"),
        ({"for_": "torchtitan-0.4", "schedule": "zbv"}, "last norm untrained"),
        ({"for_": "megatron", "offload_layers": 2}, "only with P = 1"),
        (MIXTRAL | {"for_": "torch", "overlap_expert_parallel": True}, "in turn"),
        (
            MIXTRAL | {"for_": "megatron", "overlap_expert_parallel": True, "recompute": "full"},
            "no recompute of whole layers",
        ),
    ],
)
def test_what_a_framework_cannot_run_is_refused(values, words):
    with pytest.raises(InputError, match=words):
        plan_for(**LLAMA | values)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["megatron", "torchtitan"])
def test_a_shell_reads_the_pasted_lines_as_the_flags(target):
    export = plan_for(**LLAMA, for_=target).export()
    script = f'{export.text}printf "%s\\n" "${{{target.upper()}_ARGS[@]}}"'
    printed = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert printed.stdout.splitlines() == export.report["flags"]


def test_megatron_is_told_of_a_sliding_window(tmp_path):
    config = {"model_type": "mistral", "num_key_value_heads": 4, "sliding_window": 512}
    (tmp_path / "config.json").write_text(json.dumps(TITANS_DEBUG_MODEL | config))
    plan = plan_for(**LLAMA | {"model": str(tmp_path)}, for_="megatron")
    assert "--window-size 511,0" in plan.export().text


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"for_": "torchtitan", "model": "deepseek-v3", "layers": 3}, "no multi-token prediction"),
        ({"for_": "megatron", "memory": "40GiB"}, "activations alone"),
    ],
)
def test_a_plan_says_where_it_may_mislead(values, words):
    assert words in " ".join(plan_for(**LLAMA | values).notes)


def test_megatron_gets_a_group_size_where_torch_has_no_order():
    plan = plan_for(**LLAMA | {"for_": "megatron", "microbatches": 9})
    assert "--microbatch-group-size-per-virtual-pipeline-stage 5" in plan.export().text
    assert (plan.schedule.name, plan.report()["group_size"]) == ("interleaved", 5)


def test_megatron_overlaps_only_where_there_is_expert_traffic_to_hide():
    asked = {"for_": "megatron", "overlapped": 2.5, "processes": 4, "data_parallel": 8}
    flag, experts = "--overlap-moe-expert-parallel-comm", {"model": "mixtral-8x7b", "layers": 16}
    assert flag in plan_for(**LLAMA | asked | experts, expert_parallel=8).export().text
    assert flag not in plan_for(**LLAMA | asked).export().text


@pytest.mark.parametrize(
    ("values", "present", "absent"),
    [
        (
            {"precision": "fp8"},
            "--fp8-format hybrid --fp8-recipe tensorwise --fp8-param-gather",
            "",
        ),
        ({"precision": "fp8", "offload_optimizer": True}, "--optimizer-cpu-offload", "--fp8-param"),
        ({"precision": "nvfp4", "gpu": "B200"}, "--fp4-format e2m1", "--fp8"),
        ({"gradient_precision": "bf16"}, "--grad-reduce-in-bf16", "--use-precision-aware"),
        ({"optimizer_precision": "bf16"}, "optimizer --exp-avg-dtype bf16 --exp-avg-sq-dtype", ""),
        ({"recompute": "full", "recompute_layers": 3}, "block --recompute-num-layers 3", ""),
        ({"recompute": "selective", "recompute_modules": "mlp,layernorm"}, "mlp layernorm", ""),
        ({"processes": 1, "data_parallel": 8, "offload_layers": 5}, "offloading-num-layers 5", ""),
        ({"layout": "Et*7|t*9||t*16L"}, "layout Et*7|t*9||t*16L", ""),
        ({"tensor_parallel": 2}, "--tp-comm-overlap", ""),
        (
            {"tensor_parallel": 2, "model": "deepseek-v3", "layers": 3, "mtp_layers": 0},
            "",
            "--tp-comm",
        ),
        (
            {"shard_weights": True, "data_parallel": 8, "shard_group": 2, "tensor_parallel": 2},
            "fsdp_dtensor --num-distributed-optimizer-instances 4",
            "CUDA_DEVICE_MAX_CONNECTIONS",
        ),
        (MIXTRAL | {"overlap_expert_parallel": True}, "--overlap-moe-expert-parallel-comm", ""),
        (MIXTRAL | {"expert_parallel": 4, "expert_tensor_parallel": 2}, "size 2 --moe", "deepep"),
    ],
)
def test_megatron_is_told_what_was_estimated(values, present, absent):
    export = plan_for(**LLAMA | values, for_="megatron").export()
    words = " ".join([*export.report["flags"], *export.report["env"]])
    assert present in words and not (absent and absent in words)
