"""A network's outline, as the checks and the reports see it."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from grader.model import Engine, LayerSummary, Summary
from grader.modelfile.kinds import weight_names
from grader.modelfile.network import INPUT, Layer, Network, Node
from grader.modelfile.settings import ACTIVATIONS, KERAS2_HARD_SIGMOID

_ACTIVATION_LAYERS = {
    "ELU": "elu",
    "LeakyReLU": "leaky_relu",
    "PReLU": "prelu",
    "ReLU": "relu",
    "Softmax": "softmax",
    **{f"ops.{name}": name for name in ACTIVATIONS},
}


def summarise(network: Network, engine: Engine, engine_reason: str = "") -> Summary:
    """On the Keras engine, pass that engine's `network`, in which every shape is known."""
    output = network.output
    shapes = (network.input_shape,) if output == INPUT else network.nodes[output.node].shapes
    if shapes is None:
        raise ValueError("The output's shape is not known until Keras has built the network.")
    counted: set[int] = set()
    layers = tuple(_outline(node, counted) for node in network.nodes)
    return Summary(
        format=network.format,
        keras_version=network.keras_version,
        input_shape=network.input_shape,
        output_shape=shapes[output.output],
        layers=layers,
        parameters=sum(layer.parameters for layer in layers),
        engine=engine,
        engine_reason=engine_reason,
    )


def _outline(node: Node, counted: set[int]) -> LayerSummary:
    layer = node.layer
    bias = dict(zip(weight_names(layer.kind, layer.settings), layer.weights, strict=False)).get(
        "bias"
    )
    return LayerSummary(
        name=layer.name,
        kind=layer.kind,
        output_shape=node.shapes[0] if node.shapes else (),
        parameters=_new_values(layer.weights, counted),
        activation=_activation(layer),
        trainable=layer.trainable,
        zero_bias=None if bias is None else not bias.any(),
    )


def _new_values(weights: Iterable[NDArray[Any]], counted: set[int]) -> int:
    """A shared layer's parameters count once, at its first call."""
    new = {id(array): array.size for array in weights if id(array) not in counted}
    counted.update(new)
    return sum(new.values())


def _activation(layer: Layer) -> str | None:
    inner = layer.settings.get("layer", layer.settings.get("activation"))
    if isinstance(inner, Network):
        inner = inner.nodes[-1].layer if inner.nodes else None
    if isinstance(inner, Layer):
        return _activation(inner)
    if inner == KERAS2_HARD_SIGMOID:
        return "hard_sigmoid"
    if isinstance(inner, str) and inner != "linear":
        return inner
    return _ACTIVATION_LAYERS.get(layer.kind)
