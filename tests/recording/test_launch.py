"""`pipetui record` against plain Python, on the same command lines."""

import json
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from pipetui.schedules import catalog
from tests import torchrun

NOTHING = "pipetui recorded nothing"
SELF_PORTRAIT = """
import multiprocessing, os, signal, sys

def child():
    print("child of", __name__, flush=True)

if __name__ == "__main__":
    handlers = [signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)]
    print(sys.argv, sys.path[0], __file__, __spec__ and __spec__.name, handlers, sys.flags)
    print(sys.stdout is sys.__stdout__, sys.stdout.write_through, sys.stdin.read(), flush=True)
    print("torch" in sys.modules, "click" in sys.modules, sys.modules["__main__"].child is child)
    process = multiprocessing.get_context("spawn").Process(target=child)
    process.start()
    process.join()
"""


def python(*arguments, cwd):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, input="typed", capture_output=True, text=True)


@pytest.mark.parametrize("job", [["tools/train.py"], ["tools"], ["-m", "tools.train"]])
def test_the_job_sees_what_it_would_under_python(tmp_path, job):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "train.py").write_text(SELF_PORTRAIT)
    (tmp_path / "tools" / "__main__.py").write_text(
        'import sys; print("child of", sys.argv, __file__)'
    )
    job = [*job, "--help", "-m", "--", "two words", ""]
    plain = python("-u", "-O", *job, cwd=tmp_path)
    recorded = python("-u", "-Om", "pipetui", "record", "runs", *job, cwd=tmp_path)
    assert "child of" in plain.stdout and (recorded.stdout, recorded.returncode) == (
        plain.stdout,
        0,
    )
    assert recorded.stderr.count(NOTHING) == 1 and not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("sys.exit(7)", 7),
        ("sys.exit('no data')", 1),
        ("1 / 0", 1),
        ("def", 1),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
        ("signal.raise_signal(signal.SIGINT)", -signal.SIGINT),
    ],
)
def test_the_job_ends_as_it_would_under_python(tmp_path, line, code):
    (tmp_path / "train.py").write_text(f"import os, signal, sys\n{line}\n")
    plain = python("train.py", cwd=tmp_path)
    recorded = python("-m", "pipetui", "record", "runs", "train.py", cwd=tmp_path)
    assert recorded.returncode == plain.returncode == code
    assert recorded.stderr.splitlines()[-1:] == plain.stderr.splitlines()[-1:]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["train.py", "--lr", "1"], 2, "Name the folder first"),
        (["runs"], 2, "name a script"),
        (["runs", "-m"], 2, "name a script"),
        (["runs", "python", "train.py"], 2, "Leave out the name of Python"),
        (["runs", "-m", "no_such.train"], 1, "No module named no_such.train"),
    ],
)
def test_a_wrong_launch_line_is_explained(cli, tmp_path, arguments, code, words):
    result = cli("record", *arguments, cwd=tmp_path)
    assert result.returncode == code and words in result.stderr


TORCH_JOB = """
import atexit, gc, os, weakref
import torch, torch.distributed as dist, torch.distributed.pipelining

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
os.chdir("..")
for _ in range(2):
    stage = torch.distributed.pipelining.PipelineStage(torch.nn.Linear(2, 2), 0, 1, "cpu")
    schedule = torch.distributed.pipelining.ScheduleGPipe(stage, 2, loss_fn=torch.dist)
    schedule.step(torch.ones(4, 2), target=torch.ones(4, 2))
    if not os.fork():
        atexit._run_exitfuncs()  # gloo hangs if a forked process goes on to free it
        os._exit(0)
    os.wait()
    model = weakref.ref(stage.submod)
    del stage, schedule
    gc.collect()
    assert model() is None
raise KeyError("no such batch")
"""


def test_a_schedule_that_is_made_anew_carries_on_and_the_jobs_failure_is_recorded(cli, tmp_path):
    (tmp_path / "train.py").write_text(TORCH_JOB)
    ended = python("-m", "pipetui", "record", "runs", "train.py", cwd=tmp_path)
    assert ended.stderr.endswith("KeyError: 'no such batch'\n")
    assert (tmp_path / "runs" / "rank-0.jsonl").read_text().count('"closed"') == 1
    result = cli("open", tmp_path / "runs", "--json").json
    assert (result["steps"], result["status"], result["schedule"]) == (2, "failed", "gpipe")


@pytest.mark.skipif(not find_spec("megatron"), reason="no megatron-core for this Python")
def test_a_megatron_module_is_recorded_from_torchruns_launch_line(cli, tmp_path):
    job = "-m", "tests.recording.megatron_job", "--chunks=2"
    line = "--nproc-per-node=2", "-m", "pipetui", "record", "runs/today", *job
    root = {"PYTHONPATH": str(Path(__file__).parents[2])}
    with torchrun.agent(*line, port=torchrun.free_port(), cwd=tmp_path, env=root) as agent:
        assert "pipetui" not in torchrun.finish(agent).replace(root["PYTHONPATH"], "")
    result = cli("open", tmp_path / "runs" / "today", "--json").json
    assert result["order"] == catalog.build("interleaved", 2, 4).strings()
    assert (result["steps"], result["status"], result["stage_layers"]) == (3, "finished", [2] * 4)
    losses = json.loads((tmp_path / "result-1.json").read_text())["losses"]
    assert result["loss"] == pytest.approx(losses[-1])
