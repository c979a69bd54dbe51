"""Reading and writing the history."""

import json
import math
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from pipetui.base.errors import InputError
from pipetui.base.text import printable
from pipetui.history import filters, serialize
from pipetui.history.checking import checked, require
from pipetui.history.database import (
    BRIEF_SECONDS,
    PATIENCE_SECONDS,
    HistoryError,
    connect,
    explained,
    history_path,
    transaction,
)
from pipetui.history.entries import DAMAGED, KILLED, OF_LESSON, PARTIAL, RUN, SWEEP, HistoryEntry
from pipetui.history.environment import (
    describe_environment,
    environment_text,
    is_alive,
    is_elsewhere,
    this_process,
)
from pipetui.jobs.job import Job
from pipetui.jobs.stages import stage_contents
from pipetui.runs.launcher.ranks import Verification
from pipetui.runs.state import RunState
from pipetui.runs.task import Status
from pipetui.runs.throughput import Throughput
from pipetui.settings.model import Settings
from pipetui.timeline.model import Timeline
from pipetui.traces.assembly import StepFigures
from pipetui.traces.limits import steps_to_keep

# How much is kept of each run, and of each configuration of a sweep.
STORED_TIMELINES = 10
STORED_SPANS = 20_000
MAX_NAME_LENGTH = 200
_UNREADABLE = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, zlib.error
_STATUSES = {*Status, KILLED, PARTIAL}
_YEAR_3000 = 32_503_680_000
_DERIVED = {"status": filters.STATUS, "ended": filters.ENDED, "peak_bytes": filters.PEAK_BYTES}
_ENTRY = ", ".join(_DERIVED.get(field.name, field.name) for field in fields(HistoryEntry))

# By configuration. A timeline is left out where later ones would only push it out again.
RoundSteps = Mapping[int, tuple[StepFigures, Timeline | None]]


def timelines_to_store(timeline: Timeline) -> int:
    return steps_to_keep(timeline.size, STORED_TIMELINES, STORED_SPANS)


class StoredStep(NamedTuple):
    """One step's figures, with its place in the entry."""

    round: int
    configuration: int
    launch: int
    figures: StepFigures


class Details(NamedTuple):
    """Where an entry was measured, and its `content`: a run's job, or a sweep's grid."""

    environment: dict[str, Any]
    content: dict[str, Any]


@contextmanager
def open_history(
    *, write: bool = False, path: Path | None = None, patience: float = PATIENCE_SECONDS
) -> Iterator["History"]:
    """The history, for use on one thread. Any fault of the file is raised as HistoryError."""
    path = path or history_path()
    with closing(connect(path, write=write, patience=patience)) as connection, explained(path):
        yield History(connection, path)


