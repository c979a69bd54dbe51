"""Exported settings, in the hands of torchtitan itself."""

import json
import os
from itertools import accumulate, pairwise
from pathlib import Path

import pytest

from tests import torchrun
from tests.planner.helpers import plan_for
from tests.planner.test_frameworks import LLAMA, TITANS_DEBUG_MODEL

HARNESS = Path(__file__).with_name("torchtitan_on_cpu.py")
HARNESS_0_4 = HARNESS.with_name("torchtitan_0_4_on_cpu.py")
DEBUG_RECIPE = """
def plan():
    from torchtitan_recipes.tests.models.llama3 import llama3_debugmodel

    return apply_plan(llama3_debugmodel(seq_len=64))
"""
opt_in = pytest.mark.skipif("TORCHTITAN" not in os.environ, reason="make test-torchtitan runs it")


def planned(cli, folder, for_, pins):
    (folder / "config.json").write_text(json.dumps(TITANS_DEBUG_MODEL))
    values = {"model": folder, "gpus": 2, "global_batch_size": 8, "sequence_length": 64}
    values |= {"processes": 2, "microbatch_size": 1, "for": for_, "time_limit": 0} | pins
    words = [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]
    return cli("plan", *words, "--export", folder / "order.csv", "--json").json


def train(folder, plan, library, schedule, *arguments):
    """Checks that it ran as planned. Returns the last loss."""
    options = {"cwd": folder, "env": {"PYTHONPATH": library}, "port": torchrun.free_port()}
    launch = f"--nproc-per-node={plan['gpus']}", "-m", "pipetui", "record", "runs/today"
    with torchrun.agent(*launch, *arguments, **options) as job:
        torchrun.finish(job)
    ranks = [json.loads(path.read_text()) for path in folder.glob("rank*.json")]
    assert len(ranks) == plan["gpus"]
    ran = {(rank["schedule"], rank["microbatches"]) for rank in ranks}
    assert ran == {(schedule, plan["microbatches"])}
    held = {int(stage): names for rank in ranks for stage, names in rank["stages"].items()}
    units = [["tok_embeddings"], *(x for n in range(6) for x in ([f"layers.{n}"], []))]
    units.append(["norm", "lm_head"])
    ends = list(accumulate(plan["split"]))
    for stage, (start, end) in enumerate(pairwise([0, *ends])):
        assert held[stage] == [name for unit in units[start:end] for name in unit]
    first, _, last = next(rank["losses"] for rank in ranks if rank["losses"])
    assert last < first
    return last


def test_torchtitan_gets_each_stages_modules():
    pins = {"layers": 6, "processes": 2, "schedule": "1f1b", "split": "9,5"}
    flags = plan_for(**LLAMA | pins, for_="torchtitan").export().report["flags"]
    assert flags[flags.index("--parallelism.module_fqns_per_model_part") + 1 :] == [
        "tok_embeddings,layers.0,layers.1,layers.2,layers.3",
        "layers.4,layers.5,norm,lm_head",
        "activation-checkpoint:none",
    ]


@pytest.mark.slow
@opt_in
@pytest.mark.parametrize("model", ["llama-3.1-8b", "llama-3.1-70b", "deepseek-v3"])
@pytest.mark.parametrize("overlaps", [True, False])
def test_torchtitan_reads_the_flags_over_its_own_configs(model, overlaps):
    job = {"model": model, "gpu": "H200", "gpus": 512, "global_batch_size": 512, "processes": 8}
    job |= {"tensor_parallel": 4, "overlap_tensor_parallel": overlaps, "for_": "torchtitan"}
    flags = plan_for(**job).export().report["flags"]
    environment = {"PYTHONPATH": os.environ["TORCHTITAN"]}
    with torchrun.python(HARNESS, "only-parse", *flags, env=environment) as parsing:
        assert torchrun.finish(parsing).split()[-3:] == ["8", "4", str(overlaps)]


