"""Sources that hold arrays: `.npz` files, pictures beside label tables, and pickled batches."""

from __future__ import annotations

import io
import pickle
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.zips import Members
from grader.inputs import as_inputs
from grader.inputs.base import Source
from grader.inputs.named import PARTS, named_arrays
from grader.tables.columns import read_table
from grader.tasks.base import Task
from grader.tasks.classification import Classification
from grader.tasks.reconstruction import Reconstruction

if TYPE_CHECKING:
    from grader.spec.data import Data

LABELLED_PICTURES = "training_images.npz"
BATCH_NAMES = "batches.meta"

_ROLES = {
    "x": ("x", "images", "image", "data", "features", "inputs", "arr0", "noisy", "xnoisy"),
    "y": ("y", "labels", "label", "targets", "target", "arr1", "masks", "mask", "clean", "xclean"),
}
_CLASS_NAMES = ("labelnames", "classnames", "targetnames", "classes")


def read_arrays(path: Path, members: Members, data: Data, task: Task) -> Source:
    """Pairs such as `x` and `y`, `images` and `labels`, or `x_train` and `y_train`."""
    named = {re.sub(r"[\W_]", "", member.stem.lower()): read for member, read in members.items()}

    def find(*spellings: str) -> Any:
        return next((load_array(named[s](), path) for s in spellings if s in named), None)

    def array(role: str, part: str) -> Any:
        return find(*(name for word in _ROLES[role] for name in (word + part, part + word)))

    names = find(*_CLASS_NAMES)
    pairs = {part: (array("x", part), array("y", part)) for part in ("", *PARTS)}
    if isinstance(task, Reconstruction):
        pairs = {part: _input_and_target(x, y, path) for part, (x, y) in pairs.items()}
    if all(x is None or y is None for x, y in pairs.values()) and (
        several := named_arrays(path, members, load_array)
    ):
        x, y, test = several
        return Source(as_inputs(x, data.shape, path, data.inputs), task.read_labels(y, path), test)
    labelled = [
        (
            as_inputs(x, data.shape, path, data.inputs),
            task.read_labels(y, path, names),
            part == "test",
        )
        for part, (x, y) in pairs.items()
        if x is not None and y is not None
    ]
    if not labelled:
        raise UsageError(
            f"{path} holds {', '.join(member.stem for member in members)}. Name its arrays x and "
            f"y, or x_train, y_train, x_test and y_test."
        )
    unused = [part for part, (x, y) in pairs.items() if (x is None) != (y is None)]
    notes = tuple(f"The `{part}` arrays were left out: they are not a pair." for part in unused)
    order = () if names is None else Classification().read_labels(names, path).tolist()
    return replace(_joined(path, labelled, order), notes=notes)


def _input_and_target(x: Any, y: Any, where: Path) -> tuple[Any, Any]:
    """Without target pictures, the inputs are their own. Noisy pixels are rounded to 256 levels."""
    if x is None:
        return x, y
    if x.ndim > 2 and x.dtype.kind == "f" and 0 <= x.min() <= x.max() <= 255:
        x = Reconstruction().read_labels(x, where)
    return x, x if y is None or y.ndim < 3 else y


def read_labelled_pictures(path: Path, members: Members, data: Data, task: Task) -> Source:
    """`<part>_images.npz` beside `<part>_*labels.csv`, whose first column names the picture."""
    files = {member.name: read for member, read in members.items()}

    def pictures(part: str) -> NDArray[Any]:
        name = f"{part}_images.npz"
        return as_inputs(
            load_array(files[name](), path / name), data.shape, path / name, data.inputs
        )

    labelled = []
    for part in ("training", "validation"):
        tables = [name for name in files if re.fullmatch(rf"{part}_.*labels\.csv", name)]
        if len(tables) != 1 or f"{part}_images.npz" not in files:
            raise UsageError(f"{path} needs {part}_images.npz and one {part}_*labels.csv.")
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, tables[0])
            copy.write_bytes(files[tables[0]]())
            table = read_table(copy)
        columns = table.columns[1:]
        one_hot = np.array([table.numbers(column) for column in columns]).T
        names = [column.name for column in columns]
        labels = task.read_labels(one_hot, path / tables[0], names)
        labelled.append((pictures(part), labels, False))
    unlabelled = pictures("test") if "test_images.npz" in files else None
    return replace(_joined(path, labelled, names), unlabelled=unlabelled)


