"""From a profile's lists to the configurations to run, their baselines, and what is left out."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from pipetui.base.errors import InputError, SettingError
from pipetui.base.text import counted
from pipetui.history.entries import differing_settings
from pipetui.jobs.flag_effects import EMULATED_RUN
from pipetui.jobs.job import Job, make_job, make_plain_job
from pipetui.jobs.shape import fixed_by_schedule, schedule_of, shaped_like, without_fixed
from pipetui.runs.pairing import fit_together
from pipetui.schedules.catalog import title_of
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import BATCH_KEYS, FIELDS, GPU_FIELDS, SHAPE, Settings
from pipetui.settings.profiles import Profile
from pipetui.settings.values import is_schedule_file
from pipetui.sources.choose import choose_source
from pipetui.sources.cost_settings import typed_costs, with_typed_costs
from pipetui.sweeps.axes import value_text
from pipetui.system import machine

MAX_COMBINATIONS = 1000
MAX_GRID_ACTIONS = 2_000_000


class Configuration(NamedTuple):
    """A job of a sweep, and the indexes of those that give its speedup and scaling efficiency."""

    job: Job
    baseline: int | None = None
    alone: int | None = None
    is_added: bool = False


class LeftOut(NamedTuple):
    label: str
    reason: str

    @property
    def note(self) -> str:
        return f"Left out: {self.label}. {self.reason}"

    def report(self) -> dict[str, str]:
        return {"configuration": self.label, "reason": self.reason}


@dataclass(frozen=True, eq=False)
class Grid:
    """What a sweep measures. Each group lists the configurations that take turns in one launch.

    A race is a sweep of jobs that were given one by one, with the first as its baseline.
    """

    profile: Profile
    configurations: tuple[Configuration, ...]
    groups: tuple[tuple[int, ...], ...]
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]
    cores: int
    is_race: bool = False

    @cached_property
    def shown(self) -> list[int]:
        """The configurations that have a row: all but the plain processes."""
        return [index for index, each in enumerate(self.configurations) if not each.job.plain]

    @cached_property
    def varying(self) -> list[str]:
        """What tells rows apart, besides the schedule and its v."""
        differing = differing_settings([self.job(index).settings for index in self.shown])
        swept = dict.fromkeys([*self.profile.axes, "processes", "microbatches"])
        return [n for n in swept if n in differing and n not in ("schedule", "virtual_stages")]

    def job(self, index: int) -> Job:
        return self.configurations[index].job

    def label(self, index: int) -> str:
        job = self.job(index)
        names = [name for name in self.varying if not (job.plain and name == "processes")]
        title = "One process" if job.plain else schedule_label(job.settings)
        return f"{title} {settings_label(job.settings, names)}".strip()

    def rounds(self, index: int) -> int:
        return self.profile.sweep.rounds or max(2, self.job(index).settings.steps)

    def is_oversubscribed(self, index: int) -> bool:
        settings = self.job(index).settings
        return settings.outnumbers(self.cores) and not settings.emulate


def schedule_label(settings: Settings) -> str:
    """v is named where it is not the schedule's natural one."""
    built_in, stages = SCHEDULE_TYPES.get(settings.schedule), settings.virtual_stages
    is_unusual = built_in and stages and stages != built_in.virtual_stages
    return title_of(settings.schedule) + (f" v={stages}" if is_unusual else "")


def settings_label(settings: Settings, names: Iterable[str]) -> str:
    return " ".join(
        f"{SHAPE.get(name, name)}={value_text(FIELDS[name], getattr(settings, name))}"
        for name in names
        if name != "group_size" or name not in fixed_by_schedule(settings)
    )


def combination_label(profile: Profile, settings: Settings) -> str:
    """The schedule, and this combination's value from each of the profile's other lists."""
    names = [name for name in profile.axes if name not in ("schedule", "virtual_stages")]
    return f"{schedule_label(settings)} {settings_label(settings, names)}".strip()


