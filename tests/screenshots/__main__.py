"""`python -m tests.screenshots [NAME...]` makes screenshots/ from the real app, on real runs.

The job of 1,024 ranks is generated.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from pipetui.lessons.progress import note_first_launch
from tests import jobs
from tests.megatron_jobs import EXAMPLE
from tests.screenshots.painting import paint, snapshot
from tests.terminal.driver import PIPETUI, Terminal

FOLDER = Path(__file__).parents[2] / "screenshots"
SIZE = 150, 42
FRAME_SECONDS = 0.125


def save(app, name):
    app.read(1)
    paint(snapshot(app.screen)).save(FOLDER / f"{name}.png", optimize=True)
    print(f"screenshots/{name}.png")


def press(app, *keys):
    for key in keys:
        app.press(*filter(None, [key]))
        app.read(0.3)


def work(app, key="^r"):
    """Starts the tab's work, and waits for its end."""
    app.press(key)
    app.expect(r"\^c Stop")
    while "^c Stop" in app.screen.display[-1]:
        app.read_until_quiet(2.5)


def run():
    with Terminal("quickstart", "--schedule=gpipe", size=SIZE) as app:
        app.expect("predicted")
        work(app)
        press(app, "^f", "right")
        work(app)
        work(app, "r")
        save(app, "run")
        press(app, "p")
        save(app, "against-prediction")


def live():
    flags = "--processes=4", "--emulate=150", "--steps=3", "--warmup=0"
    with Terminal(*flags, size=(120, 41)) as app:
        app.expect("predicted")
        app.press("^r")
        app.expect("● live")
        frames = []
        while "step 3" not in app.text:
            frames.append(snapshot(app.screen))
            app.read(FRAME_SECONDS)
    save_gif("live", frames, FRAME_SECONDS)


def save_gif(name, frames, seconds):
    pictures = [paint(frame) for frame in frames]
    # One palette for all, taken from a few frames side by side.
    some = pictures[:: -(-len(pictures) // 6)]
    sheet = Image.new("RGB", (some[0].width * len(some), some[0].height))
    for place, picture in enumerate(some):
        sheet.paste(picture, (place * picture.width, 0))
    colours = sheet.quantize(200, Image.Quantize.MAXCOVERAGE)
    first, *rest = (p.quantize(palette=colours, dither=Image.Dither.NONE) for p in pictures)
    first.save(
        FOLDER / f"{name}.gif", save_all=True, append_images=rest, duration=seconds * 1e3, loop=0
    )
    print(f"screenshots/{name}.gif")


def editing():
    """An empty key holds the frame, to be read."""
    pause = [""] * 3
    keys = ["down", *["right"] * 3, "shift+left", *pause, "shift+left", *pause * 2, "u", "u", ""]
    keys += ["S", *pause, "down", "down", "end", *["left"] * 9, "shift+right", *pause]
    with Terminal("--processes=4", "--microbatches=4", size=(100, 28)) as app:
        app.expect("predicted")
        press(app, "e")
        frames = []
        for key in ["", *keys]:
            press(app, key)
            frames.append(snapshot(app.screen))
    save_gif("editing", frames, 0.55)


def explain():
    with Terminal("--processes=4", "--microbatches=6", size=(100, 28)) as app:
        app.expect("predicted")
        press(app, "^t", "^f", "^f", *["right"] * 7)
        save(app, "why-idle")


def compare():
    with Terminal("--processes=4", size=(190, 50)) as app:
        app.expect("predicted")
        app.press("f3")
        app.expect("Microbatches held")
        save(app, "compare")


def sweep():
    with Terminal("--steps=40", size=SIZE) as app:
        app.expect("predicted")
        press(app, "f4", "^f", *["down"] * 5, "space", "escape")
        work(app)
        press(app, "end")
        save(app, "sweep")


def plan():
    flags = "--processes=4", "--microbatches=5", "--latency=0.2"
    with Terminal(*flags, size=SIZE) as app:
        app.expect("predicted")
        press(app, "f6", "^f", "down", "down", "3", "escape")
        work(app)
        save(app, "plan")


def estimate():
    with Terminal("plan", str(EXAMPLE), "--gpu=H100", size=(104, 55)) as app:
        app.expect("with the assumptions")
        save(app, "estimate")


def cluster():
    flags = "--model=llama-3.1-70b", "--gpu=H100", "--processes=4", "--microbatches=16"
    with Terminal(*flags, "--tensor-parallel=2", "--data-parallel=16", size=SIZE) as app:
        app.expect("estimated")
        save(app, "cluster")


def learn():
    with Terminal("learn", "2", size=(110, 34)) as app:
        app.expect("Lesson 2")
        press(app, *["right"] * 3, "n", "enter", "n", "right")
        save(app, "learn")


def job_map():
    def slowness(_step, rank, stage):
        return (2 if rank == 555 else 1) * (1.1 if stage == 7 else 1)

    with tempfile.TemporaryDirectory() as folder:
        shape = {"processes": 8, "replicas": 128, "microbatches": 8}
        jobs.write(Path(folder), steps=12, slowness=slowness, **shape)
        with Terminal("open", folder, size=(80, 24)) as app:
            app.expect("Findings")
            press(app, "M")
            save(app, "job-map")


def history():
    """Shows what the scenes before it ran."""
    with Terminal(size=SIZE) as app:
        app.expect("predicted")
        app.press("f5")
        app.expect("finished")
        save(app, "history")


SCENES = {
    scene.__name__: scene
    for scene in (
        run,
        live,
        editing,
        explain,
        compare,
        sweep,
        plan,
        estimate,
        cluster,
        learn,
        job_map,
        history,
    )
}

with tempfile.TemporaryDirectory() as home:
    os.environ["PIPETUI_HOME"] = home
    note_first_launch()
    subprocess.run([PIPETUI, "calibrate"], check=True)
    for scene in sys.argv[1:] or SCENES:
        SCENES[scene]()
