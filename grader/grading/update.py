"""Bringing one assignment's grades and reports up to date."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from grader.course import Course
from grader.errors import Refusal, UsageError, WorkerError
from grader.gradebook import Attempt, Book, Database, Store
from grader.gradebook.book import assignments_in
from grader.grading.classlist import Register, read_standings
from grader.grading.digest import digest, model_digest, spec_digest
from grader.grading.marker import Marker
from grader.grading.progress import Progress
from grader.grading.threads import in_threads
from grader.integrity.copies import Pair, find_copies
from grader.model import ModelFile
from grader.people import Standing
from grader.report import Reports, write_course_table
from grader.spec import Assignment


@dataclass(frozen=True)
class Change:
    student: str
    before: float | None
    after: float | None

    def __str__(self) -> str:
        before, after = ("-" if s is None else f"{s:g}" for s in (self.before, self.after))
        return f"Changed: {self.student} {before} -> {after}"


@dataclass(frozen=True)
class Graded:
    """One assignment, after a run."""

    assignment: Assignment
    standings: list[Standing]
    changes: list[Change]
    """Scores of students who had one before this run, and now have another."""
    notes: list[str]
    """Files that could not be assigned, and whatever else the instructor should see."""
    folder: Path
    """Where the reports are."""


def file_away(book: Book, attempt: Attempt, attempts: dict[str, list[Attempt]]) -> Attempt:
    """Save a new or changed attempt, and keep `attempts` in step with the gradebook."""
    saved = book.save_attempt(attempt)
    theirs = {a.number: a for a in attempts[saved.student]} | {saved.number: saved}
    attempts[saved.student] = list(theirs.values())
    return saved


def update(
    marker: Marker,
    attempts: dict[str, list[Attempt]],
    files: Mapping[str, ModelFile | Refusal],
    before: Sequence[Standing],
    out: Path,
    notes: Sequence[str] = (),
    progress: Progress | None = None,
) -> Graded:
    """Grade what needs it, and write every report of the assignment under `out`."""
    assignment, folder = marker.assignment, out / marker.assignment.id
    book = Book(marker.database, assignment.id)
    register = Register.read(book, assignment)
    reports, written = reports_of(marker, folder), set()
    for student in regrade(marker, attempts, files, progress):  # While the workers carry on.
        reports.write_student(register.standing(student, attempts))
        written.add(student)
    standings = register.standings(attempts)
    notes = [*book.notes(), *notes, *register.problems, *_undated(assignment, standings)]
    for standing in standings:
        if standing.student.id not in written:
            reports.write_student(standing)
    reports.write_class(standings, notes, _copies(marker, standings))
    was = {s.student.id: s.score for s in before if s.score is not None and s.attempts}
    changes = [
        Change(s.student.id, was[s.student.id], s.score)
        for s in standings
        if was.get(s.student.id, s.score) != s.score
    ]
    return Graded(assignment, standings, changes, notes, folder)


def refresh(marker: Marker, out: Path, before: Sequence[Standing] = ()) -> Graded:
    """Update an assignment and the course table from the gradebook alone."""
    attempts = Book(marker.database, marker.assignment.id).attempts()
    graded = update(marker, attempts, {}, before, out)
    left_out = publish_course_table(marker.course, marker.database, [graded], out)
    return replace(graded, notes=graded.notes + left_out)


def regrade(
    marker: Marker,
    attempts: dict[str, list[Attempt]],
    files: Mapping[str, ModelFile | Refusal],
    progress: Progress | None,
) -> Iterator[str]:
    """Give a current result to each attempt: from its file in `files`, by hash, or stored answers.

    Yields the student's id as each result is recorded.
    """
    assignment = marker.assignment
    book = Book(marker.database, assignment.id)

    def due(attempt: Attempt) -> bool:
        result = attempt.result
        return result is None or result.status == "error" or attempt.graded_by != marker.stamp

    todo = [attempt for theirs in attempts.values() for attempt in theirs if due(attempt)]
    jobs = marker.pool.jobs if marker.pool else 1
    marked = in_threads(lambda a: marker.mark(a, files.get(a.model)), todo, jobs, ordered=False)
    for done, attempt in enumerate(marked, 1):
        file_away(book, attempt, attempts)
        (progress or Progress()).advance(assignment.id, done, len(todo))
        yield attempt.student


def reports_of(marker: Marker, folder: Path) -> Reports:
    salt = digest("leaderboard", marker.course.secret()).encode()
    return Reports(folder, marker.assignment, marker.exam.dataset, salt)


def publish_course_table(
    course: Course, database: Database, fresh: Sequence[Graded], out: Path
) -> list[str]:
    """Returns a line for each assignment that is left out or out of date."""
    table = {graded.assignment.id: (graded.assignment, graded.standings) for graded in fresh}
    left_out = []
    for name in assignments_in(database):
        if name in table:
            continue
        try:
            assignment, book = course.assignment(name), Book(database, name)
            table[name] = assignment, read_standings(book, assignment)
        except UsageError as error:
            left_out.append(f"The course table leaves out `{name}`: {error}")
            continue
        current = (None, spec_digest(assignment))
        if any(s.result.hashes.get("spec") not in current for s in table[name][1]):
            left_out.append(f"`{name}` has changed since it was graded: `grader check -a {name}`.")
    write_course_table(out, dict(table[name] for name in sorted(table)))
    return left_out


def _undated(assignment: Assignment, standings: list[Standing]) -> list[str]:
    count = sum(
        bool(s.attempts and not s.submitted and s.student.lms != "canvas") for s in standings
    )
    if not (assignment.deadline and count):
        return []
    return [
        f"{count} files came with no time from an LMS, so no late penalty applies to them. For "
        f"Moodle, check the zip with its grading worksheet as `--roster`."
    ]


def _copies(marker: Marker, standings: list[Standing]) -> list[Pair]:
    assignment = marker.assignment
    if not assignment.integrity.copies:
        return []

    def fingerprint(model: str) -> bytes:
        return Store(marker.database, assignment.id, model).fingerprint()

    reference, path = None, marker.course.private / "reference" / f"{assignment.id}.keras"
    if path.exists():
        model = model_digest(ModelFile(path))
        with suppress(Refusal, WorkerError), marker.open(model, ModelFile(path)) as opened:
            _ = opened.summary
        reference = fingerprint(model) or None
    prints = {s.student.id: fingerprint(s.result.hashes["model"]) for s in standings if s.attempts}
    return find_copies({student: data for student, data in prints.items() if data}, reference)
