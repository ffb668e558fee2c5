"""What a worker can do, tried from inside one, on files and servers that the test sets up."""

import os
import socket
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import grader
from grader.inference.workers import Workers
from grader.model import Inputs
from tests.inference.pools import X, running

if sys.platform != "linux":
    pytest.skip("workers are confined only on Linux", allow_module_level=True)

from grader.inference import landlock

READS = {
    "read the secret": "open(f'{course}/.grader/secret').read()",
    "list the course": "os.listdir(course)",
    "read another submission": "open(f'{course}/other.keras').read()",
    "read beside the package": "os.listdir(beside_package)",
    "read the grader's environment": "open(f'/proc/{grader}/environ').read()",
    "read the grader's open files": "os.listdir(f'/proc/{grader}/fd')",
}
OTHERS = {
    "create a file": "open(f'{course}/new', 'w')",
    "change its own file": "open(f'{course}/probe.keras', 'ab')",
    "truncate a file": "os.truncate(f'{course}/spare', 0)",
    "change a file's mode": "os.chmod(f'{course}/spare', 0o644)",
    "remove a file": "os.unlink(f'{course}/spare')",
    "make a folder": "os.mkdir(f'{course}/folder')",
    "connect by TCP": "socket.socket().connect(tcp)",
    "send by UDP": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', udp)",
    "connect to a Unix socket": "socket.socket(socket.AF_UNIX).connect(unix)",
    "signal the grader": "os.kill(grader, 0)",
    "start a process": "os.waitpid(os.posix_spawn(sys.executable, ['python', '-V'], {}), 0)",
    "set its limits": "resource.prlimit(0, resource.RLIMIT_CORE, (0, 0))",
}
NEEDED = {
    "read its own file": "open(f'{course}/probe.keras', 'rb').read()",
    "import a library": "import colorsys, babel",
}
ATTEMPTS = READS | OTHERS | NEEDED
BODY = """
import os, resource, socket, sys
globals().update({places!r})
row = []
for attempt in {attempts!r}:
    try:
        exec(attempt)
        row.append(1)
    except PermissionError:
        row.append(0)
"""


def succeeded(course, portable):
    (course / ".grader").mkdir()
    for name in (".grader/secret", "other.keras", "spare"):
        (course / name).write_text("made up")
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        path = f"{stack.enter_context(TemporaryDirectory())}/socket"  # Short, as it must be.
        stack.enter_context(socket.create_server(path, family=socket.AF_UNIX))
        home = Path(grader.__file__).parents[1]
        places = {
            "course": str(course),
            "beside_package": str(course if home.name.endswith("-packages") else home),
            "grader": os.getpid(),
            "tcp": tcp.getsockname(),
            "udp": udp.getsockname(),
            "unix": path,
        }
        body = BODY.format(places=places, attempts=list(ATTEMPTS.values()))
        workers = stack.enter_context(Workers(1, portable))
        with workers.open(running(course, body, len(ATTEMPTS))) as model:
            (row,) = model.predict(Inputs("one", lambda: X[:1]))
    return {name for name, success in zip(ATTEMPTS, row, strict=True) if success}


def test_a_confined_worker_can_do_only_what_it_needs(tmp_path):
    allowed = set(NEEDED) if landlock.version() else {*NEEDED, *READS}
    assert set(NEEDED) <= succeeded(tmp_path, portable=False) <= allowed


def test_the_same_attempts_succeed_without_confinement(tmp_path):
    assert succeeded(tmp_path, portable=True) == set(ATTEMPTS)


def test_shared_inputs_cannot_be_changed():
    from grader.inference.shared import Blocks

    block = Blocks(sealed=True).get(Inputs("x", lambda: X))
    with pytest.raises(PermissionError):
        os.pwrite(block.fileno(), b"x", 0)
