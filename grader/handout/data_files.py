"""The data files that a lesson asks for, in the layouts that it can choose from."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.zips import npz
from grader.data.dataset import Dataset
from grader.inputs.base import InputKind, fields
from grader.inputs.raw_table import number_text
from grader.inputs.series import SeriesInputs
from grader.inputs.text import TextInputs


def public_arrays(dataset: Dataset) -> dict[str, NDArray[Any]]:
    """All that a student may receive. No other array can reach a handout."""
    arrays = {
        "train.x": dataset.train.x,
        "train.y": dataset.train.y,
        "validation.x": dataset.validation.x,
        "validation.y": dataset.validation.y,
    }
    for name, examples in (("train", dataset.train), ("validation", dataset.validation)):
        if examples.steps is not None:
            arrays[f"{name}.steps"] = examples.steps
    return arrays | ({"practice.x": dataset.practice.x} if dataset.practice else {})


class DataFiles:
    """`files` in a lesson. Each method adds to the handout, and returns the name it was given."""

    def __init__(
        self,
        arrays: dict[str, NDArray[Any]],
        classes: Sequence[str],
        columns: Sequence[str],
        kind: InputKind | None = None,
    ) -> None:
        self._arrays = arrays
        self._classes = classes
        self._columns = columns
        self._kind = kind
        self.contents: dict[str, bytes] = {}

    def arrays(self, name: str, **parts: str) -> str:
        """An `.npz` file: `images="train.x"` stores the training inputs under the key `images`."""
        self._add(name, npz({key: self._part(part) for key, part in parts.items()}))
        return name

    def table(self, name: str, split: str, header: bool = False, one_hot: bool = False) -> str:
        """A row for each example: inputs, then label. Commas in a `.csv`, spaces otherwise.

        Texts and raw columns are written as they were found, and a series has a row for each step.
        """
        x = self._part(f"{split}.x")
        if found := self._as_found(split):
            cells = zip(*(_cells(values) for _, values in found), strict=True)
            self._add_rows(name, chain([[title for title, _ in found]] if header else [], cells))
            return name
        y = self._one_hot(split) if one_hot else self._part(f"{split}.y")
        x, y = x.reshape(len(x), -1), y.reshape(len(y), -1)
        names = list(self._columns) or [
            *(f"x{n + 1}" for n in range(x.shape[1])),
            *(f"y{n + 1}" for n in range(y.shape[1])),
        ]
        if one_hot:
            names[x.shape[1] :] = self._classes
        rows = [[repr(v).removesuffix(".0") for v in row] for row in np.hstack([x, y]).tolist()]
        self._add_rows(name, [names, *rows] if header else rows)
        return name

    def word_columns(self) -> list[str]:
        """The names of the columns that `table` writes words in, classes included."""
        return [name for name, values in self._as_found("train") if values.dtype.kind in "SU"]

    def forecast_columns(self) -> list[str]:
        """The names of the columns of a series that a model forecasts."""
        if not isinstance(self._kind, SeriesInputs):
            raise UsageError('`files.forecast_columns` needs `inputs = "series"`.')
        return [self._columns[1 + place] for place in self._kind.forecast]

    def vocabulary(self, name: str) -> str:
        """A token on each line, in the order of their ids."""
        if not isinstance(self._kind, TextInputs):
            raise UsageError('`files.vocabulary` needs `inputs = "text"`.')
        self._add(name, b"".join(token + b"\n" for token in self._kind.vocabulary))
        return name

    def labels(self, name: str, split: str) -> str:
        """A table of each example's number, then a column of 0 or 1 for each class."""
        rows = [[number, *row] for number, row in enumerate(self._one_hot(split).tolist())]
        self._add_rows(name, [["id", *self._classes], *rows])
        return name

    def folders(self, name: str, split: str) -> str:
        """A folder of PNG pictures for each class."""
        from PIL import Image

        pictures = self._part(f"{split}.x")
        if pictures.dtype != np.uint8 or pictures.ndim < 3:
            raise UsageError(f"`files.folders` needs pictures, and {name} would hold none.")
        for number, label in enumerate(self._one_hot(split).argmax(1)):
            picture, encoded = pictures[number], io.BytesIO()
            grey = picture.shape[2:] == (1,)
            Image.fromarray(picture[..., 0] if grey else picture).save(encoded, "PNG")
            self._add(f"{name}/{self._classes[label]}/{number:05}.png", encoded.getvalue())
        return name

    def _as_found(self, split: str) -> list[tuple[str, NDArray[Any]]]:
        """The named columns of a set, with classes by name. Empty for plain rows of numbers."""
        if (steps := self._arrays.get(f"{split}.steps")) is not None:
            return list(zip(self._columns, (steps["time"], *steps["values"].T), strict=True))
        x, y = self._part(f"{split}.x"), self._part(f"{split}.y")
        if x.dtype.kind not in "SV":
            return []
        inputs = fields(x) or {"text": x}
        labels = [np.array(self._classes)[y]] if y.ndim == 1 else list(y.T)
        names = list(self._columns[len(inputs) :])
        if len(names) != len(labels):
            names = ["label"] if len(labels) == 1 else [f"y{n + 1}" for n in range(len(labels))]
        return [*inputs.items(), *zip(names, labels, strict=True)]

    def _part(self, part: str) -> NDArray[Any]:
        if part not in self._arrays:
            raise UsageError(f"A lesson can hand out {', '.join(self._arrays)}, but not {part}.")
        return self._arrays[part]

    def _one_hot(self, split: str) -> NDArray[Any]:
        if not self._classes:
            raise UsageError("A regression has no classes to hand out as folders or columns.")
        return np.asarray(np.eye(len(self._classes), dtype=int)[self._part(f"{split}.y")])

    def _add_rows(self, name: str, rows: Iterable[Iterable[object]]) -> None:
        text, delimiter = io.StringIO(), "," if name.endswith(".csv") else " "
        csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
        self._add(name, text.getvalue().encode())

    def _add(self, name: str, content: bytes) -> None:
        if re.search(r"[\\:]", name) or {"", ".", ".."} & set(name.split("/")):
            raise UsageError(f"`{name}` is not a name for a file inside the handout.")
        if self.contents.setdefault(name, content) != content:
            raise UsageError(f"Two different files of the handout are both named {name}.")


def _cells(values: NDArray[Any]) -> Iterable[object]:
    if values.dtype.kind == "M":
        whole_days = (values == values.astype("datetime64[D]")).all()
        return list(np.datetime_as_string(values, "D" if whole_days else "s"))
    if values.dtype.kind == "S":
        return (text.decode() for text in values.tolist())
    return map(number_text, values.tolist()) if values.dtype.kind == "f" else values.tolist()
