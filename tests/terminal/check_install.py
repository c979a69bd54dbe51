"""Runs a bundled profile in the app that install.py put in a folder, and then removes the folder.

`python -m tests.terminal.check_install FOLDER`
"""

import shutil
import sys
from pathlib import Path

from tests.terminal.driver import Terminal


def main(folder):
    program, home = folder / "venv/bin/pipetui", str(folder / "home")
    with Terminal("quickstart", program=program, cwd=folder, PIPETUI_HOME=home) as app:
        app.expect(r"(?s)quickstart\.toml.*1F1B · P 2 · M 8 · v 1 · predicted")
        app.press("^r")
        app.expect(r"(?s)finished.*1F1B · [^\n]*measured", seconds=240)
        for key, sign in ("f3", "Timelines"), ("f4", "Sweep"), ("f5", "finished"), ("f6", "Plan"):
            app.press(key)
            app.read(0.5)
            app.expect(sign)
        app.press("f7")
        app.expect("Split backwards")
        app.press("enter")
        app.expect("Lesson 1")
        app.press("^q")
        assert app.finish() == 0, app.text
    shutil.rmtree(folder)
    print("The clean install opened the app, finished a run and opened a lesson.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
