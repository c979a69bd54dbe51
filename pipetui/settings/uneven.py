"""Microbatches that differ: their costs or their lengths, as a list, a file or a seeded draw."""

import math
import random
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist, fmean
from typing import Any, NamedTuple

from pipetui.base.errors import InputError, SettingError
from pipetui.base.files import read_text, user_path
from pipetui.base.text import MIB, counted
from pipetui.settings.fields import Field
from pipetui.settings.values import MAX_LIST, NEXT_STEP, ListOf, MayBeFile, to_items

# The settings that say how microbatches differ. Only one can be given.
UNEVEN_KEYS = COSTS, LENGTHS, SPREAD = "microbatch_costs", "microbatch_lengths", "length_spread"
LENGTH_KEYS = LENGTHS, SPREAD
_MAX_FILE_BYTES = 4 * MIB
_NUMBER_SIGNS = frozenset("0123456789.,+-eExX×*[]| \t")

# For each step, a number for each microbatch.
Steps = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class ByMicrobatch(ListOf, MayBeFile):
    """A number for each microbatch, several such steps, or the name of a file of numbers."""

    metavar: str = "A,B,…|FILE"

    def is_file(self, value: object, folder: Path = Path()) -> bool:
        return isinstance(value, str) and "," not in value and not {*value} <= _NUMBER_SIGNS

    def parse(self, raw: object) -> Any:
        if self.is_file(raw):
            return str(raw).strip()
        if isinstance(raw, str) and NEXT_STEP in raw:
            return tuple(map(self._step, raw.split(NEXT_STEP)))
        if isinstance(raw, list | tuple) and raw and isinstance(raw[0], list | tuple):
            return tuple(map(self._step, raw))
        return self._step(raw)

    def _step(self, raw: object) -> tuple[float, ...]:
        values: list[float] = []
        for item in to_items(raw) or [raw]:
            try:
                values += super().parse([item])
            except InputError as error:
                raise InputError(f"for microbatch {len(values)} {error}") from None
            if len(values) > MAX_LIST:
                raise InputError(f"may list up to {MAX_LIST:,} values.")
        return tuple(values)


class Uneven(NamedTuple):
    """Each microbatch's cost or length, step by step. `setting` is the one that gave them."""

    setting: str
    steps: Steps
    notes: tuple[str, ...] = ()
    # If they are from a file: its name, and each number's line.
    file: str = ""
    lines: tuple[int, ...] = ()

    @property
    def are_lengths(self) -> bool:
        return self.setting != COSTS

    @property
    def mean(self) -> float:
        return fmean(size for step in self.steps for size in step)

    def place_of(self, step: int, microbatch: int) -> str:
        """Where the user gave that number."""
        if self.file:
            return f"{self.file}, line {self.lines[step * len(self.steps[0]) + microbatch]}"
        of_step = f" of step {step + 1}" if self.steps[1:] else ""
        return f"{self.setting} for microbatch {microbatch}{of_step}"


def listed_steps(field: Field, value: Any, microbatches: int) -> Uneven:
    """Raises SettingError unless there is a number for each microbatch."""
    name = field.name
    if isinstance(value, str):
        assert isinstance(field.kind, ByMicrobatch)
        return _file_steps(name, field.kind, value, microbatches)
    steps: Steps = value if isinstance(value[0], tuple) else (value,)
    for number, step in enumerate(steps, start=1):
        if len(step) != microbatches:
            where = f" for step {number}" if steps[1:] else ""
            raise SettingError(
                name,
                f"{name} lists {counted(len(step), 'number')}{where}, but M is {microbatches}: "
                "give one for each microbatch.",
            )
    return Uneven(name, steps)


def _file_steps(name: str, kind: ByMicrobatch, file: str, microbatches: int) -> Uneven:
    try:
        by_line = _numbers_in(user_path(file), kind)
    except InputError as error:
        raise SettingError(name, str(error)) from None
    sizes = list(by_line.values())
    count, spare = divmod(len(sizes), microbatches)
    if not count:
        there = counted(len(sizes), "number")
        raise SettingError(name, f"{file} has {there}, but a step takes M = {microbatches}.")
    steps = tuple(tuple(sizes[n * microbatches : (n + 1) * microbatches]) for n in range(count))
    left = counted(spare, "number does", "numbers do")
    note = f"In {file}, the last {left} not fill a step of {microbatches}."
    return Uneven(name, steps, (note,) if spare else (), file, tuple(by_line))


def _numbers_in(path: Path, kind: ByMicrobatch) -> dict[int, float]:
    """By line. Blank lines and comments are passed over."""
    numbers = {}
    for number, line in enumerate(read_text(path, _MAX_FILE_BYTES).split("\n"), start=1):
        # A spreadsheet may quote a cell, and end its row with a separator.
        if cell := line.partition("#")[0].strip().rstrip(",;").strip().strip('"'):
            try:
                numbers[number] = kind.item.parse(cell)
            except InputError as error:
                raise InputError(f"{path}, line {number}: each line {error}") from None
            if len(numbers) > MAX_LIST:
                raise InputError(f"{path} is past the limit of {MAX_LIST:,} numbers.")
    return numbers


def drawn_lengths(spread: float, microbatches: int, longest: int, seed: int) -> Uneven:
    """Log-normal, and scaled so that the longest is `longest`.

    They are evenly spaced quantiles in a seeded order, so that even a few have the spread that is
    asked for, and a larger spread only stretches the same picture.
    """
    quantiles = [NormalDist().inv_cdf((n + 0.5) / microbatches) for n in range(microbatches)]
    top, draw = quantiles[-1], random.Random(seed)
    # Python promises the same numbers in every version only for random().
    quantiles.sort(key=lambda _: draw.random())
    lengths = (max(1, round(longest * math.exp(spread * (z - top)))) for z in quantiles)
    return Uneven(SPREAD, (tuple(lengths),))
