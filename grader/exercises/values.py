"""Values as they cross between a notebook and its tests: JSON and array bytes, never a pickle.

Numbers, text, arrays, tensors, frames and containers are copied. Anything else stays where it is,
and only a reference to it crosses.
"""

import re
import sys
from collections import Counter, namedtuple
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from math import prod
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

LARGEST_PAYLOAD = 256 << 20

_PLAIN_DTYPES = "biufcUSMm"
_CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_FRAME_DTYPES = ("category", "str", "string", "boolean", "Int64", "Float64")
_DTYPE = re.compile(rf"[<>|][{_PLAIN_DTYPES}]\d+(\[\w+\])?")
_MOST_TUPLE_KINDS = 20
_MOST_WITH_ONE_HASH = 256


class _Empty:
    """NumPy and `pytest.approx` find no difference between an empty sequence and any number."""

    __array_ufunc__ = None

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("The value is empty, so it has no numbers to compare.")


class _EmptyList(_Empty, list[Any]):
    pass


class _EmptyTuple(_Empty, tuple[Any, ...]):
    pass


class _EmptyArray(_Empty):
    """An array, series or frame without values. It tells its form, and equals nothing."""

    def __init__(self, original: Any) -> None:
        self.original = original

    def __getattr__(self, name: str) -> Any:
        if name not in ("shape", "size", "ndim", "dtype", "empty", "columns"):
            raise AttributeError(f"The value is empty, so a test cannot use its `{name}`.")
        return getattr(self.original, name)

    def __len__(self) -> int:
        return len(self.original)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def tolist(self) -> list[Any]:
        return _EmptyList()

    def __repr__(self) -> str:
        return f"<empty, with shape {self.shape}>"


def marked_if_empty(value: Any) -> Any:
    """A test gets this in place of an empty value, which would pass any comparison of numbers."""
    if type(value) in (list, tuple) or hasattr(type(value), "_fields"):
        return value or (_EmptyList() if isinstance(value, list) else _EmptyTuple())
    is_array = hasattr(type(value), "size") and not isinstance(value, np.generic)
    return _EmptyArray(value) if is_array and not value.size else value


def pack(value: object, refer: Callable[[object], object]) -> tuple[Any, bytearray]:
    """The value as JSON and bytes. `refer` gives the JSON for whatever cannot be copied."""
    payload = bytearray()

    def array(values: NDArray[Any]) -> Any:
        if values.dtype.kind not in _PLAIN_DTYPES:
            return ["objects", values.shape, [packed(item) for item in values.ravel().tolist()]]
        if len(payload) + values.nbytes > LARGEST_PAYLOAD:
            raise ValueError(f"The value is larger than {LARGEST_PAYLOAD >> 20} MB.")
        start = len(payload)
        payload.extend(values.tobytes())
        return ["array", values.shape, values.dtype.str, start, len(payload)]

    def packed(value: Any) -> Any:
        if isinstance(value, _EmptyArray):
            return packed(value.original)
        if _is(value, "torch", "Tensor"):
            return ["tensor", array(value.numpy(force=True))]
        if isinstance(value, np.generic) or _is_tensor(value):
            return ["tensor", array(np.asarray(value))]
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            return array(np.asarray(value))
        if isinstance(value, bytes | bytearray):
            return ["bytes", array(np.frombuffer(value, np.uint8))]
        if isinstance(value, complex):
            return ["complex", value.real, value.imag]
        if isinstance(value, slice):
            return ["slice", packed([value.start, value.stop, value.step])]
        if isinstance(value, dict):
            return ["dict", [[packed(key), packed(item)] for key, item in value.items()]]
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return ["namedtuple", value._fields, packed(list(value))]
        if _is(value, "tensorflow", "TensorShape") and value.rank is not None:
            return packed(tuple(value.as_list()))
        for name, kind in _CONTAINERS.items():
            if isinstance(value, kind):
                return [name, [packed(item) for item in value]]
        if _is(value, "pandas", "Index"):
            return ["index", array(value.to_numpy()), packed(list(value.names))]
        if _is(value, "pandas", "Series"):
            parts = value.to_numpy(), value.index, value.name, str(value.dtype)
            return ["series", *map(packed, parts)]
        if _is(value, "pandas", "DataFrame"):
            columns = [column.reset_index(drop=True) for _, column in value.items()]
            return ["frame", *map(packed, (columns, value.columns, value.index))]
        return ["reference", refer(value)]

    return packed(value), payload


