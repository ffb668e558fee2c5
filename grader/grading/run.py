"""`grader check`. This module is light, so the workers warm up while the rest is imported."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from grader.errors import UsageError, WorkerError
from grader.grading.progress import Progress
from grader.inference.workers import Workers

if TYPE_CHECKING:
    from grader.course import Course
    from grader.grading.batch import Outcome
    from grader.grading.cached import Pool
    from grader.model import ModelFile
    from grader.result import Result
    from grader.spec import Assignment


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
    again: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Grade what `paths` hold, add it to the class, and write the reports under `out/<id>/`.

    With no paths, `assignment` is rescored from its stored predictions. A `trial` records nothing.
    With `again`, these files count even where later ones are known, and `roster` is the only one.
    """
    progress = progress or Progress()
    if not paths and (trial or assignment is None):
        raise UsageError("Give a folder, an archive or a model file to grade.")
    with _pool(jobs, cluster) as pool:
        from grader.gradebook import open_database
        from grader.grading.batch import Batch
        from grader.grading.records import default_reports, gradebook

        if out is None:
            out = default_reports(course, trial)
        with open_database(None) if trial else gradebook(course, progress) as database:
            batch = Batch(course, database, pool, progress, out, again)
            return batch.check([Path(path) for path in paths], assignment, roster)


def grade_files(
    course: Course,
    assignment: Assignment,
    files: Sequence[ModelFile],
    practice: Sequence[str | None] = (),
) -> list[Result]:
    """A result for each file, with its `predictions.txt` if any. Nothing is kept or written."""
    from grader.gradebook import Attempt, open_database
    from grader.grading.digest import model_digest
    from grader.grading.marker import Marker
    from grader.grading.threads import in_threads

    with open_database(None) as database, Workers() as pool:
        marker = Marker.prepare(course, assignment, database, pool)

        def grade(number: int) -> Result:
            file, text = files[number], practice[number] if practice else None
            attempt = marker.mark(Attempt("", model_digest(file), "", practice=text), file)
            if attempt.result is None or attempt.result.status == "error":
                raise WorkerError(f"{file.path}: {' '.join(attempt.alerts)}")
            return attempt.result

        return list(in_threads(grade, range(len(files)), pool.jobs))


def _pool(jobs: int | None, cluster: str | None) -> AbstractContextManager[Pool]:
    if cluster is None:
        return Workers(jobs)
    from grader.inference.cluster import Cluster

    return Cluster(cluster)
