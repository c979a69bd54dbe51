"""The job's map, from which a rank's timeline is opened."""

from collections.abc import Mapping
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget

from pipetui.render.job_map import JobMap, Place
from pipetui.traces.findings.digest import Ranks
from pipetui.tui.dialogs import Dialog
from pipetui.tui.themes import palette_of

# The legend and the sentence.
_CAPTION_LINES = 2
_KEYS = "arrows move · enter its timeline · esc close"


class MapView(Widget):
    """The map at this widget's size, with a cursor that starts on the costliest rank."""

    def __init__(self, gains: Mapping[Ranks, tuple[float, ...]]) -> None:
        super().__init__()
        self.map = JobMap(gains, 80, 20)
        self.cursor = self.map.worst

    def on_resize(self) -> None:
        self.map = JobMap(self.map.gains, self.size.width, self.size.height - _CAPTION_LINES)
        self.refresh()

    def render(self) -> Text:
        palette = palette_of(self.app)
        caption = self.map.legend(palette), Text(self.map.sentence(self.cursor), "bold")
        return Text("\n", no_wrap=True).join([*self.map.lines(palette, self.cursor), *caption])

    def point_at(self, place: Place) -> None:
        self.cursor = place
        self.refresh()


class MapDialog(Dialog[Place]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1, 0)", show=False),
        Binding("down", "move(1, 0)", show=False),
        Binding("left", "move(0, -1)", show=False),
        Binding("right", "move(0, 1)", show=False),
        Binding("enter", "open", show=False),
    ]

    def __init__(self, gains: Mapping[Ranks, tuple[float, ...]]) -> None:
        super().__init__()
        self.view = MapView(gains)

    def compose(self) -> ComposeResult:
        with self.frame(self.view.map.title, _KEYS, "-map"):
            yield self.view

    def action_move(self, down: int, right: int) -> None:
        self.view.point_at(self.view.map.moved(self.view.cursor, down, right))

    def action_open(self) -> None:
        self.dismiss(self.view.cursor)

    def on_click(self, event: events.Click) -> None:
        """One click picks a cell, and another opens it."""
        place = self.view.map.place_at(*(event.screen_offset - self.view.region.offset))
        if place == self.view.cursor:
            self.action_open()
        elif place:
            self.view.point_at(place)
