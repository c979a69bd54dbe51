"""Opening, saving and reloading, with the questions that go with them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from textual.app import App

from pipetui.errors import InputError
from pipetui.settings.kinds import is_schedule_file
from pipetui.text import printable
from pipetui.tui.dialogs import SaveAs, confirm
from pipetui.tui.messages import SettingsChosen
from pipetui.tui.picker import Picker
from pipetui.tui.workspace import Workspace

_OPENABLE = (".toml", ".csv", ".jsonl", ".json", ".json.gz")


class ProfileActions:
    def __init__(self, app: App[object], workspace: Workspace, changed: Callable[[], None]) -> None:
        self._app, self._workspace, self._changed = app, workspace, changed

    def pick(self) -> None:
        picker = Picker("Open a profile, schedule, recording or trace", _OPENABLE)
        self._app.push_screen(picker, self._open)

    def save(self) -> None:
        if path := self._workspace.own_file:
            self._attempt(self._workspace.save, path, "Saved")
        else:
            self.save_as()

    def save_as(self) -> None:
        workspace, path = self._workspace, self._workspace.profile.path
        suggestion = workspace.own_file or (f"my-{path.name}" if path else "pipeline.toml")
        explanation = "The file to write. Comments in the open profile are kept."
        dialog = SaveAs("Save the profile", explanation, str(suggestion), workspace.save)
        self._app.push_screen(dialog, lambda _: self._changed())

    def reload(self) -> None:
        if path := self._workspace.profile.path:
            self._attempt(self._workspace.open, path, "Reloaded")
        else:
            self._app.notify("No profile is open, so there is nothing to reload.")

    def unless_unsaved(self, verb: str, proceed: Callable[[], object]) -> None:
        """Only changes to the user's own file are worth a question."""
        path = self._workspace.own_file
        if path and self._workspace.is_unsaved:
            confirm(self._app, f"Your changes to {path.name} have not been saved.", verb, proceed)
        else:
            proceed()

    def _open(self, path: Path | None) -> None:
        if path is None:
            return
        if path.suffix.lower() == ".toml":
            self.unless_unsaved(
                "Discard", lambda: self._attempt(self._workspace.open, path, "Opened")
            )
        elif is_schedule_file(path.name):
            settings = replace(self._workspace.profile.settings, schedule=str(path.absolute()))
            self._app.post_message(SettingsChosen(settings))
        else:
            from pipetui.tui.recording.screen import RecordingScreen

            self._app.push_screen(RecordingScreen([path]))

    def _attempt(self, action: Callable[[Path], None], path: Path, done: str) -> None:
        try:
            action(path)
        except InputError as error:
            self._app.notify(printable(str(error)), severity="error", timeout=12, markup=False)
        else:
            self._app.notify(f"{done} {printable(path.name)}", timeout=2, markup=False)
            self._changed()
