"""Grading a notebook, PDF or script: running its exercises, and finding what a person must mark."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from grader import __version__
from grader.base.errors import Refusal
from grader.base.i18n import Message
from grader.course import Course
from grader.exercises.answers import (
    Located,
    closest_lesson,
    locate,
    read_notebook,
    work_digest,
)
from grader.gradebook import Attempt, Book, Grade, ItemWork
from grader.grading.grade import digest, spec_digest
from grader.scoring.result import Finding, Result
from grader.spec import Assignment
from grader.spec.checks import ExerciseCheck, ManualCheck
from grader.workers.pool import Workers

if TYPE_CHECKING:
    from grader.grading.exercises import ExerciseGrader
    from grader.handout.versions import Lesson


@dataclass(frozen=True, eq=False)
class DocumentGrader:
    """Grades one assignment's attempts that are no model, from the files that the course keeps."""

    course: Course
    assignment: Assignment
    book: Book
    pool: Workers | None

    @cached_property
    def lessons(self) -> "list[Lesson]":
        if "notebook" not in self.assignment.documents:
            return [()]
        from grader.handout.versions import lessons_of

        return lessons_of(self.course, self.assignment)

    @cached_property
    def exercises(self) -> "ExerciseGrader | None":
        if not self._exercises:
            return None
        from grader.grading.exercises import ExerciseGrader

        return ExerciseGrader(self.course, self.assignment, self.pool)

    @cached_property
    def questions(self) -> list[str]:
        """The manual items that are answered in the notebook."""
        asked = {cell.answer for lesson in self.lessons for cell in lesson}
        return [c.item for c in self._manual if c.work is None and c.item in asked]

    @cached_property
    def stamp(self) -> str:
        """Changes whenever a result could."""
        tests = self.exercises.stamp if self.exercises else ()
        return digest(spec_digest(self.assignment), self.lessons, __version__, *tests)

    def grade(self, attempt: Attempt, earlier: Grade | None = None) -> Grade:
        """The result holds the exercises only. Any failure of ours leaves the items waiting."""
        try:
            is_notebook = attempt.part == "notebook"
            grade = self._notebook(attempt, earlier) if is_notebook else self._files(attempt)
        except Refusal as refusal:
            finding = Finding(refusal.code, refusal.message)
            grade = Grade(Result("invalid", 0, self.assignment.max_score, findings=(finding,)))
        except Exception as error:
            result = Result("error", None, self.assignment.max_score)
            grade = Grade(result, alerts=(f"Grader fault on {attempt.file_name}: {error!r}",))
        hashes = {attempt.part: attempt.file_hash, "spec": spec_digest(self.assignment)}
        return replace(grade, result=replace(grade.result, hashes=hashes), stamp=self.stamp)

    def _files(self, attempt: Attempt) -> Grade:
        """A person marks these whole. A PDF may also be a notebook that was printed."""
        parts = attempt.parts.values()
        if all(refusals := [part.refusal for part in parts]) and refusals[0]:
            raise refusals[0].error()
        work = ItemWork("file", digest(sorted(part.hash for part in parts)))
        findings = tuple(Finding(r.code, r.message) for r in refusals if r)
        by_item = {
            c.item: work if (c.work or "pdf") == attempt.part else None for c in self._manual
        }
        return Grade(replace(Result.of([]), findings=findings), work=by_item)

    def _notebook(self, attempt: Attempt, earlier: Grade | None) -> Grade:
        if refusal := attempt.parts["notebook"].refusal:
            raise refusal.error()
        cells = read_notebook(self.book.database.documents.path(attempt.file_hash).read_bytes())
        lesson = closest_lesson(cells, self.lessons)
        located, whole = locate(cells, lesson), work_digest(cells)
        work: dict[str, ItemWork | None] = dict.fromkeys(c.item for c in self._manual)
        for check in self._manual:
            if check.item in self.questions:
                place = located.answers.get(check.item)
                if place is None or place.state == "not-located":
                    work[check.item] = ItemWork("not-located", whole)
                elif place.state == "empty":
                    work[check.item] = ItemWork("empty", "empty")
                else:
                    stamp = work_digest([cells[i] for i in place.cells])
                    work[check.item] = ItemWork("found", stamp, place.cells)
            elif check.work == "notebook" or not (check.work or self.questions or self._exercises):
                work[check.item] = ItemWork("file", whole)
        known = earlier.result.checks if earlier else ()
        items = self.exercises.items(cells, lesson, known) if self.exercises else []
        alerts = tuple(
            f"`{item.item}` waits. {item.exercise.waits}"
            for item in items
            if item.exercise and item.exercise.waits
        )
        return Grade(
            replace(Result.of(items), findings=notebook_doubts(located)), alerts=alerts, work=work
        )

    @property
    def _manual(self) -> list[ManualCheck]:
        return [check for check in self.assignment.items if isinstance(check, ManualCheck)]

    @property
    def _exercises(self) -> list[ExerciseCheck]:
        return [check for check in self.assignment.items if isinstance(check, ExerciseCheck)]


def notebook_doubts(located: Located) -> tuple[Finding, ...]:
    """A notebook with one of these findings never replaces one without."""
    if located.untouched:
        message = Message(
            "Nothing has been written in the notebook that you handed in. Save your own copy, and "
            "hand that in."
        )
        return (Finding("blank-notebook", message),)
    places = (*located.answers.values(), *located.exercises.values())
    if places and not located.given and all(place.state == "not-located" for place in places):
        message = Message("The notebook that you handed in does not look like this assignment's.")
        return (Finding("other-notebook", message, "note"),)
    return ()
