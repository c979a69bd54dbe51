"""Which jobs can race each other, what tells them apart, and their grid: one with no lists."""

from collections.abc import Sequence
from dataclasses import replace

from pipetui.history.entries import differing_settings
from pipetui.jobs.job import Job
from pipetui.schedules.catalog import title_of
from pipetui.settings.model import COST_ROWS, FIELDS, Settings
from pipetui.settings.profiles import Profile
from pipetui.settings.sweep_options import SweepOptions
from pipetui.sweeps.grid import Configuration, Grid, schedule_label, settings_label
from pipetui.system import machine

_NO_COST: tuple[str, ...] = ("steps", "warmup", "timeout", "seed", "learning_rate")
_NO_COST += "costs_from", "latency", "overhead"


def race_grid(jobs: Sequence[Job], rounds: int) -> Grid:
    """The jobs must have one P, as they take turns on the same ranks."""
    # A job's order may not be the one that its settings name.
    jobs = [
        job
        if title_of(job.settings.schedule) == title_of(job.schedule.name)
        else replace(job, settings=replace(job.settings, schedule=job.schedule.name))
        for job in jobs
    ]
    settings = [job.settings for job in jobs]
    axes = {
        name: tuple(dict.fromkeys(getattr(each, name) for each in settings))
        for name in distinguishing_settings(settings)
    }
    options = SweepOptions(settings[0].schedule, rounds)
    configurations = tuple(Configuration(job, baseline=0) for job in jobs)
    groups = (tuple(range(len(jobs))),)
    profile = Profile(settings[0], axes, options)
    return Grid(profile, configurations, groups, (), (), machine.usable_cores(), is_race=True)


def _step_settings(settings: Settings) -> dict[str, object]:
    """Those that change what a step of a run costs."""
    passed_over = _NO_COST + (() if settings.emulate else (*COST_ROWS, "microbatch_costs"))
    return {name: getattr(settings, name) for name in FIELDS if name not in passed_over}


def distinguishing_settings(settings: Sequence[Settings]) -> list[str]:
    """Those that differ and that change a step's cost, but for v, which goes with the schedule."""
    names = [name for name in differing_settings(settings) if name != "virtual_stages"]
    return [name for name in names if name in _step_settings(settings[0])]


def job_labels(jobs: Sequence[Job]) -> list[str]:
    """Each one's schedule, and the settings that tell it from the others."""
    names = [n for n in distinguishing_settings([job.settings for job in jobs]) if n != "schedule"]
    return [
        f"{schedule_label(job.settings)} {settings_label(job.settings, names)}".strip()
        for job in jobs
    ]


def can_pair(settings: Settings, other: Settings) -> bool:
    return (settings.processes, settings.device) == (other.processes, other.device)


def are_alike(job: Job, other: Job) -> bool:
    """Whether they would differ only by noise."""
    is_same_order = job.schedule.order == other.schedule.order
    return is_same_order and _step_settings(job.settings) == _step_settings(other.settings)


def racers(jobs: Sequence[Job]) -> list[Job]:
    """Those that can be paired with the last, each only once."""
    chosen: list[Job] = []
    for job in jobs:
        if can_pair(job.settings, jobs[-1].settings) and not any(
            are_alike(job, other) for other in chosen
        ):
            chosen.append(job)
    return chosen
