"""Trains and saves classes: `python -m benchmarks.speed.build [--data FOLDER] CLASS...`.

Training hundreds of whole networks would take hours. So each group's body is trained once and
frozen, and every student's head is really trained, with its own seed, on that body's features.
"""

import argparse
import shutil
import sys
import warnings
from pathlib import Path

import keras
import numpy as np
from keras import layers
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier

from benchmarks.speed.classes import CLASSES, WORK, Class, Group, prepare_data
from grader.course import Course
from grader.data import load_dataset

EXAMPLES = 9000
COMPONENTS = 64


def build(spec: Class) -> None:
    course = Course(WORK / "course")
    dataset = load_dataset(course, course.assignment(spec.assignment))
    x, y = dataset.inputs(dataset.train.x[:EXAMPLES]), np.array(dataset.train.y[:EXAMPLES])
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    draft = spec.folder.with_suffix(".partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    numbers = iter(rng.permutation(sum(group.count for group in spec.groups)))
    for group in spec.groups:
        for model in _students(group, x, y, rng):
            model.save(draft / f"student{next(numbers):04}.keras")
    draft.rename(spec.folder)


def _students(group: Group, x, y, rng):
    body = _trained_body(group, x, y)
    features = keras.Sequential([keras.Input(x.shape[1:]), *body]).predict(x, 100, verbose=0)
    basis = PCA(min(COMPONENTS, features.shape[1]), random_state=0).fit(features)
    scale = basis.explained_variance_[:8].mean() ** -0.5 * 2
    reduced = basis.transform(features) * scale
    models = {}
    for _ in range(group.count):
        units = int(rng.integers(group.units[0] // 8, group.units[1] // 8 + 1)) * 8
        if units not in models:
            models[units] = _with_head(body, units, x, y)
        head = _trained_head(reduced, y, units, rng)
        # As in a network trained on all features, the directions that hold little of the data
        # keep their random initial weights.
        kernel = rng.normal(0, 0.3 * features.shape[1] ** -0.5, (features.shape[1], units))
        kernel += basis.components_.T @ (head.coefs_[0] * scale - basis.components_ @ kernel)
        hidden, output = models[units].layers[-2:]
        hidden.set_weights([kernel, head.intercepts_[0] - basis.mean_ @ kernel])
        output.set_weights([head.coefs_[1], head.intercepts_[1]])
        yield models[units]


def _trained_head(features, y, units, rng):
    seed = int(rng.integers(2**31))
    head = MLPClassifier([units], learning_rate_init=0.02, max_iter=25, random_state=seed)
    if len(y) < 200:
        head.set_params(solver="lbfgs", alpha=0.1)
    elif len(y) > 5000:
        head.set_params(max_iter=8, learning_rate_init=0.01)
    with warnings.catch_warnings(action="ignore"):
        return head.fit(features, y)


def _with_head(body, units, x, y):
    classes = int(y.max()) + 1
    output = layers.Dense(1, "sigmoid") if classes == 2 else layers.Dense(classes, "softmax")
    model = keras.Sequential([keras.Input(x.shape[1:]), *body, layers.Dense(units, "relu"), output])
    loss = "binary_crossentropy" if classes == 2 else "sparse_categorical_crossentropy"
    model.compile("adam", loss, metrics=["accuracy"])
    model.optimizer.build(model.trainable_variables)  # Two thirds of a real file.
    return model


def _trained_body(group: Group, x, y):
    if group.body == "mobilenet":
        body = [layers.Rescaling(2, -1), _mobilenet(x), layers.GlobalAveragePooling2D()]
    elif group.body == "lstm":
        body = [layers.LSTM(*group.filters)]
    else:
        body = [layers.Reshape((*x.shape[1:], 1))] if group.filters and x.ndim == 3 else []
        for filters in group.filters:
            body += [layers.Conv2D(filters, 3, activation="relu"), layers.MaxPooling2D()]
        body.append(layers.Flatten())
    if group.epochs:
        _with_head(body, 64, x, y).fit(x, y, epochs=group.epochs, verbose=0)
    for layer in body:
        layer.trainable = False
    return body


def _mobilenet(x):
    """Random weights, which cost the same time as ImageNet's, normalised on the real pictures."""
    base = keras.applications.MobileNetV2(x.shape[1:], include_top=False, weights=None)
    for layer in base.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    base(x[:100] * 2 - 1, training=True)
    return base


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("classes", nargs="+", choices=CLASSES)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    for name in options.classes:
        print(f"Building the class {name}", file=sys.stderr)
        prepare_data(CLASSES[name].assignment, options.data)
        build(CLASSES[name])
