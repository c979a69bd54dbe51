"""The form on screen. It is one widget, as every widget slows start-up and every repaint."""

import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from pipetui.base.errors import SettingError
from pipetui.render.palette import style
from pipetui.settings.fields import Field
from pipetui.settings.values import MAX_LIST, to_text
from pipetui.tui.form.choices import ask_for_choice
from pipetui.tui.form.drawing import FormLine, draw_form
from pipetui.tui.form.sections import DEGREES, REAL_MODEL
from pipetui.tui.form.state import FormState
from pipetui.tui.themes import palette_of

_ROWS_WORTH_A_HINT = 12
_ECHO_SECONDS = 0.015


class Form(Widget, can_focus=True):
    """Fields under their sections' headings, with the current one's explanation beneath."""

    DEFAULT_CSS = "Form { height: 1fr; }"
    ALLOW_SELECT = False
    # For the footer. `on_key` takes the keys itself, as their meaning depends on the field.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "step(1)", "Change", key_display="←→"),
        Binding("down", "move(1)", "Field", key_display="↑↓"),
    ]

    class Edited(Message):
        """The user changed a field."""

    def __init__(
        self, fields: Iterable[Field], values: Mapping[str, object], folded: Collection[str] = ()
    ) -> None:
        """Fill the fields from `values`. A field with no value there starts blank."""
        super().__init__()
        self.state = FormState(fields, values, folded)
        self._unfold_real_model({})
        self._lines: list[FormLine] | None = None
        self._top = 0

    def fill(self, values: Mapping[str, object]) -> None:
        """Show these values, without an Edited message."""
        before = dict(self.state.texts)
        for name in values.keys() & self.state.fields.keys():
            self.state.texts[name] = to_text(values[name])
        self.state.caret = None
        self._unfold_real_model(before)
        self._redraw()

    def _unfold_real_model(self, before: Mapping[str, str]) -> None:
        """Unfold a newly given model or GPU, as it overrules much of what is on show."""
        for name in ("model", "gpu"):
            if self.state.texts.get(name) and not before.get(name):
                self.state.folded -= {REAL_MODEL, DEGREES}

    def annotate(
        self, locked: Mapping[str, str], automatic: Mapping[str, str] | None = None
    ) -> None:
        """Show `locked` values read-only, and in blank fields the `automatic` values."""
        self.state.locked, self.state.automatic = locked, automatic or {}
        self._redraw()

    def mark(self, problem: Exception | None) -> None:
        """Highlight and unfold the field that a SettingError names, and no other."""
        self.state.faulty = problem.setting if isinstance(problem, SettingError) else None
        if field := self.state.fields.get(self.state.faulty or ""):
            self.state.folded.discard(field.section)
        self._redraw()

    def check_consume_key(self, key: str, character: str | None) -> bool:
        return self.state.takes_text and character is not None and character.isprintable()

    def on_key(self, event: events.Key) -> None:
        if change := self._change_for(event):
            event.stop()
            event.prevent_default()
            self._apply(change)

    def _change_for(self, event: events.Key) -> Callable[[], object] | None:
        state, key = self.state, event.key
        if key in ("up", "down", "tab", "shift+tab"):
            direction = 1 if key in ("down", "tab") else -1
            return partial(self.action_move, direction, is_tab_key=key in ("tab", "shift+tab"))
        if key in ("left", "right"):
            return partial(state.step, 1 if key == "right" else -1)
        if not state.takes_text:
            return self._open if key in ("enter", "space") else None
        if event.is_printable:
            return partial(state.insert, event.character or "")
        edits: dict[str, Callable[[], object]] = {
            "enter": partial(state.move, 1),
            "backspace": partial(state.erase, -1),
            "delete": partial(state.erase, 1),
            "ctrl+u": partial(state.erase, -MAX_LIST),
            "home": partial(state.place_caret, 0),
            "end": partial(state.place_caret, MAX_LIST),
        }
        return edits.get(key)

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        if self.state.takes_text:
            self._apply(partial(self.state.insert, " ".join(event.text.split())))

    def on_click(self, event: events.Click) -> None:
        lines = self._shown_lines()
        if event.y >= len(lines) or not (stop := lines[event.y].stop):
            return
        was_current, arrows = stop == self.state.cursor, lines[event.y].arrows
        self.state.go_to(stop)
        if arrows and abs(event.x - arrows[0]) <= 1:
            self.action_step(-1)
        elif arrows and abs(event.x - arrows[1]) <= 1:
            self.action_step(1)
        elif stop in self.state.sections or was_current or (arrows and event.x > arrows[0]):
            self._open()
        self._redraw()

    def on_mouse_scroll_down(self) -> None:
        self._apply(partial(self.state.move, 1))

    def on_mouse_scroll_up(self) -> None:
        self._apply(partial(self.state.move, -1))

    def action_step(self, direction: int) -> None:
        self._apply(partial(self.state.step, direction))

    def action_move(self, direction: int, is_tab_key: bool = False) -> None:
        """Move the cursor. Tab leaves the form at either end, and Up only for a widget above."""
        if not self.state.move(direction):
            if direction > 0 and is_tab_key:
                self.screen.focus_next()
            elif direction < 0 and (is_tab_key or self._has_focusable_above()):
                self.screen.focus_previous()
        self._redraw()

    def _has_focusable_above(self) -> bool:
        others = [each for each in self.siblings if each.focusable]
        return bool(others) and others[0].region.y < self.region.y

    def _open(self) -> None:
        state, name = self.state, self.state.cursor
        if name in state.sections:
            state.fold(shut=name not in state.folded)
        elif (field := state.field) and (choices := state.choices(name)):
            ask_for_choice(self.app, field, choices, state.texts[name], partial(self.enter, name))

    def enter(self, name: str, text: str) -> None:
        """Put text in a field, as if the user had typed it."""
        self._apply(partial(self.fill, {name: text}))

    def _apply(self, change: Callable[[], object]) -> None:
        before = dict(self.state.texts)
        change()
        if self.state.texts == before:
            self.refresh_bindings()
            self._redraw()
            return
        if self.state.texts.get("model") != before.get("model"):
            self.state.follow_model(before["model"])
        self.post_message(self.Edited())
        # Drawing now would take a frame, and the timeline would have to wait for the next.
        self._lines = None
        self.set_timer(_ECHO_SECONDS, self._redraw)

    def _redraw(self) -> None:
        self._lines = None
        self.refresh()

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._redraw())

    def on_resize(self) -> None:
        self._redraw()

    def watch_has_focus(self, _has_focus: bool) -> None:
        self._redraw()

    def on_blur(self) -> None:
        self.state.caret = None  # so that typing replaces the text again

    def render_line(self, y: int) -> Strip:
        lines, base = self._shown_lines(), self.rich_style
        segments = lines[y].segments if y < len(lines) else []
        return Strip(Segment.apply_style(segments, base)).adjust_cell_length(self.size.width, base)

    def _shown_lines(self) -> list[FormLine]:
        """The lines on show, scrolled to keep the cursor in view."""
        if self._lines is None:
            (width, height), palette = self.size, palette_of(self.app)
            body = draw_form(self.state, width, palette, has_focus=self.has_focus)
            hint = []
            if height >= _ROWS_WORTH_A_HINT:
                hint = textwrap.wrap(self.state.hint, max(1, width - 3))
            room = max(1, height - len(hint) - 1 if hint else height)
            at = next(y for y, line in enumerate(body) if line.stop == self.state.cursor)
            last_top = at - 1 if room > 2 else at  # keeps a line above the cursor's
            self._top = max(0, min(max(self._top, at - room + 2), last_top, len(body) - room))
            muted = style(palette.muted)
            more = "  ↓ more" if self._top + room < len(body) else ""
            notes = [
                FormLine([Segment(words, muted)]) for words in (more, *(f"  {x}" for x in hint))
            ]
            self._lines = body[self._top : self._top + room] + notes
        return self._lines
