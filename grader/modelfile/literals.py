"""The plain values that Keras wraps in JSON objects: tuples, arrays, slices and dtypes."""

import re
from typing import Any

import numpy as np

from grader.modelfile.settings import optional, require, whole, word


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
            require(array.dtype.kind in "biuf")
            return array.astype(np.float32) if array.dtype.kind == "f" else array
        case "__ellipsis__":
            return ...
        case "__slice__" | None if config.keys() == {"start", "stop", "step"}:
            return slice(*(optional(whole)(config[end]) for end in ("start", "stop", "step")))
    return value


def plain(value: Any) -> Any:
    """Numbers, flags and single words: what may be handed to an instructor's class."""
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
    require(re.fullmatch(r"(mixed_)?b?float(16|32|64)|u?int(8|16|32|64)|bool", value))
    return str(value)
