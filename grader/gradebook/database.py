"""Opening the gradebook: one run at a time, migrated, and safe from several threads."""

import random
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from grader.errors import GraderError, UsageError
from grader.gradebook.schema import MIGRATIONS

T = TypeVar("T")

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._lock = threading.RLock()

    def run(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._connection:
            self._connection.execute("BEGIN")
            yield

    def erase_deleted(self) -> None:
        """Rewrite the file, so that no deleted row lingers in a free page or in the log."""
        self.run("VACUUM")
        self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def copy_to(self, path: Path) -> None:
        self.run("VACUUM INTO ?", str(path))


@contextmanager
def open_database(
    path: Path | None, on_wait: Callable[[], None] = lambda: None
) -> Iterator[Database]:
    """The gradebook at `path`, held against other runs; or, for None, one that vanishes."""
    try:
        with closing(_connect(path, on_wait)) as connection:
            _migrate(connection, path)
            yield Database(connection)
    except sqlite3.DatabaseError as error:
        advice = "Nothing recorded earlier is lost: free some disk space and run the command again."
        if not isinstance(error, sqlite3.OperationalError):
            advice = "Bring back a copy with `grader restore`."
        raise GraderError(f"{path or 'The trial gradebook'}: {error}. {advice}") from error


def _connect(path: Path | None, on_wait: Callable[[], None]) -> sqlite3.Connection:
    while True:
        connection = sqlite3.connect(
            path or "", timeout=0, isolation_level=None, check_same_thread=False
        )
        try:
            # The lock lasts until the connection closes or the process dies. With it, the
            # write-ahead log needs no shared memory, and so works on a network drive.
            connection.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = NORMAL; BEGIN EXCLUSIVE; COMMIT;"
            )
        except sqlite3.Error as error:
            connection.close()
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            on_wait()
            time.sleep(random.uniform(0.1, 0.3))
        else:
            return connection


def _migrate(connection: sqlite3.Connection, path: Path | None) -> None:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise UsageError(f"{path} was written by a newer keras-grader. Upgrade this one.")
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")


def to_json(kind: type[T], record: T) -> str:
    return _adapter(kind).dump_json(record).decode()


def from_json(kind: type[T], text: str) -> T:
    record: T = _adapter(kind).validate_json(text)
    return record
