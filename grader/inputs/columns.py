"""The roles of a table's columns, and its labels. Every kind read from a table uses these."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError, did_you_mean
from grader.inputs.base import Source
from grader.tasks.base import Task
from grader.tasks.classification import is_one_hot, spelling

if TYPE_CHECKING:
    from grader.spec.data import Data
    from grader.tables.columns import DataTable, TableColumn

MAX_CATEGORIES = 30

LABEL_NAMES = ("label", "class", "target", "classe", "kelas", "species")


@dataclass(frozen=True)
class ChosenColumns:
    inputs: list[TableColumn]
    labels: list[TableColumn]
    time: TableColumn | None


def choose_columns(table: DataTable, data: Data) -> ChosenColumns:
    time = None if data.time is None else find_column(table, data.time)
    ignored = [find_column(table, key) for key in data.ignore]
    usable = [column for column in table.columns if column not in (*ignored, time)]
    labels = [find_column(table, key) for key in data.label] or guess_labels(table, usable)
    inputs = [column for column in usable if column not in labels]
    if not labels or not (inputs or data.window):
        raise UsageError(f"{table.path} needs a column of inputs beside the column of labels.")
    return ChosenColumns(inputs, labels, time)


def labelled_source(
    table: DataTable,
    columns: ChosenColumns,
    task: Task,
    x: NDArray[Any],
    usable: NDArray[np.bool_],
    names: Sequence[str],
    notes: Sequence[str],
) -> Source:
    """Join `x`, which has an example for each row, to the labels of the rows that are `usable`.

    A row without a label or a time is skipped and counted too.
    """
    labels, time = columns.labels, columns.time
    needed = [*labels, *([time] if time else [])]
    rows = np.flatnonzero(np.all([usable, *(column.present for column in needed)], axis=0))
    if len(rows) < len(table.rows):
        suspects = [*(() if usable.all() else columns.inputs), *needed]
        emptiest = min(suspects, key=lambda column: int(column.present.sum()))
        wordless = " or a text with no words" if x.dtype.kind == "S" else ""
        skipped = (
            f"Skipped {len(table.rows) - len(rows):,} of {len(table.rows):,} rows for an empty "
            f"cell{wordless}, most often in "
            f"`{emptiest.name}`."
        )
        if 2 * len(rows) < len(table.rows):
            raise UsageError(f"{table.path}: {skipped} Fill it, or list it in `data.ignore`.")
        x, notes = x[rows], [skipped, *notes]
    classes = tuple(column.name for column in labels) if table.headed and len(labels) > 1 else ()
    if task.has_classes and len(labels) == 1 and labels[0].kind == "text":
        y = np.array(labels[0].cells[rows].tolist())
    else:
        y = task.read_labels(matrix(table, labels, rows), table.path, classes or None)
    return Source(
        x,
        y,
        np.zeros(len(x), bool),
        columns=(*names, *(column.name for column in labels)),
        notes=tuple(notes),
        class_order=classes,
        rows=table.rows[rows],
        times=table.numbers(time)[rows] if time else None,
    )


def find_column(table: DataTable, key: str | int) -> TableColumn:
    for number, column in enumerate(table.columns, 1):
        if key == number if isinstance(key, int) else spelling(key) == spelling(column.name):
            return column
    names = [column.name for column in table.columns]
    hint = did_you_mean(key, names) if isinstance(key, str) else f"It has {len(names)}."
    raise UsageError(f"{table.path} has no column {key!r}, which `[data]` names. {hint}")


def guess_labels(table: DataTable, columns: Sequence[TableColumn]) -> list[TableColumn]:
    """The column with a name such as `label`, else closing one-hot columns, else the last."""
    named = [column for column in columns if spelling(column.name) in LABEL_NAMES]
    return named[-1:] or _one_hot_columns(table, columns) or list(columns[-1:])


def _one_hot_columns(table: DataTable, columns: Sequence[TableColumn]) -> list[TableColumn]:
    """The last columns, if together they hold exactly one 1 in each row."""
    for count in range(2, len(columns)):
        block = list(columns[-count:])
        if any(column.kind != "number" for column in block):
            break
        rows = complete_rows(block)
        values = matrix(table, block, rows)
        if not np.isin(values, (0, 1)).all() or (values.sum(1) > 1).any():
            break
        if len(rows) and is_one_hot(values):
            return block
    return []


def complete_rows(columns: Sequence[TableColumn]) -> NDArray[np.intp]:
    """The places of the rows that have a value in each of these columns."""
    return np.flatnonzero(np.all([column.present for column in columns], axis=0))


def matrix(
    table: DataTable, columns: Sequence[TableColumn], rows: NDArray[np.intp]
) -> NDArray[Any]:
    return np.column_stack([table.numbers(column)[rows] for column in columns])


def categories(column: TableColumn) -> list[str]:
    """A text column's values; none if there are so many that it must hold names or notes."""
    most, values = min(MAX_CATEGORIES, column.present.sum() / 2), set()
    for value in map(cache(spelling), column.values()):
        values.add(value)
        if len(values) > most:
            return []
    return sorted(values)
