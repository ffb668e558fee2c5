"""From the gradebook's records to where each student stands, and what is still to be asked."""

import gc
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from grader.base.i18n import Message
from grader.gradebook import FORMAT_1_ROSTER, Attempt, Book, Extension, Grade, StoredOverride
from grader.gradebook.marks import Rubric, mark_key
from grader.gradebook.standing import EarlierAttempt, Override, Standing
from grader.grading.attempts import DocumentHistory, History, Verdict, in_utc
from grader.grading.grade import not_graded, not_handed_in
from grader.grading.items import StudentItems
from grader.roster import Directory, Enrolment, enrol, words
from grader.roster.questions import Question
from grader.roster.student import Student
from grader.scoring.items import combined
from grader.scoring.result import Finding, Result
from grader.spec import Assignment
from grader.spec.checks import ManualCheck

Record = TypeVar("Record", StoredOverride, Extension)
Parts = dict[str, tuple[History, Verdict]]


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """A large class is half a million objects, which Python would search for cycles many times."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class People:
    """Who is in one assignment's class: those who handed something in, and the roster's rest."""

    def __init__(self, book: Book) -> None:
        self.attempts = book.attempts_by_student()
        self.answers = {key: answer.value for key, answer in book.answers.all().items()}
        self.waiting = list(book.waiting.all().values())
        uploaders = book.students.all()
        enrolment = Enrolment({}, [], [])
        if roster := book.roster.get():
            without_work = uploaders.keys() - self.attempts.keys()
            enrolment = enrol(uploaders.values(), roster, self.answers, without_work)
        self.problems = enrolment.problems
        settled = {row.id: row for row in book.roster.get(FORMAT_1_ROSTER) or []}
        self.questions = [question for w in self.waiting for question in w.questions]
        self.questions += [_keeping_zeros(settled, question) for question in enrolment.questions]

        everyone = uploaders | enrolment.known
        self.teams = {team: everyone.pop(team) for team in enrolment.members}
        self.team_of = {m.id: team for team, members in enrolment.members.items() for m in members}
        self._members: dict[str, list[str]] = {}
        for member, team in self.team_of.items():
            self._members.setdefault(team, []).append(member)
        members = (member for team in enrolment.members.values() for member in team)
        everyone |= {student.id: student for student in (*members, *enrolment.absent)}
        self.held = {student for question in self.questions for student in question.students}
        if any(download.files for download in self.waiting):  # They could be anyone's.
            self.held |= {student.id for student in enrolment.absent}
        everyone |= {key: Student(key) for key in self.held - everyone.keys() - self.teams.keys()}
        self.students = {
            key: everyone[key] for key in sorted(everyone, key=lambda key: (key.casefold(), key))
        }
        self.directory = Directory([*self.students.values(), *self.teams.values()])

    def all_attempts(self) -> list[Attempt]:
        return [attempt for theirs in self.attempts.values() for attempt in theirs]

    def uploader(self, student: str) -> str:
        """The id under which this student's work was handed in."""
        return self.team_of.get(student, student)

    def owner(self, recorded: Student) -> str | None:
        """A record made for someone on the roster follows them to the id that their file gives."""
        found = self.directory.find(recorded)
        return found[0].id if len(found) == 1 else None

    def sharing(self, key: str) -> list[str]:
        """The members of this team, or else this one student."""
        return self._members.get(key) or [key]


