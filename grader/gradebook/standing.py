"""Where a student stands. This is worked out from the records each time, and never stored."""

from dataclasses import dataclass
from datetime import datetime

from grader.roster.student import Student
from grader.scoring.result import Result


@dataclass(frozen=True)
class Override:
    score: float
    reason: str
    outdated: bool
    """Whether a newer file arrived after the mark was set."""


@dataclass(frozen=True)
class EarlierAttempt:
    """An attempt that does not count."""

    file_name: str
    submitted: datetime | None
    score: float | None
    """What its model earns, after any late penalty. None for a document."""
    max_score: float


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
    team: Student | None = None
    """The team whose work this is, as the download names it."""
    earlier: tuple[EarlierAttempt, ...] = ()
    extension: datetime | None = None
    """In UTC, and only for a student who has handed in no model."""
