"""What `pipetui record` costs a step on two ranks, under torch's schedules and Megatron's.

A block of recorded steps is paired with a block of unrecorded ones, in random order, in the same
processes. A block's first step, which starts the recorder, is not timed.

Real layers' times scatter by far more than the 1% in question. So each action works through memory
for a fixed time, which leaves the caches as cold for the hooks as real layers would. The steps are
as short as the target allows, a little over 100 ms.
"""

import json
import os
import random
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import cycle
from statistics import median
from unittest.mock import patch

from tests import torchrun
from tests.benchmarks.reporting import paired_ratio, report, show_ratio

TIMED_STEPS = 4
TORCH = "1f1b", "interleaved", "zbv"
MEGATRON = {"1f1b": "", "interleaved": "--chunks=2"}
# A rank's forward takes this long.
FORWARD_MS = 3.6
MEGATRON_MODEL = f"--layers=4 --layer_seconds={FORWARD_MS / 2e3}"


def main(pairs=120):
    with (
        tempfile.TemporaryDirectory() as folder,
        torchrun.python("-m", __spec__.name, folder, pairs) as job,
    ):
        output = torchrun.finish(job)
    for result in (json.loads(line) for line in output.splitlines() if line.startswith("{")):
        ratio, step = paired_ratio(result["recorded"], result["plain"]), median(result["plain"])
        words = f"{result['name']}, a step of {step * 1e3:.0f} ms, recorded over not, {pairs} pairs"
        report(words, show_ratio(ratio), "under 1.01×", ratio[0] < 1.01)


@contextmanager
def _recording(folder):
    """Hooks both frameworks as `pipetui record` does, and then takes the hooks off."""
    from torch.distributed import pipelining

    from pipetui.recording import megatron_hooks, torch_hooks, torch_private
    from pipetui.recording.whole_job import WholeJob

    job, megatron = WholeJob(folder), sys.modules["megatron.core.pipeline_parallel.schedules"]
    with ExitStack() as undo:
        undo.enter_context(patch.dict(vars(megatron)))
        for base in (getattr(pipelining.schedules, name) for name in torch_private.SCHEDULE_BASES):
            undo.enter_context(patch.object(base, "step", base.step))
        torch_hooks.watch(pipelining, job)
        megatron_hooks.watch(megatron, job)
        yield
        assert job.is_recording and job.is_accounted_for
        job.close()


def _compare(name, step, folder, pairs):
    import torch.distributed as dist

    result, order = {"name": name, "plain": [], "recorded": []}, random.Random(0)
    step()
    for _ in range(pairs):
        for arm in order.sample(["plain", "recorded"], 2):
            with _recording(folder) if arm == "recorded" else nullcontext():
                step()
                dist.barrier()
                start = time.perf_counter()
                for _ in range(TIMED_STEPS):
                    step()
                result[arm].append((time.perf_counter() - start) / TIMED_STEPS)
    if dist.get_rank() == 0:
        print(json.dumps(result), flush=True)


def _work(rows, seconds):
    deadline = time.perf_counter() + seconds
    for row in cycle(rows):
        if time.perf_counter() >= deadline:
            return
        row.add_(1)


def _run_ranks(folder, pairs):
    import torch
    import torch.distributed as dist

    from pipetui.jobs.job import make_job
    from pipetui.recording.sink import LineSink
    from pipetui.settings.model import Settings
    from pipetui.worker import devices
    from pipetui.worker.training import PipelineTrainer
    from tests.recording import megatron_job

    # Or gloo's thread breaks in on its own rank's send at random.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    rank = 0 if os.fork() else 1
    store = dist.FileStore(f"{folder}/store", 2)
    device = devices.join("cpu", store, rank, 2, rank, timedelta(minutes=2))
    time.sleep = partial(_work, torch.zeros(64, 65_536).unbind())
    for name in TORCH:
        job = replace(make_job(Settings(schedule=name, emulate=FORWARD_MS)), observe=False)
        trainer = PipelineTrainer(job, LineSink(len), device)
        _compare(f"torch's {name}", partial(trainer.step, warmup=False), folder, pairs)
    for name, flags in MEGATRON.items():
        trainer = megatron_job.Trainer(megatron_job.parse(f"{MEGATRON_MODEL} {flags}".split()))
        _compare(f"Megatron's {name}", partial(_megatron_step, trainer), folder, pairs)
        megatron_job.parallel_state.destroy_model_parallel()
    if rank == 0:
        os.wait()


def _megatron_step(trainer):
    trainer.run_schedule(8)
    trainer.optimizer.step()
    trainer.optimizer.zero_grad()


if __name__ == "__main__":
    _run_ranks(sys.argv[1], int(sys.argv[2]))
