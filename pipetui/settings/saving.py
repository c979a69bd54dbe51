"""Writing a profile: only the keys that changed, so that the user's comments stay."""

import os
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from pipetui.base.errors import InputError
from pipetui.base.files import write_text
from pipetui.costs.models.configs import load_config
from pipetui.settings.fields import fields_of, normal_key
from pipetui.settings.model import BATCH_KEYS, FIELDS, SIZE_KEYS
from pipetui.settings.profiles import PROFILE_VERSION, Profile, load_profile
from pipetui.settings.toml_files import toml_text
from pipetui.settings.values import MayBeFile, ModelName, ValueType

_ALWAYS_WRITTEN = ("schedule", "processes", "microbatches")
_Spell = Callable[[str], str]


def save_profile(
    profile: Profile, path: Path, opened: Profile | None = None, *, spell: _Spell = str
) -> Profile:
    """Write to `path`, on top of the text of the file that the profile came from.

    Given the profile as it was `opened`, only the changes since then are written, so edits made
    to the file meanwhile stay. `spell` rewrites file names. Returns what the file now holds.
    """
    if profile.path and profile.path.is_file():
        try:
            on_disk = load_profile(profile.path)
        except InputError as error:
            if path.resolve() == profile.path.resolve():
                raise InputError(
                    f"Not saved, as that would lose edits to the file. {error}"
                ) from None
            return save_profile(replace(profile, path=None), path, spell=spell)
        before = _entries(opened or on_disk)
        document = tomlkit.parse(toml_text(profile.path))
    else:
        before = {
            key: value
            for key, value in _entries(Profile()).items()
            if key[1] not in _ALWAYS_WRITTEN
        }
        document = tomlkit.document()
    if "version" not in map(normal_key, document):
        document["version"] = PROFILE_VERSION

    after = _entries(profile)
    has_new_model = after["model", "model"] != before["model", "model"]
    for table_name, key in {**after, **before}:
        value, kind = after.get((table_name, key)), FIELDS[key].kind if key in FIELDS else None
        # A size that is left out would now mean the new model's.
        is_new = value != before.get((table_name, key)) or (has_new_model and key in SIZE_KEYS)
        if not (is_new or _names_file(value, kind)):
            continue
        table_name = _spelling(document, table_name)
        if value is not None:
            table = document.setdefault(table_name, tomlkit.table())
            for size in BATCH_KEYS if key in BATCH_KEYS else ():
                if size != key:
                    table.pop(_spelling(table, size), None)
            table[_spelling(table, key)] = _to_toml(value, kind, path.parent, spell)
        elif table := document.get(table_name):
            table.pop(_spelling(table, key), None)
    write_text(path, tomlkit.dumps(document), updates=_is_profile(path))
    return load_profile(path) if opened and path.is_file() else replace(profile, path=path)


def _is_profile(path: Path) -> bool:
    try:
        return os.path.isfile(path) and bool(load_profile(path))
    except InputError:
        return False


def _entries(profile: Profile) -> dict[tuple[str, str], Any]:
    entries = {(f.section, f.key): getattr(profile.settings, name) for name, f in FIELDS.items()}
    if model := profile.settings.model:
        with suppress(InputError):  # a config that has gone must not cost the other settings
            own = load_config(model).size._asdict().items()
            entries |= {("model", n): None for n, size in own if entries["model", n] == size}
    entries.update({("sweep", name): values for name, values in profile.axes.items()})
    for options in (profile.sweep, profile.plan):
        for name, field in fields_of(type(options)).items():
            entries[field.section, field.key] = getattr(options, name)
    return entries


def _spelling(table: MutableMapping[str, Any], key: str) -> str:
    """The key as the user wrote it."""
    return next((written for written in table if normal_key(written) == key), key)


def _names_file(value: object, kind: ValueType | None) -> bool:
    if isinstance(value, tuple):
        return any(_names_file(item, kind) for item in value)
    return isinstance(value, str) and isinstance(kind, MayBeFile) and kind.is_file(value)


def _to_toml(value: Any, kind: ValueType | None, folder: Path, spell: _Spell) -> Any:
    if isinstance(value, tuple):
        return [_to_toml(item, kind, folder, spell) for item in value]
    if _names_file(value, kind):
        file = Path(os.path.abspath(os.path.expanduser(value)))
        home = os.path.abspath(folder)
        name = str(file.relative_to(home)) if file.is_relative_to(home) else str(file)
        # A model's folder is marked as a path, or it would be taken for a hub id once it has gone.
        is_folder = isinstance(kind, ModelName) and not name.endswith(".json")
        is_plain = os.path.isabs(name) or (_names_file(name, kind) and not is_folder)
        return spell(name if is_plain else f"./{name}")
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    if value is None:
        return ""
    return value if isinstance(value, int | float) else str(value)
