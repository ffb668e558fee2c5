"""Telling whom a name, a roster row or an older record stands for."""

from unicodedata import normalize

from grader.errors import UsageError
from grader.people import Student
from grader.spec.base import did_you_mean

_KEYS = ("email", "number", "username", "lms_id", "name")
"""From the surest to the least sure."""


def matching(students: list[Student], text: str) -> list[Student]:
    """By id, or else by name, email, user name or number, in any letter case."""
    exact = [student for student in students if student.id == text]
    return exact or [s for s in students if _plain(text) in map(_plain, _names(s))]


def find(students: list[Student], text: str) -> Student:
    found = matching(students, text)
    if len(found) > 1:
        ids = ", ".join(f"`{student.id}`" for student in found)
        raise UsageError(f"`{text}` could be any of {ids}. Give the id.")
    if not found:
        names = [name for student in students for name in _names(student)]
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


def same_person(a: Student, b: Student) -> bool:
    """By the surest detail that both have."""
    for key in _KEYS:
        if getattr(a, key) and getattr(b, key):
            return _plain(getattr(a, key)) == _plain(getattr(b, key))
    return False


def merged(earlier: list[Student], roster: list[Student]) -> list[Student]:
    """`roster`, and those of an earlier one who are not on it, such as another section."""
    known_as: dict[str, list[Student]] = {}
    for row in roster:
        for name in _names(row):
            known_as.setdefault(_plain(name), []).append(row)

    def superseded(old: Student) -> bool:
        rows = (row for name in _names(old) for row in known_as.get(_plain(name), ()))
        return any(row.id == old.id or same_person(row, old) for row in rows)

    return [*roster, *(old for old in earlier if not superseded(old))]


def _names(student: Student) -> list[str]:
    return [student.id, *filter(None, (getattr(student, key) for key in _KEYS))]


def _plain(text: str) -> str:
    return normalize("NFC", text).strip().casefold()
