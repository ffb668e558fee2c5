"""An ONNX graph under construction, and what a layer's translation has to work with."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from grader.base.model import Shape
from grader.engines import Unsupported
from grader.modelfile.network import Layer, MaskRules

_IR_VERSION, _OPSET = 9, 20
_LARGEST_EMBEDDED = 1024
_DOMAINS = {"FusedMatMul": "com.microsoft"}
"""The operators that ONNX Runtime adds to the standard ones."""


def _schema() -> Any:
    """ONNX's protobuf classes alone. Importing the whole package takes most of a second."""
    name = "onnx.onnx_ml_pb2"
    if name in sys.modules:
        return sys.modules[name]
    package = find_spec("onnx")
    assert package and package.origin
    spec = spec_from_file_location(name, Path(package.origin).with_name("onnx_ml_pb2.py"))
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_onnx = _schema()
_Attribute, _Tensor = _onnx.AttributeProto, _onnx.TensorProto
_TYPES = {
    "bool": _Tensor.BOOL,
    "float32": _Tensor.FLOAT,
    "int32": _Tensor.INT32,
    "int64": _Tensor.INT64,
}


@dataclass(frozen=True)
class Value:
    """A tensor in the graph."""

    name: str
    shape: Shape
    """As Keras sees one example."""
    transposed: bool = False
    """Whether the channels are stored first, as ONNX's convolutions need them. A value stays
    that way from one convolution to the next."""
    mask: "Value | None" = None
    """Which of its steps are real. Only a layer's inputs and outputs carry this."""

    def stored_axis(self, axis: int) -> int:
        """Where a Keras axis, which counts the batch, is in the stored tensor."""
        rank = len(self.shape)
        axis = axis + rank + 1 if axis < 0 else axis
        if not 0 < axis <= rank:
            raise Unsupported("working across the batch")
        return (axis % rank + 1) if self.transposed else axis