def read_batches(path: Path, members: Members, data: Data, task: Task) -> Source:
    """The layout of the CIFAR sets: pickles of square pictures, one colour plane after another."""
    try:
        batches = {
            member.name: _ArraysOnly(io.BytesIO(read()), encoding="latin1").load()
            for member, read in members.items()
            if re.fullmatch(rf"data_batch_\d+|test_batch|{BATCH_NAMES}", member.name)
        }
        names = batches.pop(BATCH_NAMES)["label_names"]
        labelled = []
        for name, batch in batches.items():
            planes = batch["data"].array
            side = round((planes.shape[1] / 3) ** 0.5)
            x = as_inputs(
                planes.reshape(-1, 3, side, side).transpose(0, 2, 3, 1),
                data.shape,
                path,
                data.inputs,
            )
            y = task.read_labels(np.array(batch["labels"]), path, names)
            labelled.append((x, y, name == "test_batch"))
    except (pickle.PickleError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} does not hold batches of pictures: {error}") from None
    return _joined(path, labelled, names)


def load_arrays(content: bytes, where: Path) -> dict[str, NDArray[Any]]:
    """The arrays of an `.npz` file by name, or that of a `.npy` file as `x`."""
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        return {"x": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except Exception as error:  # NumPy passes on the errors of zipfile, zlib and its own parser.
        raise UsageError(f"{where} does not hold plain NumPy arrays: {error}") from None


def load_array(content: bytes, where: Path) -> NDArray[Any]:
    """A `.npy` file, or the only array of an `.npz`, or else its inputs."""
    arrays = load_arrays(content, where)
    names = [name for name in arrays if name.lower() in _ROLES["x"]] or list(arrays)
    if len(names) == 1:
        return arrays[names[0]]
    raise UsageError(f"{where} holds {', '.join(names) or 'nothing'}. Name the one to use x.")


def _joined(
    path: Path,
    parts: list[tuple[NDArray[Any], NDArray[Any], bool]],
    classes: Sequence[str],
) -> Source:
    for x, y, _ in parts:
        if len(x) != len(y):
            hint = " Put the examples on the first axis, with np.moveaxis(x, -1, 0)."
            raise UsageError(
                f"{path}: {len(x)} examples have {len(y)} labels."
                f"{hint if x.shape[-1] == len(y) else ''}"
            )
    if len({(x.shape[1:], x.dtype, y.shape[1:]) for x, y, _ in parts}) != 1:
        raise UsageError(f"{path}: its parts must all hold examples of one shape and kind.")
    inputs, labels, _ = zip(*parts, strict=True)
    test = np.concatenate([np.full(len(x), is_test) for x, _, is_test in parts])
    return Source(np.concatenate(inputs), np.concatenate(labels), test, class_order=tuple(classes))


class _PickledBytes:
    """Stands in for NumPy's array and dtype while unpickling, and accepts only uint8 arrays."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if len(state) == 5:  # An array's state; a dtype's is longer.
            _, shape, dtype, fortran, content = state
            if dtype.arguments[0] != "u1":
                raise pickle.UnpicklingError("its arrays are not uint8")
            raw = content.encode("latin1") if isinstance(content, str) else content
            self.array = np.frombuffer(raw, np.uint8).reshape(shape, order="F" if fortran else "C")


class _ArraysOnly(pickle.Unpickler):
    """Imports nothing, not even NumPy's own constructors."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _PickledBytes
        if (module, name) == ("_codecs", "encode"):  # How Python 3 writes bytes for Python 2.
            return lambda text, _: text
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which is not allowed")
