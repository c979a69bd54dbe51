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
from pipetui.render.reports import lesson as reports
from pipetui.tui.themes import palette_of

# Longer lines are hard to read.
_MOST_COLUMNS = 116


class Card(Widget, can_focus=True):
    """It works the player itself, so that keys which arrive together stay in order."""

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
        self._choices: dict[int, reports.ChoiceLine] = {}

    def show(self, player: Player, activity: str) -> None:
        """`activity` says how far a run has come."""
        self.player, self.activity = player, activity
        self.border_title = Text.assemble(
            reports.step_title(player), "  ", reports.step_dots(player, palette_of(self.app))
        )
        is_done = player.attempt.is_done
        self.border_subtitle = reports.marked("Press `n` to go on" * is_done, palette_of(self.app))
        self.refresh(layout=True)

    def _lines(self, width: int) -> list[Text]:
        if not (player := self.player):
            return []
        attempt, palette, console = player.attempt, palette_of(self.app), self.app.console
        width = max(4, min(width, _MOST_COLUMNS))
        gap = [Text()] * (not self.screen.has_class("-short"))

        def hanging(words: Text) -> list[Text]:
            sign, wrapped = words[:2], words[2:].wrap(console, width - 2)
            return [Text.assemble("  " if y else sign, line) for y, line in enumerate(wrapped)]

        lines = [*reports.marked(attempt.fill(attempt.step.text), palette).wrap(console, width)]
        lines += [*gap, *hanging(reports.prompt(attempt, palette))]
        active, is_puzzle = player.row if self.has_focus else None, bool(attempt.board)
        choices = list(
            reports.choice_lines(player.rows, active, width, palette, is_puzzle=is_puzzle)
        )
        lines += gap * bool(choices)
        self._choices = dict(enumerate(choices, len(lines)))
        lines += [choice.text for choice in choices]
        for note in filter(None, (player.note, self.activity or reports.result(attempt))):
            lines += hanging(reports.marked(f"  {note}", palette))
        for remark in filter(None, (*reports.warnings(attempt), player.warning)):
            lines += hanging(reports.marked(f"! {remark}", palette, palette.warning))
        return lines

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render(self) -> Text:
        return Text("\n", no_wrap=True).join(self._lines(self.size.width))

    def watch_has_focus(self, _has_focus: bool) -> None:
        self.refresh()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "move" or bool(self.player and self.player.rows)

    def _act(self, act: Callable[[Player], None]) -> None:
        if self.player:
            act(self.player)
            self.post_message(self.Changed())

    def action_move(self, direction: int) -> None:
        self._act(partial(Player.move, direction=direction))

    def action_move_row(self, direction: int) -> None:
        self._act(partial(Player.move_row, direction=direction))

    def action_pick(self) -> None:
        self._act(Player.pick)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and (line := self._choices.get(offset.y)):
            for column, left, right in line.places:
                if left <= offset.x < right:
                    self._choices = {}  # they are out of date until the next frame
                    self._act(partial(Player.point_at, row=line.row, column=column))
                    self._act(Player.pick)
