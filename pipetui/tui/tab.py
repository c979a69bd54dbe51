"""What every tab is built on, and the list of tabs."""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import ClassVar, NamedTuple

from textual.containers import Horizontal
from textual.widget import Widget

from pipetui.render.palette import Palette
from pipetui.tui.messages import StatusChanged
from pipetui.tui.themes import palette_of
from pipetui.tui.workspace import Workspace

# To add a tab, name it here and write NameTab in name_tab.py. It is imported when first shown.
TABS = {
    "run": "Predict a pipeline, then train it on real ranks",
    "compare": "Schedules and runs on one time axis",
    "sweep": "Which is faster, and is that real or noise",
    "history": "Every earlier run and sweep",
    "plan": "The best schedule and split for your memory",
}


class Command(NamedTuple):
    """An entry in the command palette."""

    title: str
    help: str
    callback: Callable[[], object]


class BaseTab(Horizontal):
    """By convention a `.sidebar` holds the form, and a `.main` holds `.panel`s.

    On a narrow screen the sidebar is a drawer. The screen has the classes `-narrow` or `-wide`,
    and `-short`, `-medium` or `-tall`. A tab's BINDINGS, with their tooltips, are listed in the
    help and the palette without more work.
    """

    HAS_FORM: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        cls.SCOPED_CSS = False  # so that a tab's rules can begin with the screen's classes
        super().__init_subclass__()

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(id=name)
        self.workspace = workspace
        self.status = ""
        workspace.listen(self._hear_of_profile)

    @property
    def palette(self) -> Palette:
        return palette_of(self.app)

    @property
    def is_busy(self) -> bool:
        """Whether `stop` has anything to stop. One tab at a time may be busy."""
        return False

    def start(self) -> None:
        """Ctrl+R, which is offered only on tabs that define this."""

    def stop(self) -> None:
        """Ctrl+C, and quitting. Must not block."""

    def profile_changed(self) -> None:
        """The profile was opened, or edited by anything but this tab."""

    def shown(self) -> None:
        """The tab has come to the front."""

    def commands(self) -> Iterable[Command]:
        """Palette entries beyond the bindings."""
        return ()

    def set_status(self, status: str) -> None:
        """A few words for the top bar, such as "step 3/20"."""
        if status != self.status:
            self.status = status
            self.post_message(StatusChanged())

    def focus_main(self) -> None:
        self.remove_class("-drawer-open")
        self._focus_first(self.query_one(".main"))

    def toggle_form(self) -> None:
        sidebar = self.query_one(".sidebar")
        if self.app.focused and sidebar in self.app.focused.ancestors:
            self.focus_main()
        else:
            self.add_class("-drawer-open")
            self._focus_first(sidebar)

    def _focus_first(self, container: Widget) -> bool:
        """At once, and not after the next frame: keys typed ahead must land there."""
        for child in container.displayed_children:
            if child.focusable:
                self.screen.set_focus(child)
                return True
            if self._focus_first(child):
                return True
        return False

    def _hear_of_profile(self, editor: object) -> None:
        if editor is not self and self.is_mounted:
            self.profile_changed()


def make_tab(name: str, workspace: Workspace) -> BaseTab:
    module = import_module(f"pipetui.tui.{name}.tab")
    tab: BaseTab = getattr(module, f"{name.capitalize()}Tab")(workspace, name)
    return tab
