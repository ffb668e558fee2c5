"""The grader's side of a worker that runs a student's own code.

The worker gets a scratch folder that holds the handout's files. This module only carries requests
and enforces the limits. What the requests mean is settled in `exercises/`.
"""

import os
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory, mkdtemp
from typing import TYPE_CHECKING, Any, Literal, Self

from grader.base.errors import GraderError, WorkerError
from grader.base.files import write_atomically
from grader.base.limits import Limits
from grader.workers.protocol import Header, Payload, TooLarge
from grader.workers.watchdog import TICK, Watch, waits_for_a_core

if TYPE_CHECKING:
    from grader.base.model import Backend
    from grader.workers.pool import Pool

_LARGEST_REPLY = 256 << 20
_GRACE_SECONDS = 2
"""The worker first tries to interrupt the code by itself, and has this long to do so."""
_MOST_FILES = 20_000
_MOST_THREADS = 500
_DEEPEST_FOLDER = 50
_LARGEST_COPY = 1 << 20


@dataclass(frozen=True)
class CodeJob:
    limits: Limits
    key: str
    """This names the files, which are laid out once for all the jobs that have the same key."""
    files: Callable[[], Mapping[str, bytes]]
    """What the scratch folder starts with, by path."""
    private: Path | None = None
    """A file of the course, which the worker must fail to read before it is given any code."""
    trusted: bool = False
    """Whether the instructor lets the code run even where it cannot be confined."""
    backend: "Backend" = "tensorflow"


class Stopped(GraderError):
    """The worker has ended. Only `lost`, with a node of a cluster, is not the code's own doing."""

    def __init__(self, cause: Literal["time", "memory", "disk", "crash", "lost"]) -> None:
        super().__init__(cause)
        self.cause = cause


