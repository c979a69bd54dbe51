"""What the tabs share: the open profile, the launcher and the one active task."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pipetui.base.errors import InputError
from pipetui.base.files import write_text
from pipetui.base.text import printable, spelled_out
from pipetui.frameworks.job_profile import JobProfile
from pipetui.frameworks.opening import open_file
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.task import Task, TaskState
from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile
from pipetui.sources.machine import calibration_for, machine_key_for
from pipetui.tui.rescue import rescue

if TYPE_CHECKING:
    from pipetui.runs.calibrating import Calibrate

Listener = Callable[[object], None]


class Workspace:
    """What the tabs share. Listeners hear of each change to the profile, with its editor."""

    def __init__(self, profile: Profile, launcher: Launcher) -> None:
        self.profile = profile
        self.launcher = launcher
        self.task: Task[TaskState] | None = None
        self.calibration: Calibrate | None = None
        # The schedule editor's text, while it differs from its file.
        self.draft: str | None = None
        self._stored = profile
        self._form_errors: dict[object, InputError] = {}
        self._listeners: list[Listener] = []

    @property
    def is_unsaved(self) -> bool:
        return self.profile != self._stored or bool(self._form_errors)

    @property
    def own_file(self) -> Path | None:
        """Where Save writes. A bundled profile is never overwritten."""
        return None if self.profile.is_bundled else self.profile.path

    @property
    def title(self) -> str:
        name = printable(self.profile.path.name) if self.profile.path else "untitled"
        if isinstance(self.profile, JobProfile) and not self.profile.path:
            name = printable(self.profile.name)
        return f"{name}*" if self.is_unsaved else name

    def listen(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def begin(self, task: Task[TaskState]) -> None:
        """Make this the active task. There is only one, as tasks would slow each other."""
        if self.task:
            raise InputError(f"A {self.task.NAME} is running. Stop it with ^c, or wait.")
        self.task = task
        if self.calibration:
            self.calibration.paused.set()

    def calibrate(self, *, again: bool) -> "Calibrate | None":
        """The calibration to run in the background, unless there is no call for one."""
        settings = self.profile.settings
        if self.calibration or (calibration_for(settings) and not again):
            return None
        from pipetui.runs.calibrating import Calibrate

        self.calibration = Calibrate(machine_key_for(settings), again=again)
        if self.task:
            self.calibration.paused.set()
        return self.calibration

    def stop(self) -> None:
        if self.task:
            self.task.stop()

    def end(self) -> None:
        self.task = None
        if self.calibration:
            self.calibration.paused.clear()

    def close(self) -> None:
        self.stop()
        if self.calibration:
            self.calibration.stop()

    def edit(self, editor: object, edited: Profile) -> None:
        if self._form_errors.pop(editor, None) or edited != self.profile:
            self.profile = edited
            self._announce(editor)

    def mark_invalid(self, editor: object, problem: InputError) -> None:
        """Note that an editor's form cannot be read, so the profile must not be saved."""
        self._form_errors[editor] = problem

    def choose(self, settings: Settings) -> None:
        """Use these settings. Even equal ones are announced: their schedule file may be new."""
        self.profile = replace(self.profile, settings=settings)
        self._announce(None)

    def open(self, path: Path) -> None:
        """Open a profile or a job. A job's file names no GPU, so the form's GPU is kept."""
        self.profile = self._stored = open_file(path, {"gpu": self.profile.settings.gpu})
        self._announce(None)

    def save(self, path: Path) -> None:
        from pipetui.settings.saving import save_profile

        if self._form_errors:
            problem = next(iter(self._form_errors.values()))
            raise InputError(f"Not saved: {problem}")
        before = self.profile
        self.profile = self._stored = save_profile(before, path, self._stored)
        if self.profile != before:  # the file had been edited elsewhere too
            self._announce(None)

    def rescue(self) -> list[str]:
        """Keeps whatever is unsaved in the data folder, and says where."""
        from pipetui.settings.saving import save_profile

        notes = []
        if self.profile != self._stored:
            name = self.profile.path.name if self.profile.path else "pipeline.toml"
            # One name that TOML cannot hold must not cost the other settings.
            save = partial(save_profile, self.profile, spell=spelled_out)
            notes.append(rescue("settings", name, save))
        if self.draft is not None:
            notes.append(rescue("schedule", "schedule.csv", partial(write_text, text=self.draft)))
        return notes

    def _announce(self, editor: object) -> None:
        self._form_errors.clear()  # every form but the editor's is about to be filled afresh
        for listener in self._listeners:
            listener(editor)
