"""Gathering every assignment's marks for `course.csv`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from grader import __version__
from grader.base.errors import UsageError
from grader.course import Course
from grader.gradebook import (
    Book,
    Database,
    assignments_in,
)
from grader.gradebook.standing import Standing
from grader.grading.grade import digest, spec_digest
from grader.grading.standings import ClassList, People
from grader.report import (
    Person,
    course_people,
    write_course_table,
)
from grader.spec import Assignment


@dataclass(frozen=True)
class _Marks:
    """What the course table needs of one assignment."""

    scores: dict[str, float | None]
    students: str
    """A hash of all that is known of who they are."""
    out_of_date: bool


def publish_course_table(
    course: Course, database: Database, out: Path, fresh: Mapping[str, Sequence[Standing]]
) -> list[str]:
    """Returns a line for each assignment that is left out or out of date.

    The marks of assignments that are not `fresh`, and who is who among them, come from the
    gradebook's cache where they can. One changed mark then does not read the whole course.
    """
    table, notes = {}, []
    classes = {name: [s.student for s in everyone] for name, everyone in fresh.items()}
    for name in sorted(assignments_in(database)):
        try:
            assignment, book = course.assignment(name), Book(database, name)
        except UsageError as error:
            notes.append(f"The course table leaves out `{name}`: {error}")
            continue
        stamp = digest(assignment.model_dump_json(), __version__)
        if name in fresh or (marks := book.cached(_Marks, stamp)) is None:
            everyone = fresh.get(name) or ClassList(book, assignment).standings()
            classes[name] = [standing.student for standing in everyone]
            scores = {standing.student.id: standing.score for standing in everyone}
            marks = _Marks(scores, digest(classes[name]), is_out_of_date(assignment, everyone))
            book.cache(_Marks, stamp, marks)
        if marks.out_of_date and name not in fresh:
            notes.append(f"`{name}` has changed since it was graded: `grader check -a {name}`.")
        table[assignment] = marks
    if not table:
        (out / "course.csv").unlink(missing_ok=True)
        return notes

    whole_course = Book(database, "")
    stamp = digest([(assignment.id, marks.students) for assignment, marks in table.items()])
    if (people := whole_course.cached(list[Person], stamp)) is None:
        for name in {assignment.id for assignment in table} - classes.keys():
            classes[name] = list(People(Book(database, name)).students.values())
        people = course_people({assignment.id: classes[assignment.id] for assignment in table})
        whole_course.cache(list[Person], stamp, people)
    write_course_table(out, people, {a: marks.scores for a, marks in table.items()})
    return notes


def is_out_of_date(assignment: Assignment, everyone: Sequence[Standing]) -> bool:
    current = (None, spec_digest(assignment))
    return any(standing.result.hashes.get("spec") not in current for standing in everyone)
