"""Laying out a drafted assignment in the course."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grader.base.errors import UsageError, did_you_mean
from grader.base.files import write_atomically
from grader.course import Course
from grader.data.load import draw_from, load_dataset, source_file_hash, split_name
from grader.draft import files
from grader.draft.bar import Bar
from grader.draft.rules import survey
from grader.draft.survey import Request, Survey
from grader.inputs import INPUT_KINDS
from grader.spec import Assignment
from grader.tasks import TASKS


def draft(
    course: Course,
    id: str,
    data: Path,
    label: str | None = None,
    task: str | None = None,
    inputs: str | None = None,
    window: int | None = None,
    horizon: int | None = None,
    hand_in: str = "model",
) -> Path:
    """Write a spec, a lesson and a baseline solution. Returns the assignment's folder.

    Whatever option is not given is guessed. `label` is a column's name, or its number from 1.
    """
    folder, solutions = new_folders(course, id)
    if task not in (None, *TASKS):
        raise UsageError(f"There is no task `{task}`. {did_you_mean(str(task), TASKS)}")
    if inputs not in (None, *INPUT_KINDS):
        hint = did_you_mean(str(inputs), INPUT_KINDS)
        raise UsageError(f"There is no kind of input `{inputs}`. {hint}")
    if any(steps is not None and steps < 1 for steps in (window, horizon)):
        raise UsageError("A window and a horizon are each one step or more.")
    found = survey(Request(data, label, task, inputs, window, horizon))
    if hand_in != "model":
        found = replace(found, settings={**found.settings, "hand_in": hand_in})
    if found.task_kind.has_classes and len(found.classes) < 2:
        raise UsageError(f"{data}: every example has the label {found.classes[0]!r}.")
    with removed_on_error(folder, solutions):
        source = _keep(data, found, folder)
        write_atomically(folder / "assignment.toml", files.spec(id, source, found, Bar()))
        if found.source.times is None and (leader := _same_source(course, course.assignment(id))):
            found = replace(found, split_as=leader)
            write_atomically(folder / "assignment.toml", files.spec(id, source, found, Bar()))
        assignment = course.assignment(id)
        if found.label:  # A large table takes seconds to read, so it is not read again.
            draw_from(course, assignment, found.source)
        bar = found.bar(assignment, load_dataset(course, assignment))
        write_atomically(folder / "assignment.toml", files.spec(id, source, found, bar))
        write_atomically(folder / "lesson.md.j2", files.lesson(found))
        for name in ("solution.py", "wrong_attempts.py"):
            write_atomically(solutions / name, files.code(found, name))
    return folder


def new_folders(course: Course, id: str) -> tuple[Path, Path]:
    """Where a new assignment and its solution go. Neither may exist yet."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", id):
        raise UsageError(f"An id has up to 64 letters, digits, `-` and `_`, which {id!r} has not.")
    folder, solutions = (course.root / part / id for part in ("assignments", "reference_solutions"))
    for path in (folder, solutions):
        if any(other.name.lower() == id.lower() for other in path.parent.glob("*")):
            raise UsageError(f"{path} exists already. Choose another id, or delete it.")
    return folder, solutions


@contextmanager
def removed_on_error(*folders: Path) -> Iterator[None]:
    try:
        yield
    except BaseException:
        for path in folders:
            shutil.rmtree(path, ignore_errors=True)
        raise


def _same_source(course: Course, new: Assignment) -> str | None:
    """The assignment whose split the new one must follow, as both are drawn from one file."""
    source, released = source_file_hash(course, new), course.releases()
    for name in sorted(set(course.ids) - {new.id}, key=lambda name: (name not in released, name)):
        with suppress(UsageError):  # A fault in another spec is for its own release to report.
            other = course.assignment(name)
            if not other.data.public and source_file_hash(course, other) == source:
                return split_name(course, other)
    return None


def _keep(data: Path, found: Survey, folder: Path) -> str:
    """Put the data in the assignment's folder: a table as it is, anything else as arrays."""
    folder.mkdir(parents=True)
    if found.label:
        name = f"source{data.suffix.lower()}"
        shutil.copyfile(data, folder / name)
        return name
    x, y, test = found.source.x, found.source.y, found.source.test
    parts = {"train": ~test, "test": test}
    arrays: dict[str, Any] = {
        f"{side}_{part}": array[rows]
        for part, rows in parts.items()
        for side, array in (("x", x), ("y", y))
        if rows.any()
    }
    np.savez_compressed(folder / "source.npz", **arrays)
    return "source.npz"
