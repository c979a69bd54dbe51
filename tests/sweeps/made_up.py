"""Sweeps whose figures are set by the test."""

from dataclasses import replace

from pipetui.history.store import open_history
from pipetui.runs.task import Status
from pipetui.settings.profiles import Profile
from pipetui.settings.sweep_options import SweepOptions
from pipetui.sweeps.grid import build_grid
from pipetui.sweeps.stored import begin_entry, load_sweep
from tests.history.made_up import made_up_step
from tests.support import tiny

# Tokens/s. GPipe's is steady, and the others' swing by 1% either way.
RATES = {"gpipe": 1000, "1f1b": 1200, "interleaved": 800}
PLAIN_RATE = 625


def stored_sweep(**axes):
    axes = {"schedule": ("1f1b", "interleaved", "zb-h1"), **axes}
    grid = replace(build_grid(Profile(tiny(), axes, SweepOptions(rounds=4))), cores=2)
    with open_history(write=True) as history:
        entry_id = begin_entry(history, grid)
        for group in grid.groups:
            for number in range(4):
                steps = {
                    i: made_up_step(grid.job(i), number, _rate(grid.job(i), number)) for i in group
                }
                history.add_round(entry_id, steps, launch=number // 2)
        history.end(entry_id, Status.FINISHED)
        return load_sweep(history, entry_id)


def _rate(job, number):
    if job.plain:
        return PLAIN_RATE
    swing = 1 if job.schedule.name == "gpipe" else 1.01 ** (-1) ** number
    return RATES.get(job.schedule.name, 1000) * swing * (10 if job.settings.emulate else 1)
