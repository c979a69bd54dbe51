"""The commands on a Megatron job's script and log."""

import json
import subprocess
import sys

import pytest

from tests.megatron_jobs import EXAMPLE, LOGGED_FLAGS, log_lines, script_with

QUICK = "--gpu H100 --time-limit 0"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.sh").write_text(script_with(LOGGED_FLAGS))
    (tmp_path / "slurm.out").write_text("\n".join(log_lines()))


@pytest.mark.slow
def test_the_readmes_command_needs_no_torch(bare):
    command = [sys.executable, "-m", "pipetui", "plan", EXAMPLE, *QUICK.split(), "--json"]
    answer = json.loads(subprocess.run(command, env=bare, capture_output=True, check=True).stdout)
    assert answer["job"]["gpus"] == 256 and answer["measured_step_seconds"] is None
    assert answer["best"]["speedup"] >= answer["changes"][0]["speedup"] > 1
    assert "--mock-data" in answer["changes"][0]["flags"]
    assert answer["best"]["flags"] == answer["megatron"]["flags"]


def test_a_log_is_shown_beside_its_estimate_and_on_a_page(pipetui, tmp_path):
    printed = pipetui(f"plan slurm.out {QUICK} --tokens 1T --export report.md").stdout
    page = (tmp_path / "report.md").read_text()
    for text in " ".join(printed.split()), page:
        for words in "measured step is 3 s", "scaled by", "Where the time goes", "a tie":
            assert words in text
        assert "+ --use-distributed-optimizer" in text
        assert "132 days and 50,900 GPU-hours" in text  # 1e12 / (64 × 4,096) steps of 3 s
    assert "## Assumptions" in page


def test_simulate_gives_the_parts_and_the_length_of_the_training(pipetui):
    answer = pipetui("simulate slurm.out --gpu H100 --tokens 1T --json --no-order").json
    assert answer["measured_step_seconds"] == 3 and "order" not in answer
    assert sum(answer["time_parts"].values()) == pytest.approx(answer["step_seconds"])
    assert answer["gpu_hours"] == pytest.approx(1e12 / 64 / 4096 * 3 / 3600 * 16)
    rows = pipetui("simulate train.sh --processes 1,2,4 --json").json["rows"]
    assert {(row["gpus"], row["global_batch_size"]) for row in rows} == {(16, 64)}


def test_each_count_of_gpus_gets_its_plan(pipetui, tmp_path):
    result = pipetui(f"plan train.sh {QUICK} --gpus 32,8,67 --tokens 1T --json --export s.csv")
    small, large = result.json["rows"]
    assert (small["gpus"], large["gpus"]) == (8, 32) and large["days"] < small["days"] / 2
    assert "no plan for 67 GPUs" in result.stderr
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 3
    assert "against GPUs" in pipetui(f"plan train.sh {QUICK} --gpus 8,16").stdout


def test_a_saved_plan_is_a_profile_with_the_same_figures(pipetui):
    plan = pipetui(f"plan train.sh {QUICK} --save best.toml --json").json
    saved = pipetui("simulate best.toml --json").json
    assert saved["step_seconds"] == pytest.approx(plan["step_seconds"])
    assert "not a profile" in pipetui(f"plan train.sh {QUICK} --save train.sh").error


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("simulate train.sh --tokens lots", "such as 300B"),
        ("simulate --tokens 1T", "give --model"),
        ("simulate train.sh --no-order", "goes with --json"),
        ("plan train.sh --gpus 1,024", "as in 256,512,1024"),
        ("plan train.sh --gpus 8,16 --save a.toml", "one count"),
        ("plan --export report.md", "Cannot export"),
    ],
)
def test_flags_that_do_not_go_together(pipetui, command, message):
    assert message in pipetui(command).error


def test_an_engineer_reads_past_nothing(pipetui):
    job = "--model llama-3.1-70b --gpu H100 --processes 16 --tensor-parallel 8 --microbatches 32"
    printed = pipetui(f"plan {job} --for megatron --time-limit 0").stdout
    assert "not one of Megatron's" not in printed and "Layers by stage" in printed
    assert "⋮ ranks 3–12" in printed and printed.count("\nrank ") <= 6 + 8  # lanes and bars
    help_text = pipetui("plan --help").stdout
    assert help_text.index("--gpus N") < help_text.index("The built-in model, typed")
    assert help_text.index("The built-in model, typed") < help_text.index("  --forward")


@pytest.mark.slow
def test_a_searched_order_within_the_estimates_error_is_offered_only_for_torch(pipetui):
    command = f"plan --model llama-3.1-8b {QUICK} --processes 4 --backwards split --json"
    plain, for_torch = pipetui(command).json, pipetui(f"{command} --for torch").json
    assert (plain["found_by"], for_torch["found_by"]) == ("ranking", "heuristic")
    assert 1 < plain["makespan"] / for_torch["makespan"] < 1.05
