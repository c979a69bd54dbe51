"""Tables as CSV and Markdown, in which users' text stays text."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipetui.errors import InputError
from pipetui.text import listed, printable, quoted

FORMATS = (".csv", ".json", ".md")
# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_NOT_TEXT = re.compile(r"\s*([=+\-@＝＋－＠]|[\d.][\d\s.,:/%eE+-]*$|(true|false)$)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$]")


def export_format(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in FORMATS:
        raise InputError(f"{quoted(path.name, 80)} must end in {listed(FORMATS)}.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    return suffix


def json_text(document: object) -> str:
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def csv_text(records: Sequence[Mapping[str, Any]]) -> str:
    """A key that ends in `_interval` becomes two columns."""
    rows = [dict(_csv_cells(record)) for record in records]
    output = io.StringIO()
    writer = csv.DictWriter(output, list(rows[0]) if rows else [])
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue()


def _csv_cells(record: Mapping[str, Any]) -> Iterable[tuple[str, object]]:
    for key, value in record.items():
        if key.endswith("_interval"):
            stem = key.removesuffix("_interval")
            yield from zip((f"{stem}_low", f"{stem}_high"), value or (None, None), strict=True)
        elif isinstance(value, list | tuple):
            yield key, json.dumps(value)
        elif isinstance(value, str):
            text = _one_line(value)
            yield key, f"'{text}" if _NOT_TEXT.match(text) else text
        else:
            yield key, value


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def markdown_escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _one_line(text))


def markdown_table(headings: Sequence[tuple[str, bool]], rows: Iterable[Sequence[str]]) -> str:
    """Each heading comes with whether its column holds numbers."""
    lines = [
        [markdown_escaped(heading) for heading, _ in headings],
        ["---:" if is_number else "---" for _, is_number in headings],
        *([markdown_escaped(cell) for cell in row] for row in rows),
    ]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
