"""Saving a plan as a profile, with its schedule in a CSV beside it."""

import os
import re
import zlib
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from pipetui.base.errors import InputError
from pipetui.base.files import require_folder, write_text
from pipetui.base.text import printable
from pipetui.planner.export import settings_for
from pipetui.planner.plan import Plan
from pipetui.schedules.csv_format import write_csv
from pipetui.settings.model import BATCH_KEYS, FIELDS, SHAPE, TYPED, Settings
from pipetui.settings.plan_options import PLAN_FIELDS, WHOLE, PlanOptions
from pipetui.settings.profiles import Profile, load_profile
from pipetui.settings.saving import save_profile
from pipetui.settings.toml_files import toml_text
from pipetui.settings.uneven import UNEVEN_KEYS
from pipetui.settings.values import is_schedule_file
from pipetui.sources.choose import choose_source

# torch's CSV has no room for a comment, so the profile says which file pipetui wrote.
_STAMP = "# A later plan may replace the schedule's file while that has the checksum "
_STAMP_LINE = re.compile(rf"^{re.escape(_STAMP)}([0-9a-f]{{8}})\.$", re.MULTILINE)
# What a saved plan says of where its costs come from. An earlier value would contradict it.
_SOURCE_SETTINGS = ("costs_from", "model", "gpu", "split", "layout")
_SOURCE_OPTIONS = (
    *("costs_from", "layer_costs", "layer_memory", "stage_layers", "split", "layout"),
    *("gpus", "global_batch_size"),
)


def profile_to_update(path: Path, planned: Settings) -> Profile | None:
    """What the file holds, or None for a new one. Raises InputError if the plan cannot go there."""
    if is_schedule_file(path.name) or not path.name:
        raise InputError(f"A plan is saved as a profile: end {path} with .toml.")
    if printable(path.name) != path.name:
        raise InputError(
            f"Cannot save as {path}: the profile names its schedule file, so the name "
            "must be UTF-8 text with no control codes."
        )
    require_folder(path)
    if not os.path.isfile(path):
        return None
    try:
        existing = load_profile(path)
    except InputError as error:
        raise InputError(
            f"Cannot save to {path}: it is not a profile, and saving would lose it. {error}"
        ) from None
    if existing.settings.has_model_or_gpu and not planned.has_model_or_gpu:
        raise InputError(
            f"Cannot save to {path}: this plan has other costs than that profile's model and GPU, "
            "and saving would lose those. Choose another name."
        )
    return existing


def usual_order_path(profile_path: Path) -> Path:
    return profile_path.with_name(f"{profile_path.stem}.order.csv")


def order_path(plan: Plan, profile_path: Path) -> Path:
    """Where the plan's schedule goes. The user chose no name, so no file of theirs is lost."""
    replaceable = {_checksum(write_csv(plan.schedule).encode())}
    if os.path.isfile(profile_path):
        replaceable.update(_STAMP_LINE.findall(toml_text(profile_path)))
    path, numbers = usual_order_path(profile_path), count(2)
    while os.path.lexists(path) and _checksum_of_file(path) not in replaceable:
        path = profile_path.with_name(f"{profile_path.stem}.order-{next(numbers)}.csv")
    return path


def save_plan(plan: Plan, source: Profile, path: Path) -> Path:
    """Updates the profile at `path`, or else writes one on top of `source`. Returns the CSV."""
    existing, csv = profile_to_update(path, plan.request.settings), order_path(plan, path)
    profile = replace(source, settings=_saved_settings(plan, csv), plan=_saved_options(plan))
    if existing and not (source.path and source.path.resolve() == path.resolve()):
        profile = _merged(profile, existing)
    order, had_csv = write_csv(plan.schedule), os.path.exists(csv)
    write_text(csv, order, updates=True)
    try:
        save_profile(profile, path)
    except InputError:
        if not had_csv:
            csv.unlink(missing_ok=True)
        raise
    if os.path.isfile(path):
        _stamp(path, _checksum(order.encode()))
    return csv


def replaced_keys(before: Profile, after: Profile) -> list[str]:
    """The keys that the user had set, and to which a save has given another value."""
    tables = (FIELDS, before.settings, after.settings), (PLAN_FIELDS, before.plan, after.plan)
    keys = (
        field.key
        for fields, old, new in tables
        for name, field in fields.items()
        if getattr(old, name) not in (field.default, getattr(new, name))
    )
    return list(dict.fromkeys(keys))


def _stamp(path: Path, checksum: str) -> None:
    line = f"{_STAMP}{checksum}."
    text, had_one = _STAMP_LINE.subn(line, toml_text(path))
    write_text(path, text if had_one else f"{text.rstrip()}\n\n{line}\n", updates=True)


def _checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


def _checksum_of_file(path: Path) -> str | None:
    """None for a link, which pipetui never makes, and for what cannot be read."""
    try:
        return _checksum(path.read_bytes()) if path.is_file() and not path.is_symlink() else None
    except OSError:
        return None


def _saved_settings(plan: Plan, csv: Path) -> Settings:
    source = plan.request.source
    settings = replace(
        settings_for(plan),
        schedule=str(csv.absolute()),
        group_size=None,
        costs_from=TYPED if source.is_saved_by_stage else source.name,
    )
    given = plan.reordering and plan.reordering.given
    # Saving the order of one step would lose the other steps.
    if given and given.uneven and len(given.uneven.steps) > 1:
        settings = replace(settings, **{name: getattr(given, name) for name in UNEVEN_KEYS})
    # A schedule file may go past a field's limit. The field is then left for the file to give.
    for name in SHAPE:
        try:
            FIELDS[name].parse(getattr(settings, name))
        except InputError:
            settings = settings.updated({name: None})
    return settings


def _saved_options(plan: Plan) -> PlanOptions:
    """[costs] now lists each stage's, which takes the place of layer costs and of a timeline."""
    request, options = plan.request, plan.request.options
    is_by_stage = request.source.is_saved_by_stage
    held = tuple(map(float, plan.costs.activations))
    # A job's own peak says nothing of the next job that this profile is used with.
    keeps_memory = not request.is_limited_by_job and not (is_by_stage and request.counts_bytes)
    split = options.split if settings_for(plan).split else plan.split
    return replace(
        options,
        costs_from=None if is_by_stage else request.source.name,
        layer_costs=None,
        stage_layers=None,
        backwards=WHOLE if request.job and request.backwards.no_split_reason else options.backwards,
        layer_memory=held if len(set(held)) > 1 and is_by_stage else None,
        memory=options.memory if keeps_memory else None,
        split=None if options.layout else split,
    )


def _merged(planned: Profile, existing: Profile) -> Profile:
    """The existing profile, with what the plan depends on and what the user gave for it."""
    settings, options = planned.settings, planned.plan
    needed = {*choose_source(settings).reads, *_SOURCE_SETTINGS}
    if settings.split:
        needed.add("layers")  # a split counts the model's units
    if settings.microbatch_size or settings.batch_size:
        needed.update(BATCH_KEYS)  # only one of the two may be given
    new_settings: dict[str, Any] = {
        name: getattr(settings, name)
        for name, field in FIELDS.items()
        if name in needed or getattr(settings, name) != field.default
    }
    new_options: dict[str, Any] = {
        name: getattr(options, name)
        for name, field in PLAN_FIELDS.items()
        if name in _SOURCE_OPTIONS or getattr(options, name) != field.default
    }
    return replace(
        existing,
        settings=replace(existing.settings, **new_settings),
        plan=replace(existing.plan, **new_options),
    )
