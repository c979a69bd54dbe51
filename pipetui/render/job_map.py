"""The map of a job: pipeline rank against replica, shaded by what an ordinary rank would gain."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rich.text import Text

from pipetui.base.text import counted
from pipetui.render.palette import Palette, blend, ink_on, style
from pipetui.traces.findings.digest import Ranks

# The gains at which the next shade begins. They are fixed, so that noise never looks serious.
_LEVELS = 0.02, 0.05, 0.1, 0.2
_SIGNS = "·░▒▓█"
# A cell this wide has its gain in figures, and a space after them.
_WIDE_CELL = 5


class Place(NamedTuple):
    """A rank within its pipeline, and that pipeline's index."""

    rank: int
    replica: int


@dataclass(frozen=True, eq=False)
class JobMap:
    """The job's gains, laid out in so many columns and lines.

    Replicas wrap into bands. If the bands do not fit, a cell stands for several ranks, and shows
    the rank with the most to gain.
    """

    gains: Mapping[Ranks, tuple[float, ...]]
    width: int
    height: int

    @cached_property
    def _rows(self) -> list[tuple[float, ...]]:
        return list(self.gains.values())

    @cached_property
    def processes(self) -> int:
        return max(map(len, self.gains))

    @cached_property
    def _ranks_per_cell(self) -> int:
        return _ceil_div(self.processes, max(1, self.height - 1))

    @property
    def _lines_per_band(self) -> int:
        """With the line of the replicas' numbers."""
        return 1 + _ceil_div(self.processes, self._ranks_per_cell)

    @property
    def _gutter(self) -> int:
        return max(len("replica"), len(f"rank {self.processes - 1}")) + 1

    @property
    def _grid_width(self) -> int:
        return max(1, self.width - self._gutter)

    @cached_property
    def _replicas_per_cell(self) -> int:
        bands = max(1, self.height // self._lines_per_band)
        return _ceil_div(len(self._rows), self._grid_width * bands)

    @property
    def _columns(self) -> int:
        return _ceil_div(len(self._rows), self._replicas_per_cell)

    @cached_property
    def _columns_per_band(self) -> int:
        return _ceil_div(self._columns, _ceil_div(self._columns, self._grid_width))

    @cached_property
    def _cell_width(self) -> int:
        fitting = self._grid_width // self._columns_per_band
        return _WIDE_CELL if fitting >= _WIDE_CELL else min(2, fitting)

    def gain(self, place: Place) -> float:
        row = self._rows[place.replica]
        return row[place.rank] if place.rank < len(row) else -1.0

    @property
    def worst(self) -> Place:
        places = (
            Place(rank, replica)
            for replica, row in enumerate(self._rows)
            for rank in range(len(row))
        )
        return max(places, key=self.gain)

    def _cell_of(self, place: Place) -> tuple[int, int]:
        return place.rank // self._ranks_per_cell, place.replica // self._replicas_per_cell

    def _place_in(self, row: int, column: int) -> Place | None:
        """The rank that a cell shows. None outside the map."""
        tall, wide = self._ranks_per_cell, self._replicas_per_cell
        places = [
            Place(rank, replica)
            for replica in range(len(self._rows))[max(0, column * wide) : (column + 1) * wide]
            for rank in range(len(self._rows[replica]))[max(0, row * tall) : (row + 1) * tall]
        ]
        return max(places, key=self.gain, default=None)

    def moved(self, place: Place, down: int, right: int) -> Place:
        """The neighbouring cell's rank. Up and down lead on from one band to the next."""
        row, column = self._cell_of(place)
        bands, row = divmod(row + down, self._lines_per_band - 1)
        column += right + bands * self._columns_per_band
        return (self._place_in(row, column) if column >= 0 else None) or place

    def place_at(self, x: int, y: int) -> Place | None:
        band, line = divmod(y, self._lines_per_band)
        column = (x - self._gutter) // self._cell_width
        is_on_ruler = line == 0
        if band < 0 or is_on_ruler or not 0 <= column < self._columns_per_band:
            return None
        return self._place_in(line - 1, band * self._columns_per_band + column)

    def lines(self, palette: Palette, cursor: Place | None = None) -> list[Text]:
        lines, picked = [], self._cell_of(cursor) if cursor else None
        for first in range(0, self._columns, self._columns_per_band):
            columns = range(first, min(self._columns, first + self._columns_per_band))
            lines.append(Text("replica".ljust(self._gutter) + self._ruler(columns), palette.muted))
            for row in range(self._lines_per_band - 1):
                line = Text(f"rank {row * self._ranks_per_cell}".ljust(self._gutter), palette.muted)
                for column in columns:
                    place = self._place_in(row, column)
                    line.append_text(self._cell(place, palette, picked == (row, column)))
                lines.append(line)
        return lines

    def _ruler(self, columns: range) -> str:
        """The replicas' numbers, as many as have room. They count from 1, as --pipeline does."""
        width, longest = self._cell_width, len(str(len(self._rows)))
        step = 1 if width > longest else 8
        numbers = (str(1 + column * self._replicas_per_cell) for column in columns[::step])
        if width == _WIDE_CELL:
            return "".join(f"{number:>{width - 1}} " for number in numbers).rstrip()
        ruler = "".join(number.ljust(step * width) for number in numbers).rstrip()
        return ruler if len(ruler) <= self._grid_width else ruler.rpartition(" ")[0].rstrip()

    def _cell(self, place: Place | None, palette: Palette, is_picked: bool) -> Text:
        width = self._cell_width
        if place is None:
            return Text(" " * width)
        gain = self.gain(place)
        level = bisect_right(_LEVELS, gain)
        colour = _colour(level, palette)
        if width < _WIDE_CELL:
            if is_picked:
                ground = colour if level else palette.text
                return Text("◆".ljust(width), style(ink_on(ground), ground, bold=True))
            return Text(_SIGNS[level] * width if level else _SIGNS[0].ljust(width), style(colour))
        words = f"{gain:.0%}" if level else _SIGNS[0]
        look = style(ink_on(colour), colour, bold=True) if level else style(palette.muted)
        return Text.assemble((words.rjust(width - 1), look), ("◀" if is_picked else " ", "bold"))

    def legend(self, palette: Palette) -> Text:
        legend = Text(style=palette.muted)
        if self._cell_width < _WIDE_CELL:
            for level, least in enumerate((None, *_LEVELS)):
                legend.append(_SIGNS[level], style(_colour(level, palette)))
                legend.append(f" {least:.0%}+  " if least else f" under {_LEVELS[0]:.0%}  ")
        else:
            legend.append(f"{_SIGNS[0]} under {_LEVELS[0]:.0%}  ")
        if (ranks := self._ranks_per_cell * self._replicas_per_cell) > 1:
            legend.append(f"a cell is the worst of {ranks} ranks")
        legend.rstrip()
        return legend

    def sentence(self, place: Place) -> str:
        job_rank = list(self.gains)[place.replica][place.rank]
        gain = self.gain(place)
        verdict = f"costs {gain:.0%} of the step" if gain >= _LEVELS[0] else "is ordinary"
        return f"Job rank {job_rank}, rank {place.rank} of replica {place.replica + 1}, {verdict}."

    @property
    def headline(self) -> str:
        worst = self.worst
        return self.sentence(worst) if self.gain(worst) >= _LEVELS[0] else "No rank stands out."

    @property
    def title(self) -> str:
        shape = f"P = {self.processes} × {counted(len(self.gains), 'replica')}"
        return f"Map · {shape} · predicted gain if a rank were ordinary"


def _ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def _colour(level: int, palette: Palette) -> str:
    if not level:
        return palette.faint
    return blend(palette.warning, palette.bad, (level - 1) / (len(_LEVELS) - 1))
