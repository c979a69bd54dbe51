"""A finished race's verdict."""

from typing import TYPE_CHECKING

from rich.text import Text
from textual.geometry import Size
from textual.widget import Widget

from pipetui.tui.themes import palette_of

if TYPE_CHECKING:
    from pipetui.render.export.exportables import Exportable
    from pipetui.sweeps.results import SweepState


class RacePanel(Widget):
    DEFAULT_CLASSES = "panel"
    DEFAULT_CSS = "RacePanel { display: none; height: auto; padding: 0 1; }"
    race: "SweepState | None" = None

    def show(self, race: "SweepState | None") -> None:
        if race is self.race:
            return
        self.race = race
        if race:
            from pipetui.render.reports.race import race_title

            self.border_title = race_title(race)
            self.border_subtitle = "slower ← ┊ → faster, with 95% intervals"
        self.refresh(layout=True)

    def _words(self, width: int) -> Text:
        if not self.race:
            return Text()
        from pipetui.render.reports.race import race_lines

        return Text("\n").join(race_lines(self.race, width, palette_of(self.app)))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._words(width).wrap(self.app.console, max(1, width)))

    def render(self) -> Text:
        return self._words(self.size.width)

    def exportables(self, _caption: str) -> "list[Exportable]":
        """A race has settings of its own, whatever the tab shows beside it."""
        from pipetui.render.export.exportables import of_chart, of_table
        from pipetui.render.reports.settings import settings_caption
        from pipetui.render.reports.sweep import sweep_table
        from pipetui.render.reports.sweep_charts import View, sweep_chart

        if not self.race:
            return []
        grid = self.race.grid
        varying = [*grid.varying, "virtual_stages"]
        caption = settings_caption(grid.profile.settings, is_run=True, varying=varying)
        chart = of_chart(*sweep_chart(self.race, View()), caption)
        return [chart, of_table(sweep_table(self.race), "race", caption)]
