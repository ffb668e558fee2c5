"""What an instructor changes after a check: overrides, extensions, answers and undoing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from grader import data
from grader.base.errors import UsageError, did_you_mean
from grader.base.files import write_atomically
from grader.course import Course
from grader.gradebook import (
    Answer,
    Book,
    Extension,
    StoredOverride,
    Table,
    assignments_in,
    drop_unclaimed,
    drop_unclaimed_documents,
    journal,
    lock,
    open_gradebook,
)
from grader.gradebook.standing import Standing
from grader.grading.course_marks import publish_course_table
from grader.grading.publish import Change, Graded, Publisher, run_lock
from grader.grading.run import Progress, open_pool
from grader.grading.standings import ClassList, People, Record, no_garbage_collection
from grader.report import remove_class
from grader.roster import Directory
from grader.roster.questions import Question
from grader.roster.student import Student
from grader.spec.assignment import read_due


@dataclass(frozen=True)
class Undone:
    command: str
    """Such as `check`."""
    assignments: list[str]
    when: datetime
    changes: list[Change]
    notes: list[str]


def override(
    course: Course,
    assignment: str,
    student: str,
    score: float | None,
    reason: str = "",
    *,
    add: bool = False,
    out: Path | None = None,
) -> Graded:
    """Set a final score by hand, or with None take such a score back. The student sees `reason`.

    With `add`, `score` is added to the present mark, and is added again after any rescoring.
    """
    most = course.assignment(assignment).max_score
    if score is not None and not reason.strip():
        raise UsageError("An override needs a reason. Give it with `--reason`.")

    def record(classlist: ClassList, person: Student) -> None:
        people, stored = classlist.people, None
        if score is not None:
            attempts = people.attempts.get(people.uploader(person.id), [])
            stored = StoredOverride(
                person, score, reason.strip(), tuple(a.file_hash for a in attempts)
            )
            totals = [score]
            if add:
                stored, totals = _added(classlist, stored)
            for total in totals:
                if not (math.isfinite(total) and 0 <= total <= most):
                    raise UsageError(
                        f"A score for `{assignment}` runs from 0 to {most:g}, not {total:g}."
                    )
        _replace_record(classlist.book.overrides, people, person, stored)

    return _edit_student(course, assignment, student, "override", record, out)


def _added(classlist: ClassList, new: StoredOverride) -> tuple[StoredOverride, list[float]]:
    """The override that adds `new` to any earlier one, and the marks that come of it."""
    totals = []
    for key in classlist.people.sharing(new.student.id):
        if (present := classlist.standing(key).score) is None:
            raise UsageError(
                f"{key} has no mark yet to add to. Give the whole score, with no sign."
            )
        totals.append(round(present + new.score, 2))
    if (earlier := classlist.override_of(new.student.id)) is None:
        return replace(new, added=True), totals
    score, reason = round(earlier.score + new.score, 2), f"{earlier.reason}; {new.reason}"
    return replace(new, score=score, reason=reason, added=earlier.added), totals


def extend(
    course: Course,
    assignment: str,
    student: str,
    due: datetime | str | None,
    *,
    out: Path | None = None,
) -> Graded:
    """Give one student another due date, or with None take it back.

    A `due` with no time zone is in the deadline's; a bare date means the end of that day.
    """
    try:
        moment = read_due(due)
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    if course.assignment(assignment).deadline is None:
        raise UsageError(f"`{assignment}` has no `[deadline]` in its assignment.toml to extend.")

    def record(classlist: ClassList, person: Student) -> None:
        extension = moment and Extension(person, moment)
        _replace_record(classlist.book.extensions, classlist.people, person, extension)

    return _edit_student(course, assignment, student, "extend", record, out)


@no_garbage_collection()
def _edit_student(
    course: Course,
    assignment: str,
    student: str,
    command: str,
    record: Callable[[ClassList, Student], None],
    out: Path | None,
) -> Graded:
    """Record a decision about one student or team. It does not wait for a running check."""
    spec = course.assignment(assignment)
    with open_gradebook(course) as database, lock(course, "reports"):
        classlist = ClassList(Book(database, assignment), spec)
        person = find_student(classlist.people.directory, student)
        students, publisher = classlist.people.sharing(person.id), Publisher(course, spec, out)
        before = [classlist.standing(key) for key in students]
        with database.transaction():
            journal.begin(database, journal.Action.of(command, (assignment,), course, out))
            record(classlist, person)
        classlist.read_decisions()
        graded, left_out = publisher.publish(classlist, before, students)
    return replace(graded, notes=graded.notes + left_out)


def _replace_record(
    table: Table[Record], people: People, person: Student, record: Record | None
) -> None:
    """An earlier record may be under the id that the roster gave, before their file came."""
    for key, earlier in table.all().items():
        if people.owner(earlier.student) == person.id:
            table.put(key, None)
    table.put(person.id, record)


@no_garbage_collection()
def open_questions(course: Course, assignment: str) -> list[Question]:
    """The questions that keep students of this assignment without a mark."""
    with open_gradebook(course) as database:
        return ClassList(Book(database, assignment), course.assignment(assignment)).questions()


def answer(
    course: Course,
    assignment: str,
    question: str,
    choice: str,
    *,
    out: Path | None = None,
    progress: Progress | None = None,
) -> Graded:
    """Store the answer to the question with this key, and give the marks that waited for it."""
    spec, progress = course.assignment(assignment), progress or Progress()
    with run_lock(course, progress), open_gradebook(course) as database:
        book, publisher = Book(database, assignment), Publisher(course, spec, out)
        with lock(course, "reports"):
            earlier = ClassList(book, spec)
            known = {key: answer.question for key, answer in book.answers.all().items()}
            known |= {asked.key: asked for asked in earlier.questions()}
            if (asked := known.get(question)) is None:
                hint = did_you_mean(question, known)
                raise UsageError(f"`{assignment}` has no question `{question}`. {hint}")
            values = [option.value for option in asked.choices]
            problem = UsageError(
                f"`{choice}` is no answer to this. Give one of: {', '.join(values)}."
            )
            if choice not in values and not asked.open_ended:
                raise problem
            before = earlier.standings()
            with database.transaction():
                journal.begin(database, journal.Action.of("answer", (assignment,), course, out))
                book.answers.put(question, Answer(asked, choice))
                classlist = ClassList(book, spec, earlier.grades)
                if choice not in values and asked in classlist.questions():
                    raise problem
            graded = publisher.publish(classlist, before)[0]

        # Files that could not be sorted by student were never graded, so they are read again.
        for download in classlist.people.waiting:
            paths = [Path(path) for path in download.paths]
            roster = Path(download.roster) if download.roster else None
            if question in (q.key for q in download.questions) and all(map(Path.exists, paths)):
                from grader.grading.check import Check

                with open_pool() as pool:
                    outcome = Check(course, database, pool, progress, publisher.out).check(
                        paths, download.assignment, roster if roster and roster.exists() else None
                    )
                graded = next((g for g in outcome.graded if g.assignment == spec), graded)
    return graded


def import_data(course: Course, assignment: str, path: Path) -> str:
    """Import an assignment's data so that `undo` can take it back. Returns what was done."""

    def pointers() -> dict[str, str]:
        files = course.private.glob("imports/*/current")
        return {f.relative_to(course.root).as_posix(): f.read_text("utf-8") for f in files}

    with run_lock(course), open_gradebook(course) as database:
        before = pointers()
        done = data.import_data(course, course.assignment(assignment), path)
        files = {
            file: before.get(file) for file, now in pointers().items() if before.get(file) != now
        }
        journal.begin(database, journal.Action("data import", (assignment,), files=files))
    return done


