"""Reading text as people save it, writing without losing anything, and the data folder."""

import codecs
import os
from pathlib import Path

from pipetui.errors import InputError
from pipetui.text import byte_size

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def data_folder() -> Path:
    """Where pipetui keeps what it stores. The folder may not exist yet."""
    if home := os.environ.get("PIPETUI_HOME"):
        return Path(home).expanduser()
    import platformdirs

    return platformdirs.user_data_path("pipetui")


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text with plain newlines, whatever its encoding."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {reason(error)}.") from error
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {byte_size(max_bytes)}.")
    try:
        text = _decode(data)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not readable text. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} is a binary file, not text.")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    if b"\0" in data[:2]:
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252")


def write_text(path: Path, text: str) -> None:
    """Replace the file in one step: a failure leaves the old content whole."""
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        if path.exists() and not path.is_file():
            # A device or a pipe is written to, never replaced.
            path.write_text(text, encoding="utf-8", newline="")
            return
        try:
            with scratch.open("w", encoding="utf-8", newline="") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {reason(error)}.") from error


def reason(error: Exception) -> str:
    """The system's words for a failed file operation."""
    return (getattr(error, "strerror", None) or str(error)).lower()
