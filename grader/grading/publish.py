"""Writing what the gradebook holds as reports. Nothing here runs a model or records an attempt."""

import shutil
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from grader.base.files import write_atomically
from grader.course import Course
from grader.data.dataset import Dataset
from grader.data.load import load_dataset, require_released
from grader.engines import NEEDS_TENSORFLOW
from grader.gradebook import (
    Book,
    Database,
    assignments_in,
    gradebook_path,
    lock,
    open_gradebook,
)
from grader.gradebook.standing import Standing
from grader.grading.course_marks import is_out_of_date, publish_course_table
from grader.grading.grade import Grader, digest
from grader.grading.run import Progress
from grader.grading.standings import ClassList, no_garbage_collection, question_lines
from grader.report import (
    FileCounts,
    Reports,
    remove_student,
)
from grader.roster.questions import Answers, Question
from grader.scoring.result import CheckResult
from grader.spec import Assignment
from grader.workers.pool import Workers

USED_AS_CODE = "its code was needed to run the model"
"""A file with this reason is stored among those set aside, but counts as graded."""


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
    """One assignment, after a command."""

    assignment: Assignment
    changes: list[Change]
    """Scores of students who had one before this command, and now have another."""
    notes: list[str]
    """Files that were set aside, and whatever else the instructor should see."""
    cautions: list[str]
    """Those of the notes that say why marks may yet change. An export repeats them."""
    folder: Path
    """Where the reports are."""
    questions: list[Question]
    answers: Answers
    waiting: list[str]
    """The files that wait for an answer."""
    files: FileCounts
    affected: list[Standing]
    """The students whose reports this command wrote."""
    outlines: list[Standing] = field(repr=False, compare=False)
    """The whole class, with all but the details that only a student's own report shows."""
    in_full: Callable[[Standing], Standing] = field(repr=False, compare=False)
    """Adds those details to an outline."""

    @cached_property
    def standings(self) -> list[Standing]:
        """The whole class. It is loaded on first use, which an edit of one mark never needs."""
        return [self.in_full(standing) for standing in self.outlines]


class Publisher:
    """Writes one assignment's reports under `out`."""

    def __init__(self, course: Course, assignment: Assignment, out: Path | None) -> None:
        self.course, self.assignment = course, assignment
        self.out = out or course.root / "reports"
        self.folder = self.out / assignment.id
        self.dataset = released_dataset(course, assignment)
        salt = digest("leaderboard", course.secret()).encode()
        self.reports = Reports(self.folder, assignment, self.dataset, salt)
        self._written: set[str] = set()

    def grader(self, database: Database, pool: Workers | None) -> Grader | None:
        """None where no model is handed in."""
        if self.dataset is None:
            return None
        return Grader.prepare(self.course, self.assignment, self.dataset, database, pool)

    @no_garbage_collection()
    def publish(
        self,
        classlist: ClassList,
        before: Sequence[Standing],
        students: Iterable[str] | None = None,
        remarks: Sequence[str] = (),
        *,
        only_if_changed: bool = False,
    ) -> tuple[Graded, list[str]]:
        """Write the reports of `students` and the tables of the class and the course.

        The default is the students whose standing differs from `before`. Reports that marks or a
        changed spec have outdated are written too. With `only_if_changed`, the class's own files
        are left alone if they are known to be current.

        This also returns a line for each other assignment that the course table has out of date.
        """
        book, people = classlist.book, classlist.people
        now = {key: classlist.standing(key) for key in people.students}
        # A deadline, for one, changes scores with no rescoring, so nothing else would show it.
        spec = self.assignment.model_dump_json(exclude={"folder"}), self.assignment.local_title
        sources, earlier = [digest(spec), digest(classlist.version)], self.reports.sources()
        new_spec = bool(earlier) and earlier[0] != sources[0]
        if students is None:
            unchanged = {s.student.id for s in before if now.get(s.student.id) == s}
            students = [key for key in now if key not in unchanged]
        in_full = classlist.with_page_details()
        affected = [in_full(now[key]) for key in self._outdated(classlist, students, new_spec)]
        remove_student(self.folder, *({s.student.id for s in before} - now.keys()))

        everyone, questions = list(now.values()), classlist.questions()
        unused = book.set_aside.get() or []
        set_aside = [line for line in unused if not line.endswith(USED_AS_CODE)]
        notes = [*remarks, *class_notes(classlist, everyone)]
        graded, waiting = classlist.files()
        files = FileCounts(graded + len(unused) - len(set_aside), len(set_aside), len(waiting))
        asked = [question_lines(self.assignment.id, question) for question in questions]
        pairs = book.similarity.get() or []
        self.reports.write_students(affected)
        if affected or sources != earlier or not only_if_changed:
            answers = people.answers
            self.reports.write_class(everyone, notes, pairs, asked, files, set_aside, answers)
            self.reports.note_sources(sources)
        left_out = publish_course_table(
            self.course, book.database, self.out, {self.assignment.id: everyone}
        )
        book.mark_history.set_published(classlist.unpublished)
        changes = [
            Change(key, old.score, now[key].score)
            for old in before
            if (key := old.student.id) in now
            if old.score is not None and old.attempts and old.score != now[key].score
        ]
        return Graded(
            assignment=self.assignment,
            changes=changes,
            notes=[*notes, *_marking_note(self.assignment, everyone)],
            cautions=list(_cautions(classlist, everyone)),
            folder=self.folder,
            questions=questions,
            answers=people.answers,
            waiting=waiting,
            files=files,
            affected=affected,
            outlines=everyone,
            in_full=in_full,
        ), left_out

    def write_student(self, standing: Standing) -> None:
        """Write one report ahead of `publish`."""
        self.reports.write_student(standing)
        self._written.add(standing.student.id)

    def _outdated(self, classlist: ClassList, students: Iterable[str], new_spec: bool) -> list[str]:
        """Those of `students` who are in the class, and all others whose reports are behind."""
        people, marked = classlist.people, classlist.unpublished.students
        behind = (
            key
            for key in people.students
            if not marked.isdisjoint(("", key, people.uploader(key)))
            or (new_spec and key not in self._written)
        )
        return [key for key in dict.fromkeys([*students, *behind]) if key in people.students]


