"""Racing given jobs against each other: a sweep with no lists."""

from collections.abc import Sequence
from dataclasses import replace

from pipetui import machine
from pipetui.errors import InputError
from pipetui.history.entries import differing_settings
from pipetui.schedules.catalog import title_of
from pipetui.settings.jobs import Job
from pipetui.settings.model import COST_FIELDS, Settings
from pipetui.settings.profiles import Profile
from pipetui.settings.sweep_options import SweepOptions
from pipetui.sweeps.grid import Configuration, Grid, schedule_label, settings_label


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
        for name in telling_settings(settings)
    }
    options = SweepOptions(settings[0].schedule, rounds)
    configurations = tuple(Configuration(job, baseline=0) for job in jobs)
    groups = (tuple(range(len(jobs))),)
    profile = Profile(settings[0], axes, options)
    return Grid(profile, configurations, groups, (), (), machine.usable_cores(), is_race=True)


def telling_settings(settings: Sequence[Settings]) -> list[str]:
    """Those that differ, and that change what a step of a run does."""
    idle = ["steps", "warmup", "timeout", "costs_from", "latency", "overhead", "virtual_stages"]
    idle += [] if settings[0].emulate else COST_FIELDS
    return [name for name in differing_settings(settings) if name not in idle]


def job_labels(jobs: Sequence[Job]) -> list[str]:
    """Each one's schedule, and the settings that tell it from the others."""
    names = [n for n in telling_settings([job.settings for job in jobs]) if n != "schedule"]
    return [
        f"{schedule_label(job.settings)} {settings_label(job.settings, names)}".strip()
        for job in jobs
    ]


def racers(jobs: Sequence[Job]) -> list[Job]:
    """Those that can be paired with the last: of its P and device, and each only once."""
    ranks = [(job.processes, job.settings.device) for job in jobs]
    alike = [job for job, each in zip(jobs, ranks, strict=True) if each == ranks[-1]]
    distinct = dict(zip(job_labels(alike), alike, strict=True)) if alike else {}
    if len(distinct) < 2:
        why = " Runs with another P cannot take turns on the same ranks." * (len(alike) < len(jobs))
        raise InputError(f"A race needs two different runs: change a setting and run again.{why}")
    return list(distinct.values())
