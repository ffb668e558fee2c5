"""The program that workers come from: a fresh interpreter that never held labels or the secret.

On Linux it loads one engine and forks a child for each submission. Elsewhere it is the worker.
"""

import gc
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from importlib import import_module
from io import FileIO
from typing import TYPE_CHECKING, Literal, NoReturn

from grader.inference.channel import Channel, Header

if TYPE_CHECKING:
    from grader.inference.confinement import Confinement
    from grader.inference.worker import Floats

Engine = Literal["onnx", "keras"]


def fork_workers(engine: Engine) -> None:
    """Standard input is a socket. A descriptor on it asks for a worker; a number ends that one."""
    from grader.inference.confinement import Confinement

    control = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)
    greeting = _load(engine, rehearse=True)
    confinement = Confinement.prepare()
    server = os.getpid()
    ended: set[int] = set()
    while True:
        message, descriptors, _, _ = socket.recv_fds(control, 32, 1)
        if not message:
            os._exit(0)
        if not descriptors:  # Until now the child was not reaped, so its number was not reused.
            os.kill(int(message), signal.SIGKILL)
            ended.add(int(message))
            continue
        with socket.socket(fileno=descriptors[0]) as line, suppress(OSError):
            if os.fork() == 0:
                control.close()
                _be_forked_worker(line, server, engine, greeting, confinement)
        ended -= {pid for pid in ended if os.waitpid(pid, os.WNOHANG)[0]}


def _be_forked_worker(
    line: socket.socket, server: int, engine: Engine, greeting: Header, confinement: "Confinement"
) -> NoReturn:
    try:
        from grader.inference.confinement import die_with

        die_with(server)
        stream = FileIO(line.fileno(), "r+", closefd=False)
        channel = Channel(stream, stream)
        channel.send({"pid": os.getpid(), **greeting})
        from grader.inference.worker import Conversation

        Conversation(channel, engine, confinement.apply, partial(_mapped_inputs, line)).hold()
    finally:
        os._exit(0)


def _mapped_inputs(line: socket.socket, request: Header) -> "Floats":
    import numpy as np

    from grader.inference.memory_file import mapped

    _, (descriptor,), _, _ = socket.recv_fds(line, 1, 1)
    memory = mapped(descriptor)
    os.close(descriptor)
    return np.frombuffer(memory, np.float32).reshape(request["shape"])


def be_reused_worker(engine: Engine) -> None:
    """Serve one submission after another over standard input and output."""
    import psutil

    channel = Channel(FileIO(os.dup(0)), FileIO(os.dup(1), "w"))
    os.dup2(2, 1)  # What a library prints must not end up in a reply.
    threading.Thread(target=_exit_after, args=[int(sys.argv[-1])], daemon=True).start()
    greeting = _load(engine)
    held: dict[str, Floats] = {}
    while True:
        used = {"seconds": time.process_time(), "memory": psutil.Process().memory_info().rss}
        channel.send({"pid": os.getpid(), **used, **greeting})
        from grader.inference.worker import Conversation

        Conversation(channel, engine, lambda _: None, partial(_piped_inputs, channel, held)).hold()
        gc.collect()


def _piped_inputs(channel: Channel, held: "dict[str, Floats]", request: Header) -> "Floats":
    import numpy as np

    if request["forget"]:
        held.clear()
    if request["key"] not in held:
        _, data = channel.receive(sys.maxsize)
        held[request["key"]] = np.frombuffer(memoryview(data).toreadonly(), np.float32)
    return held[request["key"]].reshape(request["shape"])


def _exit_after(grader: int) -> None:
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(grader)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(0)


def _load(engine: Engine, rehearse: bool = False) -> Header:
    """Do once what every worker would do. Returns what workers add to their greeting."""
    gc.disable()
    try:
        for module in ("modelfile.read", "inference.worker", f"inference.{engine}_engine"):
            import_module(f"grader.{module}")
        if rehearse:
            import_module("grader.inference.rehearsal").rehearse(engine)
    except Exception as error:
        return {"error": f"The {engine} engine could not be loaded: {error!r}"}
    finally:
        gc.freeze()  # A collection in a child would otherwise copy every page of the heap.
        gc.enable()
    return {}