@pytest.mark.slow
@opt_in
@pytest.mark.parametrize(
    ("pins", "schedule"),
    [
        ({"schedule": "1f1b", "split": "9,5", "recompute": "full"}, "Schedule1F1B"),
        ({"schedule": "interleaved", "split": "3,6,4,1"}, "ScheduleInterleaved1F1B"),
        ({"schedule": "zbv"}, "ScheduleZBVZeroBubble"),
        ({"schedule": "zb-h1"}, "_PipelineScheduleRuntime"),
        ({"schedule": "1f1b", "gpus": 4, "data_parallel": 2}, "Schedule1F1B"),
    ],
)
def test_torchtitan_trains_with_the_exported_settings(cli, tmp_path, pins, schedule):
    plan = planned(cli, tmp_path, "torchtitan", pins)
    arguments = HARNESS, "--training.steps=3", *plan["torchtitan"]["flags"]
    last = train(tmp_path, plan, os.environ["TORCHTITAN"], schedule, *arguments)
    recorded = cli("open", tmp_path / "runs" / "today", "--json").json
    assert (recorded["order"], recorded["steps"]) == (plan["order"], 3)
    assert recorded["schedule"] == pins["schedule"]
    assert recorded["loss_sum"] * len(recorded["pipelines"]) == pytest.approx(last, rel=1e-4)
    tokens = recorded["tokens_per_second"] * recorded["iteration_seconds"]
    assert tokens * len(recorded["pipelines"]) == pytest.approx(8 * 64)
    assert all(rank["optimizer"] for rank in recorded["between_steps"])


def test_a_config_is_named_only_if_it_trains_in_the_estimated_precision():
    def text(precision):
        job = {"model": "llama-3.1-405b", "tensor_parallel": 8, "data_parallel": 64}
        job |= {"processes": 16, "schedule": "1f1b", "recompute": "full", "precision": precision}
        return plan_for(**LLAMA | job | {"microbatches": 16}, for_="torchtitan").export().text

    assert "--config llama3_405b" in text("fp8")
    assert "llama3_405b" not in text("bf16") and "126 layers that trains in bf16" in text("bf16")


def test_a_hybrid_group_counts_the_context_parallel_gpus():
    job = {"data_parallel": 8, "context_parallel": 2, "shard_group": 4}
    flags = dict(pairwise(plan_for(**LLAMA | job, for_="torchtitan").export().report["flags"]))
    degrees = (f"--parallelism.data_parallel_{name}_degree" for name in ("shard", "replicate"))
    assert list(map(flags.get, degrees)) == ["2", "4"]


@pytest.mark.slow
@opt_in
@pytest.mark.parametrize(
    ("pins", "schedule"),
    [
        ({"schedule": "1f1b", "gpus": 4, "recompute": "full"}, "Schedule1F1B"),
        (
            {"schedule": "interleaved", "split": "3,6,4,1", "recompute": "selective"},
            "ScheduleInterleaved1F1B",
        ),
        (
            {"schedule": "interleaved", "virtual_stages": 2, "group_size": 4},
            "_PipelineScheduleRuntime",
        ),
    ],
)
def test_version_0_4_trains_with_the_exported_recipe(cli, tmp_path, pins, schedule):
    plan = planned(cli, tmp_path, "torchtitan-0.4", pins | {"tensor_parallel": 1})
    recipe = tmp_path / "recipe.py"
    recipe.write_text("\n".join([*plan["torchtitan-0.4"]["lines"], DEBUG_RECIPE]))
    train(tmp_path, plan, f"{os.environ['TORCHTITAN']}-0.4", schedule, HARNESS_0_4, recipe)
    assert cli("open", tmp_path / "runs" / "today", "--json").json["order"] == plan["order"]


@pytest.mark.slow
@opt_in
@pytest.mark.parametrize(
    ("model", "context", "experts"),
    [("llama-3.1-405b", 2, 1), ("qwen3-235b-a22b", 1, 16), ("deepseek-v3", 2, 32)],
)
def test_version_0_4_accepts_the_whole_recipes(tmp_path, model, context, experts):
    job = {"model": model, "gpu": "B300", "processes": 8, "tensor_parallel": 4, "data_parallel": 32}
    job |= {"context_parallel": context, "expert_parallel": experts, "schedule": "1f1b"}
    job |= {"gradient_precision": "bf16", "optimizer_precision": "bf16", "recompute": "full"}
    (recipe := tmp_path / "recipe.py").write_text(
        plan_for(**job, for_="torchtitan-0.4").export().text
    )
    environment = {"PYTHONPATH": f"{os.environ['TORCHTITAN']}-0.4"}
    with torchrun.python(HARNESS_0_4, "only-parse", recipe, env=environment) as parsing:
        assert torchrun.finish(parsing).split()[-4:] == ["8", "4", str(context), str(experts)]
