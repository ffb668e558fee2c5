"""Where a course keeps its gradebook and its reports."""

import shutil
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

from grader.course import Course
from grader.files import write_atomically
from grader.gradebook import Database, open_database
from grader.grading.progress import Progress


def gradebook_path(course: Course) -> Path:
    return course.private / "gradebook.sqlite"


def default_reports(course: Course, trial: bool) -> Path:
    """A trial never overwrites a real class's reports, and leaves none of its own among them."""
    reports = course.root / "reports"
    if trial and gradebook_path(course).exists():
        return reports / "trial"
    only_trials = reports / ".trial"
    if trial and not reports.exists():
        write_atomically(only_trials, "")
    elif not trial and only_trials.exists():
        only_trials.unlink()
        if not gradebook_path(course).exists():
            for pages in reports.glob("*/students"):
                shutil.rmtree(pages)
    return reports


def gradebook(course: Course, progress: Progress | None = None) -> AbstractContextManager[Database]:
    """Waits for any other run that has it open."""

    @cache
    def say_once() -> None:
        (progress or Progress()).say("Another run is using the gradebook; waiting for it to end.")

    return open_database(gradebook_path(course), say_once)
