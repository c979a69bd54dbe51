"""The kinds of file that can be exported, by suffix."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from pipetui.base.errors import InputError
from pipetui.base.files import require_writable
from pipetui.base.text import listed

# What each suffix gives. The first is the one to suggest.
Formats = Mapping[str, str]

PICTURES = dict.fromkeys((".png", ".pdf", ".svg"), "a picture")
TIMELINES = PICTURES | {".csv": "torch's schedule", ".json": "a Chrome trace"}
PAGE = {".md": "a page about the plan"}
TABLES = {".csv": "a spreadsheet", ".md": "Markdown", ".tex": "LaTeX", ".json": "JSON"}


def choices_in(formats: Formats) -> str:
    """As in ".png or .pdf for a picture; .csv for a spreadsheet"."""
    suffixes = defaultdict(list)
    for suffix, what in formats.items():
        suffixes[what].append(suffix)
    return "; ".join(f"{listed(some)} for {what}" for what, some in suffixes.items())


def check_path(path: Path, formats: Formats) -> str:
    """The path's suffix. A name is refused before the work that would fill the file is done."""
    if (suffix := path.suffix.lower()) not in formats:
        raise InputError(f"Cannot export to {path}: end the name with {choices_in(formats)}.")
    require_writable(path)
    return suffix
