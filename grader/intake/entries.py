"""A file in a folder or an archive, listed but not yet read."""

import io
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Literal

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
    return Entry(parts, "file", path.stat().st_size, lambda: path.open("rb"), path)


def walk(root: Path) -> Iterator[Entry]:
    """Everything under `root`, without following links."""
    pending: list[tuple[Path, Parts]] = [(root, ())]
    while pending:
        folder, above = pending.pop()
        try:
            with os.scandir(folder) as listing:
                items = sorted(listing, key=lambda item: item.name)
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
