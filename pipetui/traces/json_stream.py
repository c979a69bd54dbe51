"""Streaming a Chrome trace's events, plain or gzipped, without holding the file in memory."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import ijson

from pipetui.errors import InputError
from pipetui.files import reason

_EVENTS_KEY = "traceEvents"
_GZIP_MARK = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 16
# The keys before the events are few. A file with more than this is some other JSON.
_MAX_HEAD_TOKENS = 2_000_000
_MAX_HEAD_DEPTH = 100
# torch copies names into its traces unescaped, stray bytes included. No name that matters has any,
# and as spaces they do no harm. Nor then does a byte order mark.
_TO_ASCII = bytes(byte if 32 <= byte <= 126 else 32 for byte in range(256))


class _Source:
    def __init__(self, read: Callable[[int], bytes], on_chunk: Callable[[], None]) -> None:
        self._read = read
        self._on_chunk = on_chunk
        self.is_at_end = False

    def read(self, size: int) -> bytes:
        if not size:
            return b""
        try:
            data = self._read(size)
        except EOFError:  # a gzip file that was cut off
            data = b""
        self.is_at_end = not data
        self._on_chunk()
        return data.translate(_TO_ASCII)


class TraceFile:
    """`head` has the top-level values that come before the events."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_cut_off = False
        self.head: dict[str, Any] = {}
        self._prefix = self._read_head()

    def events(self, on_position: Callable[[int], None]) -> Iterator[dict[str, Any]]:
        with self._open(on_position) as source:
            # Fractions come as Decimal: ijson's use_float would refuse a 64-bit address.
            for event in ijson.items(source, self._prefix, buf_size=_CHUNK_BYTES):
                if type(event) is dict:
                    yield event

    def value(self, key: str) -> Any:
        """A top-level value. One that comes after the events costs another pass."""
        if key not in self.head and self._prefix != "item":
            with self._open() as source:
                self.head[key] = next(ijson.items(source, key), None)
        return self.head.get(key)

    def _read_head(self) -> str:
        """Returns ijson's path to the events."""
        builder, depth = ijson.ObjectBuilder(), 0
        with self._open() as source:
            for count, (token, value) in enumerate(ijson.basic_parse(source)):
                if depth == 0 and token == "start_array":
                    return "item"
                if depth == 1 and (token, value) == ("map_key", _EVENTS_KEY):
                    self.head = builder.value
                    return f"{_EVENTS_KEY}.item"
                depth += token.startswith("start_") - token.startswith("end_")
                if not 0 < depth < _MAX_HEAD_DEPTH or count > _MAX_HEAD_TOKENS:
                    break
                builder.event(token, value)
        raise NotATraceError(
            f"{self.path} is neither a pipetui recording nor a trace: it has no {_EVENTS_KEY}."
        )

    @contextmanager
    def _open(self, on_position: Callable[[int], None] = lambda _: None) -> Iterator[_Source]:
        source = None
        try:
            with self.path.open("rb") as raw:
                # read1 hands over what a cut-off gzip file has, where read would lose it.
                file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == _GZIP_MARK else raw
                source = _Source(file.read1, lambda: on_position(raw.tell()))
                yield source
        except (OSError, zlib.error) as error:
            raise InputError(f"Cannot read {self.path}: {reason(error)}.") from error
        except InputError:
            raise
        except (ijson.JSONError, ValueError, ArithmeticError) as error:
            if not (source and source.is_at_end):
                cause = str(error).partition("\n")[0].rstrip(". ")[:100]
                raise InputError(f"{self.path} is not valid JSON ({cause}).") from None
            self.is_cut_off = True


class NotATraceError(InputError):
    """The file is JSON of some other kind."""


def as_number(value: object) -> float | None:
    """A time as traces write it, which some do in quotes."""
    if isinstance(value, bool) or not isinstance(value, int | Decimal | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if abs(number) < 1e19 else None


def as_count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 1 << 63 else None


def as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
