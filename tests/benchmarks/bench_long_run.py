"""The app's memory over 10,000 steps."""

import psutil

from tests.benchmarks.reporting import report
from tests.benchmarks.terminal_clock import TimedTerminal
from tests.support import tiny_flags


def main():
    flags = tiny_flags(layers=1, microbatches=2, steps=10_000)
    with TimedTerminal(*flags) as app:
        app.wait_for("rank 1")
        process, sizes = psutil.Process(app.child.pid), []
        app.press("^r")
        for words in ("step 1", "finished"):
            app.wait_for(words, 600)
            app.drain(10 if not sizes else 1)
            sizes.append(process.memory_info().rss / 2**20)
    early, late = sizes
    result = f"{late / early:.2f}×, {late:.0f} MiB against {early:.0f} MiB"
    report("App's memory after 10,000 steps over 10 s in", result, "flat", late / early < 1.15)
