"""An assignment's exercise items: its tests, its handout and its solution, brought together."""

import hashlib
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from grader.base.cells import Cell
from grader.base.errors import UsageError, did_you_mean
from grader.base.i18n import Message
from grader.base.zips import read_zip, zipped
from grader.course import Course
from grader.engines import NEEDS_TENSORFLOW
from grader.exercises.answers import NotebookCell
from grader.exercises.marking import VERSION, ExerciseMarker, SolutionResult
from grader.exercises.plan import Plan, cells_of, plan
from grader.exercises.suite import HIDDEN, PUBLIC, Suite, digest_of_files_beside
from grader.exercises.trials import Tester
from grader.gradebook.standing import Standing
from grader.handout import Handout, build
from grader.handout.solution import solution_file, solved
from grader.scoring.exercise import ExerciseResult
from grader.scoring.items import item_result, waiting
from grader.scoring.result import CheckResult
from grader.selfcheck.exercises import LIBRARIES
from grader.spec import Assignment
from grader.spec.checks import ExerciseCheck
from grader.workers.code_session import CodeJob
from grader.workers.pool import Workers


def exercise_checks(assignment: Assignment) -> list[ExerciseCheck]:
    return [check for check in assignment.checks if isinstance(check, ExerciseCheck)]


def suite_files(course: Course, assignment: Assignment) -> tuple[Path, Path]:
    return assignment.folder / PUBLIC, solution_file(course, assignment.id).with_name(HIDDEN)


@dataclass(frozen=True)
class Materials:
    """What marking needs from the course. A Gradescope bundle carries all but the solution."""

    tests: tuple[Path, Path]
    files: Mapping[str, bytes]
    """What a worker's scratch folder starts with."""
    lesson: Sequence[Cell]
    solution: Sequence[Cell] = ()
    solution_results: Mapping[str, SolutionResult] | None = None
    """A bundle carries these in place of the solution."""

    @classmethod
    def of(cls, course: Course, assignment: Assignment) -> "Materials":
        handout = build(course, assignment)
        try:
            solution = solved(handout.cells, solution_file(course, assignment.id))
        except UsageError:
            solution = ()
        files = _files_for_worker(handout)
        return cls(suite_files(course, assignment), files, handout.cells, solution)

    def suite(self, exercises: Sequence[str]) -> Suite:
        """Raises UsageError if the tests cannot be loaded, or do not fit the lesson."""
        suite, slots = Suite(self.tests), [cell.slot for cell in self.lesson if cell.slot]
        for name in (*exercises, *suite.exercises):
            if name not in slots:
                raise UsageError(
                    f"The lesson in {self.tests[0].parent} has no `slot={name}`, which its spec or "
                    f"its tests name as an exercise. {did_you_mean(name, slots)}".rstrip()
                )
            if name not in suite.exercises:
                raise UsageError(
                    f"The exercise `{name}` has no tests. Give it one, marked "
                    f'`@pytest.mark.exercise("{name}")`, in {self.tests[0]} or {self.tests[1]}.'
                )
        return suite


