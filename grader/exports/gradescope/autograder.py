"""Grading one submission inside Gradescope's container: `python -m` this, with `/autograder`."""

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from grader.base.errors import Refusal, WorkerError
from grader.base.files import write_atomically
from grader.base.i18n import Message
from grader.course import Course
from grader.data.dataset import Dataset
from grader.exercises.answers import closest_lesson, locate, read_notebook
from grader.exports.gradescope.bundle import TRUST_CODE, unpack, unpack_exercises
from grader.exports.gradescope.results import (
    Json,
    exercise_results,
    model_results,
    one_of,
    together,
    with_stand_in,
)
from grader.gradebook import Attempt, Grade, StoredPart, open_database
from grader.grading.attempts import DocumentHistory, History
from grader.grading.documents import notebook_doubts
from grader.grading.exercises import ExerciseGrader, exercise_checks
from grader.grading.grade import Grader, model_digest, not_handed_in
from grader.grading.own_code import CodeFinder
from grader.intake import collect
from grader.intake.submission import Submission, texts_of
from grader.scoring.items import lost, waiting
from grader.scoring.result import Result
from grader.spec.assignment import Assignment, Integrity
from grader.workers.pool import Pool


def grade(root: Path) -> Json:
    """Raises where the grader fails, which leaves the results of an unfinished run in place."""
    source, earlier_score = root / "source", _earlier_score(root)
    if earlier_score:
        _write(
            root, json.loads((source / "unfinished.json").read_bytes()) | {"score": earlier_score}
        )
    assignment, dataset = unpack(source)
    # Lateness is left to Gradescope.
    settings = {"integrity": Integrity(copies=False), "deadline": None}
    assignment = assignment.model_copy(update=settings)
    name, course, exercises = assignment.id, Course(source), exercise_checks(assignment)
    wanted = ["table"] * assignment.takes_table + ["notebook"] * bool(exercises)
    trusted, parts = (source / TRUST_CODE).exists(), []
    with TemporaryDirectory() as scratch:
        gather = partial(
            collect,
            [root / "submission"],
            assignment_ids=[name],
            limits=assignment.limits,
            assignment=name,
            student="-",
        )
        found = gather(scratch=Path(scratch), documents={name: wanted}).submissions
        code, nothing = CodeFinder(gather, Path(scratch), [name]), Submission(found[0].student)
        models = [s for one in found if one.part == "model" for s in (one, *one.alternatives)]
        notebooks = [submission for submission in found if submission.part == "notebook"]
        # One pool after the other, so that TensorFlow is never in the container's memory twice.
        if dataset:
            with Pool(1, trust_code=trusted) as pool:
                judge = partial(_model, course, assignment, dataset, pool, code)
                parts.append(_counting(assignment, models or [nothing], judge))
        if exercises:
            with Pool(1, trust_code=trusted) as pool:
                judge = partial(_notebook, course, assignment, pool)
                parts.append(_counting(assignment, notebooks or [nothing], judge))
    return with_stand_in(together(parts), assignment.language, earlier_score)


def _earlier_score(root: Path) -> float:
    """That of the student's last submission on which the autograder ran."""
    if not (path := root / "submission_metadata.json").exists():
        return 0
    earlier = json.loads(path.read_bytes()).get("previous_submissions") or []
    ran = [submission for submission in earlier if not submission.get("autograder_error")]
    ran.sort(key=lambda submission: datetime.fromisoformat(submission["submission_time"]))
    return float(ran[-1].get("score") or 0) if ran else 0


def _counting(
    assignment: Assignment,
    submissions: list[Submission],
    judge: Callable[[Submission], tuple[Result, Json]],
) -> Json:
    """Grade each of a student's models, or notebooks, and choose among them as `check` does."""
    if len(submissions) == 1:
        return judge(submissions[0])[1]
    names, part = [submission.file_name for submission in submissions], submissions[0].part
    results, options = zip(*(judge(replace(s, passed_over=())) for s in submissions), strict=True)
    attempts = [Attempt("-", {part: StoredPart(n, hash=n)}, i) for i, n in enumerate(names)]
    grades = dict(enumerate(map(Grade, results)))
    history = History if part == "model" else DocumentHistory
    verdict = history("-", attempts, grades, assignment, None, {}).verdict()
    counting = verdict.attempt.number if verdict.attempt and not verdict.question else None
    return one_of(names, options, counting, assignment)


def _model(
    course: Course,
    assignment: Assignment,
    dataset: Dataset,
    pool: Pool,
    code: CodeFinder,
    submission: Submission,
) -> tuple[Result, Json]:
    if (file := submission.file) is None:
        result = not_handed_in(assignment)
        return result, model_results(assignment, submission, result, None)
    file_hash = model_digest(file)
    with open_database(None) as database:

        def judged(data: Dataset) -> Result:
            grader = Grader.prepare(course, assignment, data, database, pool)
            grade = grader.grade(
                file_hash,
                submission.refusal or file,
                texts_of(submission.parts),
                partial(code.beside, submission, assignment.id),
            )
            if grade.result.status == "error":
                raise WorkerError(" ".join(grade.alerts))
            return grade.result

        if assignment.takes_table:  # Nothing but its form can be shown before the due date.
            public = judged(dataset)
            if public.status in ("passed", "failed"):
                return public, model_results(assignment, submission, Result.of([]), public)
        else:
            public = judged(replace(dataset, held_out=None))
        final = judged(dataset) if public.status in ("passed", "failed") else None
    return final or public, model_results(assignment, submission, public, final)


def _notebook(
    course: Course, assignment: Assignment, pool: Pool, notebook: Submission
) -> tuple[Result, Json]:
    checks, language = exercise_checks(assignment), assignment.language
    if notebook.file is None:
        items = [lost(check, Message("not handed in")) for check in checks]
        return Result.of(items), exercise_results(items, language)
    try:
        if refusal := notebook.parts["notebook"].refusal:
            raise refusal
        cells = read_notebook(notebook.file.path.read_bytes())
    except Refusal as problem:
        unusable = lost if problem.status == "invalid" else waiting
        items = [unusable(check, problem.message) for check in checks]
        return replace(Result.of(items), status=problem.status), exercise_results(items, language)
    materials, lessons = unpack_exercises(course.root)
    lesson = closest_lesson(cells, lessons)
    items = ExerciseGrader(course, assignment, pool, materials=materials).items(cells, lesson)
    result = replace(Result.of(items), findings=notebook_doubts(locate(cells, lesson)))
    return result, exercise_results(items, language)


def _write(root: Path, results: Json) -> None:
    write_atomically(root / "results" / "results.json", json.dumps(results, indent=1))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    _write(folder, grade(folder))