class ClassList:
    """One assignment's class, as the gradebook had it when this was made.

    Its results are outlines, which are enough for everything but a student's own report.
    """

    @no_garbage_collection()
    def __init__(
        self, book: Book, assignment: Assignment, grades: dict[int, Grade] | None = None
    ) -> None:
        self.book, self.assignment = book, assignment
        self._roles = ("model", *assignment.documents)
        with book.database.transaction(write=False):
            self.grades = book.grade_outlines() if grades is None else grades
            self.people = People(book)
            self.read_decisions()

    def read_decisions(self) -> None:
        """Take in the overrides, extensions and marks as they are now."""
        self.version = self.book.version()
        self.problems = list(self.people.problems)
        self.overrides = dict(self._owned(self.book.overrides.all().values(), "mark"))
        self._dues: dict[str, list[datetime]] = {}
        for table in (self.book.extensions, self.book.lms_extensions):
            for key, extension in self._owned(table.all().values(), "extension"):
                self._dues.setdefault(key, []).append(extension.due)
        self._decided: dict[str, Parts] = {}
        self.unpublished = self.book.mark_history.unpublished()  # No later than the marks.
        self.asked = self.book.questions.get() or []
        edits = self.book.rubrics.all().values()
        self.rubrics = {check.item: Rubric(check, edits) for check in self.assignment.items}
        self.marks = self.book.marks.all()
        people = self.people
        self._marked = set()
        for mark in list(self.marks.values()):
            owner: str | None = mark.student.id
            if owner not in people.students and owner not in people.teams:
                owner = people.owner(mark.student)
            if owner:
                self.marks.setdefault(mark_key(mark.item, mark.work, owner), mark)
                if mark.is_given:
                    self._marked.add(owner)

    def add_grade(self, attempt: Attempt, grade: Grade) -> None:
        self.grades[attempt.number] = grade
        self._decided.clear()

    @no_garbage_collection()
    def standings(self) -> list[Standing]:
        return [self.standing(key) for key in self.people.students]

    def with_page_details(self) -> Callable[[Standing], Standing]:
        """Return a function that completes a standing. It outlasts the open gradebook."""
        details = self.book.page_details()

        def in_full(standing: Standing) -> Standing:
            attempt, summary = self.decide(standing.student.id)[1].attempt, standing.result.summary
            if attempt and summary and not summary.layers:
                return replace(standing, result=details(attempt.number).put_in(standing.result))
            return standing

        return in_full

    def standing(self, key: str) -> Standing:
        earned = self.earned(key)
        stored = self.override_of(key)
        if stored is None or (stored.added and earned.score is None):
            return earned
        most, alerts = self.assignment.max_score, earned.alerts
        score, penalty = stored.score, 0.0
        if stored.added:
            score = round(min(max((earned.score or 0) + stored.score, 0), most), 2)
            penalty = earned.penalty
        elif score > most:
            alerts += (f"The mark set by hand is above the present maximum of {most:g}.",)
        contenders = (a for _, verdict in self.parts(key).values() for a in verdict.contenders)
        outdated = any(attempt.file_hash not in stored.known_files for attempt in contenders)
        override = Override(score, stored.reason, outdated)
        return replace(earned, score=score, override=override, penalty=penalty, alerts=alerts)

    def override_of(self, key: str) -> StoredOverride | None:
        return self.overrides.get(key) or self.overrides.get(self.people.uploader(key))

    def earned(self, key: str) -> Standing:
        """Where the student stands without any override."""
        parts = self.parts(key)
        history, verdict = parts["model"]
        student, team = self.people.students[key], self.people.teams.get(history.student)
        count = max(len(history.attempts) for history, _ in parts.values())
        if self.is_held(key):
            return Standing(student, _held(self.assignment), None, attempts=count, team=team)
        due = history.extension and in_utc(history.extension, self.assignment.deadline)
        standing = Standing(student, not_handed_in(self.assignment), 0.0, team=team, extension=due)
        if attempt := verdict.attempt:
            grade = self.grades.get(attempt.number) or Grade(
                replace(not_graded(self.assignment), hashes={"model": attempt.file_hash})
            )
            standing = Standing(
                student=student,
                result=grade.result,
                score=history.score(attempt),
                file_name=attempt.file_name,
                passed_over=attempt.passed_over,
                submitted=attempt.submitted,
                days_late=history.days_late(attempt),
                penalty=history.penalty(attempt),
                attempts=count,
                alerts=(*grade.alerts, *_remarks(history, attempt)),
                team=team,
                earlier=tuple(self._earlier(parts)) if count > 1 else (),
            )
        if self.is_absent(key):
            return standing if self.assignment.has_model else _nothing_handed_in(standing)
        return self._with_items(standing, count) if self.assignment.items else standing

    def is_held(self, key: str) -> bool:
        asked = any(verdict.question for _, verdict in self.parts(key).values())
        return asked or not self.people.held.isdisjoint((key, self.people.uploader(key)))

    def is_absent(self, key: str) -> bool:
        """Whether the student has handed nothing in, and has nothing else to be marked on."""
        if any(verdict.attempt for _, verdict in self.parts(key).values()):
            return False
        if not self._marked.isdisjoint((key, self.people.uploader(key))):
            return False
        # In a class where nobody hands anything in, an item that names no work is like an oral.
        orals = ("none",) if self.people.attempts or self.assignment.has_model else ("none", None)
        return not any(
            isinstance(check, ManualCheck) and check.work in orals and check.item not in self.asked
            for check in self.assignment.items
        )

    def items(self, key: str) -> StudentItems:
        student = self.people.students[key]
        uploader = self.people.teams.get(self.people.uploader(key), student)
        return StudentItems(
            student, uploader, self.parts(key), self.asked, self.marks, self.rubrics
        )

    def _with_items(self, model: Standing, count: int) -> Standing:
        """Add the exercises and manual items to what the model earns."""
        key, assignment = model.student.id, self.assignment
        parts, theirs = self.parts(key), self.items(key)
        results = {check.item: theirs.result(check) for check in assignment.items}
        penalty = sum(penalty for _, penalty in results.values())
        standing, findings, hashes = model, list[Finding](), dict[str, str]()
        for role in assignment.documents:
            history, verdict = parts[role]
            if not (attempt := verdict.attempt):
                continue
            grade = self.grades.get(attempt.number) or Grade(not_graded(assignment))
            findings += grade.result.findings
            hashes |= grade.result.hashes
            days = history.days_late(attempt) if penalty or len(history.attempts) == 1 else 0
            standing = replace(
                standing,
                file_name=standing.file_name or attempt.file_name,
                submitted=standing.submitted or attempt.submitted,
                days_late=max(standing.days_late, days),
                alerts=(*standing.alerts, *grade.alerts, *_unusable(history, attempt)),
            )
        items = {name: item for name, (item, _) in results.items()}
        result = combined(
            assignment, model.result if assignment.has_model else None, items, findings
        )
        penalty = round(model.penalty + penalty, 2)
        return replace(
            standing,
            result=replace(result, hashes=hashes | result.hashes),
            score=None if result.score is None else round(result.score - penalty, 2),
            penalty=penalty,
            attempts=count,
            earlier=tuple(self._earlier(parts)) if count > 1 else (),
        )

    def _earlier(self, parts: Parts) -> Iterator[EarlierAttempt]:
        most = round(sum(check.points for check in self.assignment.model_checks), 2)
        for role, (history, verdict) in parts.items():
            for attempt in history.attempts:
                if attempt is not verdict.attempt:
                    score = history.score(attempt) if role == "model" else None
                    yield EarlierAttempt(attempt.file_name, attempt.submitted, score, most)

    def decide(self, key: str) -> tuple[History, Verdict]:
        """Which of the student's models counts."""
        return self.parts(key)["model"]

    def parts(self, key: str) -> Parts:
        """The same for each kind of work. A notebook that comes alone leaves the model as it is."""
        if key not in self._decided:
            uploader, deadline = self.people.uploader(key), self.assignment.deadline
            dues = [due for owner in {key, uploader} for due in self._dues.get(owner, ())]
            extension = max(dues, key=lambda due: in_utc(due, deadline), default=None)
            parts = {}
            for role in self._roles:
                attempts = [a for a in self.people.attempts.get(uploader, []) if a.part == role]
                history = (History if role == "model" else DocumentHistory)(
                    uploader, attempts, self.grades, self.assignment, extension, self.people.answers
                )
                parts[role] = history, history.verdict() if attempts else Verdict(None)
            self._decided[key] = parts
        return self._decided[key]

    def questions(self) -> list[Question]:
        """Each open question once. A mark set by hand makes the question about its files moot."""
        found = {q.key: q for q in self.people.questions if q.key not in self.people.answers}
        # An answer that names nobody leaves its question open.
        found |= {q.key: q for q in self.people.questions if q.open_ended}
        students = {key: list(question.students) for key, question in found.items()}
        for key in self.people.students:
            override = self.override_of(key)
            asked = {v.question.key: v.question for _, v in self.parts(key).values() if v.question}
            for question in asked.values() if override is None or override.added else ():
                found[question.key] = question
                students.setdefault(question.key, []).append(key)
        return [replace(q, students=tuple(students[key])) for key, q in found.items()]

    def files(self) -> tuple[int, list[str]]:
        """How many files were graded, and the names of those that wait for an answer."""
        waiting = [file for download in self.people.waiting for file in download.files]
        held = {
            self.people.uploader(student)
            for question in self.questions()
            for student in question.students
        }
        graded = 0
        for uploader, attempts in self.people.attempts.items():
            if uploader in held:
                waiting += [f"{attempt.file_name} of {uploader}" for attempt in attempts]
            else:
                graded += sum(len(a.parts) if a.part != "model" else 1 for a in attempts)
        return graded, waiting

    def _owned(self, records: Iterable[Record], what: str) -> Iterator[tuple[str, Record]]:
        for record in records:
            if owner := self.people.owner(record.student):
                yield owner, record
            else:
                self.problems.append(
                    f"The {what} for {record.student.id} matches nobody in the class."
                )


