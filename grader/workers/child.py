"""The program that runs inside a worker. It never holds labels or the course's secret.

On Linux it starts as a fork server, which loads one engine and forks a worker for each submission.
Elsewhere it is the worker itself. Engines are imported late so that a failure can be reported.
"""

from __future__ import annotations

import gc
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from importlib import import_module
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from grader.base.limits import Limits
from grader.engines import Unsupported
from grader.workers.protocol import (
    Channel,
    Header,
    Job,
    Payload,
    failure_reply,
    out_of_memory,
    out_of_time,
)
from grader.workers.shared_inputs import arrays_in

if TYPE_CHECKING:
    from grader.base.model import Arrays, Engine
    from grader.engines.loaded import LoadedModel
    from grader.workers.pool import Program
    from grader.workers.sandbox import Sandbox

Reply = tuple[Header, Payload]

_READER_MODULES = ("modelfile.read", "integrity.fingerprint", "engines.loaded")
_ENGINE_MODULES = {"onnx": "engines.onnx.engine", "keras": "engines.keras_engine"}
_NOTEBOOK_PROGRAM = "grader.exercises.worker"
_KERAS_EXTRAS = ("IPython", "jax", "matplotlib", "pandas", "scipy", "sklearn", "torch")
"""Keras imports these if it can, which takes a second. Predicting needs none of them."""


def fork_workers(engine: Program) -> None:
    """Serve standard input, a socket: a descriptor asks for a worker, and a number ends one."""
    from grader.workers.sandbox import Sandbox

    control = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)
    greeting = _load(engine, warm=True)
    sandbox = Sandbox.prepare(for_code=engine == "notebook")
    server = os.getpid()
    ended: set[int] = set()
    while True:
        message, descriptors, _, _ = socket.recv_fds(control, 32, 1)
        if not message:
            os._exit(0)
        if not descriptors:  # The child has not been reaped yet, so its number is still its own.
            os.kill(int(message), signal.SIGKILL)
            ended.add(int(message))
            continue
        with socket.socket(fileno=descriptors[0]) as connection, suppress(OSError):
            if os.fork() == 0:
                control.close()
                _be_forked_worker(connection, server, engine, greeting, sandbox)
        ended -= {pid for pid in ended if os.waitpid(pid, os.WNOHANG)[0]}


def _be_forked_worker(
    connection: socket.socket, server: int, engine: Program, greeting: Header, sandbox: Sandbox
) -> NoReturn:
    try:
        from grader.workers.sandbox import die_with

        die_with(server)
        stream = FileIO(connection.fileno(), "r+", closefd=False)
        channel = Channel(stream, stream)
        if engine == "notebook":
            _serve_code(channel, greeting, sandbox)
        channel.send({"pid": os.getpid(), **greeting})
        request, _ = channel.receive()
        if "probe" in request:
            sandbox.apply(Limits(), ())
            channel.send({"escapes": _escapes(Path(request["probe"]))})
        else:
            _serve(channel, request, engine, sandbox, partial(_mapped_inputs, connection))
    finally:
        os._exit(0)


def _serve_code(channel: Channel, greeting: Header, sandbox: Sandbox | None) -> NoReturn:
    """Confine this worker and prove it, before the grader sends any of the student's code."""
    import psutil

    try:
        channel.send({"pid": os.getpid(), "rss": psutil.Process().memory_info().rss, **greeting})
        request, _ = channel.receive()
        scratch, outside = Path(request["scratch"]), Path(request["outside"])
        if sandbox:
            sandbox.apply(Limits(**request["limits"]), [Path(request["shared"])], scratch)
        more: dict[str, Callable[[], object]] = {
            "change files outside its folder": lambda: outside.open("ab").close(),
            "signal other processes": lambda: os.kill(os.getppid(), 0),
        }
        escapes = _escapes(Path(request["private"]), more) if sandbox else ["do anything"]
        channel.send({"escapes": escapes})
        import_module(_NOTEBOOK_PROGRAM).serve(channel, scratch)
    finally:
        os._exit(0)


def _escapes(private_file: Path, more: dict[str, Callable[[], object]] | None = None) -> list[str]:
    """Really try what the sandbox must deny, and return whatever was not denied."""
    attempts: dict[str, Callable[[], object]] = {
        "read the course's private files": lambda: private_file.open("rb").close(),
        "open network sockets": lambda: socket.socket().close(),
        **(more or {}),
    }
    escapes = []
    for what, attempt in attempts.items():
        with suppress(PermissionError):
            attempt()
            escapes.append(what)
    return escapes


