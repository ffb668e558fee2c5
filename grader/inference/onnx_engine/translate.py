"""From a `Network` to a graph. Whatever is not fully understood raises `Unsupported`."""

from typing import Any

from grader.inference.onnx_engine import activations, core, operations, spatial
from grader.inference.onnx_engine.call import Call
from grader.inference.onnx_engine.graph import Graph, Unsupported, Value
from grader.inference.onnx_engine.trimming import trimmed
from grader.modelfile.network import INPUT, Network, Node, Tensor

TRANSLATIONS = (
    activations.TRANSLATIONS | core.TRANSLATIONS | operations.TRANSLATIONS | spatial.TRANSLATIONS
)


def translate(network: Network) -> tuple[Graph, Value]:
    """The graph and its output."""
    graph = Graph(network.input_shape)
    network, cuts = trimmed(network)
    values = {INPUT: graph.top_left(graph.input, cuts.get(INPUT))}
    for index, node in enumerate(network.nodes):
        try:
            output = _output(graph, node, values)
        except Unsupported as what:
            layer = f"{node.layer.kind} layer `{node.layer.name}`"
            raise Unsupported(f"{layer}: the fast engine does not handle {what}") from None
        values[Tensor(index)] = graph.top_left(output, cuts.get(Tensor(index)))
    return graph, values[network.output]


def _output(graph: Graph, node: Node, values: dict[Tensor, Value]) -> Value:
    layer = node.layer
    if layer.kind not in TRANSLATIONS:
        raise Unsupported("this kind of layer")
    translation = TRANSLATIONS[layer.kind]
    if unknown := [*layer.settings.keys() - translation.settings.split(), *node.kwargs]:
        raise Unsupported(f"the setting {min(unknown)}")
    if layer.dtype != "float32":
        raise Unsupported(f"the dtype policy {layer.dtype}")
    if node.shapes is None or len(node.shapes) != 1:
        raise Unsupported("these outputs")
    output = translation.build(Call(graph, layer, _resolved(node.args, values), node.shapes[0]))
    if output.shape != node.shapes[0]:
        raise Unsupported(f"an output of shape {node.shapes[0]}")
    return output


def _resolved(argument: Any, values: dict[Tensor, Value]) -> Any:
    if isinstance(argument, Tensor):
        return values[argument]
    if isinstance(argument, list | tuple):
        return tuple(_resolved(item, values) for item in argument)
    return argument
