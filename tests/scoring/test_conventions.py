from dataclasses import replace

import numpy as np
import pytest

from grader.base.errors import MissingPredictions, OutdatedPredictions
from grader.base.model import ModelFile
from grader.data.dataset import Dataset, Examples
from grader.diagnosis import assess
from grader.engines.loaded import LoadedModel
from grader.scoring.exam import Exam
from tests.scoring.exams import Formula, codes, exam_of, picture_exam


def test_each_convention_is_what_keras_computes():
    import keras

    dataset = picture_exam().dataset
    x = dataset.train.x[:5].copy()
    x[0] = 0
    ours = {c: dataset.inputs(x, c) for c in dataset.input_kind.accepted}
    for convention, theirs in {
        "normalize": keras.utils.normalize(x),
        "normalize-axis-1": keras.utils.normalize(x, axis=1),
        "normalize-flat": keras.utils.normalize(x.reshape(5, -1)).reshape(x.shape),
    }.items():
        np.testing.assert_allclose(ours[convention], theirs, atol=1e-6)
    modules = [m for m in vars(keras.applications).values() if hasattr(m, "preprocess_input")]
    assert len(modules) > 12
    for module in modules:
        theirs = module.preprocess_input(x.astype("float32"))
        assert any(np.allclose(theirs, each, atol=1e-4) for each in ours.values()), module


def noisy_exam(checks='[{metric="accuracy", bar=0.7, points=10}]', **preprocessing):
    """The class shows in how blue a picture is, but only well enough for about 75%."""

    def draw(rng, n):
        y = rng.integers(0, 2, n)
        x = rng.integers(0, 256, (n, 4, 4, 3), np.uint8)
        x[..., 2] = rng.normal(90 + 40 * y, 30).clip(0, 255)[:, None, None]
        return x, y

    return exam_of(draw, checks, ("a", "b"), preprocessing={"scale": "signed"} | preprocessing)


def reads_blue(blue):
    return Formula(lambda x: (blue(x).mean((1, 2))[:, None] - 110) * 40 / 900, (4, 4, 3))


def resnet_style():
    return reads_blue(lambda x: x[..., 0] + 103.939)


def test_a_resnet_style_model_is_graded_on_its_own_inputs_whatever_the_bar():
    result = assess(resnet_style(), noisy_exam())
    assert (result.status, result.convention) == ("passed", "caffe")
    easy = noisy_exam('[{metric="accuracy", bar=0.1, points=10}]')
    assert assess(resnet_style(), easy).convention == "caffe"

    forbidden = assess(resnet_style(), noisy_exam(accept=[]))
    assert (forbidden.status, forbidden.convention) == ("failed", None)
    assert "resnet50.preprocess_input" in forbidden.findings[0].message.render()


def test_held_out_examples_play_no_part_in_the_choice():
    exam = noisy_exam()
    hidden = exam.dataset.held_out
    flipped = replace(
        exam, dataset=replace(exam.dataset, held_out=Examples(hidden.x, 1 - hidden.y))
    )
    assert assess(model := resnet_style(), flipped).convention == "caffe"
    assert [key.split("/", 1)[1] for key in model.asked if "held_out" in key] == [
        "held_out/200/caffe"
    ]


def test_a_weak_model_on_the_specified_inputs_stays_there_after_a_few_examples():
    seen = []

    def blue(x):
        seen.append(len(x))
        return 127.5 * (x[..., 2] + 1)

    result = assess(reads_blue(blue), noisy_exam('[{metric="accuracy", bar=0.9, points=10}]'))
    assert result.convention is None and "input-scaling" not in codes(result)
    assert sum(seen) - (200 + 2 * 128) < 300  # Trying each on both samples would take 2,816.


def test_an_earlier_choice_stands_where_only_its_predictions_are_left():
    def predict(inputs):
        if "/public/" in inputs.key or ("held_out" in inputs.key and "raw" not in inputs.key):
            raise OutdatedPredictions
        return Formula.predict(model, inputs)

    model = reads_blue(lambda x: x[..., 2])
    model.predict = predict
    assert assess(model, noisy_exam()).convention == "raw"


