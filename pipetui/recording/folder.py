"""Writing ranks' files into a recording's folder. A failure never stops the training."""

import re
from contextlib import suppress
from io import FileIO
from itertools import count
from pathlib import Path

from pipetui.base.files import reason
from pipetui.recording.faults import warn

_RANK_FILE = re.compile(r"rank-([0-9]+)\.jsonl")


def rank_path(folder: Path, rank: int) -> Path:
    return folder / f"rank-{rank}.jsonl"


def make_room(folder: Path, rank: int, world_size: int) -> None:
    """Move an earlier run's file for this rank aside. Rank 0 also moves those of ranks now gone."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [rank_path(folder, rank)] if rank_path(folder, rank).is_file() else []
    if rank == 0:
        matches = ((path, _RANK_FILE.fullmatch(path.name)) for path in folder.iterdir())
        paths += [path for path, match in matches if match and int(match[1]) >= world_size]
    if paths:
        archives = (folder / f"earlier-{number}" for number in count(1))
        archive = next(s for s in archives if not any((s / path.name).exists() for path in paths))
        archive.mkdir(exist_ok=True)
        for path in paths:
            path.rename(archive / path.name)


class RankWriter:
    """Appends to a rank's file without a buffer, so that what was written survives a crash."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = FileIO(path, "ab")
        self.has_failed = False

    def write(self, lines: bytes) -> None:
        if self.has_failed:
            return
        try:
            while lines:
                lines = lines[self._file.write(lines) :]
        except OSError as error:
            self.has_failed = True
            warn(
                f"pipetui cannot write {self._path}: {reason(error)}. Training goes on unrecorded."
            )

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()
