"""About how long a sweep takes: a rough model, corrected by what has been measured here."""

from contextlib import suppress
from statistics import median

from pipetui import machine
from pipetui.errors import InputError
from pipetui.history.store import open_history
from pipetui.runs.pairing import warmup_steps
from pipetui.schedules.actions import BACKWARD, FORWARD
from pipetui.settings.footprint import unit_floats
from pipetui.settings.model import Settings
from pipetui.sweeps.results import SweepState

# One core of an ordinary machine.
_FLOPS = 55e9
_SECONDS_PER_UNIT = 2e-4
_SECONDS_PER_ACTION = 3e-4
LAUNCH_SECONDS_PER_RANK = 0.15
IMPORT_SECONDS = 4.0
_RUNS_CONSULTED = 15
_TELLING_SECONDS = 0.05


def step_seconds(settings: Settings, slowness: float = 1.0) -> float:
    processes, microbatches = settings.processes, settings.microbatches
    stages = settings.virtual_stages or 1
    slots = microbatches + (processes - 1) / stages
    overhead = 2 * slots * stages * _SECONDS_PER_ACTION
    if settings.emulate:
        costs = settings.costs.evened(processes).by_stage(processes, processes)
        return overhead + slots * (costs[FORWARD][0] + costs[BACKWARD][0]) * settings.emulate / 1e3
    # The embedding is a look-up; attention adds work that has no parameters.
    weights = sum(parameters for parameters, _ in unit_floats(settings)[1:])
    weights += settings.layers * settings.sequence_length * settings.width
    serial = 6 * weights * settings.tokens_per_step / _FLOPS
    serial += microbatches * settings.units * _SECONDS_PER_UNIT
    share = max(slots / (microbatches * processes), 1 / machine.usable_cores())
    return slowness * (overhead + serial * share)


def machine_slowness() -> float:
    """How much longer than the model says the latest real runs took."""
    ratios = []
    with suppress(InputError), open_history() as history:
        for entry in history.recent_runs(_RUNS_CONSULTED):
            settings, modelled = entry.settings, step_seconds(entry.settings)
            # Shorter steps are mostly overhead, which says little about longer ones.
            if entry.tokens_per_second and not settings.emulate and modelled > _TELLING_SECONDS:
                ratios.append(settings.tokens_per_step / entry.tokens_per_second / modelled)
    return median(ratios) if ratios else 1.0


def seconds_left(state: SweepState, slowness: float = 1.0) -> float:
    total = 0.0
    for group in state.grid.groups:
        if launches := state.launches_left(group):
            jobs = [state.grid.job(index) for index in state.survivors(group)]
            total += len(launches) * LAUNCH_SECONDS_PER_RANK * jobs[0].processes
            for job in jobs:
                steps = sum(launches) + len(launches) * warmup_steps(job)
                total += steps * step_seconds(job.settings, slowness)
    return total


def rough_time(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds)) if seconds < 20 else 5 * round(seconds / 5)} s"
    if seconds < 600:
        return f"{round(seconds / 30) / 2:g} min"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.0f} h"
