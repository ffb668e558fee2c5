"""Arrays on disk: drawn data sets, and the data that an instructor imported.

Each is a folder of `.npy` files with a manifest, which appears whole or not at all.
"""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.files import write_atomically
from grader.inputs.base import Source
from grader.spec import Assignment

FORMAT = 1


@dataclass(frozen=True)
class StoredArrays:
    folder: Path
    facts: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> "StoredArrays | None":
        if not folder.exists():
            return None
        try:
            facts = json.loads((folder / "manifest.json").read_bytes())
        except (OSError, ValueError) as error:
            raise _damaged(folder, error) from None
        if facts["format"] > FORMAT:
            raise UsageError(f"{folder} was written by a newer keras-grader. Upgrade this one.")
        return cls(folder, facts)

    @classmethod
    def write(
        cls, folder: Path, arrays: Mapping[str, NDArray[Any]], facts: dict[str, Any]
    ) -> "StoredArrays":
        """Of two runs that race to write one folder, the first wins and both read its arrays."""
        partial = folder.with_name(f".{os.urandom(6).hex()}.partial")
        partial.mkdir(parents=True)
        try:
            for name, array in arrays.items():
                np.save(partial / f"{name}.npy", array, allow_pickle=False)
            manifest = facts | {"format": FORMAT, "arrays": list(arrays)}
            (partial / "manifest.json").write_text(json.dumps(manifest, indent=1), "utf-8")
            partial.rename(folder)
        except OSError:
            if not folder.exists():
                raise
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        stored = cls.open(folder)
        assert stored is not None
        return stored

    def has(self, name: str) -> bool:
        return name in self.facts["arrays"]

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Mapped and read-only: only the rows that are used take memory."""
        try:
            return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))
        except (OSError, ValueError, EOFError) as error:
            raise _damaged(self.folder, error) from None


def digest(arrays: Mapping[str, NDArray[Any]]) -> str:
    total = sha256()
    for name, array in sorted(arrays.items()):
        total.update(f"{name} {array.dtype.str} {array.shape}".encode())
        if array.dtype.names:
            total.update(repr(array.dtype.descr).encode())
        total.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return total.hexdigest()


def _damaged(folder: Path, error: Exception) -> UsageError:
    return UsageError(
        f"{folder} is damaged ({error}). Restore a backup, or delete the folder to make it again."
    )


def save_import(
    folder: Path, assignment: Assignment, source: Source, file: str, keep_older: bool
) -> None:
    """The file `current` names the import in use, so an import replaces another in one step.

    Each import keeps its own copy of that file, by which an instructor can go back to it. The
    previous import is always kept, so that an import can be undone.
    """
    arrays = {"x": source.x, "y": source.y, "test": source.test}
    if source.unlabelled is not None:
        arrays["unlabelled"] = source.unlabelled
    if source.times is not None:
        arrays["times"] = source.times
    name = digest(arrays)[:32]
    StoredArrays.write(folder / name, arrays, {})
    facts = {"file": file, "columns": source.columns, "notes": source.notes}
    current = facts | {"pool": name, "reading": _reading(assignment)}
    pointer = folder / "current"
    previous = json.loads(pointer.read_bytes())["pool"] if pointer.exists() else None
    for place in (folder / name, folder):
        write_atomically(place / "current", json.dumps(current))
    for older in folder.glob("[!.]*/"):
        if older.name not in (name, previous) and not keep_older:
            shutil.rmtree(older, ignore_errors=True)


def open_import(folder: Path, assignment: Assignment) -> tuple[Source, str] | None:
    """The imported examples, and the name of the file that they came from."""
    if not (folder / "current").exists():
        return None
    facts = json.loads((folder / "current").read_bytes())
    stored = StoredArrays.open(folder / facts["pool"])
    if stored is None or facts["reading"] != _reading(assignment):
        raise UsageError(
            f"{facts['file']} must be read again, as `task`, `inputs`, `shape`, `label`, "
            f"`time` or `ignore` has changed. Run: "
            f"grader data import {assignment.id} {facts['file']}"
        )
    unlabelled = stored["unlabelled"] if stored.has("unlabelled") else None
    columns, notes = tuple(facts["columns"]), tuple(facts["notes"])
    times = stored["times"] if stored.has("times") else None
    source = Source(
        stored["x"], stored["y"], stored["test"], unlabelled, columns, notes, times=times
    )
    return source, facts["file"]


def _reading(assignment: Assignment) -> str:
    """The settings that decide how a file is read."""
    data = assignment.data
    declared = [setting for setting in (data.inputs, data.time) if setting]
    return json.dumps([assignment.task, data.shape, data.label, data.ignore, *declared])
