"""From a script, a file of flags or a log to settings."""

import json
from pathlib import Path

import pytest

from pipetui.base.command_line import CommandLine
from pipetui.base.errors import InputError
from pipetui.base.text import GIB
from pipetui.estimates.setup import architecture_of
from pipetui.frameworks.megatron.splits import read_layout
from pipetui.frameworks.opening import open_file
from pipetui.settings.layout import stages_of
from pipetui.settings.profiles import load_profile
from pipetui.settings.saving import save_profile
from tests import megatron_jobs as jobs
from tests.megatron_jobs import LLAMA_8B, LOGGED_FLAGS, log_lines, script_with

REFERENCE = Path(__file__).parents[3] / "shared" / "reference"
needs_reference = pytest.mark.skipif(not REFERENCE.exists(), reason="needs the reference files")


@pytest.fixture
def read(tmp_path):
    def opened(text, name="job", encoding="utf-8", **flags):
        path = tmp_path / name
        path.write_bytes((text if isinstance(text, str) else "\n".join(text)).encode(encoding))
        return open_file(path, {key: str(value) for key, value in flags.items()})

    return opened


def values(job, names):
    return [getattr(job.settings, name) for name in names.split()]


def test_a_flag_that_is_left_out_has_megatrons_default(read):
    flags = "--num-layers 12 --hidden-size 768 --num-attention-heads 12 --vocab-size 50257"
    job = read(
        f"{flags} --max-position-embeddings 1024 --seq-length 1024 --micro-batch-size 2", gpus=4
    )
    off = "shard_optimizer overlap_data_parallel overlap_tensor_parallel sequence_parallel"
    assert not any(values(job, off))
    assert values(job, "data_parallel microbatches") == [4, 1]
    model = architecture_of(job.settings)
    assert model.has_dropout and model.parameters == 124_439_808  # GPT-2's


@needs_reference
def test_two_real_scripts():
    folder = REFERENCE / "field" / "scripts"
    job = open_file(folder / "llama-8b-fp8.sh", {})
    names = "processes tensor_parallel data_parallel microbatches precision gradient_precision"
    assert values(job, names) == [1, 1, 8, 16, "fp8", "bf16"]
    assert architecture_of(job.settings).parameters == 8_030_261_248
    with pytest.raises(InputError, match=r"(?s)tokenizer on line 53. Add --vocab-size.*--gpus"):
        open_file(folder / "deepseek-v3-fsdp.sh", {})
    job = open_file(folder / "deepseek-v3-fsdp.sh", {"gpus": "256", "vocab_size": "129280"})
    names = "shard_weights expert_parallel expert_tensor_parallel microbatches mtp_layers"
    assert values(job, names) == [True, 8, 1, 2, 1]
    assert round(architecture_of(job.settings).parameters / 1e9) == 671
    assert "--fsdp-double-buffer" in job.notes[0]


@needs_reference
def test_layers_are_split_as_megatron_splits_them():
    cases = json.loads((REFERENCE / "megatron-layouts.json").read_text())["flag_cases"]
    cases = [case for case in cases if case.get("rule") != "interleaving_needs_ranks"]
    assert len(cases) > 30
    for case in cases:
        shape = f"--pipeline-model-parallel-size {case['pp']} --num-layers {case['num_layers']}"
        flags = CommandLine.of([*shape.split(), *case["flags"]])
        if case["valid"]:
            layers = [stage.count("t") for stage in stages_of(read_layout(flags))]
            assert layers == case["layers_per_stage"], case
        else:
            with pytest.raises(InputError):
                read_layout(flags)


@pytest.mark.parametrize(
    ("flags", "layout", "virtual_stages"),
    [
        ("", None, None),
        ("--num-layers-per-virtual-pipeline-stage 2", None, 4),
        ("--decoder-last-pipeline-num-layers 5", "Et*9|t*9|t*9|t*5L", None),
        ("--num-layers 31 --account-for-loss-in-pipeline-split", "Et*8|t*8|t*8|t*7L", None),
        ("--pipeline-model-parallel-layout 'Et*5|(t*4|)*6tttL'", "Et*5|(t*4|)*6t*3L", 2),
    ],
)
def test_each_way_to_split(read, flags, layout, virtual_stages):
    job = read(script_with(f"--pipeline-model-parallel-size 4 {flags}"))
    assert values(job, "layout virtual_stages") == [layout, virtual_stages]


@pytest.mark.parametrize(
    ("start", "gpus"),
    [
        ("#SBATCH -N 4 --ntasks-per-node=8\nsrun -N 1 -n 1 mkdir out\nsrun python", 32),
        ("#SBATCH -N 4 --ntasks-per-node=1\nsrun deepspeed --num_nodes 4 --num_gpus 8", 32),
        ("mpirun -np 16 -x PATH python", 16),
        ("torchrun --nnodes=4 --nproc-per-node=8", 32),
        ("python -m torch.distributed.run --nproc_per_node 4", 4),
        ("#SBATCH -N 2\n#SBATCH --ntasks-per-node=8\nsrun python", 16),
        ("#SBATCH --nodes=8\n#SBATCH --gres=gpu:h100:4\nsrun -N 2 python", 8),
        (
            "#SBATCH -N 4 --gpus-per-node 8\n"
            "srun torchrun --nnodes $SLURM_NNODES --nproc-per-node gpu",
            32,
        ),
    ],
)
def test_the_gpus_come_from_the_launcher(read, start, gpus):
    assert read(f"{start} pretrain_gpt.py {LLAMA_8B}").plan.gpus == gpus


