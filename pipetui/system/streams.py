"""Standard output and error that never interrupt the work, whatever is at their other end."""

import codecs
import io
import os
import sys
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_LOOK_ALIKE = "pipetui-look-alike"
# Stand-ins for signs that the terminal's encoding lacks: one cell each, to keep pictures' shape.
_PLAIN = {
    sign: plain
    for plain, signs in {
        "-": "–−─━┄▁▂░",
        "=": "═▃▄▅",
        "|": "‖│┊▏▎▕↕",
        "+": "└├┤┬┴╭╮╯╰┏┓┗┛✓",
        "%": "▓",
        "#": "▀▆▇█▉▊▋▌▍■",
        ":": "▒",
        ".": "…·",
        "*": "•●◆★" + "".join(map(chr, range(0x2801, 0x2900))),  # Braille draws the plots
        "o": "□◇○",
        "x": "×✗",
        "~": "≈",
        "<": "‹←≤◀",
        ">": "›→▶▸≥",
        "^": "↑⇧▲△",
        "v": "↓▼▾▽",
        "/": "↗✎",
        "\\": "↘",
        " ": "\u2800",
    }.items()
    for sign in signs
}


class _Outlet(io.FileIO):
    """An output that never raises. After a failed write it keeps the `error` and drops the rest."""

    error: OSError | None = None

    def write(self, data: "ReadableBuffer", /) -> int:
        if not self.error:
            try:
                return super().write(data)
            except OSError as error:
                self.error = error
        return memoryview(data).nbytes


def guard_streams() -> None:
    """Replaces standard output and error with streams that never raise.

    A run is then still stored, and a plan still saved, when nobody reads their output.
    """
    codecs.register_error(_LOOK_ALIKE, _look_alike)
    # A stream that was closed gets a stand-in, or the next file to be opened would take its place.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdin = sys.stdin or io.StringIO()
    sys.stdout, sys.stderr = _guarded(1, sys.stdout), _guarded(2, sys.stderr)


def output_error() -> OSError | None:
    """Why some of standard output could not be written."""
    sys.stdout.flush()
    outlet = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return outlet.error if isinstance(outlet, _Outlet) else None


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _guarded(descriptor: int, stream: TextIO | None) -> TextIO:
    return io.TextIOWrapper(
        io.BufferedWriter(_Outlet(descriptor, "w", closefd=False)),
        encoding=stream.encoding if stream else None,
        errors=_LOOK_ALIKE,
        line_buffering=descriptor == 2,
    )


def _look_alike(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    signs = error.object[error.start : error.end]
    return "".join(_PLAIN.get(sign, "?") for sign in signs), error.end
