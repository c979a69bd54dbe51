"""The TOML files that people write: walking one, and saying on which line a mistake is."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pipetui.base.errors import InputError, did_you_mean
from pipetui.base.files import read_text
from pipetui.base.text import MIB, listed, quoted
from pipetui.settings.fields import Field, find_field, normal_key
from pipetui.settings.values import ValueType, to_text

MAX_TOML_BYTES = MIB
MAX_CHARACTERS = 500
# The group is what follows a string that is a key.
_STRING_OR_COMMENT = re.compile(
    r"""(?s:"{3}.*?"{3,5}|'{3}.*?'{3,5})|(?:"(?:\\.|[^"\\\n])*"|'.*?')( *=)?|#.*"""
)
_TYPE_NAMES = {bool: "true or false", dict: "a table"}
Value = TypeVar("Value")


class _File(NamedTuple):
    path: Path
    text: str
    name_of: Callable[[str], str]


class TomlTable:
    """One table of a user's file. Each mistake in it is reported with the file and the line."""

    def __init__(self, file: _File, raw: Mapping[str, Any], *route: str | int) -> None:
        self._file = file
        # The keys that lead here from the top. A number counts the tables of an array from 0.
        self._route = route
        # The names that this table, or one around it, is limited to.
        self._known_names: tuple[str, ...] = ()
        self.folder = file.path.parent
        self.spellings = {file.name_of(key): key for key in raw}
        self.values = {name: raw[key] for name, key in self.spellings.items()}

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def allow_only(self, names: Collection[str]) -> None:
        """Refuse any other key."""
        for name, key in self.spellings.items():
            if name in names:
                continue
            if name in self._known_names:
                raise self.mistake(f"{name} belongs above this table, not in it.", name)
            if names:
                hint = did_you_mean(name, names) or f" The keys are {listed(names, 'and')}."
                raise self.mistake(f"there is no key called {quoted(key)} here.{hint}", name)
        self._known_names += tuple(names)

    def table(
        self, name: str, names: Collection[str] = (), index: int | None = None
    ) -> "TomlTable":
        """An inner table, limited to any `names` given. `index` picks one from an array."""
        route = [*self._route, self.spellings.get(name, name)]
        if index is None:
            inner = TomlTable(self._file, self.get(name, dict, {}), *route)
        else:
            inner = TomlTable(self._file, self.values[name][index], *route, index)
        inner._known_names = self._known_names
        inner.allow_only(names)
        return inner

    def read_fields(
        self,
        fields: Mapping[str, Field],
        read: Callable[[Field, object], Any] = Field.parse,
        *,
        into: dict[str, Any] | None = None,
        refuse_tables: bool = False,
    ) -> dict[str, Any]:
        """Each key's value by its field's name. `into` has the values of earlier tables."""
        found = {} if into is None else into
        for name, raw in self.values.items():
            with self.at(name):
                if refuse_tables and isinstance(raw, dict):
                    raise InputError(f"settings have no tables here: leave out {quoted(name)}.")
                field = find_field(name, fields)
                value = read(field, raw)
                if field.name in found:
                    raise InputError(f"{field.name} is given twice.")
                found[field.name] = value
        return found

    def get(self, name: str, kind: type[Value], default: Value) -> Value:
        if not isinstance(value := self._given(name, default), kind):
            raise self.mistake(f"{name} must be {_TYPE_NAMES[kind]}, not {quoted(value)}.", name)
        return value

    def number(self, name: str, kind: ValueType, default: float | None = None) -> Any:
        given = self._given(name, default)
        with self.at(name, f"{name} "):
            return kind.parse(given)

    def text(self, name: str, default: str | None = None) -> str:
        """A short text, on one line. Only a text that has a default may be empty."""
        text = self._as_text(name, self._given(name, default))
        if len(text) > MAX_CHARACTERS or (default is None and not text):
            problem = f"{name} must have 1 to {MAX_CHARACTERS} characters, not {len(text):,}."
            raise self.mistake(problem, name)
        return text

    def texts(self, name: str) -> list[str]:
        """A list of texts, or a single text as a list."""
        given = self._given(name)
        return [self._as_text(name, x) for x in (given if isinstance(given, list) else [given])]

    def _given(self, name: str, default: object = None) -> Any:
        """The key's value. With no default, the key must be there."""
        if (value := self.values.get(name, default)) is None:
            raise self.mistake(f"{name} is missing.")
        return value

    def _as_text(self, name: str, value: object) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self.mistake(f"{name} must be text in quotes, not {quoted(value)}.", name)
        return " ".join(to_text(value).split())

    @contextmanager
    def at(self, name: str | None = None, opening: str = "", quote: str = "") -> Iterator[None]:
        """Place any InputError from the block at this key, with `opening` before its message."""
        try:
            yield
        except InputError as error:
            raise self.mistake(f"{opening}{error}", name, quote=quote) from None

    def mistake(
        self, problem: object, name: str | None = None, *deeper: str | int, quote: str = ""
    ) -> InputError:
        """An error at a key's line, or at the table's own line if the table lacks the key.

        `deeper` leads on into the key's value, and `quote` is the part of the value at fault.
        """
        path, text, _ = self._file
        keys = (self.spellings[name], *deeper) if name in self.spellings else ()
        if (offset := _offset_of(text, (*self._route, *keys))) is None:
            return InputError(f"{path}: {problem}")
        line = text.count("\n", 0, max(offset, text.find(quote, offset))) + 1
        return InputError(f"{path}, line {line}: {problem}")


def _offset_of(text: str, route: tuple[str | int, ...]) -> int | None:
    """Where the last of these keys that can be found is written. tomli keeps no positions."""
    bare = _STRING_OR_COMMENT.sub(lambda found: found[0] if found[1] else " " * len(found[0]), text)
    offset, name = None, ""
    for key in route:
        if isinstance(key, int):
            matches = list(re.finditer(rf"(?i)\[\[\s*{name}\s*\]\]", bare))[key:]
        else:
            name = re.escape(key)
            pattern = re.compile(rf"""(?i)(?<![\w-]){name}["']?\s*[=\].]""")
            matches = list(pattern.finditer(bare, offset or 0))
        if matches:
            offset = matches[0].start()
    return offset


def toml_text(path: Path) -> str:
    """The file's text, without the no-break spaces that come from a web page and break TOML."""
    text = read_text(path, MAX_TOML_BYTES)
    return re.sub(r"""("[^"\n]*"|'[^'\n]*')|\xa0""", lambda match: match[1] or " ", text)


def read_toml(path: Path, version: int, name_of: Callable[[str], str] = str) -> TomlTable:
    """The top table of a file of this version or an earlier one, without its version.

    `name_of` gives the name that a key stands for.
    """
    import tomli

    text = toml_text(path)
    try:
        document = tomli.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    known = [str(number) for number in range(1, version + 1)]
    for key in [key for key in document if normal_key(key) == "version"]:
        if str(given := document.pop(key)).strip().removesuffix(".0") not in known:
            raise InputError(
                f"{path} has version {quoted(given)}, and this pipetui reads version "
                f"{listed(known, 'and')}. If a newer pipetui wrote it, upgrade."
            )
    return TomlTable(_File(path, text, name_of), document)
