"""Where a course keeps its gradebook."""

from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

from grader.course import Course
from grader.gradebook import Database, open_database
from grader.grading.progress import Progress


def gradebook_path(course: Course) -> Path:
    return course.private / "gradebook.sqlite"


def gradebook(course: Course, progress: Progress | None = None) -> AbstractContextManager[Database]:
    """Waits for any other run that has it open."""

    @cache
    def say_once() -> None:
        (progress or Progress()).say("Another run is using the gradebook; waiting for it to end.")

    return open_database(gradebook_path(course), say_once)
