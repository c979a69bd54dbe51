"""A forked rank: joins its group, then obeys the supervisor's commands."""

import gc
import os
import sys
import traceback
from contextlib import suppress
from datetime import timedelta
from multiprocessing.connection import Connection
from typing import BinaryIO

import torch
import torch.distributed as dist

from pipetui.events.commands import Done, Failed, Fork, Load, Time, Train, Unload, Verify
from pipetui.recording.device_sink import sink_for
from pipetui.recording.faults import cause_of
from pipetui.recording.sink import Sink
from pipetui.worker import devices
from pipetui.worker.stopwatch import Stopwatch
from pipetui.worker.training import PipelineTrainer, PlainTrainer, Trainer

# The supervisor notices a stall and names its place, so torch's own timeout must not come first.
_GROUP_TIMEOUT = timedelta(days=2)


def serve(rank: int, request: Fork, commands: Connection, events: BinaryIO) -> None:
    def write(lines: bytes) -> None:
        events.write(lines)
        events.flush()

    try:
        device = _join(rank, request)
        commands.send(Done())
        _obey(commands, sink_for(device, write), device)
    except EOFError:
        return
    except Exception as error:
        print(f"Rank {rank}: {traceback.format_exc()}", file=sys.stderr, flush=True)
        with suppress(OSError, EOFError):
            commands.send(Failed(cause_of(error)))
            # Staying alive keeps the other ranks from failing too and hiding the cause.
            while True:
                commands.recv()


def _join(rank: int, request: Fork) -> torch.device:
    if request.is_crowded and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: request.processes])
    # With these settings and a file store, every socket stays on loopback.
    devices.stay_on_loopback()
    store = dist.FileStore(request.store_path, request.processes)
    return devices.join(request.device, store, rank, request.processes, rank, _GROUP_TIMEOUT)


def _obey(commands: Connection, sink: Sink, device: torch.device) -> None:
    trainers: dict[int, Trainer] = {}
    stopwatch = Stopwatch(device)
    while True:
        result: object = None
        match commands.recv():
            case Load(key, job):
                trainers[key] = (PlainTrainer if job.plain else PipelineTrainer)(job, sink, device)
                sink.drain()
            case Train(key, steps, warmup):
                for step in range(steps):
                    trainers[key].step(warmup=step < warmup)
                    commands.send(Done())
                continue
            case Verify(key) if isinstance(trainer := trainers[key], PipelineTrainer):
                result = trainer.verify()
            case Time(trials):
                result = stopwatch.time(trials)
            case Unload(key):
                del trainers[key]
                gc.collect()
        commands.send(Done(result))
