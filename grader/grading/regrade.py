"""Giving a current grade to each attempt that lacks one."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from grader.base.errors import Refusal, UsageError
from grader.base.model import ModelFile
from grader.course import Course
from grader.gradebook import (
    Attempt,
    Book,
    Grade,
    lock,
    open_gradebook,
)
from grader.grading.documents import DocumentGrader
from grader.grading.grade import Grader, in_threads, needs_code
from grader.grading.own_code import Code
from grader.grading.publish import Graded, Publisher, run_lock
from grader.grading.run import Progress
from grader.grading.standings import ClassList
from grader.intake.submission import texts_of
from grader.workers.pool import Workers


def current_class(course: Course, assignment: str) -> Graded:
    """The class with its reports, rescored from stored predictions if the spec has changed."""
    spec = course.assignment(assignment)
    with run_lock(course), open_gradebook(course) as database, lock(course, "reports"):
        publisher = Publisher(course, spec, None)
        classlist = ClassList(Book(database, assignment), spec)
        if not classlist.people.students:
            raise UsageError(f"Nobody has been graded for `{assignment}`. Run `grader check`.")
        documents = DocumentGrader(course, spec, classlist.book, None)
        grader = publisher.grader(database, None)
        may_change = (
            documents.questions != classlist.asked
            or _outdated(classlist, spec.documents, documents.stamp)
            or (grader and _outdated(classlist, ("model",), grader.stamp))
        )
        before = classlist.standings() if may_change else []
        attempts = regrade_documents(documents, classlist, Progress())
        if grader:
            attempts += regrade(grader, classlist, {}, Progress())
        rescored = {attempt.student for attempt in attempts}
        people = classlist.people
        students = [key for key in people.students if people.uploader(key) in rescored]
        return publisher.publish(classlist, before, students, only_if_changed=not may_change)[0]


def regrade(
    grader: Grader,
    classlist: ClassList,
    files: Mapping[str, ModelFile | Refusal],
    progress: Progress,
    code: Mapping[int, Callable[[], Code | None]] | None = None,
) -> Iterator[Attempt]:
    """Give a current grade to each model that lacks one, and yield it once that is recorded.

    The grade comes from stored predictions, or else from the file that `files` has for its hash.
    `code` finds what came beside each attempt of this download, by the attempt's number.
    """
    finders, earlier = code or {}, dict(classlist.grades)

    def grade(attempt: Attempt) -> Grade:
        def find_code() -> Code | None:
            found = finders[attempt.number]() if attempt.number in finders else None
            known = earlier[attempt.number].result.hashes if attempt.number in earlier else {}
            return found or (Code(known["code"]) if "code" in known else None)

        file = files.get(attempt.file_hash)
        return grader.grade(attempt.file_hash, file, texts_of(attempt.parts), find_code)

    # The same model may have come back with its code, or with other code.
    again = {n for n in finders if n in earlier and needs_code(earlier[n].result)}
    here = (a.number for a in classlist.people.all_attempts() if a.file_hash in files)
    again |= {n for n in here if n in earlier and earlier[n].provisional}
    todo = _outdated(classlist, ("model",), grader.stamp, again)
    return _record_grades(classlist, todo, grade, grader.pool, progress)


def regrade_documents(
    grader: DocumentGrader, classlist: ClassList, progress: Progress
) -> list[Attempt]:
    classlist.asked = grader.questions
    classlist.book.questions.put("", grader.questions or None)
    todo = _outdated(classlist, grader.assignment.documents, grader.stamp)

    def grade(attempt: Attempt) -> Grade:
        return grader.grade(attempt, classlist.grades.get(attempt.number))

    return list(_record_grades(classlist, todo, grade, grader.pool, progress))


def _outdated(
    classlist: ClassList, parts: Sequence[str], stamp: str, again: Collection[int] = ()
) -> list[Attempt]:
    def is_current(attempt: Attempt) -> bool:
        grade = None if attempt.number in again else classlist.grades.get(attempt.number)
        finished = grade is not None and grade.result.status not in ("error", "pending")
        return finished and grade is not None and grade.stamp == stamp

    attempts = classlist.people.all_attempts()
    return [attempt for attempt in attempts if attempt.part in parts and not is_current(attempt)]


def _record_grades(
    classlist: ClassList,
    todo: list[Attempt],
    grade: Callable[[Attempt], Grade],
    pool: Workers | None,
    progress: Progress,
) -> Iterator[Attempt]:
    graded = in_threads(lambda a: (a, grade(a)), todo, pool.jobs if pool else 1, ordered=False)
    for done, (attempt, result) in enumerate(graded, 1):
        classlist.book.save_grade(attempt, result)
        classlist.add_grade(attempt, result)
        progress.advance(classlist.assignment.id, done, len(todo))
        yield attempt
