"""Whether a plan may split backwards into I and W."""

from pipetui.errors import SettingError
from pipetui.schedules import catalog
from pipetui.schedules.cautions import CHECKPOINT, SLOW_UNDER_CHECKPOINTING, why_not_split
from pipetui.schedules.schedule import Schedule
from pipetui.settings.plan_options import SPLIT, WHOLE, PlanOptions
from pipetui.simulator.measured import Measured


def decide_backwards(
    options: PlanOptions, job: Measured | None, file: Schedule | None
) -> tuple[str, list[str]]:
    """Returns any reason against schedules with I and W, and notes for the plan."""
    if options.backwards == WHOLE:
        return "splits backwards, and whole ones are pinned", []
    if job is None:
        return "", []
    pinned = file or catalog.SCHEDULE_TYPES.get(options.schedule or "")
    is_asked_for = options.backwards == SPLIT or bool(pinned and pinned.splits_backwards)
    wrappers = job.timeline.wrappers or frozenset()
    if harm := why_not_split(wrappers):
        if is_asked_for:
            raise SettingError("backwards", f"This job cannot split its backwards: {harm}.")
        note = f"Backwards stay whole. Split ones would do harm: {harm}."
        return "splits backwards, which this job cannot", [note]
    if job.has_halves:
        return "", []
    if not is_asked_for:
        note = "Backwards stay whole, as the timeline did not measure I and W."
        return "splits backwards, which were not measured", [note] * (not pinned)
    notes = ["The timeline has only whole backwards, so I and W are taken as half each."]
    return "", notes + [f"They will be slower: {SLOW_UNDER_CHECKPOINTING}."] * (
        CHECKPOINT in wrappers
    )