def build_grid(profile: Profile) -> Grid:
    """Raises InputError if the grid is too large, or if none of it can run."""
    has_gpu_axis = not profile.axes.keys().isdisjoint(GPU_FIELDS)
    if has_gpu_axis or not choose_source(profile.settings).can_train:
        raise InputError(
            "A sweep measures real runs, and a real model on GPUs is only estimated. "
            "Compare ranks its schedules, and Plan its degrees too."
        )
    builder = _Builder(profile)
    for settings in combinations(profile):
        builder.add(settings)
    return builder.finish()


def combinations(profile: Profile) -> Iterator[Settings]:
    axes = profile.axes
    if all(key in axes for key in BATCH_KEYS):
        raise InputError("Sweep batch_size or microbatch_size, not both.")
    if (size := math.prod(map(len, axes.values()))) > MAX_COMBINATIONS:
        raise InputError(
            f"The lists make {size:,} combinations; the limit is {MAX_COMBINATIONS:,}."
        )
    names = sorted(axes, key=lambda name: (name == "virtual_stages", name == "schedule"))
    every = [
        profile.settings.updated(dict(zip(names, values, strict=True)))
        for values in product(*(axes[name] for name in names))
    ]
    actions = sum(3 * s.processes * s.microbatches * (s.virtual_stages or 1) for s in every)
    if actions > MAX_GRID_ACTIONS:
        raise InputError(
            f"P × M × v adds up to {actions // 3:,} over the lists; the limit is "
            f"{MAX_GRID_ACTIONS // 3:,}."
        )
    yield from every


class _Builder:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._configurations: list[Configuration] = []
        self._indexes: dict[Settings, int] = {}
        self._seen: set[Settings] = set()
        self._files: dict[str, Schedule] = {}
        self._left_out: list[LeftOut] = []
        self._notes = idle_axes(profile)
        if is_schedule_file(profile.sweep.baseline):
            self._file(replace(profile.settings, schedule=profile.sweep.baseline))

    def add(self, asked: Settings) -> None:
        settings = with_own_stages(asked)
        try:
            if is_schedule_file(settings.schedule):
                settings = shaped_like(settings, self._file(settings))
            if settings in self._seen:
                return
            self._seen.add(settings)
            job = make_job(settings, self._files.get(settings.schedule))
        except InputError as error:
            self._left_out.append(LeftOut(combination_label(self._profile, settings), str(error)))
            return
        if is_schedule_file(settings.schedule):
            asked = replace(settings, virtual_stages=None)
        baseline = self._baseline_of(job, asked)
        self._place(Configuration(job, baseline))

    def finish(self) -> Grid:
        left_out = tuple(dict.fromkeys(self._left_out))
        if not self._configurations:
            label, reason = left_out[0]
            raise InputError(f"No configuration can run. {label}: {reason}")
        by_baseline: dict[int, list[int]] = defaultdict(list)
        for index, each in enumerate(self._configurations):
            by_baseline[index if each.baseline is None else each.baseline].append(index)
        groups = [group for head, rest in by_baseline.items() for group in self._groups(head, rest)]
        return Grid(
            replace(self._profile, path=None),
            tuple(self._configurations),
            tuple(groups),
            left_out,
            tuple(dict.fromkeys(self._notes)),
            machine.usable_cores(),
        )

    def _file(self, settings: Settings) -> Schedule:
        name = settings.schedule
        if name not in self._files:
            schedule, notes = schedule_of(settings)
            self._files[name] = schedule
            shape = settings_label(shaped_like(settings, schedule), SHAPE)
            self._notes += [*notes, f"{title_of(name)} runs only at its own {shape}."]
        return self._files[name]

    def _place(self, configuration: Configuration) -> int:
        """A baseline that the lists also ask for is run once."""
        index = self._indexes.setdefault(configuration.job.settings, len(self._configurations))
        if index == len(self._configurations):
            self._configurations.append(configuration)
        elif not configuration.is_added:
            self._configurations[index] = self._configurations[index]._replace(is_added=False)
        return index

    def _baseline_of(self, job: Job, asked: Settings) -> int | None:
        name = self._profile.sweep.baseline
        settings = with_own_stages(replace(asked, schedule=name))
        try:
            schedule = self._files.get(name) or schedule_of(settings)[0]
            if (schedule.processes, schedule.microbatches) != (asked.processes, asked.microbatches):
                raise InputError("The file has another P or M.")
            if schedule.stages != job.schedule.stages:
                settings = _without_stage_lists(settings, schedule.stages)
            if (index := self._indexes.get(shaped_like(settings, schedule))) is not None:
                return index
            baseline = make_job(settings, schedule)
        except InputError as error:
            label = combination_label(self._profile, job.settings)
            self._notes.append(
                f"{label} gets no speedup, as {title_of(name)} cannot run beside it. {error}"
            )
            return None
        return self._place(Configuration(baseline, len(self._configurations), is_added=True))

    def _groups(self, head: int, members: list[int]) -> list[tuple[int, ...]]:
        """As many together as memory allows, each lot with the baseline and the plain process."""
        anchors = [head, *self._add_alone(head, members)]
        others = [index for index in members if index != head]

        def fit(indexes: list[int]) -> bool:
            return fit_together(self._configurations[index].job for index in indexes)

        if not all(fit([*anchors, *extra]) for extra in [[], *([index] for index in others)]):
            self._notes.append(
                "Some configurations do not fit in memory beside their baseline. They are loaded "
                "afresh for every step, which is slower and pairs them less closely."
            )
            return [(*anchors, *others)]
        groups = [list(anchors)]
        for index in others:
            if not fit([*groups[-1], index]):
                groups.append(list(anchors))
            groups[-1].append(index)
        return [tuple(group) for group in groups]

    def _add_alone(self, head: int, members: list[int]) -> list[int]:
        settings = self._configurations[head].job.settings
        if settings.emulate:
            return []
        try:
            job = make_plain_job(settings)
        except InputError as error:
            self._notes.append(
                f"{combination_label(self._profile, settings)} gets no scaling efficiency. {error}"
            )
            return []
        alone = len(self._configurations)
        self._configurations.append(Configuration(job, is_added=True))
        for index in members:
            self._configurations[index] = self._configurations[index]._replace(alone=alone)
        return [alone]