def question_lines(assignment: str, question: Question) -> list[str]:
    """The question, then for each answer its meaning and the command that gives it."""

    def command(value: str) -> str:
        end_of_options = ["--"] if value.startswith("-") else []
        return shlex.join(["grader", "answer", assignment, question.key, *end_of_options, value])

    lines = [question.text]
    for choice in question.choices:
        lines += [f"  {choice.label}:", f"    {command(choice.value)}"]
    if question.open_ended:
        lines += ["  Another, by their id:", f"    {command('ID')}"]
    return lines


def _keeping_zeros(settled: dict[str, Student], question: Question) -> Question:
    """A zero from the first format stands while stray work bears no part of the student's name."""
    if not (settled and question.key.startswith("who:")):
        return question
    work = set(words(question.key.removeprefix("who:")))
    students = (
        key
        for key in question.students
        if key not in settled or work & set(words(f"{key} {settled[key].name}"))
    )
    return replace(question, students=tuple(students))


def _remarks(history: History, attempt: Attempt) -> Iterator[str]:
    """What the instructor should know about the attempts that do not count."""
    if attempt.late and not (attempt.submitted or attempt.unknown_time or history.extension):
        yield "The LMS marks this as late but gives no time, so it counts as one day."
    others = [a for a in history.attempts if a is not attempt and not a.set_aside]
    if not others:
        return
    last, score = others[-1], history.score(attempt)
    if last.number > attempt.number and history.is_stray(last):
        yield f"The later {last.file_name} is no model for this, so the earlier file counts."
    elif history.days_late(last) > history.days_late(attempt):
        yield f"{last.file_name} came late and earns no more, so the earlier file counts."
    best = max(others, key=lambda a: history.score(a) or 0)
    if score is not None and (more := history.score(best) or 0) > score:
        yield f"The mark fell from {more:g}, for {best.file_name}, to {score:g}."


def _unusable(history: History, attempt: Attempt) -> Iterator[str]:
    last = history.attempts[-1]
    if last.batch > attempt.batch and history.is_stray(last):
        yield f"The later {last.file_name} is damaged, blank or unrelated, so the earlier counts."


def _nothing_handed_in(standing: Standing) -> Standing:
    finding = Finding("missing", Message("Nothing was handed in."))
    return replace(standing, result=replace(standing.result, findings=(finding,)))


def _held(assignment: Assignment) -> Result:
    message = Message(
        "Your instructor has to settle a question about what was handed in before you get a mark."
    )
    return Result("held", None, assignment.max_score, findings=(Finding("held", message),))
