"""Writing a timeline to a file, in the format that the file's suffix names."""

from collections.abc import Callable
from pathlib import Path

from pipetui.errors import InputError
from pipetui.files import write_text
from pipetui.render.timeline.svg import write_svg
from pipetui.schedules.cautions import export_cautions
from pipetui.schedules.csv_format import write_csv
from pipetui.text import listed
from pipetui.timeline.model import Timeline
from pipetui.traces.chrome import write_chrome_trace


def _write_schedule(timeline: Timeline) -> str:
    return write_csv(timeline.whole_schedule())


FORMATS: dict[str, tuple[str, Callable[[Timeline], str]]] = {
    ".json": ("a Chrome trace", write_chrome_trace),
    ".svg": ("a picture", write_svg),
    ".csv": ("torch's schedule", _write_schedule),
}


def check_export_path(path: Path) -> None:
    """Refuse a name before the work that would fill the file is done."""
    if path.suffix.lower() not in FORMATS:
        choices = listed(f"{suffix} for {what}" for suffix, (what, _) in FORMATS.items())
        raise InputError(f"Cannot export to {path}: end the name with {choices}.")


def export_timeline(timeline: Timeline, path: Path) -> list[str]:
    """Returns what whoever runs the file must be told."""
    check_export_path(path)
    _, write = FORMATS[path.suffix.lower()]
    write_text(path, write(timeline))
    return export_cautions(timeline.schedule()) if write is _write_schedule else []
