"""A sweep in the history. The jobs are stored in full, so resuming measures the same ones."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

from pipetui.base.errors import InputError
from pipetui.base.text import listed
from pipetui.history.checking import checked, require
from pipetui.history.database import BRIEF_SECONDS, LockedError
from pipetui.history.entries import OF_RACE, PARTIAL, SWEEP
from pipetui.history.serialize import pack_job, tupled, unpack_job
from pipetui.history.store import History, open_history
from pipetui.runs.pairing import Round
from pipetui.runs.task import Status
from pipetui.runs.throughput import Throughput
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.settings.model import FIELDS, SHAPE, Settings
from pipetui.settings.profiles import Profile
from pipetui.settings.sweep_options import MAX_ROUNDS, SweepOptions
from pipetui.sweeps.grid import Configuration, Grid, LeftOut
from pipetui.sweeps.races import are_alike
from pipetui.sweeps.results import SweepState

_SWEEPS_SEARCHED = 20


def begin_entry(history: History, grid: Grid, label_prefix: str = "") -> int:
    swept = " × ".join(SHAPE.get(name, name) for name in grid.profile.axes)
    sources = {each.job.settings.source for each in grid.configurations}
    source = sources.pop() if len(sources) == 1 else "mixed"
    label = f"Sweep of {swept or grid.label(grid.shown[-1])}"
    if grid.is_race:
        label = OF_RACE + listed(map(grid.label, grid.shown), "and")
    return history.begin(SWEEP, label_prefix + label, source, grid.profile.settings, _pack(grid))


def _pack(grid: Grid) -> dict[str, Any]:
    return {
        "axes": dict(grid.profile.axes),
        "options": asdict(grid.profile.sweep),
        "configurations": [
            {**each._asdict(), "job": pack_job(each.job)} for each in grid.configurations
        ],
        "groups": grid.groups,
        "left_out": grid.left_out,
        "notes": grid.notes,
        "cores": grid.cores,
        "is_race": grid.is_race,
    }


def stored_profile(history: History, entry_id: int) -> Profile:
    """The settings of a run, or those and the lists of a sweep."""
    entry = history.entry(entry_id)
    if entry.kind != SWEEP:
        settings, built_in = entry.settings, SCHEDULE_TYPES.get(entry.settings.schedule)
        # A v that the run only filled in must not hold the form to it.
        is_chosen = built_in and settings.virtual_stages != built_in.virtual_stages
        return Profile(settings if is_chosen else replace(settings, virtual_stages=None))
    content = history.details(entry_id).content
    with history.unpacking():
        axes = {name: tupled(values) for name, values in content["axes"].items()}
        require(all(name in FIELDS and isinstance(axes[name], tuple) for name in axes))
        options = checked(SweepOptions(**content["options"]))
        require((options.rounds or 0) <= MAX_ROUNDS)
        return Profile(entry.settings, axes, options)


def load_sweep(history: History, entry_id: int) -> SweepState:
    """One that was killed counts as stopped."""
    entry = history.entry(entry_id)
    if entry.kind != SWEEP:
        raise InputError(f"Entry {entry_id} is a {entry.kind}, not a sweep.")
    environment, content = history.details(entry_id)
    rounds = defaultdict(list)
    for (_, launch), steps in groupby(history.steps(entry_id), lambda s: (s.round, s.launch)):
        stored = Round(launch, {step.configuration: step.figures for step in steps})
        for index in stored.figures:
            rounds[index].append(stored)
    with history.unpacking():
        grid = Grid(
            stored_profile(history, entry_id),
            tuple(
                checked(Configuration(**{**each, "job": unpack_job(each["job"])}))
                for each in content["configurations"]
            ),
            tupled(content["groups"]),
            tuple(checked(LeftOut(*each)) for each in content["left_out"]),
            tuple(content["notes"]),
            content["cores"],
            content.get("is_race", False),
        )
        state = SweepState(
            checked(grid),
            {index: tuple(each) for index, each in rounds.items()},
            {index: history.timelines(entry_id, index) for index in grid.shown},
            {index: str(cause) for index, cause in content.get("failures", ())},
            content.get("added_rounds", 0),
            entry_id,
            environment,
            status=entry.task_status(killed=Status.STOPPED),
            failure=entry.failure,
        )
        require(checked(state).added_rounds <= MAX_ROUNDS and grid.groups and grid.shown)
        require(all(grid.job(index) for group in grid.groups for index in group))
        require(state.report())  # the parts refer to each other, and this follows every reference
        return state


def race_of_runs(runs: Sequence[Throughput]) -> SweepState | None:
    """The latest race, if it finished, came after these runs, and was between some of them."""
    with suppress(InputError), open_history(patience=BRIEF_SECONDS) as history:
        for entry in history.latest(SWEEP, _SWEEPS_SEARCHED):
            is_later = all(entry.id > (run.entry_id or 0) for run in runs)
            if is_later and entry.is_race and entry.status == Status.FINISHED:
                race = load_sweep(history, entry.id)
                jobs = map(race.grid.job, race.grid.shown)
                if all(any(are_alike(job, run.job) for run in runs) for job in jobs):
                    return race
    return None


def find_unfinished(grid: Grid, tell: Callable[[str], object] = str) -> SweepState | None:
    """The latest sweep of exactly this grid, if it was cut short and the history can be read."""
    try:
        return _unfinished(grid)
    except InputError as error:
        if isinstance(error, LockedError):  # for any other fault, the writer has its own note
            tell(f"{error} This sweep starts from the beginning, even if it was cut short before.")
        return None


def _unfinished(grid: Grid) -> SweepState | None:
    packed = json.loads(json.dumps(_pack(grid)))
    with open_history(patience=BRIEF_SECONDS) as history:
        for entry in history.latest(SWEEP, _SWEEPS_SEARCHED):
            if _has_grid(history, entry.id, packed):
                if entry.status in (Status.FINISHED, Status.RUNNING):
                    return None
                state = load_sweep(history, entry.id)
                return None if entry.status == PARTIAL and state.is_complete else state
    return None


def _has_grid(history: History, entry_id: int, packed: dict[str, Any]) -> bool:
    """False for a damaged entry, which must not hide the others."""
    with suppress(InputError), history.unpacking():
        content = history.details(entry_id).content
        for each in content.get("configurations", ()):
            # One from before a setting existed has that setting's default.
            each["job"]["settings"] = Settings().as_dict() | each["job"]["settings"]
        return all(content.get(key) == packed[key] for key in ("options", "configurations"))
    return False
