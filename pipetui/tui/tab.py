"""What every tab is built on."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import ClassVar

from textual.app import SystemCommand
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Button

from pipetui.base.errors import InputError
from pipetui.history.tasks import StoredTask
from pipetui.jobs.job import Job
from pipetui.render.palette import Palette
from pipetui.runs.task import Task, TaskState
from pipetui.system.machine import usable_cores
from pipetui.tui.background import in_background
from pipetui.tui.messages import HistoryCaughtUp, StatusChanged
from pipetui.tui.themes import palette_of
from pipetui.tui.workspace import Workspace

STARTING_RANKS = "Starting the ranks. The first run waits for torch to import."
_FRAME_SECONDS = 1 / 24
# When the ranks use every core, drawing a frame lowers the throughput being measured.
_SHARED_CORE_FRAME_SECONDS = 1 / 3
_FIRST_ACTION_POLL_SECONDS = 0.01


def frame_seconds(job: Job) -> float:
    """How often to draw this job while it runs."""
    has_spare_core = job.settings.emulate or job.processes < usable_cores()
    return _FRAME_SECONDS if has_spare_core else _SHARED_CORE_FRAME_SECONDS


def focus_now(widget: Widget) -> None:
    """Focus a widget that a change of class has just displayed, before any keys typed ahead."""
    widget.app.stylesheet.update(widget.screen)
    if all(each.display for each in widget.ancestors_with_self):
        widget.screen.set_focus(widget)


class BaseTab(Horizontal):
    """A tab, which keeps what it shows in one frozen `state` that `watch_state` draws.

    By convention a `.sidebar` holds the form, and a `.main` holds `.panel`s. On a narrow screen the
    sidebar is a drawer. With its charts enlarged, a tab has the class `-charts`. The screen has the
    classes `-narrow` or `-wide`, and `-short`, `-medium` or `-tall`.

    A tab's BINDINGS that have tooltips are listed in the help and the palette.
    """

    HAS_FORM: ClassVar[bool] = True
    # A tab with no profile takes the keys that open and reload a profile for itself.
    HAS_PROFILE: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        cls.SCOPED_CSS = False  # so that a tab's rules can begin with the screen's classes
        super().__init_subclass__()

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(id=name)
        self.workspace = workspace
        self.status = ""
        self._launched: Task[TaskState] | None = None
        workspace.listen(self._on_profile_edited)

    @property
    def palette(self) -> Palette:
        return palette_of(self.app)

    @property
    def is_busy(self) -> bool:
        """Whether the workspace's task is one that this tab started."""
        return self._launched is not None and self._launched is self.workspace.task

    def profile_changed(self) -> None:
        """The profile was opened, or edited by anything but this tab."""

    def shown(self) -> None:
        """The tab has come to the front."""

    def calibrated(self) -> None:
        """This machine has a new calibration, or has lost the one that it had."""

    def history_caught_up(self) -> None:
        """The history has stored, or given up on, a task that ended while its file was locked."""

    def commands(self) -> Iterable[SystemCommand]:
        """Palette entries beyond the bindings."""
        return ()

    def key_names(self) -> dict[str, str]:
        """The footer's names for the actions whose names depend on the moment."""
        return {"form": "Hide form" if self.is_in_form else "Form"}

    def set_status(self, status: str) -> None:
        """Put a few words in the top bar, such as "step 3/20"."""
        if status != self.status:
            self.status = status
            self.post_message(StatusChanged())

    def focus_main(self) -> None:
        self.remove_class("-drawer-open")
        self.app.stylesheet.update(self)  # now, as the styles decide which panels are displayed
        self._focus_first(self.query_one(".main"))

    @property
    def is_in_form(self) -> bool:
        focused = self.app.focused
        return focused is not None and any(each.has_class("sidebar") for each in focused.ancestors)

    def toggle_form(self) -> None:
        """Goes to the form or, from there, hides it."""
        self.set_class(self.is_in_form, "-form-hidden")
        if self.is_in_form:
            self.focus_main()
        else:
            self.add_class("-drawer-open")
            self._focus_first(self.query_one(".sidebar"))

    @property
    def caption(self) -> str:
        """The settings behind what is on show, to print under an export."""
        return ""

    def action_export(self) -> None:
        from pipetui.tui.exporting import ask_to_export, on_screen

        ask_to_export(self.app, on_screen(self, self.caption))

    def action_charts(self) -> None:
        self.toggle_class("-charts")
        self.focus_main()

    def action_back(self) -> None:
        self.remove_class("-charts")
        self.focus_main()

    def _focus_first(self, container: Widget) -> bool:
        """Focus the container's first focusable widget now, before any keys typed ahead."""
        for child in container.displayed_children:
            if child.focusable:
                self.screen.set_focus(child)
                return True
            if self._focus_first(child):
                return True
        return False

    def _on_profile_edited(self, editor: object) -> None:
        if editor is not self and self.is_mounted:
            self.profile_changed()


class TaskTab(BaseTab):
    """A tab that starts tasks. Its `button` starts one, or stops the one that it started."""

    VERB: ClassVar[str] = "Run"

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.button = Button(self.VERB, "primary", compact=True)

    @property
    def can_start(self) -> bool:
        return True

    def key_names(self) -> dict[str, str]:
        return {**super().key_names(), "start": self.VERB}

    def start(self) -> None:
        """Start the tab's task, as Ctrl+R does."""
        raise NotImplementedError

    def launch(
        self,
        task: Task[TaskState],
        poll: Callable[[], None],
        poll_seconds: float,
        *,
        has_notice: bool = False,
    ) -> bool:
        """Start a task, or return False if another is active.

        `poll` is called at the task's first action, then on a timer, and once more after its end.
        With `has_notice`, the tab itself says so if the task could not be kept in the history.
        """
        try:
            self.workspace.begin(task)
        except InputError as error:
            self.notify(str(error), severity="warning")
            return False

        def ended(_state: TaskState) -> None:
            timer.stop()
            first_action_timer.stop()
            self.workspace.end()
            self._show_busy()
            poll()
            if isinstance(task, StoredTask):
                if (warning := task.writer.warning) and not has_notice:
                    self.notify(warning, severity="warning", timeout=20)
                if task.is_entry_late:
                    in_background(
                        self, task.await_entry, lambda _: self.post_message(HistoryCaughtUp())
                    )

        def look_for_first_action() -> None:
            if task.control.live():
                first_action_timer.stop()
                poll()

        timer = self.set_interval(poll_seconds, poll)
        has_ranks = isinstance(task, StoredTask)
        first_action_timer = self.set_interval(
            _FIRST_ACTION_POLL_SECONDS, look_for_first_action, pause=not has_ranks
        )
        in_background(self, partial(task.execute, self.workspace.launcher), ended, must_finish=True)
        self._launched = task
        self._show_busy()
        self.focus_main()
        return True

    def on_button_pressed(self) -> None:
        if self.is_busy:
            self.workspace.stop()
        else:
            self.start()

    def _show_busy(self) -> None:
        self.button.label = "Stop" if self.is_busy else self.VERB
        self.button.variant = "error" if self.is_busy else "primary"
        self.post_message(StatusChanged())
        self.refresh_bindings()
