"""Which of a course's assignments a model's shapes fit."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from grader.course import Course
from grader.data import input_shape
from grader.errors import Refusal, UsageError
from grader.i18n import Message
from grader.model import Shape, Summary
from grader.scoring.forms import fits
from grader.spec import Assignment


@dataclass(frozen=True, eq=False)
class Shapes:
    course: Course

    def fitting(self, summary: Summary) -> list[str]:
        return [
            assignment.id for assignment, shape in self._known if fits(summary, assignment, shape)
        ]

    def with_hint(self, refusal: Refusal, summary: Summary, assignment: str) -> Refusal:
        if not (others := [name for name in self.fitting(summary) if name != assignment]):
            return refusal
        message = Message(
            "{problem} Its shapes fit the assignment {other}: did you hand in the wrong file?",
            {"problem": refusal.message, "other": " / ".join(f"`{name}`" for name in others)},
        )
        return Refusal(refusal.status, "other-assignment", message)

    @cached_property
    def _known(self) -> list[tuple[Assignment, Shape]]:
        shapes = ((a, input_shape(self.course, a)) for a in valid_assignments(self.course))
        return [(assignment, shape) for assignment, shape in shapes if shape]


def valid_assignments(course: Course) -> list[Assignment]:
    """A spec that is still being written must not stop the grading of another."""
    assignments = []
    for name in course.ids:
        with suppress(UsageError):
            assignments.append(course.assignment(name))
    return assignments
