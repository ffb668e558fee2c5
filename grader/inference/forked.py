"""Workers on Linux: each is forked for one submission, and ended after it."""

from __future__ import annotations

import socket
import subprocess
import threading
from contextlib import suppress
from io import FileIO
from typing import TYPE_CHECKING

from grader.inference import interpreter
from grader.inference.channel import Channel
from grader.inference.process import Process

if TYPE_CHECKING:
    from grader.inference.shared import Block


class ForkServer:
    def __init__(self, engine: str) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._start()

    def take(self) -> Process:
        line, far_end = socket.socketpair()
        with self._lock, far_end:
            try:
                socket.send_fds(self._control, [b"fork"], [far_end.fileno()])
            except ConnectionError:  # Something killed the server. That costs only its children.
                self._stop()
                self._start()
                socket.send_fds(self._control, [b"fork"], [far_end.fileno()])
            return _Child(line, self._control)

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _start(self) -> None:
        self._control, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with far_end:
            self._server = interpreter.start(
                "fork_workers", self._engine, far_end.fileno(), subprocess.DEVNULL
            )

    def _stop(self) -> None:
        self._server.kill()
        self._server.wait()
        self._control.close()


class _Child(Process):
    def __init__(self, line: socket.socket, control: socket.socket) -> None:
        stream = FileIO(line.fileno(), "r+", closefd=False)
        super().__init__(Channel(stream, stream))
        self._line = line
        self._control = control

    def ask(self, block: Block, cores: int) -> None:
        self.channel.send({"shape": block.shape, "cores": cores})
        socket.send_fds(self._line, [b"x"], [block.fileno()])

    def kill(self) -> None:
        with suppress(OSError):  # This wakes the thread that waits, and that one releases us.
            self._line.shutdown(socket.SHUT_RDWR)

    def release(self, healthy: bool) -> None:
        self.channel.close()
        self._line.close()
        if "pid" in self.greeting:
            with suppress(OSError):
                self._control.send(b"%d" % self.greeting["pid"])
