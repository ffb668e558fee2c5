"""The stretch of a file that the HDF5 library is allowed to see."""

import io
import os
import struct
import zlib
from typing import IO, Any

from grader.modelfile import causes

_HEAP_SIGNATURE = b"GCOL\x01"
_HEAP_HEADER = struct.Struct("<8xQ")
_HEAP_OBJECT = struct.Struct("<H6xQ")


class Window(io.RawIOBase):
    """A whole file, or an uncompressed zip member read in place."""

    def __init__(self, stream: IO[bytes], start: int = 0, size: int | None = None) -> None:
        self._stream: Any = stream
        self._start = start
        self._size = stream.seek(0, os.SEEK_END) if size is None else size
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        length = self._fill(view, self._position)
        if view[: len(_HEAP_SIGNATURE)] == _HEAP_SIGNATURE:
            self._check_heap(self._position)
        self._position += length
        return length

    def checksum(self) -> int:
        view, total = memoryview(bytearray(2**17)), 0
        for position in range(0, self._size, len(view)):
            total = zlib.crc32(view[: self._fill(view, position)], total)
        return total

    def _fill(self, view: memoryview, position: int) -> int:
        if position >= self._size:
            return 0
        self._stream.seek(self._start + position)
        return int(self._stream.readinto(view[: self._size - position]))

    def _check_heap(self, start: int) -> None:
        """The library loops for ever on a heap of strings in which an object takes no room."""
        (size,) = self._unpack(_HEAP_HEADER, start)
        position, end = start + _HEAP_HEADER.size, start + size
        while position + _HEAP_OBJECT.size <= end:
            index, length = self._unpack(_HEAP_OBJECT, position)
            # Object 0 is the free space, whose length includes its own header.
            room = _HEAP_OBJECT.size + (length + 7) // 8 * 8 if index else length
            position += room
            if room < _HEAP_OBJECT.size or position > end:
                raise causes.damaged()

    def _unpack(self, layout: struct.Struct, position: int) -> tuple[int, ...]:
        view = memoryview(bytearray(layout.size))
        if self._fill(view, position) < layout.size:
            raise causes.damaged()
        return layout.unpack(view)
