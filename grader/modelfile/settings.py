"""The values that a layer's settings may take, and how Keras wraps them in JSON.

A checker takes a value from a file and returns it in one canonical form, or raises `ValueError`.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Checker = Callable[[Any], Any]

INPUT_SHAPE = ("batch_shape", "batch_input_shape")
COMMON = ("name", "trainable", "dtype", *INPUT_SHAPE)
"""The settings that every layer may have."""

KERAS2_HARD_SIGMOID = "keras2_hard_sigmoid"
"""`clip(0.2 x + 0.5, 0, 1)`. Keras 3 kept the name `hard_sigmoid` and changed the slope."""

ACTIVATIONS = frozenset(
    """celu elu exponential gelu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu linear
    log_sigmoid log_softmax mish relu relu6 selu sigmoid silu soft_shrink softmax softplus softsign
    sparse_plus sparse_sigmoid sparsemax squareplus tanh tanh_shrink""".split()  # noqa: SIM905
) | {KERAS2_HARD_SIGMOID}

ACTIVATION_ALIASES = {
    None: "linear",
    "swish": "silu",
    "hard_swish": "hard_silu",
    "softmax_v2": "softmax",
    "log_softmax_v2": "log_softmax",
    "exp": "exponential",
}


@dataclass(frozen=True)
class Setting:
    check: Checker
    default: Any = None
    """The default is checked too, so a setting is required if its checker refuses None."""


def require(condition: object) -> None:
    if not condition:
        raise ValueError("not an allowed value")


def whole(value: Any) -> int:
    require(isinstance(value, int | float) and abs(value) < 2**53 and value == int(value))
    return int(value)


def count(value: Any) -> int:
    require(whole(value) >= 0)
    return int(value)


def size(value: Any) -> int:
    require(whole(value) > 0)
    return int(value)


def number(value: Any) -> float:
    if isinstance(value, np.ndarray):
        value = value.item()
    require(isinstance(value, int | float) and not math.isnan(value))
    return float(value)


def numbers(value: Any) -> Any:
    """A number, or tuples of them nested to any depth."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return tuple(map(numbers, value)) if isinstance(value, list | tuple) else number(value)


def flag(value: Any) -> bool:
    require(value is None or isinstance(value, int))
    return bool(value)


def word(value: Any) -> str:
    """A mode's name or an einsum equation: nothing that could be a path or an address."""
    require(isinstance(value, str) and re.fullmatch(r"[\w ,.>-]{1,64}", value))
    return str(value)


def token(value: Any) -> str:
    require(isinstance(value, str))
    return str(value)


def listed(check: Checker) -> Checker:
    """A list and never a bare value, which as a vocabulary would be a path to a file."""

    def check_all(value: Any) -> tuple[Any, ...]:
        require(isinstance(value, list | tuple | np.ndarray))
        return tuple(map(check, value.tolist() if isinstance(value, np.ndarray) else value))

    return check_all


def output_mode(value: Any) -> Any:
    name = {"binary": "multi_hot", "tf-idf": "tf_idf"}.get(value, value)
    return one_of("int", "one_hot", "multi_hot", "count", "tf_idf")(name)


def activation(value: Any) -> str:
    name = ACTIVATION_ALIASES.get(value, value)
    require(name in ACTIVATIONS)
    return str(name)


def one_of(*choices: str) -> Checker:
    def check(value: Any) -> str:
        require(isinstance(value, str) and value.lower() in choices)
        return str(value).lower()

    return check


def optional(check: Checker) -> Checker:
    return lambda value: None if value is None else check(value)


def several(check: Checker) -> Checker:
    """A tuple of any length. One bare value counts as a tuple of one."""
    return lambda value: tuple(map(check, value if isinstance(value, list | tuple) else [value]))


def one_or_several(check: Checker) -> Checker:
    return lambda value: several(check)(value) if isinstance(value, list | tuple) else check(value)


def each_axis(rank: int, check: Checker = size) -> Checker:
    """One value for each of `rank` axes. A bare value stands for all of them."""

    def check_all(value: Any) -> tuple[Any, ...]:
        values = value if isinstance(value, list | tuple) else [value] * rank
        require(len(values) == rank)
        return tuple(map(check, values))

    return check_all


def single(check: Checker) -> Checker:
    """One value, which Keras 2 may have wrapped in a list."""
    return lambda value: each_axis(1, check)(value)[0]


def data_format(value: Any) -> Any:
    return one_of("channels_last", "channels_first")(value or "channels_last")


def is_inert(value: Any) -> bool:
    """Whether a setting that we have never heard of is plainly switched off."""
    return not isinstance(value, np.ndarray) and not value


def decode(value: Any) -> Any:
    """Unwrap the literals in a value. Any other object stays the dictionary that it is."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    config = value.get("config", value)
    match value.get("class_name", value.get("type")):
        case "__tuple__":
            items = value.get("items", config)
            return tuple(decode(items["value"] if isinstance(items, dict) else items))
        case "TensorShape":
            return tuple(value["items"])
        case "__numpy__" | "__tensor__" | "ndarray":
            array = np.array(config["value"])
            if array.dtype.kind in "UO":
                return tuple(decode(config["value"]))
            require(array.dtype.kind in "biuf")
            return array.astype(np.float32) if array.dtype.kind == "f" else array
        case "__bytes__":
            return config["value"]
        case "__ellipsis__":
            return ...
        case "__slice__" | None if config.keys() == {"start", "stop", "step"}:
            return slice(*(optional(whole)(config[end]) for end in ("start", "stop", "step")))
    return value


def plain(value: Any) -> Any:
    """Accept only numbers, flags and single words, which are safe to pass to a constructor."""
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    if isinstance(value, str):
        return word(value)
    require(value is None or isinstance(value, int | float | np.ndarray))
    return value


def dtype_policy(value: Any) -> str:
    """The name of a layer's dtype policy. A quantised one is not accepted."""
    if isinstance(value, dict):
        require("Quantized" not in str(value.get("class_name")))
        value = value["config"].get("name", "")
    if value is None:
        return "float32"
    require(re.fullmatch(r"(mixed_)?b?float(16|32|64)|u?int(8|16|32|64)|bool|string", value))
    return str(value)
