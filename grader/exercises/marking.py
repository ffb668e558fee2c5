"""Marking a notebook's exercises: whether each trial's verdict stands, or the exercise waits."""

import hashlib
import re
import threading
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from grader.base.errors import WorkerError
from grader.exercises.plan import Place, Plan
from grader.exercises.trials import NO_CODE, Tester, Trial
from grader.scoring.exercise import ExerciseResult
from grader.workers.code_session import Unconfined

VERSION = 3
"""Raise this when a change could alter the outcome of an existing notebook."""

_LACKS = {
    "library": "it needs the library `{}`, which is not installed where the grader runs. Install "
    "it if you know it and trust it, and run `grader check` again",
    "download": "it downloads something, and notebooks have no network. Put that data in the "
    "handout, or mark the exercise by hand",
    "file": "it needs a file, a program or a network that notebooks do not have ({}). Put the "
    "data in the handout, add `train = true` to its check if training writes that file, or mark "
    "the exercise by hand",
    "time": "it ran out of time while it was training or running a model. Raise `cell_seconds` in "
    "the spec's `[limits]`, add `train = true` to its check, or mark the exercise by hand",
    "room": "the grader's temporary folder is on a full disk. Make room there",
    "input": "it asks for typed input. Mark the exercise by hand",
}
_TRAIN = "Add `train = true` to its check, or mark it by hand."


def unconfined_message(cause: object) -> str:
    return (
        f"No student's code was run, because it cannot be confined here: {cause}. The exercises "
        f"wait, and models are graded as usual. To mark them, run the grader in WSL or on a Linux "
        f"machine (5.13 or later, with Landlock), pass --cluster with workers on Linux, or pass "
        f"--trust-code to let the notebooks run with your own access to files and the network."
    )


