"""The commands on a machine that has neither TensorFlow nor Keras, such as an Intel Mac."""

import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import grader
from grader.engines import NEEDS_TENSORFLOW
from tests.conftest import ROOT
from tests.exercises.drill import as_file, drill_course, solved_cells
from tests.handout.courses import released
from tests.intake.downloads import unzipped, write_tree

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="makes symbolic links")

NOTE = "because their work needs TensorFlow"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a command in an environment with all of this one's packages but those two."""
    venv.create(home := tmp_path_factory.mktemp("environment"), symlinks=True)
    [packages], python = home.glob("lib/*/site-packages"), home / "bin/python"
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        left_out = path.name.partition("-")[0] in ("keras", "tensorflow", "grader")
        if not left_out and path.suffix != ".pth":
            (packages / path.name).symlink_to(path)
    (packages / "checkout.pth").write_text(str(ROOT))
    for name in ("keras", "tensorflow"):
        assert subprocess.run([python, "-c", f"import {name}"], capture_output=True).returncode

    def command(folder, *words, status=0):
        line = [python, "-m", "grader", *map(str, words)]
        done = subprocess.run(line, cwd=folder, capture_output=True, text=True)
        said = " ".join((done.stdout + done.stderr).split())
        assert done.returncode == status and "Traceback" not in said, said
        return said

    return command


def save(path, kernel, *layers):
    import keras

    model = keras.Sequential([keras.Input((3,)), *layers, keras.layers.Dense(3, "softmax")])
    model.layers[-1].set_weights([kernel, np.zeros(3)])
    model.save(path)


def test_a_python_that_tensorflow_lacks_is_not_asked_for_it():
    """tools/platforms.py cannot resolve this Python until our other libraries have wheels."""
    lines = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    markers = [r.marker for r in map(Requirement, lines) if r.name in ("keras", "tensorflow")]
    linux = {"sys_platform": "linux", "platform_machine": "x86_64"}
    for version, wanted in {"3.14": True, "3.15": False}.items():
        assert [m.evaluate(linux | {"python_version": version}) for m in markers] == [wanted] * 2


def test_the_main_job(run, tmp_path):
    run(tmp_path, "init", course := tmp_path / "course")
    run(course, "release", "trains")
    shutil.copytree(ROOT / "examples/submission/good-cnn", tmp_path / "download/ana")
    assert "ana passed" in run(course, "check", tmp_path / "download", "-a", "trains")
    run(course, "export", "trains", "--to", "xlsx")
    assert list(course.rglob("*.xlsx"))
    assert NEEDS_TENSORFLOW in run(course, "verify", "iris", status=2)
    drafted = run(course, "new", "own", "--from", "assignments/iris/iris.csv")
    assert "grader release own" in drafted and "verify" not in drafted


def test_a_model_for_the_keras_engine_waits_and_then_keeps_its_mark(run, toy):
    from keras import layers

    download = toy.batch({"ana.keras": "good"})
    for name, scale in {"ben": 5, "eva": 6}.items():
        unusual = layers.Reshape((3, 1)), layers.GRU(3, "gelu")
        save(download / f"{name}.keras", scale * np.eye(3), *unusual)
    assert run(toy.root, "check", download, "-a", "blobs", status=1).count(NOTE) == 1
    assert toy.scores() == {"ana": 10, "ben": None, "eva": None}
    assert toy.grades()["ben"]["score"] == ""

    [graded] = toy.check(download).graded
    scores = toy.scores()
    assert None not in scores.values() and NOTE not in " ".join(graded.notes)
    assert toy.standing("ben").result.summary.engine == "keras"

    run(toy.root, "check", download, "-a", "blobs")
    assert toy.scores() == scores


def test_the_fast_engine_decides_within_rounding_of_a_bar(run, toy):
    download = toy.batch({"ana": None})
    save(download / "ana/blobs.keras", 1e-6 * np.eye(3))  # All of its answers are nearly ties.
    run(toy.root, "check", download, "-a", "blobs")
    assert toy.scores() == {"ana": 10}
    toy.check()  # Keras is there now, but the file is not.
    assert toy.scores() == {"ana": 10} and toy.standing("ana").result.summary.engine == "onnx"
    toy.check(download)
    assert toy.standing("ana").result.summary.engine == "keras"


def test_exercises_wait_for_a_machine_that_has_it(run, tmp_path):
    released(course := drill_course(tmp_path / "course"), "iris")
    write_tree(download := tmp_path / "in", {"ana/iris.ipynb": as_file(solved_cells(course)[1])})
    said = run(course.root, "check", download, "-a", "iris")
    assert NOTE in said and said.count("Note:") == 1
    overview = (course.root / "reports/iris/index.html").read_text()
    assert overview.count(NOTE) == 1 and "Other flags" not in overview
    assert [s.score for s in grader.standings(course, "iris")] == [None]
    [graded] = grader.check(course, [download], "iris", trust_code=True).graded
    assert [s.score for s in graded.standings] == [9]
    run(course.root, "check", download, "-a", "iris")
    assert [s.score for s in grader.standings(course, "iris")] == [9]


def test_a_gradescope_bundle_leaves_tensorflow_free_to_choose_its_libraries(run, toy):
    run(toy.root, "export", "blobs", "--to", "gradescope")
    [bundle] = toy.root.rglob("gradescope.zip")
    members = unzipped(bundle.read_bytes())
    assert [line.split(b"==")[0] for line in members["constraints.txt"].split()] == [b"onnxruntime"]
    [wheel] = (unzipped(content) for name, content in members.items() if name.endswith(".whl"))
    [metadata] = (content for name, content in wheel.items() if name.endswith("METADATA"))
    assert b"Requires-Dist: tensorflow" in metadata
