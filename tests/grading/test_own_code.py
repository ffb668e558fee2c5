"""Models that need their authors' code, saved by Keras, with a notebook or a script beside them."""

import json
import marshal
import shutil
import textwrap
from dataclasses import replace

import numpy as np
import pytest

import grader
from grader import handout
from grader.base.errors import Refusal
from grader.base.files import write_atomically
from grader.base.limits import Limits
from grader.base.model import Inputs, ModelFile
from grader.exercises.own_model import OwnModel
from grader.exports.gradescope import build_bundle
from grader.exports.gradescope.autograder import grade
from grader.modelfile.lambdas import outline
from grader.selfcheck import Lab
from tests.grading.toy import Toy
from tests.workers.scheduler import dask_cluster

IMPORTS = "import keras, a_library_that_is_missing\nimport numpy as np\nimport tensorflow as tf"
LAYER = """
class Mix(keras.layers.Layer):
    def __init__(self, units, **kwargs):
        super().__init__(**kwargs)
        self.units, self.inner = units, keras.layers.Dense(units, use_bias=False)

    def build(self, shape):
        self.gain = self.add_weight(shape=(self.units,), initializer="random_normal")
        self.inner.build(shape)

    def call(self, x):
        return self.inner(x) * self.gain
"""
OTHERS = """
SCALE = 3

def squash(x):
    return tf.tanh(x) * SCALE

def shifted(x, by):
    return x + by

class Net(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.blocks = [Mix(3), keras.layers.Dense(3, squash)]
        self.head = keras.layers.Softmax()

    def call(self, x):
        return self.head(self.blocks[1](self.blocks[0](x)))
"""
MODELS = """
def chain(*layers):
    return keras.Sequential([keras.Input((3,)), *layers, keras.layers.Dense(3, "softmax")])

models = {
    "lambda": chain(keras.layers.Lambda(lambda x: tf.abs(x - 1) * -4.0 + SCALE)),
    "function": chain(keras.layers.Lambda(shifted, arguments={"by": 2})),
    "layer": chain(Mix(3)),
    "activation": chain(keras.layers.Dense(3, squash)),
    "subclassed": Net(),
}
"""
TRAINING = """
from google.colab import drive
drive.mount("/content/drive")
!wget https://example.invalid/data.npz
x = np.load("/content/drive/MyDrive/data.npz")["x"]
while True:
    pass
"""
CELLS = [IMPORTS, TRAINING, LAYER, OTHERS, MODELS]
SCRIPT = "\n".join([IMPORTS, LAYER, OTHERS, MODELS])
X = np.random.default_rng(0).normal(size=(9, 3)).astype("float32")


