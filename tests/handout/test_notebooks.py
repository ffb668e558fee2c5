"""The handouts, executed in a real kernel."""

import shutil
from contextlib import suppress

import numpy as np
import pytest

from grader.base.cells import Cell
from grader.base.zips import zipped
from grader.diagnosis import assess
from grader.handout import build
from grader.handout.solution import solution_file, solved
from grader.selfcheck.verdict import verdict_lines
from grader.verify.kernel import CellFailed, start_kernel
from tests.handout.courses import IDS
from tests.scoring.exams import right_on, table_exam

ONE_EPOCH = """
import functools, keras
short = lambda *a, _fit=keras.Model.fit, **options: _fit(*a, **options | {"epochs": 1})
keras.Model.fit = functools.wraps(keras.Model.fit)(short)
"""

# Colab's own module cannot be installed. This stand-in has its signatures, and logs the calls.
COLAB = """
import shutil, sys, types
colab = types.SimpleNamespace(calls=[])

def upload(target_dir=""):
    colab.calls.append("upload")
    return {shutil.copy(LAPTOP, "curve (1).zip"): b""} if PAGE == "uploads" else {}

def mount(mountpoint):
    colab.calls.append("mount")
    Path(mountpoint, "MyDrive/a/b").mkdir(parents=True)
    shutil.copy(LAPTOP, Path(mountpoint, "MyDrive/a/b"))

def eval_js(script, ignore_result=False, timeout_sec=None):
    assert timeout_sec or PAGE != "VS Code", "this would wait for ever"
    return None if PAGE == "VS Code" else True

colab.files = types.SimpleNamespace(upload=upload, download=lambda f: colab.calls.append(f))
colab.drive = types.SimpleNamespace(mount=mount)
colab.output = types.SimpleNamespace(eval_js=eval_js)
sys.modules.update({"google.colab": colab, "google.colab.files": colab.files})
"""

# Models that need no training.
LINES = """
def line(w, b):
    made = keras.Sequential([keras.Input((1,)), layers.Dense(1)])
    made.set_weights([np.array([[w]]), np.array([b])])
    return made
"""
BETTER, WORSE = "line(-2.0, 1.8)", "line(0.1, 3.0)"


@pytest.fixture(scope="module")
def kernel():
    with start_kernel() as kernel:
        kernel.execute(ONE_EPOCH)
        yield kernel


@pytest.fixture(scope="module")
def curve(small):
    return build(small, small.assignment("curve"))


def set_up(handout):
    return next(cell.source for cell in handout.cells if cell.kind == "code")


def write_zip(handout, path):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(zipped({f"curve/{name}": data for name, data in handout.files.items()}))
    return path


@pytest.mark.parametrize("name", IDS)
def test_the_solution_notebook_runs_to_its_self_check(small, kernel, tmp_path, name):
    handout = build(small, small.assignment(name))
    handout.write(tmp_path)
    kernel.start_afresh(tmp_path)
    executed = kernel.run(solved(handout.cells, solution_file(small, name)))
    printed = [
        "".join(o.get("text", "") for o in cell.get("outputs", ())) for cell in executed.cells
    ]
    assert "Self-check " in printed[-1]
    assert "Points: " in printed[-1]
    assert not any("False" in text for text in printed), "an exercise's own comparison failed"
    verdicts = [text for text in printed if text.startswith(("✓ Exercise", "✗ Exercise"))]
    assert len(verdicts) == sum(bool(cell.slot) for cell in handout.cells)
    assert all(text.startswith("✓") for text in verdicts), verdicts
    assert "_selfcheck.zip" in kernel.execute("import grader; print(grader.__file__)")
    if name == "trains":
        assert np.loadtxt(tmp_path / "predictions.txt").shape == (40,)


@pytest.mark.parametrize("place", ["curve.zip", "curve (2).zip", "downloads/curve.zip", "a/curve"])
def test_set_up_finds_the_data(kernel, curve, tmp_path, place):
    (tmp_path / "curve-of-mine.zip").write_bytes(zipped({"other.txt": b""}))
    if place.endswith(".zip"):
        write_zip(curve, tmp_path / place)
    else:
        curve.write(tmp_path / place)
    kernel.start_afresh(tmp_path)
    assert kernel.execute(set_up(curve)) == kernel.execute(set_up(curve))
    assert kernel.execute("print(np.loadtxt('curva.txt').shape)") == "(200, 2)\n"


@pytest.fixture
def on_colab(kernel, curve, tmp_path):
    """Runs the set-up cell, with a page that behaves as named."""

    def run(page):
        laptop = str(write_zip(curve, tmp_path / "laptop" / "curve.zip"))
        kernel.execute(f"from pathlib import Path\nPAGE, LAPTOP = {page!r}, {laptop!r}\n{COLAB}")
        kernel.execute(set_up(curve).replace('"/content', f'"{tmp_path.as_posix()}/content'))

    (tmp_path / "content").mkdir()
    kernel.start_afresh(tmp_path / "content")
    yield run
    kernel.execute("del sys.modules['google.colab'], sys.modules['google.colab.files']")


