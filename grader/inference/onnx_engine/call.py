"""One call of a layer, as the function that translates it sees it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from grader.inference.onnx_engine.graph import Graph, Unsupported, Value
from grader.model import Shape
from grader.modelfile.kinds import weight_names
from grader.modelfile.network import Layer


@dataclass(frozen=True)
class Call:
    graph: Graph
    layer: Layer
    args: tuple[Any, ...]
    """The node's arguments, with a `Value` for each tensor."""
    shape: Shape
    """Of the output."""

    def __getitem__(self, setting: str) -> Any:
        return self.layer.settings[setting]

    @property
    def x(self) -> Value:
        """The one input."""
        if len(self.args) != 1 or not isinstance(self.args[0], Value):
            raise Unsupported("these arguments")
        return self.args[0]

    @property
    def weights(self) -> dict[str, NDArray[Any]]:
        names = weight_names(self.layer.kind, self.layer.settings)
        return dict(zip(names, self.layer.weights, strict=True))

    def require(self, **settings: object) -> None:
        """Pass the layer on to Keras unless its settings have these values."""
        for name, value in settings.items():
            if self[name] != value:
                raise Unsupported(f"{name}={self[name]!r}")


@dataclass(frozen=True)
class Translation:
    build: Callable[[Call], Value]
    settings: str = ""
    """The names of all that `build` honours, itself or through the shapes of weights and outputs.
    A layer with any other setting goes to Keras."""
