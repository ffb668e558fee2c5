"""Reading the folders, zips and tars that students hand in, within bounds.

Everything is first listed as `Entry` records. A member is read or unpacked only when it is needed,
and only to a path that this module chooses.
"""

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import stat
import tarfile
import tempfile
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal, cast

from grader.base.errors import Refusal, UsageError
from grader.base.files import decode_text
from grader.base.i18n import Message
from grader.base.limits import Limits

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
# Far above `Limits.members`, which is for a model: a project's zip may hold its training pictures.
MEMBERS = 50_000
NESTING = 3
ARCHIVES = 20
_DOWNLOAD_MEMBERS = 500_000
_DOWNLOAD_MB = 1_000_000
_UTF8_FLAG = 1 << 11
_NAME_ENCODINGS = (
    *("utf-8", "cp437", "cp850", "cp852", "cp866"),
    *("cp932", "gb18030", "cp949", "big5hkscs"),
)

Parts = tuple[str, ...]

_LITTER = re.compile(
    r"\._.*|~\$.*|__MACOSX|__pycache__|site-packages|node_modules|Thumbs\.db|desktop\.ini"
    r"|\.(DS_Store|ipynb_checkpoints|git|gitattributes|gitignore|gitkeep|grader|venv)",
    re.IGNORECASE,
)
_PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".gif")


@dataclass(frozen=True, slots=True)
class Entry:
    parts: Parts
    """Its path, from the folder under discussion. Never used to write anything."""
    kind: Literal["file", "folder", "link"]
    """A `link` is anything that is not to be read: a link, a device, or a path that leads out."""
    size: int = 0
    open: Callable[[], IO[bytes]] | None = None
    path: Path | None = None
    """Where it is on disk, unless it is in an archive."""
    nesting: int = 0
    """How many of the student's own archives it lies in."""
    source: str = ""
    """The file that came in and that this is, or lies in. It stays as `parts` changes."""
    modified: float = 0
    """When it was written, by the disk or the archive, in seconds since 1970. 0 if unknown."""

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def shown(self) -> str:
        return "/".join(self.parts)

    def at(self, parts: Parts) -> "Entry":
        return replace(self, parts=parts)


def tidy(name: str) -> str:
    """Composed, as macOS does not store it, and with bytes that are no text spelled out."""
    if name.isascii():
        return name
    text = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", text)


