"""The schedule that settings name, and the settings that a schedule fixes."""

from dataclasses import replace
from typing import Any

from pipetui.base.errors import SettingError
from pipetui.base.files import user_path
from pipetui.base.text import counted, listed, number, round_off
from pipetui.schedules import catalog
from pipetui.schedules.csv_format import load_csv
from pipetui.schedules.groups import round_size
from pipetui.schedules.schedule import Schedule
from pipetui.settings.layout import virtual_stages_of
from pipetui.settings.model import Settings
from pipetui.settings.values import is_schedule_file
from pipetui.sources.cost_settings import pair_share, pair_time_apart, typed_costs

FILE_HAS_NO_GROUPS = "group_size is not used, as the file gives the order."


def schedule_of(settings: Settings) -> tuple[Schedule, list[str]]:
    """The schedule that the settings name, and notes on reading it from a file."""
    if is_schedule_file(settings.schedule):
        schedule, notes = load_csv(user_path(settings.schedule))
        if settings.group_size:
            notes.append(FILE_HAS_NO_GROUPS)
        return schedule, notes
    settings = with_implied_schedule(settings)
    shape = settings.processes, settings.microbatches, settings.virtual_stages
    return catalog.build(settings.schedule, *shape, settings.group_size), []


def with_implied_schedule(settings: Settings) -> Settings:
    """As in Megatron, a layout gives v and so interleaves 1F1B, and hiding traffic pairs it."""
    if not settings.has_model_or_gpu:
        return settings
    name, virtual_stages = settings.schedule, settings.virtual_stages
    if settings.layout and not settings.split:
        own = virtual_stages_of(settings.layout, settings.processes)
        if virtual_stages not in (None, own):
            message = (
                f"layout has {counted(own, 'stage')} for each rank, but v is {virtual_stages}."
            )
            raise SettingError("layout", message)
        if name == "1f1b" and own > 1:
            name = "interleaved"
        built_in = catalog.SCHEDULE_TYPES.get(name)
        if built_in and built_in.any_virtual_stages:
            virtual_stages = own
    if name == "interleaved" and settings.overlap_expert_parallel and settings.processes > 1:
        name = "interleaved-overlap"
    return replace(settings, schedule=name, virtual_stages=virtual_stages)


def shaped_like(settings: Settings, schedule: Schedule) -> Settings:
    """With P, M, v and the group size taken from the schedule."""
    shape, built_in = catalog.shape_of_schedule(schedule), catalog.SCHEDULE_TYPES.get(schedule.name)
    if built_in and built_in.has_groups and not shape.group_size:  # torch's own may have been given
        is_given = settings.group_size == round_size(shape.processes, shape.microbatches)
        shape = shape._replace(group_size=settings.group_size if is_given else None)
    return replace(settings, **shape._asdict())


def fixed_by_schedule(settings: Settings) -> dict[str, str]:
    """The settings in which a built-in schedule has no choice, and what a form shows for them."""
    built_in, fixed = catalog.SCHEDULE_TYPES.get(settings.schedule), {}
    if built_in and not built_in.any_virtual_stages:
        fixed["virtual_stages"] = f"{built_in.virtual_stages}, fixed"
    if not (built_in and built_in.has_groups):
        fixed["group_size"] = "not used"
    return fixed


def without_fixed(settings: Settings) -> Settings:
    """With a blank for each setting in which the schedule has no choice."""
    blanks: dict[str, Any] = dict.fromkeys(fixed_by_schedule(settings))
    return replace(settings, **blanks)


def can_hide_experts(schedule: Schedule) -> bool:
    """Whether a microbatch's traffic to the experts can run beside another one's compute."""
    return schedule.has_pairs or (schedule.processes == 1 and schedule.microbatches > 1)


def pair_notes(settings: Settings, schedule: Schedule | None, *, in_turn: bool) -> list[str]:
    """Notes on an overlap that does not do what it seems to. torch runs pairs in turn."""
    paired = listed((each.title for each in catalog.BY_FAMILY.values() if each.has_pairs), "and")
    if (
        settings.has_model_or_gpu
        and settings.overlap_expert_parallel
        and schedule
        and not can_hide_experts(schedule)
    ):
        return [f"overlap_expert_parallel hides nothing here. A pipeline needs pairs: {paired}."]
    if settings.overlapped is None:
        return []
    if in_turn:
        return ["Real runs take a pair's actions in turn, whatever overlapped says."]
    if schedule and not schedule.has_pairs:
        return [f"overlapped changes only schedules with pairs: {paired}."]
    apart = typed_costs(settings).mean_rank_times(settings.processes)
    share = round_off(pair_share(settings))
    if share > 1 or share < round_off(max(apart) / (sum(apart) or 1)):
        words = (
            "slower than its two actions apart" if share > 1 else "quicker than one action alone"
        )
        return [f"overlapped makes a pair {words}. F + B is {number(pair_time_apart(settings))}."]
    return []
