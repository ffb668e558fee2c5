"""Drawing the sets of a data set from an import, a generator, a download or a file."""

import hmac
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.data.dataset import Examples
from grader.data.generator_files import files_opened, fingerprints
from grader.data.split import (
    UNLABELLED,
    SplitKeys,
    cut_in_time,
    set_sizes,
    split,
    split_in_time,
    split_series,
)
from grader.data.store import digest, open_import
from grader.inputs import as_inputs
from grader.inputs.base import Source
from grader.inputs.read import read_source
from grader.spec import Assignment
from grader.spec.checks import PracticeCheck


def draw(
    assignment: Assignment,
    secret: bytes,
    imports: Path,
    held_rows: NDArray[np.intp] | None = None,
    already_read: Source | None = None,
) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """The arrays of every set, and the facts to store beside them.

    `held_rows` are the positions in the source that another assignment holds out already.
    """
    source, imported = open_import(imports, assignment) or (None, None)
    if source is None and not assignment.data.generated:
        source = already_read or _read(assignment)
    opened: set[Path] = set()
    if source is None:
        generator = assignment.folder / assignment.data.source
        with files_opened() as opened:
            sets = _usable(_generated(generator, assignment, secret), assignment)
    elif held_rows is None:
        sets = split_source(source, assignment, secret)
    else:
        sets = split_source(
            replace(source, test=np.isin(source.positions, held_rows)), assignment, secret
        )
    arrays = {
        f"{name}_{side}": array
        for name, examples in sets.items()
        for side, array in (("x", examples.x), ("y", examples.y), ("steps", examples.steps))
        if array is not None
    }
    return arrays, {
        "digest": digest(arrays),
        "imported": imported,
        "secret_split": source is not None and not _test_set(source).any(),
        "columns": source.columns if source else (),
        "notes": source.notes if source else (),
        "read": fingerprints(opened, assignment.folder),
    }


def positions_of(
    sets: list[Examples], assignment: Assignment, secret: bytes
) -> list[NDArray[np.intp]]:
    """For each set, where its examples stand in the assignment's source. Held out is first."""
    source = _read(assignment)
    if source.times is not None:
        parts = cut_in_time(source.times, assignment.data)
        return [source.positions[rows] for rows in reversed(parts.values())]
    ranks = SplitKeys.draw(secret, _examples(source.x, source.y, assignment)).rank
    return [source.positions[np.isin(ranks, SplitKeys.draw(secret, part).rank)] for part in sets]


def _read(assignment: Assignment) -> Source:
    data = assignment.data
    path = download(assignment) if data.downloaded else assignment.folder / data.source
    return read_source(path, data, assignment.task_kind)


def _examples(x: NDArray[Any], labels: NDArray[Any], assignment: Assignment) -> Examples:
    return Examples(x, assignment.task_kind.encode(labels, assignment.data.aliases, assignment.id))


def split_source(source: Source, assignment: Assignment, secret: bytes) -> dict[str, Examples]:
    data, task = assignment.data, assignment.task_kind
    if data.window:
        return split_series(source, data, secret, task)
    examples = _examples(source.x, source.y, assignment)
    if source.times is not None:
        return _usable(split_in_time(examples, source.times, data, secret, task), assignment)
    if source.unlabelled is None or not data.practice:
        return _usable(split(examples, _test_set(source), data, secret, task), assignment)

    for check in assignment.checks:
        if isinstance(check, PracticeCheck) and (check.points or check.required):
            raise UsageError(
                f"{assignment.id}: these practice pictures have no labels, so `practice_accuracy` "
                f"cannot earn points or be required."
            )
    sets = split(examples, _test_set(source), data.model_copy(update={"practice": 0}), secret, task)
    practice = Examples(source.unlabelled, np.full(len(source.unlabelled), UNLABELLED))
    # They are handed out in their own order, so a copy of one must leave the held-out set.
    held_out = sets["held_out"]
    unseen = ~np.isin(SplitKeys.draw(secret, held_out).rank, SplitKeys.draw(secret, practice).rank)
    sets |= {"practice": practice, "held_out": Examples(held_out.x[unseen], held_out.y[unseen])}
    return _usable(sets, assignment)


