"""Starting the app in a terminal, and leaving nothing behind."""

import gc
import sys

from textual.screen import Screen

from pipetui.base.text import printable
from pipetui.history.writer import finish_writing
from pipetui.lessons.progress import note_first_launch
from pipetui.runs.launcher.launcher import Launcher
from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile
from pipetui.system.crash import explain_crash
from pipetui.system.exits import EXIT_FAILED
from pipetui.tui.app import PipetuiApp
from pipetui.tui.messages import LessonRequested
from pipetui.tui.workspace import Workspace


def tune_interpreter() -> None:
    """Keep a large prediction's thread, and its many objects, from stalling a frame."""
    sys.setswitchinterval(0.001)
    gc.freeze()
    gc.set_threshold(20_000, 5, 5)  # any rarer, and a long run's dead frames pile up
    gc.enable()


def launch(
    profile: Profile,
    first: Screen[None] | LessonRequested | None = None,
    *,
    settings: Settings | None = None,
) -> int:
    """Run the app, and return its exit code. `settings` are unsaved changes to the profile's."""
    tune_interpreter()
    with Launcher() as launcher:
        workspace = Workspace(profile, launcher)
        workspace.choose(settings or profile.settings)
        app = PipetuiApp(workspace, first, offers_lessons=first is None and note_first_launch())
        try:
            app.run()
        except Exception as error:
            app.crash = error
        finally:
            workspace.close()
    code = EXIT_FAILED if app.crash else app.return_code or 0
    sentences = [explain_crash(app.crash)] if app.crash else []
    if code:
        sentences += workspace.rescue()
    for sentence in sentences:
        _tell(sentence)
    app.cancel_exit_deadline()
    finish_writing(_tell)
    return code


def _tell(sentence: str) -> None:
    print(printable(sentence), file=sys.stderr)
