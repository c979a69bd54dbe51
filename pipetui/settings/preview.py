"""What settings give before anything runs: predictions, and whether they could run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipetui.errors import InputError
from pipetui.schedules import catalog
from pipetui.schedules.schedule import Schedule
from pipetui.settings.jobs import Job, make_job, schedule_of
from pipetui.settings.kinds import is_schedule_file
from pipetui.settings.model import Settings
from pipetui.simulator.comparison import ComparedTimeline, Comparison, compare
from pipetui.simulator.engine import simulate
from pipetui.timeline import metrics
from pipetui.timeline.model import Timeline

_QUICK_STAGE_MICROBATCHES = 1200


@dataclass(frozen=True)
class Preview:
    """`problem` says why there is no `job`. Some settings that cannot run still simulate."""

    settings: Settings
    timeline: Timeline | None = None
    job: Job | None = None
    problem: InputError | None = None


def is_quick(settings: Settings) -> bool:
    """Whether a preview takes less than a frame."""
    size = settings.processes * settings.microbatches * (settings.virtual_stages or 2)
    return size <= _QUICK_STAGE_MICROBATCHES and not is_schedule_file(settings.schedule)


def preview(settings: Settings) -> Preview:
    try:
        schedule, notes = schedule_of(settings)
        timeline = simulate(schedule, settings.workload)
    except InputError as error:
        return Preview(settings, problem=error)
    metrics.build_indexes(timeline)
    try:
        job = make_job(settings, schedule)
    except InputError as error:
        return Preview(settings, timeline, problem=error)
    return Preview(settings, timeline, replace(job, warnings=(*notes, *job.warnings)))


def compare_named(
    names: Sequence[str], settings: Settings, others: Sequence[ComparedTimeline]
) -> Comparison:
    """These schedules or files at the settings' shape. v applies to those that have a choice."""
    named: dict[str, Schedule | InputError] = {}
    titles = [catalog.title_of(name) for name in names]
    for name, title in zip(names, titles, strict=True):
        built_in, label = (
            catalog.SCHEDULE_TYPES.get(name),
            name if titles.count(title) > 1 else title,
        )
        v = settings.virtual_stages if built_in and built_in.any_virtual_stages else None
        try:
            named[label], _ = schedule_of(replace(settings, schedule=name, virtual_stages=v))
        except InputError as error:
            named[label] = error
    return compare(named, settings.workload, others)
