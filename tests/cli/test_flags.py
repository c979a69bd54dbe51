"""Every flag, under every source of costs, either changes the answer or is refused."""

import re

import pytest

from pipetui.costs.calibration_store import MachineKey, save_calibration
from pipetui.settings.model import FIELDS
from pipetui.settings.plan_options import PLAN_FIELDS
from tests import jobs

EVERY = FIELDS | PLAN_FIELDS
# For each flag, a value that no command below has, and anything that it needs beside it to tell.
VALUES = {
    "schedule": "gpipe",
    "processes": "4",
    "microbatches": "16",
    "virtual_stages": "3",
    "group_size": "4 | --virtual-stages 2",
    "split": "1,4,4,1 | --virtual-stages 2",
    "length_spread": "0.5",
    "microbatch_lengths": "64,7x16",
    "microbatch_costs": "3,7x1",
    "model": "gpt2",
    "layers": "1",
    "heads": "16",
    "dim": "1024",
    "sequence_length": "128",
    "vocab_size": "5000",
    "mtp_layers": "1",
    "microbatch_size": "3",
    "batch_size": "24",
    "steps": "7",
    "warmup": "5",
    "emulate": "9",
    "runtime": "tuned",
    "recompute": "full",
    "learning_rate": "0.1",
    "seed": "5",
    "device": "cuda",
    "timeout": "99",
    "costs_from": "model",
    "forward": "2",
    "backward_input": "2",
    "backward_weight": "2",
    "backward": "1.5",
    "overlapped": "2.5 | --schedule dualpipev",
    "latency": "1",
    "overhead": "1",
    "gpu": "B200",
    "tensor_parallel": "4",
    "data_parallel": "8",
    "context_parallel": "2",
    "expert_parallel": "2",
    "expert_tensor_parallel": "1",
    "layout": "Et|t|tt|L | --virtual-stages 2",
    "precision": "fp8",
    "gradient_precision": "bf16",
    "optimizer_precision": "bf16",
    "shard_weights": "on | --processes 1",
    "shard_group": "2 | --shard-weights on --processes 1",
    "recompute_modules": "moe | --recompute selective",
    "recompute_layers": "1 | --recompute full --virtual-stages 1",
    "offload_optimizer": "on",
    "offload_layers": "1",
    "overlap_expert_parallel": "on | --expert-parallel 4",
    "flash_attention": "off",
    "sequence_parallel": "off",
    "shard_optimizer": "off",
    "overlap_tensor_parallel": "off",
    "overlap_data_parallel": "off",
    "efficiency": "0.3",
    "network_speed": "1",
    "headroom": "0.3",
    "memory": "3.5",
    "layer_costs": "9x1,5",
    "layer_memory": "9x1,5 | --layer-costs 10x1",
    "stage_layers": "2,2,2,2",
    "backwards": "whole | --schedule zbv",
    "pairs": "9",
    "gpus": "32 | --global-batch-size 32",
    "global_batch_size": "64 | --gpus 16",
    "for_": "torch | --recompute selective",
    "placement": "v",
}
OF_THE_OPTIMIZER = ("shard_optimizer", "optimizer_precision", "offload_optimizer")
ESTIMATE = "--model mixtral-8x7b --layers 4 --tensor-parallel 2 --data-parallel 4 --gpu H200"
SOURCES = {"typed": "", "machine": "--costs-from model", "gpu": ESTIMATE}
# What can change no figure of an answer: the clock, and the words that repeat what was asked.
_ECHOES = ("notes", "among", "assumptions", "costs_source", "candidates")


@pytest.fixture(autouse=True)
def calibrated(calibration):
    slower = {name: [2 * rate for rate in rates] for name, rates in calibration.actions.items()}
    on_gpu = type(calibration)(**vars(calibration) | {"actions": slower})
    save_calibration(MachineKey.here("cuda"), on_gpu)


def test_the_table_has_every_flag():
    assert VALUES.keys() | {"time_limit"} == EVERY.keys()


def cases(names, base):
    """The command without each flag, and with it."""
    for name in names:
        value, _, beside = VALUES[name].partition(" | ")
        if f"{EVERY[name].flag} {value}" not in base:
            yield name, f"{base} {beside}", f"{base} {beside} {EVERY[name].flag} {value}"


def ignored(answer_of, names, base):
    answers, idle = {}, []
    for name, without, given in cases(names, base):
        if without not in answers:
            answers[without] = answer_of(without)
        answer = answer_of(given)
        if not isinstance(answer, str) and answer == answers[without]:
            idle.append(name)
    assert not isinstance(answers[f"{base} "], str), "the command itself must work"
    return idle


@pytest.fixture
def figures(pipetui):
    def answer_of(command):
        result = pipetui(f"{command} --json")
        return result.error or {k: v for k, v in result.json.items() if k not in _ECHOES}

    return answer_of


@pytest.mark.parametrize("source", SOURCES)
def test_simulate_ignores_no_flag(figures, source):
    assert ignored(figures, FIELDS, f"simulate --schedule interleaved {SOURCES[source]}") == []


