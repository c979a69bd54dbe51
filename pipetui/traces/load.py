"""Opening recordings, profiler traces and exported traces, told apart by what is in them."""

import gc
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pipetui.base.errors import InputError
from pipetui.base.files import protect_input, reason
from pipetui.traces.loaded import LoadedJob, Progress
from pipetui.traces.rank_file import NotYetError
from pipetui.traces.recordings import RecordingReader

_RECORDING_SUFFIX = ".jsonl"
_TRACE_SUFFIXES = (".json", ".json.gz")
_RECORDING_START = re.compile(r'\s*\{\s*"type"\s*:\s*"header"')
# torchtitan and others write each profiled step's traces to a folder of its own.
_STEP_FOLDER = re.compile(r"(iter|iteration|step)[-_]?[0-9]+", re.IGNORECASE)
_RANK_FILE = re.compile(r"rank-[0-9]+\.jsonl")


def load_paths(paths: Sequence[Path], wanted: int | None = None) -> LoadedJob:
    """Read files, or folders of them. The result's `steps` has at least one timeline."""
    loaded = Loader(paths, wanted).read()
    loaded.pipelines[0].require_latest()
    return loaded


class Files(NamedTuple):
    paths: list[Path]
    sizes: list[int]
    are_recordings: bool


def find_files(paths: Sequence[Path]) -> Files:
    try:
        files = list({file.resolve(): file for path in paths for file in _files_of(path)}.values())
        recordings = [file for file in files if _is_recording(file)]
        sizes = [file.stat().st_size for file in files]
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        name = getattr(error, "filename", None) or paths[0]
        fault = NotYetError if isinstance(error, FileNotFoundError) else InputError
        raise fault(f"Cannot read {name}: {reason(error)}.") from error
    if not files:
        raise InputError("Name a recording or a trace to open.")
    if 0 < len(recordings) < len(files):
        other = next(file for file in files if file not in recordings)
        raise InputError(f"{recordings[0]} is a recording and {other} is not: open one kind.")
    return Files(files, sizes, bool(recordings))


class Loader:
    """Reads the same paths again and again. Of a recording, it reads only what is new.

    The step numbered `wanted` is kept, however many follow it.
    """

    def __init__(self, paths: Sequence[Path], wanted: int | None = None) -> None:
        self._paths, self._wanted = list(paths), wanted
        self._recording = RecordingReader(wanted)

    def read(self, progress: Progress | None = None) -> LoadedJob:
        """The job as its files stand. Raises NotYetError for what may pass, such as no folder."""
        files = find_files(self._paths)
        if files.are_recordings:
            for path in files.paths:
                protect_input(path)
            with _collector_paused():
                return self._recording.read(files.paths, progress)
        from pipetui.traces.trace_files import read_traces  # a recording opens sooner without it

        return read_traces(files.paths, files.sizes, self._paths, self._wanted, progress)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A recording is millions of objects and no cycles, so collecting would only take time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path} is not a regular file.")
        return [path]
    folders = [f for f in path.iterdir() if _STEP_FOLDER.fullmatch(f.name) and f.is_dir()]
    inside = _visible_files(path)
    # A job's folder often holds other JSON lines too, such as its metrics.
    recordings = [f for f in inside if _RANK_FILE.fullmatch(f.name) or _has_header(f)]
    inside += [file for folder in sorted(folders) for file in _visible_files(folder)]
    if files := recordings or [f for f in inside if f.name.lower().endswith(_TRACE_SUFFIXES)]:
        return files
    below = sorted([*path.glob("*/rank-0.jsonl"), *path.glob("*/iteration_*")])
    hint = f" Did you mean {below[-1].parent}?" if below else ""
    raise NotYetError(f"{path} holds no recording (.jsonl) and no trace (.json, .json.gz).{hint}")


def _visible_files(folder: Path) -> list[Path]:
    return sorted(f for f in folder.iterdir() if not f.name.startswith(".") and f.is_file())


def _is_recording(path: Path) -> bool:
    return path.name.lower().endswith(_RECORDING_SUFFIX) or _starts_as_recording(path)


def _has_header(path: Path) -> bool:
    return path.name.lower().endswith(_RECORDING_SUFFIX) and _starts_as_recording(path)


def _starts_as_recording(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return bool(_RECORDING_START.match(file.read(100)))
