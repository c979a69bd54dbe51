"""Finishes a run, a lesson and a GPU estimate with what install.py put in a folder, and removes it.

`python -m tests.terminal.check_install FOLDER`
"""

import json
import shutil
import sys
from pathlib import Path

from tests.terminal.driver import Terminal


def finish_the_first_lesson(app):
    app.expect("Lesson 1")
    for keys, done in (
        (["right"], "A backward takes longer"),
        (["n", "right", "right"], "fits. Each rank holds"),
        (["n", *["right"] * 8], "Only one, while"),
        (["n", "enter"], "More ranks give more memory"),
        (["n", "^r"], "as it really ran"),
    ):
        app.press(*keys)
        app.expect(done)


def main(folder):
    where = {
        "program": folder / "venv/bin/pipetui",
        "cwd": folder,
        "PIPETUI_HOME": f"{folder}/home",
    }
    with Terminal("quickstart", **where) as app:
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
        finish_the_first_lesson(app)
        app.press("^q")
        assert app.finish() == 0, app.text
    with Terminal("simulate", "--model=gpt2", "--gpu=H100", size=(120, 80), **where) as estimate:
        assert estimate.finish() == 0 and "MFU" in estimate.text, estimate.text
    with Terminal("learn", "--json", **where) as lessons:
        assert lessons.finish() == 0
        first = json.loads(lessons.output)["lessons"][0]
        assert first["steps_done"] == first["steps"], first
    shutil.rmtree(folder)
    print("The clean install finished a run, a lesson and a GPU estimate.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
