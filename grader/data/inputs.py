"""Reading what `grader predict` is asked about."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.dataset import Dataset
from grader.errors import UsageError


def read_input(path: Path, dataset: Dataset | None) -> NDArray[Any]:
    """A picture, table or array as a batch of examples, not yet preprocessed.

    With a dataset they take the shape of its examples. Without, an array is returned as it is.
    """
    from grader.data.arrays import load_array
    from grader.data.pictures import is_picture, read_picture

    if not path.is_file():
        raise UsageError(f"{path} is not a file.")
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
    else:
        x = _table_inputs(path, int(np.prod(shape)) if shape else None)
    if shape is None:
        return x
    from grader.data.pool import as_inputs

    return as_inputs(x[None] if x.size == np.prod(shape) and len(x) > 1 else x, shape, path)


def _table_inputs(path: Path, width: int | None) -> NDArray[Any]:
    """Labels after the inputs are left out, so that the assignment's own table can be given."""
    from grader.data.tabular import matrix, one_hot_columns
    from grader.tables.columns import read_table

    table = read_table(path)
    columns = table.columns
    if width and len(columns) - width in (1, len(one_hot_columns(table, columns))):
        columns = columns[:width]
    for column in columns:
        if gaps := [row for row in table.rows if row not in column.cells]:
            raise UsageError(f"{path}, row {gaps[0]}: {column.name} is empty.")
    return matrix(table, columns, table.rows)
