"""What the rest of the grader may know about a model: its file, its outline and its answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import accumulate, pairwise
from math import prod
from operator import mul
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import WorkerError

Shape = tuple[int, ...]
"""The shape of one example, without the batch axis."""

STRING = "string"
"""The dtype of text, which travels in NumPy arrays of kind `U`."""

Engine = Literal["onnx", "keras"]

Backend = Literal["tensorflow", "torch"]
"""The library that Keras computes with in a notebook."""

Arrays = Mapping[str, NDArray[Any]]
"""What a model takes or gives: arrays by name, each with one row for each example."""


@dataclass(frozen=True)
class ModelFile:
    path: Path
    """A file, or the folder form of a `.keras` file."""
    architecture: Path | None = None
    """The `to_json()` file that goes with `path`, where that holds weights only."""


@dataclass(frozen=True)
class ArraySpec:
    """One input or output of a model."""

    name: str
    shape: Shape
    dtype: str = "float32"
    open_axes: tuple[int, ...] = ()
    """The axes whose size neither the file nor an assignment gave. `shape` holds stand-ins."""

    @property
    def is_text(self) -> bool:
        return self.dtype == STRING


Offered = Shape | tuple[ArraySpec, ...]
"""What an assignment can give a model: one array's shape, or all of its arrays."""


@dataclass(frozen=True)
class LayerSummary:
    name: str
    kind: str
    """The Keras 3 class name, such as `Conv2D`."""
    output_shape: Shape
    parameters: int
    activation: str | None = None
    """What the layer applies last, by Keras's name (`relu`, `softmax`); None for nothing."""
    trainable: bool = True
    zero_bias: bool | None = None
    """Whether the bias is still all zeros, as before any training. None without a bias."""
    wrapped: tuple[str, ...] = ()
    """The kinds of the layers inside a wrapper, such as the `LSTM` in a `Bidirectional`."""
    own_code: bool = False
    """Whether it runs the student's code. The kind of a student's class `Block` is `own.Block`."""


@dataclass(frozen=True)
class Training:
    """How a model was last compiled and trained, as its file records it."""

    optimizer: str
    learning_rate: float | None
    """None for a schedule."""
    momentum: float = 0.0
    loss: str = ""
    from_logits: bool = False
    steps: int | None = None
    """The number of batches that the optimizer has been given."""


@dataclass(frozen=True)
class Summary:
    format: str
    keras_version: str
    input_shape: Shape
    output_shape: Shape
    """These two are the shapes of the first of `inputs` and of `outputs`."""
    layers: tuple[LayerSummary, ...]
    """In the order they run, nested models opened up, without input layers."""
    parameters: int
    engine: Engine
    engine_reason: str = ""
    """Why the fast engine passed this model on to Keras."""
    inputs: tuple[ArraySpec, ...] = ()
    outputs: tuple[ArraySpec, ...] = ()
    training: Training | None = None
    bottleneck: int | None = None
    """The fewest numbers that all of an example has to pass through, counting skip connections."""
    diverged: str = ""
    """A layer whose NaN weights a ReLU hides. Such a model runs, but it is not graded."""
    own_code: tuple[str, ...] = ()
    """The names of the student's classes, functions and `Lambda` layers that it runs."""
    constants: int = 0
    """The numbers in arrays that it computes with, but that are not stored as weights."""

    def __post_init__(self) -> None:
        # Version 0.1.0 stored only the two shapes.
        if not self.inputs:
            object.__setattr__(self, "inputs", (ArraySpec("input", self.input_shape),))
        if not self.outputs:
            object.__setattr__(self, "outputs", (ArraySpec("output", self.output_shape),))


@dataclass(frozen=True)
class Inputs:
    """Preprocessed examples that are loaded only when needed. Equal keys mean equal arrays."""

    key: str
    load: Callable[[], Arrays]
    condense: Callable[[Arrays], NDArray[Any]] | None = None
    """Reduces large outputs to the few numbers that are needed. See `predict_condensed`."""
    is_public: bool = False
    """Whether these are known to be examples that students have."""

    @classmethod
    def of(cls, arrays: Arrays) -> "Inputs":
        """Wrap arrays that are already in memory, with a key made from their content."""
        content = sha256()
        for array in arrays.values():
            content.update(np.ascontiguousarray(array).data)
        return cls(f"own/{count_examples(arrays)}/{content.hexdigest()}", lambda: arrays)


class Model(Protocol):
    """A model that is ready to predict, wherever it runs."""

    @property
    def summary(self) -> Summary: ...

    def predict(self, inputs: Inputs) -> Arrays:
        """Return the raw float32 outputs, under the names in `summary.outputs`."""
        ...


