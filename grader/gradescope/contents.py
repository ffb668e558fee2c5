"""What a bundle carries of the course: one spec and its examples. No secret, no solution."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from grader.dataset import Dataset, Examples
from grader.spec import Assignment
from grader.spec.load import load_assignment

_SETS = ("train", "validation", "held_out", "practice")


def pack(assignment: Assignment, dataset: Dataset) -> Iterator[tuple[str, bytes]]:
    checks = assignment.folder / "checks.py"
    code = checks.read_text("utf-8", "replace") if checks.exists() else ""
    for path in sorted(assignment.folder.iterdir()):
        needed = path.name in ("assignment.toml", "checks.py", "layers.py") or path.name in code
        if needed and path.is_file():
            yield f"spec/{assignment.id}/{path.name}", path.read_bytes()
    yield "data/digest", dataset.digest.encode()
    for name in _SETS:
        if (examples := getattr(dataset, name)) is not None:
            for part in "xy":
                buffer = io.BytesIO()
                np.save(buffer, getattr(examples, part), allow_pickle=False)
                yield f"data/{name}_{part}.npy", buffer.getvalue()


def unpack(source: Path) -> tuple[Assignment, Dataset]:
    [spec] = source.glob("spec/*/assignment.toml")
    assignment, data = load_assignment(spec.parent), source / "data"

    def examples(name: str) -> Examples:
        x, y = (np.load(data / f"{name}_{part}.npy", mmap_mode="r") for part in "xy")
        return Examples(np.asarray(x), np.asarray(y))

    return assignment, Dataset(
        assignment.preprocessing,
        examples("train"),
        examples("validation"),
        examples("held_out"),
        (data / "digest").read_text(),
        examples("practice") if (data / "practice_x.npy").exists() else None,
    )
