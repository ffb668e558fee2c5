"""What one student handed in for one assignment, as named parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from grader.base.errors import Refusal
from grader.base.model import ModelFile
from grader.roster.student import Student
from grader.spec.assignment import DOCUMENTS


@dataclass(frozen=True)
class Part:
    """One piece of a submission, under the student's own name for it."""

    name: str
    file: ModelFile | None = None
    text: str | None = None
    refusal: Refusal | None = None
    """Why a document could not be had. `file` is then only good for telling attempts apart."""


@dataclass(frozen=True)
class Submission:
    """One kind of work. A student who hands in a model and a notebook makes two of these."""

    student: Student
    parts: Mapping[str, Part] = field(default_factory=dict, hash=False)
    """What was handed in, by role: a `model` with any `predictions`, or else a document."""
    assignment: str | None = None
    """The assignment id that the file's name gives."""
    passed_over: tuple[str, ...] = ()
    """The other models that the student handed in."""
    submitted: datetime | None = None
    """By the LMS's clock; naive where it names no zone."""
    late: bool = False
    """The LMS's own flag."""
    receipt: str = ""
    """The LMS's number for this upload, where it gives one in place of a time."""
    refusal: Refusal | None = None
    """Why it could not be unpacked. `file` is then only good for telling attempts apart."""
    team: str = ""
    """The same for all students who handed in this one piece of work together."""
    alternatives: tuple["Submission", ...] = ()
    """The student's other models, where nothing but a guess could choose among them."""
    unread_time: str = ""
    """The time as the LMS wrote it, where it could not be read."""
    modified: float = 0
    """The main file's own time, as in `Entry`. It may raise a question, but settles nothing."""

    @property
    def part(self) -> str:
        return next((role for role in DOCUMENTS if role in self.parts), "model")

    @property
    def file(self) -> ModelFile | None:
        """The main file, or None where nothing was handed in."""
        return self.parts[self.part].file if self.part in self.parts else None

    @property
    def file_name(self) -> str:
        """The main file's name, as the student would recognise it."""
        return self.parts[self.part].name if self.part in self.parts else ""


class _HasText(Protocol):
    @property
    def text(self) -> str | None: ...


def texts_of(parts: Mapping[str, _HasText]) -> dict[str, str]:
    """Pick out the parts of a submission or an attempt that are text, by name."""
    return {name: part.text for name, part in parts.items() if part.text is not None}
