"""Grading on a Dask cluster. Model files and inputs go out; labels and the secret never do."""

import secrets
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from grader.errors import UsageError, WorkerError
from grader.inference import replies, station
from grader.inference.channel import Header
from grader.inference.job import Job
from grader.inference.parcel import Parcel
from grader.inference.station import Question
from grader.inference.workers import engine_version
from grader.model import Inputs, Summary

_CONNECT_SECONDS = 15
_WAIT_FOR_WORKERS = 120
_ROUNDS = 12
"""A question takes at most four when no worker is lost."""


class Cluster(ExitStack):
    """Like `Workers`, on the scheduler at `address`. Use it in a `with` block."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self.run = secrets.token_hex(8)
        self._lock = threading.Lock()
        self._load: Counter[str] = Counter()
        self._sending: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._stopped = False
        self._last_worker_seen = time.monotonic()
        try:
            self._client = self._connect(address)
        except BaseException:
            self.close()
            raise
        self.callback(self._leave)
        self.jobs: int = max(1, sum(self._client.nthreads().values()))

    def open(self, job: Job) -> "RemoteSession":
        return RemoteSession(self, job)

    def least_busy(self, avoiding: set[str]) -> str:
        """The worker that should open the next model. Give it back with `vacate`."""
        threads = self._workers()
        with self._lock:
            address = min(threads, key=lambda a: (a in avoiding, self._load[a] / threads[a]))
            self._load[address] += 1
        return address

    def vacate(self, address: str) -> None:
        with self._lock:
            self._load[address] -= 1

    def sending_to(self, address: str) -> threading.Lock:
        with self._lock:
            return self._sending[address]

    def call(self, address: str, function: Any, *arguments: object) -> Any:
        """Run a task on that worker or, if it is gone, on another."""
        try:
            future = self._client.submit(
                function, *arguments, workers=[address], allow_other_workers=True, pure=False
            )
            while True:
                with suppress(TimeoutError):
                    return future.result(timeout=0.5)
                self._workers()
        except WorkerError:
            raise
        except Exception as error:
            raise WorkerError(f"The cluster failed: {error!r}") from None

    def _workers(self) -> dict[str, int]:
        """Each worker's threads. A cluster with none is given a while to get some back."""
        while not self._stopped:
            try:
                threads: dict[str, int] = self._client.nthreads()
            except Exception as error:
                raise WorkerError(f"The scheduler is gone: {error!r}") from None
            if threads:
                self._last_worker_seen = time.monotonic()
                return threads
            if time.monotonic() - self._last_worker_seen > _WAIT_FOR_WORKERS:
                raise WorkerError("The cluster has no workers left.")
            time.sleep(0.5)
        raise WorkerError("The run was stopped.")

    def _connect(self, address: str) -> Any:
        try:
            from dask.config import set as configured
            from distributed import Client
        except ImportError:
            raise UsageError('--cluster needs Dask: pip install "keras-grader[cluster]"') from None
        # Files travel inside their tasks on purpose: scattered data dies with its worker.
        self.enter_context(configured({"distributed.admin.large-graph-warning-threshold": "1TB"}))
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"No Dask scheduler answers at {address}: {error}") from None
        self.callback(client.close)
        try:
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS)
        except TimeoutError:
            raise UsageError(f"The scheduler at {address} has no workers.") from None
        versions = client.run(engine_version, on_error="return")
        if others := [
            worker for worker, version in versions.items() if version != engine_version()
        ]:
            raise UsageError(
                "Install the same versions of keras-grader, onnxruntime, keras and tensorflow as "
                f"here on these Dask workers: {', '.join(others)}"
            )
        return client

    def _leave(self) -> None:
        self._stopped = True
        with suppress(Exception):  # A station that cannot be reached tidies up by itself.
            if self._client.status == "running":
                self._client.run(station.leave, self.run, on_error="ignore")


class RemoteSession:
    """A model that is open on some Dask worker, and is opened again elsewhere if that is lost."""

    summary: Summary

    def __init__(self, cluster: Cluster, job: Job) -> None:
        self._cluster = cluster
        self._job = job
        self._question = Question(cluster.run, engine_version(), secrets.token_hex(8))
        self._address = self._booked = cluster.least_busy(avoiding=set())
        self._visited: set[str] = set()
        try:
            self.fingerprint = self._ask(replace(self._question, parcel=self._parcel()), None)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def predict(self, inputs: Inputs) -> NDArray[np.float32]:
        payload = self._ask(replace(self._question, key=inputs.key), inputs)
        return np.frombuffer(payload, np.float32).reshape(-1, *self.summary.output_shape)

    def close(self) -> None:
        for address in self._visited:
            with suppress(WorkerError):
                self._cluster.call(
                    address, station.forget, self._cluster.run, self._question.ticket
                )
        self._cluster.vacate(self._booked)

    def _ask(self, question: Question, inputs: Inputs | None) -> bytes:
        reply, payload = self._supplied(question, inputs)
        if "error" in reply:  # Perhaps that machine is being shut down. Another gets one try.
            self._address = self._cluster.least_busy(avoiding=self._visited)
            self._cluster.vacate(self._booked)
            self._booked = self._address
            reply, payload = self._supplied(question, inputs)
        replies.raise_if_failed(reply)
        self.summary = replies.summary_in(reply)
        return payload

    def _supplied(self, question: Question, inputs: Inputs | None) -> tuple[Header, bytes]:
        """The reply, once the station has been sent whatever it lacks."""
        for _ in range(_ROUNDS):
            reply, payload = self._send(question)
            if reply.get("lacks") == "inputs" and inputs:
                with self._cluster.sending_to(self._address):
                    reply, payload = self._send(question)  # Another thread may just have sent them.
                    if reply.get("lacks") == "inputs":
                        reply, payload = self._send(replace(question, inputs=inputs.load()))
            if "lacks" not in reply:
                return reply, payload
            if reply["lacks"] == "parcel":
                question = replace(question, parcel=self._parcel())
        raise WorkerError("The cluster keeps losing its workers.")

    def _send(self, question: Question) -> tuple[Header, bytes]:
        reply, payload = self._cluster.call(self._address, station.answer, question)
        self._address = reply["address"]
        self._visited.add(self._address)
        return reply, payload

    def _parcel(self) -> Parcel:
        try:
            return Parcel.pack(self._job)
        except OSError as error:
            raise WorkerError(f"The file could not be read: {error}") from None
