"""Whatever is at the other end of a command's output, and whatever its arguments hold."""

import json
import os
import subprocess
import sys

import pytest

from pipetui.history.store import open_history
from tests.support import tiny_flags

ESCAPES = "\x1b]0;title\x07\x9b"


def run(*arguments, **options):
    command = [sys.executable, "-m", "pipetui", *arguments]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **options)


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize("arguments", [["simulate"], ["simulate", "--json"], ["--help"]])
def test_a_closed_pipe_is_no_failure(closed_pipe, arguments):
    result = run(*arguments, stdout=closed_pipe)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_full_disk_and_a_closed_output_are_named_and_lose_no_run():
    with open("/dev/full", "w") as full:
        on_full = run("run", *tiny_flags(), stdout=full)
    on_closed = run("simulate", preexec_fn=lambda: os.close(1))
    for result, cause in (on_full, "no space left"), (on_closed, "bad file descriptor"):
        assert result.returncode == 2
        assert f"Error: Cannot write to standard output: {cause}" in result.stderr
    with open_history() as history:
        assert history.entry(1).status == "finished"


def test_a_latin_1_terminal_gets_the_same_picture_in_plain_signs(cli):
    latin = {**os.environ, "PYTHONIOENCODING": "latin-1"}
    plain = cli("simulate", env=latin, encoding="latin-1").stdout
    assert "?" not in plain and "F0-F1" in plain
    assert [*map(len, plain.splitlines())] == [*map(len, cli("simulate").stdout.splitlines())]


def test_a_latin_1_name_is_refused_before_the_search(cli, tmp_path):
    result = cli("plan", "--save", os.fsdecode(b"caf\xe9.toml"), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "") and "must be UTF-8" in result.stderr


def test_the_export_of_a_schedule_with_a_latin_1_name_opens(cli, tmp_path):
    (tmp_path / (name := os.fsdecode(b"caf\xe9.csv"))).write_text("0F0,0B0\n")
    assert cli("simulate", "--schedule", name, "--export=t.json", cwd=tmp_path).returncode == 0
    assert cli("open", "t.json", "--json", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("others", ["2", "5e-324"])
def test_vanishing_costs_are_drawn(cli, others):
    assert "bubble" in cli("simulate", "--forward=1e-307", f"--backward={others}").stdout


def test_a_vanishing_cost_beside_a_vast_one_is_none(cli):
    def answer(cost):
        costs = f"--forward={cost}", f"--backward={cost}", "--overlapped=1e12"
        return json.loads(cli("simulate", "--schedule=dualpipev", *costs, "--json").stdout)

    assert answer("5e-324") == answer("1e-307") == answer("0")


@pytest.mark.parametrize(
    "arguments",
    [
        ["simulate", "quickstart", ESCAPES],
        ["simulate", f"--{ESCAPES}"],
        ["check", f"{ESCAPES}.csv"],
        ["plan", f"--schedule={ESCAPES}.csv", "--time-limit=0"],
    ],
)
def test_escape_codes_are_spelled_out(cli, tmp_path, arguments):
    (tmp_path / f"{ESCAPES}.csv").write_text("0F0,0B0\n1F0,1B0\n")
    result = cli(*arguments, cwd=tmp_path)
    printed = result.stdout + result.stderr
    assert "\\x1b]0;title" in printed and not set(printed) & set("\x1b\x07\x9b")


def test_a_schedule_file_may_pass_the_limits_of_the_flags(cli, tmp_path):
    (tmp_path / "wide.csv").write_text("".join(f"{n}F0,{n}B0\n" for n in range(1025)))
    cli("plan", "--schedule=wide.csv", "--time-limit=0", "--save=plan.toml", cwd=tmp_path)
    assert cli("simulate", "plan.toml", "--json", cwd=tmp_path).json["processes"] == 1025
