"""Multi-head, dot-product and additive attention between sequences."""

from dataclasses import replace
from functools import cache, partial, reduce

import numpy as np

from grader.engines import Unsupported
from grader.engines.onnx.core import projected
from grader.engines.onnx.graph import Graph, LayerCall, Translation, Value
from grader.modelfile.saved import leaves

_HIDDEN = -1e9
"""The score that Keras gives to a pair of steps that may not attend to each other."""


def _sequences(call: LayerCall) -> tuple[Value, Value, Value]:
    """The query, the value and the key, which is the value unless it is given."""
    given = leaves(call.args)
    if not all(isinstance(x, Value) and len(x.shape) == 2 for x in given):
        raise Unsupported("inputs that are not sequences of vectors")
    query, value, key = (*given, given[1])[:3]
    return query, value, key


def _allowed(call: LayerCall, query: Value, key: Value, masks: list[Value]) -> Value | None:
    """Which query steps, in rows, may attend to which key steps. Each of `masks` says so too."""
    graph, pairs = call.graph, (query.shape[0], key.shape[0])
    if call.options.get("use_causal_mask"):
        masks = [*masks, Value(graph.floats(np.tri(*pairs)[None]), pairs)]
    if any(len(mask.shape) != 2 for mask in masks):
        raise Unsupported("a mask of this shape")
    return reduce(partial(graph.map, "Mul"), masks) if masks else None


def _softmax(graph: Graph, scores: Value, allowed: Value | None, zeros: bool) -> Value:
    """A step that may attend to nothing gets zeros with `zeros`, and otherwise equal weights."""
    if allowed is None:
        return graph.map("Softmax", scores, axis=-1)
    # Adding is much quicker than choosing, and the product makes all hidden scores equal.
    offset = graph.map("Mul", graph.map("Sub", allowed, 1), -_HIDDEN)
    hidden = graph.map("Add", graph.map("Mul", scores, allowed), offset)
    weights = graph.map("Softmax", hidden, axis=-1)
    return graph.map("Mul", weights, allowed) if zeros else weights


def _multi_head(call: LayerCall) -> list[Value]:
    call.require(use_gate=False, sliding_window=None)
    if call["attention_axes"] not in (None, (1,)) or len(call.shape) != 2:
        raise Unsupported("attention along other axes")
    graph, options, heads = call.graph, call.options, call["num_heads"]
    query, value, key = _sequences(call)

    def project(x: str, part: str, rows: int, scale: float = 1.0) -> str:
        kernel, bias = call.weights[f"{part}_dense/kernel"], call.weights.get(f"{part}_dense/bias")
        weights = [np.reshape(kernel, (rows, -1)), *([] if bias is None else [bias.ravel()])]
        return projected(graph, x, *(weight * scale for weight in weights))

    @cache
    def steps_first(x: Value) -> str:
        return graph.op("Transpose", graph.as_in_keras(x).name, perm=[1, 0, 2])

    def by_head(x: Value, part: str, scale: float = 1.0) -> str:
        """The axes are steps, examples, heads and features. `FusedMatMul` reads that in place."""
        y = project(steps_first(x), part, x.shape[-1], scale)
        return graph.op("Reshape", y, graph.integers([0, 0, heads, -1]))

    own = query.mask if call.rules.attention_takes_masks else options.get("query_mask", query.mask)
    keyed = key.mask if len(leaves(call.args)) > 2 else None
    columns = [options.get("value_mask", value.mask), options.get("key_mask", keyed)]
    masks = [
        graph.expanded(mask, axis)
        for mask, axis in zip([own, *columns], (2, 1, 1), strict=True)
        if mask
    ]
    allowed = _allowed(call, query, key, [*masks, *leaves(options.get("attention_mask", []))])
    queries, keys = by_head(query, "query", call["key_dim"] ** -0.5), by_head(key, "key")
    scores = graph.op("FusedMatMul", queries, keys, transBatchA=1, transBatchB=1, transB=1)
    shown = options.get("return_attention_scores")
    weights = _softmax(
        graph,
        Value(scores, (heads, query.shape[0], key.shape[0])),
        allowed and graph.expanded(allowed, 1),
        zeros=call.rules.softmax_zeroes and bool(call["dropout"] or shown),
    )
    mixed = graph.op("FusedMatMul", weights.name, by_head(value, "value"), transBatchB=1)
    by_step = graph.op("Transpose", mixed, perm=[0, 2, 1, 3])
    joined = graph.op("Reshape", by_step, graph.integers([0, 0, -1]))
    width = heads * (call["value_dim"] or call["key_dim"])
    output = Value(project(joined, "output", width), call.shape, mask=own)
    return [output, weights] if shown else [output]


def _single_head(call: LayerCall) -> list[Value]:
    graph, inputs = call.graph, _sequences(call)
    own, theirs, *_ = call.options.get("mask") or [x.mask for x in inputs]
    query, value, key = map(graph.as_in_keras, inputs)
    allowed = _allowed(call, query, key, [graph.expanded(theirs, 1)] if theirs else [])
    scores = Value(_scores(call, query, key), (query.shape[0], key.shape[0]))
    weights = _softmax(graph, scores, allowed, call.rules.attention_zeroes)
    output = Value(graph.op("MatMul", weights.name, value.name), call.shape)
    if own:
        output = replace(graph.map("Mul", output, graph.expanded(own, -1)), mask=own)
    return [output, weights] if call.options.get("return_attention_scores") else [output]


def _scores(call: LayerCall, query: Value, key: Value) -> str:
    graph = call.graph

    def scaled(x: str, weight: str = "scale") -> str:
        return (
            graph.op("Mul", x, graph.floats(call.weights[weight])) if weight in call.weights else x
        )

    if call.layer.settings.get("score_mode") == "dot":
        keys = graph.op("Transpose", key.name, perm=[0, 2, 1])
        return scaled(graph.op("MatMul", query.name, keys))
    sums = graph.op("Add", graph.expanded(query, 2).name, graph.expanded(key, 1).name)
    is_additive = call.layer.kind == "AdditiveAttention"
    terms = scaled(graph.op("Tanh", sums)) if is_additive else graph.op("Tanh", scaled(sums))
    total = graph.op("ReduceSum", terms, graph.integers([-1]), keepdims=0)
    return scaled(total, "concat_score_weight")


_OPTIONS = "use_causal_mask return_attention_scores"

TRANSLATIONS = {
    "MultiHeadAttention": Translation(
        _multi_head,
        "num_heads key_dim value_dim output_shape attention_axes use_bias use_gate sliding_window "
        "dropout",
        f"{_OPTIONS} query_mask value_mask key_mask attention_mask",
    ),
    "Attention": Translation(_single_head, "use_scale score_mode", f"{_OPTIONS} mask"),
    "AdditiveAttention": Translation(_single_head, "use_scale", f"{_OPTIONS} mask"),
}
