"""One batch of submissions, from the download to recorded grades and reports."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from grader.course import Course
from grader.errors import Refusal, UsageError, WorkerError
from grader.gradebook import Attempt, Book, Database, Store
from grader.grading.attempts import UNREADABLE, attempt_for, counting, is_stray
from grader.grading.cached import CachedModel, Pool
from grader.grading.classlist import Register
from grader.grading.digest import model_digest
from grader.grading.identity import merged
from grader.grading.marker import Marker
from grader.grading.placement import Placement, place, place_in
from grader.grading.progress import Progress
from grader.grading.shapes import Shapes, valid_assignments
from grader.grading.threads import in_threads
from grader.grading.update import Graded, file_away, publish_course_table, update
from grader.inference.workers import Job, engine_version
from grader.intake import collect, read_roster, with_times
from grader.limits import Limits
from grader.model import ModelFile
from grader.people import Student, Submission
from grader.spec import Assignment


@dataclass(frozen=True)
class Outcome:
    graded: list[Graded]
    notes: list[str]
    """What concerns no one assignment."""
    skipped: list[str]
    """Why an assignment that some files were for could not be graded."""

    @property
    def errors(self) -> int:
        """Students whom the grader failed. Running `check` again retries them."""
        standings = (standing for graded in self.graded for standing in graded.standings)
        return sum(s.result.status == "error" and s.score is None for s in standings)


@dataclass(frozen=True)
class Batch:
    course: Course
    database: Database
    pool: Pool
    progress: Progress
    out: Path
    again: bool = False
    _digests: dict[ModelFile, str] = field(default_factory=dict)

    def check(self, paths: list[Path], assignment: str | None, roster: Path | None) -> Outcome:
        course = self.course
        limits = course.assignment(assignment).limits if assignment else _widest_limits(course)
        people = read_roster(roster) if roster else None
        with TemporaryDirectory(prefix="grader-") as scratch:
            intake = collect(paths, Path(scratch), course.ids, limits, assignment)
            submissions = list(intake.submissions)
            if roster:
                submissions = list(with_times(submissions, roster))
            if paths and not submissions:
                found = "".join(f"\n  {line}" for line in intake.unassigned)
                raise UsageError(f"Found no submission in {', '.join(map(str, paths))}.{found}")
            if news := course.announcement():
                self.progress.say(news)
            files = [submission.file for submission in submissions if submission.file]
            self._digests.update(in_threads(_identified, files, self.pool.jobs))
            placement = self._place(submissions, assignment)
            notes = [*intake.unassigned, *placement.unassigned] if paths else None
            return self._grade(placement, people, notes)

    def _place(self, submissions: list[Submission], assignment: str | None) -> Placement:
        def displaces(submission: Submission, name: str) -> bool:
            known = Book(self.database, name).models_of(submission.student.id)
            return bool(known and submission.file and self._digests[submission.file] not in known)

        if assignment is not None:
            return place_in(assignment, submissions, displaces)
        shapes = Shapes(self.course)

        def fitting(submission: Submission) -> list[str]:
            if submission.assignment:
                return [submission.assignment]
            if submission.refusal or not submission.file:
                return []
            store = Store(self.database, "", self._digests[submission.file])
            worker = self.pool, Job(submission.file, Limits(), None)
            try:
                with CachedModel(store, engine_version(), worker) as model:
                    return shapes.fitting(model.summary)
            except (Refusal, WorkerError):
                return []

        return place(submissions, list(in_threads(fitting, submissions, self.pool.jobs)), displaces)

    def _grade(
        self, placement: Placement, roster: list[Student] | None, notes: list[str] | None
    ) -> Outcome:
        graded, skipped = [], []
        for name, submissions in placement.placed.items():
            try:
                assignment = self.course.assignment(name)
                marker = Marker.of_record(self.course, assignment, self.database, self.pool)
            except UsageError as error:
                if len(placement.placed) == 1:
                    raise
                students = ", ".join(s.student.id for s in submissions if s.file)
                skipped.append(f"`{name}` was not graded (handed in by {students}): {error}")
                continue
            book = Book(self.database, name)
            attempts = book.attempts()
            before = Register.read(book, assignment).standings(attempts)
            # All at once and before any grading, so the order of import is the download's own.
            with self.database.transaction():
                if roster is not None and name not in placement.incidental:
                    book.save_roster(roster if self.again else merged(book.roster(), roster))
                if notes is not None and name not in placement.incidental:
                    book.save_notes(notes)
                arrived = self._record(book, _enrolled(book, submissions), attempts)
            files = {self._digests[s.file]: s.refusal or s.file for s in submissions if s.file}
            remarks = _superseded(arrived, attempts, assignment)
            graded.append(update(marker, attempts, files, before, self.out, remarks, self.progress))
        left_out = publish_course_table(self.course, self.database, graded, self.out)
        return Outcome(graded, left_out, skipped)

    def _record(
        self, book: Book, submissions: list[Submission], attempts: dict[str, list[Attempt]]
    ) -> set[int | None]:
        """Returns the numbers of this batch's attempts, new or known."""
        arrived = set()
        for submission in submissions:
            if submission.file is not None:
                theirs = attempts.setdefault(submission.student.id, [])
                attempt = attempt_for(submission, self._digests[submission.file], theirs)
                if attempt not in theirs:
                    attempt = file_away(book, attempt, attempts)
                arrived.add(attempt.number)
        if self.again:
            for student in {s.student.id for s in submissions if s.file}:
                for old in attempts[student]:
                    file_away(book, replace(old, set_aside=old.number not in arrived), attempts)
        return arrived


def _superseded(
    arrived: set[int | None], attempts: dict[str, list[Attempt]], assignment: Assignment
) -> list[str]:
    students = [
        student
        for student, theirs in attempts.items()
        if any(a.number in arrived and not is_stray(a) for a in theirs)
        and counting(theirs, assignment.deadline).number not in arrived
    ]
    if not students:
        return []
    return [
        f"A later attempt counts, not the one in this batch, for {', '.join(students)}. "
        f"To count this batch's instead, check it with `--again`."
    ]


def _enrolled(book: Book, submissions: list[Submission]) -> list[Submission]:
    """Someone whom the LMS has renamed, or no longer hides, keeps the id they have."""
    known = {student.id: student for student in book.students()}
    by_lms = {(s.lms, s.lms_id): s.id for s in known.values() if s.lms_id}
    enrolled = []
    for submission in submissions:
        student = submission.student
        if student.id not in known:
            student = replace(student, id=by_lms.get((student.lms, student.lms_id), student.id))
        if student.id not in known or (student.lms and student != known[student.id]):
            book.save_student(student)
        enrolled.append(replace(submission, student=student))
    return enrolled


def _identified(file: ModelFile) -> tuple[ModelFile, str]:
    try:
        return file, model_digest(file)
    except OSError:  # The worker will fail on it too, and only that student is held up.
        return file, UNREADABLE


def _widest_limits(course: Course) -> Limits:
    """For unpacking, which comes before a file's assignment is known."""
    limits = [assignment.limits for assignment in valid_assignments(course)] or [Limits()]
    return Limits(**{f.name: max(getattr(one, f.name) for one in limits) for f in fields(Limits)})
