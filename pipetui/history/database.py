"""Opening the history file: its schema, its version, and what can be wrong with it."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipetui.errors import InputError
from pipetui.files import data_folder, reason

SCHEMA_VERSION = 1
APPLICATION_ID = int.from_bytes(b"ptui")
BUSY_SECONDS = 10.0

# A run is configuration 0 of its entry. `launch` and `round` say which steps a sweep paired.
_SCHEMA = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, started REAL NOT NULL,
        ended REAL, name TEXT NOT NULL DEFAULT '', label TEXT NOT NULL, source TEXT NOT NULL,
        status TEXT NOT NULL, failure TEXT NOT NULL DEFAULT '', steps INTEGER NOT NULL DEFAULT 0,
        tokens_per_second REAL, bubble REAL, owner TEXT NOT NULL, settings TEXT NOT NULL)""",
    """CREATE TABLE details (
        entry INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
        environment TEXT NOT NULL, content TEXT NOT NULL)""",
    """CREATE TABLE steps (
        entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
        round INTEGER NOT NULL, configuration INTEGER NOT NULL, launch INTEGER NOT NULL,
        step INTEGER NOT NULL, warmup INTEGER NOT NULL, seconds REAL NOT NULL,
        makespan REAL NOT NULL, bubble REAL NOT NULL, tokens_per_second REAL, loss REAL,
        peak_bytes TEXT NOT NULL, buffer_bytes TEXT NOT NULL,
        PRIMARY KEY (entry, round, configuration)) WITHOUT ROWID""",
    """CREATE TABLE timelines (
        entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
        configuration INTEGER NOT NULL, round INTEGER NOT NULL, content BLOB NOT NULL,
        PRIMARY KEY (entry, configuration, round))""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)
_START_AFRESH = "It was left as it is: move it away to start a new history."


class HistoryError(InputError):
    """The history cannot be read or written; the message says why."""


def history_path() -> Path:
    return data_folder() / "history.sqlite3"


def damaged(path: Path, cause: object) -> HistoryError:
    return HistoryError(f"The history in {path} is damaged ({cause}). {_START_AFRESH}")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns SQLite's errors into HistoryError."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:  # a table or a column is missing
            raise damaged(path, error) from error
        raise HistoryError(f"The history in {path} cannot be used: {error}.") from error
    except sqlite3.IntegrityError as error:
        raise HistoryError(f"The entry was deleted from {path} while in use.") from error
    except sqlite3.DatabaseError as error:
        raise damaged(path, error) from error


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Takes the write lock first, so that two processes queue and never deadlock."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def connect(path: Path, *, write: bool) -> sqlite3.Connection:
    """Reading creates nothing: a history that does not exist yet reads as empty."""
    try:
        if write:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.exists():
            return _empty()
    except OSError as error:
        raise HistoryError(f"The history in {path} cannot be used: {reason(error)}.") from error
    # Write-ahead logging needs side files, which a read-only folder cannot hold.
    is_frozen = not (write or os.access(path.parent, os.W_OK) or os.path.exists(f"{path}-wal"))
    address = path.absolute().as_uri() + ("?immutable=1" if is_frozen else "")
    with explained(path):
        connection = sqlite3.connect(address, BUSY_SECONDS, isolation_level=None, uri=True)
        try:
            if _is_blank(connection, path):
                if not write:
                    connection.close()
                    return _empty()
                _create(connection, path)
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            connection.close()
            raise
    return connection


def _empty() -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:", isolation_level=None)
    for statement in _SCHEMA:
        connection.execute(statement)
    return connection


def _is_blank(connection: sqlite3.Connection, path: Path) -> bool:
    """Refuses any file that is neither blank nor a history of this version."""
    application, version, tables = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (application, version, tables) == (0, 0, 0):
        return True
    if version > SCHEMA_VERSION:
        raise HistoryError(
            f"The history in {path} is version {version}, from a newer pipetui; this one reads "
            f"version {SCHEMA_VERSION}. It was left as it is: upgrade pipetui, or set "
            "PIPETUI_HOME to another folder."
        )
    if (application, version) != (APPLICATION_ID, SCHEMA_VERSION):
        raise HistoryError(f"{path} is not a pipetui history. {_START_AFRESH}")
    return False


def _create(connection: sqlite3.Connection, path: Path) -> None:
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # SQLite does not wait for the lock here, and another process may be creating it too.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    with transaction(connection):
        if _is_blank(connection, path):
            for statement in _SCHEMA:
                connection.execute(statement)
