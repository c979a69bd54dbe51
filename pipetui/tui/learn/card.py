"""A step's words, with what can be chosen in it."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.widget import Widget

from pipetui.lessons.player import Player
from pipetui.render.lesson_card import CardLine, draw_card
from pipetui.render.reports import lesson as reports
from pipetui.tui.themes import palette_of


class Card(Widget, can_focus=True):
    DEFAULT_CLASSES = "panel"
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "move(1)", "Choose", key_display="←→"),
        Binding("left", "move(-1)", show=False),
        Binding("down", "move_row(1)", show=False),
        Binding("up", "move_row(-1)", show=False),
        Binding("enter", "pick", show=False),
    ]

    class Changed(Message):
        """The player has moved on."""

    def __init__(self) -> None:
        super().__init__()
        self.player: Player | None = None
        self.activity = ""
        self._drawn: list[CardLine] = []

    def show(self, player: Player, activity: str) -> None:
        self.player, self.activity, self._drawn = player, activity, []
        self._redraw()

    def _redraw(self) -> None:
        if player := self.player:
            palette = palette_of(self.app)
            self.border_title = reports.step_title(player, palette)
            self.border_subtitle = reports.footer_hint(player, palette, has_focus=self.has_focus)
            self.refresh(layout=True)

    def _lines(self, width: int) -> list[CardLine]:
        if not self.player:
            return []
        has_spare_rows = not self.screen.has_class("-short")
        return list(
            draw_card(
                self.player,
                self.activity,
                self.app.console,
                width,
                palette_of(self.app),
                has_focus=self.has_focus,
                has_spare_rows=has_spare_rows,
            )
        )

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render(self) -> Text:
        self._drawn = self._lines(self.size.width)
        return Text("\n", no_wrap=True).join(line.text for line in self._drawn)

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self._redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "move" or bool(self.player and self.player.rows)

    def _act(self, act: Callable[[Player], None]) -> None:
        if self.player:
            act(self.player)
            self._drawn = []  # a click must not land on choices that are gone
            self.post_message(self.Changed())

    def action_move(self, direction: int) -> None:
        self._act(partial(Player.move, direction=direction))

    def action_move_row(self, direction: int) -> None:
        self._act(partial(Player.move_row, direction=direction))

    def action_pick(self) -> None:
        self._act(Player.pick)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if not offset or offset.y >= len(self._drawn):
            return
        line = self._drawn[offset.y]
        for column, left, right in line.places:
            if left <= offset.x < right:
                self._act(partial(Player.point_at, row=line.row, column=column))
                self._act(Player.pick)