@pytest.fixture(scope="module")
def digits(shared):
    arrays = np.load(shared / "data" / "mnist.npz")
    x, y = arrays["x_train"], arrays["y_train"].astype(int)
    checks = '[{metric="accuracy", bar=0.96, points=10}]'
    spec = exam_of(
        lambda _, n: (x[:n], y[:n]), checks, tuple("0123456789"), preprocessing={"scale": "unit"}
    ).assignment
    hidden = Examples(arrays["x_test"], arrays["y_test"].astype(int))
    splits = Examples(x[6000:], y[6000:]), Examples(x[:6000], y[:6000]), hidden
    return Exam(spec, Dataset(spec.preprocessing, *splits, "digits"))


@pytest.mark.parametrize(
    ("file", "status", "convention", "cause"),
    [
        ("mnist-01.keras", "passed", None, None),
        ("mnist-02.h5", "passed", "normalize-axis-1", "input-scaling"),
        ("mnist-07.keras", "passed", "signed", "input-scaling"),
        ("mnist-11.keras", "passed", "normalize-axis-1", "input-scaling"),
        ("mnist-09.keras", "failed", None, "underfit"),
        ("mnist-16.h5", "failed", None, "chance"),
        ("mnist-25.keras", "failed", None, "underfit"),
    ],
)
def test_real_models(shared, digits, file, status, convention, cause):
    path = ModelFile(shared / "real-models" / file)
    result = assess(LoadedModel(path, digits.assignment.limits, (28, 28), engine="onnx"), digits)
    causes = [code for code in codes(result) if code != "reshaped"][:1]
    assert (result.status, result.convention, causes) == (status, convention, [cause] * bool(cause))


def near_exam(bar):
    """The class shows in how bright a picture is, but only well enough for about 85%."""

    def draw(rng, n):
        y = rng.integers(0, 2, n)
        return np.broadcast_to(
            rng.normal(52 + 42 * y, 20).clip(0, 255).astype(np.uint8)[:, None, None, None],
            (n, 4, 4, 3),
        ), y

    checks = f'[{{metric="accuracy", bar={bar}, points=10}}]'
    return exam_of(draw, checks, ("a", "b"), held_out=2000, preprocessing={"scale": "signed"})


def torch_style():
    return Formula(lambda x: ((x[:, 0, 0, 2:] * 57.375 + 103.53) - 73) * 42 / 400, (4, 4, 3))


def test_a_near_convention_costs_no_points():
    """On `signed` pixels it still gets 80% right, which the quick search lets pass."""

    def graded(bar):
        result = assess(torch_style(), near_exam(bar))
        return result.status, result.convention, result.checks[0].value

    assert graded(0.83) == ("passed", "torch", pytest.approx(0.85, abs=0.015))
    assert graded(0.6) == ("passed", None, pytest.approx(0.8, abs=0.02))


def rescored(model, before, after):
    """Grade it, and then again with only the predictions that the first time asked for."""
    assert assess(model, before).status == "passed"
    stored = set(model.asked)

    def predict(inputs):
        if inputs.key not in stored:
            raise MissingPredictions
        return Formula.predict(model, inputs)

    model.predict = predict
    return assess(model, after, may_predict=lambda inputs: inputs.key in stored)


def test_a_raised_bar_is_judged_on_the_stored_predictions_while_the_file_is_away():
    model = Formula(lambda x: (127.5 * (x[:, 0, 0, 2:] + 1) - 73) * 42 / 400, (4, 4, 3))
    result = rescored(model, near_exam(0.6), near_exam(0.9))
    assert (result.status, result.convention) == ("failed", None)


def test_a_raised_bar_waits_for_the_file_of_a_model_with_a_near_convention():
    with pytest.raises(MissingPredictions):
        rescored(torch_style(), near_exam(0.6), near_exam(0.83))
