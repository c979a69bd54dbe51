"""torch's schedule CSV: row n is rank n, and each cell is an action."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pipetui.base.errors import InputError
from pipetui.base.files import read_text
from pipetui.base.text import MIB, quoted
from pipetui.schedules.actions import FORWARD, WEIGHT, Overlap, Slot, parse_slot
from pipetui.schedules.checker import MAX_FAULTS, check
from pipetui.schedules.printed import printed_rows
from pipetui.schedules.schedule import MAX_ACTIONS, Schedule

MAX_FILE_BYTES = 16 * MIB
MAX_CELLS = 2 * MAX_ACTIONS

_COMMUNICATION = re.compile(
    r"[0-9]+((WAIT_)?(SEND|RECV)_[FB][0-9]+|UNSHARD|RESHARD|(WAIT_)?REDUCE_GRAD)"
)
_LOOKS_LIKE_ACTION = re.compile(r"\(?[0-9]+([FBIW]|BW|(SEND|RECV)_[FB])[0-9]+([^A-Z0-9].*)?")
_RANK_LABEL = re.compile(r"(?:(?:PP)?[_-]?RANK|R|STAGE|GPU|DEVICE|PROCESS)?[_#-]?([0-9]{1,6}):?")
_OLD_WHOLE_BACKWARD = re.compile(r"[0-9]+BW[0-9]+")
# Whatever divides cells becomes a comma. Group 1 is a pair, whose own semicolon divides nothing.
_SEPARATOR = re.compile(
    r"""(\([\w\s]{1,99};[\w\s]{1,99}\))
    | \t{0,8}[,;|]\t{0,8} | \t
    | (?<=[0-9])[ ]{0,8}:(?=[ ]*[0-9(])  # after a rank's label
    | (?:(?<=[0-9])|(?<=_F_B))[ ]+(?=[0-9(])""",
    re.VERBOSE,
)
_OLD_INPUT_BACKWARD = re.compile(r"(?<=[0-9])B(?=[0-9])")


class CellFault(NamedTuple):
    """A fault at a row and cell of the file, both counted from 1."""

    row: int
    cell: int
    message: str

    def __str__(self) -> str:
        return f"row {self.row}, cell {self.cell}: {self.message}"


@dataclass
class ParsedCsv:
    """A valid schedule, or the faults that prevent one. `notes` say what was passed over."""

    schedule: Schedule | None = None
    faults: list[CellFault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Row(NamedTuple):
    line: int
    label: int | None
    slots: list[Slot]
    cells: list[int]


def write_csv(schedule: Schedule) -> str:
    """The order in the compute-only dialect, which torch's loader takes by default."""
    return "".join(",".join(row) + "\n" for row in schedule.strings())


def load_csv(path: Path) -> tuple[Schedule, list[str]]:
    """The file's schedule, and notes on what was passed over in reading it."""
    parsed = read_csv(read_text(path, MAX_FILE_BYTES), str(path))
    if parsed.schedule is None:
        raise InputError("\n".join(f"{path}, {fault}" for fault in parsed.faults))
    return parsed.schedule, [f"{path.name}: {note}" for note in parsed.notes]


def read_csv(text: str, name: str, *, allow_deadlock: bool = False) -> ParsedCsv:
    parsed = ParsedCsv()
    if sum(map(text.count, ",;\t\n")) > MAX_CELLS:
        parsed.faults.append(CellFault(1, 1, f"the limit is {MAX_CELLS:,} cells, blank ones too"))
        return parsed
    if not (printed := printed_rows(text)):
        return _read_lines(_split_lines(text, parsed), name, parsed, allow_deadlock)
    _read_lines(enumerate((row.cells for row in printed), start=1), name, parsed, allow_deadlock)
    for index, (row, cell, message) in enumerate(parsed.faults):
        places = printed[row - 1].places or [(1, 1)]
        parsed.faults[index] = CellFault(*places[cell - 1], message)
    return parsed


def _read_lines(
    lines: Iterable[tuple[int, list[str]]], name: str, parsed: ParsedCsv, allow_deadlock: bool
) -> ParsedCsv:
    rows = _read_rows(lines, parsed)
    if not parsed.faults:
        parsed.faults.extend(_label_faults(rows))
    if parsed.faults:
        return parsed
    schedule = Schedule(name, tuple(tuple(row.slots) for row in rows))
    for message, rank, slot in check(schedule, allow_deadlock=allow_deadlock):
        row = rows[rank] if rows else _Row(1, None, [], [])
        parsed.faults.append(CellFault(row.line, row.cells[slot] if row.cells else 1, message))
    if not parsed.faults:
        parsed.schedule = schedule
    return parsed


def _split_lines(text: str, parsed: ParsedCsv) -> Iterator[tuple[int, list[str]]]:
    text = _SEPARATOR.sub(lambda match: match[1] or ",", text)
    for number, line in enumerate(text.split("\n"), start=1):
        if line.lstrip(' "').startswith(("#", "```")):
            continue
        try:
            yield number, next(csv.reader([line], skipinitialspace=True), [])
        except csv.Error as error:
            parsed.faults.append(CellFault(number, 1, f"this is not CSV ({error})"))
            return


def _read_rows(split: Iterable[tuple[int, list[str]]], parsed: ParsedCsv) -> list[_Row]:
    lines = [
        (line, cells, ["".join(cell.split()).upper() for cell in cells]) for line, cells in split
    ]
    old_dialect = any(
        "BW" in word and _OLD_WHOLE_BACKWARD.fullmatch(word) for *_, row in lines for word in row
    )
    if old_dialect:
        parsed.notes.append("read as torch's old dialect: BW is the backward, B its input half")
    rows: list[_Row] = []
    for line, cells, words in lines:
        if not any(words):
            continue
        if not rows and not any(map(_is_schedule_word, words)):
            parsed.notes.append(f"row {line} has no actions, and was read as a heading")
            continue
        if old_dialect:
            words = [_OLD_INPUT_BACKWARD.sub("I", word).replace("BW", "B") for word in words]
        rows.append(_read_row(line, cells, words, parsed))
        if len(parsed.faults) >= MAX_FAULTS:
            del parsed.faults[MAX_FAULTS:]
            break
    return rows


def _is_schedule_word(word: str) -> bool:
    return bool(_LOOKS_LIKE_ACTION.fullmatch(word) or _COMMUNICATION.fullmatch(word))


def _read_row(line: int, cells: list[str], words: list[str], parsed: ParsedCsv) -> _Row:
    first = next(index for index, word in enumerate(words) if word)
    label = _RANK_LABEL.fullmatch(words[first])
    row = _Row(line, int(label[1]) if label else None, [], [])
    for index, word in enumerate(words):
        if not word or (label and index == first):
            continue
        slot = parse_slot(word)
        if slot is None and _COMMUNICATION.fullmatch(word):
            note = "sends, receives and sharding follow from the compute order, and are redone"
            if note not in parsed.notes:
                parsed.notes.append(note)
        elif slot is None:
            message = (
                f"{quoted(cells[index].strip())} is not an action. "
                "Write stage, kind (F, B, I or W) and microbatch, as in 2F0"
            )
            parsed.faults.append(CellFault(line, index + 1, message))
        elif isinstance(slot, Overlap) and not _is_forward_and_backward(slot):
            message = f"{slot} must pair one forward with one backward"
            parsed.faults.append(CellFault(line, index + 1, message))
        else:
            row.slots.append(slot)
            row.cells.append(index + 1)
    return row


def _is_forward_and_backward(pair: Overlap) -> bool:
    kinds = [action.kind for action in pair]
    return kinds.count(FORWARD) == 1 and WEIGHT not in kinds


def _label_faults(rows: list[_Row]) -> Iterator[CellFault]:
    if all(row.label is None for row in rows):
        return
    base = 1 if rows[0].label == 1 and all(row.label != 0 for row in rows) else 0
    for rank, row in enumerate(rows):
        if row.label != rank + base:
            message = f"this row should be labelled rank {rank + base}: rows go in rank order"
            yield CellFault(row.line, 1, message)
            return
