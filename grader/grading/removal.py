"""Erasing a student from a course."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from grader.course import Course
from grader.errors import UsageError
from grader.gradebook import Book
from grader.gradebook.book import assignments_in
from grader.gradebook.store import drop_unclaimed
from grader.grading.amend import forget
from grader.grading.classlist import enrolled
from grader.grading.identity import find, matching, same_person
from grader.grading.marker import Marker
from grader.grading.records import gradebook
from grader.grading.update import refresh
from grader.people import Student
from grader.report import remove_student


@dataclass(frozen=True)
class Removal:
    assignments: list[str]
    notes: list[str]
    """What may be left of the student."""


def remove(course: Course, student: str, *, out: Path | None = None) -> Removal:
    """Erase a student, with their attempts, predictions and reports, from every assignment."""
    reports = course.root / "reports"
    with gradebook(course) as database:
        books = [Book(database, name) for name in assignments_in(database)]
        classes = {book: enrolled(book)[0] for book in books}
        found = _everywhere(classes, student)
        with database.transaction():
            for book, person in found.items():
                _erase(book, classes[book], person)
            drop_unclaimed(database)
        database.erase_deleted()

        names = {person.name for person in found.values() if person.name}
        notes = [
            f"`{book.assignment}` still has `{other.id}`, who has the same name."
            for book in books
            if book not in found
            for other in classes[book]
            if other.name in names
        ]
        if "trial" not in course.ids:
            shutil.rmtree(reports / "trial", ignore_errors=True)
        for book, person in found.items():
            for folder in {reports, out or reports}:
                remove_student(folder / book.assignment, person.id)
                if (folder / book.assignment).exists():
                    notes += _rewrite(course, book, folder)
        return Removal([book.assignment for book in found], notes)


def _everywhere(classes: dict[Book, list[Student]], text: str) -> dict[Book, Student]:
    found = {book: find(class_, text) for book, class_ in classes.items() if matching(class_, text)}
    if not found:
        find([person for class_ in classes.values() for person in class_], text)
    for key in ("email", "number", "username"):
        if len(values := {getattr(person, key).casefold() for person in found.values()} - {""}) > 1:
            raise UsageError(f"`{text}` is several people: {', '.join(sorted(values))}. Give one.")
    # Another assignment may know them by another id. A name is not enough to erase someone by.
    keys = [replace(person, name="", lms_id="") for person in found.values()]
    for book, class_ in classes.items():
        same = [person for person in class_ if any(same_person(person, key) for key in keys)]
        if book not in found and len(same) == 1:
            found[book] = same[0]
    return found


def _erase(book: Book, class_: list[Student], person: Student) -> None:
    forget(book, "marks", class_, person)
    forget(book, "extensions", class_, person)
    book.delete("attempts", person.id)
    book.delete("students", person.id)
    book.save_roster([row for row in book.roster() if not _is_row_of(row, person)])
    book.save_notes([note for note in book.notes() if person.id not in note])


def _is_row_of(row: Student, person: Student) -> bool:
    return row.id == person.id or same_person(row, person)


def _rewrite(course: Course, book: Book, folder: Path) -> list[str]:
    try:
        marker = Marker.of_record(course, course.assignment(book.assignment), book.database)
        refresh(marker, folder)
    except UsageError as error:
        return [f"The class files in {folder / book.assignment} still name them: {error}"]
    return []
