"""Reading one student's entries and bringing them to disk, within their limits."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from grader.errors import Refusal
from grader.intake import refusals
from grader.intake.archives import MB, READ_ERRORS, Unsupported, list_archive
from grader.intake.entries import Entry
from grader.limits import Limits

# Far above `Limits.members`, which is for a model: a project's zip may hold its training pictures.
MEMBERS = 50_000
NESTING = 3
ARCHIVES = 20


def chunks(entry: Entry, limit: int) -> Iterator[bytes]:
    """Its first `limit` bytes. Only a failure to read is a Refusal, never the caller's to write."""
    if entry.open is None:
        raise refusals.link(entry.shown)
    try:
        with entry.open() as stream:
            while limit and (chunk := stream.read(min(limit, MB))):
                limit -= len(chunk)
                yield chunk
    except Unsupported:
        raise refusals.unsupported(entry.shown) from None
    except READ_ERRORS:
        blame = refusals.damaged if entry.nesting else refusals.unreadable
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
            raise refusals.too_intricate(archive.shown)
        path = self.file(archive)
        listed = list_archive(path, archive.shown, self, MEMBERS, self._limits.unpacked_mb)
        nesting = archive.nesting + 1
        return [replace(e, parts=archive.parts + e.parts, nesting=nesting) for e in listed]

    def _new_folder(self) -> Path:
        self._scratch.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def _write(self, entry: Entry, target: Path) -> Path:
        if entry.size > self._limits.file_mb * MB:
            raise refusals.too_large(entry.shown, self._limits.file_mb)
        if entry.size > self._room:
            raise refusals.too_large(entry.shown, self._limits.unpacked_mb)
        self._room -= entry.size
        with target.open("wb") as out:
            out.writelines(chunks(entry, entry.size))
        return target
