"""One rank's file of a recording, which may still be growing."""

import os
from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import islice
from operator import length_hint
from pathlib import Path

from pipetui.base.errors import InputError
from pipetui.base.files import reason
from pipetui.base.text import MIB
from pipetui.events.codec import decode, decode_whole_lines
from pipetui.events.records import Record, StepBegan

_MAX_LINE_BYTES = 16 * MIB
_BATCH_BYTES = 1 << 15


class NotYetError(InputError):
    """The recording lacks something that a running job may still write."""


class RankFile:
    """A place in one rank's file.

    The file is opened afresh for each read: a job can have more ranks than a process has open
    files.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.position = 0
        self.line = 0
        self.steps_begun = 0
        self.is_cut_off = False
        self.status = self._stat()
        self._opening = b""

    def _stat(self) -> os.stat_result:
        try:
            return self.path.stat()
        except OSError as error:
            raise NotYetError(f"Cannot read {self.path}: {reason(error)}.") from error

    def was_replaced(self) -> bool:
        """Whether another run's file has taken this one's place.

        Also notes the file's size, which is as far as reads go until the next call.
        """
        before, self.status = self.status, self._stat()
        if self.status.st_size < self.position:
            return True
        if self.status.st_ino == before.st_ino:
            return False
        # A copying tool such as rsync puts a longer file in its place, which reads on.
        try:
            with self.path.open("rb") as file:
                return file.read(len(self._opening)) != self._opening
        except OSError:
            return True

    @property
    def has_more(self) -> bool:
        return self.position < self.status.st_size

    def read(self, take: Callable[[Iterator[Record]], object], most: int = _BATCH_BYTES) -> bool:
        """Gives `take` the records in about `most` more bytes. Returns whether there was a line."""
        try:
            with self.path.open("rb") as file:
                file.seek(self.position)
                data = file.read(min(most, self.status.st_size - self.position))
                if not data.endswith(b"\n"):
                    data += file.readline(_MAX_LINE_BYTES)
        except OSError as error:
            raise NotYetError(f"Cannot read {self.path}: {reason(error)}.") from error
        self.is_cut_off = False
        if len(data) < _MAX_LINE_BYTES and (records := decode_whole_lines(data)):
            self._hand_over(data, records, take)
            return True
        start = self.position
        for line in BytesIO(data):
            if (found := self._records_in(line)) is None:
                self.is_cut_off = True
                break
            self._hand_over(line, found, take)
        return self.position > start

    def _records_in(self, line: bytes) -> list[Record] | None:
        """The line's record, or none if it is blank. None if the rest may yet be written."""
        if len(line) >= _MAX_LINE_BYTES:
            raise self._fault(InputError("the line is too long to be a record"))
        try:
            return [decode(line)] if line.strip() else []
        except InputError as error:
            if line.endswith(b"\n"):
                raise self._fault(error) from None
            return None

    def _hand_over(
        self, data: bytes, records: list[Record], take: Callable[[Iterator[Record]], object]
    ) -> None:
        rest = iter(records)
        try:
            take(rest)
        except InputError as error:
            raise self._fault(error, len(records) - length_hint(rest) - 1) from None
        types = list(map(type, records))
        if not self.steps_begun:
            # The first step's time tells one run from another.
            count = types.index(StepBegan) + 1 if StepBegan in types else None
            self._opening += b"".join(islice(BytesIO(data), count))
        self.position += len(data)
        self.line += data.count(b"\n")
        self.steps_begun += types.count(StepBegan)

    def _fault(self, error: InputError, lines_on: int = 0) -> InputError:
        kind = NotYetError if isinstance(error, NotYetError) else InputError
        return kind(f"{self.path}, line {self.line + lines_on + 1}: {error}.")
