"""Confirming what a notebook says about a model's shapes and parameters.

The student's code could have changed whatever works out a `summary`. So the model's architecture is
fetched with it, and the reader of model files works the figures out again. That takes apart what a
student may have written, so it happens in a new worker, in which no student's code has run.
"""

import json
from collections.abc import Iterator
from math import prod
from typing import Any

from grader.base.limits import Limits
from grader.base.model import Shape
from grader.modelfile.architecture import read_architecture
from grader.modelfile.ends import declared_inputs
from grader.modelfile.saved import SavedLayer, leaves
from grader.modelfile.trace import Trace

_OPEN_SIZE = 256
"""Stands in for the length of an axis that the model leaves open."""
_NO_LIMITS = Limits(parameters=1 << 40, activation_mb=1 << 30)


def is_confirmed(summary: dict[str, Any], architecture: str, keras_version: str) -> bool:
    """Whether the summary is that of this architecture. Raises if either is malformed.

    The answer is also no where the reader cannot tell, as for a student's own layers.
    """
    parts = [summary, *summary["layers"]]
    if not summary["input_shape"] and not any(p["parameters"] or p["output_shape"] for p in parts):
        return True  # The model is not built, so no figure is claimed.
    config = json.loads(architecture)
    model = read_architecture(config, keras_version, _NO_LIMITS, ())
    inputs = [tuple(n or _OPEN_SIZE for n in each.shape or ()) for each in declared_inputs(model)]
    trace = Trace(model, inputs, _NO_LIMITS)
    if not all(step.shapes for step in trace.plan.steps):
        return False
    shapes = {step.saved: step.shapes[0] for step in reversed(trace.plan.steps) if step.shapes}

    def parameters(saved: SavedLayer) -> int:
        return sum(prod(s) for part in saved.walk() for s in trace.weight_shapes.get(part, ()))

    layers = list(_layers(model, config))
    return (
        summary["parameters"] == parameters(model)
        and any(_fits(summary["input_shape"], shape) for shape in inputs)
        and any(_fits(summary["output_shape"], trace.plan.shape_of(t)) for t in trace.plan.outputs)
        and len(layers) == len(summary["layers"])
        and all(
            claim["kind"] == saved.saved_as
            and claim["parameters"] == parameters(saved)
            and _fits(claim["output_shape"], shapes.get(saved))
            and all(leaves(claim["config"].get(k)) == leaves(settings[k]) for k in _flat(settings))
            for claim, (saved, settings) in zip(summary["layers"], layers, strict=True)
        )
    )


def _layers(model: SavedLayer, entry: dict[str, Any]) -> Iterator[tuple[SavedLayer, Any]]:
    """The layers that a summary lists, each with its settings as the architecture states them."""
    for saved, inner in zip(model.inner["layers"], entry["config"]["layers"], strict=True):
        if saved.wiring:
            yield from _layers(saved, inner)
        elif saved.saved_as not in ("", "InputLayer"):  # An operation on tensors has no class.
            yield saved, inner["config"]


def _flat(settings: dict[str, Any]) -> list[str]:
    """The settings that hold no object, and so look the same before and after saving."""
    return [key for key, value in settings.items() if "{" not in json.dumps(value)]


def _fits(claimed: tuple[int | None, ...] | None, shape: Shape | None) -> bool:
    if claimed is None or shape is None:
        return claimed is None
    return len(claimed) == len(shape) and all(
        size in (None, real) for size, real in zip(claimed, shape, strict=True)
    )
