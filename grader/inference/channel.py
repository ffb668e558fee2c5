"""Messages between the grader and a worker: a JSON object, then plain bytes. Never a pickle."""

import json
import struct
from dataclasses import dataclass
from io import RawIOBase
from typing import Any

_SIZES = struct.Struct("<IQ")
_LARGEST_HEADER = 8 << 20

Header = dict[str, Any]
Payload = bytes | bytearray | memoryview


@dataclass(frozen=True)
class Channel:
    """Unbuffered, so that a descriptor can be passed on the same socket between two messages."""

    reader: RawIOBase
    writer: RawIOBase

    def send(self, header: Header, payload: Payload = b"") -> None:
        text = json.dumps(header, default=lambda number: number.item()).encode()
        body = memoryview(payload).cast("B")
        for part in (memoryview(_SIZES.pack(len(text), len(body)) + text), body):
            while part:
                part = part[self.writer.write(part) :]

    def receive(self, largest_payload: int = 0) -> tuple[Header, bytearray]:
        """Raises EOFError if the other side is gone, and ValueError if it talks nonsense."""
        header_size, payload_size = _SIZES.unpack(self._read(_SIZES.size))
        if header_size > _LARGEST_HEADER or payload_size > largest_payload:
            raise ValueError("the message is larger than it can be")
        header = json.loads(self._read(header_size))
        if not isinstance(header, dict):
            raise ValueError("the message is not an object")
        return header, self._read(payload_size)

    def close(self) -> None:
        self.reader.close()
        self.writer.close()

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if not (count := self.reader.readinto(rest)):
                raise EOFError
            rest = rest[count:]
        return data
