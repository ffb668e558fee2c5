"""Whether an assignment's tests tell right from wrong, tried as `check` would run them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from grader.base.cells import Cell
from grader.base.errors import UsageError
from grader.course import Course
from grader.exercises.answers import NotebookCell
from grader.exercises.marking import reason_to_wait
from grader.exercises.plan import cells_of
from grader.exercises.suite import Suite
from grader.exercises.trials import Trial
from grader.grading.exercises import ExerciseGrader, exercise_checks, suite_files
from grader.grading.grade import in_threads
from grader.handout import Handout
from grader.handout.solution import sections, solution_file, solved
from grader.workers.pool import Workers


@dataclass(frozen=True)
class ExerciseReport:
    summary: str
    faults: tuple[str, ...]


@dataclass(frozen=True)
class _Answer:
    """A section of `wrong_answers.py` or `right_answers.py`."""

    slot: str
    label: str
    source: str
    right: bool


def has_exercises(course: Course, handout: Handout) -> bool:
    files = suite_files(course, handout.assignment)
    return bool(exercise_checks(handout.assignment)) or any(path.exists() for path in files)


def verify_exercises(course: Course, handout: Handout, workers: Workers) -> ExerciseReport:
    """The solution passes every test, the handout earns nothing, and stated answers are judged so.

    Exercises that earn no points are tried too, because students check themselves on them.
    """
    assignment, lesson = handout.assignment, handout.cells
    suite = Suite(suite_files(course, assignment))
    scored = [check.item for check in exercise_checks(assignment)]
    names = list(dict.fromkeys([*scored, *suite.exercises]))
    grader = ExerciseGrader(course, assignment, workers, names)
    solution = solved(lesson, solution_file(course, assignment.id))
    answers = list(_stated_answers(course, assignment.id, names))

    def tried(job: tuple[Sequence[Cell], list[str]]) -> dict[str, Trial]:
        cells, wanted = job
        return grader.marker.tester.trials(grader.plan(cells_of(cells), lesson, wanted), wanted)

    jobs = [(solution, names), (lesson, names)] + [
        ([replace(c, source=a.source) if c.slot == a.slot else c for c in solution], [a.slot])
        for a in answers
    ]
    starters = {cell.slot: cell for cell in lesson}
    jobs += [([starters[n] if c.slot == n else c for c in solution], [n]) for n in scored]
    by_solution, by_handout, *others = in_threads(tried, jobs, workers.jobs)
    others, left_blank = others[: len(answers)], others[len(answers) :]
    faults = [
        line
        for name, trial in by_solution.items()
        for line in _failures(f"The solution to `{name}`", name, trial)
    ]
    for name, result in grader.marker.solution_results().items():
        if not result.failed and (need := result.need_for_training()):
            faults.append(f"`{name}` cannot be marked. {need}")
    for name, trial in by_handout.items():
        passed = [f"`{result.name}`" for result in trial.results.values() if result.passed]
        if passed and ((name in scored and trial.points) or len(passed) == len(trial.results)):
            faults.append(f"The untouched handout passes {', '.join(passed)} of `{name}`.")
    for name, trials in zip(scored, left_blank, strict=True):
        passed = [f"`{result.name}`" for result in trials[name].results.values() if result.passed]
        if passed and not by_handout[name].passed:
            faults.append(
                f"With only `{name}` left blank, the solution passes its {', '.join(passed)}."
            )
    for answer, trials in zip(answers, others, strict=True):
        trial, which = trials[answer.slot], f"answer `{answer.label}` to `{answer.slot}`"
        if answer.right:
            faults += _failures(f"The right {which}", answer.slot, trial)
        elif trial.passed == len(trial.results):
            faults.append(f"The wrong {which} passes every test.")
    right = sum(answer.right for answer in answers)
    summary = (
        f"Exercises: {len(names)}. Tests: {len(suite.tests)}. They were tried on the solution, the "
        f"untouched handout and the stated answers ({len(answers) - right} wrong, {right} right)."
    )
    return ExerciseReport(summary, tuple(faults))


def faults_in_kernel(cells: Sequence[NotebookCell]) -> Iterator[str]:
    """What `lab.check` held against the solution when its notebook really ran and trained."""
    for cell in cells:
        printed = "".join(output.get("text", "") for output in cell["outputs"])
        if re.search(r'lab\.check\("[\w-]+"\)', cell["source"]) and printed.startswith("✗"):
            yield f"In a student's kernel, the solution gets: {' '.join(printed.split())}"


def _failures(who: str, name: str, trial: Trial) -> Iterator[str]:
    failed = [test for test, result in trial.results.items() if not result.passed]
    for test in failed:
        yield f"{who} fails `{test.name}`. {trial.causes.get(test, '')}".rstrip()
    if failed:
        yield from (f"  {error.message.render()}" for error in trial.explanation.errors)
        if reason := reason_to_wait(trial):
            yield f"  {reason}"
        elif trial.explanation.tests_outcome:
            yield f"  If the test needs a trained model, give `{name}` `train = true` in the spec."


def _stated_answers(course: Course, assignment: str, names: list[str]) -> Iterator[_Answer]:
    for kind in ("wrong", "right"):
        path = solution_file(course, assignment).with_name(f"{kind}_answers.py")
        for number, (heading, source) in enumerate(sections(path), 1):
            slot, _, label = heading.partition(" ")
            if slot not in names:
                raise UsageError(
                    f"{path}: `# %% {heading}` must start with an exercise that has tests: "
                    f"{', '.join(names)}."
                )
            yield _Answer(slot, label or str(number), source, kind == "right")