def with_own_stages(settings: Settings) -> Settings:
    """With the v that a built-in schedule will have, and a group size only if it has groups."""
    settings = without_fixed(settings)
    if (built_in := SCHEDULE_TYPES.get(settings.schedule)) and not settings.layout:
        return replace(settings, virtual_stages=settings.virtual_stages or built_in.virtual_stages)
    return settings


def _without_stage_lists(settings: Settings, stages: int) -> Settings:
    """Lists for another number of stages give way to the same work, spread evenly."""
    changes: dict[str, Any] = {}
    if settings.split and len(settings.split) != stages:
        changes["split"] = None
    try:
        typed_costs(settings).times(settings.processes, stages)
    except SettingError:
        settings = with_typed_costs(settings, typed_costs(settings).evened(settings.processes))
    return replace(settings, **changes)


def idle_axes(profile: Profile) -> list[str]:
    """Lists whose values all measure the same thing."""
    is_emulated = any(profile.axes.get("emulate", [profile.settings.emulate]))
    notes = []
    for name, values in profile.axes.items():
        is_slept = is_emulated and name in EMULATED_RUN.reads
        if FIELDS[name].section == "costs" and not is_slept:
            notes.append(
                f"{name} does not affect these runs: its {counted(len(values), 'value')} "
                "will differ only by noise."
            )
    names = profile.axes.get("schedule", [profile.settings.schedule])
    built_ins = list(filter(None, map(SCHEDULE_TYPES.get, names)))
    if "virtual_stages" in profile.axes and not any(each.any_virtual_stages for each in built_ins):
        notes.append("virtual_stages is not swept: none of these schedules has a choice of v.")
    if "group_size" in profile.axes and not any(each.has_groups for each in built_ins):
        notes.append("group_size is not swept: none of these schedules has groups.")
    return notes
