"""Running a `Network` on Keras, by calling each layer's constructor with its checked settings.

Nothing from the file is deserialised: no name in it is ever looked up outside the allow-lists.
"""

import inspect
import math
import runpy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from grader.errors import GraderError, WorkerError
from grader.inference.keras_layers import CustomScaleLayer, LayerScale, keras2_hard_sigmoid
from grader.inference.keras_weights import OnlySavedShapes, load_weights
from grader.limits import Limits
from grader.modelfile import causes
from grader.modelfile.kinds import PASS_THROUGH
from grader.modelfile.network import INPUT, Layer, Network, Node, Tensor
from grader.modelfile.parts import leaves, substitute
from grader.modelfile.settings import KERAS2_HARD_SIGMOID, is_inert
from grader.modelfile.trace import Budget

_BATCH_VALUES = 2**24
"""Layer outputs that one batch may hold in all."""
_LARGEST_BATCH = 256

_APPLICATION_LAYERS = {"LayerScale": LayerScale, "CustomScaleLayer": CustomScaleLayer}


class KerasEngine:
    def __init__(
        self, network: Network, custom_layers: Path | None = None, limits: Limits | None = None
    ) -> None:
        builder = _Builder(_instructor_classes(custom_layers), Budget(limits or Limits()))
        # Bidirectional and the attention layers copy their parts by way of a config.
        ours = {each.__name__: each for each in (OnlySavedShapes, keras2_hard_sigmoid)}
        with keras.saving.custom_object_scope(ours):
            self._model, nodes = builder.model(network, network.input_shape)
        self.network = replace(network, nodes=nodes)
        """The same network, with every shape filled in."""
        self._batch = max(1, min(_LARGEST_BATCH, _BATCH_VALUES // max(1, builder.budget.values)))

    def run(self, x: NDArray[np.float32]) -> NDArray[np.float32]:
        shape = self._model.output_shape[1:]
        outputs = np.empty((len(x), *shape), np.float32)
        for start in range(0, len(x), self._batch):
            batch = x[start : start + self._batch]
            with _blaming("model"):
                answer = keras.ops.cast(self._model(batch, training=False), "float32")
                if tuple(answer.shape) != (len(batch), *shape):
                    raise ValueError("The output is not of the shape that Keras announced.")
            outputs[start : start + len(batch)] = keras.ops.convert_to_numpy(answer)
        return outputs


def _instructor_classes(path: Path | None) -> Mapping[str, Any]:
    try:
        return runpy.run_path(str(path)) if path else {}
    except Exception as error:
        raise WorkerError(f"The custom layers in {path} failed to load: {error!r}") from error


@contextmanager
def _blaming(layer: str) -> Iterator[None]:
    """Keras and its backends raise every kind of exception for a layer that they cannot run."""
    try:
        yield
    except (GraderError, MemoryError):
        raise
    except Exception as error:
        if type(error).__name__ == "ResourceExhaustedError":
            raise MemoryError from error
        raise causes.cannot_run(layer) from error


def _with_known_sizes(layer: Layer, args: tuple[Any, ...]) -> Layer:
    """None in an EinsumDense's `output_shape` means the input's size, which Keras then forgets."""
    if layer.kind != "EinsumDense":
        return layer
    sizes = enumerate(layer.settings["output_shape"], start=1)
    known = tuple(size or args[0].shape[axis] for axis, size in sizes)
    return replace(layer, settings={**layer.settings, "output_shape": known})


@dataclass(frozen=True)
class _Builder:
    classes: Mapping[str, Any]
    budget: Budget
    made: dict[Layer, Any] = field(default_factory=dict)

    def model(self, network: Network, input_shape: Any) -> tuple[Any, tuple[Node, ...]]:
        start = keras.Input(input_shape)
        outputs: dict[int, list[Any]] = {INPUT.node: [start]}

        def value(tensor: Tensor) -> Any:
            return outputs[tensor.node][tensor.output]

        nodes = []
        for index, node in enumerate(network.nodes):
            with _blaming(node.layer.name):
                args, kwargs = substitute((node.args, node.kwargs), Tensor, value)
                outputs[index] = leaves(self._call(node.layer, args, kwargs))
                shapes = tuple(tuple(map(int, tensor.shape[1:])) for tensor in outputs[index])
            self.budget.charge(values=sum(map(math.prod, shapes)))
            nodes.append(replace(node, shapes=shapes))
        with _blaming("model"):
            end = value(network.output)
            if end.shape[0] is not None:
                raise ValueError("The output does not have one row for each example.")
            return keras.Model(start, keras.layers.Identity()(end)), tuple(nodes)

    def _call(self, layer: Layer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if layer.kind == "ops.einsum":
            return keras.ops.einsum(layer.settings["subscripts"], *args)
        if layer.kind.startswith("ops."):
            return getattr(keras.ops, layer.kind.removeprefix("ops."))(*args, **layer.settings)
        if layer in self.made:
            return self.made[layer](*args, **kwargs)
        if layer.kind == "TimeDistributed":
            step, _ = self.model(layer.settings["layer"], args[0].shape[2:])
            self.made[layer] = keras.layers.TimeDistributed(step, dtype=layer.dtype)
            return self.made[layer](*args, **kwargs)
        self.made[layer] = self._construct(_with_known_sizes(layer, args))
        result = self.made[layer](*args, **kwargs)
        load_weights(self.made[layer], layer)
        return result

    def _construct(self, layer: Layer) -> Any:
        if layer.kind in PASS_THROUGH:
            return keras.layers.Identity(dtype=layer.dtype)
        if layer.weight_paths is not None:
            return self.classes[layer.kind](**layer.settings, dtype=layer.dtype)
        kind: Any = _APPLICATION_LAYERS.get(layer.kind) or getattr(keras.layers, layer.kind)
        accepted = inspect.signature(kind.__init__).parameters
        # An older Keras does not know the newest settings, which matters only if they are on.
        settings = {
            key: value
            for key, value in substitute(layer.settings, Layer, self._construct).items()
            if key in accepted or not (is_inert(value) or value == "floormod")
        }
        for key in settings:
            if settings[key] == KERAS2_HARD_SIGMOID:
                settings[key] = keras2_hard_sigmoid
        guard = OnlySavedShapes(layer.name, [list(array.shape) for array in layer.weights])
        settings |= {key: guard for key in accepted if key.endswith("_initializer")}
        if "unit_forget_bias" in accepted:
            settings["unit_forget_bias"] = False
        floats = layer.kind not in ("Discretization", "HashedCrossing", "Hashing", "IntegerLookup")
        return kind(**settings, **({"dtype": layer.dtype} if floats else {}))
