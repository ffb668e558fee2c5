"""From the gradebook's records to where each student stands."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

from grader.gradebook import Attempt, Book, Extension, Mark
from grader.grading.attempts import counting, days_late, is_stray
from grader.grading.identity import owner_of
from grader.grading.marker import not_graded, not_handed_in
from grader.intake import enrol
from grader.people import Override, Standing, Student
from grader.spec import Assignment

Record = TypeVar("Record", Mark, Extension)


@dataclass(frozen=True)
class Register:
    """Who is in the class, and what the instructor has set for them; each by student id."""

    assignment: Assignment
    students: dict[str, Student]
    marks: dict[str, Mark]
    dues: dict[str, datetime]
    problems: list[str]

    @classmethod
    def read(cls, book: Book, assignment: Assignment) -> "Register":
        students, problems = enrolled(book)
        marks = _by_student(book.marks(), students, problems)
        dues = {key: e.due for key, e in _by_student(book.extensions(), students, problems).items()}
        return cls(assignment, {s.id: s for s in students}, marks, dues, problems)

    def standing(self, key: str, attempts: dict[str, list[Attempt]]) -> Standing:
        theirs, mark, due = attempts.get(key, []), self.marks.get(key), self.dues.get(key)
        return _standing(self.students[key], self.assignment, theirs, mark, due)

    def standings(self, attempts: dict[str, list[Attempt]]) -> list[Standing]:
        return [self.standing(key, attempts) for key in self.students]


def enrolled(book: Book) -> tuple[list[Student], list[str]]:
    """Those who handed something in and the rest of the roster; and what could not be matched."""
    students, problems = book.students(), []
    if roster := book.roster():
        enrolment = enrol(students, roster)
        students = [*(enrolment.known.get(s.id, s) for s in students), *enrolment.absent]
        problems += enrolment.problems
    return sorted(students, key=lambda s: (s.id.casefold(), s.id)), problems


def read_standings(book: Book, assignment: Assignment) -> list[Standing]:
    return Register.read(book, assignment).standings(book.attempts())


def _by_student(
    records: Iterable[Record], students: list[Student], problems: list[str]
) -> dict[str, Record]:
    owned = {}
    for record in records:
        if owner := owner_of(record.student, students):
            owned[owner] = record
        else:
            what = "mark" if isinstance(record, Mark) else "extension"
            problems.append(f"The {what} for {record.student.id} matches nobody in the class.")
    return owned


def _standing(
    student: Student,
    assignment: Assignment,
    attempts: list[Attempt],
    mark: Mark | None,
    extension: datetime | None,
) -> Standing:
    if attempts:
        standing = _earned(student, assignment, attempts, extension)
    else:
        standing = Standing(student, not_handed_in(assignment), 0.0)
    if mark is None:
        return standing
    outdated = standing.result.hashes.get("model") != mark.model
    override = Override(mark.score, mark.reason, outdated)
    alerts = standing.alerts
    if mark.score > assignment.max_score:
        alerts += (
            f"The mark set by hand is above the present maximum of {assignment.max_score:g}.",
        )
    return replace(standing, score=mark.score, override=override, penalty=0, alerts=alerts)


def _earned(
    student: Student, assignment: Assignment, attempts: list[Attempt], extension: datetime | None
) -> Standing:
    attempt = counting(attempts, assignment.deadline)
    result = attempt.result or replace(not_graded(assignment), hashes={"model": attempt.model})
    days, penalty, alerts = 0, 0.0, attempt.alerts
    if (last := attempts[-1]) is not attempt and is_stray(last) and not last.set_aside:
        alerts += (f"The later {last.file_name} is no model for this, so the earlier file counts.",)
    if deadline := assignment.deadline:
        # Handing the same work in again does not make it late.
        work = attempt.model, attempt.practice
        same = [a for a in attempts if (a.model, a.practice) == work]
        days = min(days_late(a, deadline, extension) for a in same)
        share = min(days * deadline.penalty_per_day, deadline.max_penalty)
        penalty = round((result.score or 0) * share, 2)
        if days and attempt.submitted is None:
            alerts += ("The LMS marks this as late but gives no time, so it counts as one day.",)
    return Standing(
        student=student,
        result=result,
        score=None if result.score is None else round(result.score - penalty, 2),
        file_name=attempt.file_name,
        passed_over=attempt.passed_over,
        submitted=attempt.submitted,
        days_late=days,
        penalty=penalty,
        attempts=len(attempts),
        alerts=alerts,
    )
