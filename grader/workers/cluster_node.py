"""What runs on each Dask worker: a pool of the same confined workers that a local run has.

A node keeps only what it can be sent again, so if one is lost, another asks for what it lacks.
"""

import json
import threading
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any, Self

from grader.base.errors import GraderError, WorkerError
from grader.base.limits import Limits
from grader.base.model import Arrays, Backend, Inputs, ModelFile, pack_outputs
from grader.engines import engine_version
from grader.workers.code_session import CodeJob, CodeSession, Stopped, Unconfined
from grader.workers.pool import Pool
from grader.workers.protocol import Header, Job, failure_reply
from grader.workers.session import Session

_HEAD = 1 << 16


@dataclass(frozen=True)
class PackedJob:
    """A job together with its files, for a machine that cannot see ours."""

    job: dict[str, object]
    """As JSON, with paths that are relative to wherever the job is unpacked."""
    folders: tuple[str, ...]
    files: tuple[tuple[str, bytes, int], ...]
    """Each file's path, content and size. Only the start of an oversized file is sent, as
    the reader refuses it by its size anyway."""

    @classmethod
    def pack(cls, job: Job) -> Self:
        names: list[str | None] = []
        folders, files = [], []
        for number, root in enumerate(job.paths):
            names.append(f"{number}/{root.name}" if root else None)
            if root is None:
                continue
            members = [root, *(path for path in root.rglob("*") if not path.is_symlink())]
            sizes = {path: path.stat().st_size for path in members if not path.is_dir()}
            whole = sum(sizes.values()) <= max(job.limits.file_mb, job.limits.unpacked_mb) << 20
            for path in members:
                name = str(PurePosixPath(str(number), root.name, *path.relative_to(root).parts))
                if path.is_dir():
                    folders.append(name)
                elif path.is_file():
                    with path.open("rb") as file:
                        files.append((name, file.read(-1 if whole else _HEAD), sizes[path]))
        return cls(job.to_json() | {"paths": names}, tuple(folders), tuple(files))

    def unpack(self, folder: Path) -> Job:
        for name in self.folders:
            (folder / name).mkdir(parents=True, exist_ok=True)
        for name, content, size in self.files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as file:
                file.write(content)
                file.truncate(size)
        job = Job.from_json(self.job)
        architecture, layers = (path and folder / path for path in job.paths[1:])
        model = ModelFile(folder / job.file.path, architecture)
        return replace(job, file=model, custom_layers=layers)


_ABANDONED_AFTER = 600
"""After this many seconds of silence, a node assumes that its grader has died and tidies up."""


@dataclass(frozen=True)
class Request:
    run: str
    version: str
    session: str
    """This names one open model."""
    key: str | None = None
    """The key of the inputs to predict. None asks only for the model's summary."""
    job: PackedJob | None = None
    inputs: Arrays | None = None


@dataclass(frozen=True)
class CodeRequest:
    """Opens a worker for a student's code if it has a `job`, and otherwise passes `ask` on."""

    run: str
    version: str
    session: str
    job: tuple[Limits, str, bool, Backend] | None = None
    """The limits, the key of the handout's files, whether the code is trusted, and its back end."""
    files: dict[str, bytes] | None = None
    ask: tuple[Header, bytes, float] | None = None


def handle(request: Request | CodeRequest) -> tuple[Header, bytes]:
    """The Dask task. Its reply may be `{"lacks": "job"}` or `{"lacks": "inputs"}`."""
    from distributed import get_worker

    worker = get_worker()
    try:
        if request.version != engine_version():
            raise WorkerError(f"{worker.address} has other versions of the grader's packages.")
        fresh = _Node(worker.state.nthreads, worker.local_directory)
        reply, payload = _nodes(worker).setdefault(request.run, fresh).handle(request)
    except _Lacks as what:
        reply, payload = {"lacks": str(what)}, b""
    except Stopped as stop:
        reply, payload = {"stopped": stop.cause}, b""
    except Unconfined as cause:
        reply, payload = {"unconfined": str(cause)}, b""
    except (GraderError, OSError) as error:
        reply, payload = failure_reply(error), b""
    return {"address": worker.address, **reply}, payload


