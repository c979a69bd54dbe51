"""`pipetui open --json` on a generated recording of 1,024 ranks, and on one four times as long."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pipetui.base.text import MIB
from tests import jobs
from tests.benchmarks.reporting import report

SHAPE = {"processes": 8, "replicas": 128, "microbatches": 8}


def main(steps=100):
    peaks = []
    for count in (steps, 4 * steps):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            jobs.write(folder, steps=count, slowness=lambda _, rank, __: 1 + (rank == 35), **SHAPE)
            start = time.perf_counter()
            for path in folder.iterdir():
                with path.open() as lines:
                    sum(1 for _ in map(json.loads, lines))
            parsing, start = time.perf_counter() - start, time.perf_counter()
            command = [sys.executable, "-m", "pipetui", "open", folder, "--json"]
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as run:
                result = json.load(run.stdout)
                _, _, usage = os.wait4(run.pid, 0)
            seconds = time.perf_counter() - start
            size = sum(path.stat().st_size for path in folder.iterdir())
        slow = [each["ranks"] for each in result["findings"] if each["cause"] != "bubble"]
        assert (result["steps"], slow) == (count, [[35]])
        peaks.append(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MIB)
        report(
            f"1,024 ranks × {count} steps, {size / 1e6:.0f} MB",
            f"{seconds:.1f} s, {seconds / parsing:.2f}× json.loads per line; {peaks[-1]:.0f} MiB",
            "under 15 s and 1 GiB" if count == steps else None,
            seconds < 15 and peaks[-1] < 1024,
        )
    growth = peaks[1] / peaks[0]
    report("Peak memory, the longer over the shorter", f"{growth:.2f}×", "under 1.1×", growth < 1.1)
