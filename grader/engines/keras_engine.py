"""Running a `Network` on Keras, by calling each layer's constructor with its checked settings.

Nothing from the file is deserialised, so no name in it is ever looked up outside the allow-lists.
The one exception is a student's own class, which is given its settings in a worker for their code.
"""

import inspect
import json
import math
import runpy
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import keras
import numpy as np

from grader.base.errors import GraderError, WorkerError
from grader.base.limits import Limits
from grader.base.model import Arrays, ArraySpec, count_examples
from grader.engines import PREDICT_BATCH
from grader.modelfile import refusals
from grader.modelfile.dialects import snake_case
from grader.modelfile.network import INPUT, Layer, MaskRules, Network, Node, Tensor
from grader.modelfile.own_code import OwnCode
from grader.modelfile.saved import leaves, substitute
from grader.modelfile.settings import KERAS2_HARD_SIGMOID, decode, is_inert
from grader.modelfile.trace import SizeCounter

_BATCH_VALUES = 2**24
"""The layer outputs of one batch may hold this many values in all."""
_LARGEST_BATCH = 256
_WORTH_TRACING = 100
"""Tracing a graph costs as much as a few eager calls. Fewer examples than this do not start it."""


class KerasEngine:
    def __init__(
        self,
        network: Network,
        custom_layers: Path | None = None,
        limits: Limits | None = None,
        own_code: Mapping[OwnCode, Any] | None = None,
        own_names: Mapping[str, Any] | None = None,
    ) -> None:
        """`own_code` holds the student's classes and functions, and `own_names` all they use."""
        size, code = SizeCounter(limits or Limits()), own_code or {}
        builder = _Builder(_instructor_classes(custom_layers), code, size, network.mask_rules)
        # Bidirectional and the attention layers copy their sublayers through a config.
        ours = {each.__name__: each for each in (OnlySavedShapes, keras2_hard_sigmoid)}
        with keras.saving.custom_object_scope({**(own_names or {}), **ours}):
            self._model, nodes = builder.model(network)
        self.network = replace(network, nodes=nodes)
        """The same network, with every shape filled in."""
        self._batch = max(1, min(_LARGEST_BATCH, _BATCH_VALUES // max(1, builder.size.values)))
        if any(0 in shape for node in nodes for shape in node.shapes or ()):
            self._batch = PREDICT_BATCH
        self._graph: Callable[[Any], Any] | None = None
        self._may_trace = keras.backend.backend() == "tensorflow"
        # Custom code may look at the size of its batch, so it is traced for full batches only.
        self._traced_size = self._batch if code or custom_layers else None

    def run(self, inputs: Arrays, cores: int = 1) -> Arrays:
        """Predict on one core, however many are free."""
        count, network = count_examples(inputs), self.network
        outputs = {
            name: np.empty((count, *(network.shape_of(tensor) or ())), np.float32)
            for name, tensor in network.outputs.items()
        }
        if self._may_trace and count >= max(_WORTH_TRACING, self._traced_size or 0):
            self._may_trace = False
            with suppress(Exception):  # A custom layer may work only when it is called eagerly.
                self._graph = _as_graph(self._model, self._traced_size)
        for start in range(0, count, self._batch):
            rows = slice(start, start + self._batch)
            with _refusing_on_error("model"):
                batch = _bare([_tensor(x[rows]) for x in inputs.values()])
                results = leaves(self._predict(batch, min(self._batch, count - start)))
                for array, result in zip(outputs.values(), results, strict=True):
                    if tuple(result.shape) != array[rows].shape:
                        raise ValueError("The output is not of the shape that Keras announced.")
                    array[rows] = keras.ops.convert_to_numpy(keras.ops.cast(result, "float32"))
        return outputs

    def _predict(self, batch: Any, size: int) -> Any:
        if self._graph and self._traced_size in (None, size):
            with suppress(Exception):
                return self._graph(batch)
            self._graph = None
        return self._model(batch, training=False)


def _as_graph(model: Any, size: int | None) -> Any:
    """With no `size`, one graph serves every batch, where `predict_on_batch` would trace again."""
    import tensorflow as tf

    batch = _bare([tf.TensorSpec((size, *x.shape[1:]), x.dtype) for x in model.inputs])
    function = tf.function(lambda x: model(x, training=False), autograph=False)
    return function.get_concrete_function(batch)


def _bare(items: list[Any]) -> Any:
    """Keras wants a single input or output on its own, and several in a list."""
    return items[0] if len(items) == 1 else items


def _mask_of(tensor: Any) -> Any:
    return getattr(tensor, "_keras_mask", None)


def _tensor(array: Any) -> Any:
    if array.dtype.kind == "U":
        return keras.ops.convert_to_tensor(array.astype(object), "string")
    return keras.ops.convert_to_tensor(array)


def _instructor_classes(path: Path | None) -> Mapping[str, Any]:
    try:
        return runpy.run_path(str(path)) if path else {}
    except Exception as error:
        raise WorkerError(f"The custom layers in {path} failed to load: {error!r}") from error


@contextmanager
def _refusing_on_error(layer: str) -> Iterator[None]:
    """Keras and its backends raise every kind of exception for a layer that they cannot run."""
    try:
        yield
    except (GraderError, MemoryError):
        raise
    except Exception as error:
        if type(error).__name__ == "ResourceExhaustedError":
            raise MemoryError from error
        raise refusals.cannot_run(layer) from error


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
    own_code: Mapping[OwnCode, Any]
    size: SizeCounter
    rules: MaskRules
    made: dict[Layer, Any] = field(default_factory=dict)

    def model(self, network: Network) -> tuple[Any, tuple[Node, ...]]:
        starts = [keras.Input(spec.shape, dtype=spec.dtype) for spec in network.inputs]
        outputs: dict[int, list[Any]] = {INPUT.node: starts}

        def value(tensor: Tensor) -> Any:
            return outputs[tensor.node][tensor.output]

        nodes = []
        for index, node in enumerate(network.nodes):
            with _refusing_on_error(node.layer.name):
                args, kwargs = substitute((node.args, node.kwargs), Tensor, value)
                outputs[index] = leaves(self._call(node.layer, args, kwargs))
                shapes = tuple(tuple(int(n or 0) for n in y.shape[1:]) for y in outputs[index])
            self.size.add(values=sum(map(math.prod, shapes)))
            nodes.append(replace(node, shapes=shapes))
        with _refusing_on_error("model"):
            ends = [keras.layers.Identity()(value(t)) for t in network.outputs.values()]
            if any(end.shape[0] is not None or None in end.shape[1:] for end in ends):
                raise ValueError("The output does not have one fixed row for each example.")
            return keras.Model(_bare(starts), _bare(ends)), tuple(nodes)

    def _call(self, layer: Layer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if layer.kind == "ops.einsum":
            return keras.ops.einsum(layer.settings["subscripts"], *args)
        if layer.kind.startswith("ops."):
            return getattr(keras.ops, layer.kind.removeprefix("ops."))(*args, **layer.settings)
        if self.rules.keras2 and "initial_state" in kwargs:  # Keras 3 would not look for the mask.
            kwargs = {"mask": _mask_of(args[0]), **kwargs}
        if (
            self.rules.keras2
            and layer.traits.merge
            and layer.kind != "Dot"
            and any(_mask_of(x) is not None for x in args[0])
        ):
            return Keras2Merge(self._construct(layer))(*args)
        if layer.kind == "MultiHeadAttention" and not self.rules.attention_takes_masks:
            args = substitute(args, keras.KerasTensor, MaskedCopy())
        if layer in self.made:
            return self.made[layer](*args, **kwargs)
        if layer.traits.wraps == "each-step":
            one_step = (ArraySpec("step", args[0].shape[2:]),)
            step, _ = self.model(replace(layer.settings["layer"], inputs=one_step))
            self.made[layer] = self._with_masks(
                keras.layers.TimeDistributed(step, dtype=layer.dtype), layer
            )
            return self.made[layer](*args, **kwargs)
        self.made[layer] = self._with_masks(self._construct(_with_known_sizes(layer, args)), layer)
        result = self.made[layer](*args, **kwargs)
        _load_weights(self.made[layer], layer)
        return result

    def _with_masks(self, built: Any, layer: Layer) -> Any:
        if layer.traits.keeps_mask == "before 3.16":
            built.supports_masking = self.rules.survives_recurrence
        if layer.kind == "MultiHeadAttention" and not self.rules.softmax_zeroes:
            built._masked_softmax = partial(_spread_evenly, built._masked_softmax)
        return built

    def _construct(self, layer: Layer) -> Any:
        if layer.traits.pass_through:
            return keras.layers.Identity(dtype=layer.dtype)
        if self.own_code:
            layer = replace(layer, settings=substitute(layer.settings, OwnCode, self.own_code.get))
        if layer.kind == "Lambda" and "function" in layer.settings:
            arguments = {k: decode(v) for k, v in json.loads(layer.settings["arguments"]).items()}
            return keras.layers.Lambda(
                layer.settings["function"], arguments=arguments, dtype=layer.dtype
            )
        if layer.kind.startswith("own."):
            config = {k: decode(v) for k, v in json.loads(layer.settings["config"]).items()}
            policy = {} if layer.dtype == "float32" else {"dtype": layer.dtype}
            return layer.settings["class"].from_config(config | policy)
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
        return kind(**settings, **({} if layer.traits.integer else {"dtype": layer.dtype}))


class OnlySavedShapes(keras.initializers.Initializer):  # type: ignore[misc]
    """An initializer that refuses to allocate a weight whose shape is not in the file."""

    def __init__(self, layer: str, shapes: list[list[int]]) -> None:
        self.layer = layer
        self.shapes = shapes

    def __call__(self, shape: Any, dtype: Any = None) -> Any:
        if list(shape) not in self.shapes:
            raise refusals.wrong_weights(self.layer)
        return keras.ops.zeros(shape, dtype)

    def get_config(self) -> dict[str, Any]:
        return {"layer": self.layer, "shapes": self.shapes}


def _load_weights(built: Any, layer: Layer) -> None:
    """Assign the file's weights, and refuse a file that would leave any at its initial value."""
    variables = _variables(built, layer)
    same = {id(variable) for variable in variables} == {id(weight) for weight in built.weights}
    if not same or [tuple(v.shape) for v in variables] != [array.shape for array in layer.weights]:
        raise refusals.wrong_weights(layer.name)
    for variable, array in zip(variables, layer.weights, strict=True):
        variable.assign(array)
    if hasattr(built, "finalize_state"):  # Normalization derives constants from its weights.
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
    """The variable at a path such as `block/layers/dense_1/vars/0` in a custom layer."""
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


# Saved models use the following, but Keras 3 does not export them.


def keras2_hard_sigmoid(x: Any) -> Any:
    return keras.ops.clip(0.2 * x + 0.5, 0.0, 1.0)


def _spread_evenly(softmax: Callable[..., Any], scores: Any, mask: Any = None) -> Any:
    """Before Keras 3.10, a wholly masked step attended evenly to all the others."""
    weights = softmax(scores, mask)
    if mask is None or len(weights.shape) != 4:
        return weights
    unspent = 1 - keras.ops.sum(weights, axis=-1, keepdims=True)
    return weights + unspent / keras.ops.cast(keras.ops.shape(weights)[-1], weights.dtype)


class MaskedCopy(keras.layers.Layer):  # type: ignore[misc]
    """A new tensor with the same mask, which a later layer can remove without harm."""

    def __init__(self) -> None:
        super().__init__(autocast=False)
        self.supports_masking = True

    def call(self, x: Any) -> Any:
        return x * 1


class Keras2Merge(keras.layers.Layer):  # type: ignore[misc]
    """Merges without regard to masks, and keeps the steps that are real in every input."""

    def __init__(self, merge: Any) -> None:
        super().__init__(autocast=False)
        self.merge = merge

    def call(self, inputs: Any) -> Any:
        return self.merge([x * 1 for x in inputs])

    def compute_mask(self, inputs: Any, mask: Any) -> Any:
        masks = [each for each in mask or () if each is not None]
        return reduce(keras.ops.logical_and, masks) if masks else None


class LayerScale(keras.layers.Layer):  # type: ignore[misc]
    """ConvNeXt's learned factor for each channel."""

    def __init__(self, projection_dim: int, factor_initializer: Any, dtype: str) -> None:
        super().__init__(dtype=dtype)
        self.factor = self.add_weight(shape=(projection_dim,), initializer=factor_initializer)

    def call(self, x: Any) -> Any:
        return x * self.factor


class CustomScaleLayer(keras.layers.Layer):  # type: ignore[misc]
    """InceptionResNetV2's damped residual connection."""

    def __init__(self, scale: float, dtype: str) -> None:
        super().__init__(dtype=dtype)
        self.scale = scale

    def call(self, inputs: Any) -> Any:
        shortcut, residual = inputs
        return shortcut + self.scale * residual


_APPLICATION_LAYERS = {"LayerScale": LayerScale, "CustomScaleLayer": CustomScaleLayer}
