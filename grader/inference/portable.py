"""Workers without `fork`: each is an interpreter of its own, reused for as long as all is well."""

from __future__ import annotations

import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from io import RawIOBase
from typing import TYPE_CHECKING, cast

from grader.inference import interpreter
from grader.inference.channel import Channel
from grader.inference.process import Process

if TYPE_CHECKING:
    from grader.inference.shared import Block

_HELD_BYTES = 128 << 20


class Interpreters:
    def __init__(self, engine: str) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._closed = False
        self._idle = [_Interpreter(engine, self._keep)]

    def take(self) -> Process:
        with self._lock:
            while self._idle:
                if (worker := self._idle.pop()).alive:
                    return worker
                worker.release(healthy=False)
        return _Interpreter(self._engine, self._keep)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().release(healthy=False)

    def _keep(self, worker: _Interpreter) -> bool:
        with self._lock:
            if not self._closed:
                self._idle.append(worker)
            return not self._closed


class _Interpreter(Process):
    def __init__(self, engine: str, keep: Callable[[_Interpreter], bool]) -> None:
        process = interpreter.start("be_reused_worker", engine, subprocess.PIPE, subprocess.PIPE)
        super().__init__(Channel(cast(RawIOBase, process.stdout), cast(RawIOBase, process.stdin)))
        self._process = process
        self._keep = keep
        self._held: dict[str, int] = {}

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, block: Block, cores: int) -> None:
        forget = block.key not in self._held and sum(self._held.values()) + block.size > _HELD_BYTES
        if forget:
            self._held.clear()
        request = {"key": block.key, "shape": block.shape, "cores": cores, "forget": forget}
        self.channel.send(request)
        if block.key not in self._held:
            self.channel.send({}, block.data())
            self._held[block.key] = block.size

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
