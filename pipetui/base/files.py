"""Reading text as people save it, writing without losing anything, and the data folder."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pipetui.base.errors import InputError
from pipetui.base.text import byte_size

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_PIECE = 1 << 16
# Every file that this process has taken input from. No output may replace one.
_inputs: set[str] = set()


def user_path(name: str | os.PathLike[str]) -> Path:
    """The path with ~ expanded. Path.expanduser would raise for a user who does not exist."""
    return Path(os.path.expanduser(name))


def data_folder() -> Path:
    """Where pipetui keeps what it stores. The folder may not exist yet."""
    if home := os.environ.get("PIPETUI_HOME"):
        return user_path(home)
    import platformdirs

    return platformdirs.user_data_path("pipetui")


def protect_input(path: Path) -> None:
    """Keeps outputs from replacing a file that is read by other means than `read_text`."""
    _inputs.add(os.path.abspath(path))


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text with plain newlines, whatever its encoding."""
    data = _first_bytes(path, max_bytes + 1)
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {byte_size(max_bytes)}.")
    not_text = f"{path} is a binary file, or text in an unknown encoding. Save it as UTF-8."
    try:
        text = data.decode(_encoding_of(data))
    except UnicodeDecodeError as error:
        raise InputError(not_text) from error
    if "\0" in text:
        raise InputError(not_text)
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a file of any size, such as a log. A very long line comes in pieces."""
    encoding = _encoding_of(_first_bytes(path, _PIECE))
    with path.open(encoding=encoding, errors="replace") as file:
        yield from iter(partial(file.readline, _PIECE), "")


def _first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(count)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {reason(error)}.") from error
    protect_input(path)
    return data


def _encoding_of(data: bytes) -> str:
    import chardet

    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    return found["encoding"] or "utf-8"


def require_writable(path: Path) -> None:
    """Refuse an output before the work that would fill it is done."""
    require_folder(path)
    _refuse_input(path)


def require_folder(path: Path) -> None:
    if not os.path.isdir(path.parent):
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")


def _refuse_input(path: Path) -> None:
    if not os.path.isfile(path):
        return
    for name in sorted(_inputs):
        if os.path.exists(name) and os.path.samefile(name, path):
            raise InputError(
                f"Cannot write {path}: that would replace the input {name}. Choose another name."
            )


def write_text(path: Path, text: str, *, make_folder: bool = False, updates: bool = False) -> None:
    try:
        data = text.encode()
    except UnicodeEncodeError:
        raise InputError(f"Cannot write {path}: it would hold a name that is not UTF-8.") from None
    write_bytes(path, data, make_folder=make_folder, updates=updates)


def write_bytes(
    path: Path, data: bytes, *, make_folder: bool = False, updates: bool = False
) -> None:
    """Replace the file in one step: a failure leaves the old content intact.

    A file that was read is refused, unless the data `updates` it, as when a profile is saved.
    """
    if not updates:
        _refuse_input(path)
    try:
        if make_folder:
            path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():
            # A device or a pipe is written to, never replaced.
            path.write_bytes(data)
            return
        target = Path(os.path.realpath(path))
        # A random name fits however long the target's is, and is unique in a shared folder.
        scratch = target.parent / f".pipetui-{os.urandom(8).hex()}.tmp"
        try:
            with scratch.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {path}: {reason(error)}.") from error


def reason(error: Exception) -> str:
    """The system's words for a failed file operation."""
    return (getattr(error, "strerror", None) or str(error)).lower()
