import csv
import json
import signal
import subprocess
import sys

import pytest

from pipetui.history.store import open_history
from tests.support import TINY, wait_until

MODEL = [f"--{name.replace('_', '-')}={value}" for name, value in TINY.items()]


def steps_stored():
    with open_history() as history:
        return sum(entry.steps for entry in history.entries())


def test_a_profile_is_swept_and_exported(cli, tmp_path):
    (tmp_path / "=mine.csv").write_text("0F0,0F1,0B0,0B1\n1F0,1B0,1F1,1B1\n")
    profile = tmp_path / "sweep.toml"
    profile.write_text(
        "[pipeline]\nmicrobatches = 2\n[run]\nsteps = 3\n[sweep]\nheads = [2, 4]\n"
        'schedule = ["=mine.csv", "dualpipev"]\nbaseline = "1f1b"\n'
    )
    exports = [f"--export={tmp_path}/out.{ending}" for ending in ("csv", "json", "md")]
    result = cli("sweep", profile, *MODEL, *exports, "--json")
    assert result.returncode == 0 and "Left out: DualPipeV" in result.stderr
    baseline, row = result.json["rows"]
    assert (baseline["schedule"], baseline["verdict"], baseline["speedup"]) == (
        "1f1b",
        "baseline",
        1,
    )
    low, high = row["speedup_interval"]
    assert low < row["speedup"] < high and row["pairs"] == 3 and row["heads"] == 2
    assert row["verdict"] == (
        "faster" if low > 1 else "slower" if high < 1 else "indistinguishable"
    )
    assert row["tokens_per_second"] > 0 and row["scaling_efficiency"] > 0
    assert "Left out: DualPipeV" in result.json.pop("notes")[0]
    assert json.loads((tmp_path / "out.json").read_text()) == result.json
    with (tmp_path / "out.csv").open() as file:
        assert float(list(csv.DictReader(file))[1]["speedup_low"]) == low
    assert "| =mine.csv" in (tmp_path / "out.md").read_text()


def test_the_same_command_resumes_after_ctrl_c_and_after_a_kill(cli):
    sizes = [flag for flag in MODEL if not flag.startswith("--layers")]
    arguments = ["sweep", *sizes, "--microbatches=2", "--emulate=2", "--rounds=60", "--launches=2"]
    for number, code in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        before = steps_stored()
        with subprocess.Popen(
            [sys.executable, "-m", "pipetui", *arguments],
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                wait_until(lambda before=before: steps_stored() >= before + 4)
            finally:
                process.send_signal(number)
            assert ("Unfinished" in process.stdout.read()) == (number == signal.SIGINT)
        assert process.returncode == code
    assert "% done" not in cli(*arguments, "--dry-run", "--fresh").stdout
    result = cli(*arguments, "--json")
    assert "Resuming sweep 1" in result.stderr and result.json["status"] == "finished"
    assert result.json["rows"][1]["pairs"] == 60 and steps_stored() == 120


def test_without_torch_the_sweep_fails_once(cli, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError('no torch', name='torch')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = cli("sweep", "cpu-benchmark")
    assert result.returncode == 1 and result.stderr.count("torch is not installed") == 1


def test_a_dry_run_says_what_would_run_and_stores_nothing(cli, home):
    result = cli("sweep", "cpu-benchmark", "--heads=4", "--microbatches=2,8", "--dry-run")
    assert result.stdout.startswith("11 configurations (+4 plain processes), 27 rounds: about")
    assert "Left out: 1F1B P=4 M=2" in result.stderr and not home.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a profile"),
        (["--heads=4,8", "--export=out.xlsx"], "end the name with"),
        (["--heads=4,8", "--plot=memory:layers"], 'no "layers" to plot'),
        (["--rounds=4", "--steps=4"], "--rounds or --steps"),
        (["--add-rounds=4"], "needs --resume"),
        (["--resume=7"], "no entry 7"),
        (["--resume=7", "--heads=4"], "give no profile or settings"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(cli, home, arguments, message):
    result = cli("sweep", *arguments)
    assert result.returncode == 2 and message in result.stderr and not home.exists()
