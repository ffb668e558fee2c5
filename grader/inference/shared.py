"""Inputs, loaded once and then handed to any number of workers."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from io import FileIO

import numpy as np

from grader.model import Inputs, Shape

_KEPT_BYTES = 320 << 20
_KEPT_BLOCKS = 100  # Each holds a descriptor, and a process may have as few as 256.


@dataclass(frozen=True)
class Block:
    """One array of float32. Its memory is freed when the last reference to it goes."""

    key: str
    shape: Shape
    size: int
    content: memoryview | FileIO

    def fileno(self) -> int:
        assert isinstance(self.content, FileIO)
        return self.content.fileno()

    def data(self) -> memoryview:
        assert isinstance(self.content, memoryview)
        return self.content


class Blocks:
    """The most recently used inputs. There is always room for one large set and its samples."""

    def __init__(self, sealed: bool) -> None:
        self._sealed = sealed
        self._blocks: OrderedDict[str, Block] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, inputs: Inputs) -> Block:
        with self._lock:
            if (block := self._blocks.get(inputs.key)) is None:
                block = self._blocks[inputs.key] = self._load(inputs)
                self._trim()
            if inputs.key in self._blocks:
                self._blocks.move_to_end(inputs.key)
            return block

    def clear(self) -> None:
        with self._lock:
            self._blocks.clear()

    def _load(self, inputs: Inputs) -> Block:
        x = np.ascontiguousarray(inputs.load(), np.float32)
        data = x.reshape(-1).view(np.uint8).data
        if not self._sealed:
            return Block(inputs.key, x.shape, x.nbytes, data)
        from grader.inference.memory_file import SealedFile

        return Block(inputs.key, x.shape, x.nbytes, SealedFile(data))

    def _trim(self) -> None:
        def too_many() -> bool:
            sizes = [block.size for block in self._blocks.values()]
            return len(sizes) > _KEPT_BLOCKS or sum(sizes) > max(_KEPT_BYTES, 1.5 * max(sizes))

        while too_many():
            self._blocks.popitem(last=False)
