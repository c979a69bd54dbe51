"""The types of value that a setting can have.

A type reads typed text or a TOML value. Its errors complete a sentence that begins with the
setting's name.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

from pipetui.base.errors import InputError, did_you_mean
from pipetui.base.text import listed, number, quoted
from pipetui.costs.gpus.devices import BUNDLED_GPUS
from pipetui.costs.models.configs import bundled_models, is_model_path
from pipetui.schedules.catalog import BY_FAMILY, find_type

MAX_LIST = 100_000
# Between the steps of a list that has several.
NEXT_STEP = "|"
_SHORT_RUN = 4
# A smaller number is read as 0, so that no product or ratio of costs leaves the range of a float.
_VANISHING = 1e-60
_REPEATED = re.compile(r"([0-9]{1,18})\s*[xX×*]\s*(.+)")


class ValueType(Protocol):
    @property
    def metavar(self) -> str: ...

    def parse(self, raw: object) -> Any: ...


def to_number(raw: object) -> float:
    try:
        if isinstance(raw, bool) or not isinstance(raw, int | float | str):
            raise ValueError(raw)
        value = float(raw)
    except (ValueError, OverflowError):
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"must be a number, not {quoted(raw)}.")
    return value


def to_items(raw: object) -> list[object]:
    """A TOML array, comma-separated text or a lone value, as a list."""
    if isinstance(raw, str):
        text = raw.strip().strip("[]").strip().removesuffix(",")
        return [item.strip() for item in text.split(",")] if text else []
    return list(raw) if isinstance(raw, list | tuple) else [raw]


def to_text(value: object) -> str:
    """A parsed value as it would be typed."""
    if isinstance(value, list | tuple):
        has_steps = any(isinstance(item, list | tuple) for item in value)
        return (NEXT_STEP if has_steps else ",").join(map(to_text, value))
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)


def with_repeats(values: Sequence[object] | None) -> str:
    """A list as it could be typed, with long runs as in 80x1."""
    runs = ((to_text(value), len(list(run))) for value, run in groupby(values or ()))
    return ",".join(f"{n}x{text}" if n > _SHORT_RUN else ",".join([text] * n) for text, n in runs)


@dataclass(frozen=True)
class Number:
    least: float = 0
    most: float = 1e12
    metavar: str = "X"

    def parse(self, raw: object) -> float:
        value = to_number(raw)
        if not self.least <= value <= self.most:
            bounds = f"from {number(self.least)} to {number(self.most)}"
            raise InputError(f"must be {bounds}, not {number(value)}.")
        return 0.0 if 0 < value < _VANISHING else value


@dataclass(frozen=True)
class Integer(Number):
    metavar: str = "N"

    def parse(self, raw: object) -> int:
        if not to_number(raw).is_integer():
            raise InputError(f"must be a whole number, not {quoted(raw)}.")
        return int(super().parse(raw))


@dataclass(frozen=True)
class ListOf:
    """An item such as 80x1 stands for 1, eighty times."""

    item: ValueType
    metavar: str = "A,B,…"

    def parse(self, raw: object) -> Any:
        if not (items := to_items(raw)):
            raise InputError("must list at least one value.")
        values: list[object] = []
        for item in items:
            repeated = _REPEATED.fullmatch(item.strip()) if isinstance(item, str) else None
            count = int(repeated[1]) if repeated else 1
            if not count:
                raise InputError(f"must repeat a value at least once, not as in {quoted(item)}.")
            if len(values) + count > MAX_LIST:
                raise InputError(f"may list up to {MAX_LIST:,} values.")
            values += [self.item.parse(repeated[2] if repeated else item)] * count
        return tuple(values)


@dataclass(frozen=True)
class OneOrList(ListOf):
    metavar: str = "X[,…]"

    def parse(self, raw: object) -> Any:
        values = super().parse(raw)
        return values if len(values) > 1 or isinstance(raw, list | tuple) else values[0]


@dataclass(frozen=True)
class Choice:
    choices: tuple[str, ...]

    @property
    def metavar(self) -> str:
        return "|".join(self.choices)

    def parse(self, raw: object) -> Any:
        word = str(raw).strip().lower()
        if word not in self.choices:
            hint = did_you_mean(word, self.choices)
            raise InputError(f"must be {listed(self.choices)}, not {quoted(raw)}.{hint}")
        return word


@dataclass(frozen=True)
class Switch(Choice):
    choices: tuple[str, ...] = ("on", "off")

    def parse(self, raw: object) -> bool:
        word = {"true": "on", "false": "off"}.get(str(raw).strip().lower(), raw)
        return bool(super().parse(word) == "on")


class MayBeFile(ABC):
    """A type whose value may be a file's name, which a profile gives from its own folder."""

    @abstractmethod
    def is_file(self, value: str, folder: Path = Path()) -> bool:
        """Whether the value, as written in that folder, is a path."""


class NameOrFile(MayBeFile):
    """One of the `names` that pipetui knows, or something of the user's own."""

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    def parse(self, raw: object) -> str:
        if not isinstance(raw, str):
            raise InputError(f"must be a name or a file, not {quoted(raw)}.")
        return next(
            (name for name in self.names if name.lower() == raw.strip().lower()), raw.strip()
        )


def is_schedule_file(schedule: str) -> bool:
    return "/" in schedule or bool(re.search(r"\.(csv|tsv|txt)$", schedule, re.IGNORECASE))


@dataclass(frozen=True)
class ScheduleName(NameOrFile):
    metavar: str = "NAME|FILE.csv"

    @property
    def names(self) -> list[str]:
        return list(BY_FAMILY)

    def is_file(self, value: str, folder: Path = Path()) -> bool:
        return is_schedule_file(value)

    def parse(self, raw: object) -> str:
        if not isinstance(raw, str):
            raise InputError(f"must be a name or a .csv file, not {quoted(raw)}.")
        if is_schedule_file(name := raw.strip()):
            return name
        try:
            return find_type(name).name
        except InputError as error:
            raise InputError(f"is not known. {error}") from None


@dataclass(frozen=True)
class ModelName(NameOrFile):
    metavar: str = "NAME|PATH|HUB-ID"

    @property
    def names(self) -> list[str]:
        return bundled_models()

    def is_file(self, value: str, folder: Path = Path()) -> bool:
        return is_model_path(value, folder)


@dataclass(frozen=True)
class GpuName(NameOrFile):
    metavar: str = "NAME|FILE.toml"

    @property
    def names(self) -> list[str]:
        return list(BUNDLED_GPUS)

    def is_file(self, value: str, folder: Path = Path()) -> bool:
        return "/" in value or value.lower().endswith(".toml")

    def parse(self, raw: object) -> str:
        if (name := super().parse(raw)) not in BUNDLED_GPUS and not self.is_file(name):
            raise InputError(
                f"must be {listed([*BUNDLED_GPUS, 'a .toml file'])}, not {quoted(raw)}."
            )
        return name


EFFICIENCY, SPEED = Number(0.01, 1), Number(0.01, 1e6, "GB/S")


@dataclass(frozen=True)
class Swept:
    """The text of one value or of several, as in a sweep's form. Its owner reads the values."""

    item: object
    metavar: str = "A,B,…"

    def parse(self, raw: object) -> object:
        return raw
