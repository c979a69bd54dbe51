"""Installs pipetui in a clean venv outside the checkout, and runs a bundled profile in the app.

`python -m tests.terminal.check_install [wheel|git]`
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.terminal.driver import Terminal

ROOT = Path(__file__).parents[2]


def main(source):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        pip = [folder / "venv/bin/pip", "-q"]
        if source == "wheel":
            subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, ROOT], check=True)
            (package,) = folder.glob("pipetui-*.whl")
        else:
            package = f"git+{ROOT.as_uri()}"
        install = [*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", package]
        subprocess.run(install, check=True)
        program, home = folder / "venv/bin/pipetui", str(folder / "home")
        with Terminal("quickstart", program=program, cwd=folder, PIPETUI_HOME=home) as app:
            app.expect(r"(?s)quickstart\.toml.*1F1B · predicted")
            app.press("^r")
            app.expect(r"(?s)finished.*1F1B · measured", seconds=240)
            for key, sign in (
                ("f3", "Timelines"),
                ("f4", "Sweep"),
                ("f5", "finished"),
                ("f6", "Plan"),
            ):
                app.press(key)
                app.read(0.5)
                app.expect(sign)
            app.press("^q")
            assert app.finish() == 0, app.text
    print(f"The {source} install opened the app and finished a run.")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "wheel")
