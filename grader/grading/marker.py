"""Grading one attempt at one assignment."""

import runpy
import sqlite3
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from grader import __version__
from grader.course import Course
from grader.data import load_dataset, require_released
from grader.dataset import Dataset
from grader.errors import Refusal, UsageError, WorkerError
from grader.gradebook import Attempt, Database, Store
from grader.grading.cached import CachedModel, Pool
from grader.grading.digest import digest, file_digest, spec_digest
from grader.grading.shapes import Shapes
from grader.i18n import Message
from grader.inference.workers import Job, engine_version
from grader.integrity.held_out import trained_on_held_out
from grader.model import Engine, ModelFile
from grader.result import Finding, Result
from grader.scoring import Exam, assess, refused
from grader.scoring.functions import CheckFunction
from grader.scoring.sitting import Sitting
from grader.spec import Assignment
from grader.spec.base import did_you_mean
from grader.spec.checks import FunctionCheck, PracticeCheck


@dataclass(frozen=True, eq=False)
class Marker:
    course: Course
    exam: Exam
    database: Database
    pool: Pool | None
    """None where only stored predictions are to be used."""

    @classmethod
    def prepare(
        cls, course: Course, assignment: Assignment, database: Database, pool: Pool | None
    ) -> "Marker":
        return cls.on(course, assignment, load_dataset(course, assignment), database, pool)

    @classmethod
    def of_record(
        cls, course: Course, assignment: Assignment, database: Database, pool: Pool | None = None
    ) -> "Marker":
        """For grades that students receive: the data must be what they were given."""
        marker = cls.prepare(course, assignment, database, pool)
        require_released(course, assignment, marker.exam.dataset)
        return marker

    @classmethod
    def on(
        cls,
        course: Course,
        assignment: Assignment,
        dataset: Dataset,
        database: Database,
        pool: Pool | None,
    ) -> "Marker":
        unlabelled = dataset.practice is None or dataset.practice.y.min() < 0
        if (
            unlabelled
            and dataset.held_out is not None
            and any(
                isinstance(check, PracticeCheck) and (check.points or check.required)
                for check in assignment.checks
            )
        ):
            raise UsageError(
                f"{assignment.folder / 'assignment.toml'}: a `practice_accuracy` check cannot "
                f"count, because this data has no labelled practice examples."
            )
        return cls(course, Exam(assignment, dataset, _functions(assignment)), database, pool)

    @property
    def assignment(self) -> Assignment:
        return self.exam.assignment

    @cached_property
    def stamp(self) -> str:
        """Changes whenever a result could."""
        # A check function may read any file that lies beside it.
        beside = sorted(self.assignment.folder.iterdir()) if self.exam.functions else []
        own = [self._own_file(path.name) for path in beside if path.is_file()]
        return digest(self._hashes, own, self._setup, __version__)

    def mark(self, attempt: Attempt, file: ModelFile | Refusal | None) -> Attempt:
        """The attempt with its result. Any failure of ours is an `error`, never a zero.

        `file` is a refusal where it could not be unpacked, and None where it is not at hand.
        """
        readable = None if isinstance(file, Refusal) else file
        alerts: tuple[str, ...] = ()
        with self.open(attempt.model, readable) as model:
            try:
                if isinstance(file, Refusal):
                    model.remember(file)
                    raise file
                result, alerts = self._assess(model, attempt, file)
            except Refusal as refusal:
                result = refused(refusal, self.assignment)
                if file is None and model.outdated:
                    alerts = (
                        "The limits or the grader have changed since: check this file again.",
                    )
            except sqlite3.Error:
                raise
            except Exception as error:
                cause = str(error) if isinstance(error, WorkerError) else f"Grader fault: {error!r}"
                result, alerts = not_graded(self.assignment), (cause,)
            # Without a stamp, a result from another setup is redone as soon as the file is back.
            stamp = "" if file is None and model.outdated else self.stamp
        result = replace(result, hashes={"model": attempt.model, **self._hashes})
        return replace(attempt, result=result, graded_by=stamp, alerts=alerts)

    def open(self, model: str, file: ModelFile | None, engine: Engine | None = None) -> CachedModel:
        worker = None
        if file and self.pool:
            worker = self.pool, job_for(file, self.exam, engine)
        store = Store(self.database, self.assignment.id, model, engine or "")
        return CachedModel(store, self._setup, worker)

    def _assess(
        self, model: CachedModel, attempt: Attempt, file: ModelFile | None
    ) -> tuple[Result, tuple[str, ...]]:
        summary = model.summary
        with self.open(attempt.model, file, "keras") as referee:
            try:
                result = assess(
                    model,
                    self.exam,
                    attempt.practice,
                    referee=referee,
                    may_probe=model.answers_freely,
                )
            except Refusal as refusal:
                if refusal.code in ("input-shape", "output-shape"):
                    raise self._shapes.with_hint(refusal, summary, self.assignment.id) from None
                if refusal.status == "review":  # Out of time, say: no answer will tell that again.
                    model.remember(refusal)
                raise
        return result, self._integrity_alerts(Sitting(model, self.exam, result.convention))

    def _integrity_alerts(self, sitting: Sitting) -> tuple[str, ...]:
        if not self.assignment.integrity.trained_on_held_out:
            return ()
        try:
            evidence = trained_on_held_out(
                lambda split, count: ((a := sitting.answers(split, count)).given, a.truth)
            )
        except (Refusal, WorkerError):  # Evidence for a person must never change a grade.
            return ("The check for training on the test set could not be run.",)
        return (evidence,) if evidence else ()

    @cached_property
    def _shapes(self) -> Shapes:
        return Shapes(self.course)

    @cached_property
    def _hashes(self) -> dict[str, str]:
        return {"spec": spec_digest(self.assignment), "data": self.exam.dataset.digest}

    @cached_property
    def _setup(self) -> str:
        shape, limits = self.exam.dataset.input_shape, self.assignment.limits
        return digest(engine_version(), limits, shape, self._own_file("layers.py"))

    def _own_file(self, name: str) -> str | None:
        path = self.assignment.folder / name
        return file_digest(path) if path.exists() else None


def job_for(file: ModelFile, exam: Exam, engine: Engine | None = None) -> Job:
    layers = exam.assignment.folder / "layers.py"
    custom: Path | None = layers if layers.exists() else None
    return Job(file, exam.assignment.limits, exam.dataset.input_shape, custom, engine)


def not_handed_in(assignment: Assignment) -> Result:
    message = Message(
        'No model was handed in. Save yours with `model.save("{name}.keras")` and hand in '
        "that file.",
        {"name": assignment.id},
    )
    return Result("missing", 0.0, assignment.max_score, findings=(Finding("missing", message),))


def not_graded(assignment: Assignment) -> Result:
    message = Message(
        "The grader could not finish with your file. This is not your fault and costs you "
        "nothing: it will be tried again."
    )
    return Result("error", None, assignment.max_score, findings=(Finding("error", message),))


def _functions(assignment: Assignment) -> dict[str, CheckFunction]:
    names = [check.function for check in assignment.checks if isinstance(check, FunctionCheck)]
    if not names:
        return {}
    path = assignment.folder / "checks.py"
    try:
        defined = {
            key: value for key, value in runpy.run_path(str(path)).items() if callable(value)
        }
    except Exception as error:
        raise UsageError(f"{path} could not be loaded: {error!r}") from error
    for name in names:
        if name not in defined:
            raise UsageError(f"{path} has no function `{name}`. {did_you_mean(name, defined)}")
    return {name: defined[name] for name in names}
