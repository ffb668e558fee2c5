"""From the gradebook's records to where each student stands."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar
from unicodedata import normalize

from grader.errors import UsageError
from grader.gradebook import Attempt, Book, Extension, Mark
from grader.grading.attempts import counting, days_late
from grader.grading.marker import not_graded
from grader.i18n import Message
from grader.intake import enrol
from grader.people import Override, Standing, Student
from grader.result import Finding, Result
from grader.spec import Assignment
from grader.spec.load import did_you_mean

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
        students, problems = book.students(), []
        if roster := book.roster():
            enrolment = enrol(students, roster)
            students = [*(enrolment.known.get(s.id, s) for s in students), *enrolment.absent]
            problems += enrolment.problems
        students.sort(key=lambda s: (s.id.casefold(), s.id))
        marks = _by_student(book.marks(), students, problems)
        dues = {key: e.due for key, e in _by_student(book.extensions(), students, problems).items()}
        return cls(assignment, {s.id: s for s in students}, marks, dues, problems)

    def standing(self, key: str, attempts: dict[str, list[Attempt]]) -> Standing:
        theirs, mark, due = attempts.get(key, []), self.marks.get(key), self.dues.get(key)
        return _standing(self.students[key], self.assignment, theirs, mark, due)

    def standings(self, attempts: dict[str, list[Attempt]]) -> list[Standing]:
        return [self.standing(key, attempts) for key in self.students]


def read_standings(book: Book, assignment: Assignment) -> list[Standing]:
    return Register.read(book, assignment).standings(book.attempts())


def matching(standings: list[Standing], text: str) -> list[Standing]:
    """By id, or else by name, email, user name or number, in any letter case."""
    exact = [standing for standing in standings if standing.student.id == text]
    return exact or [s for s in standings if _plain(text) in map(_plain, _names(s.student))]


def find(standings: list[Standing], text: str) -> Standing:
    found = matching(standings, text)
    if len(found) > 1:
        ids = ", ".join(f"`{standing.student.id}`" for standing in found)
        raise UsageError(f"`{text}` could be any of {ids}. Give the id.")
    if not found:
        names = [name for standing in standings for name in _names(standing.student)]
        raise UsageError(
            f"The gradebook has no student `{text}` here. A student is added by `grader check`, "
            f"through their file or `--roster`. {did_you_mean(text, names)}"
        )
    return found[0]


def owner_of(recorded: Student, students: list[Student]) -> str | None:
    """A record made for someone on the roster follows them to the id that their file gives."""
    owners = [s.id for s in students if s.id == recorded.id]
    owners = owners or [s.id for s in students if same_person(s, recorded)]
    return owners[0] if len(owners) == 1 else None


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


def same_person(a: Student, b: Student) -> bool:
    for key in ("email", "number", "username", "lms_id", "name"):
        if getattr(a, key) and getattr(b, key):
            return _plain(getattr(a, key)) == _plain(getattr(b, key))
    return False


def _names(student: Student) -> list[str]:
    details = (student.name, student.email, student.username, student.number, student.lms_id)
    return [student.id, *filter(None, details)]


def _plain(text: str) -> str:
    return normalize("NFC", text).strip().casefold()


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
        message = Message(
            'No model was handed in. Save yours with `model.save("{name}.keras")` and hand in '
            "that file.",
            {"name": assignment.id},
        )
        nothing = Result("missing", 0.0, assignment.max_score, (), (Finding("missing", message),))
        standing = Standing(student, nothing, 0.0)
    if mark is None:
        return standing
    outdated = standing.result.hashes.get("model") != mark.model
    override = Override(mark.score, mark.reason, outdated)
    return replace(standing, score=mark.score, override=override, penalty=0)


def _earned(
    student: Student, assignment: Assignment, attempts: list[Attempt], extension: datetime | None
) -> Standing:
    attempt = counting(attempts, assignment.deadline)
    result = attempt.result or replace(not_graded(assignment), hashes={"model": attempt.model})
    days, penalty, alerts = 0, 0.0, attempt.alerts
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
