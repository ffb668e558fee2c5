"""Reducing a `Network` to the `Summary` that checks and reports work from."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from math import prod

import numpy as np

from grader.base.model import ArraySpec, Engine, LayerSummary, Summary
from grader.modelfile.network import INPUT, Layer, Network, Node, Tensor
from grader.modelfile.own_code import OwnCode, own_code_in
from grader.modelfile.saved import leaves
from grader.modelfile.settings import KERAS2_HARD_SIGMOID


def summarise(network: Network, engine: Engine, engine_reason: str = "") -> Summary:
    """On the Keras engine, pass that engine's `network`, in which every shape is known.

    A network with the student's own code may leave shapes unknown, and these are then empty.
    """
    outputs, own_code = [], own_code_of(network)
    for name, tensor in network.outputs.items():
        if (shape := network.shape_of(tensor)) is None and not own_code:
            raise ValueError("The output's shape is not known until Keras has built the network.")
        outputs.append(ArraySpec(name, shape or ()))
    counted: set[int] = set()
    layers = tuple(_summarise_node(node, counted) for node in network.nodes)
    return Summary(
        format=network.format,
        keras_version=network.keras_version,
        input_shape=network.inputs[0].shape,
        output_shape=outputs[0].shape,
        layers=layers,
        parameters=sum(layer.parameters for layer in layers),
        engine=engine,
        engine_reason=engine_reason,
        inputs=network.inputs,
        outputs=tuple(outputs),
        diverged=network.diverged,
        training=network.training,
        bottleneck=None if own_code else _bottleneck(network),
        own_code=tuple(dict.fromkeys(code.name for code in own_code)),
        constants=_constants(network),
    )


def _constants(network: Network) -> int:
    """Count the arrays among operands and settings. A single number, as in `x / 255`, is free."""
    total = 0
    for node in network.nodes:
        settings = node.layer.settings
        operands = (*node.args, *node.kwargs.values())
        for value in (*operands, *map(settings.get, ("scale", "offset", "mean", "variance"))):
            numbers = (n for n in leaves(value) if isinstance(n, int | float | np.ndarray))
            count = sum(map(np.size, numbers))
            total += count if count > 1 else 0
        total += sum(_constants(inner) for inner in settings.values() if isinstance(inner, Network))
    return total


def own_code_of(network: Network) -> list[OwnCode]:
    return [code for node in network.nodes for code in _own_code(node.layer)]


def _own_code(layer: Layer) -> list[OwnCode]:
    return own_code_in([each.settings for each in (layer, *_wrapped(layer))])


def _bottleneck(network: Network) -> int:
    """Find the step after which the fewest values are still to be used by any later layer."""
    last_use = {
        tensor: step
        for step, node in enumerate(network.nodes)
        for tensor in leaves((node.args, node.kwargs))
        if isinstance(tensor, Tensor)
    } | dict.fromkeys(network.outputs.values(), len(network.nodes))
    change: Counter[int] = Counter()
    for tensor, step in last_use.items():
        size = prod(network.shape_of(tensor) or ())
        change[tensor.node] += size
        change[step] -= size
    return min(accumulate(change[step] for step in range(INPUT.node, len(network.nodes))))


def _summarise_node(node: Node, counted: set[int]) -> LayerSummary:
    """`counted` holds the weights seen so far, so that a shared layer's count only once."""
    layer = node.layer
    new = {id(array): array.size for array in layer.weights if id(array) not in counted}
    counted.update(new)
    bias = layer.named_weights.get("bias")
    return LayerSummary(
        name=layer.name,
        kind=layer.kind,
        output_shape=node.shapes[0] if node.shapes else (),
        parameters=sum(new.values()),
        activation=_activation(layer),
        trainable=layer.trainable,
        zero_bias=None if bias is None else not bias.any(),
        wrapped=tuple(dict.fromkeys(inner.kind for inner in _wrapped(layer))),
        own_code=bool(_own_code(layer)),
    )


def _wrapped(layer: Layer) -> Iterator[Layer]:
    for value in leaves(layer.settings):
        for inner in (
            [node.layer for node in value.nodes] if isinstance(value, Network) else [value]
        ):
            if isinstance(inner, Layer):
                yield inner
                yield from _wrapped(inner)


def _activation(layer: Layer) -> str | None:
    """Name the activation that the layer applies last, looking into any layer that it wraps."""
    inner = layer.settings.get("layer", layer.settings.get("activation"))
    if isinstance(inner, Network):
        steps = (node.layer for node in reversed(inner.nodes))
        inner = next((s for s in steps if _activation(s) or not s.traits.keeps_values), None)
    if isinstance(inner, Layer):
        return _activation(inner)
    if inner == KERAS2_HARD_SIGMOID:
        return "hard_sigmoid"
    if isinstance(inner, str) and inner != "linear":
        return inner
    return layer.traits.activation
