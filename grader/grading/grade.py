"""Grading one file. This is where grading meets the workers and the scoring."""

from __future__ import annotations

import hashlib
import runpy
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from grader import __version__
from grader.base.errors import (
    Refusal,
    UsageError,
    WorkerError,
    did_you_mean,
)
from grader.base.i18n import Message
from grader.base.model import (
    Engine,
    ModelFile,
)
from grader.course import Course
from grader.data.dataset import Dataset
from grader.diagnosis import assess
from grader.engines import engine_version, has_tensorflow
from grader.gradebook import Database, Grade, PredictionCache
from grader.grading.cached_model import CachedModel, Opener
from grader.grading.own_code import Code, OwnCodeWorkers, unconfined_advice
from grader.grading.shapes import AssignmentShapes
from grader.grading.tables import TableReader, same_answers
from grader.integrity.copies import Pair, find_copies
from grader.integrity.held_out import trained_on_held_out
from grader.modelfile import refusals
from grader.scoring.exam import Exam
from grader.scoring.functions import CheckFunction
from grader.scoring.result import Finding, Result
from grader.scoring.run import ModelRun
from grader.scoring.score import refused, score_table
from grader.spec import Assignment
from grader.spec.checks import FunctionCheck, PracticeCheck
from grader.workers.code_session import Unconfined
from grader.workers.pool import Workers
from grader.workers.protocol import Job

In = TypeVar("In")
Out = TypeVar("Out")

_HOLDS_CONSTANTS = "The file holds arrays of constants beside its weights. Judge whether they count"
_NO_CODE = (
    "This model needs its author's notebook or script. Model files are not kept, so put it beside "
    "the model, and check both again."
)


