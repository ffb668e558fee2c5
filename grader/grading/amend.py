"""What an instructor does with a graded class: marks, extensions and removals."""

import math
import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from grader.course import Course
from grader.errors import UsageError
from grader.gradebook import Book, Extension, Mark
from grader.gradebook.book import assignments_in
from grader.gradebook.store import drop_unclaimed
from grader.grading.classlist import find, matching, owner_of, read_standings, same_person
from grader.grading.marker import Marker
from grader.grading.records import gradebook
from grader.grading.update import Graded, refresh
from grader.people import Standing, Student
from grader.report import remove_student
from grader.spec.assignment import read_due


def standings(course: Course, assignment: str) -> list[Standing]:
    """The class as the gradebook has it."""
    with gradebook(course) as database:
        return _standings(course, Book(database, assignment))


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

    def change(book: Book, everyone: list[Standing]) -> None:
        standing = find(everyone, student)
        _forget(book, "marks", everyone, standing)
        if score is not None:
            model = standing.result.hashes.get("model")
            book.save_mark(Mark(standing.student, score, reason.strip(), model))

    return _amend(course, assignment, change, out)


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

    def change(book: Book, everyone: list[Standing]) -> None:
        standing = find(everyone, student)
        _forget(book, "extensions", everyone, standing)
        if moment is not None:
            book.save_extension(Extension(standing.student, moment))

    return _amend(course, assignment, change, out)


def remove(course: Course, student: str, *, out: Path | None = None) -> list[Graded]:
    """Erase a student, with their attempts, predictions and reports, from every assignment."""
    out = out or course.root / "reports"
    with gradebook(course) as database:
        books = [Book(database, name) for name in assignments_in(database)]
        lists = {book: _standings(course, book) for book in books}
        found = {book: find(one, student) for book, one in lists.items() if matching(one, student)}
        if not found:
            find([s for one in lists.values() for s in one], student)  # Raises, with a suggestion.
        for book in lists.keys() - found.keys():  # Another assignment may know them by another id.
            same = [s for s in lists[book] if _shares_a_key(s, found.values())]
            found.update({book: same[0]} if len(same) == 1 else {})
        markers = {book: _marker(course, book) for book in found}
        with database.transaction():
            for book, standing in found.items():
                _erase(book, lists[book], standing)
            drop_unclaimed(database)
        database.erase_deleted()
        shutil.rmtree(out / "trial", ignore_errors=True)
        for book, standing in found.items():
            remove_student(out / book.assignment, standing.student.id)
        return [refresh(markers[book], lists[book], out) for book in found]


def _amend(
    course: Course,
    assignment: str,
    change: Callable[[Book, list[Standing]], None],
    out: Path | None,
) -> Graded:
    with gradebook(course) as database:
        book = Book(database, assignment)
        marker, before = _marker(course, book), _standings(course, book)
        with database.transaction():
            change(book, before)
        return refresh(marker, before, out or course.root / "reports")


def _marker(course: Course, book: Book) -> Marker:
    return Marker.of_record(course, course.assignment(book.assignment), book.database)


def _standings(course: Course, book: Book) -> list[Standing]:
    return read_standings(book, course.assignment(book.assignment))


def _forget(
    book: Book, table: Literal["marks", "extensions"], everyone: list[Standing], standing: Standing
) -> None:
    """Delete the student's record, under whichever id it was made."""
    students = [s.student for s in everyone]
    for record in book.marks() if table == "marks" else book.extensions():
        if owner_of(record.student, students) == standing.student.id:
            book.delete(table, record.student.id)


def _erase(book: Book, everyone: list[Standing], standing: Standing) -> None:
    _forget(book, "marks", everyone, standing)
    _forget(book, "extensions", everyone, standing)
    book.delete("attempts", standing.student.id)
    book.delete("students", standing.student.id)
    if roster := book.roster():
        book.save_roster([row for row in roster if not _is_row_of(row, standing.student)])


def _is_row_of(row: Student, student: Student) -> bool:
    return row.id == student.id or same_person(row, student)


def _shares_a_key(standing: Standing, others: Iterable[Standing]) -> bool:
    """A name is not enough to erase someone by."""
    nameless = replace(standing.student, name="", lms_id="")
    return any(same_person(nameless, other.student) for other in others)
