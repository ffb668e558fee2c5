"""The pool of local workers. This module is light, so that they can start while the rest loads."""

from __future__ import annotations

import os
import sys
import threading
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Self

from grader.errors import WorkerError
from grader.inference.forked import ForkServer
from grader.inference.job import Job
from grader.inference.portable import Interpreters

if TYPE_CHECKING:
    from grader.inference.process import Process
    from grader.inference.session import Crew, Session
    from grader.model import Engine

__all__ = ["Job", "Workers", "engine_version"]


class Workers:
    """Runs each model in a process of its own. Thread-safe; at most `jobs` compute at a time.

    `portable`, or GRADER_PORTABLE_WORKERS=1, makes Linux use the workers of macOS and Windows.
    """

    def __init__(self, jobs: int | None = None, portable: bool = False) -> None:
        self.jobs = jobs or _usable_cores()
        portable = portable or os.environ.get("GRADER_PORTABLE_WORKERS") == "1"
        self._forks = sys.platform == "linux" and not portable
        self._lock = threading.Lock()
        self._closed = False
        self._crew: Crew | None = None
        self._sources: dict[Engine, ForkServer | Interpreters] = {}
        self._source("onnx")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self, job: Job) -> Session:
        from grader.inference.session import Crew, Session

        with self._lock:
            self._require_open()
            self._crew = self._crew or Crew(self._take, self.jobs, sealed=self._forks)
        return Session(self._crew, job)

    def close(self) -> None:
        """End every worker. Threads that are waiting for one get a WorkerError."""
        with self._lock:
            self._closed = True
        if self._crew:
            self._crew.close()
        for source in self._sources.values():
            source.close()

    def _take(self, engine: Engine) -> Process:
        return self._source(engine).take()

    def _source(self, engine: Engine) -> ForkServer | Interpreters:
        with self._lock:
            self._require_open()
            if engine not in self._sources:
                self._sources[engine] = ForkServer(engine) if self._forks else Interpreters(engine)
            return self._sources[engine]

    def _require_open(self) -> None:
        if self._closed:
            raise WorkerError("The run was stopped.")


@cache
def engine_version() -> str:
    """Changes whenever predictions could: with our own code, or with a library's release."""
    package = Path(__file__).parents[1]
    sources = [*package.glob("inference/**/*.py"), *package.glob("modelfile/**/*.py")]
    digest = sha256()
    for source in sorted([*sources, package / "integrity" / "fingerprint.py"]):
        digest.update(source.read_bytes())
    for library in ("onnxruntime", "keras", "tensorflow"):
        if (spec := find_spec(library)) and spec.origin:
            releases = Path(spec.origin).parents[1].glob(f"{library}*.dist-info")
            digest.update(str(sorted(release.name for release in releases)).encode())
    return digest.hexdigest()[:16]


def _usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
