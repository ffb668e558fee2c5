"""Recognising data whose targets are sets of labels, masks, pictures, or several named arrays."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.zips import open_members
from grader.data.dataset import Dataset
from grader.draft.bar import Bar, first_bar
from grader.draft.survey import Request, Survey
from grader.draft.table import are_classes, labelled_table
from grader.draft.text import labelled_texts
from grader.inputs import pairs
from grader.inputs.base import Source, fields
from grader.inputs.columns import LABEL_NAMES, complete_rows, find_column, matrix
from grader.inputs.read import read_source
from grader.scoring.exam import Exam
from grader.spec import Assignment
from grader.spec.checks import Baseline
from grader.spec.data import Data
from grader.tables.columns import DataTable, TableColumn
from grader.tasks import TASKS
from grader.tasks.classification import is_one_hot, spelling
from grader.tasks.regression import Regression
from grader.tasks.segmentation import mask_values, value_name

_OWN_TASKS = ("multilabel", "segmentation", "reconstruction", "several")
_MOST_SCORED = 200


class _AnyTargets(Regression):
    """Reads a source's labels as they are, so that they can be looked at."""

    def read_labels(self, y: NDArray[Any], where: object, names: Any = None) -> NDArray[Any]:
        return y


def survey(request: Request) -> Survey | None:
    if request.table is not None:
        return _table(request, request.table)
    task, data = request.task, Data(source="draft", inputs=request.inputs)
    if request.label:
        return None
    found = None
    if task not in ("segmentation", "reconstruction"):
        with suppress(UsageError):  # Any fault comes up again where the data is read for a task.
            found = read_source(request.path, data, _AnyTargets())
    if found and (found.x.dtype.names or found.y.dtype.names):
        return _named(request, found)
    if found and found.y.ndim > 2 and _are_equal(found):
        task = task or "reconstruction"  # Even pictures with few grey levels are then no masks.
    task = task or (_task_of(found.y) if found else _task_of_folders(request))
    if task == "several":
        raise UsageError(f"{request.path} needs arrays for each output, such as y_age and y_sex.")
    if task not in _OWN_TASKS:
        return None
    return _of_task(task, read_source(request.path, data, TASKS[task]()), request)


def _are_equal(source: Source) -> bool:
    """Whether the targets are the inputs, on the same scale or from 0 to 1."""
    x, y = source.x[:50].ravel(), source.y[:50].ravel()
    numbers = x.shape == y.shape and y.dtype.kind in "biuf"
    return numbers and any(np.allclose(x, y * scale, atol=0.01) for scale in (1.0, 255.0))


def _task_of(y: NDArray[Any]) -> str | None:
    if y.dtype.kind not in "biuf":
        return None
    if y.ndim == 2 and y.shape[1] > 1:
        return "multilabel" if np.isin(y, (0, 1)).all() and not is_one_hot(y) else None
    if y.ndim not in (3, 4) or min(y.shape[1:3]) < 8:
        return None
    sample = y[:50]
    # A mask is made of large flat areas, which a picture with few grey levels is not.
    few = len(np.unique(sample)) <= 64 and np.mean(sample[:, 1:] == sample[:, :-1]) > 0.6
    return "segmentation" if few else "reconstruction"


def _task_of_folders(request: Request) -> str | None:
    """Most pictures must have a target of their own name."""
    with open_members(request.path) as members:
        for task, words in (
            ("segmentation", pairs.MASK_WORDS),
            ("reconstruction", pairs.CLEAN_WORDS),
        ):
            found = pairs.paired(members, words)
            if 2 * sum(map(bool, found.values())) > len(found):
                return task if _are_pairs(request, task) else None
    return None


def _are_pairs(request: Request, task: str) -> bool:
    """The files in class folders such as `clean` and `dirty` may share their names by chance."""
    try:
        source = read_source(request.path, Data(source="draft"), TASKS[task]())
    except UsageError:
        return True  # The fault is reported when they are read again.
    if task == "segmentation":
        return _task_of(source.y) == task
    x, y = (array[:200].reshape(len(array[:200]), -1) for array in (source.x, source.y))
    x, y = x - x.mean(0), y - y.mean(0)
    return bool((x * y).sum() > 0.2 * np.linalg.norm(x) * np.linalg.norm(y))


