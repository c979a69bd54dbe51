"""What a sweep will do, about how long that takes, and how far it has come."""

from contextlib import suppress
from statistics import median
from typing import NamedTuple

from pipetui.base.errors import InputError
from pipetui.base.text import counted, listed, rough_time
from pipetui.history.database import BRIEF_SECONDS
from pipetui.history.store import open_history
from pipetui.jobs.job import Job
from pipetui.runs.pairing import warmup_steps
from pipetui.settings.profiles import Profile
from pipetui.sweeps.grid import build_grid
from pipetui.sweeps.predicted import PredictedGrid, predict_sweep
from pipetui.sweeps.results import SweepState
from pipetui.sweeps.stored import find_unfinished

LAUNCH_SECONDS_PER_RANK = 0.15
IMPORT_SECONDS = 4.0
_RUNS_CONSULTED = 15
# Shorter steps are mostly overhead, which says little about longer ones.
_TELLING_SECONDS = 0.05


def machine_slowness() -> float:
    """How much longer than their estimates the latest real runs took."""
    ratios = []
    with suppress(InputError), open_history(patience=BRIEF_SECONDS) as history:
        for entry in history.recent_runs(_RUNS_CONSULTED):
            if entry.tokens_per_second and not entry.settings.emulate:
                estimate = history.job(entry.id).seconds_estimate
                if estimate > _TELLING_SECONDS:
                    ratios.append(
                        entry.settings.tokens_per_step / entry.tokens_per_second / estimate
                    )
    return median(ratios) if ratios else 1.0


def step_seconds(job: Job, slowness: float) -> float:
    return job.seconds_estimate * (1.0 if job.settings.emulate else slowness)


def seconds_left(state: SweepState, slowness: float = 1.0) -> float:
    total = 0.0
    for group in state.grid.groups:
        if launches := state.launches_left(group):
            jobs = [state.grid.job(index) for index in state.survivors(group)]
            total += len(launches) * LAUNCH_SECONDS_PER_RANK * jobs[0].processes
            for job in jobs:
                steps = sum(launches) + len(launches) * warmup_steps(job)
                total += steps * step_seconds(job, slowness)
    return total


def outline(state: SweepState, slowness: float = 1.0, *, is_warm: bool = False) -> str:
    grid = state.grid
    added = sum(grid.configurations[index].is_added for index in grid.shown)
    plain = len(grid.configurations) - len(grid.shown)
    extras = [counted(added, "baseline")] if added else []
    extras += [counted(plain, "plain process", "plain processes")] if plain else []
    words = counted(len(grid.shown) - added, "configuration")
    if extras:
        words += f" (+{', '.join(extras)})"
    rounds = sorted({state.wanted(group) for group in grid.groups})
    words += f", {listed(rounds)} rounds"
    time = rough_time(seconds_left(state, slowness) + (0 if is_warm else IMPORT_SECONDS))
    done, total = state.progress
    return (
        f"{words}: {done / total:.0%} done, about {time} left."
        if done
        else f"{words}: about {time}."
    )


class SweepPreview(NamedTuple):
    """The sweep that would run, its outline and what it should find, or no sweep and the reason."""

    state: SweepState | None
    words: str
    predicted: PredictedGrid | None = None


def preview_sweep(profile: Profile) -> SweepPreview:
    """For the app, whose launcher is warm."""
    try:
        grid = build_grid(profile)
    except InputError as error:
        return SweepPreview(None, str(error))
    state = find_unfinished(grid) or SweepState(grid)
    words = outline(state, machine_slowness(), is_warm=True)
    return SweepPreview(state.summed_up(), words, predict_sweep(grid))


def omissions(state: SweepState) -> list[str]:
    """What is left out and why, and what else to know beforehand."""
    grid = state.grid
    lines = [each.note for each in grid.left_out]
    warnings = (warning for each in grid.configurations for warning in each.job.warnings)
    return list(dict.fromkeys([*lines, *grid.notes, *warnings]))


def progress_text(state: SweepState, seconds: float) -> str:
    done, total = state.progress
    return f"round {done}/{total}" + (f", about {rough_time(seconds)} left" if done < total else "")