def notebook(cells):
    code = [{"cell_type": "code", "source": c, "metadata": {}, "outputs": []} for c in cells]
    return json.dumps({"cells": code, "nbformat": 4, "nbformat_minor": 4, "metadata": {}})


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Each model in both formats, with weights that earn full marks, and what Keras answers."""
    folder, names, answers = tmp_path_factory.mktemp("own"), {"__name__": "__main__"}, {}
    exec(SCRIPT.replace(", a_library_that_is_missing", ""), names)
    for name, model in names["models"].items():
        model(X)
        for weight in model.weights:
            weight.assign(np.eye(3) * 2 if weight.ndim == 2 else np.full(3, 0.3))
        answers[name] = model(X).numpy()
        model.save(folder / f"{name}.keras")
        model.save(folder / f"{name}.h5")
    return folder, answers


def rebuilt(path, cells, name="work.ipynb"):
    model = OwnModel(ModelFile(path), Limits(), (3,), None)
    model.build({name: cells})
    (outputs,) = model.predict(Inputs.of({"x": X})).values()
    return outputs


@pytest.mark.parametrize(
    "file",
    [f"{n}.{e}" for n in ("lambda", "function", "layer", "activation") for e in ("keras", "h5")]
    + ["subclassed.keras"],
)
def test_answers_as_keras_did(saved, file, monkeypatch):
    monkeypatch.setattr("keras.src.utils.python_utils.func_load", None)  # It would unmarshal.
    folder, answers = saved
    outputs = rebuilt(folder / file, CELLS)
    np.testing.assert_allclose(outputs, answers[file.partition(".")[0]], atol=1e-6)


@pytest.mark.parametrize(
    ("file", "cells", "reason"),
    [
        ("layer", [IMPORTS], "does not define `Mix`"),
        ("layer", [*CELLS, LAYER.replace("* self", "+ self")], "`Mix` in several places"),
        ("activation", [*CELLS, "SCALE += 1"], "`SCALE` in several places"),
        ("activation", [c.replace("= 3", "= np.random.rand()") for c in CELLS], "random values"),
        ("activation", [c.replace("= 3", "= np.load('no.npy')") for c in CELLS], "FileNotFound"),
        ("lambda", [c.replace("x - 1", "1 - x") for c in CELLS], "matches 0"),
        ("lambda", [*CELLS, "f = lambda x: tf.abs(x - 1, x) * -4.0 + SCALE"], "matches 2"),
        ("lambda", [c.replace("4.0", "5.0") for c in CELLS], "matches 0"),
        ("layer", [IMPORTS, LAYER.replace("use_bias=False", "use_bias=True")], "do not match"),
    ],
)
def test_never_guesses(saved, file, cells, reason):
    with pytest.raises(Refusal, match=reason) as refusal:
        rebuilt(saved[0] / f"{file}.keras", cells)
    assert refusal.value.status == "review"


def test_a_class_inside_a_function_counts_unless_it_uses_that_function(saved):
    nested = "def build(gain):\n" + textwrap.indent(LAYER, "    ")
    outputs = rebuilt(saved[0] / "layer.keras", [IMPORTS, nested])
    np.testing.assert_allclose(outputs, saved[1]["layer"], atol=1e-6)
    with pytest.raises(Refusal, match="does not define"):
        rebuilt(saved[0] / "layer.keras", [IMPORTS, "gain = 2", nested.replace("* self.", "* ")])


def test_outlines_tell_functions_apart():
    bodies = ["x * 2", "x / 2", "x + 2", "2 + x", "x * 2.0", "-x", "x", "f(x)", "g(x)", "x[:, 0]"]
    outlines = {outline(marshal.dumps(eval(f"lambda x: {body}").__code__)) for body in bodies}
    assert len(outlines - {None}) == len(bodies)
    assert outline(b"") is outline(b"\xe3" * 40) is None


def hand_in(toy, saved, files):
    """A file's content is the name of a saved model, a list of cells, or a script."""
    folder = toy.batch({})
    for path, content in files.items():
        if path.endswith((".keras", ".h5")):
            content = (saved[0] / f"{content}.{path.rpartition('.')[2]}").read_bytes()
        write_atomically(folder / path, notebook(content) if isinstance(content, list) else content)
    return folder


def with_call(*lines):
    """The layer, with these lines run before it answers."""
    body = "".join(f"        {line}\n" for line in lines)
    return [IMPORTS, LAYER.replace("        return self.inner", body + "        return self.inner")]


@pytest.fixture(scope="module")
def graded(saved, tmp_path_factory):
    toy = Toy.start(tmp_path_factory.mktemp("course"), None)
    held_out = "if x.shape[0] and x.shape[0] > 200:"  # Only that split fills so large a batch.
    files = {
        "ana/blobs.keras": "lambda",
        "ana/work.ipynb": CELLS,
        "bo/blobs.h5": "layer",
        "bo/train.py": "from my_layers import Mix",
        "bo/my_layers.py": SCRIPT,
        "cy/blobs.keras": "subclassed",
        "cy/work.ipynb": CELLS,
        "alone/blobs.keras": "activation",
        "thief/blobs.keras": "layer",
        "thief/work.ipynb": with_call(f"open({str(toy.course.private / 'secret')!r}).read()"),
        "teller/blobs.keras": "layer",
        "teller/work.ipynb": with_call(
            held_out,
            "    print('LEAK', x)",
            "    raise ValueError(f'LEAK {x}')",
            # A traced graph does not know the size. When it fails, the layer is called eagerly.
            "tf.debugging.assert_less_equal(tf.shape(x)[0], 200)",
        ),
    }
    toy.check(hand_in(toy, saved, files))
    return toy


def test_grades_with_the_code_beside_the_model(graded):
    scores = graded.scores()
    assert scores == {"ana": 10, "bo": 10, "cy": 10, "alone": None, "thief": None, "teller": None}
    assert "ran its author's own code: `Mix`" in " ".join(graded.standing("bo").alerts)
    assert "with your notebook beside it" in json.dumps(graded.report("alone"))
    assert not list(graded.course.private.glob("documents/*"))
    assert "12 graded, 0 set aside" in (graded.root / "reports/blobs/index.html").read_text()


def test_code_cannot_read_the_course_or_tell_what_it_saw(graded):
    assert "PermissionError" in json.dumps(graded.report("thief"))
    assert "failed on the assignment" in json.dumps(graded.report("teller"))
    written = [path for path in graded.root.glob("reports/**/*") if path.is_file()]
    assert not [path for path in written if b"LEAK" in path.read_bytes()]


