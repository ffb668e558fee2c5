import runpy

import keras
import numpy as np
import pytest
from keras import layers

from grader.base.errors import Refusal, WorkerError
from grader.base.limits import Limits
from grader.base.model import LayerSummary, ModelFile
from grader.engines.loaded import LoadedModel
from tests.modelfile import handmade, zoo
from tests.modelfile.handmade import keras_file, layer, sequential
from tests.workers.pools import inputs_of, predict

INSTRUCTOR = """
import keras

class Block(keras.layers.Layer):
    def __init__(self, width, **kwargs):
        super().__init__(**kwargs)
        self.width = width
        self.norm = keras.layers.BatchNormalization()
        self.branches = [keras.layers.Dense(width), keras.layers.Dense(width)]
        self._tail = keras.Sequential([keras.layers.Dense(width)])
        self.gain = self.add_weight(shape=(width,), name="gain")

    def build(self, shape):
        self.call(keras.ops.zeros((1, shape[-1])))

    def call(self, x):
        x = self.norm(x)
        return self._tail(self.branches[0](x) - self.branches[1](x)) * self.gain

    def get_config(self):
        return {**super().get_config(), "width": self.width}
"""


@pytest.fixture
def with_block(tmp_path):
    source = tmp_path / "layers.py"
    source.write_text(INSTRUCTOR)
    block = runpy.run_path(str(source))["Block"]
    return source, zoo.randomise(zoo.stack((3,), block(3), layers.Dense(2)))


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_an_instructor_can_supply_a_custom_layer(name, with_block, tmp_path):
    source, model = with_block
    model.save(tmp_path / name)
    with pytest.raises(Refusal, match="`Block` is a custom layer"):
        LoadedModel(ModelFile(tmp_path / name), Limits())
    opened = LoadedModel(ModelFile(tmp_path / name), Limits(), None, source)
    x, y = zoo.probe(model)
    np.testing.assert_allclose(predict(opened, inputs_of("x", lambda: x)), y, rtol=1e-5)
    assert opened.summary.parameters == model.count_params()


def test_a_custom_layer_that_cannot_be_traced_is_called_eagerly(with_block, tmp_path):
    source, model = with_block
    model.save(tmp_path / "model.keras")
    only_eager = """
    def compute_output_shape(self, shape):
        return shape

    def call(self, x):
        x = x.numpy()
"""
    source.write_text(INSTRUCTOR.replace("\n    def call(self, x):\n", only_eager))
    opened = LoadedModel(ModelFile(tmp_path / "model.keras"), Limits(), None, source)
    x, y = (np.repeat(array, 100, axis=0) for array in zoo.probe(model))
    np.testing.assert_allclose(predict(opened, inputs_of("x", lambda: x)), y, rtol=1e-4)


def test_a_custom_layer_keeps_no_weight_at_its_initial_value(with_block, tmp_path):
    source, model = with_block
    model.save(tmp_path / "model.keras")
    source.write_text(INSTRUCTOR.replace("self.gain =", "self.gain = self.add_weight((1,)) *"))
    with pytest.raises(Refusal) as caught:
        LoadedModel(ModelFile(tmp_path / "model.keras"), Limits(), None, source)
    assert caught.value.code == "wrong-weights"


def test_broken_instructor_code_is_not_the_students_fault(with_block, tmp_path):
    source, model = with_block
    model.save(tmp_path / "model.keras")
    source.write_text("import no_such_module\n" + INSTRUCTOR)
    with pytest.raises(WorkerError, match="no_such_module"):
        LoadedModel(ModelFile(tmp_path / "model.keras"), Limits(), None, source)


@pytest.mark.parametrize(
    ("entry", "code"),
    [
        (layer("EinsumDense", equation="ab,bc->ac", output_shape=10**11), "wrong-weights"),
        (layer("CategoryEncoding", num_tokens=10**11, output_mode="count"), "limit-activation-mb"),
        (layer("EinsumDense", equation="abcd,de->abce", output_shape=2), "cannot-run"),
    ],
)
def test_what_only_keras_can_size_is_refused_before_it_is_allocated(entry, code, tmp_path):
    weights = (
        {"layers/einsum_dense/vars/0": np.ones((4, 2))}
        if entry["class_name"] == "EinsumDense"
        else {}
    )
    content = keras_file(sequential(entry, shape=(4,)), handmade.hdf5(lambda f: f.update(weights)))
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(Refusal) as caught:
        LoadedModel(ModelFile(tmp_path / "model"), Limits())
    assert caught.value.code == code


def test_examples_are_reshaped_and_run_in_batches(tmp_path):
    (tmp_path / "model").write_bytes(keras_file())
    x = np.tile(handmade.PROBE.reshape(3, 4), (200, 1))
    answers = predict(
        LoadedModel(ModelFile(tmp_path / "model"), Limits()), inputs_of("x", lambda: x)
    )
    np.testing.assert_allclose(answers, np.tile(handmade.ANSWERS, (200, 1)), rtol=1e-5)


def test_the_summary_opens_nested_models_and_counts_a_shared_layer_once(tmp_path):
    twice = layers.Dense(2, "swish", name="twice", bias_initializer="ones", trainable=False)
    head = keras.Sequential([layers.Dense(3, name="head"), layers.Softmax(name="end")])
    x = keras.Input((2,))
    keras.Model(x, head(twice(twice(x)))).save(tmp_path / "model.keras")
    summary = LoadedModel(ModelFile(tmp_path / "model.keras"), Limits()).summary
    assert summary.layers == (
        LayerSummary("twice", "Dense", (2,), 6, "silu", trainable=False, zero_bias=False),
        LayerSummary("twice", "Dense", (2,), 0, "silu", trainable=False, zero_bias=False),
        LayerSummary("head", "Dense", (3,), 9, zero_bias=True),
        LayerSummary("end", "Softmax", (3,), 0, "softmax"),
    )
    assert (summary.format, summary.output_shape, summary.parameters) == (".keras", (3,), 15)