@pytest.mark.parametrize("source", [*SOURCES, "timeline"])
def test_plan_ignores_no_flag(figures, tmp_path, source):
    flags = SOURCES.get(source) or ""
    if source == "timeline":
        flags = f"--timeline {jobs.write(tmp_path / 'run', 'interleaved', steps=3)}"
    assert ignored(figures, VALUES, f"plan --time-limit 0 --schedule interleaved {flags}") == []


class _AboutToRunError(Exception):
    pass


def what_ranks_would_do(job):
    """All that they read of a job. Emulated stages have only the model's tensor sizes."""
    own = job.settings
    running = job.schedule.order, own.steps, own.warmup, own.runtime, own.timeout
    if own.emulate:
        sizes = own.width, own.sequence_length, own.sequences_per_microbatch, own.vocab_size
        return running, sizes, job.emulated_seconds()
    return (
        running,
        own.transformer,
        job.split,
        own.learning_rate,
        own.seed,
        own.device,
        job.lengths(0),
    )


@pytest.mark.parametrize("source", ["", "--emulate 5", f"--emulate 5 {ESTIMATE}"])
def test_run_ignores_no_flag(pipetui, monkeypatch, source):
    def stop(job, **_):
        raise _AboutToRunError(job)

    def answer_of(command):
        try:
            return pipetui(command).error
        except _AboutToRunError as stopped:
            (job,) = stopped.args
            calibrates = job.settings.costs_from == "model" and not job.settings.emulate
            return what_ranks_would_do(job), calibrates

    monkeypatch.setattr("pipetui.cli.run.StoredRun", stop)
    base, names = f"run --schedule interleaved {source}", set(FIELDS)
    if ESTIMATE in source:
        # The replicas and the network change a stage's times only where experts span nodes.
        names -= {"data_parallel", "network_speed"}
        spread = f"{base} --layers 4 --expert-parallel 8 --tensor-parallel 4 --context-parallel 4"
        assert ignored(answer_of, ["network_speed"], spread) == []
        assert "must divide" in answer_of(f"{base} --expert-parallel 8 --data-parallel 1")
    assert ignored(answer_of, names, base) == []


@pytest.mark.parametrize("source", ["", "--emulate 5"])
def test_sweep_ignores_no_flag(pipetui, monkeypatch, source):
    def stop(state, **_):
        raise _AboutToRunError(state.grid)

    def answer_of(command):
        try:
            return pipetui(command).error
        except _AboutToRunError as stopped:
            return [what_ranks_would_do(each.job) for each in stopped.args[0].configurations]

    monkeypatch.setattr("pipetui.cli.sweep.Sweep", stop)
    assert ignored(answer_of, FIELDS, f"sweep --schedule interleaved {source}") == []


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("run --model gpt2 --emulate 1 --forward 200", "each give the costs"),
        ("run --costs-from model --forward 9", "each give the costs"),
        ("run --emulate 5 --split 6,4", "--split has no effect on an emulated run"),
        ("run --model llama-3.1-8b --emulate 0.05 --verify", "no model to verify"),
        ("sweep --forward 1,9", "Add --emulate"),
        ("sweep --schedule 1f1b --virtual-stages 2,4", "none of these schedules"),
        ("simulate --gpu H100 --runtime tuned", "--runtime has no effect on an estimate"),
        ("simulate --schedule {csv} --group-size 2", "gives the order"),
        ("plan --pairs 9", "with --run"),
        ("plan --for megatron --backwards split", "cannot split"),
        ("plan --for torchtitan --model deepseek-v3 --mtp-layers 1", "no multi-token prediction"),
    ],
)
def test_a_refusal_gives_its_reason(pipetui, tmp_path, command, words):
    (csv := tmp_path / "own.csv").write_text("0F0,0B0\n")
    assert words in pipetui(command.format(csv=csv)).error


def test_a_profile_may_hold_what_a_command_does_not_read(pipetui, tmp_path):
    profile = tmp_path / "mine.toml"
    profile.write_text("[model]\nlayers = 8\n[run]\nsteps = 5\n[gpu]\ntensor_parallel = 2\n")
    result = pipetui(f"simulate {profile} --json")
    said = [line.removeprefix("Note: ") for line in result.stderr.splitlines()]
    assert result.json["makespan"] == 27 and result.json["notes"] == said and len(said) == 2


@pytest.mark.parametrize(
    ("command", "unlisted"),
    [
        ("simulate", {"steps", "warmup", "emulate", "learning_rate", "timeout"}),
        ("run", {"latency", "overhead", "overlap_data_parallel", "headroom", *OF_THE_OPTIMIZER}),
        ("plan", {"steps"}),
    ],
)
def test_help_lists_only_what_its_command_takes(pipetui, command, unlisted):
    listed = re.findall(r"(?m)^  (--[a-z-]+)", pipetui(f"{command} --help").stdout)
    assert {name for name, field in FIELDS.items() if field.flag not in listed} == unlisted


def test_a_framework_takes_a_profiles_layers_and_passes_over_its_split_backwards(pipetui, tmp_path):
    (profile := tmp_path / "mine.toml").write_text(
        '[model]\nlayers = 4\n[plan]\nbackwards = "split"\n'
    )
    plan = pipetui(f"plan {profile} --for megatron --schedule 1f1b --json").json
    assert plan["megatron"]["layout"] == "Ett|ttL"
