"""Writing a table to a file: Markdown and LaTeX for people, CSV and JSON for programs."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pipetui.base.files import write_text
from pipetui.render.export.formats import TABLES, check_path
from pipetui.render.table import Table, one_line

# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_NOT_TEXT = re.compile(r"\s*([=+\-@＝＋－＠]|[\d.][\d\s.,:/%eE+-]*$|(true|false)$)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$]")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # Straight after a row's end, these would be read as its options.
    | {sign: f"{{{sign}}}" for sign in "[*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"}
    | {"×": r"$\times$", "±": r"$\pm$", "★": r"$\star$", "·": r"$\cdot$", "−": "$-$"}
)


def export_table(table: Table[Any], path: Path) -> None:
    """Write the table in the format that the file's suffix names."""
    writers = {".csv": as_csv, ".md": as_markdown, ".tex": as_latex, ".json": as_json}
    write_text(path, writers[check_path(path, TABLES)](table))


def as_csv(table: Table[Any]) -> str:
    """The records. A key that ends in `_interval` becomes two columns."""
    rows = [dict(_csv_cells(table.record(row))) for row in table.rows]
    output = io.StringIO()
    writer = csv.DictWriter(output, list({key: None for row in rows for key in row}))
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue()


def _csv_cells(record: Mapping[str, Any]) -> Iterable[tuple[str, object]]:
    for key, value in record.items():
        if key.endswith("_interval"):
            stem = key.removesuffix("_interval")
            yield from zip((f"{stem}_low", f"{stem}_high"), value or (None, None), strict=True)
        elif isinstance(value, list | tuple | dict):
            yield key, json.dumps(value)
        elif isinstance(value, str):
            text = one_line(value)
            yield key, f"'{text}" if _NOT_TEXT.match(text) else text
        else:
            yield key, value


def as_json(table: Table[Any]) -> str:
    document = table.document() if table.document else {"rows": [*map(table.record, table.rows)]}
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))


def as_markdown(table: Table[Any]) -> str:
    lines = [
        [markdown_text(column.heading) for column in table.columns],
        ["---:" if column.is_number else "---" for column in table.columns],
        *([markdown_text(column.text(row)) for column in table.columns] for row in table.rows),
    ]
    grid = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    title = [f"**{markdown_text(table.title)}**\n"] if table.title else []
    return "\n".join([*title, grid, *(f"{markdown_text(note)}\n" for note in table.notes if note)])


def as_latex(table: Table[Any]) -> str:
    """A table to `\\input`, which needs no package. The title and the notes are its caption."""

    def escaped(text: str) -> str:
        return one_line(text).translate(_LATEX)

    def line(cells: Iterable[str]) -> str:
        return f"    {' & '.join(map(escaped, cells))} \\\\"

    sides = "".join("r" if column.is_number else "l" for column in table.columns)
    caption = " ".join(filter(None, [table.title and f"{table.title}.", *table.notes]))
    lines = [
        r"\begin{table}",
        r"  \centering",
        *([rf"  \caption{{{escaped(caption)}}}"] if caption else []),
        rf"  \begin{{tabular}}{{{sides}}}",
        r"    \hline",
        line(column.heading for column in table.columns),
        r"    \hline",
        *(line(column.text(row) for column in table.columns) for row in table.rows),
        r"    \hline",
        r"  \end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
