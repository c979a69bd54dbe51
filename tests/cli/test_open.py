import json
import signal
import subprocess
import sys

import pytest

from tests import jobs, recordings
from tests import profiler_traces as traces
from tests.recordings import age, truth


@pytest.fixture
def follow():
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "pipetui", "open", "--follow", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_json_is_simulates_for_the_last_whole_step(cli, tmp_path):
    result = cli("open", age(recordings.write_stuck(tmp_path / "run")), "--json", "--spans").json
    costs = "--forward=0.01", "--backward=0.02", "--latency=0.001", "--microbatches=4"
    expected = cli("simulate", *costs, "--json", "--spans").json
    assert result.keys() >= expected.keys()
    for key in ("order", "peak_microbatches", "hand_offs"):
        assert result[key] == expected[key]
    assert result["bubble"] == pytest.approx(expected["bubble"], abs=1e-4)
    assert (result["step"], result["loss"], result["status"]) == (2, 8, "silent")
    assert [(r["action"], r["waits_for"]) for r in result["ranks"]] == [("0B1", 1), ("1B1", None)]


def test_a_pipe_gets_plain_text_with_the_stuck_report(cli, tmp_path):
    result = cli("open", age(recordings.write_stuck(tmp_path / "run")))
    assert result.returncode == 0 and "\x1b" not in result.stdout
    assert "1F1B · measured · step 2" in result.stdout
    assert result.stdout.startswith("No record for 10 min. Rank 1 holds up the pipeline.")
    assert "waits for rank 1: 0B1" in result.stdout


def test_a_replicas_step_can_be_exported(cli, tmp_path):
    recordings.write(tmp_path, group=[0, 2])
    recordings.write(tmp_path, truth("gpipe"), group=[1, 3])
    target = tmp_path / "step.json"
    result = cli("open", tmp_path, "--pipeline=2", "--step=1", "--export", target)
    assert "pipeline 2 of 2 (the job's ranks 1 and 3)" in result.stderr
    back = cli("open", target, "--json").json
    assert (back["schedule"], back["step"], back["kind"]) == ("gpipe", 1, "exported trace")


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--pipeline=2", "the job has 1 pipeline"), ("--step=9", "only steps 1 to 2")],
)
def test_asking_for_what_is_not_there_is_bad_input(cli, tmp_path, flag, message):
    result = cli("open", traces.write(tmp_path, truth("gpipe")), flag)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def test_follow_waits_for_the_job_reports_a_stall_and_ends_with_the_job(follow, tmp_path):
    live = tmp_path / "live"
    process = follow(live, "--json")
    assert "Waiting" in process.stderr.readline()
    age(recordings.write_stuck(tmp_path / "stuck")).rename(live)
    lines = [json.loads(process.stdout.readline()) for _ in range(3)]
    assert [line["step"] for line in lines] == [1, 2, 2]
    assert "Rank 1 holds up the pipeline" in process.stderr.readline()
    for path in recordings.write(tmp_path / "whole").iterdir():
        with (live / path.name).open("ab") as file:
            file.write(path.read_bytes()[file.tell() :])
    assert json.loads(process.stdout.readlines()[-1])["step"] == 3
    assert process.wait() == 0


def test_ctrl_c_ends_following(follow, tmp_path):
    process = follow(recordings.write_stuck(tmp_path / "run"))
    assert process.stdout.readline().startswith("1F1B · measured · step 2: step time")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130


def test_following_a_job_that_failed_on_any_replica_exits_with_1(cli, tmp_path):
    recordings.write(tmp_path, group=[0, 1])
    recordings.write(tmp_path, group=[2, 3])
    recordings.stop_at(tmp_path, 3, 2, "begin", "1B1", [{"type": "closed", "error": "No memory"}])
    result = cli("open", age(tmp_path), "--follow", "--pipeline=1")
    assert result.returncode == 1 and "No memory" in result.stdout


def test_findings_come_first_and_lead_to_a_plan(cli, tmp_path):
    def slowness(_step, rank, stage):
        return (1 + stage) * (3 if rank == 3 else 1)

    jobs.write(tmp_path / "run", replicas=2, steps=6, slowness=slowness)
    lines = cli("open", tmp_path / "run").stdout.splitlines()
    assert lines[0].startswith("Findings") and "Job rank 3 takes 3× as long as its twin" in lines[1]
    result = cli("open", tmp_path / "run", "--json").json
    assert (result["pipeline"], result["findings"][0]["ranks"]) == (2, [3])
    assert result["tokens_per_second"] == pytest.approx(1000 / result["iteration_seconds"])
    flags = "--pipeline=1", "--step=2", "--stage-layers=2,2", "--schedule=zb-h1", "--json"
    flags += ("--memory=3",)
    plan = cli("plan", "--timeline", tmp_path / "run", *flags, "--export", tmp_path / "plan.csv")
    assert plan.json["stage_layers"] == [3, 1] and plan.json["speedup_over_timeline"] > 1.2
    assert "Do not run it under DDP" in plan.stderr


def test_a_hang_before_the_first_step_has_every_key_of_any_other_answer(cli, tmp_path):
    whole = cli("open", recordings.write(tmp_path / "run"), "--json").json
    for rank in range(2):
        recordings.stop_at(tmp_path / "run", rank, 0, "step")
    result = cli("open", age(tmp_path / "run"), "--json")
    assert (result.returncode, result.json.keys()) == (0, whole.keys())
    assert (result.json["status"], result.json["stuck_ranks"]) == ("silent", [])
    assert [rank["state"] for rank in result.json["ranks"]] == ["starting"] * 2
