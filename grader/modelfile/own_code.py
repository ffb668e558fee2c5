"""The places where a model needs its author's code, as its file describes them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from grader.modelfile import refusals
from grader.modelfile.lambdas import FunctionOutline, outline, saved_bytes
from grader.modelfile.saved import SavedLayer, chain_layers, leaves
from grader.modelfile.settings import COMMON, decode, require


@dataclass(frozen=True)
class OwnCode:
    """Stands in a layer's settings for a class or function that the student has to supply."""

    name: str
    """For a function that the file holds as bytecode, the name of its layer."""
    outline: FunctionOutline | None = None
    """What such a function looks like, by which its source is recognised."""
    also: tuple[str, ...] = ()
    """The classes and functions that a class's settings name, which may be Keras's or not."""


def own_code_in(settings: Any) -> list[OwnCode]:
    return [leaf for leaf in leaves(settings) if isinstance(leaf, OwnCode)]


def own_function(layer: str, value: Any) -> OwnCode:
    """`value` is a function as any release of Keras saves it."""
    saved = decode(value)
    if isinstance(saved, dict):
        saved = saved["config"]
    if isinstance(saved, str):
        return OwnCode(saved.rpartition(">")[2])
    if isinstance(saved, dict):
        saved = saved.get("value") or [saved["code"], saved["defaults"], saved["closure"]]
    code, defaults, closure = decode(saved)
    if defaults or closure or not (found := outline(saved_bytes(code))):
        raise refusals.unrecognisable(layer)
    return OwnCode(layer, found)


def own_lambda(saved: SavedLayer, config: dict[str, Any]) -> dict[str, Any]:
    """The settings of a `Lambda` layer. Keras works out its output's shape anew."""
    if config.get("mask") is not None:
        raise refusals.unknown_setting(saved.name, "mask", "...")
    arguments = config.get("arguments") or {}
    require(not list(_named_objects(arguments)))
    function = own_function(saved.name, config["function"])
    return {"function": function, "arguments": json.dumps(arguments)}


def own_class(saved: SavedLayer, config: dict[str, Any]) -> dict[str, Any]:
    """The settings of a layer or model of the student's class, for its `from_config`."""
    given = {key: value for key, value in config.items() if key not in COMMON}
    named = tuple(_named_objects(given))
    if {"Lambda", "__lambda__"}.intersection(named):  # Keras would unmarshal it.
        raise refusals.unrecognisable(saved.name)
    return {"class": OwnCode(saved.saved_as, also=named), "config": json.dumps(given)}


def subclassed_model(entry: dict[str, Any], input_shape: Any) -> SavedLayer:
    """A model whose only layer is the student's whole model."""
    name = entry["class_name"].rpartition(">")[2]
    inner = SavedLayer(name, f"own.{name}", name, custom=True)
    inner.settings.update(own_class(inner, entry["config"]))
    return SavedLayer(
        name,
        "Sequential",
        inner={"layers": (inner,)},
        wiring=chain_layers(0, 1),
        input_shape=input_shape,
    )


def _named_objects(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        kind = value.get("class_name")
        if isinstance(kind, str) and kind != "__tuple__":
            yield str(value.get("config") if kind == "function" else kind).rpartition(">")[2]
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _named_objects(item)