class History:
    """The entries of an open history file, with their steps and timelines."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self.path = path
        self._connection = connection
        self._execute = connection.execute
        connection.text_factory = _text_or_bytes
        connection.create_function("is_alive", 2, _is_alive)

    def transaction(self) -> AbstractContextManager[None]:
        """A block whose changes are stored all together, or not at all."""
        return transaction(self._connection)

    def count(self, matching: str = "") -> int:
        condition, values = filters.where(matching)
        query = f"SELECT count(*) FROM entries WHERE {condition}"
        return int(self._execute(query, values).fetchone()[0])

    def entries(
        self,
        matching: str = "",
        sort: str = "date",
        *,
        descending: bool = True,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[HistoryEntry]:
        condition, values = filters.where(matching)
        clauses = f"{condition} ORDER BY {filters.order_by(sort, descending)} LIMIT ? OFFSET ?"
        return self._entries(clauses, [*values, -1 if limit is None else limit, offset])

    def entry(self, entry_id: int) -> HistoryEntry:
        if (entry := self._listed(entry_id)).status == DAMAGED:
            raise HistoryError(f"Entry {entry_id} is damaged, and can only be deleted.")
        return entry

    def _listed(self, entry_id: int) -> HistoryEntry:
        """The entry as a list shows it, even if it is damaged."""
        if 0 < entry_id < 1 << 63 and (found := self._entries("id = ?", [entry_id])):
            return found[0]
        raise InputError(f"There is no entry {entry_id} in the history.")

    def latest(self, kind: str, limit: int) -> list[HistoryEntry]:
        return _undamaged(self._entries("kind = ? ORDER BY id DESC LIMIT ?", [kind, limit]))

    def recent_runs(self, limit: int, source: str = "%") -> list[HistoryEntry]:
        """The latest runs that measured anything, newest first, but for those of lessons."""
        clauses = (
            "kind = ? AND source LIKE ? AND steps > 0 AND label NOT GLOB ? ORDER BY id DESC LIMIT ?"
        )
        return _undamaged(self._entries(clauses, [RUN, source, f"{OF_LESSON}*", limit]))

    def details(self, entry_id: int) -> Details:
        self.entry(entry_id)
        query = "SELECT environment, content FROM details WHERE entry = ?"
        with self.unpacking():
            details = Details(*map(json.loads, self._execute(query, [entry_id]).fetchone()))
            # These values are printed as they are, so they must be valid JSON.
            json.dumps([details.environment, details.content.get("other_load")], allow_nan=False)
            require(environment_text(details.environment))
            return details

    def steps(self, entry_id: int) -> list[StoredStep]:
        rows = self._execute(
            f"SELECT round, configuration, launch, {serialize.FIGURE_COLUMNS} FROM steps "
            "WHERE entry = ? ORDER BY round, configuration",
            [entry_id],
        )
        with self.unpacking():
            unpack = serialize.unpack_figures
            return [checked(StoredStep(r[0], r[1], r[2], unpack(r[3:]))) for r in rows]

    def throughput(self, entry: HistoryEntry) -> Throughput:
        query = "SELECT tokens_per_second FROM steps WHERE entry = ? AND NOT warmup ORDER BY round"
        rates = [rate for (rate,) in self._execute(query, [entry.id]) if rate]
        content = self.details(entry.id).content
        with self.unpacking():
            job, load = serialize.unpack_job(content["job"]), content.get("other_load")
            require(all(0 < rate < math.inf for rate in rates))
            return checked(Throughput(job, rates, entry.peak_bytes, load, entry.id, entry.name))

    def timelines(self, entry_id: int, configuration: int = 0) -> tuple[Timeline, ...]:
        rows = self._execute(
            "SELECT content FROM timelines WHERE entry = ? AND configuration = ? ORDER BY round",
            [entry_id, configuration],
        )
        with self.unpacking():
            return tuple(serialize.unpack_timeline(content) for (content,) in rows)

    def job(self, entry_id: int) -> Job:
        with self.unpacking():
            return serialize.unpack_job(self.details(entry_id).content["job"])

    def run_state(self, entry_id: int) -> RunState:
        """A stored run as it stood at its end. One that was killed counts as failed."""
        entry, content = self.entry(entry_id), self.details(entry_id).content
        if entry.kind != RUN:
            raise InputError(f"Entry {entry_id} is a {entry.kind}, not a run.")
        is_killed, verification = entry.status == KILLED, content.get("verification")
        with self.unpacking():
            job = serialize.unpack_job(content["job"])
            contents = stage_contents(job.settings, job.schedule.stages)
            state = RunState(
                job,
                tuple(step.figures for step in self.steps(entry_id)),
                tuple(replace(step, contents=contents) for step in self.timelines(entry_id)),
                Verification(*map(float, verification)) if verification else None,
                content.get("other_load"),
                status=entry.task_status(killed=Status.FAILED),
                failure="pipetui was killed during this run." if is_killed else entry.failure,
                log=content.get("log", ""),
            )
            require(state.summary)
            return checked(state)

    def begin(
        self, kind: str, label: str, source: str, settings: Settings, content: Mapping[str, Any]
    ) -> int:
        """Adds a running entry that this process owns, and returns its id."""
        values = [kind, time.time(), printable(label), source, Status.RUNNING.value]
        values += [this_process(), json.dumps(settings.as_dict())]
        details = json.dumps(describe_environment()), json.dumps(content)
        with self.transaction():
            entry_id = self._execute(
                "INSERT INTO entries (kind, started, label, source, status, owner, settings) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                values,
            ).lastrowid
            self._execute("INSERT INTO details VALUES (?, ?, ?)", [entry_id, *details])
        assert entry_id is not None
        return entry_id

    def reopen(self, entry_id: int) -> None:
        """Make an entry that has ended this process's to continue."""
        with self.transaction():
            if self.entry(entry_id).status == Status.RUNNING:
                raise InputError(f"Entry {entry_id} is still running.")
            self._update(
                entry_id, status=Status.RUNNING.value, owner=this_process(), ended=None, failure=""
            )

    def touch(self, entry_id: int, started: float) -> None:
        """Shows other machines that the entry's writer lives.

        `started` corrects the entry's start, where a lock delayed `begin`.
        """
        query = "UPDATE entries SET started = min(started, ?), ended = ? WHERE id = ? AND owner = ?"
        if not self._execute(query, [started, time.time(), entry_id, this_process()]).rowcount:
            raise InputError(f"Entry {entry_id} was deleted, or resumed elsewhere, while in use.")

    def add_round(
        self,
        entry_id: int,
        steps: RoundSteps,
        *,
        launch: int = 0,
        tokens_per_second: float | None = None,
        bubble: float | None = None,
    ) -> None:
        """Stores a step of each given configuration, and the medians so far, all or nothing."""
        with self.transaction():
            query = "SELECT coalesce(max(round) + 1, 0) FROM steps WHERE entry = ?"
            (number,) = self._execute(query, [entry_id]).fetchone()
            for index, (figures, timeline) in steps.items():
                row = [entry_id, number, index, launch, *serialize.pack_figures(figures)]
                self._execute(f"INSERT INTO steps VALUES ({', '.join('?' * len(row))})", row)
                if timeline is not None:
                    self._add_timeline(entry_id, index, number, timeline)
            measured = sum(not figures.warmup for figures, _ in steps.values())
            self._execute("UPDATE entries SET steps = steps + ? WHERE id = ?", [measured, entry_id])
            self._update(entry_id, tokens_per_second=tokens_per_second, bubble=bubble)

    def _add_timeline(self, entry_id: int, index: int, number: int, timeline: Timeline) -> None:
        row = [entry_id, index, number, serialize.pack_timeline(timeline)]
        self._execute("INSERT INTO timelines VALUES (?, ?, ?, ?)", row)
        self._execute(
            "DELETE FROM timelines WHERE rowid IN (SELECT rowid FROM timelines "
            "WHERE entry = ? AND configuration = ? ORDER BY round DESC LIMIT -1 OFFSET ?)",
            [entry_id, index, timelines_to_store(timeline)],
        )

    def amend(self, entry_id: int, changes: Mapping[str, Any]) -> None:
        """Set keys of the entry's content."""
        with self.transaction():
            content = json.dumps({**self.details(entry_id).content, **changes})
            self._execute("UPDATE details SET content = ? WHERE entry = ?", [content, entry_id])

    def end(self, entry_id: int, status: Status, failure: str = "", ended: float = 0) -> None:
        ended = ended or time.time()
        self._update(entry_id, status=status.value, failure=printable(failure), ended=ended)

    def rename(self, entry_id: int, name: str) -> None:
        self.entry(entry_id)
        name = " ".join(printable(name).split())
        if len(name) > MAX_NAME_LENGTH:
            raise InputError(f"A name takes at most {MAX_NAME_LENGTH} characters.")
        self._update(entry_id, name=name)

    def delete(self, entry_ids: Iterable[int]) -> None:
        """Deletes all the entries, or none if one is missing or still running on this machine.

        Another machine's writer may be dead already, though it has not been silent for long.
        """
        with self.transaction():
            for entry_id in set(entry_ids):
                is_running = self._listed(entry_id).status == Status.RUNNING
                query = "SELECT owner FROM entries WHERE id = ?"
                (owner,) = self._execute(query, [entry_id]).fetchone()
                if is_running and not is_elsewhere(str(owner)):
                    raise InputError(f"Entry {entry_id} is still running: stop it first.")
                self._execute("DELETE FROM entries WHERE id = ?", [entry_id])

    @contextmanager
    def unpacking(self) -> Iterator[None]:
        """Turns a failure to decode into HistoryError. SQLite cannot see damage inside a value."""
        try:
            yield
        except InputError:
            raise
        except _UNREADABLE as error:
            raise HistoryError(
                f"This entry of the history in {self.path} is damaged, and can only be deleted."
            ) from error

    def _entries(self, clauses: str, values: list[Any]) -> list[HistoryEntry]:
        rows = self._execute(f"SELECT {_ENTRY} FROM entries WHERE {clauses}", values).fetchall()
        return list(map(_entry_of, rows))

    def _update(self, entry_id: int, **columns: object) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        query = f"UPDATE entries SET {assignments} WHERE id = ?"
        self._execute(query, [*columns.values(), entry_id])


