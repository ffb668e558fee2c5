"""Every way of saving gives the answers of the Keras that saved it."""

import json
import zipfile

import keras
import numpy as np
import pytest

from tests.modelfile import handmade, zoo
from tests.modelfile.handmade import (
    keras_file,
    layer,
    members,
    new_weights,
    old_weights,
    sequential,
    usual_layers,
    zipped,
)
from tests.modelfile.mutation import SAVED

OLD_FILES = [
    (archive.name, name)
    for archive in sorted(SAVED.glob("*.zip"))
    for name in handmade.unzipped(archive.read_bytes())
    if not name.endswith(".npz")
]
KERAS2 = usual_layers("", batch_input_shape=[None, 2, 2])
OLD_GROUPS = "_layer_checkpoint_dependencies"
NEWER = [
    entry | {"config": entry["config"] | {"sparsity": None, "fused_bias": False, "hooks": []}}
    for entry in usual_layers()
]
HANDMADE = {
    "keras 3": keras_file(),
    "compressed": zipped(members(), zipfile.ZIP_DEFLATED),
    "zipped again": zipped({f"model/{name}": content for name, content in members().items()}),
    "newer keras": keras_file(sequential(*NEWER), version="3.99.0"),
    "named datasets": keras_file(weights=new_weights(keys=("kernel", "bias"))),
    "big-endian doubles": keras_file(weights=new_weights(convert=lambda a: a.astype(">f8"))),
    "no input anywhere": keras_file(sequential(*usual_layers(), shape=None)),
    "2.15 on windows": keras_file(
        sequential(*KERAS2, shape=None), new_weights(["layers\\dense", "layers\\dense_1"]), "2.15.0"
    ),
    "2.13 on windows": keras_file(
        sequential(*KERAS2, shape=None),
        new_weights([f"{OLD_GROUPS}\\dense", f"{OLD_GROUPS}\\dense_2"]),
        "2.13.1",
    ),
    "2.0": old_weights({"class_name": "Sequential", "config": KERAS2}, "2.0.8"),
    "2.2 with no input": old_weights(sequential(*usual_layers(""), shape=None)),
}


@pytest.mark.parametrize("name", zoo.MODELS)
def test_the_installed_keras(name, tmp_path, assert_answers):
    model = zoo.randomise(zoo.MODELS[name]())
    expected = zoo.probe(model)
    for path in (tmp_path / "model.keras", tmp_path / "model.h5"):
        model.save(path)
        summary = assert_answers(path, *expected)
    assert summary.keras_version == keras.__version__
    if name != "shared_between_models":  # An .h5 file stores a copy for each model.
        assert summary.parameters == model.count_params()


@pytest.mark.parametrize(("archive", "name"), OLD_FILES)
def test_files_that_an_older_keras_wrote(archive, name, tmp_path, assert_answers):
    with zipfile.ZipFile(SAVED / archive) as files:
        expected = np.load(files.extract(name.split(".")[0] + ".npz", tmp_path))
        (tmp_path / "model.keras").write_bytes(files.read(name))
    assert_answers(tmp_path / "model.keras", expected["x"], expected["y"])


@pytest.mark.parametrize("name", HANDMADE)
def test_quirks_of_other_versions(name, tmp_path, assert_answers):
    (tmp_path / "model").write_bytes(HANDMADE[name])
    assert_answers(tmp_path / "model", handmade.PROBE, handmade.ANSWERS)


def test_the_folder_form(tmp_path, assert_answers):
    model = zoo.randomise(zoo.frozen_base())
    model.save(tmp_path / "model", zipped=False)
    assert assert_answers(tmp_path / "model", *zoo.probe(model)).format == ".keras folder"


def test_json_beside_weights_in_both_layouts(tmp_path, assert_answers):
    model = zoo.randomise(zoo.fine_tuned_base())
    (tmp_path / "new.json").write_text(model.to_json())
    model.save_weights(tmp_path / "new.weights.h5")
    assert_answers(tmp_path / "new.weights.h5", *zoo.probe(model), tmp_path / "new.json")

    (tmp_path / "old.json").write_text(json.dumps(sequential(*KERAS2, shape=None)))
    (tmp_path / "old.h5").write_bytes(old_weights())
    assert_answers(tmp_path / "old.h5", handmade.PROBE, handmade.ANSWERS, tmp_path / "old.json")

    (tmp_path / "quoted.json").write_text(json.dumps(model.to_json()), encoding="utf-8-sig")
    assert_answers(tmp_path / "new.weights.h5", *zoo.probe(model), tmp_path / "quoted.json")

    model.save(tmp_path / "whole.h5")
    assert_answers(tmp_path / "whole.h5", *zoo.probe(model), tmp_path / "old.json")