@no_garbage_collection()
def undo(course: Course, *, progress: Progress | None = None) -> Undone:
    """Take back the last check, override, extension, answer or import. Repeat it to go further."""
    with run_lock(course, progress), open_gradebook(course) as database, lock(course, "reports"):
        if (last := journal.last_action(database)) is None:
            raise UsageError("There is nothing to undo.")
        number, action = last
        _put_back(course, action.files)
        books = [Book(database, name) for name in journal.assignments_changed(database, number)]
        before = {book: standings_if_any(course, book) for book in books}
        with database.transaction():
            marks = {book: book.marks.all() for book in books}
            journal.revert(database, number)
            drop_unclaimed(database)
            for book in books:
                book.mark_history.add_undone(marks[book], book.marks.all())
        drop_unclaimed_documents(database)
        out = course.root / (action.reports or "reports")
        changes, notes = [], []
        for book in books:
            more_changes, more_notes = republish(course, book, out, before[book])
            changes += more_changes
            notes += more_notes
    return Undone(action.command, list(action.assignments), action.when, changes, notes)


def _put_back(course: Course, files: dict[str, str | None]) -> None:
    for name, content in files.items():
        if content is None:
            (course.root / name).unlink(missing_ok=True)
        else:
            write_atomically(course.root / name, content)


def find_student(directory: Directory, text: str, suggest: bool = True) -> Student:
    found = directory.named(text)
    if len(found) > 1:
        ids = ", ".join(f"`{student.id}`" for student in found)
        raise UsageError(f"`{text}` could be any of {ids}. Give the id.")
    if not found:
        names = (name for s in directory.students for name in (s.id, s.name, s.email) if name)
        hint = did_you_mean(text, names) if suggest else ""
        raise UsageError(
            f"The gradebook has no student `{text}` here. A student is added by `grader check`, "
            f"through their file or `--roster`. {hint}"
        )
    return found[0]


def standings_if_any(course: Course, book: Book) -> list[Standing]:
    """Nothing, if the assignment's spec is gone or broken."""
    try:
        return ClassList(book, course.assignment(book.assignment)).standings()
    except UsageError:
        return []


def republish(
    course: Course, book: Book, out: Path, before: Sequence[Standing]
) -> tuple[list[Change], list[str]]:
    """Bring the reports in line with records that were deleted. Returns changes and problems."""
    folder = out / book.assignment
    if book.assignment not in assignments_in(book.database):
        remove_class(folder)
        publish_course_table(course, book.database, out, {})
        return [], []
    try:
        spec = course.assignment(book.assignment)
        classlist, publisher = ClassList(book, spec), Publisher(course, spec, out)
    except UsageError as error:
        return [], [f"The class files in {folder} could not be brought up to date: {error}"]
    return publisher.publish(classlist, before)[0].changes, []
