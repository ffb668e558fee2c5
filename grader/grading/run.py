"""`grader check`: from a download to recorded grades and reports."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, fields
from pathlib import Path
from tempfile import TemporaryDirectory

from grader.course import Course
from grader.data import require_released
from grader.errors import Refusal, UsageError, WorkerError
from grader.gradebook import Attempt, Book, Database, Store, open_database
from grader.grading.attempts import attempt_for
from grader.grading.cached import CachedModel, Pool
from grader.grading.classlist import ClassList
from grader.grading.digest import digest, model_digest
from grader.grading.marker import Marker
from grader.grading.placement import Placement, place, place_in
from grader.grading.progress import Progress
from grader.grading.records import gradebook, gradebook_path
from grader.grading.shapes import Shapes, valid_assignments
from grader.grading.threads import in_threads
from grader.grading.update import Graded, publish, publish_course_table, regrade
from grader.inference.workers import Job, Workers, engine_version
from grader.intake import collect, read_roster
from grader.limits import Limits
from grader.model import ModelFile
from grader.people import Student, Submission
from grader.result import Result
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


def check(
    course: Course,
    paths: Sequence[Path | str],
    assignment: str | None = None,
    *,
    out: Path | None = None,
    jobs: int | None = None,
    roster: Path | None = None,
    cluster: str | None = None,
    trial: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Grade what `paths` hold, add it to the class, and write the reports under `out/<id>/`.

    With no paths, `assignment` is rescored from its stored predictions. A `trial` records nothing.
    """
    progress = progress or Progress()
    if not paths and (trial or assignment is None):
        raise UsageError("Give a folder, an archive or a model file to grade.")
    with ExitStack() as stack:
        database = stack.enter_context(
            open_database(None) if trial else gradebook(course, progress)
        )
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="grader-")))
        pool = stack.enter_context(_pool(jobs, cluster))
        named = course.assignment(assignment) if assignment else None
        people = read_roster(roster) if roster else None
        intake = collect([Path(p) for p in paths], scratch, course.ids, _widest(course, named))
        submissions = list(intake.submissions)
        if paths and not submissions:
            found = "".join(f"\n  {line}" for line in intake.unassigned)
            raise UsageError(f"Found no submission in {', '.join(map(str, paths))}.{found}")
        if news := course.announcement():
            progress.say(news)
        run = _Run(course, database, pool, progress)
        run.identify(submissions)
        placement = run.place(submissions, assignment)
        if out is None:
            shadows_a_class = trial and gradebook_path(course).exists()
            out = course.root / ("reports/trial" if shadows_a_class else "reports")
        notes = [*intake.unassigned, *placement.unassigned]
        return run.grade(placement, people, out, notes)


def grade_files(
    course: Course,
    assignment: Assignment,
    files: Sequence[ModelFile],
    practice: Sequence[str | None] = (),
) -> list[Result]:
    """A result for each file, with its `predictions.txt` if any. Nothing is recorded or written."""
    with open_database(None) as database, Workers() as pool:
        marker = Marker.prepare(course, assignment, database, pool)

        def grade(number: int) -> Result:
            file, text = files[number], practice[number] if practice else None
            attempt = marker.mark(Attempt("", model_digest(file), "", practice=text), file)
            if attempt.result is None or attempt.result.status == "error":
                raise WorkerError(f"{file.path}: {' '.join(attempt.alerts)}")
            return attempt.result

        return list(in_threads(grade, range(len(files)), pool.jobs))


@dataclass(frozen=True)
class _Run:
    course: Course
    database: Database
    pool: Pool
    progress: Progress
    digests: dict[ModelFile, str] = field(default_factory=dict)

    def identify(self, submissions: list[Submission]) -> None:
        def identified(file: ModelFile) -> tuple[ModelFile, str]:
            try:
                return file, model_digest(file)
            except OSError as error:  # The worker will fail on it too, and only that student waits.
                return file, digest(file.path.name, error.errno)

        files = [submission.file for submission in submissions if submission.file]
        self.digests.update(in_threads(identified, files, self.pool.jobs))

    def place(self, submissions: list[Submission], assignment: str | None) -> Placement:
        if assignment is not None:
            book = Book(self.database, assignment)

            def displaces(submission: Submission) -> bool:
                known = book.models_of(submission.student.id)
                return bool(
                    known and submission.file and self.digests[submission.file] not in known
                )

            return place_in(assignment, submissions, displaces)
        shapes = Shapes(self.course)

        def fitting(submission: Submission) -> list[str]:
            if submission.assignment or not submission.file:
                return [submission.assignment] if submission.assignment else []
            store = Store(self.database, "", self.digests[submission.file])
            worker = self.pool, Job(submission.file, Limits(), None)
            try:
                with CachedModel(store, engine_version(), worker) as model:
                    return shapes.fitting(model.summary)
            except (Refusal, WorkerError):
                return []

        return place(submissions, list(in_threads(fitting, submissions, self.pool.jobs)))

    def grade(
        self, placement: Placement, roster: list[Student] | None, out: Path, notes: list[str]
    ) -> Outcome:
        graded, skipped, last = [], [], None
        for name, submissions in placement.placed.items():
            try:
                assignment = self.course.assignment(name)
                marker = Marker.prepare(self.course, assignment, self.database, self.pool)
                require_released(self.course, assignment, marker.exam.dataset)
            except UsageError as error:
                if len(placement.placed) == 1:
                    raise
                students = ", ".join(s.student.id for s in submissions if s.file)
                skipped.append(f"`{name}` was not graded (handed in by {students}): {error}")
                continue
            graded.append(self._grade_one(last := marker, submissions, roster, out, notes))
        left_out = publish_course_table(last, graded, out) if last else []
        return Outcome(graded, left_out, skipped)

    def _grade_one(
        self,
        marker: Marker,
        submissions: list[Submission],
        roster: list[Student] | None,
        out: Path,
        notes: list[str],
    ) -> Graded:
        book = Book(self.database, marker.assignment.id)
        attempts = book.attempts()
        before = ClassList.read(book, marker.assignment, attempts).standings
        files: dict[str, ModelFile | Refusal] = {}
        students = {student.id: student for student in book.students()}
        # All at once and before any grading, so that the order of import is the download's own.
        with self.database.transaction():
            if roster is not None:
                book.save_roster(roster)
            for submission in submissions:
                student = submission.student
                if student.lms or student.id not in students:
                    book.save_student(student)
                if submission.file is None:
                    continue
                model = self.digests[submission.file]
                files[model] = submission.refusal or submission.file
                theirs = attempts.setdefault(student.id, [])
                attempt = attempt_for(submission, model, theirs)
                if attempt not in theirs:
                    theirs[:] = [a for a in theirs if a.number != attempt.number]
                    theirs.append(book.save_attempt(attempt))
                    theirs.sort(key=lambda a: a.number or 0)
        regrade(marker, attempts, files, self.progress)
        return publish(marker, attempts, before, out, notes)


def _pool(jobs: int | None, cluster: str | None) -> AbstractContextManager[Pool]:
    if cluster is None:
        return Workers(jobs)
    from grader.inference.cluster import Cluster

    return Cluster(cluster)


def _widest(course: Course, named: Assignment | None) -> Limits:
    """The limits for unpacking, which comes before a file's assignment is known."""
    if named:
        return named.limits
    limits = [assignment.limits for assignment in valid_assignments(course)] or [Limits()]
    return Limits(**{f.name: max(getattr(one, f.name) for one in limits) for f in fields(Limits)})