def _text_or_bytes(data: bytes) -> str | bytes:
    """A text column's value. Damaged text stays bytes, and so spoils only its own entry."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _is_alive(owner: bytes | None, last_heard: float | None) -> bool:
    return is_alive((owner or b"").decode(errors="replace"), last_heard or 0.0)


def _entry_of(row: Sequence[Any]) -> HistoryEntry:
    *columns, settings = row
    try:
        columns.append(serialize.unpack_settings(json.loads(settings)))
        entry = checked(HistoryEntry(*columns))
        require(0 <= entry.started < _YEAR_3000 and 0 <= (entry.ended or 0) < _YEAR_3000)
        require(entry.kind in (RUN, SWEEP) and entry.status in _STATUSES)
    except _UNREADABLE:
        return HistoryEntry.damaged(row[0])
    return entry


def _undamaged(entries: list[HistoryEntry]) -> list[HistoryEntry]:
    return [entry for entry in entries if entry.status != DAMAGED]


def recent_throughput(source: str, limit: int) -> list[Throughput]:
    """The latest runs from this source that can be read, oldest first."""
    runs = []
    with suppress(InputError), open_history(patience=BRIEF_SECONDS) as history:
        for run in reversed(history.recent_runs(limit, source)):
            with suppress(InputError):
                runs.append(history.throughput(run))
    return runs
