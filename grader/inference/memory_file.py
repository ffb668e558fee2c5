"""Linux's files in memory. Conda's builds of Python lack the names for them, so libc is asked."""

import ctypes
import fcntl
from io import FileIO

from grader.inference.channel import Payload
from grader.inference.landlock import checked

_CLOSE_ON_EXEC, _ALLOW_SEALING = 1, 2
_ADD_SEALS = 1033
_NO_SEALING_SHRINKING_GROWING_OR_WRITING = 0b1111


class SealedFile(FileIO):
    """Nobody can change it, so no worker can alter what a classmate's worker reads."""

    def __init__(self, content: Payload) -> None:
        create = ctypes.CDLL(None, use_errno=True).memfd_create
        super().__init__(checked(create(b"grader", _CLOSE_ON_EXEC | _ALLOW_SEALING)), "r+")
        rest = memoryview(content)
        while rest:
            rest = rest[self.write(rest) :]
        fcntl.fcntl(self, _ADD_SEALS, _NO_SEALING_SHRINKING_GROWING_OR_WRITING)

    def __del__(self) -> None:
        self.close()
