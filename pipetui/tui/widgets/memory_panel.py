"""An estimate's memory, rank by rank, and where its time goes."""

from typing import TYPE_CHECKING

from rich.text import Text
from textual.geometry import Size
from textual.widget import Widget

from pipetui.estimates.estimate import Estimate
from pipetui.render.memory_bars import memory_bars
from pipetui.render.reports.estimate import memory_title
from pipetui.render.time_bar import time_bar
from pipetui.tui.themes import palette_of

if TYPE_CHECKING:
    from pipetui.render.export.exportables import Exportable


class MemoryPanel(Widget, can_focus=True):
    DEFAULT_CLASSES = "panel"
    DEFAULT_CSS = "MemoryPanel { padding: 0 1; }"
    estimate: Estimate | None = None

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.refresh())

    def show(self, estimate: Estimate | None) -> None:
        if estimate is not self.estimate:
            self.estimate = estimate
            self.border_title = Text(memory_title(estimate) if estimate else "")
            self.border_subtitle = "i assumptions, and how far to trust it"
            self.refresh(layout=True)

    def exportables(self, caption: str) -> "list[Exportable]":
        from pipetui.render.export.exportables import of_memory

        estimate = self.estimate
        return [of_memory(memory_title(estimate), estimate, caption)] if estimate else []

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width, None))

    def render(self) -> Text:
        return Text("\n", no_wrap=True).join(self._lines(*self.content_size))

    def _lines(self, width: int, height: int | None) -> list[Text]:
        """The memory bars and, if there is room under them, the time bar."""
        if not (estimate := self.estimate):
            return []
        palette = palette_of(self.app)
        time = time_bar(estimate.time_parts, palette, width)
        if height and height - len(time) < len(memory_bars(estimate, palette, width, 1)):
            time = []
        if height:
            height -= len(time)
        return [*memory_bars(estimate, palette, width, height), *time]
