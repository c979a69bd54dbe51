"""Installs pipetui in a clean venv. It needs only the standard library, so CI starts it at once.

`python -m tests.terminal.install FOLDER [wheel|git]`
"""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def main(folder, source="wheel"):
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    pip = [folder / "venv/bin/pip", "-q"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, ROOT], check=True)
        (package,) = folder.glob("pipetui-*.whl")
    else:
        package = f"git+{ROOT.as_uri()}"
    install = [*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", package]
    subprocess.run(install, check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
