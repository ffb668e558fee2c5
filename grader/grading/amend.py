"""What an instructor does with a graded class: marks by hand, and extensions."""

import math
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Literal

from grader.course import Course
from grader.errors import UsageError
from grader.gradebook import Book, Extension, Mark
from grader.grading.classlist import read_standings
from grader.grading.identity import find, owner_of
from grader.grading.marker import Marker
from grader.grading.records import gradebook
from grader.grading.update import Graded, refresh
from grader.people import Standing, Student
from grader.spec.assignment import read_due


def standings(course: Course, assignment: str) -> list[Standing]:
    """The class as the gradebook has it."""
    with gradebook(course) as database:
        return read_standings(Book(database, assignment), course.assignment(assignment))


def override(
    course: Course,
    assignment: str,
    student: str,
    score: float | None,
    reason: str = "",
    *,
    out: Path | None = None,
) -> Graded:
    """Set a final score by hand, or with None take such a score back. The student sees `reason`."""
    most = course.assignment(assignment).max_score
    if score is not None and not (math.isfinite(score) and 0 <= score <= most):
        raise UsageError(f"A score for `{assignment}` runs from 0 to {most:g}, not {score:g}.")
    if score is not None and not reason.strip():
        raise UsageError("An override needs a reason. Give it with `--reason`.")

    def record(book: Book, standing: Standing) -> None:
        if score is not None:
            model = standing.result.hashes.get("model")
            book.save_mark(Mark(standing.student, score, reason.strip(), model))

    return _amend(course, assignment, student, "marks", record, out)


def extend(
    course: Course,
    assignment: str,
    student: str,
    due: datetime | str | None,
    *,
    out: Path | None = None,
) -> Graded:
    """Give one student another due date, or with None take it back.

    A `due` with no time zone is in the deadline's; a bare date means the end of that day.
    """
    try:
        moment = read_due(due)
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    if course.assignment(assignment).deadline is None:
        raise UsageError(f"`{assignment}` has no `[deadline]` in its assignment.toml to extend.")

    def record(book: Book, standing: Standing) -> None:
        if moment is not None:
            book.save_extension(Extension(standing.student, moment))

    return _amend(course, assignment, student, "extensions", record, out)


def _amend(
    course: Course,
    assignment: str,
    student: str,
    table: Literal["marks", "extensions"],
    record: Callable[[Book, Standing], None],
    out: Path | None,
) -> Graded:
    """Replace the student's row in `table`, under whichever id it was made, and update reports."""
    with gradebook(course) as database:
        book, spec = Book(database, assignment), course.assignment(assignment)
        marker, before = Marker.of_record(course, spec, database), read_standings(book, spec)
        students = [standing.student for standing in before]
        person = find(students, student)
        with database.transaction():
            forget(book, table, students, person)
            record(book, before[students.index(person)])
        return refresh(marker, out or course.root / "reports", before)


def forget(
    book: Book, table: Literal["marks", "extensions"], students: list[Student], person: Student
) -> None:
    for record in book.marks() if table == "marks" else book.extensions():
        if owner_of(record.student, students) == person.id:
            book.delete(table, record.student.id)
