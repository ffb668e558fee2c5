"""Which attempts are new, which one counts, and how late it is."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from grader.gradebook import Attempt
from grader.people import Submission
from grader.spec.assignment import Deadline


def attempt_for(submission: Submission, model: str, earlier: list[Attempt]) -> Attempt:
    """The earlier attempt that this is, or else a new one, with no number yet.

    The same file is a new attempt only if the LMS says that it was handed in at another time.
    """
    for known in reversed(earlier):
        same_time = None in (known.submitted, submission.submitted) or (
            known.submitted == submission.submitted
        )
        if known.model == model and submission.practice in (None, known.practice) and same_time:
            if submission.student.lms:  # A later download may know the time, or of an extension.
                submitted = submission.submitted or known.submitted
                return replace(known, submitted=submitted, late=known.late and submission.late)
            return known
    return Attempt(
        student=submission.student.id,
        model=model,
        file_name=submission.file_name,
        passed_over=submission.passed_over,
        practice=submission.practice,
        submitted=submission.submitted,
        late=submission.late,
    )


def counting(attempts: list[Attempt], deadline: Deadline | None) -> Attempt:
    """The last one imported, unless the LMS dates it before one that came earlier."""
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
    due = in_utc(extension or deadline.due, deadline) + timedelta(minutes=deadline.grace_minutes)
    return max(0, math.ceil((in_utc(attempt.submitted, deadline) - due) / timedelta(days=1)))


def in_utc(moment: datetime, deadline: Deadline | None) -> datetime:
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=deadline.time_zone if deadline else UTC)
    return moment.astimezone(UTC)
