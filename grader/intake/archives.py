"""Listing zip and tar archives, within bounds. Members are read later, and only if needed."""

import bz2
import gzip
import io
import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal, cast

from grader.intake import refusals
from grader.intake.entries import Entry, tidy, without_litter

MB = 1 << 20
ZIP = b"PK\x03\x04"
FOREIGN = (b"Rar!\x1a", b"7z\xbc\xaf")
READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    OverflowError,
    RuntimeError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
)

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


class Unsupported(RuntimeError):
    """A password, or a method whose output cannot be bounded."""


class _Wary(io.BufferedReader):
    """Both libraries read a table of contents in one piece, of any size that the file claims."""

    def __init__(self, raw: Any, name: str, members: int) -> None:
        super().__init__(raw)
        self._largest = max(2 * MB, 256 * members)
        self._refusal = refusals.too_intricate(name)

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > self._largest:
            raise self._refusal
        return super().read(size)


def is_archive(head: bytes) -> bool:
    return head.startswith((b"PK", *FOREIGN, *_DECOMPRESSORS)) or head[257:262] == b"ustar"


def is_compressed_tar(head: bytes) -> bool:
    return head.startswith(tuple(_DECOMPRESSORS))


def decompressed(path: Path, head: bytes) -> IO[bytes]:
    opener = next((o for magic, o in _DECOMPRESSORS.items() if head.startswith(magic)), open)
    return cast(IO[bytes], opener(path, "rb"))


def list_archive(
    path: Path, name: str, stack: ExitStack, members: int, unpacked_mb: int
) -> list[Entry]:
    """The entries, which can be opened until `stack` closes. Raises Refusal."""
    try:
        with path.open("rb") as stream:
            head = stream.read(8)
        if head.startswith(FOREIGN):
            raise refusals.unsupported(name)
        wary = stack.enter_context(_Wary(decompressed(path, head), name, members))
        if head.startswith(b"PK"):
            listing = _zip_entries(stack.enter_context(zipfile.ZipFile(wary)))
        else:
            tar = stack.enter_context(tarfile.TarFile(fileobj=wary, encoding="utf-8"))
            listing = _tar_entries(tar, name, unpacked_mb)
        entries: list[Entry] = []
        for entry in listing:
            if len(entries) == members:
                raise refusals.too_intricate(name)
            entries.append(entry)
    except READ_ERRORS:
        raise refusals.damaged(name) from None
    return list(without_litter(entry for entry in entries if entry.parts))


def _zip_entries(archive: zipfile.ZipFile) -> Iterator[Entry]:
    for info in archive.infolist():
        name = info.filename
        if not info.flag_bits & 0x800:
            with suppress(UnicodeError):  # macOS writes UTF-8, and does not say so.
                name = name.encode("cp437").decode()
        if stat.S_ISLNK(info.external_attr >> 16):
            yield _entry(name, "link")
        elif name.endswith(("/", "\\")):
            yield _entry(name, "folder")
        else:
            yield _entry(name, "file", info.file_size, partial(_open_member, archive, info))


def _open_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unsupported
    return archive.open(info)


def _tar_entries(archive: tarfile.TarFile, name: str, unpacked_mb: int) -> Iterator[Entry]:
    for info in archive:
        # Reaching the next header means decompressing all that lies before it.
        if info.offset_data + info.size > unpacked_mb * MB:
            raise refusals.too_large(name, unpacked_mb)
        if info.isfile():
            opener = cast(Callable[[], IO[bytes]], partial(archive.extractfile, info))
            yield _entry(info.name, "file", info.size, opener)
        else:
            yield _entry(info.name, "folder" if info.isdir() else "link")


def _entry(
    name: str,
    kind: Literal["file", "folder", "link"],
    size: int = 0,
    opener: Callable[[], IO[bytes]] | None = None,
) -> Entry:
    parts = tuple(part for part in re.split(r"[/\\]", tidy(name)) if part not in ("", "."))
    if ".." in parts or re.match(r"[/\\]|[A-Za-z]:[/\\]", name):
        # Keep the first folder, which says whose it is, and show the rest as it was written.
        owned = len(parts) > 1 and parts[0] != ".." and name.startswith(parts[0] + "/")
        odd = (parts[0], "/".join(parts[1:])) if owned else (tidy(name),)
        return Entry(() if kind == "folder" else odd, "link")
    return Entry(parts, kind, size, opener)
