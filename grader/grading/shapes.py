"""Which of a course's assignments a model could be for, to judge by its shapes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from grader.base.errors import (
    Refusal,
    UsageError,
    WorkerError,
)
from grader.base.i18n import Message
from grader.base.limits import Limits
from grader.base.model import (
    ModelFile,
    Shape,
    Summary,
    same_layout,
)
from grader.course import Course
from grader.data.load import input_shape, target_count
from grader.engines import engine_version
from grader.gradebook import Database, PredictionCache
from grader.grading.cached_model import CachedModel
from grader.scoring.run import fits
from grader.spec import Assignment
from grader.workers.pool import Workers
from grader.workers.protocol import Job


@dataclass(frozen=True, eq=False)
class AssignmentShapes:
    """Tells which of a course's assignments a model's shapes fit."""

    course: Course
    _target_counts: dict[str, int] = field(default_factory=dict)

    def fitting(self, summary: Summary) -> list[str]:
        return [
            assignment.id
            for assignment, shape in self._known
            if not assignment.takes_table
            and same_layout(summary.input_shape, shape)
            and fits(summary, assignment.task_kind, shape, self._targets(assignment))
        ]

    def _targets(self, assignment: Assignment) -> int:
        if assignment.id not in self._target_counts:
            count = 1
            with suppress(UsageError):  # A fault in its data is reported when it is graded.
                count = target_count(self.course, assignment)
            self._target_counts[assignment.id] = count
        return self._target_counts[assignment.id]

    def fitting_file(
        self, file: ModelFile, file_hash: str, database: Database, pool: Workers
    ) -> list[str]:
        """A file that cannot be opened fits none."""
        cache, job = PredictionCache(database, "", file_hash), Job(file, Limits(), None)
        try:
            with CachedModel(cache, engine_version(), (pool, job)) as model:
                is_open = any(spec.open_axes for spec in model.summary.inputs)
                return [] if is_open else self.fitting(model.summary)
        except (Refusal, WorkerError):
            return []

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
