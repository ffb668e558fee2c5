"""One seed: doing the handout with the solution, then with wrong attempts, and grading them."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from grader.base.cells import Cell
from grader.base.model import ModelFile
from grader.course import Course
from grader.data.load import load_dataset
from grader.handout import Handout
from grader.handout.cells import serialised
from grader.handout.solution import WrongAttempt
from grader.scoring.exam import Exam
from grader.scoring.result import Result
from grader.spec import Assignment
from grader.verify.kernel import CellFailed, Kernel

MODEL, NOTEBOOK = "solution.keras", "solution.ipynb"
_PRACTICE, _SECONDS = "predictions.txt", "cpu_seconds"


@dataclass(frozen=True)
class SeedTrial:
    exam: Exam
    """The data and bars that applied."""
    reference: Result
    wrong: dict[WrongAttempt, Result]
    cpu_seconds: float
    """For the solution's notebook."""


def train(
    kernel: Kernel,
    handout: Handout,
    cells: Sequence[Cell],
    attempts: Sequence[WrongAttempt],
    seed: int,
    out: Path,
) -> None:
    """Run `cells` on a fresh copy of the handout, and leave the models in the new folder `out`."""
    folder, saved = out / "handout", f"{handout.assignment.id}.keras"
    if table := handout.assignment.takes_table:
        saved = f"{handout.assignment.id}.csv"
    handout.write(folder)
    kernel.start_afresh(folder)
    started = kernel.cpu_seconds()
    (out / NOTEBOOK).write_bytes(serialised(kernel.run([Cell("code", f"SEED = {seed}"), *cells])))
    seconds = kernel.cpu_seconds() - started
    if not handout.assignment.has_model:
        kernel.start_afresh(out)
        return
    if not (folder / saved).exists():
        raise CellFailed(f"The notebook ran to its end, but did not save {saved}.")
    shutil.copy(folder / saved, out / MODEL)
    if (folder / _PRACTICE).exists():
        shutil.copy(folder / _PRACTICE, out)
    if attempts:
        kernel.execute("reference = model")
    for attempt in attempts:
        if table:  # The handout's own cell turns the model into a table.
            saving = next(
                cell.source
                for cell in cells[::-1]
                if cell.kind == "code" and "save_predictions(" in cell.source
            )
            kernel.execute(f"del model\n{attempt.source}\n{saving}")
            shutil.copy(folder / saved, _file(out, attempt))
        else:
            kernel.execute(f"del model\n{attempt.source}\nmodel.save({str(_file(out, attempt))!r})")
    kernel.start_afresh(out)
    (out / _SECONDS).write_text(str(seconds))


def trained(out: Path) -> bool:
    """Whether `train` ran to its end in `out`."""
    return (out / _SECONDS).exists()


def grade(
    course: Course,
    assignment: Assignment,
    runs: Sequence[tuple[Path, Sequence[WrongAttempt]]],
) -> list[SeedTrial]:
    """Grade what `train` left in each folder, all in one batch."""
    from grader.grading.run import grade_files

    paths: list[Path] = []
    texts: list[dict[str, str]] = []
    for out, attempts in runs:
        saved = out / _PRACTICE
        own = {"predictions": saved.read_text("utf-8")} if saved.exists() else {}
        paths += [out / MODEL, *(_file(out, attempt) for attempt in attempts)]
        texts += [own, *({} for _ in attempts)]
    files = [ModelFile(path) for path in paths]
    results = dict(zip(paths, grade_files(course, assignment, files, texts), strict=True))
    exam = Exam(assignment, load_dataset(course, assignment))
    return [
        SeedTrial(
            exam,
            results[out / MODEL],
            {attempt: results[_file(out, attempt)] for attempt in attempts},
            float((out / _SECONDS).read_text()),
        )
        for out, attempts in runs
    ]


def _file(out: Path, attempt: WrongAttempt) -> Path:
    return out / f"wrong-{attempt.name}.keras"