CONDENSED = "/condensed"
"""A model that stores its predictions answers with this one array where `Inputs.condense` is set.
No output has the name, since Keras allows no slash in one."""


def predict_condensed(model: Model, inputs: Inputs) -> NDArray[np.float32]:
    """Return the condensed outputs, flat and rounded as they are when they have been stored."""
    assert inputs.condense
    outputs = model.predict(inputs)
    values = outputs[CONDENSED] if CONDENSED in outputs else inputs.condense(outputs)
    return np.asarray(values, np.float32).ravel()


def records(arrays: Arrays) -> NDArray[Any]:
    """Join named arrays into one structured array, which is stored and sliced like any other."""
    layout = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
    joined = np.zeros(len(next(iter(arrays.values()))), layout)
    for name, array in arrays.items():
        joined[name] = array
    return joined


def count_examples(arrays: Arrays) -> int:
    return len(next(iter(arrays.values())))


def specs_of(arrays: Arrays) -> tuple[ArraySpec, ...]:
    return tuple(
        ArraySpec(name, array.shape[1:], STRING if array.dtype.kind == "U" else array.dtype.name)
        for name, array in arrays.items()
    )


def same_layout(a: Shape, b: Shape) -> bool:
    """Whether one shape only merges axes of the other. Swapped axes would scramble a picture."""
    if a == b:
        return True
    cuts_a, cuts_b = ({1, *accumulate(shape, mul)} for shape in (a, b))
    return prod(a) == prod(b) and (cuts_a <= cuts_b or cuts_b <= cuts_a)


def same_name(a: str, b: str) -> bool:
    """A layer cannot always be named as a column is, so case and punctuation do not count."""
    first, second = ("".join(filter(str.isalnum, name.casefold())) for name in (a, b))
    return first == second


def can_take(wanted: ArraySpec, offered: ArraySpec) -> bool:
    return wanted.is_text == offered.is_text and same_layout(wanted.shape, offered.shape)


def match_arrays(
    wanted: Sequence[ArraySpec],
    offered: Sequence[ArraySpec],
    fits: Callable[[ArraySpec, ArraySpec], bool] = can_take,
) -> dict[str, str] | None:
    """Name the offered array for each wanted one: by name, and otherwise by shape.

    The result is None if one of them has no match, or if only a guess could choose between two.
    """
    fitting = {spec.name: [each.name for each in offered if fits(spec, each)] for spec in wanted}
    matched: dict[str, str] = {}
    rules: list[Callable[[str, str], bool]] = [str.__eq__, same_name, lambda a, b: True]
    for agree in rules:
        before = None
        while before != len(matched):  # Each match can leave another array with a single choice.
            before = len(matched)
            for name in [name for name in fitting if name not in matched]:
                taken = set(matched.values())
                left = [each for each in fitting[name] if each not in taken and agree(name, each)]
                if len(left) == 1:
                    matched[name] = left[0]
    return {name: matched[name] for name in fitting} if len(matched) == len(fitting) else None


def feed(specs: tuple[ArraySpec, ...], arrays: Arrays) -> Arrays:
    """Give each of a model's inputs its array, in the shape and type that the model declares."""
    if len(specs) == len(arrays) == 1:
        sources: dict[str, str] | None = {specs[0].name: next(iter(arrays))}
    else:
        sources = match_arrays(specs, specs_of(arrays))
    if sources is None:
        raise WorkerError("The arrays that were sent do not match the model's inputs.")
    fed = {}
    for spec in specs:
        array = arrays[sources[spec.name]]
        array = array.reshape(len(array), *spec.shape)
        fed[spec.name] = array if spec.is_text else array.astype(spec.dtype, copy=False)
    return fed


def pack_outputs(outputs: Arrays) -> bytes:
    """Join a model's outputs into the plain bytes that workers send and the gradebook stores."""
    return b"".join(np.asarray(array, "<f4").tobytes() for array in outputs.values())


def unpack_outputs(specs: tuple[ArraySpec, ...], packed: bytes | bytearray) -> Arrays:
    values, sizes = np.frombuffer(packed, "<f4"), [prod(spec.shape) for spec in specs]
    examples = len(values) // (sum(sizes) or 1)
    bounds = pairwise(examples * end for end in accumulate(sizes, initial=0))
    return {
        spec.name: values[start:end].reshape(examples, *spec.shape)
        for spec, (start, end) in zip(specs, bounds, strict=True)
    }