@pytest.mark.parametrize(("page", "calls"), [("uploads", "upload"), ("cancels", "upload mount")])
def test_colab_gets_the_zip_and_downloads_the_model(kernel, on_colab, tmp_path, page, calls):
    on_colab(page)
    kernel.execute(f"{LINES}\nlab.save({BETTER})")
    saved = tmp_path / "content" / "curve" / "curve.keras"
    assert kernel.execute("print(*colab.calls)") == f"{calls} {saved}\n"
    assert saved.with_name("curva.txt").exists()


def test_vs_code_opens_none_of_colabs_dialogues(kernel, curve, on_colab, tmp_path):
    with pytest.raises(CellFailed, match="choose Upload to Colab"):
        on_colab("VS Code")
    assert kernel.execute("print(colab.calls)") == "[]\n"
    write_zip(curve, tmp_path / "content" / "curve.zip")
    on_colab("VS Code")
    assert (tmp_path / "content" / "curve" / "curva.txt").exists()


@pytest.mark.parametrize("unpacked", ["nothing", "the handout", "every zip"])
def test_set_up_copies_kaggles_input(kernel, curve, tmp_path, unpacked):
    dataset = tmp_path / "kaggle/input/datasets/someone/lab"
    dataset.mkdir(parents=True)
    if unpacked == "nothing":
        write_zip(curve, dataset / "curve.zip")
    else:
        curve.write(dataset / "curve")
    if unpacked == "every zip":
        kit = dataset / "curve/curve_selfcheck.zip"
        shutil.unpack_archive(kit, kit.with_suffix(""))
        kit.unlink()
    before = set(dataset.rglob("*"))
    (tmp_path / "kaggle/working").mkdir()
    kernel.start_afresh(tmp_path / "kaggle/working")
    kernel.execute("%env KAGGLE_KERNEL_RUN_TYPE=Interactive")
    try:
        kernel.execute(set_up(curve).replace('"/kaggle', f'"{tmp_path.as_posix()}/kaggle'))
    finally:
        kernel.execute("del os.environ['KAGGLE_KERNEL_RUN_TYPE']")
    kernel.execute(f"{LINES}\nlab.save({BETTER})")
    assert (tmp_path / "kaggle/working/curve/curve.keras").exists()
    assert set(dataset.rglob("*")) == before


def test_set_up_says_what_is_missing(kernel, curve, tmp_path):
    kernel.start_afresh(tmp_path)
    with pytest.raises(CellFailed, match=r"^FileNotFoundError: Put curve\.zip beside"):
        kernel.execute(set_up(curve))


def test_a_seed_outlasts_a_restart_but_not_a_copy_of_the_folder(kernel, curve, tmp_path):
    def seed(folder, before=""):
        kernel.start_afresh(tmp_path / folder)
        return kernel.execute(before + set_up(curve)).split()[-1]

    curve.write(tmp_path / "ana")
    assert seed("ana") == seed("ana")
    shutil.copytree(tmp_path / "ana", tmp_path / "bo")
    assert seed("bo") != seed("ana")
    assert seed("ana", "SEED = 0\n") == seed("ana") == "0"


@pytest.fixture
def student(kernel, curve, tmp_path):
    """Runs a cell after the set-up as a student would, and gives all that it shows."""

    def run(source):
        with suppress(CellFailed):
            kernel.run([Cell("code", source)])
        outputs = kernel._client.nb.cells[0].outputs
        return " ".join(" ".join(o.get("text") or o.get("evalue", "") for o in outputs).split())

    curve.write(tmp_path)
    kernel.start_afresh(tmp_path)
    kernel.execute(f"{set_up(curve)}\n{LINES}")
    return run


def given(handout, text):
    return next(c.source for c in handout.cells if c.kind == "code" and text in c.source)


def test_the_demonstration_is_not_handed_in(student, curve, tmp_path):
    for text in ("curva.txt", "def train", "train(demo)"):
        student(given(curve, text))
    assert "your own code under “Exercise 5" in student(given(curve, "lab.save"))
    student(f"model4 = {BETTER}")
    assert "run `model = model4`" in student(given(curve, "lab.save"))
    assert "`model` is the lesson's demonstration" in student("model = demo\nlab.save(model)")
    assert "not a Keras model" in student("lab.save(keras.callbacks.History())")
    assert not (tmp_path / "curve.keras").exists()
    assert "holds the lesson's demonstration" in student("model.save('curve.keras')\nlab.check()")
    assert "Saved `model`" in student("train(model)\nlab.save(model)")