class Graph:
    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.weights: dict[str, NDArray[Any]] = {}
        """The large constants, which are handed to the runtime in place instead of serialised."""
        self.operators: set[str] = set()
        opsets = [{"version": _OPSET}, {"domain": "com.microsoft", "version": 1}]
        self._model = _onnx.ModelProto(ir_version=_IR_VERSION, opset_import=opsets)
        self._graph = self._model.graph
        self._graph.name = "model"
        self._nodes = self._graph.node
        self._names = (f"v{number}" for number in count())

    def input(self, shape: Shape) -> Value:
        self.inputs.append(Value(f"input{len(self.inputs)}", shape))
        return self.inputs[-1]

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """Add a node and return the name of its output."""
        return self.outputs(kind, 1, *inputs, **attributes)[0]

    def outputs(self, kind: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        """Add a node with several outputs."""
        outputs = [next(self._names) for _ in range(count)]
        domain = _DOMAINS.get(kind, "")
        node = self._nodes.add(op_type=kind, input=inputs, output=outputs, domain=domain)
        for name, value in attributes.items():
            if isinstance(value, float):
                node.attribute.add(name=name, type=_Attribute.FLOAT, f=value)
            elif isinstance(value, int):
                node.attribute.add(name=name, type=_Attribute.INT, i=value)
            elif isinstance(value, str):
                node.attribute.add(name=name, type=_Attribute.STRING, s=value.encode())
            elif isinstance(value, _onnx.GraphProto):
                node.attribute.add(name=name, type=_Attribute.GRAPH, g=value)
            elif isinstance(value[0], float):
                node.attribute.add(name=name, type=_Attribute.FLOATS, floats=value)
            else:
                node.attribute.add(name=name, type=_Attribute.INTS, ints=value)
        self.operators.add(kind)
        return outputs

    def scan(
        self,
        step: Callable[[list[Value], list[Value]], list[Value]],
        states: Sequence[Value],
        sequences: Sequence[Value],
        record: bool,
    ) -> tuple[Value | None, list[Value]]:
        """Loop over the steps. `step` makes the next states from the states and a step's inputs.

        Returns the first state after every step, if that is to be recorded, and the final states.
        """
        by_step = [self.op("Transpose", x.name, perm=[1, 0, 2]) for x in sequences]
        before = [Value(next(self._names), state.shape) for state in states]
        inputs = [Value(next(self._names), x.shape[1:]) for x in sequences]
        body = _onnx.GraphProto(name="step")
        outside, self._nodes = self._nodes, body.node
        after = [state.name for state in step(before, inputs)]
        after += [self.op("Identity", after[0])] if record else []
        self._nodes = outside
        for ends, names in ((body.input, [x.name for x in before + inputs]), (body.output, after)):
            for name in names:
                ends.add(name=name, type={"tensor_type": {"elem_type": _Tensor.FLOAT}})
        given = [*(state.name for state in states), *by_step]
        results = self.outputs("Scan", len(after), *given, body=body, num_scan_inputs=len(inputs))
        finals = [Value(name, state.shape) for name, state in zip(results, states, strict=False)]
        if not record:
            return None, finals
        steps = self.op("Transpose", results[-1], perm=[1, 0, 2])
        return Value(steps, (sequences[0].shape[0], *states[0].shape)), finals

    def cast(self, x: Value, dtype: str) -> Value:
        """Only indices are kept in any other type than float32."""
        return self.map("Cast", x, to=_TYPES[dtype])

    def where(self, condition: Value, x: Value, otherwise: Value | float) -> Value:
        chosen = self.operand(self.cast(condition, "bool"), x)
        return replace(x, name=self.op("Where", chosen, x.name, self.operand(otherwise, x)))

    def expanded(self, x: Value, axis: int) -> Value:
        """`x`, with a new axis of size 1. `axis` counts the batch."""
        name = self.op("Unsqueeze", self.as_in_keras(x).name, self.integers([axis]))
        at = axis - 1 if axis > 0 else len(x.shape) + 1 + axis
        return Value(name, (*x.shape[:at], 1, *x.shape[at:]))

    def map(self, kind: str, x: Value, *operands: Value | ArrayLike, **attributes: Any) -> Value:
        """An operator that keeps the shape and layout of `x`. Constants broadcast as in NumPy."""
        names = [self.operand(operand, x) for operand in operands]
        return replace(x, name=self.op(kind, x.name, *names, **attributes))

    def operand(self, operand: Value | ArrayLike, like: Value) -> str:
        """A tensor of the same rank, or a constant, laid out as `like` is."""
        if isinstance(operand, Value):
            return (
                self.channels_first(operand) if like.transposed else self.as_in_keras(operand)
            ).name
        array = np.asarray(operand, np.float32)
        missing = len(like.shape) + 1 - array.ndim
        if missing < 0 or (missing == 0 and len(array) > 1):
            raise Unsupported("a constant that spans the batch")
        if like.transposed and array.ndim:
            array = np.moveaxis(array.reshape((1,) * missing + array.shape), -1, 1)
        return self.floats(array)

    def floats(self, values: ArrayLike) -> str:
        return self._constant(np.asarray(values, np.float32, order="C"), _Tensor.FLOAT)

    def integers(self, values: ArrayLike) -> str:
        return self._constant(np.asarray(values, np.int64, order="C"), _Tensor.INT64)

    def reshape(self, name: str, shape: Shape) -> Value:
        return Value(self.op("Reshape", name, self.integers([-1, *shape])), shape)

    def as_in_keras(self, x: Value) -> Value:
        """`x`, stored as Keras would."""
        if not x.transposed:
            return x
        order = [0, *range(2, len(x.shape) + 1), 1]
        return Value(self._transposed(x, order, x.shape), x.shape)

    def channels_first(self, x: Value) -> Value:
        """`x`, stored with its last axis first."""
        rank = len(x.shape)
        if x.transposed or rank < 2:
            return x
        stored = (x.shape[-1], *x.shape[:-1])
        return Value(
            self._transposed(x, [0, rank, *range(1, rank)], stored), x.shape, transposed=True
        )

    def serialised(self, outputs: Sequence[Value]) -> bytes:
        results = [Value(self.op("Identity", self.as_in_keras(y).name), y.shape) for y in outputs]
        for ends, name, shape in (
            *((self._graph.input, x.name, x.shape) for x in self.inputs),
            *((self._graph.output, y.name, y.shape) for y in results),
        ):
            sizes = [{"dim_param": "examples"}, *({"dim_value": size} for size in shape)]
            if len(shape) == 1:  # It may be a text that is padded to the longest in its batch.
                sizes[1] = {"dim_param": name}
            tensor = {"elem_type": _Tensor.FLOAT, "shape": {"dim": sizes}}
            ends.add(name=name, type={"tensor_type": tensor})
        return bytes(self._model.SerializeToString())

    def _transposed(self, x: Value, order: list[int], stored: Shape) -> str:
        # A picture's single channel lies in memory the same way at either end.
        if x.shape[-1] == 1 and len(x.shape) > 2:
            return self.reshape(x.name, stored).name
        return self.op("Transpose", x.name, perm=order)

    def _constant(self, array: NDArray[Any], kind: int) -> str:
        name = f"c{len(self._graph.initializer)}"
        tensor = self._graph.initializer.add(name=name, data_type=kind, dims=array.shape)
        if array.nbytes <= _LARGEST_EMBEDDED:
            tensor.raw_data = array.tobytes()
        else:
            tensor.data_location = _Tensor.EXTERNAL
            tensor.external_data.add(key="location", value="memory")
            self.weights[name] = array
        return name


@dataclass(frozen=True)
class LayerCall:
    """One call of a layer, as the function that translates it sees it."""

    graph: Graph
    layer: Layer
    args: tuple[Any, ...]
    """The node's arguments, with a `Value` for each tensor."""
    shape: Shape
    """Of the first output."""
    options: Mapping[str, Any]
    """The node's keyword arguments, in the same form."""
    rules: MaskRules

    def __getitem__(self, setting: str) -> Any:
        return self.layer.settings[setting]

    @property
    def x(self) -> Value:
        """The one input."""
        if len(self.args) != 1 or not isinstance(self.args[0], Value):
            raise Unsupported("these arguments")
        return self.args[0]

    @property
    def mask(self) -> Value | None:
        """The mask that the call names, or else the one that came with its first input."""
        first = self.args[0]
        return self.options.get("mask") or (first.mask if isinstance(first, Value) else None)

    @property
    def weights(self) -> dict[str, NDArray[Any]]:
        return self.layer.named_weights

    def require(self, **settings: object) -> None:
        """Pass the layer on to Keras unless its settings have these values."""
        for name, value in settings.items():
            if self[name] != value:
                raise Unsupported(f"{name}={self[name]!r}")


@dataclass(frozen=True)
class Translation:
    build: Callable[[LayerCall], Value | list[Value]]
    settings: str = ""
    """The settings that `build` honours, directly or through the shapes of weights and outputs.
    A layer with any other setting goes to Keras."""
    options: str = ""
    """The keyword arguments of a call that it honours, such as `mask`."""
