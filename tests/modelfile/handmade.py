"""Model files written and edited by hand, with no Keras involved."""

import io
import json
import zipfile

import h5py
import numpy as np

_RNG = np.random.default_rng(0)
WEIGHTS = [_RNG.normal(size=s).astype(np.float32) for s in [(4, 5), (5,), (5, 3), (3,)]]
"""Of the one model that most files here hold: Flatten, Dense(5, relu), Dense(3) on (2, 2)."""

PROBE = _RNG.random((3, 2, 2), dtype=np.float32)
ANSWERS = np.maximum(PROBE.reshape(3, 4) @ WEIGHTS[0] + WEIGHTS[1], 0) @ WEIGHTS[2] + WEIGHTS[3]


def layer(kind, module="keras.layers", **config):
    entry = {"class_name": kind, "config": {"name": kind.lower(), "trainable": True, **config}}
    return entry if module == "" else {"module": module, **entry}


def sequential(*layers, shape=(2, 2)):
    first = [layer("InputLayer", batch_shape=[None, *shape])] if shape else []
    return layer("Sequential", "keras", layers=[*first, *layers])


def usual_layers(module="keras.layers", **first):
    return [
        layer("Flatten", module, **first),
        layer("Dense", module, name="hidden", units=5, activation="relu"),
        layer("Dense", module, name="out", units=3, activation="linear"),
    ]


def hdf5(fill):
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        fill(file)
    return buffer.getvalue()


def new_weights(groups=("layers/dense", "layers/dense_1"), keys=("0", "1"), convert=np.asarray):
    def fill(file):
        arrays = iter(WEIGHTS)
        for group in groups:
            variables = file.create_group(group).create_group("vars")
            for key in keys:
                variables[key] = convert(next(arrays))

    return hdf5(fill)


def old_weights(config=None, version="2.2.4", backend="tensorflow", layers=None):
    """A whole `.h5` model, or with no config, what Keras 2's `save_weights` wrote."""
    layers = layers or {"flatten": [], "hidden": WEIGHTS[:2], "out": WEIGHTS[2:]}

    def fill(file):
        file.attrs.update(keras_version=np.bytes_(version), backend=np.bytes_(backend))
        if config:
            file.attrs["model_config"] = json.dumps(config).encode()
        root = file.create_group("model_weights") if config else file
        root.attrs["layer_names"] = np.array(list(layers), "S")
        for name, arrays in layers.items():
            paths = [f"{name}/{leaf}:0" for leaf in ("kernel", "bias")][: len(arrays)]
            group = root.create_group(name)
            group.attrs["weight_names"] = np.array(paths, "S")
            group.update(zip(paths, arrays, strict=True))

    return hdf5(fill)


def zipped(members, method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def members(config=None, weights=None, version="3.10.0"):
    return {
        "metadata.json": json.dumps({"keras_version": version}).encode(),
        "config.json": json.dumps(config or sequential(*usual_layers())).encode(),
        "model.weights.h5": weights or new_weights(),
    }


def keras_file(config=None, weights=None, version="3.10.0"):
    return zipped(members(config, weights, version))


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edited(content, change):
    """An HDF5 file after `change(file)`."""
    buffer = io.BytesIO(content)
    with h5py.File(buffer, "r+") as file:
        change(file)
    return buffer.getvalue()
