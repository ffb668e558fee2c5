"""A file's architecture after checking, still nested as it was saved and without its weights."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from grader.modelfile.kinds import weight_names

OpenShape = tuple[int | None, ...]

LISTS = ("layers", "cells")
"""The roles that hold a list of layers. Every other role holds one."""


@dataclass(frozen=True)
class Ref:
    """One output of one call of a layer, which is known by its place in the model's list."""

    layer: int
    call: int = 0
    output: int = 0


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Wiring:
    inputs: tuple[Ref, ...]
    calls: Mapping[Ref, Call]
    """In running order."""
    outputs: tuple[Ref, ...]


@dataclass(frozen=True, eq=False)
class Part:
    """A layer, an operation on tensors, or a whole model."""

    name: str
    kind: str
    saved_as: str = ""
    """The class name in the file, after which its group of weights is named."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    inner: "Mapping[str, tuple[Part, ...]]" = field(default_factory=dict)
    """The layers that it holds, by role: a model's `layers`, a wrapper's `layer`, and so on."""
    wiring: Wiring | None = None
    input_shape: OpenShape | None = None
    trainable: bool = True
    dtype: str = "float32"
    custom: bool = False
    """Whether it is one of the instructor's classes."""

    @property
    def weight_names(self) -> tuple[str, ...]:
        return () if self.custom else weight_names(self.kind, self.settings)

    def walk(self) -> "Iterator[Part]":
        yield self
        for parts in self.inner.values():
            for part in parts:
                yield from part.walk()


def leaves(value: Any) -> list[Any]:
    """Everything in a nest of lists, tuples and dictionaries."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def substitute(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """The same nest, with each leaf of one type replaced."""
    if isinstance(value, Mapping):
        return {key: substitute(item, kind, replace) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(substitute(item, kind, replace) for item in value)
    return replace(value) if isinstance(value, kind) else value