@dataclass(frozen=True, eq=False)
class Grader:
    """Grades attempts at one assignment."""

    course: Course
    exam: Exam
    database: Database
    pool: Workers | None
    """None where only stored predictions are to be used."""

    @classmethod
    def prepare(
        cls,
        course: Course,
        assignment: Assignment,
        dataset: Dataset,
        database: Database,
        pool: Workers | None,
    ) -> Grader:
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

    def grade(
        self,
        file_hash: str,
        file: ModelFile | Refusal | None,
        texts: Mapping[str, str] | None = None,
        find_code: Callable[[], Code | None] = lambda: None,
    ) -> Grade:
        """Any failure of ours is an `error`, never a zero.

        `file` is a refusal where it could not be unpacked, and None where it is not at hand.
        `texts` holds the attempt's other parts, by name. `find_code` is called only if the model
        needs its author's code.
        """
        grade = self._grade(file_hash, file, texts, None)
        if not (self.assignment.own_code and needs_code(grade.result)):
            return _for_review(grade, _HOLDS_CONSTANTS)
        (finding,) = grade.result.findings
        if (code := find_code()) is None:
            refusal = refusals.with_code_advice(Refusal("review", finding.code, finding.message))
            result = replace(grade.result, findings=(Finding(refusal.code, refusal.message),))
            return replace(grade, result=result, alerts=(*grade.alerts, _NO_CODE))
        try:
            grade = self._grade(file_hash, file if code.sources else None, texts, code)
        except Unconfined as cause:
            return replace(grade, alerts=(unconfined_advice(cause),))
        return _of_own_code(grade, self.assignment)

    def _grade(
        self,
        file_hash: str,
        file: ModelFile | Refusal | None,
        texts: Mapping[str, str] | None,
        code: Code | None,
    ) -> Grade:
        readable = None if isinstance(file, Refusal) else file
        alerts: tuple[str, ...] = ()
        with self.open(file_hash, readable, code=code) as model:
            try:
                if isinstance(file, Refusal):
                    model.remember(file)
                    raise file
                result, alerts = self._assess(model, file_hash, file, texts)
            except Refusal as refusal:
                result = refused(refusal, self.assignment)
                if file is None and model.outdated:
                    alerts = (
                        "The limits or the grader have changed since: check this file again.",
                    )
            except (sqlite3.Error, Unconfined):
                raise
            except Exception as error:
                cause = str(error) if isinstance(error, WorkerError) else f"Grader fault: {error!r}"
                result, alerts = not_graded(self.assignment), (cause,)
            provisional = file is None and (model.outdated or model.lacked_file)
        hashes = {"model": file_hash, **self._hashes} | ({"code": code.hash} if code else {})
        result = replace(result, hashes=hashes)
        return Grade(result, self.stamp, alerts, provisional=provisional)

    def similar_pairs(self, file_hashes: dict[str, str]) -> list[Pair]:
        """The students whose files, given by hash, may be copies of each other or the solution."""
        name = self.assignment.id
        if not self.assignment.integrity.copies:
            return []

        def fingerprint(file_hash: str) -> bytes:
            return PredictionCache(self.database, name, file_hash).fingerprint()

        if self.assignment.takes_table:
            tables = {student: fingerprint(file_hash) for student, file_hash in file_hashes.items()}
            return same_answers({student: data for student, data in tables.items() if data})
        reference, solution = None, ModelFile(self.course.private / "reference" / f"{name}.keras")
        if solution.path.exists():
            file_hash = model_digest(solution)
            with suppress(Refusal, WorkerError), self.open(file_hash, solution) as model:
                _ = model.summary
            reference = fingerprint(file_hash) or None
        prints = {student: fingerprint(file_hash) for student, file_hash in file_hashes.items()}
        return find_copies({student: data for student, data in prints.items() if data}, reference)

    def open(
        self,
        file_hash: str,
        file: ModelFile | None,
        engine: Engine | None = None,
        code: Code | None = None,
    ) -> CachedModel:
        worker: tuple[Opener, Job] | None = None
        if file and self.assignment.takes_table:
            worker = TableReader(self.exam), job_for(file, self.exam)
        elif file and self.pool:
            pool = OwnCodeWorkers(self.pool, code, file_hash, self._private) if code else self.pool
            worker = pool, job_for(file, self.exam, engine)
        runs_on = f"code {code.hash}" if code else engine or ""
        cache = PredictionCache(self.database, self.assignment.id, file_hash, runs_on)
        return CachedModel(cache, self._setup, worker)

    def _assess(
        self,
        model: CachedModel,
        file_hash: str,
        file: ModelFile | None,
        texts: Mapping[str, str] | None,
    ) -> tuple[Result, tuple[str, ...]]:
        summary = model.summary
        if self.assignment.takes_table:
            return score_table(model, self.exam), ()
        with self.open(file_hash, file, "keras") as on_keras:
            # Stored predictions from another setup may come from a machine without TensorFlow.
            can_ask_keras = on_keras.is_stored or (has_tensorflow() and not model.outdated)
            try:
                result = assess(
                    model,
                    self.exam,
                    texts,
                    on_keras=on_keras if can_ask_keras else None,
                    may_predict=model.can_predict_freely,
                )
            except Refusal as refusal:
                if refusal.code in ("input-shape", "output-shape"):
                    raise self._shapes.with_hint(refusal, summary, self.assignment.id) from None
                if refusal.status == "review":  # A passed limit cannot be told from stored outputs.
                    model.remember(refusal)
                raise
        return result, self._integrity_alerts(ModelRun(model, self.exam, result.convention))

    def _integrity_alerts(self, run: ModelRun) -> tuple[str, ...]:
        if not (self.assignment.integrity.trained_on_held_out and self.exam.task.has_classes):
            return ()
        try:
            evidence = trained_on_held_out(
                lambda split, count: ((a := run.predictions(split, count)).given, a.truth)
            )
        except (Refusal, WorkerError):  # Evidence for a person must never change a grade.
            return ("The check for training on the test set could not be run.",)
        return (evidence,) if evidence else ()

    @cached_property
    def _private(self) -> Path | None:
        """A Gradescope bundle has no such file, and its workers try one of their own."""
        file = self.course.private / ".gitignore"
        return file.absolute() if file.exists() else None

    @cached_property
    def _shapes(self) -> AssignmentShapes:
        return AssignmentShapes(self.course)

    @cached_property
    def _hashes(self) -> dict[str, str]:
        return {"spec": spec_digest(self.assignment), "data": self.exam.dataset.digest}

    @cached_property
    def _setup(self) -> str:
        if self.assignment.takes_table:
            return digest(__version__, self._hashes["data"], self.assignment.classes)
        shape, limits = self.exam.dataset.offered, self.assignment.limits
        return digest(engine_version(), limits, shape, self._own_file("layers.py"))

    def _own_file(self, name: str) -> str | None:
        path = self.assignment.folder / name
        return file_digest(path) if path.exists() else None