@pytest.mark.parametrize("last", ["--swiglu", "--bf16", "--log-throughput", "--seq-length 4096"])
def test_unknown_words_at_the_end_are_no_flags_value(read, last):
    job = read(script_with(f'{last} "$@" $EXTRA_ARGS'))
    assert job.settings == read(script_with()).settings
    assert "More flags may come from $EXTRA_ARGS on line 1" in job.notes[0]


def test_another_ranks_text_on_a_line_flips_no_switch(read):
    job = read(log_lines(sequence_parallel="FalseNCCL version 2.21.5"))
    assert not job.settings.sequence_parallel


def test_nothing_in_a_script_runs(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "env.sh").write_text("TP=2; touch sourced")
    hostile = (
        "A=$(touch x) B=`touch y`; touch z; source env.sh; eval 'touch e'; echo > w\n"
        "while true; do :; done; until false; do sleep 9; done; for ((;;)); do :; done\n"
        "f() { f | f & }; f\n"
    )
    job = read(hostile + script_with("--tensor-model-parallel-size ${TP:-1}"))
    assert job.settings == read(script_with()).settings
    assert "sourced on line 1" in job.notes[0]
    assert {path.name for path in tmp_path.iterdir() if path.is_file()} == {"env.sh", "job"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "\nT=$(cat tp)\n" + script_with("--tensor-model-parallel-size $T"),
            "line 2.*--tensor-parallel",
        ),
        (
            '[ "$F" = 1 ] && X="--fp8-format e4m3"\n' + script_with("$X"),
            r"\$F on line 1.*--precision",
        ),
        (script_with("--hybrid-override-pattern M-M*"), "cannot describe.*--hybrid-override"),
        (script_with().replace("_gpt", "_t5"), "pretrain_t5.py"),
        (script_with("--num-experts 8 --moe-layer-freq '__import__(1)'"), "--moe-layer-freq must"),
        (script_with("--num-layers many"), "--num-layers must be a whole number"),
        (script_with("--pipeline-model-parallel-size 5"), "cannot divide 32 layers"),
        (script_with("--tensor-model-parallel-size 8", gpus=4), "multiple of 8 as --gpus"),
        ("if then (\n" + script_with(), "line 1 is not shell syntax"),
        ([jobs.iteration_line(1, 5)], "no table of arguments"),
        (log_lines()[:9], "ends within the table"),
    ],
)
def test_what_cannot_be_read_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_flags_override_a_job_and_it_keeps_its_gpus_and_its_batch(read):
    script = script_with("--pipeline-model-parallel-size 4 --decoder-last-pipeline-num-layers 5")
    names = "processes data_parallel microbatches layout"
    assert values(read(script, processes=2), names) == [2, 8, 8, None]
    assert values(read(script, gpus=32), names) == [4, 8, 8, "Et*9|t*9|t*9|t*5L"]
    assert read(script_with("--tensor-model-parallel-size 8", gpus=4), gpus=16).plan.gpus == 16


def test_a_job_is_saved_as_a_profile_and_never_over_its_file(read, tmp_path):
    job = read(script_with(LOGGED_FLAGS))
    save_profile(job, tmp_path / "job.toml")
    assert load_profile(tmp_path / "job.toml").settings == job.settings
    with pytest.raises(InputError):
        save_profile(job, tmp_path / "job")


@pytest.mark.parametrize("prefix", ["", " 0: ", "[default0]:", "2026-01-01T10:00:00.5Z \x1b[0m"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_log_gives_the_job_of_its_script(read, prefix, encoding):
    lines = [x for line in log_lines() for x in (prefix + line, " 7: NCCL INFO Connected … é\r")]
    job, script = read(lines, "slurm.toml", encoding), read(script_with(LOGGED_FLAGS))
    assert job.settings.as_dict() | {"model": 0} == script.settings.as_dict() | {"model": 0}
    assert architecture_of(job.settings) == architecture_of(script.settings)
    assert (job.measured.step_seconds, job.measured.peak_bytes) == (3.0, 50 * GIB)
    assert not job.notes


def test_a_log_that_was_copied_from_a_web_page_has_the_same_step(read):
    copied = [line.replace(" ", "\N{NO-BREAK SPACE}") for line in log_lines()]
    assert read(copied).measured == read(log_lines()).measured


def test_only_the_last_jobs_steady_iterations_are_measured(read):
    earlier = log_lines((50, 50, 50, 50, 50), micro_batch_size=2)
    ramping = [jobs.iteration_line(9, 10, batch=16)] * 5
    resumed = log_lines((9000, 3200))
    measured = read([*earlier, *log_lines((9000, 3000)), *ramping, *resumed]).measured
    assert (measured.step_seconds, measured.iterations) == (3.1, 2)
    assert not measured.ran_out_of_memory
    measured = read([*log_lines((9000,)), jobs.OUT_OF_MEMORY]).measured
    assert measured.step_seconds is None and measured.ran_out_of_memory