def _test_set(source: Source) -> NDArray[np.bool_]:
    """A source that calls all its examples a test set has made no split."""
    return ~source.test if source.test.all() else source.test


def _usable(sets: dict[str, Examples], assignment: Assignment) -> dict[str, Examples]:
    for name, examples in sets.items():
        if len(examples) < 2:
            raise UsageError(
                f"{assignment.id}: there are too few different examples: `{name}` would get "
                f"{len(examples)}. Add data, or change the sizes in `[data]`."
            )
    if absent := assignment.task_kind.absent_classes(sets["train"].y):
        raise UsageError(
            f"{assignment.id}: {absent[0]} has too few different examples "
            f"to put one in the training set."
        )
    return sets


def _generated(path: Path, assignment: Assignment, secret: bytes) -> dict[str, Examples]:
    """Call `generate(rng, rows)` once for each set.

    `rows` are the set's share of the numbers below the total. Each set has a generator with an
    unrelated seed, so working out the state behind the public examples gives no others away.
    """
    data, task = assignment.data, assignment.task_kind
    counts = (data.train or 0, data.validation, data.held_out, data.practice)
    total = data.examples or int(sum(counts))

    def keyed(purpose: object) -> bytes:
        return hmac.digest(secret, f"generate:{assignment.id}:{purpose}".encode(), "sha256")

    numbers = np.array(sorted(range(total), key=keyed))
    sizes = {"train": total} if data.public else set_sizes(data, total)
    sets, seen = {}, np.empty(0, np.uint64)
    for name, size in reversed(sizes.items()):  # Training first: a repeat leaves the later set.
        rows, numbers = np.sort(numbers[:size]), numbers[size:]
        made = _call(path, np.random.default_rng(int.from_bytes(keyed(name))), rows)
        x = as_inputs(made[0], data.shape, path, data.inputs)
        y = task.read_labels(made[1], path)
        if not len(x) == len(y) == size:
            raise UsageError(
                f"{path}: asked for {size} examples, got {len(x)} and {len(y)} labels."
            )
        examples = _examples(x, y, assignment)
        keys = SplitKeys.draw(secret, examples)
        sets[name] = keys.shuffled(examples, np.flatnonzero(~np.isin(keys.rank, seen)), task)
        seen = np.concatenate([seen, keys.rank])
    if data.public:
        return dict.fromkeys(("train", "validation", "held_out"), sets["train"])
    return sets


def _call(path: Path, *arguments: Any) -> tuple[Any, Any]:
    module = ModuleType("generator")
    module.__file__ = str(path)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        function: Callable[..., Any] = module.generate
        x, y = function(*arguments)
        return np.asarray(x), np.asarray(y)
    except Exception as error:  # The instructor's code can raise anything.
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise UsageError(
            f"{place}: {type(error).__name__}: {error}. A generator defines "
            f"`generate(rng, rows)`, which returns the inputs and the labels."
        ) from error


def download(assignment: Assignment) -> Path:
    """The file goes to the user's cache, where courses share it and backups leave it out."""
    import pooch

    data = assignment.data
    name = data.source.partition("?")[0].rpartition("/")[2] or "FILE"
    try:
        cache = pooch.os_cache("keras-grader")
        return Path(pooch.retrieve(data.source, f"sha256:{data.sha256}", path=cache))
    except (OSError, ValueError) as error:
        # A ValueError is how pooch reports a wrong checksum; requests' errors are OSErrors.
        cause = type(error).__name__ if isinstance(error, OSError) else "its checksum differs"
        raise UsageError(
            f"The data of {assignment.id} could not be downloaded ({cause}). Get {data.source} "
            f"another way, then run: grader data import {assignment.id} {name}"
        ) from None
