"""`grader verify`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from grader.base.errors import UsageError
from grader.base.files import write_atomically
from grader.course import Course
from grader.engines import NEEDS_TENSORFLOW, NEEDS_TORCH, has_tensorflow, lacks_torch
from grader.exercises.answers import read_notebook
from grader.handout import build
from grader.handout.solution import solution_file, solved, wrong_attempts
from grader.spec import Assignment
from grader.verify.exercises import faults_in_kernel, has_exercises, verify_exercises
from grader.verify.kernel import CellFailed, start_kernel
from grader.verify.trial import MODEL, NOTEBOOK, grade, train
from grader.verify.verification import Verification
from grader.workers.pool import Pool


def verify(course: Course, assignment: Assignment, seeds: int = 1) -> Verification:
    """Execute the solution's notebook, and grade its model, its exercises and the wrong attempts.

    Further seeds skip the lesson's asides, and repeat only the first wrong attempt. No grade and
    no release is recorded. The first seed's notebook and model are kept in `.grader/reference/`.
    """
    if seeds < 1:
        raise UsageError(f"`--seeds` must be 1 or more, not {seeds}.")
    if not has_tensorflow():
        raise UsageError(f"`verify` runs the solution's notebook. {NEEDS_TENSORFLOW}")
    if lacks_torch(assignment.backend):
        raise UsageError(NEEDS_TORCH)
    name, handout = assignment.id, build(course, assignment)
    cells = solved(handout.cells, solution_file(course, name))
    attempts = wrong_attempts(course, name)
    report = None
    if has_exercises(course, handout):
        with Pool(trust_code=True) as workers:  # All of this code is the instructor's own.
            report = verify_exercises(course, handout, workers)
    seeds = seeds if assignment.has_model else 1
    essentials = [cell for cell in cells if not cell.aside]
    with TemporaryDirectory(prefix="grader-verify-") as scratch:
        runs = [(Path(scratch, str(n)), attempts[:1] if n else attempts) for n in range(seeds)]
        with start_kernel() as kernel:
            for seed, (out, tried) in enumerate(runs):
                try:
                    train(kernel, handout, essentials if seed else cells, tried, seed, out)
                except CellFailed as error:
                    where = (
                        f"With seed {seed}, and the cells marked `aside` left out: " if seed else ""
                    )
                    return Verification(assignment, (), f"{where}{error}", report)
        for kept in filter(Path.exists, (runs[0][0] / MODEL, runs[0][0] / NOTEBOOK)):
            write_atomically(
                course.private / "reference" / f"{name}{kept.suffix}", kept.read_bytes()
            )
        if report and not report.faults:
            executed = read_notebook((runs[0][0] / NOTEBOOK).read_bytes())
            report = replace(report, faults=tuple(faults_in_kernel(executed)))
        trials = grade(course, assignment, runs) if assignment.has_model else []
        return Verification(assignment, tuple(trials), exercises=report)