def needs_code(result: Result) -> bool:
    return "code" in result.hashes or any(f.code in refusals.NEEDS_CODE for f in result.findings)


def _of_own_code(grade: Grade, assignment: Assignment) -> Grade:
    """Tell the instructor, and leave to them whatever may be the fault of our rebuilding."""
    result, doubts = grade.result, []
    if result.summary:
        names = ", ".join(f"`{refusals.shown(name)}`" for name in result.summary.own_code[:8])
        alert = f"This model ran its author's own code: {names}."
        grade = replace(grade, alerts=(*grade.alerts, alert))
    if result.status == "invalid":
        return replace(grade, result=replace(result, status="review", score=None))
    if result.checks and assignment.bottleneck:
        doubts.append("the bottleneck")
    if result.checks and assignment.data.window:  # Each window's target lies in the next window.
        doubts.append("whether it reads its answers from another window of the series")
    return _for_review(grade, "Judge from that code", doubts)


def _for_review(grade: Grade, request: str, doubts: Sequence[str] = ()) -> Grade:
    """Leave the mark to a person, if there are doubts or a check that counts was not judged."""
    checks = grade.result.checks
    unjudged = [
        f"{check.requirement.render()} ({check.max_points:g} pt)"
        for check in checks
        if check.pending and (check.max_points or check.required)
    ]
    if not (unjudged or doubts):
        return grade
    alert = (
        f"{request}: {'; '.join([*unjudged, *doubts])}. The model's other checks earn "
        f"{sum(check.points for check in checks):g}. Give the mark with `grader override`."
    )
    result = replace(grade.result, status="review", score=None)
    return replace(grade, result=result, alerts=(*grade.alerts, alert))


def job_for(file: ModelFile, exam: Exam, engine: Engine | None = None) -> Job:
    layers = exam.assignment.folder / "layers.py"
    custom: Path | None = layers if layers.exists() else None
    return Job(file, exam.assignment.limits, exam.dataset.offered, custom, engine)


def not_handed_in(assignment: Assignment) -> Result:
    message = Message(
        'No model was handed in. Save yours with `model.save("{name}.keras")` and hand in '
        "that file.",
        {"name": assignment.id},
    )
    if assignment.takes_table:
        message = Message(
            "No table of predictions was handed in. Hand in `{name}.csv`.", {"name": assignment.id}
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


def model_digest(file: ModelFile) -> str:
    """A single file's plain SHA-256, so that a student can check it."""
    if file.path.is_file() and file.architecture is None:
        return file_digest(file.path)
    parts = [path for path in (file.path, file.architecture) if path and path.is_file()]
    parts += sorted(p for p in file.path.rglob("*") if p.is_file() and not p.is_symlink())
    return digest(*map(file_digest, parts))


def spec_digest(assignment: Assignment) -> str:
    return digest(assignment.model_dump_json(exclude={"folder", "deadline", "attempts"}))


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def in_threads(
    work: Callable[[In], Out], items: Iterable[In], jobs: int, *, ordered: bool = True
) -> Iterator[Out]:
    """On an error or Ctrl-C, work that has not begun is dropped and nothing is waited for."""
    threads = ThreadPoolExecutor(jobs)
    try:
        futures = [threads.submit(work, item) for item in items]
        for future in futures if ordered else as_completed(futures):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
