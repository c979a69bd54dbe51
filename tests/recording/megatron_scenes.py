"""Megatron's real schedules on four ranks, each scene unrecorded and then recorded.

Importing Megatron takes seconds, so the ranks are forked, and hook it as `pipetui record` does.
Each writes what it saw to seen-N.json in the folder that is given.
"""

import json
import os
import shutil
import sys
import time
import warnings
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from unittest.mock import patch

import torch.distributed as dist

from pipetui.recording import megatron_hooks
from pipetui.recording.whole_job import WholeJob
from tests.recording import megatron_job
from tests.recording.megatron_job import Trainer, parallel_state, parse

schedules = sys.modules["megatron.core.pipeline_parallel.schedules"]
RANKS, _runs = 4, count()
SCENES = {
    "1f1b-4": "--processes 4 --evaluate 4",
    "1f1b-replicas": "--per_token 1",
    "few-microbatches": "--processes 4 --microbatches 2,2,2",
    "interleaved-4": "--processes 4 --chunks 2 --group 5 --microbatches 9,9,9 --evaluate 9",
    "interleaved-replicas": "--chunks 2 --layout Et|t*3|tt|ttL --evaluate 4",
    "peers": "--tensor 2",
    "heavy-head": "--processes 4 --layers 12 --head 4 --layer_seconds 0.003 --microbatches 8,8,8",
    "ramp": "--microbatches 2,2,4,4,4,3,4 --evaluate 6",
}


def train(arguments, folder=None, before=nullcontext, during=nullcontext):
    """The job's result, and pipetui's warnings."""
    job, store = WholeJob(str(folder)), dist.FileStore(f"{sys.argv[1]}/store-{next(_runs)}", RANKS)
    dist.init_process_group("gloo", store=store, rank=int(os.environ["RANK"]), world_size=RANKS)
    with patch.dict(vars(schedules)), warnings.catch_warnings(record=True, action="always") as got:
        if folder:
            with before(), job.guarded():
                megatron_hooks.watch(schedules, job)
        trainer = Trainer(parse(arguments.split()))
        with during():
            result = trainer.train()
        job.close()
    parallel_state.destroy_model_parallel()
    dist.barrier()
    dist.destroy_process_group()
    return result, [str(each.message) for each in got if "pipetui" in str(each.message)]


def compared(arguments, folder, **changes):
    (plain, _), (recorded, messages) = train(arguments), train(arguments, folder, **changes)
    return {"same": plain == recorded, "losses": plain["losses"], "warnings": messages}


def hiding_arguments():
    original = schedules.backward_step
    return patch.object(schedules, "backward_step", lambda *args: original(*args))


def copying_outputs():
    """The backward is then given another object than the forward's hook saw."""
    original = megatron_hooks._StepHooks._forward

    def forward(hooks, run):
        hook = original(hooks, run)

        def copying(*args, **kwargs):
            kept.append(result := hook(*args, **kwargs))
            return list(result[0]), result[1]

        return copying

    kept = []
    return patch.object(megatron_hooks._StepHooks, "_forward", forward)


def stopping(folder):
    """Job rank 3 stops before its second step, until its peer waits and the files are copied."""
    run_schedule, calls = Trainer.run_schedule, []

    def waits():
        return (folder / "stopped" / "rank-2.jsonl").read_text().count('"begin","action":"1F0"') > 1

    def stop_once(trainer, *args, **kwargs):
        calls.append(args)
        if len(calls) == 2 and dist.get_rank() == 3:
            while not waits():
                time.sleep(0.05)
            time.sleep(0.5)
            shutil.copytree(folder / "stopped", folder / "while-stopped")
        return run_schedule(trainer, *args, **kwargs)

    return lambda: patch.object(Trainer, "run_schedule", stop_once)


def run_rank(folder, rank):
    os.environ["RANK"] = str(rank)
    seen = {name: compared(arguments, folder / name) for name, arguments in SCENES.items()}
    train("--tensor 2", folder / "stopped", during=stopping(folder))
    faults = {
        "unknown": {"before": hiding_arguments},
        "changed": {"during": copying_outputs},
        "clock": {
            "during": lambda: patch(
                "pipetui.recording.recorder.steady_unix_time", side_effect=[1.0] * 30
            )
        },
        "other-groups": {
            "during": lambda: patch.object(
                megatron_hooks._Call, "header", side_effect=KeyError("pp_group")
            )
        },
    }
    seen["faults"] = {name: compared("", folder / name, **how) for name, how in faults.items()}
    seen["faults"]["unwritable"] = compared("", Path(megatron_job.__file__) / "folder")
    (folder / f"seen-{rank}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    for own in range(RANKS):
        if not os.fork():
            run_rank(Path(sys.argv[1]), own)
            os._exit(0)
    for _ in range(RANKS):
        assert os.wait()[1] == 0
