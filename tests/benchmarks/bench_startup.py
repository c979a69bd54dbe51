"""The first frame, the first live block, Stop, and the default profile from start to end."""

import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.reporting import paired_ratio, report, show_ratio
from tests.benchmarks.terminal_clock import TimedTerminal
from tests.support import is_running, wait_until


def first_frame(words, *arguments, **options):
    started = time.monotonic()
    with TimedTerminal(*arguments, **options) as terminal:
        seconds = terminal.wait_for(words) - started
        terminal.press("^q")
        terminal.finish()
    return seconds


def first_block_under_torchrun():
    with socket.socket() as spare, tempfile.TemporaryDirectory() as folder:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
        spare.close()
        command = [Path(sys.executable).with_name("torchrun"), "--nproc-per-node=2"]
        command += ["--master-addr=127.0.0.1", f"--master-port={port}", "-m", "pipetui.worker"]
        command += ["--steps=1", "--record", folder]
        started = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            wait_until(
                lambda: any('"begin"' in f.read_text() for f in Path(folder).glob("*.jsonl"))
            )
            return time.monotonic() - started


def main():
    bare_app = Path(__file__).with_name("bare_app.py")
    pairs = [
        (first_frame("rank 1"), first_frame("Field 3", bare_app, program=sys.executable))
        for _ in range(15)
    ]
    ours, bare = zip(*pairs, strict=True)
    ratio = paired_ratio(ours, bare)
    result = f"{show_ratio(ratio)}, {median(ours):.2f} s against {median(bare):.2f} s"
    report("First frame over a bare Textual app's", result, "1.5×", ratio[0] <= 1.5)

    started = time.monotonic()
    with TimedTerminal() as app:
        app.wait_for("rank 1")
        app.press("^r")
        seconds = app.wait_for("finished") - started
        report(
            "Default profile, cold start to finish", f"{seconds:.1f} s", "about 10 s", seconds < 11
        )
        warm, cold, stops = [], [], []
        for _ in range(6):
            cold.append(first_block_under_torchrun())
            warm.append(app.seconds_from("^r", "● live"))
            ranks = [process.pid for process in app.descendants()[1:]]
            pressed = time.monotonic()
            app.press("^c")
            app.wait_for("stopped")
            assert ranks and not any(map(is_running, ranks))
            stops.append(time.monotonic() - pressed)
    ratio = paired_ratio(cold, warm)
    result = f"{show_ratio(ratio)}, {median(warm):.2f} s against {median(cold):.1f} s"
    report("Run to first live block, sooner than torchrun by", result, "25×", ratio[0] >= 25)
    report("Stop to every rank gone, at worst", f"{max(stops):.2f} s", "1 s", max(stops) < 1)