def test_saving_names_the_model_and_a_newer_one(student):
    student(f"model = {WORSE}")
    student(f"model4 = {BETTER}\ncopy = {WORSE}")
    said = student("lab.save(model)")
    assert "Saved `model` (0 pt; Mean squared error: " in said
    assert "2 parameters, in these layers: Dense." in said
    assert "You made `model4` after `model`" in said
    assert "`copy`" not in said


def test_the_best_model_is_never_lost(student, tmp_path):
    file = tmp_path / "curve.keras"
    student(f"model = {BETTER}\nlab.save(model)")
    best = file.read_bytes()
    assert "does not hold the present" not in student("lab.check()")
    assert "still holds your earlier model" in student(f"model = {WORSE}\nlab.save(model)")
    assert file.read_bytes() == best
    assert "does not hold the present `model`" in student("lab.check('curve.keras')")
    student("lab.save(model, replace=True)")
    student("lab.save(line(0.1, 9.0), replace=True)")
    assert file.read_bytes() != best == (tmp_path / "curve-best.keras").read_bytes()
    assert "Saved `model`" in student("lab.save(model)")


def test_a_model_is_checked_without_being_saved(student, tmp_path):
    assert "✗ Mean squared error" in student(f"lab.check({BETTER})")
    assert not list(tmp_path.glob("*.keras"))


def test_a_skipped_cell_or_a_restart_is_explained(student, kernel, curve, tmp_path):
    assert "`xs` comes from a cell under “The data”" in student("print(xs)")
    assert "`train` comes from a cell under “Training”" in student(given(curve, "train(demo)"))
    assert student("print(typo)") == "name 'typo' is not defined"
    kernel.start_afresh(tmp_path)
    for cell in curve.cells:
        if cell.kind == "code" and cell.source not in (set_up(curve), given(curve, "def train")):
            assert student(cell.source) == "Run the set-up cell first."


@pytest.mark.parametrize(("final", "accuracy", "warns"), [(0, 0.91, 1), (0, 1, 0), (1, 0.91, 0)])
def test_a_result_within_noise_of_a_bar_gets_a_warning(final, accuracy, warns):
    result = assess(right_on(accuracy), table_exam(held_out=0))
    text = " ".join(verdict_lines(result, 1, "en", final=final))
    assert text.count("within noise of a bar") == warns


def test_the_self_check_says_what_the_grader_will(small, kernel, curve, tmp_path):
    from grader.base.model import ModelFile
    from grader.grading.run import grade_files

    curve.write(tmp_path)
    kernel.start_afresh(tmp_path)
    kernel.execute(set_up(curve))
    assert "There is no file curve.keras yet" in kernel.execute("lab.check('curve.keras')")
    kernel.execute("keras.Sequential([keras.Input((1,)), layers.Dense(1)]).save('untrained.keras')")
    kernel.execute("keras.Sequential([keras.Input((2,)), layers.Dense(1)]).save('shape.keras')")
    shutil.copy(tmp_path / "curve.ipynb", tmp_path / "notebook.keras")
    files = [ModelFile(tmp_path / f"{name}.keras") for name in ("untrained", "shape", "notebook")]
    for file, result in zip(files, grade_files(small, curve.assignment, files), strict=True):
        shown = " ".join(kernel.execute(f"lab.check({file.path.name!r})").split())
        assert result.findings[0].message.render() in shown


def test_the_instructors_layers_reach_the_notebook_and_its_self_check(course, kernel, tmp_path):
    (course.root / "assignments/curve/layers.py").write_text(
        "import keras\n\n"
        "class Double(keras.layers.Layer):\n    def call(self, x):\n        return 2 * x\n"
    )
    handout = build(course, course.assignment("curve"))
    handout.write(tmp_path / "handout")
    kernel.start_afresh(tmp_path / "handout")
    kernel.execute(f"{set_up(handout)}\nfrom layers import Double")
    kernel.execute("model = keras.Sequential([keras.Input((1,)), Double(), layers.Dense(1)])")
    kernel.execute("model.save('curve.keras')")
    assert "✗ Mean squared error" in kernel.execute("lab.check('curve.keras')")


def test_an_assignment_without_a_model_asks_only_for_the_notebook(course, kernel, tmp_path):
    folder = course.root / "assignments/essay"
    folder.mkdir()
    (folder / "assignment.toml").write_text('title = "Why"\n[[checks]]\nmanual = "why"\npoints = 1')
    (folder / "lesson.md.j2").write_text(
        '{% extends "handout.md.j2" %}'
        "{% block lesson %}\n```question why\nWhy?\n```\n{% endblock %}"
    )
    handout = build(course, course.assignment("essay"))
    handout.write(tmp_path / "handout")
    kernel.start_afresh(tmp_path / "handout")
    text = " ".join(cell.source for cell in kernel.run(handout.cells).cells)
    assert "Hand in this notebook" in text
    assert "essay.keras" not in text
