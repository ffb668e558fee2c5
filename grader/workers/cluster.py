"""Grading on a Dask cluster. Model files and inputs go out; labels and the secret never do."""

import json
import secrets
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from grader.base.errors import UsageError, WorkerError
from grader.base.model import Arrays, Backend, Inputs, Summary, unpack_outputs
from grader.engines import engine_version
from grader.workers import cluster_node as node
from grader.workers.cluster_node import CodeRequest, PackedJob, Request
from grader.workers.code_session import CodeJob, Stopped, Unconfined
from grader.workers.protocol import Header, Job, Payload
from grader.workers.session import raise_if_failed, summary_in

_CONNECT_SECONDS = 15
_WAIT_FOR_WORKERS = 120
_ROUNDS = 12
"""A request takes at most four rounds when no Dask worker is lost."""


class Cluster(ExitStack):
    """Like `Pool`, on the scheduler at `address`. Use it in a `with` block."""

    def __init__(self, address: str, trust_code: bool = False) -> None:
        super().__init__()
        self.trust_code = trust_code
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
        self.callback(self._end_run)
        self.jobs: int = max(1, sum(self._client.nthreads().values()))

    def open(self, job: Job) -> "RemoteSession":
        return RemoteSession(self, job)

    def expect_code(self, backend: Backend) -> None:
        """A node loads Keras when its first notebook arrives."""

    def open_code(self, job: CodeJob) -> "RemoteCode":
        return RemoteCode(self, job)

    def confinement_problem(self, private_file: Path) -> str | None:
        """Each node tries a file of its own, since it need not be able to see the course."""
        problems = self._client.run(node.confinement_problem)
        return next((f"On {address}: {text}" for address, text in problems.items() if text), None)

    def least_busy(self, avoiding: set[str]) -> str:
        """The worker that should open the next model. Give it back with `release`."""
        threads = self._workers()
        with self._lock:
            address = min(threads, key=lambda a: (a in avoiding, self._load[a] / threads[a]))
            self._load[address] += 1
        return address

    def release(self, address: str) -> None:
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

    def _end_run(self) -> None:
        self._stopped = True
        with suppress(Exception):  # A node that cannot be reached tidies up by itself.
            if self._client.status == "running":
                self._client.run(node.end_run, self.run, on_error="ignore")


class RemoteSession:
    """A model that is open on some Dask worker, and is opened again elsewhere if that is lost."""

    summary: Summary

    def __init__(self, cluster: Cluster, job: Job) -> None:
        self._cluster = cluster
        self._job = job
        self._request = Request(cluster.run, engine_version(), secrets.token_hex(8))
        self._address = self._reserved = cluster.least_busy(avoiding=set())
        self._visited: set[str] = set()
        try:
            self.fingerprint = self._ask(replace(self._request, job=self._packed_job()), None)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def predict(self, inputs: Inputs) -> Arrays:
        payload = self._ask(replace(self._request, key=inputs.key), inputs)
        return unpack_outputs(self.summary.outputs, payload)

    def close(self) -> None:
        for address in self._visited:
            with suppress(WorkerError):
                self._cluster.call(
                    address, node.close_session, self._cluster.run, self._request.session
                )
        self._cluster.release(self._reserved)

    def _ask(self, request: Request, inputs: Inputs | None) -> bytes:
        reply, payload = self._supplied(request, inputs)
        if "error" in reply:  # Perhaps that machine is being shut down. Another gets one try.
            self._address = self._cluster.least_busy(avoiding=self._visited)
            self._cluster.release(self._reserved)
            self._reserved = self._address
            reply, payload = self._supplied(request, inputs)
        raise_if_failed(reply)
        self.summary = summary_in(reply)
        return payload

    def _supplied(self, request: Request, inputs: Inputs | None) -> tuple[Header, bytes]:
        """The reply, once the node has been sent whatever it lacks."""
        for _ in range(_ROUNDS):
            reply, payload = self._send(request)
            if reply.get("lacks") == "inputs" and inputs:
                with self._cluster.sending_to(self._address):
                    reply, payload = self._send(request)  # Another thread may just have sent them.
                    if reply.get("lacks") == "inputs":
                        reply, payload = self._send(replace(request, inputs=inputs.load()))
            if "lacks" not in reply:
                return reply, payload
            if reply["lacks"] == "job":
                request = replace(request, job=self._packed_job())
        raise WorkerError("The cluster keeps losing its workers.")

    def _send(self, request: Request) -> tuple[Header, bytes]:
        reply, payload = self._cluster.call(self._address, node.handle, request)
        self._address = reply["address"]
        self._visited.add(self._address)
        return reply, payload

    def _packed_job(self) -> PackedJob:
        try:
            return PackedJob.pack(self._job)
        except OSError as error:
            raise WorkerError(f"The file could not be read: {error}") from None


class RemoteCode:
    """A worker for a student's code on some node. It gets the handout's files, and no tests."""

    def __init__(self, cluster: Cluster, job: CodeJob) -> None:
        self._cluster = cluster
        self._address = cluster.least_busy(avoiding=set())
        self._request = CodeRequest(cluster.run, engine_version(), secrets.token_hex(8))
        opening = replace(self._request, job=(job.limits, job.key, job.trusted, job.backend))
        try:
            with cluster.sending_to(self._address):
                if "lacks" in self._send(opening)[0]:
                    self._send(replace(opening, files=dict(job.files())))
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(WorkerError):
            run, session = self._request.run, self._request.session
            self._cluster.call(self._address, node.close_session, run, session)
        self._cluster.release(self._address)

    def ask(self, request: Header, payload: Payload, seconds: float) -> tuple[Header, bytearray]:
        reply, content = self._send(replace(self._request, ask=(request, bytes(payload), seconds)))
        if "lacks" in reply:
            raise Stopped("lost")
        return json.loads(reply["reply"]), bytearray(content)

    def _send(self, request: CodeRequest) -> tuple[Header, bytes]:
        reply, payload = self._cluster.call(self._address, node.handle, request)
        if reply["address"] != self._address:
            raise Stopped("lost")
        if "stopped" in reply:
            raise Stopped(reply["stopped"])
        if "unconfined" in reply:
            raise Unconfined(f"on {self._address}, {reply['unconfined']}")
        raise_if_failed(reply)
        return reply, payload
