"""Keras inside a notebook: recording each `fit`, skipping its training, and describing models.

This runs beside the student's code, in their own kernel or in a confined worker.
"""

import functools
import inspect
import math
import re
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import keras
import numpy as np

_SAMPLE = 2
"""This many examples are enough to find out whether the data, the model and the loss agree."""
_PREDICT_BATCH = 256
_MOST_EPOCHS = 100_000
_MOST_CHECKPOINTS = 30
_KEPT_MODELS = 30
_ACCURACY = re.compile(r"acc|(binary|(sparse_?)?categorical)_?accuracy", re.IGNORECASE)

Facts = dict[str, Any]


class Training:
    """Wraps Keras's training methods. A process has one, which `training()` gives."""

    def __init__(self) -> None:
        self.skip = False
        """Whether `fit` only checks its arguments."""
        self.spoil = False
        """Whether a skipped `fit` also spoils all that real training would have decided.

        A test that the solution then fails is one that needs real training.
        """
        self.skipped = 0
        self.steps = 0
        """How often an optimizer has been applied, which hand-written loops do too."""
        self.fits: list[Facts] = []
        # The record of fits refers to models weakly, so that it does not fill a student's memory.
        self._recent: deque[Any] = deque(maxlen=_KEPT_MODELS)
        self._untrained: weakref.WeakSet[Any] = weakref.WeakSet()
        self._wrap(keras.Model, "fit", self._fit)
        self._wrap(keras.Model, "evaluate", self._evaluate)
        self._wrap(keras.Model, "predict", self._predict)
        self._wrap(keras.optimizers.Optimizer, "apply", self._apply)
        if keras.config.backend() == "torch":
            optimizers = import_module("torch.optim.optimizer")
            optimizers.register_optimizer_step_post_hook(self._count_step)

    def fits_of(self, model: Any) -> list[Facts]:
        return _strong([fit for fit in self.fits if fit["model"]() is model])

    def fits_between(self, start: int, end: int) -> list[Facts]:
        return _strong(self.fits[start:end])

    @staticmethod
    def _wrap(owner: type, name: str, replacement: Callable[..., Any]) -> None:
        real = getattr(owner, name)

        @functools.wraps(real)
        def method(*arguments: Any, **keywords: Any) -> Any:
            return replacement(real, *arguments, **keywords)

        setattr(owner, name, method)

    def _count_step(self, *_: object) -> None:
        self.steps += 1

    def _apply(self, real: Any, /, *arguments: Any, **keywords: Any) -> Any:
        self._count_step()
        return real(*arguments, **keywords)

    def _fit(self, real: Any, /, *arguments: Any, **keywords: Any) -> Any:
        model, given = _bound(real, arguments, keywords)
        if self.skip:
            pretend = _spoil_fit if self.spoil else _pretend_to_fit
            steps, history = self.steps, pretend(real, model, given)
            self.steps, self.skipped = steps, self.skipped + 1
            self._untrained.add(model)
        else:
            history = real(*arguments, **keywords)
        self._recent.append(model)
        self.fits.append(_fit_facts(given) | {"model": weakref.ref(model)})
        return history

    def _evaluate(self, real: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if not self.skip:
            return real(*arguments, **keywords)
        model, given = _bound(real, arguments, keywords)
        figures = self._evaluate_briefly(real, model, given)
        if self.spoil and model in self._untrained:
            return keras.tree.map_structure(lambda _: math.nan, figures)
        return figures

    def _evaluate_briefly(self, real: Any, model: Any, given: Facts) -> Any:
        untrained = model in self._untrained
        if untrained and _is_plain(model, given) and not given["kwargs"]:
            logs = _test_sample(model, given["x"], given["y"])
            figures = list(logs.values())
            return logs if given["return_dict"] else figures if len(figures) > 1 else figures[0]
        rest = given.pop("kwargs")
        with _eagerly(model, untrained):
            return real(
                model, **given | {"verbose": 0} | ({"steps": 1} if untrained else {}), **rest
            )

    def _predict(self, real: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Calling the model gives the same answers, and saves tracing a graph."""
        model, given = _bound(real, arguments, keywords)
        x = given["x"]
        if not (self.skip and _is_plain(model, given | {"y": x}) and given["steps"] is None):
            return real(*arguments, **keywords)
        starts = range(0, len(x), _PREDICT_BATCH)
        parts = [model(_tensor(x[at : at + _PREDICT_BATCH]), training=False) for at in starts]
        parts = keras.tree.map_structure(keras.ops.convert_to_numpy, parts)
        return keras.tree.map_structure(lambda *batches: np.concatenate(batches), *parts)


@functools.cache
def training() -> Training:
    return Training()


def _strong(fits: list[Facts]) -> list[Facts]:
    return [fit | {"model": fit["model"]()} for fit in fits]


_signature = functools.cache(inspect.signature)


def _bound(method: Any, arguments: tuple[Any, ...], keywords: Facts) -> tuple[Any, Facts]:
    bound = _signature(method).bind(*arguments, **keywords)
    bound.apply_defaults()
    return bound.arguments.pop("self"), dict(bound.arguments)


def _callbacks(given: Facts) -> list[Any]:
    callbacks = given["callbacks"]
    return list(getattr(callbacks, "callbacks", None) or keras.tree.flatten(callbacks or []))


def _fit_facts(given: Facts) -> Facts:
    def shape(data: Any) -> tuple[int, ...] | None:
        return tuple(data.shape) if hasattr(data, "shape") else None

    return {
        "epochs": given["epochs"],
        "batch_size": given["batch_size"] or 32,
        "x_shape": shape(given["x"]),
        "y_shape": shape(given["y"]),
        "validation_data": given["validation_data"] is not None,
        "validation_split": given["validation_split"] or 0.0,
        "shuffle": bool(given["shuffle"]),
        "callbacks": [type(callback).__name__ for callback in _callbacks(given)],
    }


def _pretend_to_fit(real: Any, model: Any, given: Facts) -> Any:
    """Try one batch, so that wrong arguments raise Keras's own errors, and make up a history."""
    epochs = list(range(given["initial_epoch"], given["epochs"])[:_MOST_EPOCHS])
    validation, split = given["validation_data"], given["validation_split"]
    plain_validation = validation is None or (
        isinstance(validation, tuple | list)
        and len(validation) == 2
        and _is_plain(model, {"x": validation[0], "y": validation[1]})
    )
    if _is_plain(model, given) and model.compiled and plain_validation and 0 <= (split or 0) < 1:
        logs = _test_sample(model, given["x"], given["y"])
        if validation is not None or split:
            alike = validation is None or all(
                part.shape[1:] == given[name].shape[1:]
                for name, part in zip("xy", validation, strict=True)
            )
            figures = logs if alike else _test_sample(model, *validation)
            logs = logs | {f"val_{name}": value for name, value in figures.items()}
        history = model.history = keras.callbacks.History()
        history.set_model(model)
        history.set_params({"steps": -(-len(given["x"]) // (given["batch_size"] or 32))})
    else:
        # Callbacks run, so a checkpoint that the notebook reloads is there.
        wanted = [c for c in _callbacks(given) if not isinstance(c, keras.callbacks.TensorBoard)]
        count = min(len(epochs), _MOST_CHECKPOINTS) if any(map(_numbers_its_files, wanted)) else 1
        brief = {"epochs": given["initial_epoch"] + count, "steps_per_epoch": 1, "verbose": 0}
        brief |= {"validation_steps": 1, "validation_freq": 1, "callbacks": wanted}
        with _eagerly(model, True):
            history = real(model, **given | brief)
        logs = {name: values[-1] for name, values in history.history.items()}
    history.epoch = epochs
    history.history = {
        name: _made_up_curve(value, len(epochs), lowest_at=2 * place + 2)
        for place, (name, value) in enumerate(logs.items())
    }
    history.params |= {"epochs": given["epochs"], "verbose": given["verbose"]}
    return history


def _made_up_curve(value: Any, epochs: int, lowest_at: int) -> list[Any]:
    """Each curve peaks and dips at epochs of its own, so that picking the wrong one shows."""
    if not isinstance(value, float):
        return [value] * epochs
    return [(value or 0.5) * (1 + (at - lowest_at) % epochs / epochs) / 2 for at in range(epochs)]


def _spoil_fit(real: Any, model: Any, given: Facts) -> Any:
    """No figure is a number, no epoch is the best, and even the frozen weights move."""
    callbacks = [c for c in _callbacks(given) if not getattr(c, "save_best_only", False)]
    history = _pretend_to_fit(real, model, given | {"callbacks": callbacks or None})
    history.history = {name: [math.nan] * len(history.epoch) for name in history.history}
    for layer in model._flatten_layers():
        for weight in layer._trainable_variables:  # A frozen layer's weights stay in this list.
            if not weight.trainable:
                weight.assign(weight + 0.01)
    return history


def _numbers_its_files(callback: Any) -> bool:
    """Such a checkpoint needs a step for each epoch, or its first file would also be its last."""
    return isinstance(callback, keras.callbacks.ModelCheckpoint) and "{" in str(callback.filepath)


def _is_plain(model: Any, given: Facts) -> bool:
    """Whether this is a standard model with one array each way, which needs no data pipeline."""
    x, y = given["x"], given["y"]
    arrays = all(isinstance(a, np.ndarray) and a.ndim and a.dtype.kind in "biuf" for a in (x, y))
    steps = ("train_step", "test_step", "predict_step")
    return bool(
        arrays
        and len(x) == len(y) > 0
        and all(getattr(type(model), step) is getattr(keras.Model, step) for step in steps)
        and all(given.get(key) is None for key in ("callbacks", "sample_weight", "class_weight"))
        and isinstance(given.get("batch_size") or 1, int)
    )


def _tensor(array: Any) -> Any:
    floats = array.dtype.kind == "f"
    return keras.ops.convert_to_tensor(array.astype(keras.config.floatx()) if floats else array)


def _test_sample(model: Any, x: Any, y: Any) -> dict[str, float]:
    model._assert_compile_called("evaluate")
    logs = model.test_step((_tensor(x[:_SAMPLE]), _tensor(y[:_SAMPLE])))
    return {name: float(keras.ops.mean(value)) for name, value in logs.items()}


@contextmanager
def _eagerly(model: Any, wanted: bool) -> Iterator[None]:
    """For a single batch, tracing a graph would take longer than running it."""
    before = getattr(model, "_run_eagerly", False)
    model._run_eagerly = before or wanted
    try:
        yield
    finally:
        model._run_eagerly = before
        if wanted:
            model.train_function = model.test_function = None


def summary_of(model: Any) -> Facts:
    return {
        "input_shape": _shape(model, "input_shape"),
        "output_shape": _shape(model, "output_shape"),
        "parameters": _parameters(model),
        "layers": list(_layers_of(model)),
    }


def _layers_of(model: Any) -> Iterator[Facts]:
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            yield from _layers_of(layer)
        elif not isinstance(layer, keras.layers.InputLayer):
            try:
                config = layer.get_config()
            except NotImplementedError:
                config = {}
            yield {
                "kind": type(layer).__name__,
                "name": layer.name,
                "config": config,
                "output_shape": _shape(layer, "output"),
                "parameters": _parameters(layer),
            }


def _parameters(layer: Any) -> int:
    return int(layer.count_params()) if layer.built else 0


def _shape(layer: Any, attribute: str) -> tuple[int | None, ...] | None:
    """The shape without the batch axis. Of several, it is the first."""
    value = getattr(layer, attribute, None)
    while isinstance(value, list | dict):
        value = next(iter(value.values() if isinstance(value, dict) else value), None)
    return None if value is None else tuple(getattr(value, "shape", value))[1:]


def compile_settings(model: Any) -> Facts | None:
    if not model.compiled:
        return None
    optimizer, loss = model.optimizer, next(iter(keras.tree.flatten(model.loss)), None)
    metrics = getattr(model._compile_metrics, "_user_metrics", None) or []
    loss_function = keras.losses.get(loss) if isinstance(loss, str) else loss
    settings = loss.get_config() if isinstance(loss, keras.losses.Loss) else {}
    return {
        "optimizer": type(optimizer).__name__,
        "learning_rate": optimizer and float(f"{float(optimizer.learning_rate):.7g}"),
        "optimizer_config": optimizer.get_config() if optimizer else {},
        "loss": loss and _name(getattr(loss_function, "fn", loss_function)),
        "from_logits": bool(settings.get("from_logits")),
        "metrics": [_metric_name(metric) for metric in keras.tree.flatten(metrics)],
    }


def _metric_name(metric: Any) -> str:
    """Keras takes "accuracy" for whichever of its three kinds suits the model."""
    names = _name(metric), type(metric).__name__
    return "accuracy" if any(map(_ACCURACY.fullmatch, names)) else names[0]


def _name(thing: Any) -> str:
    if isinstance(thing, str):
        return thing
    return str(getattr(thing, "name", None) or getattr(thing, "__name__", type(thing).__name__))
