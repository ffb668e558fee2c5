"""The grader's side of the conversation with a worker."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from grader.errors import GraderError, WorkerError
from grader.inference import replies
from grader.inference.channel import Header
from grader.inference.job import Job
from grader.inference.process import Process
from grader.inference.shared import Blocks
from grader.inference.watchdog import Watch, Watchdog
from grader.model import Engine, Inputs, Summary

_GONE = (OSError, EOFError, ValueError, RecursionError)


class Crew:
    """What the sessions of one pool have in common."""

    def __init__(self, take: Callable[[Engine], Process], jobs: int, sealed: bool) -> None:
        self.blocks = Blocks(sealed)
        self.watchdog = Watchdog()
        self.cores = threading.Semaphore(jobs)
        """Held while a worker computes, so that any number of threads may have a model open."""
        self._take = take
        self._jobs = jobs
        self._busy: set[Process] = set()
        self._lock = threading.Lock()
        self._closed = False

    @property
    def cores_each(self) -> int:
        return max(1, self._jobs // max(1, len(self._busy)))

    def hire(self, engine: Engine) -> Process:
        try:
            process = self._take(engine)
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

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._busy:
                process.kill()
        self.watchdog.stop()
        self.blocks.clear()


class Session:
    """A model that is open in a worker. Every method may raise Refusal or WorkerError."""

    summary: Summary
    fingerprint: bytes

    def __init__(self, crew: Crew, job: Job) -> None:
        self._crew = crew
        self._job = job
        self._process: Process | None = None
        self._failure: GraderError = WorkerError("The model is no longer open.")
        try:
            self._open(job.engine or "onnx", "Keras was asked for" if job.engine == "keras" else "")
        except BaseException:
            self.close(healthy=False)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        return int(self._worker.greeting["pid"])

    def predict(self, inputs: Inputs) -> NDArray[np.float32]:
        block = self._crew.blocks.get(inputs)
        shape = (block.shape[0], *self.summary.output_shape)
        if not block.size:
            return np.zeros(shape, np.float32)
        ask = partial(self._worker.ask, block, self._crew.cores_each)
        reply, payload = self._exchange(ask, replies.output_bytes(shape, self._job.limits))
        if "needs_keras" in reply and self.summary.engine == "onnx":
            self._open("keras", str(reply["needs_keras"]))
            return self.predict(inputs)
        return replies.outputs_in(payload, shape)

    def close(self, healthy: bool = True) -> None:
        if process := self._process:
            self._process = None
            ready = "pid" in process.greeting and "error" not in process.greeting
            self._crew.release(process, healthy and ready)

    @property
    def _worker(self) -> Process:
        if self._process is None:
            raise self._failure
        return self._process

    def _open(self, engine: Engine, reason: str) -> None:
        self.close()
        process = self._process = self._crew.hire(engine)
        try:  # Not watched: loading an engine takes as long as it takes, and reads no submission.
            process.greeting, _ = process.channel.receive()
        except _GONE:
            raise WorkerError(f"A worker for the {engine} engine did not start.") from None
        if "error" not in process.greeting:
            send = partial(process.channel.send, {"job": self._job.to_json(), "reason": reason})
            reply, payload = self._exchange(send, replies.LARGEST_FINGERPRINT)
        elif engine == "onnx":
            reply = {"needs_keras": process.greeting["error"]}
        else:
            raise WorkerError(process.greeting["error"])
        if "needs_keras" in reply and engine == "onnx":
            self._open("keras", str(reply["needs_keras"]))
        else:
            self.summary, self.fingerprint = replies.summary_in(reply), bytes(payload)

    def _exchange(self, send: Callable[[], None], largest: int) -> tuple[Header, bytearray]:
        watch = Watch(self._worker, self._job.limits)
        try:
            with self._crew.cores, self._crew.watchdog.watching(watch):
                send()
                reply, payload = watch.process.channel.receive(largest)
        except BaseException as error:
            self._failure = watch.examine() or WorkerError(
                "The worker was killed, crashed or broke off before it had answered."
            )
            self.close(healthy=False)
            if isinstance(error, _GONE):
                raise self._failure from None
            raise
        try:
            if watch.verdict:
                raise watch.verdict
            replies.raise_if_failed(reply)
        except GraderError as failure:
            self._failure = failure
            self.close(healthy=not watch.verdict and replies.leaves_worker_fit(failure))
            raise
        return reply, payload
