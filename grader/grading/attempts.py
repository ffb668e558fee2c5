"""Which attempts are new, which one counts, and how late it is."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from grader.gradebook import Attempt
from grader.people import Submission
from grader.spec.assignment import Deadline

UNREADABLE = "unreadable"
"""Stands in for the hash of a file that the grader could not read."""
_STRAYS = {"notebook", "script", "not-a-model", "no-file", "other-assignment"}


def attempt_for(submission: Submission, model: str, earlier: list[Attempt]) -> Attempt:
    """The earlier attempt that this is, or else a new one, with no number yet.

    The same file is a new attempt only if the LMS says that it was handed in anew.
    """
    when = submission.submitted
    if any(when == a.submitted and model != a.model for a in earlier) and (
        any(model == a.model for a in earlier)
    ):
        when = None  # An old download with a new worksheet: the time is another file's.
    for known in reversed(earlier):
        if (
            known.model == model
            and submission.practice in (None, known.practice)
            and (when is None or known.submitted in (None, when))
            and (not submission.receipt or known.receipt in ("", submission.receipt))
        ):
            if submission.student.lms:  # A later download may know the time, or of an extension.
                late = known.late and submission.late
                return replace(known, submitted=when or known.submitted, late=late)
            return known
    return Attempt(
        student=submission.student.id,
        model=model,
        file_name=submission.file_name,
        passed_over=submission.passed_over,
        practice=submission.practice,
        submitted=submission.submitted,
        late=submission.late,
        receipt=submission.receipt,
    )


def is_stray(attempt: Attempt) -> bool:
    """Whether it is no attempt at this assignment at all, and so as good as missing."""
    findings = attempt.result.findings if attempt.result else ()
    return attempt.model == UNREADABLE or any(finding.code in _STRAYS for finding in findings)


def counting(attempts: list[Attempt], deadline: Deadline | None) -> Attempt:
    """The last one imported, unless the LMS dates it before one that came earlier."""
    attempts = [a for a in attempts if not a.set_aside] or attempts
    attempts = [a for a in attempts if not is_stray(a)] or attempts
    counts, newest = attempts[0], datetime.min.replace(tzinfo=UTC)
    for attempt in attempts:
        if attempt.submitted is None:
            counts = attempt
        elif (moment := in_utc(attempt.submitted, deadline)) >= newest:
            counts, newest = attempt, moment
    return counts


def days_late(attempt: Attempt, deadline: Deadline, extension: datetime | None) -> int:
    """Started days since the grace period ended. The LMS's flag alone counts as one."""
    if attempt.submitted is None:
        return int(attempt.late and extension is None)
    due = max(in_utc(moment, deadline) for moment in (deadline.due, extension or deadline.due))
    due += timedelta(minutes=deadline.grace_minutes)
    return max(0, math.ceil((in_utc(attempt.submitted, deadline) - due) / timedelta(days=1)))


def in_utc(moment: datetime, deadline: Deadline | None) -> datetime:
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=deadline.time_zone if deadline else UTC)
    return moment.astimezone(UTC)
