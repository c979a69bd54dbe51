"""Small questions, and pages of text."""

import os
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from typing import ClassVar, Literal, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import App, ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.renderables.background_screen import BackgroundScreen
from textual.screen import ModalScreen, Screen
from textual.widget import Widget
from textual.widgets import Button, Input, Static

from pipetui.base.errors import InputError
from pipetui.base.files import user_path
from pipetui.base.text import printable
from pipetui.tui.widgets.notice import Notice

Answer = TypeVar("Answer")


def backdrop_of(screen: Screen[Answer]) -> RenderableType:
    """The screen below this one, dimmed.

    Textual gives a covered screen the backdrop of the top one. Two screens can then each be the
    other's backdrop, and drawing them never ends.
    """
    colour = screen.styles.background
    for below, above in pairwise(screen.app.screen_stack):
        if above is screen and colour.a < 1:
            return BackgroundScreen(below, colour)
    return ""


class Dialog(ModalScreen[Answer | None]):
    """A modal screen with a frame. Escape answers None."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Close")]

    def render(self) -> RenderableType:
        return backdrop_of(self)

    def dismiss(self, result: Answer | None = None) -> AwaitComplete:
        """Close only if on top. Textual's `dismiss` pops the top screen, whichever that is."""
        return super().dismiss(result) if self.app.screen is self else AwaitComplete()

    def frame(self, title: str, keys: str = "esc cancel", classes: str = "") -> Vertical:
        frame = Vertical(classes=f"dialog {classes}")
        frame.border_title, frame.border_subtitle = Text(printable(title)), keys
        return frame


class Confirm(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "app.focus_previous", show=False),
        Binding("right", "app.focus_next", show=False),
        Binding("y", "dismiss(True)", show=False),
        Binding("n", "dismiss(False)", show=False),
    ]

    def __init__(self, question: str, verb: str, *, is_destructive: bool = True) -> None:
        """Ask whether to do `verb`. Enter cancels a destructive action, and agrees to any other."""
        super().__init__()
        self._variant: Literal["error", "primary"] = "error" if is_destructive else "primary"
        self._is_destructive = is_destructive
        self._question, self.verb = question, verb

    def compose(self) -> ComposeResult:
        with self.frame(f"{self.verb}?", "y yes · n no"):
            yield Static(Text(printable(self._question)))
            with Horizontal(classes="buttons"):
                yield Button("Cancel", compact=True)
                yield Button(self.verb, self._variant, id="yes", compact=True)

    def on_mount(self) -> None:
        if not self._is_destructive:
            self.query_one("#yes").focus()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "yes")


def confirm(
    app: App[object],
    question: str,
    verb: str,
    proceed: Callable[[], object],
    *,
    is_destructive: bool = True,
) -> None:
    def answered(agreed: bool | None) -> None:
        if agreed:
            proceed()

    app.push_screen(Confirm(question, verb, is_destructive=is_destructive), answered)


class Prompt(Dialog[str]):
    """Asks for a line of text. If `accept` refuses the text, the prompt stays open and says why."""

    def __init__(
        self, title: str, explanation: str, value: str, accept: Callable[[str], object]
    ) -> None:
        super().__init__()
        self._title, self._explanation, self._value = title, explanation, value
        self._accept = accept
        self.keys = "enter accept · esc cancel"

    def above_explanation(self) -> Iterable[Widget]:
        return ()

    def compose(self) -> ComposeResult:
        with self.frame(self._title, self.keys):
            yield from self.above_explanation()
            yield Static(Text(printable(self._explanation)), classes="muted")
            yield Input(self._value, compact=True)
            yield Notice()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.submit(event.value.strip())

    def submit(self, text: str) -> None:
        try:
            self._accept(text)
        except InputError as error:
            self.query_one(Notice).show(str(error), "error")
        else:
            self.dismiss(text)


class SaveAs(Prompt):
    """Asks for a file name and calls `write`. A name with no ending gets the suggestion's."""

    def __init__(
        self,
        title: str,
        explanation: str,
        suggestion: str,
        write: Callable[[Path], object],
        *,
        verb: str = "replaces",
        says_saved: bool = True,
    ) -> None:
        """Suggest a name. `verb` says what `write` does to a file that exists."""

        def save(name: str) -> None:
            write(Path(name))
            if says_saved:
                self.notify(f"Saved {name}")

        super().__init__(title, explanation, suggestion, save)
        self._may_replace: Path | None = None
        self._verb = verb

    def submit(self, text: str) -> None:
        path = user_path(text)
        path = path if path.suffix else Path(f"{path}{Path(self._value).suffix}")
        if os.path.exists(path) and path != self._may_replace:
            self._may_replace = path
            self.query_one(Notice).show(f"{path} exists. Enter again {self._verb} it.", "warning")
        elif text:
            super().submit(str(path))


class Page(Dialog[None]):
    """Something long to read."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "dismiss(None)", show=False)]

    KEYS = "↑↓ scroll · esc close"

    @staticmethod
    def text_width(app: App[object]) -> int:
        return min(app.size.width, 104) - 5

    def __init__(self, title: str, content: RenderableType) -> None:
        super().__init__()
        self._title = title
        self._content = Text(printable(content)) if isinstance(content, str) else content

    def compose(self) -> ComposeResult:
        with self.frame(self._title, self.KEYS, "-large"), VerticalScroll():
            yield Static(self._content)


def show_cautions(app: App[object], cautions: Iterable[str]) -> None:
    for caution in cautions:
        app.notify(caution, severity="warning", timeout=20)
