"""The lessons that ship with pipetui, and finding one by its number, its name or its file."""

import os
from functools import cache
from pathlib import Path

from pipetui.base.errors import InputError, did_you_mean
from pipetui.base.files import user_path
from pipetui.base.text import quoted
from pipetui.lessons.model import Lesson
from pipetui.lessons.reading import load_lesson

_FOLDER = Path(__file__).with_name("course")
# In order. Progress is kept by name, so that a new lesson can go anywhere.
NAMES = (
    "why-pipeline",
    "bubble",
    "memory",
    "interleaving",
    "communication",
    "noise",
    "uneven-stages",
    "split-backwards",
    "real-gpus",
    "dualpipe",
    "uneven-microbatches",
    "puzzles",
)


@cache
def bundled_lessons() -> tuple[Lesson, ...]:
    return tuple(load_lesson(_FOLDER / f"{name}.toml", n) for n, name in enumerate(NAMES, start=1))


def find_lesson(name: str) -> Lesson:
    for lesson in bundled_lessons():
        if name.strip().lower() in (str(lesson.number), lesson.name):
            return lesson
    path = user_path(name)
    if os.path.exists(path) or path.suffix or os.sep in name:
        return load_lesson(path)
    hint = did_you_mean(name, NAMES) or f" Give a number from 1 to {len(NAMES)}, or a .toml file."
    raise InputError(f"There is no lesson called {quoted(name)}.{hint}")