class SharedFolders:
    """The files that workers may read but not change, laid out once for each key."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._folders: dict[str, TemporaryDirectory[str]] = {}

    def get(self, job: CodeJob) -> Path:
        with self._lock:
            if job.key not in self._folders:
                files, folder = job.files(), TemporaryDirectory(prefix="grader-handout-")
                for name, content in files.items():
                    write_atomically(Path(folder.name, name), content)
                self._folders[job.key] = folder
            return Path(self._folders[job.key].name)

    def clear(self) -> None:
        with self._lock:
            while self._folders:
                self._folders.popitem()[1].cleanup()


class CodeSession(ExitStack):
    """One worker, which is never reused. Use it in a `with` block."""

    def __init__(self, pool: "Pool", job: CodeJob) -> None:
        super().__init__()
        self._pool, self._limits = pool, job.limits
        self._slept = 0.0
        try:
            self._start(job)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def ask(self, request: Header, payload: Payload, seconds: float) -> tuple[Header, bytearray]:
        """Raises Stopped if the worker passes a limit or ends without a proper reply."""
        watch = _CodeWatch(self._process, self._limits)
        watch.scratch, watch.seconds, watch.slept = self._scratch, seconds, self._slept
        try:
            with self._pool.cores, self._pool.watchdog.watching(watch):
                self._process.channel.send(request | {"seconds": seconds}, payload)
                reply = self._process.channel.receive(_LARGEST_REPLY)
        except TooLarge:
            self._process.kill()
            raise WorkerError(
                "The student's code gave a value that is too large to copy, such as a list of a "
                "million numbers. Mark it by hand."
            ) from None
        except (OSError, EOFError, ValueError, RecursionError):
            failure = watch.examine() or Stopped("crash")
            self._process.kill()
            raise failure from None
        self._slept += watch.idle
        if watch.failure or _is_overfull(self._scratch, self._limits):
            self._process.kill()
            raise watch.failure or Stopped("disk")
        return reply

    def _start(self, job: CodeJob) -> None:
        import psutil

        shared = self._pool.folders.get(job)
        self._scratch = Path(mkdtemp(prefix="grader-scratch-")).resolve()
        self.callback(_remove, self._scratch)
        for path in shared.iterdir():  # A notebook may rewrite a small file, so it gets a copy.
            if path.is_file() and path.stat().st_size <= _LARGEST_COPY:
                (self._scratch / path.name).write_bytes(path.read_bytes())
            else:
                _link(path, self._scratch / path.name)
        process = self._process = self._pool.acquire("notebook", job.backend)
        self.callback(self._pool.release, process, False)
        try:
            process.greeting, _ = process.channel.receive()
            if "error" in process.greeting:
                raise WorkerError(process.greeting["error"])
            self.callback(self._end, psutil.Process(process.greeting["pid"]))
            places = {"scratch": str(self._scratch), "shared": str(shared)}
            with NamedTemporaryFile() as outside:
                places |= {"outside": outside.name, "private": str(job.private or outside.name)}
                process.channel.send(places | {"limits": asdict(job.limits)})
                escapes = process.channel.receive()[0]["escapes"]
        except (OSError, EOFError, psutil.Error):
            raise WorkerError("A worker for notebooks did not start.") from None
        if escapes and not job.trusted:
            raise Unconfined(f"a trial worker could {' and '.join(escapes)}")

    @staticmethod
    def _end(worker: Any) -> None:
        """The worker must be gone before its folder is removed, or it could fill it again."""
        import psutil

        with suppress(psutil.Error):
            worker.kill()
            while worker.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.001)


def _remove(scratch: Path) -> None:
    """Folders are first moved to the top, because `rmtree` fails on very deep ones."""
    waiting = [scratch]
    while waiting:
        with suppress(OSError), os.scandir(folder := waiting.pop()) as entries:
            for name in [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]:
                (folder / name).chmod(0o700)
                waiting.append((folder / name).rename(scratch / secrets.token_hex(8)))
    shutil.rmtree(scratch, ignore_errors=True)


def _link(original: Path, link: Path) -> None:
    try:
        link.symlink_to(original)
    except OSError:  # Windows allows links only to some users.
        copy: Any = shutil.copytree if original.is_dir() else shutil.copyfile
        copy(original, link)


class Unconfined(GraderError):
    """A worker could not prove its confinement, so it was given no code."""


@dataclass(eq=False)
class _CodeWatch(Watch):
    """Limits one request. Time asleep counts, and time spent waiting for a core does not."""

    scratch: Path = Path()
    seconds: float = 0
    slept: float = 0
    """How long the worker was idle during its earlier requests."""
    idle: float = 0
    _first: float | None = None

    def _judge(self, worker: Any, start: Header) -> GraderError | None:
        if worker.status() == "zombie" and worker.num_threads() > 1:
            return Stopped("crash")  # Without its first thread, its memory cannot be measured.
        seconds = sum(worker.cpu_times()[:2])
        self._first = seconds if self._first is None else self._first
        if seconds - self._seconds < TICK / 2 and not waits_for_a_core(worker):
            self.idle += TICK
        self._seconds = seconds
        if seconds + self.slept + self.idle > self.limits.cpu_seconds:
            return WorkerError(
                f"The notebook needs more than {self.limits.cpu_seconds} seconds in all. Raise "
                f"`cpu_seconds` in the spec's `[limits]`, or mark its exercises by hand."
            )
        if seconds - self._first + self.idle > self.seconds + _GRACE_SECONDS:
            return Stopped("time")
        if worker.memory_info().rss > start["rss"] + (self.limits.memory_mb << 20):
            return Stopped("memory")
        if worker.num_threads() > _MOST_THREADS:  # Classmates' workers could start none.
            return Stopped("memory")
        return Stopped("disk") if _is_overfull(self.scratch, self.limits, worker.pid) else None


def _is_overfull(scratch: Path, limits: Limits, pid: int | None = None) -> bool:
    size = 0
    try:
        for count, file in enumerate(_entries(str(scratch), _DEEPEST_FOLDER)):
            size += file.st_size
            if count > _MOST_FILES:
                return True
    except (OSError, RecursionError):  # What cannot be measured counts as too much.
        return True
    with suppress(OSError):  # A deleted file takes up room for as long as it is open.
        held = [path.stat() for path in Path(f"/proc/{pid}/fd").iterdir()] if pid else []
        size += sum(file.st_size for file in held if not file.st_nlink)
    return size > limits.scratch_mb << 20


def _entries(folder: str, depth: int) -> Iterator[os.stat_result]:
    if not depth:
        raise RecursionError
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                yield entry.stat(follow_symlinks=False)
            if entry.is_dir(follow_symlinks=False):
                yield from _entries(entry.path, depth - 1)
