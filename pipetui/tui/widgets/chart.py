"""A chart that is drawn off the interface's thread."""

from functools import partial
from typing import TYPE_CHECKING

from rich.text import Text
from textual.widget import Widget

from pipetui.base.text import printable
from pipetui.render.charts.drawing import draw_chart
from pipetui.render.charts.model import Chart
from pipetui.tui.background import Latest
from pipetui.tui.themes import palette_of

if TYPE_CHECKING:
    from pipetui.render.export.exportables import Exportable


class ChartView(Widget, can_focus=True):
    DEFAULT_CLASSES = "panel"

    def __init__(self, title: str, empty: str) -> None:
        """Start with no chart. `empty` says what would fill one."""
        super().__init__()
        self.border_title = self._title = title
        self.chart = Chart((), empty=empty)
        # For a chart whose settings are not those of its tab.
        self.caption = ""
        self._picture = Text()
        self._drawing = Latest(self)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._redraw())

    def on_resize(self) -> None:
        self._redraw()

    def show(self, chart: Chart, title: str = "") -> None:
        self.chart, self._title = chart, printable(title) or self._title
        self.border_title = Text(self._title)
        self._redraw()

    @property
    def is_drawing(self) -> bool:
        return self._drawing.is_busy

    def exportables(self, caption: str) -> "list[Exportable]":
        from pipetui.render.export.exportables import of_chart

        return (
            [of_chart(self._title, self.chart, self.caption or caption)]
            if self.chart.series
            else []
        )

    def render(self) -> Text:
        return self._picture

    def _redraw(self) -> None:
        width, height = self.content_size
        if not width or not height:
            return
        draw = partial(draw_chart, self.chart, width, height, palette_of(self.app))
        if self.chart.series:
            self._drawing.submit(draw, self._drawn)
        else:
            self._drawing.cancel()
            self._drawn(draw())

    def _drawn(self, picture: Text) -> None:
        self._picture = picture
        self.refresh()
