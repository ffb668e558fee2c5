"""The pool of local workers. It imports little, so that workers start while the rest loads."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol, Self

from grader.base.errors import WorkerError
from grader.engines import NEEDS_TENSORFLOW, NEEDS_TORCH, has_tensorflow, lacks_torch
from grader.workers.code_session import CodeJob, CodeSession, SharedFolders, Unconfined
from grader.workers.processes import ForkServer, Process, ReusedWorkers
from grader.workers.protocol import Header, Job, Payload
from grader.workers.shared_inputs import InputCache
from grader.workers.watchdog import Watchdog

if TYPE_CHECKING:
    from grader.base.model import Arrays, Backend, Engine, Inputs, Summary
    from grader.workers.session import Session

    Program = Engine | Literal["notebook"]


class OpenModel(Protocol):
    """A `Model` that is open in a worker, here or on a cluster."""

    summary: Summary
    fingerprint: bytes

    def predict(self, inputs: Inputs) -> Arrays: ...


class RunningCode(Protocol):
    """A worker that runs a student's code, here or on a cluster."""

    def ask(
        self, request: Header, payload: Payload, seconds: float
    ) -> tuple[Header, bytearray]: ...


class Workers(Protocol):
    """What grading needs from a `Pool` or a `Cluster`."""

    jobs: int
    trust_code: bool
    """Whether students' code may run even where it cannot be confined."""

    def open(self, job: Job) -> AbstractContextManager[OpenModel]: ...

    def expect_code(self, backend: Backend) -> None: ...

    def open_code(self, job: CodeJob) -> AbstractContextManager[RunningCode]: ...

    def confinement_problem(self, private_file: Path) -> str | None: ...


class Pool:
    """Runs each model in a process of its own. Any number of threads may use one pool.

    `portable`, or GRADER_PORTABLE_WORKERS=1, makes Linux use the workers of macOS and Windows.
    """

    def __init__(
        self, jobs: int | None = None, portable: bool = False, trust_code: bool = False
    ) -> None:
        self.trust_code = trust_code
        self._cores = jobs or _usable_cores()
        # Workers often wait for the grader, so one more than the cores keeps all of them busy.
        self.jobs = jobs or self._cores + 1
        portable = portable or os.environ.get("GRADER_PORTABLE_WORKERS") == "1"
        self._forks = sys.platform == "linux" and not portable
        self._lock = threading.Lock()
        self._closed = False
        self._busy: set[Process] = set()
        self._sources: dict[tuple[Program, Backend], ForkServer | ReusedWorkers] = {}
        self._source("onnx")
        self.inputs = InputCache(sealed=self._forks)
        self.folders = SharedFolders()
        self.watchdog = Watchdog()
        self.cores = threading.Semaphore(self.jobs)
        """This is held while a worker computes, so that at most `jobs` do so at a time."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self, job: Job) -> Session:
        from grader.workers.session import Session

        return Session(self, job)

    def expect_code(self, backend: Backend = "tensorflow") -> None:
        """Start loading Keras for notebooks now, while the grader does other things."""
        if self._forks and has_tensorflow():
            self._source("notebook", backend)

    def open_code(self, job: CodeJob) -> CodeSession:
        if not has_tensorflow():
            raise WorkerError(NEEDS_TENSORFLOW)
        if lacks_torch(job.backend):
            raise WorkerError(NEEDS_TORCH)
        if not self._forks and not job.trusted:
            raise Unconfined("only Linux offers the means")
        return CodeSession(self, job)

    def confinement_problem(self, private_file: Path) -> str | None:
        """Have a real worker try to read `private_file`. Returns None only if it is denied."""
        if not self._forks:
            return "Workers are not confined, because only Linux offers the means."
        process = self.acquire("onnx")
        try:
            process.greeting, _ = process.channel.receive()
            process.channel.send({"probe": str(private_file.absolute())})
            escapes = process.channel.receive()[0]["escapes"]
        except (OSError, EOFError):
            return "Workers could not be shown to be confined, because a trial worker broke off."
        finally:
            self.release(process, healthy=False)
        if not escapes:
            return None
        return (
            f"Workers are not confined on this machine: a trial worker could "
            f"{' and '.join(escapes)}. Confinement needs Linux 5.13 or later with Landlock and "
            f"seccomp, which some containers withhold, and a course outside Python's own folders."
        )

    def acquire(self, engine: Program, backend: Backend = "tensorflow") -> Process:
        try:
            process = self._source(engine, backend).acquire()
        except OSError as error:
            raise WorkerError(f"A worker could not be started: {error}") from None
        with self._lock:
            self._busy.add(process)
            if self._closed:
                process.kill()
        return process

    def release(self, process: Process, healthy: bool) -> None:
        with self._lock:
            self._busy.discard(process)
        process.release(healthy)

    @property
    def cores_each(self) -> int:
        """A worker may use several cores when there are fewer workers than cores."""
        return max(1, self._cores // max(1, len(self._busy)))

    def close(self) -> None:
        """End every worker. Threads that are waiting for one get a WorkerError."""
        with self._lock:
            self._closed = True
            for process in self._busy:
                process.kill()
        self.watchdog.stop()
        self.inputs.clear()
        for source in self._sources.values():
            source.close()
        self.folders.clear()

    def _source(
        self, engine: Program, backend: Backend = "tensorflow"
    ) -> ForkServer | ReusedWorkers:
        with self._lock:
            if self._closed:
                raise WorkerError("The run was stopped.")
            if (engine, backend) not in self._sources:
                kind = ForkServer if self._forks else ReusedWorkers
                self._sources[engine, backend] = kind(engine, backend)
            return self._sources[engine, backend]


def _usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
