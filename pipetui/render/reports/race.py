"""A race's verdict as a picture: each speedup and its interval, around a tie."""

import math
from functools import lru_cache

from rich.text import Text

from pipetui.base.text import printable
from pipetui.render.cells import Cells
from pipetui.render.palette import Palette, style
from pipetui.render.reports.sweep import verdict_colour
from pipetui.sweeps import verdicts
from pipetui.sweeps.results import Row, SweepState

_LEAST_BAR, _WIDEST_BAR = 9, 41
_LEAST_REACH = 0.02


def race_title(race: SweepState) -> str:
    pairs = max((row.speedup.pairs for row in race.rows if row.speedup), default=0)
    return f"Which was faster? · raced in {pairs} pairs · {race.rows[0].source}"


def race_lines(race: SweepState, width: int, palette: Palette) -> list[Text]:
    """The answer, a row for each racer with the fastest first, and then any surprise."""
    rows = _fastest_first(race)
    names = [Text(printable(row.label)) for row in rows]
    results = [_result(row) for row in rows]
    room = width - max(map(len, results)) - 2
    name_size = max(1, min(max(name.cell_len for name in names), room - _LEAST_BAR))
    bar = max(1, min(_WIDEST_BAR, room - name_size))
    # A tie is in the middle. The scale is logarithmic, so half as fast mirrors twice as fast.
    reach = max([_LEAST_REACH, *(abs(math.log(end)) for row in rows for end in row.interval or ())])
    lines = [Text(printable(verdicts.race_answer(race)), "bold")]
    for row, name, result in zip(rows, names, results, strict=True):
        colour = palette.schedule_colour(row.settings.schedule)
        name.truncate(name_size, overflow="ellipsis", pad=True)
        marks = ((text, look or "") for text, look, _ in _bar(row, bar, reach, palette).segments())
        verdict = f" {result}", verdict_colour(row, palette)
        lines.append(Text.assemble((f"{name.plain} ", colour), *marks, verdict))
    return lines + [Text(printable(words), palette.muted) for words in _surprises(race)]


def _fastest_first(race: SweepState) -> list[Row]:
    return sorted(race.rows, key=lambda row: -(row.ratio or 0))


# Each takes two simulations, and a panel is drawn again and again.
@lru_cache(maxsize=2)
def _surprises(race: SweepState) -> list[str]:
    whys = (verdicts.why_not_as_predicted(race, row) for row in _fastest_first(race))
    return [why for why in whys if why]


def _result(row: Row) -> str:
    if row.speedup:
        return f"{row.speedup} {row.speedup.verdict}"
    return "failed" if row.failure else "1× baseline" if row.is_baseline else "no verdict"


def _bar(row: Row, width: int, reach: float, palette: Palette) -> Cells:
    def column(ratio: float) -> int:
        return round((width - 1) * (0.5 + math.log(ratio) / (2 * reach)))

    cells, look = Cells(width, style()), style(palette.schedule_colour(row.settings.schedule))
    if row.interval:
        low, high = map(column, row.interval)
        cells.write(low, f"├{'─' * (high - low - 1)}┤" if high > low else "", look)
    cells.write(column(1.0), "┊", style(palette.muted))
    if row.ratio:
        cells.write(column(row.ratio), "●", look)
    return cells
