"""Marks that people gave, the rubrics that they used, and the history of both."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from grader.gradebook.database import Database, from_json, to_json
from grader.roster.student import Student
from grader.spec.checks import Item, ManualCheck


def _now() -> datetime:
    return datetime.now().astimezone()


@dataclass(frozen=True)
class Mark:
    """With neither points nor lines, it records that a mark was taken back."""

    student: Student
    item: str
    work: str
    """The stamp of the work that was marked. Empty where nothing was handed in for it."""
    points: float | None = None
    """Points that were typed. They stand in place of what `lines` add up to."""
    lines: tuple[str, ...] = ()
    """The keys of the rubric's lines that apply."""
    deducted: bool = False
    """Whether the lines are taken off full marks, and not added to 0."""
    comment: str = ""
    marker: str = ""
    when: datetime = field(default_factory=_now)
    revision: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def key(self) -> str:
        return mark_key(self.item, self.work, self.student.id)

    @property
    def is_given(self) -> bool:
        return self.points is not None or bool(self.lines)


def mark_key(item: str, work: str, student: str) -> str:
    return f"{item}:{work}:{student}"


@dataclass(frozen=True)
class RubricLine:
    key: str
    text: str
    points: float


@dataclass(frozen=True)
class RubricEdit:
    """A line that a marker added, changed or removed."""

    item: str
    line: RubricLine
    removed: bool = False
    in_spec: float | None = None
    """The points that the spec gave this line then. Changing them there overrules this edit."""
    marker: str = ""
    when: datetime = field(default_factory=_now)


class Rubric:
    """An item's lines: those of the spec, with the markers' edits."""

    def __init__(self, check: Item, edits: Iterable[RubricEdit]) -> None:
        self._most = check.points
        entries = check.rubric if isinstance(check, ManualCheck) else ()
        # The spec's lines are known by their text, so that reordering them changes no mark.
        self.in_spec = {entry.text: entry.points for entry in entries}
        self.lines = {text: RubricLine(text, text, points) for text, points in self.in_spec.items()}
        self._removed = set()
        for edit in sorted(edits, key=lambda edit: edit.line.key):
            key = edit.line.key
            if edit.item != check.item or self.in_spec.get(key, edit.in_spec) != edit.in_spec:
                continue
            self.lines[key] = edit.line
            if edit.removed:
                self._removed.add(self.lines.pop(key).key)

    @property
    def deducts(self) -> bool:
        """Whether its lines come off full marks, because none of them adds points."""
        values = [line.points for line in self.lines.values()]
        return bool(values) and min(values) < 0 and max(values) <= 0

    def points(self, mark: Mark | None) -> float | None:
        """None if there is no mark, or if it has to be given again as the rubric has changed."""
        if mark is None:
            return None
        if mark.points is not None:
            return mark.points if mark.points <= self._most else None
        keys = [key for key in mark.lines if key not in self._removed]
        if not keys or any(key not in self.lines for key in keys):
            return None
        total = self._most * mark.deducted + sum(self.lines[key].points for key in keys)
        return round(min(max(total, 0), self._most), 2)


@dataclass(frozen=True)
class Unpublished:
    """The changes that the reports do not show yet."""

    students: frozenset[str]
    """The empty id stands for everyone, after an edit of a rubric."""
    last: int


@dataclass(frozen=True)
class MarkHistory:
    """Every change to one assignment's marks and rubrics. Only removing a student erases any."""

    database: Database
    assignment: str

    def add(self, change: Mark | RubricEdit) -> None:
        if isinstance(change, Mark):
            student, details = change.student.id, to_json(Mark, change)
        else:
            student, details = "", to_json(RubricEdit, change)
        statement = "INSERT INTO mark_history (assignment, student, item, details) VALUES (?,?,?,?)"
        self.database.run(statement, self.assignment, student, change.item, details)

    def of(self, item: str, student: str) -> list[Mark]:
        """The oldest first."""
        query = "SELECT details FROM mark_history WHERE assignment=? AND student=? AND item=?"
        rows = self.database.run(f"{query} ORDER BY number", self.assignment, student, item)
        return [from_json(Mark, details) for (details,) in rows]

    def add_undone(self, before: Mapping[str, Mark], after: Mapping[str, Mark]) -> None:
        for key, mark in before.items():
            if (now := after.get(key)) != mark:
                now = now or Mark(mark.student, mark.item, mark.work)
                self.add(replace(now, marker=f"{now.marker} (undo)".strip(), when=_now()))

    def erase(self, students: Iterable[str]) -> None:
        for student in students:
            statement = "DELETE FROM mark_history WHERE assignment=? AND student=?"
            self.database.run(statement, self.assignment, student)

    def last(self) -> int:
        query = "SELECT coalesce(max(number), 0) FROM mark_history WHERE assignment=?"
        return int(self.database.run(query, self.assignment)[0][0])

    def unpublished(self) -> Unpublished:
        query = "SELECT number, student FROM mark_history WHERE assignment=? AND NOT published"
        rows = dict(self.database.run(query, self.assignment))
        return Unpublished(frozenset(rows.values()), max(rows, default=0))

    def set_published(self, changes: Unpublished) -> None:
        if changes.last:
            statement = "UPDATE mark_history SET published=1 WHERE assignment=? AND NOT published"
            self.database.run(f"{statement} AND number<=?", self.assignment, changes.last)
