"""The one checked description that every Keras dialect is turned into."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from grader.base.model import ArraySpec, Shape, Training
from grader.modelfile.layers import LayerKind, traits_of, weight_names


@dataclass(frozen=True)
class Tensor:
    """One output of one node. The outputs of node -1 are the network's inputs."""

    node: int
    output: int = 0


INPUT = Tensor(-1)


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    kind: str
    """A Keras 3 class name (`Dense`), or `ops.<function>` for arithmetic on tensors (`ops.add`)."""
    settings: Mapping[str, Any]
    """Allow-listed constructor arguments that bear on inference, in Keras 3 spelling, with
    defaults filled in. An engine that does not understand one of them must not run the layer."""
    weights: tuple[NDArray[Any], ...]
    """In the order of an unfrozen Keras 3 layer's `weights`, each of the right shape."""
    trainable: bool = True
    dtype: str = "float32"
    """The layer's dtype policy."""
    weight_paths: tuple[str, ...] | None = None
    """None for a built-in layer. For an instructor's class, where each weight was saved within
    the layer (`dense/vars/0`), or nothing if the file lists them in order."""

    @property
    def traits(self) -> LayerKind:
        return traits_of(self.kind if self.weight_paths is None else "")

    @property
    def named_weights(self) -> dict[str, NDArray[Any]]:
        """A built-in layer's own weights, without those of any layer that it wraps."""
        return dict(zip(weight_names(self.kind, self.settings), self.weights, strict=False))


@dataclass(frozen=True, eq=False)
class Node:
    """One call of a layer. A shared layer appears in several nodes."""

    layer: Layer
    args: tuple[Any, ...]
    """As Keras passes them: `Tensor`s, lists of them, and constants."""
    shapes: tuple[Shape, ...] | None
    """One for each output. None where only Keras can tell, which rules out the fast engine."""
    kwargs: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class MaskRules:
    """Releases of Keras treat masks differently. A model keeps those of its own release."""

    keras2: bool
    survives_recurrence: bool
    """Recurrent layers and `TimeDistributed` pass their mask on. Keras 3.16 drops it there."""
    attention_takes_masks: bool
    """`MultiHeadAttention` removes the masks from its inputs, for the layers that share them."""
    softmax_zeroes: bool
    """A softmax over values that are all masked gives zeros, and not equal weights."""
    attention_zeroes: bool
    """The same holds in `Attention` and `AdditiveAttention`."""


@dataclass(frozen=True, eq=False)
class Network:
    format: str
    keras_version: str
    inputs: tuple[ArraySpec, ...]
    nodes: tuple[Node, ...]
    """In running order, with nested models opened up."""
    outputs: Mapping[str, Tensor]
    training: Training | None = None
    diverged: str = ""
    """The name of the first layer whose NaN weights a ReLU hides, if there is one."""
    widest: int = 1
    """The most values that one example needs in any single array."""

    @property
    def mask_rules(self) -> MaskRules:
        release = tuple(map(int, re.findall(r"\d+", self.keras_version)[:2])) or (3, 0)
        return MaskRules(
            keras2=release < (3, 0),
            survives_recurrence=release < (3, 16),
            attention_takes_masks=release >= (3, 8),
            softmax_zeroes=release >= (3, 10),
            attention_zeroes=release >= (3, 16),
        )

    def shape_of(self, tensor: Tensor) -> Shape | None:
        """The result is None where only Keras can work the shape out."""
        if tensor.node == INPUT.node:
            return self.inputs[tensor.output].shape
        shapes = self.nodes[tensor.node].shapes
        return None if shapes is None else shapes[tensor.output]
