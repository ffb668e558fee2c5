"""The allow-list of arithmetic on tensors, by its names in `keras.ops`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.base.model import Shape
from grader.modelfile.network import Tensor
from grader.modelfile.saved import substitute
from grader.modelfile.settings import (
    Setting,
    count,
    each_axis,
    flag,
    number,
    one_of,
    one_or_several,
    optional,
    require,
    several,
    size,
    whole,
    word,
)
from grader.modelfile.shapes import concatenate, position, reshaped

_BATCH = 7919
"""Stands for the batch size while shapes are worked out. No layer is likely to be this wide."""


@dataclass(frozen=True)
class Operation:
    operands: tuple[str, ...]
    """The names of its leading arguments, which hold tensors or constants."""
    rule: Callable[..., Shape] | None = None
    """The output's shape, from arrays shaped like the operands. None leaves that to Keras."""
    settings: Mapping[str, Setting] = field(default_factory=dict)


def _hollow(shape: Sequence[int]) -> NDArray[Any]:
    """An array with a shape and no memory behind it."""
    return np.broadcast_to(False, shape)


def _broadcast(*operands: Any, **_: Any) -> Shape:
    return np.broadcast_shapes(*map(np.shape, operands))


def _reduce(x: NDArray[Any], axis: Any, keepdims: bool) -> Shape:
    gone = {1 + position(index, x.shape[1:]) for index in several(whole)(axis)}
    return tuple(1 if i in gone else n for i, n in enumerate(x.shape) if keepdims or i not in gone)


def _concatenate(xs: Sequence[NDArray[Any]], axis: int) -> Shape:
    (batch,) = {np.shape(x)[0] for x in xs}
    return (batch, *concatenate({"axis": axis}, [np.shape(x)[1:] for x in xs]).outputs[0])


def _stack(xs: Sequence[NDArray[Any]], axis: int) -> Shape:
    return _concatenate([np.expand_dims(x, axis) for x in xs], axis)


def _index(value: Any) -> Any:
    return value if value is None or value is ... or isinstance(value, slice) else whole(value)


def _new_shape(value: Any) -> Shape:
    """Whatever batch size the model was built with, any must do."""
    first, *rest = several(optional(whole))(value)
    require(first in (None, -1) or first > 0)
    return (-1, *map(whole, rest))


def _dtype(value: Any) -> Any:
    return one_of("bool", "uint8", "int32", "int64", "float16", "float32", "float64")(value)


_X, _PAIR = ("x",), ("x1", "x2")
_AXIS = {"axis": Setting(whole, -1)}
_AXES = {"axis": Setting(optional(one_or_several(whole)))}
_UNARY = """abs absolute arctan ceil cos cosh erf exp expm1 floor hard_sigmoid hard_silu hard_tanh
    log log10 log1p log2 log_sigmoid logical_not negative reciprocal relu relu6 rsqrt selu sigmoid
    sign silu sin sinh softplus softsign sqrt square stop_gradient tan tanh"""
_BINARY = """add divide divide_no_nan equal floor_divide greater greater_equal less less_equal
    logical_and logical_or logical_xor maximum minimum mod multiply not_equal power subtract"""
_REDUCTIONS = "all amax amin any argmax argmin logsumexp max mean min prod std sum var"


def _elementwise(**settings: Setting) -> Operation:
    return Operation(_X, _broadcast, settings)


OPERATIONS: Mapping[str, Operation] = {
    **dict.fromkeys(_UNARY.split(), _elementwise()),
    **dict.fromkeys(_BINARY.split(), Operation(_PAIR, _broadcast)),
    **dict.fromkeys(
        _REDUCTIONS.split(), Operation(_X, _reduce, {**_AXES, "keepdims": Setting(flag)})
    ),
    **dict.fromkeys(("softmax", "log_softmax", "cumsum"), _elementwise(**_AXIS)),
    "cast": _elementwise(dtype=Setting(_dtype)),
    "convert_to_tensor": _elementwise(dtype=Setting(optional(_dtype))),
    "clip": _elementwise(x_min=Setting(number), x_max=Setting(number)),
    "elu": _elementwise(alpha=Setting(number, 1.0)),
    "flip": _elementwise(**_AXES),
    "gelu": _elementwise(approximate=Setting(flag)),
    "leaky_relu": _elementwise(negative_slope=Setting(number, 0.2)),
    "normalize": _elementwise(**_AXES, order=Setting(size, 2), epsilon=Setting(optional(number))),
    "ones_like": _elementwise(dtype=Setting(optional(_dtype))),
    "zeros_like": _elementwise(dtype=Setting(optional(_dtype))),
    "round": _elementwise(decimals=Setting(whole, 0)),
    "where": Operation(("condition", *_PAIR), _broadcast),
    "get_item": Operation(_X, lambda x, key: np.shape(x[key]), {"key": Setting(several(_index))}),
    "concatenate": Operation(("xs",), _concatenate, {"axis": Setting(whole, 0)}),
    "stack": Operation(_X, _stack, {"axis": Setting(whole, 0)}),
    "expand_dims": Operation(_X, lambda x, axis: np.expand_dims(x, axis).shape, _AXES),
    "squeeze": Operation(_X, lambda x, axis: np.squeeze(x, axis).shape, _AXES),
    "transpose": Operation(
        _X, lambda x, axes: x.transpose(axes).shape, {"axes": Setting(optional(several(whole)))}
    ),
    "reshape": Operation(
        _X,
        lambda x, newshape: (_BATCH, *reshaped(x.shape[1:], newshape[1:])),
        {"newshape": Setting(_new_shape)},
    ),
    "broadcast_to": Operation(
        _X,
        lambda x, shape: _broadcast(x, _hollow((1, *shape[1:]))),
        {"shape": Setting(several(optional(size)))},
    ),
    "einsum": Operation(_PAIR, None, {"subscripts": Setting(word)}),
    "matmul": Operation(_PAIR),
    "one_hot": Operation(_X, None, {"num_classes": Setting(size), **_AXIS}),
    "pad": Operation(
        _X,
        None,
        {
            "pad_width": Setting(several(each_axis(2, count))),
            "mode": Setting(one_of("constant", "reflect", "symmetric"), "constant"),
            "constant_values": Setting(optional(number)),
        },
    ),
    "repeat": Operation(_X, None, {"repeats": Setting(size), **_AXIS}),
    "split": Operation(
        _X, None, {"indices_or_sections": Setting(one_or_several(size)), "axis": Setting(whole, 0)}
    ),
    "swapaxes": Operation(_X, None, {"axis1": Setting(whole), "axis2": Setting(whole)}),
    "tile": Operation(_X, None, {"repeats": Setting(several(size))}),
}


def output_shape(
    name: str, args: Sequence[Any], settings: Mapping[str, Any], shape_of: Callable[[Tensor], Shape]
) -> Shape | None:
    """Raises `ValueError` where the operation would mix one example with another."""
    rule = OPERATIONS[name].rule
    if rule is None:
        return None
    operands = substitute(args, Tensor, lambda tensor: _hollow((_BATCH, *shape_of(tensor))))
    batch, *shape = rule(*operands, **settings)
    require(batch == _BATCH)
    return tuple(shape)
