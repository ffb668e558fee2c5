"""Telling what kind of data a file or folder holds, and reading it."""

import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

from grader.data import arrays
from grader.data.pictures import is_picture, read_class_folders
from grader.data.pool import Pool, Task
from grader.data.tabular import table_pool
from grader.errors import UsageError
from grader.spec.data import Data
from grader.tables.columns import read_table

Members = dict[PurePosixPath, Callable[[], bytes]]


def read_source(path: Path, data: Data, task: Task) -> Pool:
    if not path.exists():
        raise UsageError(f"{path} does not exist.")
    if is_table(path):
        return table_pool(read_table(path), data, task)
    try:
        with _members(path) as members:
            names = {member.name for member in members}
            if arrays.LABELLED_PICTURES in names:
                return arrays.read_labelled_pictures(path, members, data, task)
            if arrays.BATCH_NAMES in names:
                return arrays.read_batches(path, members, data, task)
            if any(map(is_picture, members)):
                return read_class_folders(path, members, data, task)
            if names and all(name.endswith(".npy") for name in names):
                return arrays.read_arrays(path, members, data, task)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error) as e:
        raise UsageError(f"{path} cannot be read: {e}") from None
    raise UsageError(
        f"{path} holds no data that can be read: give one table, one .npz file, or a folder of "
        f"pictures for each class."
    )


def is_table(path: Path) -> bool:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "[Content_Types].xml" in archive.namelist()
    return not path.is_dir() and path.suffix.lower() not in (".zip", ".npz", ".gz", ".tgz", ".tar")


@contextmanager
def _members(path: Path) -> Iterator[Members]:
    """The files of a folder or archive, in the order that is cheapest to read. None is unpacked."""
    if path.is_dir():
        files = (file for file in sorted(path.rglob("*")) if file.is_file())
        yield _visible({file.relative_to(path).as_posix(): file.read_bytes for file in files})
    elif zipfile.is_zipfile(path) or path.suffix.lower() in (".zip", ".npz"):
        with zipfile.ZipFile(path) as zipped:
            entries = (entry for entry in zipped.infolist() if not entry.is_dir())
            yield _visible({_name(entry): partial(zipped.read, entry) for entry in entries})
    else:
        with tarfile.open(path) as tar:
            yield _visible({m.name: partial(_untar, tar, m) for m in tar if m.isfile()})


def _name(entry: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without saying so, and zipfile then reads them as code page 437."""
    from ftfy import fix_encoding

    return fix_encoding(entry.filename).replace("\\", "/")


def _untar(tar: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    content = tar.extractfile(member)
    return content.read() if content else b""


def _visible(files: dict[str, Callable[[], bytes]]) -> Members:
    paths = {PurePosixPath(name): read for name, read in files.items()}
    return {
        path: read
        for path, read in paths.items()
        if not any(part.startswith((".", "__MACOSX")) for part in path.parts)
    }
