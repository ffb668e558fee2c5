"""Timing a command from outside, with every process that it starts. Linux only."""

import ctypes
import os
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    """The largest resident size that any one process reached, by the kernel's own count."""
    tensorflow: bool


def measure(command: list[object], cwd: Path) -> Run:
    # Orphans then become our children, so that their use is counted too.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    done, tensorflow = threading.Event(), threading.Event()
    threading.Thread(target=_look_for_tensorflow, args=(done, tensorflow)).start()
    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(
            [str(word) for word in command], cwd=cwd, env=environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        done.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{process.args} failed:\n{log.read().decode()[-3000:]}")
    usages = [usage]
    with suppress(ChildProcessError):
        while True:
            usages.append(os.wait4(-1, 0)[2])
    return Run(
        seconds,
        sum(usage.ru_utime + usage.ru_stime for usage in usages),
        max(usage.ru_maxrss for usage in usages) * 1024 / 1e6,
        tensorflow.is_set(),
    )


def _look_for_tensorflow(done: threading.Event, found: threading.Event) -> None:
    """Importing it takes seconds, so two looks a second cannot miss it."""
    while not done.wait(0.5) and not found.is_set():
        for process in psutil.Process().children(recursive=True):
            with suppress(OSError):
                if b"libtensorflow" in Path(f"/proc/{process.pid}/maps").read_bytes():
                    found.set()
