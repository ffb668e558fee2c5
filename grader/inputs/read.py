"""Telling what a file or folder holds, and handing it to the reader for that kind of input."""

import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.files import decode_text
from grader.base.model import records
from grader.base.zips import open_members
from grader.inputs import INPUT_KINDS, arrays, as_inputs
from grader.inputs.arrays import load_array
from grader.inputs.base import Source, fields
from grader.inputs.columns import find_column, guess_labels, matrix
from grader.inputs.pairs import read_picture_pairs
from grader.inputs.pictures import is_picture, read_class_folders, read_picture
from grader.inputs.table import table_source
from grader.tables.columns import DataTable, read_table
from grader.tasks.base import Task
from grader.tasks.pixels import PixelTask

if TYPE_CHECKING:
    from grader.data.dataset import Dataset
    from grader.spec.data import Data

_ARCHIVES = (".zip", ".npz", ".tar", ".gz", ".tgz", ".bz2", ".xz")
_OTHER_ARRAY_FILES = (".mat", ".npy", ".h5", ".hdf5", ".pkl", ".pickle", ".pt")


def read_source(path: Path, data: "Data", task: Task) -> Source:
    if is_table(path):
        return from_table(read_table(path), data, task)
    if data.time or data.window:
        raise UsageError(f"{path} is not a table, so `data.time` and `data.window` do not apply.")
    with open_members(path) as members:
        names = {member.name for member in members}
        if arrays.LABELLED_PICTURES in names:
            return arrays.read_labelled_pictures(path, members, data, task)
        if arrays.BATCH_NAMES in names:
            return arrays.read_batches(path, members, data, task)
        if any(map(is_picture, members)) and isinstance(task, PixelTask):
            return read_picture_pairs(path, members, data, task)
        if any(map(is_picture, members)):
            return read_class_folders(path, members, data, task)
        if names and all(name.endswith(".npy") for name in names):
            return arrays.read_arrays(path, members, data, task)
        suffixes = Counter(member.suffix.lower() or "other" for member in members).most_common(5)
    found = ", ".join(f"{count:,} {suffix} file(s)" for suffix, count in suffixes) or "nothing"
    raise UsageError(
        f"{path} holds no data that can be read, only {found}. Give one table (.csv, .txt, "
        f".xlsx), one .npz file, or a folder of pictures for each class."
    )


def from_table(table: DataTable, data: "Data", task: Task) -> Source:
    if data.inputs and (own := INPUT_KINDS[data.inputs].from_table(table, data, task)):
        return own
    source = table_source(table, data, task)
    return replace(source, x=as_inputs(source.x, None, table.path, data.inputs))


def is_table(path: Path) -> bool:
    if not path.exists():
        raise UsageError(f"{path} does not exist.")
    if path.is_file() and path.suffix.lower() in _OTHER_ARRAY_FILES:
        raise UsageError(
            f"{path}: a {path.suffix} file cannot be the data. Load the examples and their labels "
            f'in Python, and save them together with np.savez("data.npz", x=x, y=y).'
        )
    if zipfile.is_zipfile(path):
        with open_members(path) as members:
            return any(member.name == "[Content_Types].xml" for member in members)
    return not path.is_dir() and path.suffix.lower() not in _ARCHIVES


def read_input(path: Path, dataset: "Dataset | None") -> NDArray[Any]:
    """A picture, table or array as a batch of examples, not yet preprocessed.

    With a dataset they take the shape of its examples. Without, an array is returned as it is.
    """
    if not path.is_file():
        raise UsageError(f"{path} is not a file.")
    if dataset and dataset.input_kind.name == "text":
        return _texts(path)
    if dataset and dataset.input_kind.name == "table" and dataset.train.x.dtype.names:
        return _named_columns(path, dataset.train.x)
    shape = dataset.train.x.shape[1:] if dataset else None
    if is_picture(path):
        picture = read_picture(path.read_bytes(), shape)
        if picture is None:
            raise UsageError(f"{path} cannot be read as a picture. Save it as PNG or JPEG.")
        return picture[None]
    if path.suffix.lower() in (".npy", ".npz"):
        x = load_array(path.read_bytes(), path)
        if x.dtype.kind not in "biuf" or x.size == 0 or x.ndim == 0:
            raise UsageError(f"{path} must hold an array of numbers.")
    elif dataset and dataset.train.steps is not None:
        x = _last_window(path, *dataset.train.x.shape[1:])
    else:
        x = _table_inputs(path, int(np.prod(shape)) if shape else None)
    if dataset is None:
        return x
    batch = x[None] if x.size == dataset.train.x[0].size and len(x) > 1 else x
    return as_inputs(batch, shape, path, dataset.input_kind.name)


def _texts(path: Path) -> NDArray[Any]:
    """Each line that holds anything is one text."""
    try:
        lines = list(filter(str.strip, decode_text(path.read_bytes())[0].splitlines()))
    except UnicodeError:
        lines = []
    if not lines:
        raise UsageError(f"{path} must hold one text on each line.")
    return np.array(lines)


def _named_columns(path: Path, known: NDArray[Any]) -> NDArray[Any]:
    table = read_table(path)
    columns = {name: find_column(table, name) for name in fields(known)}
    return records(
        {
            name: np.array(c.cells.tolist()) if known[name].dtype.kind == "S" else table.numbers(c)
            for name, c in columns.items()
        }
    )


def _last_window(path: Path, window: int, width: int) -> NDArray[Any]:
    """The table has a row for each step, and may start with a column of times."""
    table = read_table(path)
    if len(table.columns) not in (width, width + 1) or len(table.rows) < window:
        raise UsageError(f"{path} must hold {window} or more steps of {width} column(s).")
    return matrix(table, table.columns[-width:], np.arange(-window, 0))[None]


def _table_inputs(path: Path, width: int | None) -> NDArray[Any]:
    """Labels beside the inputs are left out, so that the assignment's own table can be given."""
    table = read_table(path)
    columns = table.columns
    if width and len(columns) > width:
        labels = guess_labels(table, columns)
        inputs = tuple(column for column in columns if column not in labels)
        columns = inputs if len(inputs) == width else columns
    for column in columns:
        if len(gaps := table.rows[~column.present]):
            raise UsageError(f"{path}, row {gaps[0]}: {column.name} is empty.")
    return matrix(table, columns, np.arange(len(table.rows)))
