"""Whether a plan may split backwards into I and W."""

from typing import NamedTuple

from pipetui.base.errors import SettingError
from pipetui.frameworks.catalog import framework_of
from pipetui.schedules import catalog
from pipetui.schedules.cautions import CHECKPOINT, SLOW_UNDER_CHECKPOINTING, why_not_split
from pipetui.schedules.schedule import Schedule
from pipetui.settings.plan_options import SPLIT, WHOLE, PlanOptions
from pipetui.simulator.measured_job import MeasuredJob


class Backwards(NamedTuple):
    """What was decided about split backwards."""

    # Printed after a schedule's name. Empty if split backwards are allowed.
    no_split_reason: str = ""
    # Whether `--backwards split` would allow them.
    can_be_asked_for: bool = False
    notes: tuple[str, ...] = ()


def decide_backwards(
    options: PlanOptions, job: MeasuredJob | None, file: Schedule | None
) -> Backwards:
    """Split backwards silently ruin a job under DDP, so a plan for a job needs them asked for."""
    if options.backwards == WHOLE:
        return Backwards("splits backwards, and whole ones are pinned")
    if not framework_of(options).splits_backwards:
        return Backwards()
    pinned = file or catalog.SCHEDULE_TYPES.get(options.schedule or "")
    is_asked_for = options.backwards == SPLIT or bool(pinned and pinned.splits_backwards)
    wrappers = job.timeline.wrappers if job else None
    if harm := why_not_split(wrappers or ()):
        if is_asked_for:
            raise SettingError("backwards", f"This job cannot split its backwards: {harm}.")
        note = f"Backwards stay whole. Split ones would do harm: {harm}."
        return Backwards("splits backwards, which this job cannot", notes=(note,))
    if job and not job.has_halves:
        if is_asked_for:
            return Backwards(notes=_unmeasured_notes(CHECKPOINT in (wrappers or ())))
        reason = "splits backwards, which were not measured"
        if pinned:
            return Backwards(reason)
        note = "Backwards stay whole, as the timeline did not measure I and W."
        return Backwards(reason, can_be_asked_for=True, notes=(note,))
    # Only a recording knows what its stages were wrapped in.
    is_shown_safe = wrappers is not None
    if is_asked_for or is_shown_safe or pinned or not (options.is_exported or options.for_):
        return Backwards()
    return Backwards("splits backwards, unasked", can_be_asked_for=True)


def _unmeasured_notes(is_checkpointed: bool) -> tuple[str, ...]:
    note = "The timeline has only whole backwards, so I and W are taken as half each."
    if is_checkpointed:
        return note, f"They will be slower: {SLOW_UNDER_CHECKPOINTING}."
    return (note,)
