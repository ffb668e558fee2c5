"""A job together with its files, for a machine that cannot see ours."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self

from grader.inference.job import Job
from grader.model import ModelFile

_HEAD = 1 << 16


@dataclass(frozen=True)
class Parcel:
    job: dict[str, object]
    """As JSON, with paths that are relative to wherever the parcel is unpacked."""
    folders: tuple[str, ...]
    files: tuple[tuple[str, bytes, int], ...]
    """Each file's path, content and size. Of one that is past the limit only the head travels:
    the reader refuses it by its size."""

    @classmethod
    def pack(cls, job: Job) -> Self:
        names: list[str | None] = []
        folders, files = [], []
        for number, root in enumerate(job.paths):
            names.append(f"{number}/{root.name}" if root else None)
            if root is None:
                continue
            members = [root, *(path for path in root.rglob("*") if not path.is_symlink())]
            sizes = {path: path.stat().st_size for path in members if not path.is_dir()}
            whole = sum(sizes.values()) <= max(job.limits.file_mb, job.limits.unpacked_mb) << 20
            for path in members:
                name = str(PurePosixPath(str(number), root.name, *path.relative_to(root).parts))
                if path.is_dir():
                    folders.append(name)
                elif path.is_file():
                    with path.open("rb") as file:
                        files.append((name, file.read(-1 if whole else _HEAD), sizes[path]))
        return cls(job.to_json() | {"paths": names}, tuple(folders), tuple(files))

    def unpack(self, folder: Path) -> Job:
        for name in self.folders:
            (folder / name).mkdir(parents=True, exist_ok=True)
        for name, content, size in self.files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as file:
                file.write(content)
                file.truncate(size)
        job = Job.from_json(self.job)
        architecture, layers = (path and folder / path for path in job.paths[1:])
        model = ModelFile(folder / job.file.path, architecture)
        return replace(job, file=model, custom_layers=layers)
