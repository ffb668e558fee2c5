"""Tables that keep their named columns, with words and gaps.

A model takes either the prepared matrix, or some of the columns by name. In a named column, a
missing number is the median of the training rows and a missing word is the empty string.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import Refusal, UsageError
from grader.base.i18n import Message
from grader.base.model import Arrays, ArraySpec, Shape, records, same_layout, same_name
from grader.inputs.base import (
    InputKind,
    Source,
    described,
    fields,
    packed_text,
    unpacked_text,
)
from grader.inputs.columns import MAX_CATEGORIES, choose_columns, labelled_source
from grader.tables.values import is_number
from grader.tasks.classification import spelling

if TYPE_CHECKING:
    from grader.data.dataset import Dataset
    from grader.spec.data import Convention, Data, Preprocessing
    from grader.tables.columns import DataTable, TableColumn
    from grader.tasks.base import Task

_SAMPLE = 1000


def raw_source(table: DataTable, data: Data, task: Task) -> Source:
    """Each example is a record, with NaN for a missing number and no bytes for a missing word."""
    columns = choose_columns(table, data)
    [(name, count)] = Counter(c.name for c in (*columns.inputs, *columns.labels)).most_common(1)
    if count > 1:
        raise UsageError(f"{table.path} has {count} columns named `{name}`. Rename all but one.")
    arrays: dict[str, NDArray[Any]] = {}
    notes: list[str] = []
    for column in columns.inputs:
        if holds_words(column):
            arrays[column.name], cut = packed_text(column.cells, f"cells of `{column.name}`")
            notes += cut
        else:
            arrays[column.name] = table.numbers(column) + 0.0  # This turns -0.0 into 0.0.
            notes += [f"`{column.name}` counts days from 1."] * (column.kind == "date")
    everything = np.ones(len(table.rows), bool)
    return labelled_source(table, columns, task, records(arrays), everything, list(arrays), notes)


def holds_words(column: TableColumn) -> bool:
    """Codes such as ticket numbers are words. A stray word among numbers is a typing error."""
    if column.kind != "number":
        return column.kind == "text"
    filled = np.flatnonzero(column.present)
    sample = column.cells[filled[:: max(1, len(filled) // _SAMPLE)]].tolist()
    words = [cell for cell in sample if not is_number(cell)]
    return len(set(words)) >= 3 and 10 * len(words) > len(sample)


@dataclass(frozen=True, eq=False)
class RawTableInputs(InputKind):
    train: NDArray[Any]
    medians: dict[str, float]
    """For each column of numbers."""
    with_gaps: tuple[str, ...]
    """The columns of numbers that have a gap in the training rows."""
    categories: dict[str, list[str]]
    """For each column of words. Names and notes have none, and so are not in the matrix."""

    name = "table"
    nan_advice = Message(
        "Your model answers NaN or infinity. A single gap in the training rows does that, so fill "
        "each one as the notebook does. If none is left, scale the numbers and lower the learning "
        "rate. Then train a new model."
    )

    @classmethod
    def fit(cls, train: NDArray[Any]) -> RawTableInputs:
        medians, with_gaps, categories = {}, [], {}
        for name, values in fields(train).items():
            if values.dtype.kind == "S":
                found = {spelling(word.decode()) for word in set(values.tolist())} - {""}
                few = len(found) <= min(MAX_CATEGORIES, np.count_nonzero(values) / 2)
                categories[name] = sorted(found) if few else []
            else:
                known = values[~np.isnan(values)]
                medians[name] = float(np.median(known)) if len(known) else 0.0
                with_gaps += [name] * (len(known) < len(values))
        return cls(train, medians, tuple(with_gaps), categories)

    def problem_with(self, steps: Preprocessing, shape: Shape) -> str | None:
        if not self.medians and not any(self.categories.values()):
            return 'no column holds numbers or a few categories; for text, set `inputs = "text"`'
        return super().problem_with(steps, shape)

    def prepare(
        self,
        x: NDArray[Any],
        steps: Preprocessing,
        train: NDArray[Any],
        convention: Convention | None,
    ) -> NDArray[Any]:
        return super().prepare(self._matrix(x), steps, self._training_matrix, convention)

    @cached_property
    def _training_matrix(self) -> NDArray[Any]:
        return self._matrix(self.train)

    def _matrix(self, x: NDArray[Any]) -> NDArray[Any]:
        """Build the matrix: numbers, a 0/1 column for each one's gaps, and one for each word."""
        columns = []
        for name in fields(self.train):
            if name in self.medians:
                columns.append(self._filled(x, name))
                columns += [np.isnan(x[name].astype(float))] if name in self.with_gaps else []
            elif known := self.categories[name]:
                found, places = np.unique(x[name], return_inverse=True)
                spelled = np.array([spelling(word) for word in unpacked_text(found).tolist()])
                columns += [(spelled == word)[places] for word in known]
        return np.column_stack(columns)

    def given_to(self, specs: tuple[ArraySpec, ...], shape: Shape) -> tuple[ArraySpec, ...]:
        """Each named column is described under the model's own name for it."""
        single = len(specs) == 1 and not specs[0].is_text and same_layout(specs[0].shape, shape)
        if not specs or (single and not self._column(specs[0])):
            return (ArraySpec("x", shape),)
        if unknown := tuple(spec for spec in specs if not self._column(spec)):
            message = Message(
                "Your model takes {found}, which this table cannot supply. Give it one input of "
                "shape {wanted} for the matrix that `lab.prepare` makes, or an input of shape (1,) "
                "for each column that it uses, named after that column: {columns}. A column of "
                'words needs `dtype="string"`.',
                {
                    "found": described(unknown),
                    "wanted": str(shape),
                    "columns": ", ".join(f"`{name}`" for name in fields(self.train)),
                },
            )
            raise Refusal("invalid", "input-shape", message)
        return tuple(ArraySpec(s.name, (), "string" if s.is_text else "float32") for s in specs)

    def arrays(
        self,
        x: NDArray[Any],
        dataset: Dataset,
        convention: Convention | None,
        given: tuple[ArraySpec, ...],
    ) -> Arrays:
        if self.takes_conventions(given):
            return super().arrays(x, dataset, convention, given)
        return {spec.name: self._named_column(x, spec) for spec in given}

    def takes_conventions(self, given: tuple[ArraySpec, ...]) -> bool:
        return bool(given[0].shape)

    def _column(self, spec: ArraySpec) -> str | None:
        """The column that can feed this input of a model. An exact name comes before a near one."""
        names = fields(self.train)
        near = [name for name in names if same_name(name, spec.name)]
        name = spec.name if spec.name in names else near[0] if len(near) == 1 else None
        fits = same_layout(spec.shape, ()) and (spec.is_text or name in self.medians)
        return name if fits else None

    def _named_column(self, x: NDArray[Any], spec: ArraySpec) -> NDArray[Any]:
        name = self._column(spec)
        assert name is not None
        if name in self.categories:
            return unpacked_text(x[name])
        if spec.is_text:  # A model may look up a number, such as a ticket class, as a word.
            return np.array([number_text(value) for value in x[name].tolist()])
        return self._filled(x, name).astype(np.float32)

    def _filled(self, x: NDArray[Any], name: str) -> NDArray[Any]:
        return np.asarray(np.nan_to_num(x[name].astype(float), nan=self.medians[name]))

    def from_student(self, x: Any) -> NDArray[Any]:
        """Accept a data frame or a dictionary of columns, as well as the stored records."""
        if isinstance(x, np.ndarray) and not x.dtype.names:
            raise ValueError("Pass the table with its column names, such as a data frame.")
        arrays = {}
        for name in fields(self.train):
            cells = np.asarray(x[name])
            if name in self.medians:
                arrays[name] = cells.astype(float)
            elif cells.dtype.kind == "S":
                arrays[name] = cells
            else:  # pandas reads an empty cell as NaN, which differs from itself.
                arrays[name] = np.array([str(c) if c == c else "" for c in cells.tolist()])
        return records(arrays)


def number_text(value: float) -> str:
    """Write a number as a table does: whole ones without a decimal point, and NaN as a gap."""
    return "" if np.isnan(value) else repr(value).removesuffix(".0")
