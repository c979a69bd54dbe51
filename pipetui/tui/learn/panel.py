"""The timeline under a lesson's card."""

from collections.abc import Callable

from pipetui.timeline.playback import Scene
from pipetui.tui.tab import STARTING_RANKS
from pipetui.tui.widgets.timeline_panel import TimelinePanel


class LessonPanel(TimelinePanel):
    def __init__(self, on_move: Callable[[Scene], None]) -> None:
        """Call `on_move` after each move. A message could arrive after the next key."""
        super().__init__(STARTING_RANKS)
        self._report_move = on_move

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self._changed()

    def _other_keys(self) -> list[tuple[str, str]] | None:
        return None if self.has_focus else [("tab", "explore the timeline")]

    def _moved(self) -> None:
        self._report_move(self.playback.scene)
