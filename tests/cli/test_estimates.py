import json

LLAMA = ["--model", "llama-3.1-70b", "--gpu", "H100", "--sequence-length", "8192"]
SMALL = ["--model", "llama-3.1-8b", "--gpu", "H100", "--layers", "8"]


def test_the_whole_job_needs_no_torch(cli, bare):
    job = "--gpus", 512, "--global-batch-size", 512, "--for", "megatron", "--time-limit", 0
    plan = cli("plan", *LLAMA, *job, "--json", env=bare).json
    assert (plan["source"], plan["fits"], plan["rough"]) == ("estimated", True, False)
    assert plan["processes"] * plan["tensor_parallel"] * plan["data_parallel"] == 512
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
    assert "It does not fit in 72.0 GiB" in printed
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert cli("open", tmp_path / "trace.json", "--json").json["source"] == "estimated"
    result = cli("plan", *LLAMA, "--gpus", 8, "--global-batch-size", 64)
    assert (result.returncode, "It would fit with 24 GPUs" in result.stderr) == (2, True)


def test_a_real_model_is_emulated_and_never_trained(cli):
    result = cli("run", *SMALL)
    assert (result.returncode, "It can be emulated" in result.stderr) == (2, True)
    run = cli("run", *SMALL, "--emulate", 0.1, "--steps", 1, "--warmup", 0, "--json").json
    assert (run["source"], run["status"]) == ("emulated", "finished")


def test_typed_costs_over_a_real_profile_say_that_they_replace_it(cli):
    assert "model and GPU are set aside" in cli("simulate", "llama-70b", "--latency", 1).stderr
