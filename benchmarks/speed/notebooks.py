"""The same work in nbgrader and Otter: each student's notebook loads a model, and a test scores it.

They get an environment of their own, which borrows this one's TensorFlow.
"""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from benchmarks.speed.classes import WORK, inputs_file
from benchmarks.speed.measure import Run, measure

ENVIRONMENT = WORK / "other-graders"
FOLDER = WORK / "notebooks"
KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
TEST = "assert model.predict(np.load({inputs!r}), verbose=0).shape[1] == 4"


def nbgrader(models: Path) -> Run:
    _start_afresh()
    (FOLDER / "nbgrader_config.py").write_text("c.CourseDirectory.course_id = 'benchmark'\n")
    _write(FOLDER / "source" / "trains", _nbgrader_cells(Path("model.keras")))
    _run("nbgrader", "generate_assignment", "trains")
    for model in models.iterdir():
        _write(FOLDER / "submitted" / model.stem / "trains", _nbgrader_cells(model))
    run = measure(_command("nbgrader", "autograde", "trains"), FOLDER)
    _run("nbgrader", "export")
    rows = (FOLDER / "grades.csv").read_text().splitlines()[1:]
    _require_full_marks([float(row.split(",")[-2]) for row in rows], models)
    return run


def otter(models: Path) -> Run:
    """`otter run`, one student after another. `otter grade` would need Docker."""
    _start_afresh()
    (FOLDER / "tests").mkdir()
    (FOLDER / "tests" / "q1.py").write_text(
        "from otter.test_files import test_case\nOK_FORMAT = False\nname = 'q1'\npoints = 1\n"
        f"@test_case()\ndef test_model(model, np):\n    {_test()}\n"
    )
    _run("otter", "generate")
    for model in models.iterdir():
        _write(FOLDER / model.stem, [new_code_cell(_answer(model))])
    loop = (
        'for s in student*; do otter run -a autograder.zip -o "$s" "$s/trains.ipynb" || exit; done'
    )
    run = measure(_command("sh", "-c", loop), FOLDER)
    results = [json.loads(path.read_text()) for path in FOLDER.glob("student*/results.json")]
    _require_full_marks([result["tests"][-1]["score"] for result in results], models)
    return run


def _require_full_marks(scores: list[float], models: Path) -> None:
    if scores != [1] * len(list(models.iterdir())):
        raise SystemExit(f"Not every notebook ran, so the time means nothing: {scores}")


def _answer(model: Path) -> str:
    return f"import keras, numpy as np\nmodel = keras.models.load_model({str(model)!r})"


def _test() -> str:
    return TEST.format(inputs=str(inputs_file("trains")))


def _nbgrader_cells(model: Path) -> list:
    def cell(source: str, name: str, **role: object):
        marks = {"schema_version": 3, "grade_id": name, "task": False, **role}
        return new_code_cell(source, metadata={"nbgrader": marks})

    return [
        cell(_answer(model), "answer", solution=True, grade=False, locked=False),
        cell(_test(), "test", solution=False, grade=True, locked=True, points=1),
    ]


def _write(folder: Path, cells: list) -> None:
    folder.mkdir(parents=True)
    nbformat.write(new_notebook(cells=cells, metadata=KERNEL), folder / "trains.ipynb")


def _command(*words: str) -> list[object]:
    return ["env", f"PATH={ENVIRONMENT / 'bin'}:/usr/bin:/bin", *words]


def _run(*words: str) -> None:
    subprocess.run(_command(*words), cwd=FOLDER, check=True, capture_output=True)


def _start_afresh() -> None:
    packages = Path(sysconfig.get_path("purelib", vars={"base": ENVIRONMENT}))
    if not (packages / "borrowed.pth").exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        install = [
            ENVIRONMENT / "bin" / "pip",
            "install",
            "-q",
            "nbgrader",
            "otter-grader",
            "ipykernel",
        ]
        subprocess.run(install, check=True)
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
