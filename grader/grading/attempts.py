"""Which of a student's attempts counts, how late it is, and when only the instructor can tell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from grader.gradebook import Attempt, Grade
from grader.grading.grade import digest
from grader.roster.questions import Choice, Question
from grader.spec.assignment import Assignment, Deadline

UNREADABLE = "unreadable"
"""Stands in for the hash of a file that the grader could not read."""
_NO_MODEL_FOR_THIS = {"notebook", "script", "not-a-model", "no-file", "other-assignment"}
_WRONG_SHAPES = {"input-shape", "output-shape"}
_MOST_DAYS_OFFERED = 30
_DOUBTS = {
    "assignment": "Nothing says that {file} is for this assignment.",
    "assignments": "{file} could as well be for another assignment.",
    "draft": "The LMS does not show {file} as submitted: it may be a draft.",
    "older": "By its own date, {file} is older than a file that was checked before it.",
    "order": "Nothing says that {file} is newer than the file that was checked before it.",
}
_LATE_FLAGS = Question(
    "late-flags",
    "The LMS marks some work as late, but does not say how late. How many days does it count as?",
    (),
    (Choice("one-day", "One day each"), Choice("each", "Ask me for each student")),
)


@dataclass(frozen=True)
class Verdict:
    attempt: Attempt | None
    """None where nothing counts."""
    question: Question | None = None
    """While there is one, the student has no mark."""
    contenders: tuple[Attempt, ...] = ()
    """The attempts that count, or could."""


@dataclass(frozen=True)
class History:
    """One student's attempts at one assignment, in the order of import."""

    student: str
    attempts: list[Attempt]
    grades: Mapping[int, Grade]
    assignment: Assignment
    extension: datetime | None
    answers: Mapping[str, str]

    def verdict(self) -> Verdict:
        """Try every reading of the evidence, and ask only if they give different marks."""
        eligible = self.eligible()
        sure = [a for a in eligible if not self._is_in_doubt(a, eligible)]
        readings = [sure, *([*sure, a] for a in eligible if a not in sure)]
        found = {a and a.number: a for attempts in readings for a in self._winners(attempts)}
        winners = sorted(found.values(), key=lambda a: a.number if a else math.inf)
        contenders = tuple(filter(None, winners))
        # An attempt that the grader has yet to finish with leaves the mark blank anyway.
        unfinished = [a for a in contenders if not self._is_graded(a)]
        chosen = next(iter(unfinished or contenders[::-1]), None)
        if not unfinished and len(set(map(self._outcome, winners))) > 1:
            question = self._which_attempt(winners)
            by_value = dict(zip((c.value for c in question.choices), winners, strict=True))
            if (answer := self.answers.get(question.key)) not in by_value:
                return Verdict(chosen, question, contenders)
            chosen = by_value[answer]
        return Verdict(chosen, self._how_late(chosen), (chosen,)) if chosen else Verdict(None)

    def eligible(self) -> list[Attempt]:
        attempts = [a for a in self.attempts if not a.set_aside] or self.attempts
        return [a for a in attempts if not self.is_stray(a)] or attempts

    def is_stray(self, attempt: Attempt) -> bool:
        """Whether it holds no model for this assignment, and so cannot replace one."""
        return attempt.file_hash == UNREADABLE or bool(self._codes(attempt) & _NO_MODEL_FOR_THIS)

    def score(self, attempt: Attempt | None) -> float | None:
        """After the late penalty. No attempt earns 0."""
        if attempt is None:
            return 0.0
        earned = self._earned(attempt)
        return None if earned is None else round(earned - self.penalty(attempt), 2)

    def penalty(self, attempt: Attempt, days: int | None = None) -> float:
        return round((self._earned(attempt) or 0) * self.late_share(attempt, days), 2)

    def late_share(self, attempt: Attempt, days: int | None = None) -> float:
        if not (deadline := self.assignment.deadline):
            return 0.0
        days = self.days_late(attempt) if days is None else days
        return min(days * deadline.penalty_per_day, deadline.max_penalty)

    def days_late(self, attempt: Attempt) -> int:
        """Handing the same work in again does not make it late."""
        if not (deadline := self.assignment.deadline):
            return 0
        days = []
        for same in self.attempts:
            is_same = same.contents == attempt.contents and same.doubt != "draft"
            if same is attempt or (is_same and self._code(same) in (None, self._code(attempt))):
                answer = self.answers.get(self._days_key(same)) if same.unknown_time else None
                days.append(int(answer) if answer else days_late(same, deadline, self.extension))
        return min(days)

    def _outcome(self, attempt: Attempt | None) -> object:
        """Equal for two attempts between which it is not worth asking."""
        return self.score(attempt)

    def _earns(self, points: float | None) -> str:
        return "needs your review" if points is None else f"earns {points:g}"

    def _earned(self, attempt: Attempt) -> float | None:
        grade = self.grades.get(attempt.number)
        return grade.result.score if grade else None

    def _code(self, attempt: Attempt) -> str | None:
        """The hash of the student's own code, where the model ran any."""
        grade = self.grades.get(attempt.number)
        return grade.result.hashes.get("code") if grade and grade.result.checks else None

    def _codes(self, attempt: Attempt) -> set[str]:
        grade = self.grades.get(attempt.number)
        return {finding.code for finding in grade.result.findings} if grade else set()

    def _is_graded(self, attempt: Attempt) -> bool:
        grade = self.grades.get(attempt.number)
        return grade is not None and grade.result.status != "error"

    def _is_in_doubt(self, attempt: Attempt, eligible: list[Attempt]) -> bool:
        if not attempt.doubt:
            return False
        earlier = [a for a in eligible if a.batch < attempt.batch]
        if attempt.doubt in ("assignment", "older"):  # It may give a first mark, not replace one.
            return bool(earlier)
        if attempt.doubt == "order":  # The order of import is trusted unless it costs points.
            score = self.score(attempt) or 0
            return any((self.score(a) or 0) > score for a in self._latest(earlier))
        return True

    def _winners(self, attempts: list[Attempt]) -> list[Attempt | None]:
        """The attempt that counts among these, or several if their order is unknown."""
        if len(attempts) < 2:
            return [*attempts] or [None]

        def worth(attempt: Attempt) -> float:
            score = self.score(attempt)  # A blank may yet turn out to be full marks.
            return self.assignment.max_score - 1e-6 if score is None else score

        if self.assignment.attempts == "best":
            return [max(reversed(attempts), key=worth)]
        on_time = self._latest([a for a in attempts if not self.days_late(a)])
        winners: list[Attempt | None] = []
        for latest in self._latest(attempts):
            if on_time and self.days_late(latest):
                winners += [max(latest, earlier, key=worth) for earlier in on_time]
            else:
                winners.append(latest)
        return winners

    def _latest(self, attempts: list[Attempt]) -> list[Attempt]:
        """By the LMS's times or numbers, and else by the order of the checks. Ties all stay."""
        attempts = [a for a in attempts if not any(self._order(a, b) == -1 for b in attempts)]
        last_batch = max((a.batch for a in attempts), default=0)
        newest = [a for a in attempts if a.batch == last_batch]
        tied = [a for a in attempts if a in newest or any(self._order(a, b) == 0 for b in newest)]
        # An old download checked with a new worksheet gives an old file another file's time.
        tied = [a for a in tied if not self._was_handed_in_before(a)] or tied
        # Of two models that were handed in together, one with other shapes is for something else.
        return [a for a in tied if not self._codes(a) & _WRONG_SHAPES] or tied

    def _was_handed_in_before(self, attempt: Attempt) -> bool:
        same = (a for a in self.attempts if a.contents == attempt.contents)
        return any(self._order(a, attempt) == -1 for a in same)

    def _order(self, a: Attempt, b: Attempt) -> int | None:
        """-1 if the LMS puts `a` before `b`, 1 if after, 0 if together, and else None."""
        order = None
        if a.submitted and b.submitted:
            first, second = (
                in_utc(t, self.assignment.deadline) for t in (a.submitted, b.submitted)
            )
            order = (first > second) - (first < second)
        if not order and a.receipt.isdecimal() and b.receipt.isdecimal():
            order = (int(a.receipt) > int(b.receipt)) - (int(a.receipt) < int(b.receipt))
        return order

    def _which_attempt(self, winners: list[Attempt | None]) -> Question:
        attempts = list(filter(None, winners))
        names = [a.file_name for a in attempts]
        choices = []
        for position, attempt in enumerate(attempts, 1):
            when = f", handed in {attempt.submitted:%Y-%m-%d %H:%M}" if attempt.submitted else ""
            earns = self._earns(self.score(attempt))
            label = f"{attempt.file_name} (SHA-256 {attempt.file_hash[:8]}{when}), which {earns}"
            unique = len(set(names)) == len(names)
            choices.append(Choice(attempt.file_name if unique else str(position), label))
        if None in winners:
            choices.append(Choice("none", "Nothing counts, which earns 0"))
        reasons = [_DOUBTS[a.doubt].format(file=a.file_name) for a in attempts if a.doubt]
        why = " ".join(reasons) or "The download does not say which one is meant, or is the newer."
        key = "file-" + digest(self.student, [a.number for a in attempts])[:8]
        text = f"Which file of {self.student} counts? {why}"
        return Question(key, text, (self.student,), tuple(choices))

    def _how_late(self, attempt: Attempt) -> Question | None:
        """None if the answer is known, or would not change the mark."""
        key = self._days_key(attempt) if attempt.unknown_time else None
        if key is None or key in self.answers:
            return None
        fewest = self.days_late(attempt)
        if attempt.late and not fewest:  # An extension covers it, or it was first in on time.
            return None
        if attempt.submitted:  # Then it is an extension that could not be read.
            if not fewest:
                return None
            fewest = 0
        choices, earned = [], self._earned(attempt) or 0
        for days in range(fewest, _MOST_DAYS_OFFERED + 1):
            penalty = self.penalty(attempt, days)
            last = penalty == self.penalty(attempt, _MOST_DAYS_OFFERED)
            label = f"Days late: {days}{' or more' * last}, which {self._earns(earned - penalty)}"
            choices.append(Choice(str(days), label))
            if last:
                break
        if len(choices) == 1:
            return None
        if attempt.late and self.answers.get(_LATE_FLAGS.key) != "each":
            return None if _LATE_FLAGS.key in self.answers else _LATE_FLAGS
        text = f"How many days late is {attempt.file_name} of {self.student}? "
        return Question(key, text + attempt.unknown_time, (self.student,), tuple(choices))

    def _days_key(self, attempt: Attempt) -> str:
        return "days-" + digest(self.student, attempt.contents)[:8]