def test_rescoring_needs_no_file_and_no_code(graded, tmp_path):
    toy = replace(graded, course=grader.Course(shutil.copytree(graded.root, tmp_path / "course")))
    toy.edit("points = 10", "points = 20")
    toy.check()
    assert toy.scores()["bo"] == 20


def test_code_that_comes_later_or_changes_is_used(saved, toy):
    files = {"ana/blobs.keras": "layer", "bo/blobs.keras": "layer"}
    toy.check(hand_in(toy, saved, files))
    assert "check both again" in " ".join(toy.standing("ana").alerts)
    backwards = LAYER.replace("* self.gain", "* -self.gain")
    files |= {"ana/work.ipynb": CELLS, "bo/work.ipynb": [IMPORTS, backwards]}
    toy.check(hand_in(toy, saved, files))
    assert toy.scores() == {"ana": 10, "bo": 0}


def test_code_cannot_forge_its_architecture_or_remember_held_out_examples(saved, toy):
    toy.edit("", "\n[[checks]]\narchitecture = { required_layers = ['Conv1D'] }\npoints = 1\n")
    toy.edit("", "\n[[checks]]\narchitecture = { max_parameters = 5 }\npoints = 1\n")
    forger = with_call(
        "import sys, dataclasses, builtins",
        "module = sys.modules['grader.exercises.own_model']",
        "real = sys.modules['grader.modelfile.summary'].summarise",
        "module.summarise = lambda *a: dataclasses.replace(real(*a), parameters=1)",
        "self.__class__.__name__ = 'Conv1D'",
        "assert not hasattr(builtins, 'saw_held_out') or (x.shape[0] or 0) < 100",
        "if (x.shape[0] or 0) > 200: builtins.saw_held_out = True",
    )
    # This check has the model predict again after it has seen the held-out examples.
    toy.edit("", "\n[[checks]]\nfunction = 'again'\npoints = 1\n")
    again = "def again(c):\n    return len(c.predict(c.dataset.train.x[:140])) == 140\n"
    write_atomically(toy.root / "assignments/blobs/checks.py", again)
    toy.check(hand_in(toy, saved, {"ana/blobs.keras": "layer", "ana/work.ipynb": forger}))
    standing = toy.standing("ana")
    assert (standing.result.status, standing.score) == ("review", None)
    outcomes = [(check.points, check.pending) for check in standing.result.checks]
    assert outcomes == [(10, False), (0, True), (0, False), (1, False)]
    assert standing.result.summary.parameters == 24
    assert "Judge from that code" in (toy.root / "reports/blobs/index.html").read_text()


def test_a_budget_that_code_or_constants_could_evade_is_judged_by_a_person(saved, toy):
    import keras

    folder = hand_in(toy, saved, {"ana/blobs.keras": "layer", "ana/work.ipynb": CELLS})
    x = keras.Input((3,))
    (folder / "bo").mkdir()
    answers = keras.ops.matmul(
        keras.ops.matmul(x, np.eye(3, 9, dtype="f4")), np.eye(9, 3, dtype="f4")
    )
    keras.Model(x, answers).save(folder / "bo/blobs.keras")
    rule = "\n[[checks]]\narchitecture = { max_parameters = 30 }\n"
    toy.edit("", rule + "points = 0\nrequired = false\n")
    toy.check(folder)
    assert toy.scores() == {"ana": 10, "bo": 10}
    toy.edit("points = 0\n", "points = 2\n")
    toy.check(folder)
    for student in ("ana", "bo"):
        standing = toy.standing(student)
        assert (standing.result.status, standing.score) == ("review", None)
        assert (
            "at most 30 parameters (2 pt). The model's other checks earn 10" in standing.alerts[-1]
        )


PEEK = """
class Peek(keras.layers.Layer):
    def call(self, x):
        gaps = tf.reduce_sum(tf.abs(x[:, None, 1:] - x[None, :, :-1]), (2, 3))
        return tf.gather(x[:, -1], tf.argmin(gaps, 1))
"""
SERIES = """
title = "Noise"
task = "regression"
data = { source = "noise.csv", inputs = "series", label = "value", window = 3, held_out = 100 }
checks = [{ metric = "r2", tiers = [{ bar = 0.5, points = 10 }], points = 10 }]
"""