def _mapped_inputs(connection: socket.socket, request: Header) -> Arrays:
    from grader.workers.memory_file import mapped

    _, (descriptor,), _, _ = socket.recv_fds(connection, 1, 1)
    memory = mapped(descriptor)
    os.close(descriptor)
    return arrays_in(memory, request["layout"])


def be_reused_worker(engine: Program) -> None:
    """Serve one submission after another over standard input and output."""
    import psutil

    channel = Channel(FileIO(os.dup(0)), FileIO(os.dup(1), "w"))
    os.dup2(2, 1)  # What a library prints must not end up in a reply.
    threading.Thread(target=_exit_after, args=[int(sys.argv[-1])], daemon=True).start()
    greeting = _load(engine)
    if engine == "notebook":
        _serve_code(channel, greeting, None)
    held: dict[str, memoryview] = {}
    while True:
        used = {"seconds": time.process_time(), "memory": psutil.Process().memory_info().rss}
        channel.send({"pid": os.getpid(), **used, **greeting})
        _serve(channel, channel.receive()[0], engine, None, partial(_piped_inputs, channel, held))
        gc.collect()


def _piped_inputs(channel: Channel, held: dict[str, memoryview], request: Header) -> Arrays:
    if request["forget"]:
        held.clear()
    if request["key"] not in held:
        held[request["key"]] = memoryview(channel.receive(sys.maxsize)[1]).toreadonly()
    return arrays_in(held[request["key"]], request["layout"])


def _exit_after(grader: int) -> None:
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(grader)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(0)


def _load(engine: Program, warm: bool = False) -> Header:
    """Do once what every worker would do. Returns what the workers add to their greeting."""
    gc.disable()
    try:
        if engine == "notebook":
            import_module("psutil")
            import_module(_NOTEBOOK_PROGRAM).prepare()
            return {}
        sys.modules.update(dict.fromkeys(_KERAS_EXTRAS))  # type: ignore[arg-type]
        for module in (*_READER_MODULES, _ENGINE_MODULES[engine]):
            import_module(f"grader.{module}")
        for name in _KERAS_EXTRAS:  # The instructor's `layers.py` may still want them.
            del sys.modules[name]
        if warm:
            import_module("grader.workers.warm_up").warm_up(engine)
    except Exception as error:
        return {"error": f"The {engine} engine could not be loaded: {error!r}"}
    finally:
        gc.freeze()  # A collection in a child would otherwise copy every page of the heap.
        gc.enable()
    return {}


def _serve(
    channel: Channel,
    request: Header,
    engine: Engine,
    sandbox: Sandbox | None,
    receive_inputs: Callable[[Header], Arrays],
) -> None:
    """Open the job's model, then predict for each request until an empty one arrives."""
    from grader.base.model import Inputs, pack_outputs
    from grader.engines.loaded import LoadedModel, lacked_memory

    job = Job.from_json(request["job"])
    deadline = time.process_time() + job.limits.cpu_seconds
    opened: list[LoadedModel] = []

    def load(reason: str) -> Reply:
        opened.append(
            LoadedModel(job.file, job.limits, job.input_shape, job.custom_layers, engine, reason)
        )
        return describe(opened[0])

    def predict(arrays: Arrays, cores: int) -> Reply:
        return {}, pack_outputs(opened[0].predict(Inputs("", lambda: arrays), cores))

    def reply_with(work: Callable[..., Reply], *arguments: object) -> None:
        try:
            if sandbox and not opened:
                sandbox.apply(job.limits, job.paths)
            reply = work(*arguments)
            if time.process_time() > deadline:
                raise out_of_time(job.limits)
        except Unsupported as reason:
            reply = {"needs_keras": str(reason)[:300]}, b""
        except Exception as error:
            reply = failure_reply(out_of_memory(job.limits) if lacked_memory(error) else error), b""
        channel.send(*reply)

    reply_with(load, request["reason"])
    while request := channel.receive()[0]:
        reply_with(predict, receive_inputs(request), request["cores"])


def describe(model: LoadedModel) -> Reply:
    """The first reply about a model holds its summary, with its fingerprint as the payload."""
    from grader.integrity.fingerprint import fingerprint

    return {"summary": asdict(model.summary)}, fingerprint(model.network)