class DocumentHistory(History):
    """One student's notebooks, PDFs or scripts. What a person marks has no score to compare yet."""

    def is_stray(self, attempt: Attempt) -> bool:
        grade = self.grades.get(attempt.number)
        unusable = grade is not None and grade.result.status == "invalid"
        return unusable or bool(self._codes(attempt) & {"blank-notebook", "other-notebook"})

    def _outcome(self, attempt: Attempt | None) -> object:
        if attempt is None:
            return 0.0, ()
        waits = super()._earned(attempt) is None
        return attempt.contents if waits else self.score(attempt), self._to_mark(attempt)

    def _earns(self, points: float | None) -> str:
        by_hand = points is not None and any(map(self._to_mark, self.attempts))
        return f"earns up to {points:g}" if by_hand else super()._earns(points)

    def _earned(self, attempt: Attempt) -> float | None:
        """The most that it can earn."""
        if not self._is_graded(attempt):
            return None
        names, items = dict(self._to_mark(attempt)), self.grades[attempt.number].result.checks
        tested = sum(item.max_points if item.pending else item.points for item in items)
        return tested + sum(check.points for check in self.assignment.items if check.item in names)

    def _winners(self, attempts: list[Attempt]) -> list[Attempt | None]:
        if any(map(self._to_mark, attempts)):  # Nobody is asked to mark every attempt.
            return [*self._latest(attempts)]
        return super()._winners(attempts)

    def _to_mark(self, attempt: Attempt) -> tuple[tuple[str, str], ...]:
        grade = self.grades.get(attempt.number)
        return tuple((item, w.stamp) for item, w in grade.work.items() if w) if grade else ()


def days_late(attempt: Attempt, deadline: Deadline, extension: datetime | None) -> int:
    """Started days on the course's calendar since the grace period ended.

    A day ends at the same time on the clock, even if the clocks changed. Without a time, the LMS's
    flag means at least one day.
    """
    if attempt.submitted is None:
        return int(attempt.late and extension is None)
    due = max(in_utc(moment, deadline) for moment in (deadline.due, extension or deadline.due))
    due += timedelta(minutes=deadline.grace_minutes)
    submitted = in_utc(attempt.submitted, deadline)
    if submitted <= due:
        return 0
    # Python subtracts two times of one zone by their clocks.
    overdue = submitted.astimezone(deadline.time_zone) - due.astimezone(deadline.time_zone)
    return max(1, math.ceil(overdue / timedelta(days=1)))


def in_utc(moment: datetime, deadline: Deadline | None) -> datetime:
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=deadline.time_zone if deadline else UTC)
    return moment.astimezone(UTC)
