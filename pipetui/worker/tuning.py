"""How the tuned runtime has Linux schedule a rank's threads during a step."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import torch.distributed as dist

_CALLING_THREAD = 0


@contextmanager
def tuned_threads() -> Iterator[None]:
    """A step in which gloo's threads get in no rank's way.

    A rank's own would preempt it, and spin on a lock that its send holds. Where the ranks have
    every core, another rank's would wake on the sender's core, so each rank keeps to one core.
    """
    if sys.platform != "linux":
        yield
        return
    policy, cores = os.sched_getscheduler(_CALLING_THREAD), os.sched_getaffinity(_CALLING_THREAD)
    has_every_core = dist.get_world_size() == len(cores)
    _schedule(os.SCHED_BATCH, {sorted(cores)[dist.get_rank()]} if has_every_core else cores)
    try:
        yield
    finally:
        _schedule(policy, cores)


def _schedule(network_policy: int, cores: set[int]) -> None:
    """A sandbox may refuse either call, which only loses the gain."""
    for thread in _network_threads():
        with suppress(OSError):
            os.sched_setscheduler(thread, network_policy, os.sched_param(0))
    for thread in (_CALLING_THREAD, *_network_threads()):
        with suppress(OSError):
            os.sched_setaffinity(thread, cores)


@cache
def _network_threads() -> list[int]:
    """The ids of gloo's network threads. Under NCCL there are none."""
    threads = []
    for path in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has just ended
            if path.read_text() == "gloo_tcp_loop\n":
                threads.append(int(path.parent.name))
    return threads