@no_garbage_collection()
def standings(
    course: Course, assignment: str, *, only: Container[str] | None = None
) -> list[Standing]:
    """The class as the gradebook has it, or `only` the students with these ids."""
    with open_gradebook(course) as database:
        classlist = ClassList(Book(database, assignment), course.assignment(assignment))
        in_full = classlist.with_page_details()
    keys = (key for key in classlist.people.students if only is None or key in only)
    return [in_full(classlist.standing(key)) for key in keys]


def student_pages(course: Course, assignment: str) -> Callable[[Standing], str]:
    """A function that gives a student's report as HTML."""
    return Publisher(course, course.assignment(assignment), None).reports.page


def released_dataset(course: Course, assignment: Assignment) -> Dataset | None:
    """Grades that students receive must rest on the data that they were given."""
    if not assignment.has_model:
        return None
    dataset = load_dataset(course, assignment)
    require_released(course, assignment, dataset)
    return dataset


def run_lock(course: Course, progress: Progress | None = None) -> AbstractContextManager[None]:
    def on_wait() -> None:
        (progress or Progress()).say("Another run is using the gradebook; waiting for it to end.")

    return lock(course, "run", on_wait)


def default_reports(course: Course, trial: bool) -> Path:
    """A trial never overwrites a real class's reports, and leaves none of its own among them."""
    reports, has_class = course.root / "reports", False
    if gradebook_path(course).exists():
        with open_gradebook(course) as database:
            has_class = bool(assignments_in(database))
    if trial and has_class:
        return reports / "trial"
    only_trials = reports / ".trial"
    if trial and not reports.exists():
        write_atomically(only_trials, "")
    elif not trial:
        with suppress(FileNotFoundError):
            only_trials.unlink()
            for pages in () if has_class else reports.glob("*/students"):
                shutil.rmtree(pages)
    return reports


def class_notes(classlist: ClassList, everyone: Sequence[Standing]) -> Iterator[str]:
    """What the instructor should know about the latest download and the class as a whole."""
    yield from classlist.book.notes.get() or []
    yield from classlist.problems
    assignment = classlist.assignment
    if is_out_of_date(assignment, everyone):
        yield f"The spec has changed since the class was graded: `grader check -a {assignment.id}`."
    for download in classlist.people.waiting:
        if all(question.key in classlist.people.answers for question in download.questions):
            yield f"Check {', '.join(download.paths)} again, for your answer to take effect."
    pending = (classlist.items(s.student.id) for s in everyone if s.result.status == "pending")
    if any(items.work(c).state == "unread" for items in pending for c in assignment.items):
        yield "Some work has not been read for all its items yet. Check the download again."
    blank = (s for s in everyone if s.score is None)
    if waiting := sum(any(NEEDS_TENSORFLOW in alert for alert in s.alerts) for s in blank):
        yield (
            f"Students who have no mark because their work needs TensorFlow: {waiting}. Copy the "
            f"course's folder to a machine that has it, and check the download again there."
        )
    yield from _cautions(classlist, everyone)


def _cautions(classlist: ClassList, everyone: Sequence[Standing]) -> Iterator[str]:
    """Why marks that are not blank may yet change."""
    if provisional := _provisional(classlist, everyone):
        yield (
            f"Students who lose points, and whose model files could change that: {provisional}. "
            f"They were rescored without those, so check the download again before you export."
        )
    undated = sum(
        bool(s.file_name and not s.submitted and s.student.lms != "canvas") for s in everyone
    )
    if classlist.assignment.deadline and undated:
        yield (
            f"{undated} files came with no time from an LMS, so no late penalty applies to them. "
            f"For Moodle, check the zip with its grading worksheet as `--roster`."
        )


def _provisional(classlist: ClassList, everyone: Sequence[Standing]) -> int:
    numbers = {number for number, grade in classlist.grades.items() if grade.provisional}
    short = (
        classlist.decide(s.student.id)[1].attempt
        for s in (everyone if numbers else ())
        if s.result.score not in (None, s.result.max_score) and not s.override
    )
    return sum(attempt.number in numbers for attempt in short if attempt)


def _marking_note(assignment: Assignment, everyone: Sequence[Standing]) -> Iterator[str]:
    """For the terminal. The overview lists the waiting work by item."""

    def needs_a_person(item: CheckResult) -> bool:
        return item.pending and not (item.exercise and item.exercise.waits == NEEDS_TENSORFLOW)

    blank = (s for s in everyone if s.result.status == "pending" and s.score is None)
    if waiting := sum(any(map(needs_a_person, s.result.checks)) for s in blank):
        yield (
            f"Students who wait for marks: {waiting}. Give them with `grader serve`, or with "
            f"`grader marks export {assignment.id}` and `grader marks import`."
        )
