"""One assignment's students, their attempts, and what the instructor set by hand."""

import json
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, TypeVar

from grader.gradebook.database import Database, from_json, to_json
from grader.people import Student
from grader.result import Result

T = TypeVar("T")
_Table = Literal["students", "marks", "extensions"]


@dataclass(frozen=True)
class Attempt:
    student: str
    model: str
    """SHA-256 of the file."""
    file_name: str
    passed_over: tuple[str, ...] = ()
    practice: str | None = None
    submitted: datetime | None = None
    late: bool = False
    receipt: str = ""
    set_aside: bool = False
    """Whether the instructor has said that another attempt counts instead."""
    result: Result | None = None
    """None until it has been graded."""
    graded_by: str = ""
    """A hash of the rubric, data and grader behind `result`."""
    alerts: tuple[str, ...] = ()
    number: int | None = None
    """In the order of import; given by the gradebook."""


@dataclass(frozen=True)
class Mark:
    """A score set by hand."""

    student: Student
    score: float
    reason: str
    model: str | None
    """The file that counted when it was set."""


@dataclass(frozen=True)
class Extension:
    student: Student
    due: datetime


@dataclass(frozen=True)
class Book:
    database: Database
    assignment: str

    def students(self) -> list[Student]:
        return self._all("students", Student)

    def save_student(self, student: Student) -> None:
        self._put("students", student.id, student)

    def roster(self) -> list[Student]:
        rows = self.database.run("SELECT students FROM rosters WHERE assignment=?", self.assignment)
        return from_json(list[Student], rows[0][0]) if rows else []

    def save_roster(self, roster: list[Student]) -> None:
        students = to_json(list[Student], roster)
        self.database.run("REPLACE INTO rosters VALUES (?, ?)", self.assignment, students)

    def notes(self) -> list[str]:
        """What the latest download held that could not be assigned."""
        rows = self.database.run("SELECT lines FROM notes WHERE assignment=?", self.assignment)
        return json.loads(rows[0][0]) if rows else []

    def save_notes(self, lines: list[str]) -> None:
        self.database.run("REPLACE INTO notes VALUES (?, ?)", self.assignment, json.dumps(lines))

    def attempts(self) -> dict[str, list[Attempt]]:
        """Each student's, in the order of import."""
        attempts: dict[str, list[Attempt]] = {}
        for number, details in self.database.run(
            "SELECT number, details FROM attempts WHERE assignment=? ORDER BY number",
            self.assignment,
        ):
            attempt = replace(from_json(Attempt, details), number=number)
            attempts.setdefault(attempt.student, []).append(attempt)
        return attempts

    def models_of(self, student: str) -> set[str]:
        query = "SELECT model FROM attempts WHERE assignment=? AND student=?"
        return {model for (model,) in self.database.run(query, self.assignment, student)}

    def save_attempt(self, attempt: Attempt) -> Attempt:
        [(number,)] = self.database.run(
            "REPLACE INTO attempts VALUES (?, ?, ?, ?, ?) RETURNING number",
            *(attempt.number, self.assignment, attempt.student, attempt.model),
            to_json(Attempt, attempt),
        )
        return replace(attempt, number=number)

    def marks(self) -> list[Mark]:
        return self._all("marks", Mark)

    def save_mark(self, mark: Mark) -> None:
        self._put("marks", mark.student.id, mark)

    def extensions(self) -> list[Extension]:
        return self._all("extensions", Extension)

    def save_extension(self, extension: Extension) -> None:
        self._put("extensions", extension.student.id, extension)

    def delete(self, table: Literal[_Table, "attempts"], student: str) -> None:
        self.database.run(
            f"DELETE FROM {table} WHERE assignment=? AND student=?", self.assignment, student
        )

    def _all(self, table: _Table, kind: type[T]) -> list[T]:
        rows = self.database.run(
            f"SELECT details FROM {table} WHERE assignment=? ORDER BY rowid", self.assignment
        )
        return [from_json(kind, details) for (details,) in rows]

    def _put(self, table: _Table, student: str, record: object) -> None:
        details = to_json(type(record), record)
        self.database.run(f"REPLACE INTO {table} VALUES (?,?,?)", self.assignment, student, details)


def assignments_in(database: Database) -> list[str]:
    query = "SELECT assignment FROM students UNION SELECT assignment FROM rosters"
    return [name for (name,) in database.run(query)]