class ExerciseMarker:
    """Marks the notebooks of one assignment. Any number of threads may use it."""

    def __init__(
        self,
        tester: Tester,
        solution: Plan | None = None,
        solution_results: "Mapping[str, SolutionResult] | None" = None,
    ) -> None:
        """`solution_results` take the place of the solution, where that is not at hand."""
        self.tester, self.suite = tester, tester.suite
        self._solution = solution
        self._lock = threading.Lock()
        self._by_solution = solution_results

    def mark(
        self, plan: Plan, earlier: Mapping[str, ExerciseResult] | None = None
    ) -> dict[str, ExerciseResult]:
        """An earlier result is kept if its notebook, tests and handout are still the same."""
        stamps = {name: self._stamp(plan, name) for name in plan.places}
        kept = {
            name: result
            for name, result in (earlier or {}).items()
            if result.stamp == stamps.get(name) and not (result.waits and self.tester.workers)
        }
        stale = [name for name in plan.places if name not in kept]
        try:
            trials = self.tester.trials(plan, stale)
            fresh = {name: self._result(plan, name, trial) for name, trial in trials.items()}
        except Unconfined as cause:
            self.tester.unconfined = str(cause)
            fresh = {name: ExerciseResult(name, waits=unconfined_message(cause)) for name in stale}
        except WorkerError as error:
            fresh = {name: ExerciseResult(name, waits=str(error)) for name in stale}
        return {name: replace((kept | fresh)[name], stamp=stamps[name]) for name in plan.places}

    def _result(self, plan: Plan, name: str, trial: Trial) -> ExerciseResult:
        tests = tuple(trial.results.values())
        waits: str | None
        if trial.passed and (inherited := self._inherited_name(plan, name, trial.place)):
            is_blank = all(cell.slot == name for cell in plan.cells if cell.number in trial.place)
            if is_blank and trial.passed < len(tests):
                return ExerciseResult(name, tuple(test.failure(NO_CODE) for test in trial.results))
            waits = (
                f"Its own cell has no answer, and its tests pass on `{inherited}` as another "
                f"exercise defines it. Mark it by hand."
            )
            return ExerciseResult(name, waits=waits)
        if trial.contested:
            waits = (
                "The notebook has several answers that only the hidden tests tell apart, and the "
                "best is not the last. Mark it by hand."
            )
            return ExerciseResult(name, waits=waits)
        is_answered = any(cell.written and cell.number in trial.place for cell in plan.cells)
        if is_answered and (waits := self._doubt_about_training(name)):
            return ExerciseResult(name, waits=waits)
        if waits := self._doubt_about_claims(name, trial):
            return ExerciseResult(name, waits=waits)
        if trial.passed == len(tests):
            return ExerciseResult(name, tests)
        problems = tuple(dict.fromkeys(trial.explanation.errors[:20]))[:5]
        doubt = reason_to_wait(trial) or self._doubt_about_tests(name, trial)
        return ExerciseResult(name, tests, tuple(error.message for error in problems), doubt)

    def _inherited_name(self, plan: Plan, name: str, place: Place) -> str | None:
        """If no answer was written here, a name that the tests share with another exercise."""
        asked = self.suite.names_asked([name])
        for cell in plan.cells:
            is_candidate = cell.written and cell.number in place and cell.slot in (name, None)
            if is_candidate and (cell.slot or any(map(cell.defines, asked))):
                return None
        shared = set(self.suite.names_asked(set(self.suite.exercises) - {name}))
        others = [cell for cell in plan.cells if cell.written and cell.slot != name]
        return next((n for n in asked if n in shared and any(c.defines(n) for c in others)), None)

    def solution_results(self) -> "Mapping[str, SolutionResult]":
        """How the solution fares in each exercise. It is run at most once."""
        with self._lock:
            if self._by_solution is None:
                self._by_solution = self._try_solution(self._solution) if self._solution else {}
            return self._by_solution

    def _try_solution(self, plan: Plan) -> "dict[str, SolutionResult]":
        trials = self.tester.trials
        usual = trials(plan, plan.places)
        spoilt = trials(replace(plan, spoil=True), plan.places) if _calls_fit(plan) else {}
        return {
            name: SolutionResult(
                trial.failed, spoilt[name].failed if spoilt else (), trial.is_confirmed
            )
            for name, trial in usual.items()
        }

    def _doubt_about_training(self, name: str) -> str | None:
        """Such a test could pass a wrong answer or fail a right one, so no verdict stands."""
        if self._solution and not _calls_fit(self._solution):
            return None
        solution = self.solution_results().get(name)
        return solution.need_for_training() if solution else None

    def _doubt_about_claims(self, name: str, trial: Trial) -> str | None:
        """Where the solution's figures cannot be confirmed either, the exercise asks for that."""
        if trial.is_confirmed:
            return None
        if (solution := self.solution_results().get(name)) and not solution.is_confirmed:
            return None
        return (
            "It passes a test of a model's shapes or parameters, but the grader cannot confirm "
            "them from the model's layers, which may be the student's own. Mark it by hand."
        )

    def _doubt_about_tests(self, name: str, trial: Trial) -> str | None:
        """A test that the solution itself fails here is no evidence against a student."""
        if (solution := self.solution_results().get(name)) is None:
            untrained = trial.explanation.tests_outcome
            return f"Its tests look at what training gives. {_TRAIN}" if untrained else None
        shared = (test for test in solution.failed if test in trial.failed)
        return next(map(_solution_fails, shared), None)

    def _stamp(self, plan: Plan, name: str) -> str:
        work, job = (plan.cells, plan.places[name], name in plan.trained), self.tester.job
        limits = asdict(job.limits), job.backend
        setting = VERSION, job.key, limits, self.tester.language, self.suite.digest(name)
        return hashlib.sha256(ascii((work, setting)).encode()).hexdigest()[:32]


def _calls_fit(plan: Plan) -> bool:
    return any(re.search(r"\.fit\b", cell.source) for cell in plan.cells)


def _solution_fails(test: str) -> str:
    return (
        f"The solution also fails the test `{test}`, and `grader verify` says why. If the test "
        f"needs a trained model, add `train = true` to its check."
    )


@dataclass(frozen=True)
class SolutionResult:
    """What the solution shows about one exercise's tests, which are given by their names."""

    failed: tuple[str, ...]
    failed_when_spoilt: tuple[str, ...]
    """With unusable results from each skipped `fit`."""
    is_confirmed: bool

    def need_for_training(self) -> str | None:
        for test in self.failed_when_spoilt:
            if test not in self.failed:
                return (
                    f"The test `{test}` looks at what training gives, and `fit` is skipped. Add "
                    f"`train = true` to the check of the exercise that calls `fit`."
                )
        return next(map(_solution_fails, self.failed_when_spoilt), None)


def reason_to_wait(trial: Trial) -> str | None:
    """Why its failure may be the fault of this machine, or of skipping `fit`."""
    for error in (*trial.explanation.errors, trial.lacks):
        if error and error.lacks and error.lacks[0] in _LACKS:
            what = "".join(filter(str.isprintable, error.lacks[1][:200]))
            return f"The notebook failed because {_LACKS[error.lacks[0]].format(what)}."
    if trial.explanation.needs_training is not None:
        return f"The notebook may have failed only because nothing was trained. {_TRAIN}"
    return None