@pytest.mark.parametrize("wanted", [(2, 2), (2, 2, 1), (4,)])
def test_the_assignment_fills_in_a_missing_input(wanted, tmp_path, assert_answers):
    (tmp_path / "model").write_bytes(HANDMADE["no input anywhere"])
    summary = assert_answers(tmp_path / "model", handmade.PROBE, handmade.ANSWERS, None, wanted)
    assert summary.input_shape == wanted


def test_open_picture_sizes_and_a_fixed_batch(tmp_path, assert_answers):
    layers = [keras.layers.Conv2D(2, 2), keras.layers.GlobalMaxPooling2D()]
    model = keras.Sequential([keras.Input((None, None, 1), batch_size=2), *layers])
    model.save(tmp_path / "model.keras")
    x = np.random.default_rng(0).random((4, 5, 6, 1), dtype=np.float32)
    y = np.concatenate([model(x[:2]), model(x[2:])])
    assert assert_answers(tmp_path / "model.keras", x, y, None, (5, 6)).input_shape == (5, 6, 1)


def test_bfloat16_weights(tmp_path, assert_answers):
    model = zoo.stack((4,), keras.layers.Dense(2, dtype="bfloat16"))
    model.save(tmp_path / "model.keras")
    assert_answers(tmp_path / "model.keras", *zoo.probe(model))


def test_arithmetic_saved_as_tensorflow_graph_nodes(tmp_path, assert_answers):
    def node(op, source, constants, **masks):
        definition = {"op": op, "attr": {name: {"i": bits} for name, bits in masks.items()}}
        entry = layer("TensorFlowOpLayer", "", node_def=definition, constants=constants)
        return entry | {"name": op, "inbound_nodes": [[[source, 0, 0, {}]]]}

    start = layer("InputLayer", "", batch_input_shape=[None, 2, 2])
    backwards = {"1": [0, 0], "2": [0, 0], "3": [1, -1]}
    layers = [
        start | {"name": "x", "inbound_nodes": []},
        node("StridedSlice", "x", backwards, ellipsis_mask="1", begin_mask="2", end_mask="2"),
        node("Sub", "StridedSlice", {"0": [1.0, 2.0]}),
    ]
    ends = {"input_layers": [["x", 0, 0]], "output_layers": [["Sub", 0, 0]]}
    config = layer("Functional", "", layers=layers, **ends)
    (tmp_path / "model").write_bytes(old_weights(config, "2.4.0", layers={"x": []}))
    assert_answers(tmp_path / "model", handmade.PROBE, [1.0, 2.0] - handmade.PROBE[..., ::-1])


def test_theano_kernels_are_mirrored(tmp_path, assert_answers):
    config = sequential(layer("Conv1D", "", filters=1, kernel_size=3, use_bias=False), shape=(5, 1))
    kernel, x = np.float32([1, 2, 4]), np.float32([1, 0, 3, 5, 2])
    weights = {"conv1d": [kernel.reshape(3, 1, 1)]}
    (tmp_path / "model").write_bytes(old_weights(config, backend="theano", layers=weights))
    assert_answers(tmp_path / "model", x, np.convolve(x, kernel, "valid"))


def test_custom_training_code_never_matters(tmp_path, assert_answers):
    class Slow(keras.optimizers.SGD):
        pass

    def loss(truth, answer):
        return keras.ops.mean(keras.ops.abs(truth - answer))

    def ones(shape, dtype=None):
        return keras.ops.ones(shape)

    model = zoo.stack((2,), keras.layers.Dense(1, kernel_initializer=ones))
    model.compile(Slow(), loss, metrics=[loss])
    model.optimizer.build(model.trainable_variables)
    for path in (tmp_path / "model.keras", tmp_path / "model.h5"):
        model.save(path)
        assert_answers(path, *zoo.probe(model))


def test_real_files(shared, assert_answers):
    folder = shared / "real-models"
    expected = json.loads((folder / "expected.json").read_text())
    gradable = {name: entry for name, entry in expected.items() if "refuse" not in entry}
    assert len(gradable) >= 52
    for name, entry in gradable.items():
        x = np.random.default_rng(0).random((4, *entry["input_shape"]), dtype=np.float32)
        beside = folder / entry["architecture_file"] if "architecture_file" in entry else None
        assert_answers(folder / name, x, entry["probe_output"], beside)
