"""Sequence models give what the Keras that saved them gave, masks included."""

import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

from grader.base.limits import Limits
from grader.base.model import Inputs, ModelFile
from grader.engines import Unsupported
from grader.engines.loaded import LoadedModel
from tests.engines.sequences import sequence_model
from tests.modelfile.zoo import randomise, stack

pytestmark = pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")


def assert_gives(path, x, expected, engine="onnx"):
    outputs = LoadedModel(ModelFile(path), Limits(), engine=engine).predict(Inputs.of({"x": x}))
    for y, wanted in zip(outputs.values(), expected, strict=True):
        np.testing.assert_allclose(y, wanted, 1e-3, 1e-4, equal_nan=False, err_msg=path.name)


@pytest.mark.parametrize("seed", range(40))
def test_random_sequence_models(seed, tmp_path):
    model, x, expected = sequence_model(seed)
    model.save(tmp_path / "model.keras")
    assert_gives(tmp_path / "model.keras", x, expected)


@pytest.mark.parametrize("seed", range(6))
def test_many_examples_give_the_same_as_a_few_on_the_keras_engine(seed, tmp_path):
    model, x, expected = sequence_model(seed)
    model.save(tmp_path / "model.keras")
    rows = np.arange(300) % len(x)
    assert_gives(tmp_path / "model.keras", x[rows], [y[rows] for y in expected], "keras")


@pytest.mark.parametrize("engine", ["onnx", "keras"])
@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("saved/*.zip")), ids=lambda p: p.stem
)
def test_files_from_other_releases_and_back_ends(archive, engine, tmp_path):
    with zipfile.ZipFile(archive) as files:
        files.extractall(tmp_path)
    paths = sorted(tmp_path.glob("*.keras"))
    assert len(paths) >= 3
    for path in paths:
        x, *expected = np.load(path.with_suffix(".npz")).values()
        assert_gives(path, x, expected, engine)


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "SimpleRNN"])
def test_an_example_that_is_all_padding(kind, tmp_path):
    steps = [getattr(layers, kind)(2, return_sequences=each) for each in (True, False)]
    start = keras.Input((3,))
    embedded = layers.Embedding(4, 2, mask_zero=True)(start)
    model = randomise(keras.Model(start, [step(embedded) for step in steps]))
    model.save(tmp_path / "model.keras")
    for x in (np.float32([[0, 0, 0]]), np.float32([[0, 0, 0], [1, 0, 2]])):
        assert_gives(tmp_path / "model.keras", x, model(x))


def test_pictures_in_time(tmp_path):
    inner = keras.Sequential([layers.Conv2D(2, 2), layers.MaxPooling2D(), layers.Flatten()])
    model = randomise(stack((3, 5, 5, 1), layers.TimeDistributed(inner), layers.GRU(2)))
    model.save(tmp_path / "model.keras")
    x = np.random.default_rng(0).random((2, 3, 5, 5, 1), np.float32)
    assert_gives(tmp_path / "model.keras", x, [model(x)])


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda x: layers.LSTM(2, activation="gelu")(x), "gelu"),
        (lambda x: layers.Multiply()([x, x]), "masks"),
        (lambda x: layers.RNN(layers.GRUCell(2))(x), "this kind of layer"),
        (lambda x: layers.MultiHeadAttention(1, 2, output_shape=(2, 2))(x, x), "other axes"),
    ],
)
def test_what_is_not_understood_is_passed_on(make, reason, tmp_path):
    start = keras.Input((3, 2))
    keras.Model(start, make(layers.Masking()(start))).save(tmp_path / "model.keras")
    with pytest.raises(Unsupported, match=reason):
        LoadedModel(ModelFile(tmp_path / "model.keras"), Limits(), engine="onnx")
