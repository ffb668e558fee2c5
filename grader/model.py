"""What the rest of the grader may know about a model: its file, its outline and its answers."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
"""The shape of one example, without the batch axis."""

Engine = Literal["onnx", "keras"]


@dataclass(frozen=True)
class ModelFile:
    path: Path
    """A file, or the folder form of a `.keras` file."""
    architecture: Path | None = None
    """The `to_json()` file that goes with `path`, where that holds weights only."""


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


@dataclass(frozen=True)
class Summary:
    format: str
    keras_version: str
    input_shape: Shape
    output_shape: Shape
    layers: tuple[LayerSummary, ...]
    """In the order they run, nested models opened up, without input layers."""
    parameters: int
    engine: Engine
    engine_reason: str = ""
    """Why the fast engine passed this model on to Keras."""


@dataclass(frozen=True)
class Inputs:
    """A batch of preprocessed examples. Equal keys mean equal arrays, in any run."""

    key: str
    load: Callable[[], NDArray[np.float32]]

    @classmethod
    def of(cls, x: NDArray[np.float32]) -> "Inputs":
        x = np.ascontiguousarray(x)
        return cls(f"own/{len(x)}/{sha256(x.data).hexdigest()}", lambda: x)


class Model(Protocol):
    """A model that is ready to answer, wherever it runs."""

    @property
    def summary(self) -> Summary: ...

    def predict(self, inputs: Inputs) -> NDArray[np.float32]:
        """Raw outputs of shape `(examples, *output_shape)`. Examples are reshaped to fit."""
        ...
