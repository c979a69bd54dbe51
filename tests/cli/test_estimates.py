import json
import re

import pytest

from tests.support import published

LLAMA = ["--model", "llama-3.1-70b", "--gpu", "H100", "--sequence-length", "8192"]
SMALL = ["--model", "llama-3.1-8b", "--gpu", "H100", "--layers", "8"]


def test_the_whole_job_needs_no_torch(cli, bare):
    job = "--gpus", 512, "--global-batch-size", 512, "--for", "megatron", "--time-limit", 0
    plan = cli("plan", *LLAMA, *job, "--json", env=bare).json
    assert (plan["source"], plan["fits"], plan["rough"]) == ("estimated", True, False)
    assert (
        plan["processes"] * plan["tensor_parallel"] * plan["data_parallel"]
        == 512 / plan["context_parallel"]
    )
    assert plan["microbatches"] * plan["microbatch_size"] * plan["data_parallel"] == 512
    assert [sum(parts.values()) for parts in plan["memory_parts"]] == plan["memory_bytes"]
    assert max(plan["memory_bytes"]) == plan["setups"][0]["peak_bytes"] <= 72 << 30
    assert plan["megatron"]["layout"] in plan["megatron"]["flags"]


def test_a_saved_plan_gives_the_same_estimate(cli, tmp_path):
    job = "--gpus", 4, "--global-batch-size", 16, "--processes", 2, "--for", "torchtitan"
    printed = cli("plan", *SMALL, *job, "--save", tmp_path / "own.toml").stdout
    for words in "The best setups that fit", "Memory on each H100", "10% headroom", "layers.7":
        assert words in printed
    saved = cli("simulate", tmp_path / "own.toml", "--json").json
    assert f"{saved['mfu']:.1%}" in printed.splitlines()[6]


def test_what_does_not_fit_is_drawn_and_exported_but_not_planned(cli, tmp_path):
    printed = cli("simulate", *LLAMA, "--export", tmp_path / "trace.json").stdout
    assert "It does not fit in the GPU's 79.6 GiB" in printed
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert cli("open", tmp_path / "trace.json", "--json").json["source"] == "estimated"
    result = cli("plan", *LLAMA, "--gpus", 8, "--global-batch-size", 64, "--offload-optimizer=off")
    assert result.returncode == 2
    assert re.search("It would fit with offload_optimizer on, 16 GPUs", result.stderr)


def test_a_real_model_is_emulated_and_never_trained(cli):
    result = cli("run", *SMALL)
    assert (result.returncode, "It can be emulated" in result.stderr) == (2, True)
    run = cli("run", *SMALL, "--emulate", 0.1, "--steps", 1, "--warmup", 0, "--json").json
    assert (run["source"], run["status"]) == ("emulated", "finished")


def test_typed_costs_over_a_real_profile_say_that_they_replace_it(cli):
    assert "model and GPU are set aside" in cli("simulate", "llama-70b", "--latency", 1).stderr


def test_the_gpus_and_the_global_batch_set_dp_and_m(pipetui):
    job = f"simulate {' '.join(LLAMA)} --processes 8 --tensor-parallel 8 --json"
    sized = pipetui(f"{job} --gpus 512 --global-batch-size 512").json
    assert sized == pipetui(f"{job} --data-parallel 8 --microbatches 64").json
    fewer = pipetui(f"{job} --gpus 512 --global-batch-size 512 --microbatches 16").json
    assert (fewer["microbatch_size"], fewer["global_batch_size"]) == (4, 512)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--gpus 9", "a multiple of P × TP × CP, which is 2, and 9 is not: use 8 or 10"),
        ("--gpus 8 --data-parallel 2", "--gpus makes it 4"),
        ("--gpus 8 --global-batch-size 30", "use 28 or 32"),
        ("--global-batch-size 32 --batch-size 8", "one replica's"),
        ("--for torchtitan --shard-weights off", "runs this job with shard_weights on"),
        ("--for megatron --offload-layers 2", "only with P = 1"),
    ],
)
def test_a_size_or_a_framework_that_the_job_cannot_have_is_refused(pipetui, flags, words):
    assert words in pipetui(f"simulate {' '.join(SMALL)} {flags}").error


def test_an_answer_says_that_a_vision_tower_is_left_out(pipetui, tmp_path):
    config = published("recent")["models"]["gemma-3-27b"]["config"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert "vision tower is left out" in pipetui(f"simulate --model {tmp_path}").stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--layout Et*3||t*3|t*2L --processes 2 --for megatron",
        "--model mixtral-8x7b --layers 8 --gpus 16 --global-batch-size 64 --for megatron",
        "--gpus 8 --global-batch-size 16 --for torchtitan-0.4 --headroom 0.8",
    ],
)
def test_a_saved_plan_is_estimated_and_planned_as_it_was(pipetui, tmp_path, flags):
    path = tmp_path / "own.toml"
    plan = pipetui(f"plan {' '.join(SMALL)} {flags} --time-limit 0 --save {path} --json").json
    for again in f"simulate {path}", f"plan {path}":
        answer = pipetui(f"{again} --json").json
        assert answer["memory_bytes"] == plan["memory_bytes"]
        assert answer["step_seconds"] == pytest.approx(plan["step_seconds"])


def test_each_row_of_a_list_has_the_gpus_and_the_global_batch(pipetui):
    job = f"simulate {' '.join(SMALL)} --gpus 8 --global-batch-size 32 --processes 1,2,3,4 --json"
    answer = pipetui(job).json
    sizes = [(row["gpus"], row["global_batch_size"], row["microbatches"]) for row in answer["rows"]]
    assert sizes == [(8, 32, 4), (8, 32, 8), (8, 32, 16)]
    assert "use 6 or 9" in answer["left_out"][0]["reason"]


def test_a_schedule_file_keeps_its_m_and_the_microbatches_grow(pipetui, tmp_path):
    pipetui(f"simulate --processes 4 --microbatches 4 --export {tmp_path}/own.csv")
    flags = f"--schedule {tmp_path}/own.csv --gpus 8 --global-batch-size 32 --json"
    answer = pipetui(f"simulate {' '.join(SMALL)} {flags}").json
    assert (answer["gpus"], answer["global_batch_size"], answer["microbatch_size"]) == (8, 32, 4)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("llama-70b --for megatron --schedule zbv", "Megatron cannot run this: ZBV"),
        ("--model gpt2 --for megatron --split 12,14", "cuts only between layers"),
        ("--model deepseek-v3 --for torchtitan", "no multi-token prediction"),
        ("deepseek-v3 --schedule 1f1b", "overlap_expert_parallel hides nothing"),
    ],
)
def test_an_estimate_says_what_would_not_happen(pipetui, flags, words):
    assert words in pipetui(f"simulate {flags}").stderr


@pytest.mark.parametrize(
    "flags", ["--recompute none", "--recompute-layers 1", "--expert-parallel 1"]
)
def test_a_flag_lifts_the_keys_of_a_profile_that_depend_on_it(pipetui, flags):
    assert pipetui(f"simulate deepseek-v3 --microbatches 16 {flags} --json").json["step_seconds"]
