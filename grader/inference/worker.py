"""The worker's side of the conversation: open one model, then answer questions about it."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.errors import Refusal
from grader.inference.channel import Channel, Header, Payload
from grader.inference.job import Job
from grader.inference.replies import failure_reply, out_of_memory, out_of_time
from grader.inference.summary import summarise
from grader.integrity.fingerprint import fingerprint
from grader.model import Engine
from grader.modelfile import custom_layer_names, read_model
from grader.modelfile.network import Network

Floats = NDArray[np.float32]
Reply = tuple[Header, Payload]
Run = Callable[[Floats, int], NDArray[Any]]
"""From examples, and the number of cores that are free, to outputs."""


class NeedsKeras(Exception):
    """The fast engine passes. The text says why."""


class OpenModel:
    def __init__(self, job: Job, engine: Engine, reason: str = "") -> None:
        custom = custom_layer_names(job.custom_layers)
        network = read_model(job.file, job.limits, job.input_shape, custom)
        if engine == "onnx":
            self._run = _on_onnx(network)
        else:
            network, self._run = _on_keras(network, job)
        self._shape = network.input_shape
        summary = summarise(network, engine, reason)
        self.description: Reply = {"summary": asdict(summary)}, fingerprint(network)

    def predict(self, x: Floats, cores: int) -> Reply:
        outputs = self._run(x.reshape(len(x), *self._shape), cores)
        return {}, np.asarray(outputs, np.float32).tobytes()


@dataclass
class Conversation:
    channel: Channel
    engine: Engine
    confine: Callable[[Job], None]
    receive_inputs: Callable[[Header], Floats]

    def hold(self) -> None:
        """Serve one submission, until the grader is done with it."""
        request, _ = self.channel.receive()
        self._job = Job.from_json(request["job"])
        self._deadline = time.process_time() + self._job.limits.cpu_seconds
        # Models run in a thread because it gets a heap of its own, in fresh huge pages, where
        # this thread would copy the fork server's page by page. It starts after confinement, which
        # it inherits.
        with ThreadPoolExecutor(1) as self._thread:
            self._answer(self._confine_and_open, request["reason"])
            while request := self.channel.receive()[0]:
                self._answer(self._predict, self.receive_inputs(request), request["cores"])

    def _confine_and_open(self, reason: str) -> Reply:
        self.confine(self._job)
        return self._thread.submit(self._open, reason).result()

    def _predict(self, x: Floats, cores: int) -> Reply:
        return self._thread.submit(self._model.predict, x, cores).result()

    def _open(self, reason: str) -> Reply:
        self._model = OpenModel(self._job, self.engine, reason)
        return self._model.description

    def _answer(self, work: Callable[..., Reply], *arguments: object) -> None:
        try:
            reply = work(*arguments)
            if time.process_time() > self._deadline:
                raise out_of_time(self._job.limits)
        except NeedsKeras as reason:
            reply = {"needs_keras": str(reason)[:300]}, b""
        except Exception as error:
            cause = out_of_memory(self._job.limits) if _lacked_memory(error) else error
            reply = failure_reply(cause), b""
        self.channel.send(*reply)


def _on_onnx(network: Network) -> Run:
    from grader.inference.onnx_engine import OnnxEngine

    engine = _or_else_keras(OnnxEngine, network)
    return lambda x, cores: _or_else_keras(engine.run, x, cores)


def _or_else_keras(work: Callable[..., Any], *arguments: object) -> Any:
    from grader.inference.onnx_engine import Unsupported

    try:
        return work(*arguments)
    except Unsupported as reason:
        raise NeedsKeras(reason) from None
    except Exception as error:
        if _lacked_memory(error):
            raise
        raise NeedsKeras(f"the fast engine failed: {error!r}") from None


def _on_keras(network: Network, job: Job) -> tuple[Network, Run]:
    """Also returns the network with the shapes that only Keras can tell."""
    from grader.inference.keras_engine import KerasEngine

    engine = KerasEngine(network, job.custom_layers, job.limits)
    return engine.network, lambda x, _cores: engine.run(x)


def _lacked_memory(error: BaseException | None) -> bool:
    """Each library has its own way of saying so, and Keras wraps what TensorFlow raises."""
    if error is None:
        return False
    if isinstance(error, MemoryError) or type(error).__name__ == "ResourceExhaustedError":
        return True
    phrases = ("bad_alloc", "Failed to allocate memory")
    said_so = not isinstance(error, Refusal) and any(phrase in str(error) for phrase in phrases)
    return said_so or _lacked_memory(error.__context__)