def close_session(run: str, session: str) -> None:
    from distributed import get_worker

    if node := _nodes(get_worker()).get(run):
        node.close_session(session)


def end_run(run: str, dask_worker: Any) -> None:
    if node := _nodes(dask_worker).pop(run, None):
        node.clear()


def confinement_problem(dask_worker: Any) -> str | None:
    with NamedTemporaryFile(dir=dask_worker.local_directory) as private, Pool(1) as pool:
        return pool.confinement_problem(Path(private.name))


def _nodes(worker: Any) -> "dict[str, _Node]":
    nodes: dict[str, _Node] = vars(worker).setdefault("keras_grader", {})
    return nodes


class _Lacks(Exception):
    pass


class _Node:
    def __init__(self, cores: int, scratch: str) -> None:
        self._cores = cores
        self._scratch = scratch
        self._lock = threading.RLock()
        self._pool: Pool | None = None
        self._open: dict[str, tuple[Session, ExitStack]] = {}
        self._code: dict[str, CodeSession] = {}
        self._busy = 0
        self._timer = threading.Timer(0, self.clear)

    def handle(self, request: Request | CodeRequest) -> tuple[Header, bytes]:
        with self._lock:
            self._busy += 1
            self._timer.cancel()
            pool = self._pool = self._pool or Pool(self._cores)
        try:
            if isinstance(request, CodeRequest):
                return self._handle_code(pool, request)
            return self._handle(pool, request)
        except GraderError:
            self.close_session(request.session)
            raise
        finally:
            with self._lock:
                self._busy -= 1
                if not self._busy:
                    self._timer = threading.Timer(_ABANDONED_AFTER, self.clear)
                    self._timer.daemon = True
                    self._timer.start()

    def close_session(self, session: str) -> None:
        with self._lock:
            if opened := self._open.pop(session, None):
                opened[1].close()
            if code := self._code.pop(session, None):
                code.close()

    def clear(self) -> None:
        with self._lock:
            self._timer.cancel()
            if self._pool:
                self._pool.close()
            self._pool = None
            for session in [*self._open, *self._code]:
                self.close_session(session)

    def _handle(self, pool: Pool, request: Request) -> tuple[Header, bytes]:
        def sent_inputs() -> Arrays:
            """Called only if the pool does not hold them already."""
            if request.inputs is None:
                raise _Lacks("inputs")
            return request.inputs

        session = self._session(pool, request)
        if request.key is None:
            payload = session.fingerprint
        else:
            payload = pack_outputs(session.predict(Inputs(request.key, sent_inputs)))
        return {"summary": asdict(session.summary)}, payload

    def _handle_code(self, pool: Pool, request: CodeRequest) -> tuple[Header, bytes]:
        def sent_files() -> dict[str, bytes]:
            if request.files is None:
                raise _Lacks("files")
            return request.files

        if request.job:
            limits, key, trusted, backend = request.job
            job = CodeJob(limits, key, sent_files, trusted=trusted, backend=backend)
            self._code[request.session] = pool.open_code(job)
            return {}, b""
        if request.session not in self._code or request.ask is None:
            raise _Lacks("job")
        reply, payload = self._code[request.session].ask(*request.ask)
        # As text, because Dask gives a meaning of its own to some keys of a dictionary.
        return {"reply": json.dumps(reply)}, bytes(payload)

    def _session(self, pool: Pool, request: Request) -> Session:
        if opened := self._open.get(request.session):
            return opened[0]
        if request.job is None:
            raise _Lacks("job")
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(dir=self._scratch)))
            session = stack.enter_context(pool.open(request.job.unpack(folder)))
            self._open[request.session] = session, stack.pop_all()
        return session
