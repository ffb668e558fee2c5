"""Telling what kind of data a file or folder holds, and reading it."""

import zipfile
from pathlib import Path

from grader.data import arrays
from grader.data.members import open_members
from grader.data.pictures import is_picture, read_class_folders
from grader.data.pool import Pool, Task
from grader.data.tabular import table_pool
from grader.errors import UsageError
from grader.spec.data import Data
from grader.tables.columns import read_table

_ARCHIVES = (".zip", ".npz", ".tar", ".gz", ".tgz", ".bz2", ".xz")


def read_source(path: Path, data: Data, task: Task) -> Pool:
    if is_table(path):
        return table_pool(read_table(path), data, task)
    with open_members(path) as members:
        names = {member.name for member in members}
        if arrays.LABELLED_PICTURES in names:
            return arrays.read_labelled_pictures(path, members, data, task)
        if arrays.BATCH_NAMES in names:
            return arrays.read_batches(path, members, data, task)
        if any(map(is_picture, members)):
            return read_class_folders(path, members, data, task)
        if names and all(name.endswith(".npy") for name in names):
            return arrays.read_arrays(path, members, data, task)
    raise UsageError(
        f"{path} holds no data that can be read: give one table (.csv, .txt, .xlsx), one .npz "
        f"file, or a folder of pictures for each class."
    )


def is_table(path: Path) -> bool:
    if not path.exists():
        raise UsageError(f"{path} does not exist.")
    if zipfile.is_zipfile(path):
        with open_members(path) as members:
            return any(member.name == "[Content_Types].xml" for member in members)
    return not path.is_dir() and path.suffix.lower() not in _ARCHIVES
