"""What the form shows before anything runs: the prediction, and whether it could run."""

from dataclasses import dataclass, replace

from pipetui.errors import InputError
from pipetui.settings.jobs import Job, make_job, schedule_of
from pipetui.settings.kinds import is_schedule_file
from pipetui.settings.model import Settings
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
        timeline = simulate(schedule, settings.costs)
    except InputError as error:
        return Preview(settings, problem=error)
    metrics.build_indexes(timeline)
    try:
        job = make_job(settings, schedule)
    except InputError as error:
        return Preview(settings, timeline, problem=error)
    return Preview(settings, timeline, replace(job, warnings=(*notes, *job.warnings)))
