"""Erasing a student from a course, with all that the course keeps about them."""

import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from grader.base.errors import UsageError
from grader.course import Course
from grader.gradebook import (
    Answer,
    Book,
    assignments_in,
    drop_unclaimed,
    drop_unclaimed_documents,
    lock,
    open_gradebook,
)
from grader.grading.edits import find_student, republish, standings_if_any
from grader.grading.publish import run_lock
from grader.grading.standings import People, no_garbage_collection
from grader.report import remove_student
from grader.roster import Directory, link, same_person
from grader.roster.questions import Choice, Question
from grader.roster.student import Student


@dataclass(frozen=True)
class Removal:
    assignments: list[str]
    notes: list[str]
    """What may be left of the student."""


@no_garbage_collection()
def remove(
    course: Course, student: str, *, assignment: str | None = None, out: Path | None = None
) -> Removal:
    """Erase a student with their predictions, reports and undo history. This cannot be undone.

    They are erased from every assignment, unless one is named.
    """
    reports = course.root / "reports"
    with run_lock(course), open_gradebook(course) as database, lock(course, "reports"):
        books = [Book(database, a) for a in assignments_in(database) if assignment in (None, a)]
        classes = {book: People(book) for book in books}
        found = _find_everywhere(classes, student)
        before = {book: standings_if_any(course, book) for book in found}
        with database.transaction():
            for book, person in found.items():
                _erase(book, classes[book], person)
            drop_unclaimed(database)
        drop_unclaimed_documents(database)
        database.erase_deleted()

        names = {person.name for person in found.values() if person.name}
        notes = [
            f"`{book.assignment}` still has `{other.id}`, who has the same name."
            for book in books
            if book not in found
            for other in classes[book].students.values()
            if other.name in names
        ]
        if "trial" not in course.ids:
            shutil.rmtree(reports / "trial", ignore_errors=True)
        for book, person in found.items():
            for folder in {reports, out or reports}:
                remove_student(folder / book.assignment, person.id)
                if (folder / book.assignment).exists():
                    notes += republish(course, book, folder, before[book])[1]
        return Removal([book.assignment for book in found], notes)


def _find_everywhere(classes: dict[Book, People], text: str) -> dict[Book, Student]:
    """The one person whom `text` names, under whichever id each assignment knows them by."""
    lists = {book: people.directory for book, people in classes.items()}
    named = {book: find_student(them, text) for book, them in lists.items() if them.named(text)}
    if not named:
        find_student(Directory(s for directory in lists.values() for s in directory.students), text)
    everyone = link({book: directory.students for book, directory in lists.items()})
    people = [p for p in everyone if any(p.get(book) == s for book, s in named.items())]
    if len(people) > 1:
        who = {(s := next(iter(p.values()))).email or s.number or s.id for p in people}
        if len(who) > 1:
            raise UsageError(f"`{text}` is several people: {', '.join(sorted(who))}. Give one.")
    # A name alone is not enough to erase someone by.
    ids = [replace(student, name="", lms="", lms_id="", id="") for student in named.values()]
    return named | {
        book: student
        for book, student in people[0].items()
        if any(same_person(key, student) for key in ids if key.email or key.number or key.username)
    }


def _erase(book: Book, people: People, person: Student) -> None:
    def is_them(student: Student) -> bool:
        return people.owner(student) == person.id

    def asks_of_them(question: Question) -> bool:
        return person.id in (*question.students, *(choice.value for choice in question.choices))

    book.students.rewrite(lambda student: None if student.id == person.id else student)
    book.attempts.rewrite(lambda attempt: None if attempt.student == person.id else attempt)
    book.overrides.rewrite(lambda override: None if is_them(override.student) else override)
    marked = {mark.student.id for mark in book.marks.all().values() if is_them(mark.student)}
    book.mark_history.erase({person.id, *marked})
    book.marks.rewrite(lambda mark: None if mark.student.id in marked | {person.id} else mark)
    book.exported.rewrite(lambda exported: None if is_them(exported.student) else exported)
    book.emails.rewrite(lambda email: None if is_them(email.student) else email)
    for table in (book.extensions, book.lms_extensions):
        table.rewrite(lambda extension: None if is_them(extension.student) else extension)
    book.roster.rewrite(lambda rows: [row for row in rows if not is_them(row)] or None)
    for lines in (book.notes, book.set_aside):
        lines.rewrite(lambda old: [line for line in old if not _is_file_of(person, line)] or None)
    book.similarity.rewrite(
        lambda pairs: [p for p in pairs if person.id not in (p.student_a, p.student_b)] or None
    )

    def without_them(answer: Answer) -> Answer | None:
        """An answer about other people stays, without the question that named this one."""
        if not asks_of_them(answer.question):
            return answer
        key = answer.question.key
        if person.id == answer.value or person.id in re.split("[:|]", key):
            return None
        kept = Question(key, "", (), (Choice(answer.value, answer.value),))
        return Answer(kept, answer.value)

    book.answers.rewrite(without_them)
    book.waiting.rewrite(
        lambda w: None if all(q.students == (person.id,) for q in w.questions) else w
    )


def _is_file_of(person: Student, line: str) -> bool:
    """Whether a line such as `ana/notes.pdf: the reason` is about this person's file."""
    file, _, reason = line.partition(": ")
    names = [name for part in file.split("/") for name in (part, part.rpartition(".")[0])]
    return (
        person.id in names
        or file.endswith(f" of {person.id}")
        or reason.endswith(f" of {person.id} is graded")
        or (bool(person.lms) and any(f"_{person.id}_" in f"_{name}_" for name in names))
    )