def without_litter(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Litter leaves only its folder behind, which may be all that is known of a student."""
    for entry in entries:
        depth = next((i for i, part in enumerate(entry.parts) if _LITTER.fullmatch(part)), None)
        if depth is None:
            yield entry
        elif depth:
            yield Entry(entry.parts[:depth], "folder")


def by_top(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """The entries under each name at the top level."""
    tops = defaultdict(list)
    for entry in entries:
        if entry.parts:
            tops[entry.parts[0]].append(entry)
    return tops


def inside(entries: Iterable[Entry]) -> list[Entry]:
    """The same entries, as seen from within their top folder."""
    return [entry.at(entry.parts[1:]) for entry in entries if len(entry.parts) > 1]


def is_loose(entry: Entry) -> bool:
    return len(entry.parts) == 1 and entry.kind != "folder"


def file_entry(path: Path, parts: Parts) -> Entry:
    info = path.stat()
    return Entry(parts, "file", info.st_size, lambda: path.open("rb"), path, modified=info.st_mtime)


def walk(root: Path, skipped: Collection[Parts] = ()) -> Iterator[Entry]:
    """Everything under `root` but the `skipped` paths, without following links."""
    pending: list[tuple[Path, Parts]] = [(root, ())]
    while pending:
        folder, above = pending.pop()
        try:
            with os.scandir(folder) as listing:
                kept = (item for item in listing if (*above, item.name) not in skipped)
                items = sorted(kept, key=lambda item: item.name)
            yield from list(_listed(items, above, pending))
        except OSError:
            if not above:
                raise
            # Reading it fails in the same way, and so tells the one student whom it concerns.
            yield Entry((*above, "*.keras"), "file", 0, partial(io.FileIO, folder), folder)


def _listed(
    items: list[os.DirEntry[str]], above: Parts, pending: list[tuple[Path, Parts]]
) -> Iterator[Entry]:
    pictured = False
    for item in items:
        parts = (*above, tidy(item.name))
        if _LITTER.fullmatch(item.name):
            continue
        if item.is_dir(follow_symlinks=False):
            yield Entry(parts, "folder")
            pending.append((Path(item.path), parts))
        elif not item.is_file(follow_symlinks=False):
            yield Entry(parts, "link")
        elif len(above) < 2 or not (pictured and item.name.lower().endswith(_PICTURES)):
            # One picture stands for a folder of training data, which may hold thousands.
            pictured = pictured or item.name.lower().endswith(_PICTURES)
            yield file_entry(Path(item.path), parts)


class Unsupported(RuntimeError):
    """A password, or a method whose output cannot be bounded."""


class _BoundedReader(io.BufferedReader):
    """Both libraries read a table of contents in one piece, of any size that the file claims."""

    def __init__(self, raw: Any, name: str, members: int) -> None:
        super().__init__(raw)
        self._largest = max(2 * MB, 256 * members)
        self._refusal = too_many_files(name)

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
            raise _unsupported(name)
        bounded = stack.enter_context(_BoundedReader(decompressed(path, head), name, members))
        if head.startswith(b"PK"):
            listing = _zip_entries(stack.enter_context(zipfile.ZipFile(bounded)))
        else:
            tar = stack.enter_context(tarfile.TarFile(fileobj=bounded, encoding="utf-8"))
            listing = _tar_entries(tar, name, unpacked_mb)
        entries: list[Entry] = []
        for entry in listing:
            if len(entries) == members:
                raise too_many_files(name)
            entries.append(entry)
    except READ_ERRORS:
        raise _damaged(name) from None
    return list(without_litter(entry for entry in entries if entry.parts))


def zip_names(archive: zipfile.ZipFile) -> list[str]:
    """macOS writes names in UTF-8 and Windows in its DOS code page, and neither says so."""
    raw = {
        info: info.orig_filename.encode("cp437")  # `zipfile` has decoded them so.
        for info in archive.infolist()
        if not (info.flag_bits & _UTF8_FLAG or info.orig_filename.isascii())
    }
    names = {}
    with suppress(UnicodeError):
        encoding = decode_text(b"\n".join(raw.values()), _NAME_ENCODINGS)[1] if raw else ""
        names = {info: name.decode(encoding) for info, name in raw.items()}
    return [names.get(info, info.filename) for info in archive.infolist()]


def _zip_entries(archive: zipfile.ZipFile) -> Iterator[Entry]:
    for info, name in zip(archive.infolist(), zip_names(archive), strict=True):
        if stat.S_ISLNK(info.external_attr >> 16):
            yield _entry(name, "link")
        elif name.endswith(("/", "\\")):
            yield _entry(name, "folder")
        else:
            opener = partial(_open_member, archive, info)
            yield _entry(name, "file", info.file_size, opener, _zip_time(info))


def _zip_time(info: zipfile.ZipInfo) -> float:
    """Programs that record no time write the earliest year that a zip can hold."""
    with suppress(ValueError, OverflowError, OSError):
        return datetime(*info.date_time).timestamp() if info.date_time[0] > 1980 else 0
    return 0


def _open_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unsupported
    return archive.open(info)


def _tar_entries(archive: tarfile.TarFile, name: str, unpacked_mb: int) -> Iterator[Entry]:
    for info in archive:
        # Reaching the next header means decompressing all that lies before it.
        if info.offset_data + info.size > unpacked_mb * MB:
            raise _too_large(name, unpacked_mb)
        if info.isfile():
            opener = cast(Callable[[], IO[bytes]], partial(archive.extractfile, info))
            yield _entry(info.name, "file", info.size, opener, info.mtime)
        else:
            yield _entry(info.name, "folder" if info.isdir() else "link")


def _entry(
    name: str,
    kind: Literal["file", "folder", "link"],
    size: int = 0,
    opener: Callable[[], IO[bytes]] | None = None,
    modified: float = 0,
) -> Entry:
    parts = tuple(part for part in re.split(r"[/\\]", tidy(name)) if part not in ("", "."))
    if ".." in parts or re.match(r"[/\\]|[A-Za-z]:[/\\]", name):
        # Keep the first folder, which says whose it is, and show the rest as it was written.
        owned = len(parts) > 1 and parts[0] != ".." and name.startswith(parts[0] + "/")
        odd = (parts[0], "/".join(parts[1:])) if owned else (tidy(name),)
        return Entry(() if kind == "folder" else odd, "link")
    return Entry(parts, kind, size, opener, modified=modified)


def chunks(entry: Entry, limit: int) -> Iterator[bytes]:
    """Its first `limit` bytes. Only a failure to read is a Refusal, never the caller's to write."""
    if entry.open is None:
        raise _link(entry.shown)
    try:
        with entry.open() as stream:
            while limit and (chunk := stream.read(min(limit, MB))):
                limit -= len(chunk)
                yield chunk
    except Unsupported:
        raise _unsupported(entry.shown) from None
    except READ_ERRORS:
        blame = _damaged if entry.nesting else _unreadable
        raise blame(entry.shown) from None


def first_bytes(entry: Entry, count: int = 4096) -> bytes:
    return b"".join(chunks(entry, count))


class Unpacker(ExitStack):
    """Chooses every path that it writes to. Archives stay open until it exits."""

    def __init__(self, scratch: Path, limits: Limits) -> None:
        super().__init__()
        self._scratch = scratch
        self._limits = limits
        self._room = limits.unpacked_mb * MB
        self._archives = 0
        self._done: dict[Entry, Path] = {}

    def file(self, entry: Entry) -> Path:
        if entry.path:
            return entry.path
        if entry not in self._done:
            suffix = Path(entry.name).suffix.lower()
            safe = suffix.isascii() and suffix[1:].isalnum() and len(suffix) < 10
            self._done[entry] = self._write(entry, self._new_folder() / f"file{suffix * safe}")
        return self._done[entry]

    def folder(self, members: list[Entry]) -> Path:
        """A `.keras` folder with these members, whose names the caller has checked."""
        folder = self._new_folder() / "model.keras"
        folder.mkdir()
        for member in members:
            self._write(member, folder / member.name.lower())
        return folder

    def stand_in(self, entry: Entry, refusal: Refusal) -> Path:
        """Something to hash in place of a file that cannot be had."""
        path = self._new_folder() / "refused"
        path.write_bytes(ascii((refusal.code, entry.parts, entry.size)).encode())
        return path

    def members(self, archive: Entry) -> list[Entry]:
        self._archives += 1
        if archive.nesting == NESTING or self._archives > ARCHIVES:
            raise too_many_files(archive.shown)
        path = self.file(archive)
        listed = list_archive(path, archive.shown, self, MEMBERS, self._limits.unpacked_mb)
        nesting = archive.nesting + 1
        return [
            replace(e, parts=archive.parts + e.parts, nesting=nesting, source=archive.source)
            for e in listed
        ]

    def _new_folder(self) -> Path:
        self._scratch.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def _write(self, entry: Entry, target: Path) -> Path:
        if entry.size > self._limits.file_mb * MB:
            raise _too_large(entry.shown, self._limits.file_mb)
        if entry.size > self._room:
            raise _too_large(entry.shown, self._limits.unpacked_mb)
        self._room -= entry.size
        with target.open("wb") as out:
            out.writelines(chunks(entry, entry.size))
        return target


def list_download(path: Path, scratch: Path, stack: ExitStack) -> list[Entry]:
    """The entries of an archive that the instructor gave, which may be far larger than others."""
    download, listed = file_entry(path, (tidy(path.name),)), path
    try:
        head = first_bytes(download)
        if is_compressed_tar(head):  # Read in any other order, it would start over.
            scratch.mkdir(parents=True, exist_ok=True)
            room = min(shutil.disk_usage(scratch).free // 2, 200 * download.size + MB)
            stream = replace(download, open=lambda: decompressed(path, head))
            with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as out:
                out.writelines(chunks(stream, room))
                if out.tell() == room:
                    raise UsageError(f"{path} unpacks to over {room // MB:,} MB.")
            listed = Path(out.name)
        return list_archive(listed, download.name, stack, _DOWNLOAD_MEMBERS, _DOWNLOAD_MB)
    except Refusal as refusal:
        raise UsageError(
            f"{path} cannot be opened ({refusal.code.replace('-', ' ')}). "
            f"Download it again, or unpack it and check the folder."
        ) from None


def _link(name: str) -> Refusal:
    message = Message(
        "`{name}` is a link, or a path that leads out of your submission, so it was not read. "
        "Hand in the model file itself.",
        {"name": name},
    )
    return Refusal("invalid", "link", message)


def _too_large(name: str, megabytes: int) -> Refusal:
    message = Message(
        "`{name}` unpacks to more than the limit of {limit:,} MB. "
        "Hand in the model file alone, and make it smaller if it is that large itself.",
        {"name": name, "limit": megabytes},
    )
    return Refusal("invalid", "too-large", message)


def too_many_files(name: str) -> Refusal:
    message = Message(
        "`{name}` holds too many files, or too many archives within archives. "
        "Hand in the model file alone.",
        {"name": name},
    )
    return Refusal("invalid", "too-many-files", message)


def _damaged(name: str) -> Refusal:
    message = Message(
        "`{name}` is damaged or cut short, as after an upload that did not finish. "
        "Hand in the model file again, without packing it.",
        {"name": name},
    )
    return Refusal("invalid", "damaged-archive", message)


def _unsupported(name: str) -> Refusal:
    message = Message(
        "`{name}` has a password, or is packed in a way that the grader cannot open. "
        "Hand in the model file itself, or an ordinary zip.",
        {"name": name},
    )
    return Refusal("review", "unsupported-archive", message)


def _unreadable(name: str) -> Refusal:
    message = Message(
        "The instructor's copy of `{name}` could not be read, which is not your fault. "
        "Ask them to download it again.",
        {"name": name},
    )
    return Refusal("review", "unreadable-download", message)
