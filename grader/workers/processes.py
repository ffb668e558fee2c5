"""Starting and ending worker processes, from a fresh interpreter that knows nothing of the course.

On Linux a fork server forks one confined worker for each submission. Other systems cannot fork, so
there each worker is an interpreter of its own, which is reused for as long as it behaves.
"""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from io import FileIO, RawIOBase
from pathlib import Path
from typing import cast

from grader.workers.protocol import Channel, Header
from grader.workers.shared_inputs import SharedInputs

# The worker imports this very copy of `grader`, but nothing that lies beside it. In a checkout,
# the folder beside it is the course, which may hold files that students handed in.
_BOOTSTRAP = """
import sys
home, entry, engine = sys.argv[1:4]
sys.path.insert(0, home)
import grader
del sys.path[0]
if not any(word in home for word in ("site-packages", "dist-packages")):
    sys.path[:] = [folder for folder in sys.path if folder != home]
from grader.workers import child
getattr(child, entry)(engine)
"""

_INHERITED = (  # A worker needs these to find libraries and to decode file names.
    *("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "PYTHONUSERBASE"),
    *("PYTHONNOUSERSITE", "HOME", "SYSTEMROOT", "USERPROFILE", "APPDATA", "TEMP"),
    *("LANG", "LC_ALL", "LC_CTYPE", "PYTHONUTF8"),
)

_SETTINGS = {
    # With one thread each, sums are added in the same order on any machine and with any `--jobs`.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "PYTHONHASHSEED": "0",  # A notebook's sets are then in the same order on every run.
    "CUDA_VISIBLE_DEVICES": "-1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "KERAS_HOME": os.devnull,  # The instructor's own keras.json must not change a grade.
    # Page faults are most of what a small model costs: grow the heap in huge pages, and keep it.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x800000:"
    "glibc.malloc.mmap_threshold=0x2000000:glibc.malloc.trim_threshold=0x4000000",
    "HDF5_PLUGIN_PRELOAD": "::",  # No filter plug-ins, whatever a file asks for.
}

_HELD_BYTES = 128 << 20
"""A reused worker keeps this much of the inputs that it has been sent."""


class Process(ABC):
    """The grader's handle on one worker."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.greeting: Header = {}
        """The worker's `pid` and, if it is reused, the `seconds` and `memory` used so far."""

    @abstractmethod
    def send_inputs(self, inputs: SharedInputs, cores: int) -> None:
        """Send a request to predict."""

    @abstractmethod
    def kill(self) -> None:
        """Stop the worker from any thread. Whoever awaits a reply finds the channel closed."""

    @abstractmethod
    def release(self, healthy: bool) -> None:
        """End the worker. A reusable one that is still `healthy` is kept for the next file."""


class ForkServer:
    def __init__(self, engine: str, backend: str) -> None:
        self._engine, self._backend = engine, backend
        self._lock = threading.Lock()
        self._start()

    def acquire(self) -> Process:
        connection, far_end = socket.socketpair()
        with self._lock, far_end:
            try:
                socket.send_fds(self._control, [b"fork"], [far_end.fileno()])
            except ConnectionError:  # Something killed the server. That costs only its children.
                self._stop()
                self._start()
                socket.send_fds(self._control, [b"fork"], [far_end.fileno()])
            return _ForkedProcess(connection, self._control)

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _start(self) -> None:
        self._control, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with far_end:
            self._server = _start_interpreter(
                "fork_workers", self._engine, self._backend, far_end.fileno(), subprocess.DEVNULL
            )

    def _stop(self) -> None:
        self._server.kill()
        self._server.wait()
        self._control.close()


class _ForkedProcess(Process):
    def __init__(self, connection: socket.socket, control: socket.socket) -> None:
        stream = FileIO(connection.fileno(), "r+", closefd=False)
        super().__init__(Channel(stream, stream))
        self._connection = connection
        self._control = control

    def send_inputs(self, inputs: SharedInputs, cores: int) -> None:
        self.channel.send({"layout": inputs.layout, "cores": cores})
        socket.send_fds(self._connection, [b"x"], [inputs.sealed_file.fileno()])

    def kill(self) -> None:
        with suppress(OSError):  # This wakes the waiting thread, which then calls `release`.
            self._connection.shutdown(socket.SHUT_RDWR)

    def release(self, healthy: bool) -> None:
        self.channel.close()
        self._connection.close()
        if "pid" in self.greeting:
            with suppress(OSError):
                self._control.send(b"%d" % self.greeting["pid"])


class ReusedWorkers:
    def __init__(self, engine: str, backend: str) -> None:
        self._engine, self._backend = engine, backend
        self._lock = threading.Lock()
        self._closed = False
        self._idle = [_ReusedProcess(engine, backend, self._keep)]

    def acquire(self) -> Process:
        with self._lock:
            while self._idle:
                if (worker := self._idle.pop()).alive:
                    return worker
                worker.release(healthy=False)
        return _ReusedProcess(self._engine, self._backend, self._keep)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().release(healthy=False)

    def _keep(self, worker: _ReusedProcess) -> bool:
        with self._lock:
            if not self._closed:
                self._idle.append(worker)
            return not self._closed


class _ReusedProcess(Process):
    def __init__(self, engine: str, backend: str, keep: Callable[[_ReusedProcess], bool]) -> None:
        process = _start_interpreter(
            "be_reused_worker", engine, backend, subprocess.PIPE, subprocess.PIPE
        )
        super().__init__(Channel(cast(RawIOBase, process.stdout), cast(RawIOBase, process.stdin)))
        self._process = process
        self._keep = keep
        self._held: dict[str, int] = {}

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send_inputs(self, inputs: SharedInputs, cores: int) -> None:
        forget = (
            inputs.key not in self._held and sum(self._held.values()) + inputs.size > _HELD_BYTES
        )
        if forget:
            self._held.clear()
        request = {"key": inputs.key, "layout": inputs.layout, "cores": cores, "forget": forget}
        self.channel.send(request)
        if inputs.key not in self._held:
            self.channel.send({}, inputs.content)
            self._held[inputs.key] = inputs.size

    def kill(self) -> None:
        self._process.kill()

    def release(self, healthy: bool) -> None:
        self.greeting = {}
        if healthy:
            with suppress(OSError):
                self.channel.send({})
                if self._keep(self):
                    return
        self._process.kill()
        self._process.wait()
        self.channel.close()


def _start_interpreter(
    entry: str, engine: str, backend: str, stdin: int, stdout: int
) -> subprocess.Popen[bytes]:
    """Run a function of `child` in a session of its own, so Ctrl-C reaches only the grader."""
    home = Path(__file__).parents[2]
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _BOOTSTRAP, str(home), entry, engine, str(os.getpid())],
        bufsize=0,
        stdin=stdin,
        stdout=stdout,
        stderr=subprocess.DEVNULL,
        cwd=home.anchor,
        env=_environment() | {"KERAS_BACKEND": backend},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _environment() -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    folders = map(Path, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    libraries = [str(folder) for folder in folders if folder.is_absolute() and folder != Path.cwd()]
    return inherited | _SETTINGS | {"PYTHONPATH": os.pathsep.join(libraries)}
