"""The one table type, for the screen and for files. Users' text stays text."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import rich.table
from rich.console import Console, JustifyMethod
from rich.text import Text

from pipetui.base.text import printable
from pipetui.render.palette import Palette

UNKNOWN = "–"
UNLIMITED_WIDTH = 10_000

Row = TypeVar("Row")


class Column(NamedTuple, Generic[Row]):
    """One column of a table.

    A column with a `name` can be sorted by, on its `value`. Where there is no room, the column with
    the highest `drop_order` goes first, and one with 0 never does.
    """

    heading: str
    text: Callable[[Row], str]
    is_number: bool = False
    name: str = ""
    value: Callable[[Row], object] = lambda row: None
    drop_order: int = 0
    colour: Callable[[Row, Palette], str] = lambda row, palette: ""

    @property
    def justify(self) -> JustifyMethod:
        return "right" if self.is_number else "left"


def figure(
    heading: str,
    value: Callable[[Row], Any],
    show: Callable[[Any], str],
    name: str = "",
    drop_order: int = 0,
) -> Column[Row]:
    """A column of numbers, any of which may be missing."""

    def text(row: Row) -> str:
        return UNKNOWN if (found := value(row)) is None else show(found)

    return Column(heading, text, True, name, value, drop_order)


@dataclass(frozen=True)
class Table(Generic[Row]):
    """Rows and columns, for people and for programs.

    People get the columns, with the `title` and `notes` in a file. Programs get more: a CSV has
    each row's `record`, and JSON is the entire `document`, or else the records.
    """

    columns: Sequence[Column[Row]]
    rows: Sequence[Row]
    record: Callable[[Row], Mapping[str, object]] = vars
    document: Callable[[], Mapping[str, Any]] | None = None
    title: str = ""
    notes: Sequence[str] = ()

    def cells(self, row: Row, palette: Palette) -> list[Text]:
        return [
            Text(one_line(column.text(row)), column.colour(row, palette), justify=column.justify)
            for column in self.columns
        ]

    def width_of(self, column: Column[Row]) -> int:
        return 2 + max(map(len, [column.heading, *map(column.text, self.rows)]))

    def fitted(self, width: int, needed: Collection[str] = ()) -> "Table[Row]":
        """The table with only the columns that fit, two spaces apart. `needed` ones stay."""
        widths = {column: self.width_of(column) for column in self.columns}
        spares = [
            column for column in self.columns if column.drop_order and column.name not in needed
        ]
        spares.sort(key=lambda column: column.drop_order)
        while spares and sum(widths.values()) - 2 > width:
            del widths[spares.pop()]
        return replace(self, columns=list(widths))

    def sorted_by(self, name: str, *, descending: bool = False) -> "Table[Row]":
        """The table sorted by a named column, with blanks last."""
        if not (column := next((each for each in self.columns if each.name == name), None)):
            return self
        value: Callable[[Row], Any] = column.value
        known = [row for row in self.rows if value(row) is not None]
        blank = [row for row in self.rows if value(row) is None]
        return replace(self, rows=[*sorted(known, key=value, reverse=descending), *blank])

    def rich(self, palette: Palette) -> rich.table.Table:
        table = rich.table.Table(box=None, pad_edge=False, header_style=palette.muted)
        for column in self.columns:
            table.add_column(column.heading, justify=column.justify, no_wrap=True)
        for row in self.rows:
            table.add_row(*self.cells(row, palette))
        return table

    def print(self, console: Console, palette: Palette) -> None:
        """Print the table with no line cut, however narrow the console."""
        table, options = self.rich(palette), console.options.update(width=UNLIMITED_WIDTH)
        table.width = console.measure(table, options=options).maximum
        console.print(table, crop=False, width=None)


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ")
