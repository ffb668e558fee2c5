"""Students, what they hand in, and where they stand."""

from dataclasses import dataclass
from datetime import datetime

from grader.errors import Refusal
from grader.model import ModelFile
from grader.result import Result


@dataclass(frozen=True)
class Student:
    id: str
    """Unique in the class, and the same in every download of one assignment. It comes from the
    submission's own name, so a roster never changes it."""
    name: str = ""
    lms: str = ""
    """The system that `lms_id` belongs to, such as `moodle`."""
    lms_id: str = ""
    username: str = ""
    email: str = ""
    number: str = ""
    """The institution's student number."""
    group: str = ""
    """The team that hands in together, where a roster names one."""


@dataclass(frozen=True)
class Submission:
    student: Student
    file: ModelFile | None
    """None where nothing was handed in."""
    file_name: str = ""
    """As the student would recognise it."""
    assignment: str | None = None
    """The assignment id that the file's name gives."""
    passed_over: tuple[str, ...] = ()
    """Other candidates that the student handed in."""
    practice: str | None = None
    """The text of `predictions.txt`."""
    submitted: datetime | None = None
    """By the LMS's clock; naive where it names no zone."""
    late: bool = False
    """The LMS's own flag."""
    receipt: str = ""
    """The LMS's number for this upload, where it gives one in place of a time."""
    refusal: Refusal | None = None
    """Why it could not be unpacked. `file` is then only good for telling attempts apart."""


@dataclass(frozen=True)
class Override:
    score: float
    reason: str
    outdated: bool
    """Whether a newer file arrived after the mark was set."""


@dataclass(frozen=True)
class Standing:
    """One line of the class list: the attempt that counts, and the mark that comes of it."""

    student: Student
    result: Result
    score: float | None
    """After any late penalty or override. None is a blank, never a zero."""
    file_name: str = ""
    passed_over: tuple[str, ...] = ()
    submitted: datetime | None = None
    days_late: int = 0
    penalty: float = 0
    """Points taken off for lateness."""
    override: Override | None = None
    attempts: int = 0
    alerts: tuple[str, ...] = ()
    """For the instructor only."""
