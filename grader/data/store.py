"""Arrays on disk: a folder of `.npy` files and a manifest, which appears whole or not at all."""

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

from grader.errors import UsageError

FORMAT = 1


@dataclass(frozen=True)
class Stored:
    folder: Path
    facts: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> "Stored | None":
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
    ) -> "Stored":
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
        total.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return total.hexdigest()


def _damaged(folder: Path, error: Exception) -> UsageError:
    return UsageError(
        f"{folder} is damaged ({error}). Restore a backup, or delete the folder to make it again."
    )
