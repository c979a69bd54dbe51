"""Opening, saving and reloading, with the questions that go with them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from textual.app import App, SystemCommand

from pipetui.base.errors import InputError
from pipetui.frameworks.opening import JOB_SUFFIXES, is_profile_or_job
from pipetui.jobs.shape import without_fixed
from pipetui.schedules.catalog import BY_FAMILY
from pipetui.settings.profiles import bundled_profiles, summary_of
from pipetui.settings.values import is_schedule_file
from pipetui.tui.dialogs import SaveAs, confirm
from pipetui.tui.messages import SettingsChosen
from pipetui.tui.picker import Picker
from pipetui.tui.workspace import Workspace

_OPENABLE = (".toml", ".csv", ".jsonl", ".json", ".json.gz", *JOB_SUFFIXES)


class ProfileActions(App[object], inherit_bindings=False):
    """The part of the app that deals with its profile's file."""

    workspace: Workspace

    def show_status(self) -> None:
        raise NotImplementedError

    def profile_commands(self) -> Iterator[SystemCommand]:
        """The palette's entries for built-in schedules and bundled profiles."""
        for name, built_in in BY_FAMILY.items():
            settings = without_fixed(replace(self.workspace.profile.settings, schedule=name))
            choose = partial(self.post_message, SettingsChosen(settings))
            yield SystemCommand(f"{built_in.title} schedule", built_in.summary, choose, False)
        for name, path in bundled_profiles().items():
            yield SystemCommand(
                f"Profile {name}", summary_of(path), partial(self._open, path), False
            )

    def action_open(self) -> None:
        picker = Picker(
            "Open a profile, job, schedule, recording or trace", _OPENABLE, profiles=True
        )
        self.push_screen(picker, self._open)

    def action_save(self) -> None:
        if path := self.workspace.own_file:
            self._attempt(self.workspace.save, path, "Saved")
        else:
            self.action_save_as()

    def action_save_as(self) -> None:
        workspace, path = self.workspace, self.workspace.profile.path
        suggestion = workspace.own_file or (f"my-{path.name}" if path else "pipeline.toml")
        explanation = "The file to write. Comments in the open profile are kept."
        dialog = SaveAs("Save the profile", explanation, str(suggestion), workspace.save)
        self.push_screen(dialog, lambda _: self.show_status())

    def action_reload(self) -> None:
        settings = self.workspace.profile.settings
        if path := self.workspace.profile.path:
            self._attempt(self.workspace.open, path, "Reloaded")
        elif is_schedule_file(settings.schedule):
            self.workspace.choose(settings)
        else:
            self.notify("No profile is open, so there is nothing to reload.")

    def unless_unsaved(self, verb: str, proceed: Callable[[], object]) -> None:
        """Proceed, but ask first if the user's own file has unsaved changes."""
        path = self.workspace.own_file
        if path and self.workspace.is_unsaved:
            confirm(self, f"Your changes to {path.name} have not been saved.", verb, proceed)
        else:
            proceed()

    def _open(self, path: Path | None) -> None:
        if path is None:
            return
        if is_profile_or_job(path):
            self.unless_unsaved(
                "Discard", lambda: self._attempt(self.workspace.open, path, "Opened")
            )
        elif is_schedule_file(path.name):
            settings = replace(self.workspace.profile.settings, schedule=str(path.absolute()))
            self.post_message(SettingsChosen(settings))
        else:
            from pipetui.tui.recording.screen import RecordingScreen

            self.push_screen(RecordingScreen([path]))

    def _attempt(self, action: Callable[[Path], None], path: Path, done: str) -> None:
        try:
            action(path)
        except InputError as error:
            self.notify(str(error), severity="error", timeout=12)
        else:
            self.clear_notifications()  # an earlier try's error is over
            self.notify(f"{done} {path.name}", timeout=2)
            self.show_status()