def _of_task(task: str, source: Source, request: Request) -> Survey:
    found = Survey(source, task, inputs=request.inputs, templates=task)
    if task == "multilabel":
        names = source.class_order or [f"label {n + 1}" for n in range(source.y.shape[1])]
        return replace(found, settings={"classes": list(names)})
    settings: dict[str, object] = {}
    if task == "segmentation":
        names = [value_name(value) for value in mask_values(source.y, request.path)]
        if len(names) < 2:
            raise UsageError(f"{request.path}: every pixel of every mask has the value {names[0]}.")
        settings["classes"] = ["background", "object"] if names == ["0", "1"] else names
    elif np.array_equal(source.x.ravel(), source.y.ravel()):
        settings["bottleneck"] = max(2, source.x[0].size // 6)
    scale = "unit" if source.x.dtype == np.uint8 else "raw"
    return replace(found, settings=settings, preprocessing={"scale": scale}, bar=_picture_bar)


def _table(request: Request, table: DataTable) -> Survey | None:
    """The labels are those that `--label` lists, or else the closing columns of 0 and 1."""
    task, name = request.task, request.label
    if task in _OWN_TASKS[1:]:
        raise UsageError(f"{request.path} is a table, but the task `{task}` needs arrays.")
    if task not in (None, "multilabel"):
        return None
    usable = [column for column in table.columns if column.kind == "number"]
    if name and "," in name and not any(spelling(c.name) == spelling(name) for c in table.columns):
        keys = [key.strip() for key in name.split(",")]
        labels = [find_column(table, int(key) if key.isdecimal() else key) for key in keys]
    else:
        labels = [] if name else _closing_flags(table)
        # Two closing flags are as likely to be one last input and the one label.
        named = any(spelling(column.name) in LABEL_NAMES for column in table.columns)
        if not task and (len(labels) < 3 or named or len(labels) == len(table.columns)):
            return None
    if len(labels) < 2 or any(column not in usable for column in labels):
        raise UsageError(
            f"{request.path}: a multilabel task needs a column of 0 or 1 for each label. List "
            f"them as in `--label cat,dog,bird`."
        )
    if not task and is_one_hot(matrix(table, labels, complete_rows(labels))):
        return None
    found = labelled_texts(replace(request, task="multilabel"), table, labels)
    found = found or labelled_table(table, labels, "multilabel", request.inputs)
    own = _of_task("multilabel", found.source, request)
    templates = own.templates if found.templates == "generic" else found.templates
    return replace(found, settings=own.settings, templates=templates)


def _closing_flags(table: DataTable) -> list[TableColumn]:
    flags: list[TableColumn] = []
    for column in reversed(table.columns):
        if column.kind != "number":
            break
        if set(np.unique(table.numbers(column)[column.present])) != {0, 1}:
            break
        flags.insert(0, column)
    return flags


def _named(request: Request, source: Source) -> Survey:
    inputs = fields(source.x)
    pictures = any(array.dtype == np.uint8 for array in inputs.values())
    numbers = {name: "standard" for name, array in inputs.items() if array.dtype != np.uint8}
    scales = {"scale": "unit", "scales": numbers or None} if pictures else {}
    found = Survey(source, "several", templates="several", preprocessing=scales)
    if not source.y.dtype.names:
        one = _one_output(source.y, request, request.task)
        return replace(
            found, source=replace(source, y=one.source.y), task=one.task, settings=one.settings
        )
    outputs = {name: _one_output(y, request) for name, y in fields(source.y).items()}
    tables = [
        {"name": name, "task": one.task, "classes": one.classes or None}
        for name, one in outputs.items()
    ]
    scaled = any(one.task == "regression" for one in outputs.values())
    return replace(
        found,
        settings={"outputs": tables},
        preprocessing=scales | {"target_scale": "standard" if scaled else None},
        outputs={name: one.task_kind for name, one in outputs.items()},
        bar=_bar_for_each_output,
    )


def _one_output(y: NDArray[Any], request: Request, task: str | None = None) -> Survey:
    task = task or _task_of(y)
    if task is None:
        names = y.dtype.kind in "SU"
        task = "classification" if names or are_classes(y.reshape(len(y), -1)) else "regression"
    if task in _OWN_TASKS[1:]:
        raise UsageError(
            f"{request.path}: beside several inputs or outputs, each target must be a class, "
            f"labels or numbers, but one has the shape {list(y.shape[1:])}."
        )
    source = Source(y, TASKS[task]().read_labels(y, request.path), np.zeros(len(y), bool))
    return _of_task(task, source, request) if task == "multilabel" else Survey(source, task)


def _bar_for_each_output(assignment: Assignment, dataset: Dataset) -> Bar:
    exams = Exam(assignment, dataset).outputs
    return Bar(outputs={name: first_bar(e.assignment, e.dataset) for name, e in exams.items()})


def _picture_bar(assignment: Assignment, dataset: Dataset) -> Bar:
    """Between what takes no learning and what the better simple model scores."""
    exam = Exam(assignment, dataset)
    parts = [exam.examples("validation", _MOST_SCORED), exam.examples("held_out", _MOST_SCORED)]
    trivial: list[Baseline] = ["constant"]
    simple: list[Baseline] = ["neighbours"]
    if not dataset.copies_inputs:
        simple.append("linear")
    if assignment.task == "reconstruction":
        trivial.append("copy")
    floor = max(
        *(exam.baseline(kind, part).headline for kind in trivial for part in parts),
        *(exam.task.guessing_scores(part.y)[0] for part in parts),
    )
    best = max(exam.baseline(kind, parts[0]).headline for kind in simple)
    value = math.ceil(100 * max(floor + 0.1 * (1 - floor), floor + 0.8 * (best - floor))) / 100
    comment = "This is above the score of a copy that is shrunk to fit through the bottleneck."
    return Bar(None, min(value, 1.0), best >= value, comment=comment * dataset.copies_inputs)
