"""What runs on each Dask worker: a pool of the same confined workers that a local run has.

A station keeps only what it can be sent again. So when one is lost, another simply asks.
"""

import threading
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.errors import GraderError, WorkerError
from grader.inference.channel import Header
from grader.inference.parcel import Parcel
from grader.inference.replies import failure_reply
from grader.inference.session import Session
from grader.inference.workers import Workers, engine_version
from grader.model import Inputs

_ABANDONED_AFTER = 600
"""Seconds of silence after which a station takes its grader for dead, and tidies up."""


@dataclass(frozen=True)
class Question:
    run: str
    version: str
    ticket: str
    """Names one open model."""
    key: str | None = None
    """Of the inputs to predict. None asks only for the model's summary."""
    parcel: Parcel | None = None
    inputs: NDArray[np.float32] | None = None


def answer(question: Question) -> tuple[Header, bytes]:
    """The Dask task. Its reply may be `{"lacks": "parcel"}` or `{"lacks": "inputs"}`."""
    from distributed import get_worker

    worker = get_worker()
    try:
        if question.version != engine_version():
            raise WorkerError(f"{worker.address} has other versions of the grader's packages.")
        fresh = _Station(worker.state.nthreads, worker.local_directory)
        reply, payload = _stations(worker).setdefault(question.run, fresh).answer(question)
    except _Lacks as what:
        reply, payload = {"lacks": str(what)}, b""
    except (GraderError, OSError) as error:
        reply, payload = failure_reply(error), b""
    return {"address": worker.address, **reply}, payload


def forget(run: str, ticket: str) -> None:
    from distributed import get_worker

    if station := _stations(get_worker()).get(run):
        station.forget(ticket)


def leave(run: str, dask_worker: Any) -> None:
    if station := _stations(dask_worker).pop(run, None):
        station.clear()


def _stations(worker: Any) -> "dict[str, _Station]":
    stations: dict[str, _Station] = vars(worker).setdefault("keras_grader", {})
    return stations


class _Lacks(Exception):
    pass


class _Station:
    def __init__(self, cores: int, scratch: str) -> None:
        self._cores = cores
        self._scratch = scratch
        self._lock = threading.RLock()
        self._pool: Workers | None = None
        self._open: dict[str, tuple[Session, ExitStack]] = {}
        self._busy = 0
        self._timer = threading.Timer(0, self.clear)

    def answer(self, question: Question) -> tuple[Header, bytes]:
        with self._lock:
            self._busy += 1
            self._timer.cancel()
            pool = self._pool = self._pool or Workers(self._cores)
        try:
            return self._answer(pool, question)
        except GraderError:
            self.forget(question.ticket)
            raise
        finally:
            with self._lock:
                self._busy -= 1
                if not self._busy:
                    self._timer = threading.Timer(_ABANDONED_AFTER, self.clear)
                    self._timer.daemon = True
                    self._timer.start()

    def forget(self, ticket: str) -> None:
        with self._lock:
            if opened := self._open.pop(ticket, None):
                opened[1].close()

    def clear(self) -> None:
        with self._lock:
            self._timer.cancel()
            if self._pool:
                self._pool.close()
            self._pool = None
            for ticket in list(self._open):
                self.forget(ticket)

    def _answer(self, pool: Workers, question: Question) -> tuple[Header, bytes]:
        def sent_inputs() -> NDArray[np.float32]:
            """Called only if the pool does not hold them already."""
            if question.inputs is None:
                raise _Lacks("inputs")
            return question.inputs

        session = self._session(pool, question)
        if question.key is None:
            payload = session.fingerprint
        else:
            payload = session.predict(Inputs(question.key, sent_inputs)).tobytes()
        return {"summary": asdict(session.summary)}, payload

    def _session(self, pool: Workers, question: Question) -> Session:
        if opened := self._open.get(question.ticket):
            return opened[0]
        if question.parcel is None:
            raise _Lacks("parcel")
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(dir=self._scratch)))
            session = stack.enter_context(pool.open(question.parcel.unpack(folder)))
            self._open[question.ticket] = session, stack.pop_all()
        return session
