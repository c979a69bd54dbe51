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

from pipetui.events.commands import Done, Failed, Fork, Load, Train, Unload, Verify
from pipetui.recording.sink import LineSink
from pipetui.recording.torch_private import UnsupportedTorchError
from pipetui.worker.training import PipelineTrainer, PlainTrainer, Trainer

# The supervisor notices a stall and names its place, so gloo's own timeout must not come first.
_GLOO_TIMEOUT = timedelta(days=2)


def serve(rank: int, order: Fork, commands: Connection, events: BinaryIO) -> None:
    def write(lines: bytes) -> None:
        events.write(lines)
        events.flush()

    try:
        device = _join(rank, order)
        commands.send(Done())
        _obey(commands, LineSink(write), device)
    except EOFError:
        return
    except Exception as error:
        print(f"Rank {rank}: {traceback.format_exc()}", file=sys.stderr, flush=True)
        with suppress(OSError, EOFError):
            commands.send(Failed(_cause(error)))
            # Staying alive keeps the other ranks from failing too and hiding the cause.
            while True:
                commands.recv()


def _join(rank: int, order: Fork) -> torch.device:
    torch.set_num_threads(1)
    # A file store and this interface keep every socket on loopback.
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    store = dist.FileStore(order.store_path, order.processes)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=order.processes, timeout=_GLOO_TIMEOUT
    )
    return torch.device("cpu")


def _obey(commands: Connection, sink: LineSink, device: torch.device) -> None:
    trainers: dict[int, Trainer] = {}
    while True:
        result = None
        match commands.recv():
            case Load(key, job):
                trainers[key] = (PlainTrainer if job.plain else PipelineTrainer)(job, sink, device)
                sink.flush()
            case Train(key, steps, warmup):
                for step in range(steps):
                    trainers[key].step(warmup=step < warmup)
                    commands.send(Done())
                continue
            case Verify(key) if isinstance(trainer := trainers[key], PipelineTrainer):
                result = trainer.verify()
            case Unload(key):
                del trainers[key]
                gc.collect()
        commands.send(Done(result))


def _cause(error: BaseException) -> str:
    """torch wraps errors in long reports of its own; the innermost one says what happened."""
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, UnsupportedTorchError):
        return str(error)
    first_line = str(error).strip().partition("\n")[0][:300]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__