class ExerciseGrader:
    """Any number of threads may use it. Nothing is loaded until a notebook needs marking."""

    def __init__(
        self,
        course: Course,
        assignment: Assignment,
        workers: Workers | None,
        names: Sequence[str] | None = None,
        materials: Materials | None = None,
    ) -> None:
        """`names` are the exercises to test; by default, those that the spec gives points."""
        self._course, self._assignment, self._workers = course, assignment, workers
        self._checks = exercise_checks(assignment)
        self._names = [check.item for check in self._checks] if names is None else names
        self._materials = materials
        self._lock = threading.Lock()
        self._marker: ExerciseMarker | UsageError | None = None
        self._waiting: dict[str, list[str]] = {}

    def items(
        self,
        cells: Sequence[NotebookCell],
        lesson: Sequence[Cell],
        earlier: Sequence[CheckResult] = (),
    ) -> list[CheckResult]:
        """One item for each exercise of the spec. `earlier` results are kept where they hold."""
        known = {item.item: item.exercise for item in earlier if item.exercise}
        try:
            results = self.marker.mark(self.plan(cells, lesson), known)
        except UsageError as error:
            results = {name: ExerciseResult(name, waits=str(error)) for name in self._names}
        for result in results.values():
            if result.waits and result.waits != NEEDS_TENSORFLOW:  # `class_notes` reports that.
                self._waiting.setdefault(result.waits, []).append(result.name)
        return [exercise_item(check, results[check.item]) for check in self._checks]

    @property
    def stamp(self) -> list[object]:
        """What can change an exercise's mark, besides the spec and the lesson."""
        files = suite_files(self._course, self._assignment)
        tests = [path.read_bytes() for path in files if path.exists()]
        return [VERSION, *tests, digest_of_files_beside(files)]

    def notes(self, before: Sequence[Standing], after: Sequence[Standing]) -> list[str]:
        """The changed marks that no score shows yet, and each reason for waiting once."""
        old = {(s.student.id, c.item): c for s in before for c in s.result.checks if c.exercise}
        blank = {s.student.id for s in (*before, *after) if s.score is None}
        notes = [
            f"Changed: {s.student.id} `{new.item}` {earlier.points:g} -> {new.points:g}"
            for s in after
            for new in s.result.checks
            if s.student.id in blank and (earlier := old.get((s.student.id, new.item)))
            if earlier.points != new.points and not (earlier.pending or new.pending)
        ]
        for reason, names in sorted(self._waiting.items()):
            counts = ", ".join(f"{n} × `{name}`" for name, n in Counter(names).items())
            notes.append(f"Not marked yet: {counts}. {reason}")
        return notes

    def plan(
        self, cells: Sequence[NotebookCell], lesson: Sequence[Cell], names: Sequence[str] = ()
    ) -> Plan:
        trained = [check.item for check in self._checks if check.train]
        return plan(cells, lesson, names or self._names, trained)

    @property
    def marker(self) -> ExerciseMarker:
        with self._lock:
            try:
                self._marker = self._marker or self._prepare()
            except UsageError as error:
                self._marker = error
        if isinstance(self._marker, UsageError):
            raise UsageError(str(self._marker))
        return self._marker

    def _prepare(self) -> ExerciseMarker:
        assignment, workers = self._assignment, self._workers
        if workers:
            workers.expect_code(assignment.backend)
        given = self._materials or Materials.of(self._course, assignment)
        suite, key = given.suite(self._names), hashlib.sha256()
        for name, content in sorted(given.files.items()):
            key.update(name.encode() + hashlib.sha256(content).digest())
        private = next(path for path in reversed(given.tests) if path.exists()).absolute()
        trusted = bool(workers and workers.trust_code)
        job = CodeJob(
            assignment.limits,
            key.hexdigest(),
            lambda: given.files,
            private,
            trusted,
            assignment.backend,
        )
        solution = self.plan(cells_of(given.solution), given.lesson) if given.solution else None
        tester = Tester(workers, job, suite, assignment.language)
        return ExerciseMarker(tester, solution, given.solution_results)


def _files_for_worker(handout: Handout) -> Mapping[str, bytes]:
    """The handout without its notebook, and its kit without the tests and the libraries."""
    name = handout.assignment.id
    files = {path: data for path, data in handout.files.items() if path != f"{name}.ipynb"}
    kit = read_zip(files[f"{name}_selfcheck.zip"])
    unwanted = ("grader/", f"{LIBRARIES}/", PUBLIC)
    members = {path: data for path, data in kit.items() if not path.startswith(unwanted)}
    return files | {f"{name}_selfcheck.zip": zipped(members)}


def exercise_item(check: ExerciseCheck, result: ExerciseResult) -> CheckResult:
    if result.waits:
        return replace(waiting(check, Message("not graded yet")), exercise=result)
    measured = Message(
        "{passed} of {total} tests passed", {"passed": result.passed, "total": len(result.tests)}
    )
    share = float(result.passed == len(result.tests)) if check.all_or_nothing else result.share
    item = item_result(check, check.points * share, measured, details=list(result.lines()))
    return replace(item, met=share == 1, exercise=result)
