"""The model from end to end, stage by stage, with the microbatches that are in each."""

from collections.abc import Sequence
from typing import NamedTuple

from pipetui.render.cells import Cells
from pipetui.render.palette import Palette, blend, block_colour, ink_on, style
from pipetui.schedules.actions import BACKWARD, FORWARD
from pipetui.timeline.model import Timeline
from pipetui.timeline.positions import MicrobatchPosition, positions_at

# Finding the microbatches takes a pass over the step, at every frame.
_MOST_ACTIONS = 4096
_LEAST_BOX = 4
WAYS = "↓ down", "↑ up"


class MapRow(NamedTuple):
    """One row of the map, with the words on either side of its cells."""

    cells: Cells
    before: str = ""
    after: str = ""


def map_rows(timeline: Timeline, width: int) -> int:
    """The map's height: a row of stages, and one for each way through them. 0 if it cannot fit."""
    has_room = timeline.size <= _MOST_ACTIONS and timeline.stages * _LEAST_BOX <= width + 1
    if not has_room:
        return 0
    return 3 if timeline.is_two_way else 2


def draw_map(timeline: Timeline, time: float, width: int, palette: Palette) -> list[MapRow]:
    stages, size = Cells(width, style()), (width + 1) // timeline.stages - 1
    box = style(palette.text, blend(palette.background, palette.text, 0.14))
    for stage, name in enumerate(_names(timeline, size)):
        stages.write(stage * (size + 1), name.center(size, " " if palette.has_colour else "_"), box)
    positions = positions_at(timeline, time)
    rows = [MapRow(stages, "model", "each held ×2" if timeline.is_two_way else "")]
    for goes_up in (False, True) if timeline.is_two_way else (False,):
        places = Cells(width, style())
        for stage in range(timeline.stages):
            here = [each for each in positions.by_stage[stage] if each.goes_up == goes_up]
            _draw_positions(places, stage * (size + 1), size, here, palette)
        rows.append(MapRow(places, WAYS[goes_up] if timeline.is_two_way else ""))
    to_come, done = _ranges(positions.to_come), _ranges(positions.done)
    before = rows[1].before or (to_come and f"next {to_come}")
    rows[1] = MapRow(rows[1].cells, before, done and f"done {done}")
    return rows


def _names(timeline: Timeline, size: int) -> list[str]:
    """The fullest naming that fits every stage."""
    layers, numbers = [each.layers for each in timeline.contents], range(timeline.stages)
    namings = (
        layers,
        [each.blocks for each in timeline.contents],
        [f"stage {stage}" for stage in numbers],
    )
    fitting = (names for names in namings if names and max(map(len, names)) <= size)
    return next(fitting, [str(stage) for stage in numbers])


def _draw_positions(
    cells: Cells, left: int, size: int, positions: Sequence[MicrobatchPosition], palette: Palette
) -> None:
    """Draw one stage's microbatches: forwards queue on the left, backwards on the right."""
    active = next((each for each in positions if each.is_computing), None)
    word, look = "", style()
    if active:
        word = f"{active.microbatch}→" if active.is_forward else f"←{active.microbatch}"
        shade = 1 if active.goes_up else 0
        colour = block_colour(FORWARD if active.is_forward else BACKWARD, shade, shades=2)
        look = style(ink_on(colour), colour, bold=True)
    at = left + (size - len(word)) // 2
    cells.write(at, word, look)
    for is_forward in (True, False):
        waiting = [
            p.microbatch for p in positions if p.is_forward == is_forward and p is not active
        ]
        room = at - left if is_forward else left + size - at - len(word)
        names = f"{_ranges(waiting)}›" if is_forward else f"‹{_ranges(waiting)}"
        if waiting and room > 0:
            names = names if len(names) <= room else "+"
            cells.write(
                left if is_forward else left + size - len(names), names, style(palette.muted)
            )


def _ranges(numbers: Sequence[int]) -> str:
    """Numbers as ranges, as in 0–3,6."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return ",".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
