"""`python -m tests.screenshots [NAME...]` makes screenshots/ from the real app on real runs."""

import os
import sys
import tempfile
from pathlib import Path

from PIL import Image

from tests.screenshots.painting import paint, snapshot
from tests.terminal.driver import Terminal

FOLDER = Path(__file__).parents[2] / "screenshots"
SIZE = 140, 40
FRAME_SECONDS = 0.125


def save(app, name):
    app.read(1)
    paint(snapshot(app.screen)).save(FOLDER / f"{name}.png", optimize=True)
    print(f"screenshots/{name}.png")


def press(app, *keys):
    for key in keys:
        app.press(key)
        app.read(0.3)


def finish_a_run(app):
    app.press("^r")
    app.expect(r"\^c Stop")
    while app.child.isalive() and "finished" not in app.text.partition("\n")[0]:
        app.read(0.5)


def run():
    with Terminal("quickstart", "--schedule=gpipe", size=SIZE) as app:
        app.expect("predicted")
        finish_a_run(app)
        press(app, "^f", "right")
        finish_a_run(app)
        save(app, "run")
        press(app, "p")
        save(app, "against-prediction")


def live():
    flags = "--processes=4", "--emulate=150", "--steps=3", "--warmup=0"
    with Terminal(*flags, size=(120, 34)) as app:
        app.expect("predicted")
        app.press("^r")
        app.expect("● live")
        frames = []
        while "step 3" not in app.text:
            frames.append(snapshot(app.screen))
            app.read(FRAME_SECONDS)
    pictures = [paint(frame) for frame in frames]
    colours = pictures[-len(pictures) // 4].quantize(128, Image.Quantize.MAXCOVERAGE)
    first, *rest = (p.quantize(palette=colours, dither=Image.Dither.NONE) for p in pictures)
    first.save(
        FOLDER / "live.gif", save_all=True, append_images=rest, duration=FRAME_SECONDS * 1e3, loop=0
    )
    print("screenshots/live.gif")


def explain():
    with Terminal("--schedule=zb-h1", "--processes=4", size=(80, 24)) as app:
        app.expect("predicted")
        press(app, "^t", *["right"] * 6, "c")
        save(app, "why-idle")


def compare():
    with Terminal(size=(160, 50)) as app:
        app.expect("predicted")
        app.press("f3")
        app.expect("Fastest")
        save(app, "compare")


SCENES = {scene.__name__: scene for scene in (run, live, explain, compare)}

with tempfile.TemporaryDirectory() as home:
    os.environ["PIPETUI_HOME"] = home
    for scene in sys.argv[1:] or SCENES:
        SCENES[scene]()
