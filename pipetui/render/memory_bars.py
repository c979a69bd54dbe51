"""Each rank's memory as a stacked bar, against its GPU's capacity."""

from itertools import accumulate, groupby, pairwise

from rich.text import Text

from pipetui.base.text import GIB, byte_size, number
from pipetui.estimates.estimate import MEMORY_NAMES, Estimate, Fit, ShownMemory, fit_of
from pipetui.render.legends import wrapped_legend
from pipetui.render.palette import Palette

_BAR, _FREE, _USABLE, _CAPACITY = "▇", "·", "┊", "│"
# For a terminal without colour: weights, gradients, optimizer state and activations.
_LETTERS = "wgoa"
_MOST_BARS = 8


def memory_bars(
    estimate: Estimate, palette: Palette, width: int, height: int | None = None
) -> list[Text]:
    """Neighbouring ranks share a bar if they are alike or rows are short. The fullest is drawn."""
    setup, ranks = estimate.setup, estimate.memory
    legend = _legend(estimate, palette, width)
    bands = _bands(ranks, max(1, height - len(legend)) if height else _MOST_BARS)
    names = [f"rank {band[0]}–{band[-1]}" if len(band) > 1 else f"rank {band[0]}" for band in bands]
    name_width, size_width = max(map(len, names)) + 1, len(byte_size(estimate.peak_bytes)) + 1
    cells = max(1, width - name_width - size_width - 1)
    cell_bytes = max(setup.gpu.memory, estimate.peak_bytes) / cells
    marks = {
        round(setup.usable_bytes / cell_bytes): _USABLE,
        round(setup.gpu.memory / cell_bytes): _CAPACITY,
    }
    lines = []
    for name, band in zip(names, bands, strict=True):
        memory = max((ranks[rank] for rank in band), key=lambda rank: rank.total)
        alarm = fit_colour(fit_of(memory.total, setup), palette)
        line = Text(name.ljust(name_width), palette.muted, no_wrap=True)
        for (mark, colour), run in groupby(_cells(memory, cell_bytes, cells + 1, marks, palette)):
            line.append(mark * len(list(run)), colour)
        size = byte_size(memory.total).rjust(size_width)
        lines.append(line.append(size, f"bold {alarm}" if alarm else palette.text))
    return lines + legend


def _bands(ranks: list[ShownMemory], rows: int) -> list[range]:
    runs = (len(list(run)) for _, run in groupby(ranks, lambda rank: byte_size(rank.total)))
    edges = [0, *accumulate(runs)]
    if len(edges) > rows + 1:
        edges = [*range(0, len(ranks), -(-len(ranks) // rows)), len(ranks)]
    return [range(*pair) for pair in pairwise(edges)]


def fit_colour(fit: Fit, palette: Palette) -> str:
    """The colour that warns of a tight or failed fit, or "" if there is no need."""
    return {Fit.TIGHT: palette.warning, Fit.OVER: palette.bad}.get(fit, "")


def _looks(palette: Palette) -> list[tuple[str, str]]:
    marks = _BAR * 4 if palette.has_colour else _LETTERS
    return list(zip(marks, (*palette.static_memory, palette.memory), strict=True))


def _cells(
    memory: ShownMemory, cell_bytes: float, count: int, marks: dict[int, str], palette: Palette
) -> list[tuple[str, str]]:
    cells: list[tuple[str, str]] = []
    for look, end in zip(_looks(palette), accumulate(memory), strict=True):
        cells += [look] * (round(end / cell_bytes) - len(cells))
    filled = len(cells)
    cells += [(_FREE, palette.faint)] * (min(count, max(marks)) - filled)
    cells += [(" ", "")] * (count - len(cells))
    for place, mark in marks.items():
        cells[place] = mark, palette.bad if place < filled else palette.text
    return cells


def _legend(estimate: Estimate, palette: Palette, width: int) -> list[Text]:
    setup = estimate.setup
    entries = [
        Text.assemble(look, f" {name}")
        for look, name in zip(_looks(palette), MEMORY_NAMES, strict=True)
    ]
    capacity = f"{number(round(setup.gpu.memory / GIB, 1))} GiB"
    entries += [
        Text.assemble((_USABLE, palette.text), f" {setup.settings.headroom:.0%} headroom"),
        Text.assemble((_CAPACITY, palette.text), f" {capacity}"),
    ]
    return wrapped_legend(entries, palette, width)
