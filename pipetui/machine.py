"""What this machine can give to a run."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path


def _cgroup(name: str) -> list[int]:
    """A container's limit, or nothing when there is none."""
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):
        return []


@cache
def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if quota := _cgroup("cpu.max"):
        return min(cores or 1, math.ceil(quota[0] / quota[1]))
    return cores or 1


@cache
def processor() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open(errors="replace") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return os.uname().machine


def available_memory() -> int:
    import psutil

    return min([int(psutil.virtual_memory().available), *_cgroup("memory.max")])
