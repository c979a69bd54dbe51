"""Reading TOML profiles, and finding the ones that ship with pipetui."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from pipetui.base.errors import InputError, did_you_mean
from pipetui.base.files import user_path
from pipetui.base.text import listed, quoted
from pipetui.settings.fields import Field, fields_of, find_field, normal_key
from pipetui.settings.model import BATCH_KEYS, FIELDS, SECTIONS, Settings
from pipetui.settings.plan_options import PlanOptions
from pipetui.settings.sweep_options import SweepOptions
from pipetui.settings.toml_files import TomlTable, read_toml, toml_text
from pipetui.settings.values import MayBeFile, to_items

PROFILE_VERSION = 1
TABLES = (*SECTIONS, "sweep", "plan")

Axes = Mapping[str, tuple[Any, ...]]
Options = TypeVar("Options", SweepOptions, PlanOptions)


@dataclass(frozen=True)
class Profile:
    """The settings, sweep and plan options that a profile's file gives.

    `axes` are the settings that [sweep] lists values for, and `keys` names the settings that the
    file gives. Equal profiles may differ in `keys` and `path`.
    """

    settings: Settings = field(default_factory=Settings)
    axes: Axes = field(default_factory=dict)
    sweep: SweepOptions = field(default_factory=SweepOptions)
    plan: PlanOptions = field(default_factory=PlanOptions)
    path: Path | None = field(default=None, compare=False)
    keys: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def is_bundled(self) -> bool:
        return self.path is not None and self.path.resolve().parent == bundled_folder()


def bundled_folder() -> Path:
    """The bundled profiles' folder: inside an installed package, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "profiles" if (package / "profiles").is_dir() else package.parent / "profiles"


def bundled_profiles() -> dict[str, Path]:
    return {path.stem: path for path in sorted(bundled_folder().glob("*.toml"))}


def opening_comment(path: Path) -> list[str]:
    """The paragraphs of the comment that a profile begins with."""
    try:
        lines = toml_text(path).lstrip().splitlines()
    except InputError:
        return []
    comment = (line.lstrip("#").strip() for line in takewhile(lambda x: x[:1] == "#", lines))
    return [" ".join(paragraph) for has_words, paragraph in groupby(comment, bool) if has_words]


def summary_of(path: Path) -> str:
    return next(iter(opening_comment(path)), "")


def find_profile(name: str) -> Path:
    """A file, or else the bundled profile of that name."""
    if name.lower().endswith(".csv"):
        raise InputError(f"{name} is a schedule, not a profile: give it as --schedule {name}.")
    bundled = bundled_profiles()
    try:
        path = user_path(name)
        for candidate in (path, Path(f"{path}.toml")):
            if candidate.exists() and not candidate.is_dir():
                return candidate
    except (OSError, RuntimeError, ValueError):
        pass  # not a possible file name, so the message below is the right one
    if found := bundled.get(name.lower().removesuffix(".toml")):
        return found
    hint = did_you_mean(name, bundled) or f" The bundled ones are {listed(bundled, 'and')}."
    raise InputError(f"There is no profile called {quoted(name, 200)}.{hint}")


def load_profile(path: Path) -> Profile:
    top = read_toml(path, PROFILE_VERSION)
    if isinstance(top.values.get("step"), list):
        raise InputError(
            f"{path} is a lesson, not a profile: open it with pipetui learn, or on the Learn tab."
        )
    given: dict[str, Any] = {}
    sweep: dict[str, Any] = {}
    plan: dict[str, Any] = {}
    for key, content in top.values.items():
        section = normal_key(key)
        if not (isinstance(content, dict) and section in TABLES):
            with top.at(key):
                _refuse_stray(key, content)
        elif section == "plan":
            _read_section(top.table(key), section, fields_of(PlanOptions), plan)
        elif section == "sweep":
            _read_section(top.table(key), section, FIELDS | fields_of(SweepOptions), sweep)
        else:
            _read_section(top.table(key), section, FIELDS, given)
    try:
        settings = Settings().updated(given)
    except InputError as error:
        model_table = next((key for key in top.values if normal_key(key) == "model"), None)
        raise top.mistake(error, model_table, "model") from None
    options = {name: sweep.pop(name) for name in fields_of(SweepOptions) if name in sweep}
    return Profile(
        settings, sweep, SweepOptions(**options), PlanOptions(**plan), path, frozenset(given)
    )


def _refuse_stray(key: str, content: object) -> NoReturn:
    """Say what is wrong with a key that stands outside a profile's tables."""
    if isinstance(content, dict):
        hint = did_you_mean(key, TABLES) or f" The tables are {listed(TABLES, 'and')}."
        raise InputError(f"there is no table called {quoted(key)}.{hint}")
    raise _misplaced(find_field(key, FIELDS))


def _misplaced(field: Field) -> InputError:
    return InputError(f"{field.name} belongs under [{field.section}].")


def _read_section(
    table: TomlTable, section: str, fields: Mapping[str, Field], found: dict[str, Any]
) -> None:
    """Add a table's values to `found`. Under [sweep], a setting has a list of values."""

    def read(field: Field, raw: object) -> Any:
        if section in SECTIONS and field.section != section:
            raise _misplaced(field)
        is_axis = section == "sweep" and field.section != "sweep"
        reader = read_axis if is_axis else read_value
        value = reader(table.folder, field, raw)
        with_value = found | {field.name: value}
        if all(with_value.get(size) for size in BATCH_KEYS):
            raise InputError("give batch_size or microbatch_size, not both.")
        return value

    table.read_fields(fields, read, into=found)


def updated_options(options: Options, raw: Mapping[str, object]) -> Options:
    """[sweep] or [plan] options with these typed values."""
    fields = fields_of(type(options))
    return replace(options, **{name: fields[name].parse(value) for name, value in raw.items()})


def parse_axis(field: Field, raw: object) -> tuple[Any, ...]:
    """The values to sweep a setting over. Semicolons divide values that are lists themselves.

    The word that the form shows for a blank, such as `auto`, is a value too.
    """
    blank = "" if field.blank.isdecimal() else field.blank.lower()
    items: list[object] = (
        [*raw.split(";")] if isinstance(raw, str) and ";" in raw else to_items(raw)
    )
    given = [None if str(item).strip().lower() == blank else item for item in items if item != ""]
    if not (values := list(map(field.parse, given))):
        raise InputError(f"{field.name} must list at least one value.")
    return tuple(dict.fromkeys(values))


def read_value(folder: Path, field: Field, raw: object) -> Any:
    """A setting's value, as a file in this folder gives it."""
    return located(field, field.parse(raw), folder)


def read_axis(folder: Path, field: Field, raw: object) -> tuple[Any, ...]:
    """A setting's list of values, as a file in this folder gives it."""
    return tuple(located(field, value, folder) for value in parse_axis(field, raw))


def located(field: Field, value: Any, folder: Path) -> Any:
    """The value, with a file's name made absolute. A name is relative to the file that gives it."""
    if isinstance(field.kind, MayBeFile) and value and field.kind.is_file(value, folder):
        return str((folder / os.path.expanduser(value)).absolute())
    return value
