"""The widgets around the tabs: the tab bar, the profile's comment and the offer of lessons."""

from dataclasses import dataclass
from pathlib import Path

from rich.text import Text
from textual import events
from textual.message import Message
from textual.reactive import reactive, var
from textual.widget import Widget

from pipetui.base.text import printable
from pipetui.frameworks.job_profile import JobProfile
from pipetui.settings.profiles import opening_comment
from pipetui.tui.tabs import TabName
from pipetui.tui.themes import palette_of
from pipetui.tui.workspace import Workspace

_BRAND = " pipetui "
_LABELS = {name: f" {number} {name.capitalize()} " for number, name in enumerate(TabName, start=1)}


class TabBar(Widget):
    ALLOW_SELECT = False
    active = reactive(TabName.RUN)

    @dataclass
    class Chosen(Message):
        name: TabName

    def __init__(self) -> None:
        super().__init__()
        self.styles.width = len(_BRAND) + sum(map(len, _LABELS.values()))

    def render(self) -> Text:
        palette = palette_of(self.app)
        line = Text.assemble((_BRAND, f"bold {palette.accent}"), no_wrap=True)
        for name, label in _LABELS.items():
            if name is self.active:
                line.append(label, f"bold reverse {palette.accent} on {palette.background}")
            else:
                line.append(label[:2], palette.accent).append(label[2:], palette.muted)
        return line

    def on_click(self, event: events.Click) -> None:
        left = len(_BRAND)
        for name, label in _LABELS.items():
            right = left + len(label)
            if left <= event.x < right:
                self.post_message(self.Chosen(name))
            left = right


class LessonsOffer(Widget):
    """The line that offers the lessons on the first launch."""

    DEFAULT_CSS = "LessonsOffer { height: 1; padding: 0 1; color: $text-muted; }"
    ALLOW_SELECT = False

    def render(self) -> Text:
        key = str(list(TabName).index(TabName.LEARN) + 1), f"bold {palette_of(self.app).accent}"
        return Text.assemble("New to pipelines? Press ", key, " for twenty minutes of lessons.")

    def on_click(self) -> None:
        self.post_message(TabBar.Chosen(TabName.LEARN))


class About(Widget):
    """The profile's opening comment, on the Run tab and on the tab where it was opened."""

    DEFAULT_CSS = "About { height: auto; max-height: 4; padding: 0 1; color: $text-muted; }"
    tab = var(TabName.RUN)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._path: Path | None = None
        self._paragraphs: list[str] = []
        self._opened_on = TabName.RUN
        self.display = False
        self._read(None)
        workspace.listen(self._read)

    def _read(self, editor: object) -> None:
        """Read the profile's opening comment again, unless the change is only a tab's edit."""
        if editor is None:
            path = self._workspace.profile.path
            if path != self._path:
                self._opened_on = self.tab
            self._path = path
            self._paragraphs = opening_comment(path) if path else []
            if isinstance(job := self._workspace.profile, JobProfile) and not path:
                self._paragraphs = job.summary
            self._draw()

    def watch_tab(self) -> None:
        self._draw()

    def _draw(self) -> None:
        self.display = bool(self._paragraphs) and self.tab in (TabName.RUN, self._opened_on)
        self.refresh(layout=True)

    def render(self) -> Text:
        first, *rest = map(printable, self._paragraphs or [""])
        return Text.assemble((first, "bold"), *(f" {more}" for more in rest))
