"""How a picture's rows are shared out."""

from typing import NamedTuple

from pipetui.timeline.model import Timeline


class Spacing(NamedTuple):
    """Rows for each rank, and for the one memory strip that stands in when theirs do not fit."""

    block: int
    memory: int = 0
    gap: int = 0
    shared_memory: int = 0
    stack_gap: int = 0

    def height(self, stack: tuple[Timeline, ...]) -> int:
        ranks, titles = sum(t.processes for t in stack), len(stack) if len(stack) > 1 else 0
        lanes = ranks * (self.block + self.memory + self.gap) - self.gap * len(stack)
        return lanes + titles + len(stack) * self.shared_memory + self.stack_gap * (len(stack) - 1)


# From roomiest to tightest.
_SPACINGS = (
    Spacing(7, 3, 1, stack_gap=1),
    Spacing(5, 2, 1, stack_gap=1),
    Spacing(3, 2, 1, stack_gap=1),
    Spacing(3, 2, stack_gap=1),
    Spacing(3, 1, 1, stack_gap=1),
    Spacing(3, 1, stack_gap=1),
    Spacing(2, 1, 1, stack_gap=1),
    Spacing(2, 1, stack_gap=1),
    Spacing(1, 1, stack_gap=1),
    Spacing(1, 1),
    Spacing(1, shared_memory=2, stack_gap=1),
    Spacing(1, shared_memory=1, stack_gap=1),
    Spacing(1, shared_memory=1),
    Spacing(1),
)
_PRINTED = Spacing(1, 1, stack_gap=1)
_MOST_PRINTED_STRIPS = 16
_FEW_RANKS = 4


class Geometry(NamedTuple):
    """The lanes' spacing, and the rows that each other part has. The ticks always have one."""

    spacing: Spacing
    phases: int = 0
    model_map: int = 0
    pointer: int = 0
    map_gap: int = 0

    @property
    def frame(self) -> int:
        """The rows outside the lanes, counting the row of ticks."""
        return 1 + self.phases + self.model_map + self.pointer + self.map_gap


def printed_geometry(stack: tuple[Timeline, ...]) -> Geometry:
    return Geometry(
        _PRINTED if stack[0].processes <= _MOST_PRINTED_STRIPS else Spacing(1), phases=1
    )


def comfortable_height(timeline: Timeline) -> int:
    """The rows in which a few ranks have tall blocks, or many have a row and a strip each."""
    spacing = Spacing(3, 1) if timeline.processes <= _FEW_RANKS else Spacing(1, 1)
    return spacing.height((timeline,)) + Geometry(spacing, phases=1, pointer=1).frame


def fit_geometry(
    stack: tuple[Timeline, ...], height: int, *, map_rows: int, has_pointer: bool
) -> Geometry:
    """Share out the height: to each rank's memory, then the other parts, then taller blocks."""

    def spare_beside(*spacings: Spacing) -> int:
        """The rows that are left by the first of these to fit."""
        needs = (1 + each.height(stack) for each in spacings)
        return next((height - rows for rows in needs if rows <= height), 0)

    spare = spare_beside(Spacing(1, 1), Spacing(1, shared_memory=1))
    phases = 1 if len(stack) == 1 and spare else 0
    pointer = 1 if has_pointer and spare > phases else 0
    # The model's map never squeezes blocks into one row.
    spare = spare_beside(Spacing(2, 1), Spacing(1, 1)) - phases - pointer
    model_map = map_rows if map_rows <= spare else 0
    map_gap = 1 if model_map and spare_beside(Spacing(3, 1)) > phases + pointer + model_map else 0
    room = height - 1 - phases - pointer - model_map - map_gap
    spacing = next((each for each in _SPACINGS if each.height(stack) <= room), _SPACINGS[-1])
    return Geometry(spacing, phases, model_map, pointer, map_gap)
