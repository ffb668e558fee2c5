"""Putting a file's weights into a rebuilt Keras layer, so that none keeps its initial value."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import keras

from grader.modelfile import causes
from grader.modelfile.dialects import snake_case
from grader.modelfile.network import Layer


class OnlySavedShapes(keras.initializers.Initializer):  # type: ignore[misc]
    """Refuses, before Keras allocates it, a weight of a shape that the file does not hold."""

    def __init__(self, layer: str, shapes: list[list[int]]) -> None:
        self.layer = layer
        self.shapes = shapes

    def __call__(self, shape: Any, dtype: Any = None) -> Any:
        if list(shape) not in self.shapes:
            raise causes.wrong_weights(self.layer)
        return keras.ops.zeros(shape, dtype)

    def get_config(self) -> dict[str, Any]:
        return {"layer": self.layer, "shapes": self.shapes}


def load_weights(built: Any, layer: Layer) -> None:
    variables = _variables(built, layer)
    same = {id(variable) for variable in variables} == {id(weight) for weight in built.weights}
    if not same or [tuple(v.shape) for v in variables] != [array.shape for array in layer.weights]:
        raise causes.wrong_weights(layer.name)
    for variable, array in zip(variables, layer.weights, strict=True):
        variable.assign(array)
    if layer.kind == "Normalization":
        built.finalize_state()


def _variables(built: Any, layer: Layer) -> list[Any]:
    """The layer's variables, in the order of the file's arrays."""
    if layer.weight_paths is None:
        return list(built.weights)
    if not layer.weight_paths:
        built.trainable = layer.trainable
        return [*built.trainable_weights, *built.non_trainable_weights]
    return [_follow(built, path.split("/")) for path in layer.weight_paths]


def _follow(holder: Any, path: list[str]) -> Any:
    """The variable at a path such as `block/layers/dense_1/vars/0` in an instructor's layer."""
    step, *rest = path
    if step == "vars":
        store: dict[str, Any] = {}
        holder.save_own_variables(store)
        return store[rest[0]]
    return _follow(_children(holder)(step), rest)


def _children(holder: Any) -> Callable[[str], Any]:
    if isinstance(holder, keras.Layer):
        held = {name.removeprefix("_"): value for name, value in vars(holder).items()}
        if isinstance(holder, keras.Model):
            held["layers"] = holder.layers
        return held.__getitem__
    named, seen = {}, defaultdict[str, int](int)
    for item in holder.values() if isinstance(holder, dict) else holder:
        name = snake_case(type(item).__name__) if isinstance(item, keras.Layer) else "container"
        named[f"{name}_{seen[name]}" if seen[name] else name] = item
        seen[name] += 1
    return named.__getitem__