def unpack(
    tree: Any,
    payload: bytes | bytearray,
    resolve: Callable[[Any], object],
    finish: Callable[[Any], object] = lambda value: value,
) -> Any:
    """The reverse of `pack`. `finish` is applied to the value and to each item that it contains.

    The sender may be hostile. Whatever is malformed, or would take far more memory or time than
    its size suggests, raises an error.
    """
    end_of_last = 0

    @cache
    def tuple_kind(*fields: str) -> Any:
        if tuple_kind.cache_info().currsize >= _MOST_TUPLE_KINDS:
            raise ValueError("The value is malformed.")
        return namedtuple("Fields", [field[:100] for field in fields[:255]], rename=True)

    def unpacked(tree: Any) -> Any:
        return finish(built(tree))

    def built(tree: Any) -> Any:
        nonlocal end_of_last
        match tree:
            case None | bool() | int() | float() | str():
                return tree
            case ["array", shape, str(dtype), int(start), int(end)] if _is_shape(shape):
                if _DTYPE.fullmatch(dtype) and end_of_last == start <= end:
                    end_of_last = end
                    return np.frombuffer(payload[start:end], dtype).reshape(shape).copy()
            case ["objects", shape, list(items)] if _is_shape(shape):
                return np.fromiter(map(unpacked, items), object, len(items)).reshape(shape)
            case ["tensor", values]:
                return _expect(np.ndarray, built(values))[()]
            case ["bytes", values]:
                return _expect(np.ndarray, built(values)).tobytes()
            case ["complex", real, imaginary]:
                return complex(real, imaginary)
            case ["slice", parts]:
                return slice(*_expect(list, built(parts)))
            case ["dict", pairs]:
                found = [(unpacked(key), unpacked(item)) for key, item in pairs]
                _checked_keys(key for key, _ in found)
                return dict(found)
            case ["namedtuple", fields, items]:
                return tuple_kind(*fields)(*_expect(list, built(items)))
            case ["frame", ["list", columns], *axes]:
                return _pandas_value("frame", [list(map(built, columns)), *map(built, axes)])
            case ["index" | "series" as name, *parts]:
                return _pandas_value(name, list(map(built, parts)))
            case ["reference", reference]:
                return resolve(reference)
            case ["list" | "tuple" as name, items]:
                return _CONTAINERS[name](map(unpacked, items))
            case ["set" | "frozenset" as name, items]:
                return _CONTAINERS[name](_checked_keys(map(unpacked, items)))
        raise ValueError("The value is malformed.")

    return unpacked(tree)


def _is_shape(shape: object) -> bool:
    if not isinstance(shape, list) or len(shape) > 64:
        return False
    sizes_fit = all(type(size) is int and 0 <= size <= LARGEST_PAYLOAD for size in shape)
    return sizes_fit and prod(filter(None, shape)) <= LARGEST_PAYLOAD


def _checked_keys(keys: Iterable[object]) -> list[object]:
    """Keys that are made to share a hash would take hours to put in a set."""
    found = list(keys)
    if max(Counter(map(hash, found)).values(), default=0) > _MOST_WITH_ONE_HASH:
        raise ValueError("The value is malformed.")
    return found


def _pandas_value(name: str, parts: list[Any]) -> Any:
    """The sizes are checked first, because pandas would repeat or pad what does not fit."""
    import pandas as pd

    if name == "index" and _expect(np.ndarray, parts[0]).ndim == 1:
        values = parts[0]
        index = pd.Index(values.tolist() if values.dtype == object else values)
        return index.set_names(_expect(list, parts[1])[: index.nlevels])
    if name == "series" and _expect(np.ndarray, parts[0]).ndim == 1:
        values, index, label, dtype = parts
        series = pd.Series(values, _expect(pd.Index, index), name=label)
        return series.astype(dtype) if dtype in _FRAME_DTYPES else series
    if name == "frame":
        columns, labels, index = parts
        rows = pd.RangeIndex(len(_expect(pd.Index, index)))
        series = {n: _expect(pd.Series, column).set_axis(rows) for n, column in enumerate(columns)}
        frame = pd.DataFrame(series, rows)
        return frame.set_axis(index).set_axis(_expect(pd.Index, labels), axis="columns")
    raise ValueError("The value is malformed.")


def _expect(kind: type, value: Any) -> Any:
    if not isinstance(value, kind):
        raise ValueError("The value is malformed.")
    return value


def _is_tensor(value: object) -> bool:
    kinds = (("tensorflow", "Tensor"), ("tensorflow", "Variable"), ("keras", "Variable"))
    return any(_is(value, *kind) for kind in kinds) and hasattr(value, "numpy")


def _is(value: object, library: str, kind: str) -> bool:
    """A library that nobody has imported cannot have made the value."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))
