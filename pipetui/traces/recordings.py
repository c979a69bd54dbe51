"""Reading a recording's files, which may still be growing."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipetui.errors import InputError
from pipetui.events.codec import decode
from pipetui.events.records import Closed, Header, Record, StepBegan
from pipetui.files import reason
from pipetui.text import MIB
from pipetui.timeline.model import Timeline
from pipetui.traces.assembly import Assembler, Step
from pipetui.traces.clocks import Clocks
from pipetui.traces.limits import steps_to_keep
from pipetui.traces.loaded import RECORDING, LoadedJob, Pipeline, Progress, name_ranks
from pipetui.traces.rank_status import rank_statuses

_MAX_LINE_BYTES = 16 * MIB
# Files are read side by side, so that a long recording is never in memory all at once.
_MAX_LEAD_STEPS = 3


class NotYetError(InputError):
    """The recording lacks something that a running job may still write."""


class _RankFile:
    """Opened afresh for each read: a job can have more ranks than a process has open files."""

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
        """Also notes the file's size, which is as far as reads go until the next call."""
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

    def read(self, take: Callable[[Record], None]) -> bool:
        """Hand over records until a header or a step's start. Returns whether there was a line."""
        start = self.position
        try:
            with self.path.open("rb") as file:
                file.seek(start)
                while self.has_more and self._take_line(file.readline(_MAX_LINE_BYTES), take):
                    pass
        except OSError as error:
            raise NotYetError(f"Cannot read {self.path}: {reason(error)}.") from error
        return self.position > start

    def _take_line(self, line: bytes, take: Callable[[Record], None]) -> bool:
        """Returns whether to read on."""
        record = None
        try:
            if len(line) == _MAX_LINE_BYTES:
                raise InputError("the line is too long to be a record")
            if line.strip():
                record = decode(line)
        except InputError as error:
            if line.endswith(b"\n") or len(line) == _MAX_LINE_BYTES:
                raise self._fault(error) from None
            self.is_cut_off = True
            return False
        if record is not None:
            try:
                take(record)
            except InputError as error:
                raise self._fault(error) from None
        if not self.steps_begun:
            # The first step's time tells one run from another.
            self._opening += line
        self.is_cut_off = False
        self.position += len(line)
        self.line += line.endswith(b"\n")
        self.steps_begun += isinstance(record, StepBegan)
        return bool(line) and not isinstance(record, Header | StepBegan)

    def _fault(self, error: InputError) -> InputError:
        kind = NotYetError if isinstance(error, NotYetError) else InputError
        return kind(f"{self.path}, line {self.line + 1}: {error}.")


@dataclass
class _Group:
    """The files of one pipeline, by rank within it."""

    ranks: tuple[int, ...]
    files: dict[int, _RankFile] = field(default_factory=dict)
    assembler: Assembler = field(default_factory=lambda: Assembler(Clocks()))
    steps: deque[Step] = field(default_factory=deque)
    step_count: int = 0
    unfinished: Timeline | None = None

    @property
    def missing(self) -> list[int]:
        return [number for rank, number in enumerate(self.ranks) if rank not in self.files]

    def read(self, report: Callable[[], None]) -> None:
        has_news = False
        while sum(map(self._read_step, self._within_lead())):
            has_news = True
            report()
        if has_news:
            self.unfinished = self.assembler.under_way()

    def _within_lead(self) -> list[int]:
        slowest = min(file.steps_begun for file in self.files.values())
        return [r for r, f in self.files.items() if f.steps_begun <= slowest + _MAX_LEAD_STEPS]

    def _read_step(self, rank: int) -> bool:
        def take(record: Record) -> None:
            if isinstance(record, Header):
                raise InputError("a second header: each file holds one rank of one run")
            if step := self.assembler.feed(rank, record):
                self.steps.append(step)
                self.step_count += 1
                while len(self.steps) > steps_to_keep(step.timeline.size):
                    self.steps.popleft()

        return self.files[rank].has_more and self.files[rank].read(take)

    def snapshot(self) -> Pipeline:
        ahead = set(self.files) - set(self._within_lead())
        return Pipeline(
            ranks=self.ranks,
            steps=tuple(step.timeline for step in self.steps),
            step_count=self.step_count,
            unfinished=self.unfinished,
            figures=tuple(step.figures for step in self.steps),
            statuses=rank_statuses(self.assembler, ahead),
            last_written=max(file.status.st_mtime for file in self.files.values()),
        )


class RecordingReader:
    """Each `read` takes in what was written since the last, and starts over for a new run."""

    def __init__(self) -> None:
        self._files: dict[Path, _RankFile] = {}
        self._headless: list[_RankFile] = []
        self._groups: dict[tuple[int, ...], _Group] = {}

    def read(self, paths: Sequence[Path], progress: Progress | None = None) -> LoadedJob:
        if self._files.keys() - set(paths) or any(f.was_replaced() for f in self._files.values()):
            self._files, self._headless, self._groups = {}, [], {}
        for path in paths:
            if path not in self._files:
                self._files[path] = _RankFile(path)
                self._headless.append(self._files[path])
        for file in list(self._headless):
            self._read_header(file)
        groups = [self._groups[ranks] for ranks in sorted(self._groups)]
        whole = [group for group in groups if not group.missing]
        missing = [number for group in groups for number in group.missing]
        if not whole:
            raise NotYetError(
                f"The recording has no file for {name_ranks(missing)}. Each rank writes its own: "
                "copy them all into one folder."
                if missing
                else f"{paths[0]} holds no whole record yet."
            )
        files = [file for group in whole for file in group.files.values()]
        total = sum(file.status.st_size for file in files)

        def report() -> None:
            if progress:
                progress(min(total, sum(file.position for file in files)), total)

        for group in whole:
            group.read(report)
        notes = [
            f"{file.path.name} is cut off in line {file.line + 1}, and is read up to there."
            for file in files
            if file.is_cut_off
        ]
        notes += [f"{file.path.name} holds no whole record." for file in self._headless]
        if missing:
            notes.append(f"Pipelines that lack a file are left out: {name_ranks(missing)}.")
        return LoadedJob(RECORDING, tuple(group.snapshot() for group in whole), tuple(notes))

    def _read_header(self, file: _RankFile) -> None:
        def take(header: Record) -> None:
            if isinstance(header, Closed) and header.error:
                raise InputError(f"the rank failed before it began: {header.error[:300]}")
            if not isinstance(header, Header):
                raise InputError("a recording starts with a header")
            Assembler().feed(header.rank, header)  # checks the sizes before they are used
            ranks = tuple(header.group or range(header.processes))
            if len(ranks) != header.processes:
                raise InputError("the header's group does not list one rank for each process")
            group = self._groups.get(ranks) or _Group(ranks)
            if other := group.files.get(header.rank):
                raise InputError(
                    f"rank {ranks[header.rank]} is in {other.path} too: open one run at a time"
                )
            try:
                group.assembler.feed(header.rank, header)
            except InputError as error:
                # A job that starts again in the same folder replaces its files one by one.
                raise NotYetError(str(error)) from None
            group.files[header.rank], self._groups[ranks] = file, group
            self._headless.remove(file)

        file.read(take)
