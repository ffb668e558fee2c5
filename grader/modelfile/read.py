"""The reader's stages in order: container, architecture, shapes and limits, then weights."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.errors import Refusal, WorkerError
from grader.limits import Limits
from grader.model import ModelFile, Shape
from grader.modelfile import causes
from grader.modelfile.architecture import MISREAD, read_architecture
from grader.modelfile.container import Contents, open_contents
from grader.modelfile.hdf5 import Hdf5
from grader.modelfile.kinds import RECURRENT
from grader.modelfile.layouts import Locations, locate
from grader.modelfile.network import Layer, Network, Node
from grader.modelfile.parts import LISTS, OpenShape, Part
from grader.modelfile.trace import Budget, Plan, Trace


def read(
    file: ModelFile, limits: Limits, input_shape: Shape | None, custom_layers: Collection[str]
) -> Network:
    try:
        with open_contents(file, limits) as contents:
            return _network(contents, limits, input_shape, custom_layers)
    except MISREAD as error:
        # The container was whole, so this may be a Keras that we do not know: never a zero.
        raise causes.unreadable() from error
    except OSError as error:
        raise WorkerError(f"Could not read {file.path}: {error.strerror}.") from error


def _network(
    contents: Contents, limits: Limits, wanted: Shape | None, custom_layers: Collection[str]
) -> Network:
    model = read_architecture(contents.config, contents.keras_version, limits, custom_layers)
    declared = _complete(model.input_shape)
    trace = None if declared is None else Trace(model, declared, limits)
    file = contents.weights()
    places = locate(model, file)
    shapes = {part: [file.shape(path) for path in own.values()] for part, own in places.items()}
    paths = {path for own in places.values() for path in own.values()}
    Budget(limits).charge(parameters=sum(math.prod(file.shape(path)) for path in paths))
    trace = trace or _trace_open_input(model, wanted, shapes, limits)
    if misfit := _misfit(trace, shapes):
        raise causes.wrong_weights(misfit.name)
    return _Assembly(contents, trace, file, places).network(trace.plan)


def _complete(shape: OpenShape | None) -> Shape | None:
    return None if shape is None or None in shape else tuple(filter(None, shape))


def _misfit(trace: Trace, shapes: dict[Part, list[Shape]]) -> Part | None:
    wanted = trace.weight_shapes.items()
    return next((part for part, needs in wanted if shapes.get(part, []) != needs), None)


def _trace_open_input(
    model: Part, wanted: Shape | None, shapes: dict[Part, list[Shape]], limits: Limits
) -> Trace:
    """Where the file leaves sizes open, take the first likely input that its weights fit."""
    for shape in _likely_inputs(model, wanted, shapes):
        try:
            trace = Trace(model, shape, limits)
        except Refusal as refusal:
            if refusal.code != "cannot-run":
                raise
        else:
            if not _misfit(trace, shapes):
                return trace
    raise causes.open_input("review" if wanted is None else "invalid")


def _likely_inputs(
    model: Part, wanted: Shape | None, shapes: dict[Part, list[Shape]]
) -> Iterator[Shape]:
    forms: list[Shape] = []
    if wanted:
        squeezed = wanted[:-1] if wanted[-1] == 1 else wanted
        forms += [wanted, squeezed, (*wanted, 1), (math.prod(wanted),)]
    first = next((part for part in model.walk() if shapes.get(part)), None)
    if first and first.kind in ("Dense", "Normalization"):
        forms.append(shapes[first][0][:1])
    for form in forms:
        declared = model.input_shape or form
        if form and len(declared) == len(form):
            yield tuple(own or given for own, given in zip(declared, form, strict=True))


@dataclass(frozen=True)
class _Assembly:
    contents: Contents
    trace: Trace
    file: Hdf5
    places: Locations
    layers: dict[Part, Layer] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)

    def network(self, plan: Plan) -> Network:
        nodes = tuple(
            Node(self._layer(step.part), step.call.args, step.shapes, step.call.kwargs)
            for step in plan.steps
        )
        version = "".join(filter(str.isprintable, self.contents.keras_version[:40])) or "unknown"
        return Network(
            self.contents.format, version, plan.input_shape or (), nodes, plan.outputs[0]
        )

    def _layer(self, part: Part) -> Layer:
        if part not in self.layers:
            own = self.places.get(part, {})
            settings = dict(part.settings)
            weights = [self._array(part, path) for path in own.values()]
            if part.kind.startswith("Conv") and self.file.texts("", "backend") == ["theano"]:
                weights = [_mirrored(array) for array in weights]
            for role, parts in part.inner.items():
                if part.kind == "TimeDistributed":
                    settings[role] = self.network(self.trace.per_step[part])
                    held = list(dict.fromkeys(node.layer for node in settings[role].nodes))
                elif role == "activation" and part.kind not in RECURRENT:
                    continue  # It is a step of its own.
                else:
                    held = [self._layer(inner) for inner in parts]
                    settings[role] = tuple(held) if role in LISTS else held[0]
                weights += [array for layer in held for array in layer.weights]
            paths = tuple(name for name in own if "/" in name) if part.custom else None
            dtype = part.dtype if "float" in part.dtype else "float32"
            self.layers[part] = Layer(
                part.name, part.kind, settings, tuple(weights), part.trainable, dtype, paths
            )
        return self.layers[part]

    def _array(self, part: Part, path: str) -> NDArray[Any]:
        if path not in self.arrays:
            array = self.arrays[path] = self.file.read(path)
            if not np.isfinite(array).all():
                raise causes.diverged(part.name)
        return self.arrays[path]


def _mirrored(kernel: NDArray[Any]) -> NDArray[Any]:
    """Theano convolves where TensorFlow correlates, so its kernels run the other way."""
    return np.ascontiguousarray(np.flip(kernel, tuple(range(kernel.ndim - 2))))
