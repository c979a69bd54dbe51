"""An estimate for GPUs in a picture and in words."""

from rich.console import Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from pipetui.costs.gpu.estimate import Estimate, room_words
from pipetui.render.memory_bars import memory_bars
from pipetui.render.palette import Palette
from pipetui.text import printable


def memory_title(estimate: Estimate) -> str:
    return printable(f"Memory on each {estimate.setup.gpu.name} · estimated")


def memory_report(estimate: Estimate, palette: Palette, width: int) -> RenderableType:
    bars = memory_bars(estimate, palette, min(width, 100))
    verdict = (
        f"It fits in {room_words(estimate.setup)}." if estimate.fits else estimate.misfit_words
    )
    look = palette.good if estimate.fits else palette.bad
    return Group(Text(memory_title(estimate), "bold"), *bars, Text(verdict, look))


def assumptions_report(estimate: Estimate, palette: Palette) -> RenderableType:
    grid = Grid.grid(padding=(0, 1))
    for assumption in estimate.assumptions:
        grid.add_row(Text("•", palette.muted), Text(printable(assumption), palette.muted))
    return Group(Text("Assumptions", "bold"), grid)
