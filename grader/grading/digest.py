"""Hashes that tell whether a file, or the way it is graded, has changed."""

import hashlib
from pathlib import Path

from grader.model import ModelFile
from grader.spec import Assignment


def model_digest(file: ModelFile) -> str:
    """A single file's plain SHA-256, so that a student can check it."""
    if file.path.is_file() and file.architecture is None:
        return file_digest(file.path)
    parts = [path for path in (file.path, file.architecture) if path and path.is_file()]
    parts += sorted(p for p in file.path.rglob("*") if p.is_file() and not p.is_symlink())
    return digest(*map(file_digest, parts))


def spec_digest(assignment: Assignment) -> str:
    return digest(assignment.model_dump_json(exclude={"folder", "deadline"}))


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
