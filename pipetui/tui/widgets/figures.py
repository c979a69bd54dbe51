"""A row of headline figures."""

from rich.segment import Segment
from textual.strip import Strip
from textual.widget import Widget

from pipetui.render.palette import style
from pipetui.render.reports.figures import Figures
from pipetui.tui.themes import palette_of


class FigureRow(Widget):
    """Each value under its name. Figures drop off the end when there is no room."""

    def __init__(self) -> None:
        super().__init__()
        self.figures: Figures = []

    def show(self, figures: Figures) -> None:
        if figures != self.figures:
            self.figures = figures
            self.refresh()

    def render_line(self, y: int) -> Strip:
        width, widths = self.size.width, [max(map(len, figure)) for figure in self.figures]
        while len(widths) > 1 and sum(widths) + 2 * (len(widths) - 1) > width:
            widths.pop()
        gap = min(12, (width - sum(widths)) // max(1, len(widths) - 1))
        columns = zip(self.figures, widths, strict=False)
        text = (" " * gap).join(figure[min(y, 1)].ljust(size) for figure, size in columns)
        look = style(bold=True) if y else style(palette_of(self.app).muted)
        return Strip([Segment(text.ljust(width), self.rich_style + look)])