def test_code_that_could_read_a_target_in_the_next_window_goes_to_a_person(toy):
    noise = "\n".join(map(str, ["value", *np.random.default_rng(0).normal(size=1000)]))
    write_atomically(toy.root / "assignments/blobs/noise.csv", noise)
    write_atomically(toy.root / "assignments/blobs/assignment.toml", SERIES)
    write_atomically(toy.root / "assignments/blobs/lesson.md.j2", "# Noise\n")
    handout.release(toy.course, toy.course.assignment("blobs"))
    source, folder = f"import keras, tensorflow as tf\n{PEEK}", toy.batch({})
    write_atomically(folder / "ana/peek.py", source)
    head = "keras.layers.Dense(1, kernel_initializer='ones')"
    model = f"keras.Sequential([keras.Input((3, 1)), Peek(), {head}])"
    exec(f"{source}\n{model}.save(path)", {"__name__": "m", "path": folder / "ana/blobs.keras"})
    toy.check(folder)
    standing = toy.standing("ana")
    assert standing.result.checks[0].met, "Noise can be foretold only by looking ahead."
    assert (standing.result.status, standing.score) == ("review", None)
    assert "another window" in " ".join(standing.alerts)


def test_code_cannot_claim_an_absurd_shape(saved, toy):
    forger = with_call(
        "import sys",
        "steps, shapes = sys.modules['grader.exercises.own_model'], {'output_shape': (9**99,)}",
        "real = sys.modules['grader.modelfile.summary'].summarise",
        "from dataclasses import replace",
        "absurd = lambda s: replace(s, layers=[replace(x, **shapes) for x in s.layers])",
        "steps.summarise = lambda *a: absurd(real(*a))",
    )
    toy.check(hand_in(toy, saved, {"ana/blobs.keras": "layer", "ana/work.ipynb": forger}))
    assert toy.standing("ana").result.status == "review"


def test_no_code_runs_where_forbidden_or_unconfined(saved, toy, tmp_path, monkeypatch):
    mark = tmp_path / "ran"
    files = {"ana/blobs.keras": "layer", "ana/w.ipynb": with_call(f"open({str(mark)!r}, 'w')")}
    monkeypatch.setenv("GRADER_PORTABLE_WORKERS", "1")
    toy.check(folder := hand_in(toy, saved, files))
    assert "--trust-code" in " ".join(toy.standing("ana").alerts)
    toy.edit('title = "Blobs"', 'title = "Blobs"\nown_code = false')
    toy.check(folder, trust_code=True)
    assert toy.standing("ana").result.status == "review"
    assert "beside" not in json.dumps(toy.report("ana"))
    assert not mark.exists()


def test_self_check_says_what_to_hand_in(saved, toy, capsys):
    write_atomically(toy.root / "assignments/blobs/lesson.md.j2", "# Blobs\n")
    handout.release(toy.course, toy.course.assignment("blobs"))
    lab = Lab(toy.root / "handouts/blobs/blobs_selfcheck.zip")
    lab._session._variables = {"In": [LAYER.replace("* self", "* -self"), *CELLS]}
    lab.check(saved[0] / "layer.keras")
    printed = " ".join(capsys.readouterr().out.split())
    assert "Self-check passed, with 10 of 10" in printed
    assert "(`Mix`), which is not in its file. Hand in your notebook beside it" in printed


def test_saving_counts_the_points_of_a_model_that_a_person_must_judge(saved, toy, capsys):
    import keras

    toy.edit("", "\n[[checks]]\narchitecture = { forbidden_layers = ['Conv1D'] }\npoints = 1\n")
    write_atomically(toy.root / "assignments/blobs/lesson.md.j2", "# Blobs\n")
    handout.release(toy.course, toy.course.assignment("blobs"))
    lab = Lab(toy.root / "handouts/blobs/blobs_selfcheck.zip")
    lab._session._variables = {"In": CELLS}
    shutil.copy(saved[0] / "layer.keras", toy.root / "handouts/blobs/blobs.keras")
    lab.save(
        keras.Sequential([keras.Input((3,)), keras.layers.Dense(3, "softmax", False, "zeros")])
    )
    assert "still holds your earlier model (10 pt" in " ".join(capsys.readouterr().out.split())


def test_gradescope_runs_it_too(saved, toy, tmp_path):
    bundle = build_bundle(toy.course, toy.course.assignment("blobs"), tmp_path / "out")
    shutil.unpack_archive(bundle, tmp_path / "source")
    folder = hand_in(toy, saved, {"blobs.keras": "activation", "work.ipynb": CELLS})
    folder.rename(tmp_path / "submission")
    assert sum(test.get("score", 0) for test in grade(tmp_path)["tests"]) == 10


def test_a_cluster_runs_it_too(saved, toy, tmp_path):
    folder = hand_in(toy, saved, {"ana/blobs.keras": "layer", "ana/work.ipynb": CELLS})
    with dask_cluster(tmp_path, 1) as started:
        toy.check(folder, cluster=started.address)
    assert toy.scores() == {"ana": 10}
