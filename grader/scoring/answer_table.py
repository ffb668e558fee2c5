"""A table of predictions that a student hands in instead of a model."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import Refusal, UsageError
from grader.base.files import ascii_outline
from grader.base.i18n import Message
from grader.scoring.exam import Exam
from grader.scoring.result import Finding
from grader.spec import Assignment
from grader.tables.columns import DataTable, TableColumn, read_table
from grader.tasks.base import Floats
from grader.tasks.classification import probabilities, sigmoid, spelling

_ANSWER_NAMES = ("answer", "prediction", "predicted", "label", "class", "target")
_NAMED_IDS = 5
_LARGEST = 1e30
"""Answers are stored as float32, in which a larger one could become infinite."""


def read_answers(path: Path, assignment: Assignment, examples: int, targets: int) -> Floats:
    """Return a row for each id from 0 up: probabilities, or numbers in the data's own units.

    Raises `Refusal` unless the table answers each of the `examples` exactly once.
    """
    try:
        table = read_table(path)
        _require_legible_classes(table, assignment.classes)
        ids = _id_column(table, assignment)
        order = _order(ids, examples)
        columns = _answer_columns(table, ids, assignment, targets)
        for column in columns:
            if not column.present.all():
                blank = _listed(ids.cells[~column.present].tolist())
                raise _invalid(Message("These ids have no answer: {ids}.", {"ids": blank}))
        return _values(table, columns, assignment)[order].clip(-_LARGEST, _LARGEST)
    except UsageError as error:
        cause = str(error).removeprefix(str(path)).replace(str(path), path.name).lstrip(",: ")
        message = Message(
            "Your file could not be read as a table: {cause} Hand in `{name}.csv`, with the "
            "columns `id` and `answer`.",
            {"cause": cause, "name": assignment.id},
        )
        raise Refusal("invalid", "not-a-table", message) from None


def advice_on_answers(given: Floats, exam: Exam) -> tuple[Finding, ...]:
    """Name what looks wrong with the answers themselves, without using their labels."""
    known = exam.dataset.train.y
    if not np.ptp(given, axis=0).any():
        message = Message(
            "Every row of your table has the same answer. Check that your model has been trained, "
            "and that it is given each example prepared as its training examples were."
        )
        return (Finding("one-answer", message),)
    if exam.task.scales_targets:
        ratio = given.std(0) / np.where(known.std(0) > 0, known.std(0), np.nan)
        if (
            (np.abs(given.mean(0) - known.mean(0)) > 2 * known.std(0)).any()
            or (ratio > 4).any()
            or (ratio < 0.1).any()
        ):
            message = Message(
                "Your answers run from {low:.3g} to {high:.3g}, but the training targets from "
                "{least:.3g} to {most:.3g}. Give them in the data's own units: if you trained on "
                "scaled targets, undo that with `lab.restore_targets`.",
                {
                    "low": float(given.min()),
                    "high": float(given.max()),
                    "least": float(known.min()),
                    "most": float(known.max()),
                },
            )
            return (Finding("answer-scale", message),)
    message = Message(
        "Score your model on the validation examples. If it does much better there than here, "
        "check that each answer stands beside its own id, and that nothing shuffled the examples."
    )
    return (Finding("check-answers", message),)


def _require_legible_classes(table: DataTable, classes: tuple[str, ...]) -> None:
    """A wrong guess of the code page must not turn a class into a wrong answer."""
    if not table.code_page:
        return
    known = set(map(spelling, classes))
    outlines = {ascii_outline(name) for name in classes if not name.isascii()}
    for text in {text for column in table.columns for text in (column.name, *column.values())}:
        if not text.isascii() and ascii_outline(text) in outlines and spelling(text) not in known:
            message = Message(
                "The letters of `{text}` may have been misread, so your table has not been graded "
                "yet. Save it as CSV (UTF-8), and hand it in again.",
                {"text": text},
            )
            raise Refusal("review", "unclear-encoding", message)


def _id_column(table: DataTable, assignment: Assignment) -> TableColumn:
    """The column named `id`, else the first. pandas may have put its own index before it."""
    if len(table.columns) < 2:
        raise _wrong_columns(table, assignment)
    named = [column for column in table.columns if spelling(column.name) == "id"]
    return (named or table.columns)[0]


def _order(ids: TableColumn, examples: int) -> NDArray[np.intp]:
    """For each id in turn, its row in the table."""
    known = {str(number): number for number in range(examples)}
    names = [_whole_number(cell) for cell in ids.cells.tolist()]
    counts = Counter(names)
    missing = [name for name in known if name not in counts]
    repeated = [name for name, count in counts.items() if count > 1]
    unknown = [name for name in counts if name not in known]
    if not (missing or repeated or unknown):
        return np.argsort([known[name] for name in names])
    message = Message(
        "Your table needs one row for each id from 0 to {last}.", {"last": examples - 1}
    )
    for found, problem in (
        (missing, Message("Missing: {ids}.", {"ids": _listed(missing)})),
        (repeated, Message("Repeated: {ids}.", {"ids": _listed(repeated)})),
        (unknown, Message("Unknown: {ids}.", {"ids": _listed(unknown)})),
    ):
        if found:
            message = Message("{text} {problem}", {"text": message, "problem": problem})
    raise Refusal("invalid", "wrong-ids", message)


def _whole_number(cell: str) -> str:
    """Write `7.0`, `007` and `7.000e+00` as `7`, and leave any other text as it is."""
    try:
        value = float(cell.replace(",", ".") if cell.endswith((",0", ",00")) else cell)
    except ValueError:
        return cell
    return str(int(value)) if value.is_integer() else cell


def _answer_columns(
    table: DataTable, ids: TableColumn, assignment: Assignment, targets: int
) -> list[TableColumn]:
    """Columns are found by name. Without such names, all those after the id are the answers."""
    task, others = assignment.task_kind, [c for c in table.columns if c is not ids]
    by_name = {spelling(column.name): column for column in others}
    classes = [spelling(name) for name in assignment.classes]
    widths = {1, len(classes)} if task.has_classes else {len(classes) or targets}
    if classes and all(name in by_name for name in classes):
        return [by_name[name] for name in classes]
    named = [by_name[name] for name in _ANSWER_NAMES if name in by_name]
    if 1 in widths and len(named) == 1:
        return named
    if (
        classes
        and len(others) > 1
        and any(name in by_name for name in classes if not name.isdecimal())
    ):
        raise _wrong_columns(table, assignment)  # With some classes named, the order is no guide.
    for columns in (list(table.columns[table.columns.index(ids) + 1 :]), others):
        if len(columns) in widths:
            return columns
    raise _wrong_columns(table, assignment)


def _values(table: DataTable, columns: list[TableColumn], assignment: Assignment) -> Floats:
    task = assignment.task_kind
    one_class = task.has_classes and len(columns) == 1
    if one_class and (numbers := _class_numbers(columns[0], assignment.classes)) is not None:
        return task.ideal_outputs(numbers)
    values = np.column_stack([_numbers(table, column) for column in columns])
    logits = values.min() < 0 or values.max() > 1.001
    if task.has_classes:
        scaled_up = values.min() >= 0 and np.ptp(values.sum(1)) <= 0.02 * values.sum(1).max()
        return probabilities(values, "logits" if logits and not scaled_up else "probabilities")
    if task.lists_classes:
        return sigmoid(values) if logits else values.clip(0, 1)
    return values


def _numbers(table: DataTable, column: TableColumn) -> Floats:
    cells = np.strings.lower(column.cells)
    return (
        (cells == "true") * 1.0
        if set(cells.tolist()) <= {"true", "false"}
        else table.numbers(column)
    )


def _class_numbers(column: TableColumn, classes: tuple[str, ...]) -> NDArray[Any] | None:
    """Read the classes' names or their numbers. None means that it holds scores for two classes."""
    cells = column.cells.tolist()
    found = {cell: spelling(_whole_number(cell)) for cell in dict.fromkeys(cells)}
    names = {spelling(_whole_number(name)): number for number, name in enumerate(classes)}
    numbers = {str(number): number for number in range(len(classes))}
    ways = [names, numbers, *([{"false": 0, "true": 1}] if len(classes) == 2 else [])]
    readings = {
        tuple(way[found[cell]] for cell in cells) for way in ways if set(found.values()) <= set(way)
    }
    if len(readings) == 1:
        return np.array(readings.pop())
    if readings:
        message = Message(
            "Your answers could be the classes' names or their numbers, so they have not been "
            "graded yet. Give a column of probabilities for each class, under its name."
        )
        raise Refusal("review", "ambiguous-answers", message)
    whole = all(name.lstrip("-").isdecimal() for name in found.values())
    if len(classes) == 2 and column.kind == "number" and not whole:
        return None
    usual = max(ways, key=lambda way: sum(name in way for name in found.values()))
    raise _invalid(
        Message(
            "These answers are not classes: {found}. Give each id one of {classes}, or that "
            "class's number from 0 to {last}.",
            {
                "found": _listed([cell for cell, name in found.items() if name not in usual]),
                "classes": _listed(list(classes)),
                "last": len(classes) - 1,
            },
        )
    )


def _wrong_columns(table: DataTable, assignment: Assignment) -> Refusal:
    wanted = assignment.classes if assignment.task == "multilabel" else ("answer",)
    message = Message(
        "Your table has the columns {found}, but it needs {wanted}. `lab.save_predictions` "
        "writes such a table.",
        {
            "found": _listed([column.name for column in table.columns]),
            "wanted": _listed(["id", *wanted]),
        },
    )
    return _invalid(message)


def _invalid(message: Message) -> Refusal:
    return Refusal("invalid", "wrong-answers", message)


def _listed(names: list[str]) -> Message:
    text = ", ".join(f"`{name[:40]}`" for name in names[:_NAMED_IDS])
    if len(names) <= _NAMED_IDS:
        return Message("{text}", {"text": text})
    return Message("{text} and {more:,} more", {"text": text, "more": len(names) - _NAMED_IDS})
