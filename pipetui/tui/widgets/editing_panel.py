"""A timeline whose blocks can be picked and moved, with the keys or the mouse."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType

from pipetui.editing.editor import Editor
from pipetui.render.reports.editing import sentence
from pipetui.render.timeline.picture import Picture
from pipetui.schedules.schedule import MAX_ACTIONS
from pipetui.tui.keys import key
from pipetui.tui.themes import palette_of
from pipetui.tui.widgets.timeline_panel import TimelinePanel

# These act on a moment or on a run's steps, and here the cursor is on a block of a prediction.
_UNUSED = ("play", "select", "blocker", "speed", "step", "release", "plan", "tick")
# A longer lane opens zoomed in, as its blocks would be too narrow to pick.
_MOST_UNZOOMED, _BLOCKS_IN_VIEW = 100, 24


class _Drag(NamedTuple):
    """The editor and its picture as the button went down. The pointer is read against these."""

    editor: Editor
    picture: Picture


class EditingPanel(TimelinePanel):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "pick(1)", "Pick", key_display="←→", tooltip="Or click a block"),
        Binding("left", "pick(-1)", show=False),
        Binding(
            "shift+right,ctrl+right",
            "move(1)",
            "Move",
            key_display="⇧←→",
            tooltip="Run the block earlier or later on its rank. Ctrl works too, or drag the block",
        ),
        Binding("shift+left,ctrl+left", "move(-1)", show=False),
        key("split", "Split a backward into I and W, or join the two", show=True),
        key("split_all", "Split every backward, or join them all"),
        key("undo", "Take back the last edit", show=True),
        key("redo", "Make it again", show=True),
    ]

    def __init__(self, edited: Callable[[Editor], None]) -> None:
        """Call `edited` with the new editor after each key. The owner then passes it to `edit`.

        This is a callback because a message could arrive after the next key.
        """
        super().__init__("The timeline appears when the text is a whole schedule.")
        self.editor: Editor | None = None
        self.can_split = True
        self._edited = edited
        self._drag: _Drag | None = None

    def edit(self, editor: Editor, title: str) -> None:
        is_first = not self.playback.stack
        if self.playback.stack != (editor.timeline,) or self.playback.is_stale:
            self.playback.update([editor.timeline])
        if is_first and (blocks := len(editor.row)) > _MOST_UNZOOMED:
            self.playback.zoom(blocks / _BLOCKS_IN_VIEW)
        self.editor, self._titles = editor, (title,)
        self.playback.pick(editor.span)
        self._changed()
        self.refresh_bindings()

    def _sentence(self) -> Text | None:
        if not self.editor or self.playback.is_stale:
            return None
        return sentence(self.editor, palette_of(self.app))

    def _other_keys(self) -> list[tuple[str, str]] | None:
        return []  # they are in the footer

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        editor = self.editor
        if action in _UNUSED or not editor:
            return False
        if action in ("critical", "compare"):
            return not editor.timeline.ring
        if action == "redo":
            return bool(editor.future)
        if action in ("split", "split_all"):
            return self.can_split
        return True

    def _apply(self, change: Callable[[Editor], Editor]) -> None:
        if self.playback.is_stale:
            self.notify("The text has a fault. Mend that first.")
        elif self.editor:
            self._edited(change(self.editor))

    def action_pick(self, count: int) -> None:
        self._apply(lambda editor: editor.picking_along(count))

    def action_row(self, count: int) -> None:
        self._apply(lambda editor: editor.picking_across(count))

    def action_page(self, direction: int) -> None:
        self.action_row(direction * max(1, self.size.height // 2))

    def action_go_to(self, share: float) -> None:
        self.action_pick(MAX_ACTIONS if share else -MAX_ACTIONS)

    def action_move(self, count: int) -> None:
        self._apply(lambda editor: editor.moved(count))

    def action_split(self) -> None:
        self._apply(Editor.split_or_joined)

    def action_split_all(self) -> None:
        self._apply(Editor.all_split_or_joined)

    def action_undo(self) -> None:
        self._apply(Editor.undone)

    def action_redo(self) -> None:
        self._apply(Editor.redone)

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()  # `on_mouse_down` has already picked the block

    def on_mouse_down(self, event: events.MouseDown) -> None:
        picture, offset = self._picture, event.get_content_offset(self)
        if not (picture and offset and offset.y < len(picture.rows)):
            return
        if (rank := picture.rows[offset.y]) is not None:
            self._apply(lambda editor: editor.picking_at(rank, picture.time_at(offset.x)))
            self._drag = _Drag(self.editor, picture) if self.editor else None
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        """A whole drag is one edit, made anew from where it began."""
        if not (self._drag and self.editor) or self.playback.is_stale:
            return
        began, picture = self._drag
        time = picture.time_at(event.get_content_offset_capture(self).x)
        slot = began.slot_at(began.place.rank, time)
        if slot == self.editor.place.slot:
            return
        moved = began if slot == began.place.slot else began.moved(slot - began.place.slot)
        is_refused = moved.place.slot != slot
        self._edited(replace(self.editor, remark=moved.remark) if is_refused else moved)

    def on_mouse_up(self) -> None:
        self._drag = None
        self.release_mouse()
