"""Opening the gradebook, and the locks that make commands take turns."""

import random
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, TypeVar

import psutil
from pydantic import TypeAdapter

from grader.base.errors import GraderError, UsageError
from grader.course import Course
from grader.gradebook.documents import Documents
from grader.gradebook.schema import MIGRATIONS

T = TypeVar("T")

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
_NETWORK_DRIVES = ("nfs", "cifs", "smb", "afp", "afs", "9p", "lustre", "gpfs", "ceph", "fuse")
_SECONDS_TO_WAIT_FOR_A_WRITE = 120


class Database:
    """One connection, which several threads may share."""

    def __init__(self, connection: sqlite3.Connection, documents: Documents) -> None:
        self._connection = connection
        self.documents = documents
        self._lock = threading.RLock()
        self.action: int | None = None
        """The entry of the undo journal that changes are being added to."""

    def run(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """Keep one that writes short, because every other writer waits for it."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield

    def close(self) -> None:
        """After an error, another thread may be in a statement, and closing under it crashes."""
        with self._lock:
            self._connection.close()

    def outlast_power_cuts(self) -> None:
        """Wait for the disk at each commit. That is worth it for what no rerun can bring back."""
        self.run("PRAGMA synchronous = FULL")

    def erase_deleted(self) -> None:
        """Rewrite the file, so that no deleted row lingers in a free page or in the log."""
        self.run("VACUUM")
        self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def copy_to(self, path: Path) -> None:
        self.run("VACUUM INTO ?", str(path))


def gradebook_path(course: Course) -> Path:
    return course.private / "gradebook.sqlite"


def open_gradebook(course: Course) -> AbstractContextManager[Database]:
    return open_database(gradebook_path(course))


@contextmanager
def open_database(path: Path | None) -> Iterator[Database]:
    """The gradebook at `path` or, for None, a temporary one."""
    # A write-ahead log lets others read and write meanwhile, through shared memory. Two machines
    # share no memory, so on a network drive each command has the file to itself.
    mode = "EXCLUSIVE" if path and _is_on_network_drive(path) else "NORMAL"
    setup = f"PRAGMA locking_mode = {mode}; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"
    home = nullcontext(str(path.parent)) if path else TemporaryDirectory(prefix="grader-")
    with _explaining_errors(path), home as folder:
        documents = Documents(Path(folder, "documents"))
        with closing(Database(_connect(path, setup), documents)) as database:
            database.run(f"PRAGMA busy_timeout = {1000 * _SECONDS_TO_WAIT_FOR_A_WRITE}")
            _migrate(database, path)
            yield database


@contextmanager
def lock(
    course: Course, name: Literal["run", "reports"], on_wait: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Wait for whoever holds this lock, and hold it until the block or the process ends.

    `run` is held by whatever adds, grades or deletes attempts, and `reports` while the class
    tables are written. Take `run` first, before opening the gradebook, and `reports` last.
    The lock is an empty SQLite file, because SQLite locks files alike on every system.
    """
    path = course.private / f"{name}.lock"
    with _explaining_errors(path):
        connection = _connect(path, "PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE", cache(on_wait))
    with closing(connection):
        yield


def _connect(
    path: Path | None, setup: str, on_wait: Callable[[], None] = lambda: None
) -> sqlite3.Connection:
    while True:
        connection = sqlite3.connect(
            path or "", timeout=0, isolation_level=None, check_same_thread=False
        )
        try:
            connection.executescript(setup)
        except sqlite3.Error as error:
            connection.close()
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            on_wait()
            time.sleep(random.uniform(0.02, 0.2))
        else:
            return connection


@cache
def _is_on_network_drive(path: Path) -> bool:
    drives = [d for d in psutil.disk_partitions(all=True) if path.is_relative_to(d.mountpoint)]
    drive = max(drives, key=lambda d: len(d.mountpoint), default=None)
    return drive is None or drive.fstype.startswith(_NETWORK_DRIVES) or "remote" in drive.opts


@contextmanager
def _explaining_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
            advice = (
                "The course folder is read-only, or belongs to another user. Make it writable, or "
                "work in a copy of it."
            )
        elif code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            advice = "Nothing recorded earlier is lost: free some disk space and try again."
        elif code == sqlite3.SQLITE_BUSY:
            advice = "Another program is holding the gradebook. Close it and try again."
        else:
            advice = "Bring back a copy with `grader restore`."
        raise GraderError(f"{path or 'The trial gradebook'}: {error}. {advice}") from error


def _migrate(database: Database, path: Path | None) -> None:
    def version() -> int:
        return int(database.run("PRAGMA user_version")[0][0])

    if version() > len(MIGRATIONS):
        raise UsageError(f"{path} was written by a newer keras-grader. Upgrade this one.")
    if version() < len(MIGRATIONS):
        with database.transaction():
            for script in MIGRATIONS[version() :]:  # Another command may just have migrated it.
                for statement in script.split(";"):
                    database.run(statement)
            database.run(f"PRAGMA user_version = {len(MIGRATIONS)}")


def to_json(kind: type[T], record: T) -> str:
    return _adapter(kind).dump_json(record).decode()


def from_json(kind: type[T], text: str) -> T:
    record: T = _adapter(kind).validate_json(text)
    return record
