"""The bundled profile `uneven` on two real ranks: its planned order against its given one."""

import json
import os
import subprocess
import sys
import tempfile

from tests.benchmarks.reporting import report, show_ratio


def main(pairs=120):
    with tempfile.TemporaryDirectory() as home:  # so that it calibrates this machine
        command = [sys.executable, "-m", "pipetui", "plan", "uneven", "--run", "--json"]
        environment = os.environ | {"PIPETUI_HOME": home}
        output = subprocess.check_output([*command, f"--pairs={pairs}"], env=environment)
    run = json.loads(output)["run"]
    measured, predicted = run["speedup"], run["predicted_speedup"]
    ratio, miss = show_ratio((measured, *run["speedup_interval"])), predicted / measured - 1
    report(f"Reordered over given, {pairs} pairs", ratio, "1.10×", measured >= 1.1)
    report("Predicted gain", f"{predicted:.3f}×, {miss:+.1%}", "within 5%", abs(miss) <= 0.05)
