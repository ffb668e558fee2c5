"""The bundle's own script and wheel are run. Only `setup.sh`, which needs a network, is not."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import numpy as np
import pytest

from grader.exports.gradescope import autograder, build_bundle
from tests.grading.toy import Toy
from tests.intake.downloads import NOTEBOOK, unzipped, write_tree, zipped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Gradescope runs Linux")


@pytest.fixture(scope="module")
def course(tmp_path_factory, toy_models):
    return Toy.start(tmp_path_factory.mktemp("course"), toy_models)


@pytest.fixture(scope="module")
def bundle(course):
    return build_bundle(course.course, course.course.assignment("blobs"), course.root / "out")


@pytest.fixture(scope="module")
def image(tmp_path_factory, bundle):
    """The bundled wheel in an environment of its own, which borrows this one's libraries."""
    source = tmp_path_factory.mktemp("image") / "source"
    shutil.unpack_archive(bundle, source)
    venv.create(source / ".environment", symlinks=True)
    [wheel], python = source.glob("*.whl"), source / ".environment/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps"]
    subprocess.run([*pip, wheel], check=True, capture_output=True)
    [packages] = source.glob(".environment/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return source


@pytest.fixture
def root(tmp_path, image):
    shutil.copytree(image, tmp_path / "source", ignore=shutil.ignore_patterns(".environment"))
    (tmp_path / "source/.environment").symlink_to(image / ".environment")
    shutil.copy(image / "run_autograder", tmp_path)
    return tmp_path


def run(root, files):
    shutil.rmtree(root / "submission", ignore_errors=True)
    write_tree(root / "submission", files)
    done = subprocess.run(["bash", "run_autograder"], cwd=root, capture_output=True, text=True)
    return done, json.loads((root / "results/results.json").read_text())


def total_is_hidden(results):
    return any(test["visibility"] == "hidden" for test in results["tests"])


def visible(results):
    return results["output"], [t for t in results["tests"] if t["visibility"] == "visible"]


def test_the_bundle_holds_no_secret_generator_or_solution(course, bundle):
    members = unzipped(bundle.read_bytes())
    [wheel] = (content for name, content in members.items() if name.endswith(".whl"))
    members |= unzipped(wheel)
    assert [name for name in members if name.startswith("spec/")] == ["spec/blobs/assignment.toml"]
    assert not any("starter" in name or "solutions" in name for name in members)
    assert not any(course.course.secret() in content for content in members.values())
    with zipfile.ZipFile(bundle) as archive:
        assert archive.getinfo("run_autograder").external_attr >> 16 & 0o111
    subprocess.run(["bash", "-n"], input=members["setup.sh"], check=True)


def test_nothing_visible_depends_on_held_out_examples(course, root):
    files = {"w.zip": zipped({"a/net.keras": (course.models / "good.keras").read_bytes()})}
    done, results = run(root, files)
    assert done.returncode == 0, done.stderr
    hidden = [test for test in results["tests"] if test["visibility"] == "after_due_date"]
    assert results["score"] == sum(test.get("score", 0) for test in hidden) == 10
    assert [(t["status"], "score" in t) for t in visible(results)[1]] == [("passed", False)]

    labels = root / "source/data/held_out_y.npy"
    np.save(labels, (np.load(labels) + 1) % 3)
    _, relabelled = run(root, files)
    assert relabelled["score"] == 0
    assert visible(relabelled) == visible(results)


@pytest.mark.parametrize(
    ("files", "status", "score", "cause"),
    [
        ({"lab.ipynb": NOTEBOOK}, "invalid", 0, "notebook"),
        ({}, "missing", 0, "No model was handed in"),
        ({"work.rar": b"Rar!\x1a\x07\x00"}, "review", 0, "cannot open"),
    ],
)
def test_a_file_that_cannot_be_run_is_explained_at_once(root, files, status, score, cause):
    _, results = run(root, files)
    assert (results["extra_data"]["status"], results["score"]) == (status, score)
    assert total_is_hidden(results) == (status == "review")
    assert cause in results["output"]


def test_a_failure_of_the_grader_gives_valid_results_that_show_no_zero(course, root):
    (root / "source/data/held_out_x.npy").write_bytes(b"damaged")
    earlier = [
        {"submission_time": "2027-03-03T10:00:00-08:00", "score": 0.0, "autograder_error": True},
        {"submission_time": "2027-03-02T10:00:00-08:00", "score": "4.0", "autograder_error": False},
        {"submission_time": "2027-03-01T10:00:00-08:00", "score": 10.0, "autograder_error": False},
    ]
    (root / "submission_metadata.json").write_text(json.dumps({"previous_submissions": earlier}))
    done, results = run(root, {"net.keras": (course.models / "good.keras").read_bytes()})
    assert done.returncode != 0
    assert "not your fault" in results["output"]
    assert results["score"] == 4 and total_is_hidden(results)
    assert "no mark yet" in results["tests"][0]["output"]


@pytest.mark.parametrize(
    ("models", "attempts", "status", "score"),
    [
        ("good fair", "latest", "held", 4),
        ("fair good", "latest", "held", 4),
        ("good wide", "latest", "passed", 10),
        ("good fair", "best", "passed", 10),
    ],
)
def test_no_guess_chooses_among_models(course, bundle, tmp_path, models, attempts, status, score):
    shutil.unpack_archive(bundle, tmp_path / "source")
    spec = tmp_path / "source/spec/blobs/assignment.toml"
    spec.write_text(f'attempts = "{attempts}"\n{spec.read_text()}')
    contents = [(course.models / f"{model}.keras").read_bytes() for model in models.split()]
    write_tree(tmp_path / "submission", dict(zip(["a.keras", "b.keras"], contents, strict=True)))
    results = autograder.grade(tmp_path)
    assert (results["extra_data"]["status"], results["score"]) == (status, score)
    assert total_is_hidden(results) == (status == "held")
    assert results["output"].startswith("You handed in b.keras, a.keras.")
    if attempts == "best":  # Now `fair` is the better one.
        labels = tmp_path / "source/data/held_out_y.npy"
        np.save(labels, np.load(labels) % 2)
        assert visible(autograder.grade(tmp_path)) == visible(results)


@pytest.mark.parametrize(("cpu_seconds", "seconds"), [(5, 570), (1200, 1170), (9000, 2370)])
def test_the_time_limit_follows_the_spec(tmp_path, cpu_seconds, seconds):
    toy = Toy.start(tmp_path, None)
    toy.edit("", f"\n[limits]\ncpu_seconds = {cpu_seconds}\n")
    path = build_bundle(toy.course, toy.course.assignment("blobs"), tmp_path / "out")
    assert int(unzipped(path.read_bytes())["time-limit"]) == seconds


def test_a_run_past_the_time_limit_is_stopped_and_waits(course, root):
    (root / "source/time-limit").write_text("0.01")
    done, results = run(root, {"net.keras": (course.models / "good.keras").read_bytes()})
    assert (done.returncode, results["extra_data"]["status"]) == (124, "error")
