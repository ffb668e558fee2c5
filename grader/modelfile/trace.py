"""Following one example through a model: its steps in order, their shapes, and their cost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from grader.limits import Limits
from grader.model import Shape
from grader.modelfile import causes, operations
from grader.modelfile.kinds import KINDS, RECURRENT
from grader.modelfile.network import INPUT, Tensor
from grader.modelfile.parts import Call, Part, Ref, Wiring, leaves, substitute
from grader.modelfile.settings import require
from grader.modelfile.shapes import Built

Shapes = tuple[Shape, ...]


@dataclass(frozen=True)
class Step:
    part: Part
    call: Call
    shapes: Shapes | None


@dataclass(frozen=True)
class Plan:
    """A `Network` that has no weights yet."""

    input_shape: Shape | None
    steps: list[Step] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)

    def shape_of(self, tensor: Tensor) -> Shape | None:
        if tensor == INPUT:
            return self.input_shape
        shapes = self.steps[tensor.node].shapes
        return None if shapes is None else shapes[tensor.output]


@dataclass
class Budget:
    """What a model has asked for so far. Each charge is made before anything is allocated."""

    limits: Limits
    layers: int = 0
    parameters: int = 0
    values: int = 0

    def charge(self, layers: int = 0, parameters: int = 0, values: int = 0) -> None:
        self.layers += layers
        self.parameters += parameters
        self.values += values
        if self.layers > self.limits.layers:
            raise causes.too_large("layers", self.limits.layers)
        if self.parameters > self.limits.parameters:
            raise causes.too_large("parameters", self.limits.parameters)
        if self.values * 4 > self.limits.activation_mb * 2**20:
            raise causes.too_large("activation_mb", self.limits.activation_mb)


class Trace:
    def __init__(self, model: Part, input_shape: Shape, limits: Limits) -> None:
        self.weight_shapes: dict[Part, list[Shape]] = {}
        """What each layer's own weights must be, where its inputs are known."""
        self.per_step: dict[Part, Plan] = {}
        """What each `TimeDistributed` layer does to one time step."""
        self._budget = Budget(limits)
        self._budget.charge(values=math.prod(input_shape))
        self.plan = Plan(input_shape)
        wiring = model.wiring
        require(wiring)
        if wiring and (len(wiring.inputs), len(wiring.outputs)) != (1, 1):
            raise causes.several_ends(len(wiring.inputs), len(wiring.outputs))
        start = self._cast(model)
        self.plan.outputs.extend(self._apply(self.plan, model, Call((start,)), 1))
        if len(self.plan.outputs) > 1:
            raise causes.several_ends(1, len(self.plan.outputs))

    def _cast(self, model: Part) -> Tensor:
        """Keras casts what it is given to the type of the model's input."""
        wiring, layers = model.wiring, model.inner["layers"]
        first = layers[max(0, wiring.inputs[0].layer if wiring else 0)]
        if first.kind != "InputLayer" or "float" in first.dtype:
            return INPUT
        cast = Part(first.name, "ops.cast", settings={"dtype": first.dtype})
        return self._apply(self.plan, cast, Call((INPUT,)), 1)[0]

    def _apply(self, plan: Plan, part: Part, call: Call, repeats: int) -> Sequence[Tensor]:
        """Add one call to the plan. Where only Keras knows its outputs, the first is listed."""
        if part.wiring:
            return self._open_up(plan, part, part.wiring, call, repeats)
        if part.kind == "SpectralNormalization":  # It rescales the kernel only during training.
            return self._apply(plan, part.inner["layer"][0], call, repeats)
        self._budget.charge(layers=1)
        tensors = [leaf for leaf in leaves(call.args) if isinstance(leaf, Tensor)]
        inputs = [plan.shape_of(tensor) for tensor in tensors]
        require(inputs)
        try:
            shapes = self._shapes(plan, part, call, inputs, repeats)
        except (ValueError, TypeError, LookupError) as error:
            raise causes.cannot_run(part.name) from error
        self._budget.charge(values=repeats * sum(map(math.prod, shapes or ())))
        plan.steps.append(Step(part, call, shapes))
        outputs = [Tensor(len(plan.steps) - 1, index) for index in range(len(shapes or [()]))]
        if "activation" in part.inner and part.kind not in RECURRENT:
            return self._apply(plan, part.inner["activation"][0], Call((outputs[0],)), repeats)
        return outputs

    def _open_up(
        self, plan: Plan, model: Part, wiring: Wiring, call: Call, repeats: int
    ) -> list[Tensor]:
        given = call.args[0]
        given = leaves(dict(sorted(given.items())) if isinstance(given, Mapping) else given)
        made: dict[Ref, Sequence[Tensor]] = {
            ref: [tensor] for ref, tensor in zip(wiring.inputs, given, strict=True)
        }

        def tensor(ref: Ref) -> Tensor:
            outputs = made[Ref(ref.layer, ref.call)]
            if ref.output >= len(outputs) and plan.shape_of(outputs[0]) is None:
                return replace(outputs[0], output=ref.output)
            return outputs[ref.output]

        self._budget.charge(layers=not wiring.calls)
        for key, inner in wiring.calls.items():
            resolved = Call(*substitute((inner.args, inner.kwargs), Ref, tensor))
            made[key] = self._apply(plan, model.inner["layers"][key.layer], resolved, repeats)
            if model.kind == "Sequential" and len(made[key]) > 1:
                raise causes.several_ends(1, len(made[key]))
        return [tensor(ref) for ref in wiring.outputs]

    def _shapes(
        self, plan: Plan, part: Part, call: Call, inputs: list[Any], repeats: int
    ) -> Shapes | None:
        if part.kind == "TimeDistributed":
            return self._distribute(part, inputs[0], repeats)
        if None in inputs or part.custom:
            return None
        outputs: Shapes | None
        if part.kind.startswith("ops."):
            shape_of: Any = plan.shape_of
            shape = operations.output_shape(part.kind[4:], call.args, part.settings, shape_of)
            outputs = None if shape is None else (shape,)
        elif len(inputs) < len(leaves(call.args)) or call.kwargs.get("return_attention_scores"):
            outputs = None
        elif part.kind == "Bidirectional":
            outputs = self._both_ways(part, inputs)
        else:
            outputs = self._by_rule(part, inputs)
        require(all(length > 0 for shape in outputs or () for length in shape))
        return outputs

    def _by_rule(self, part: Part, inputs: list[Shape]) -> Shapes | None:
        rule = None if part.custom else KINDS[part.kind].rule
        if rule is None:
            return None
        built: Built = rule(part.settings, inputs)
        weights = [built.weights[name.removeprefix("cell/")] for name in part.weight_names]
        if part not in self.weight_shapes:
            self._budget.charge(parameters=sum(map(math.prod, weights)))
        require(self.weight_shapes.setdefault(part, weights) == weights)
        self._budget.charge(values=built.scratch)
        return tuple(built.outputs)

    def _both_ways(self, part: Part, inputs: list[Shape]) -> Shapes | None:
        forward = self._by_rule(part.inner["layer"][0], inputs)
        backward = self._by_rule(part.inner["backward_layer"][0], inputs)
        if forward is None or backward is None:
            return None
        merged = forward[:1]
        if part.settings["merge_mode"] is None:
            merged += backward[:1]
        elif part.settings["merge_mode"] == "concat":
            merged = ((*forward[0][:-1], forward[0][-1] + backward[0][-1]),)
        return merged + forward[1:] + backward[1:]

    def _distribute(self, part: Part, shape: Shape | None, repeats: int) -> Shapes | None:
        plan = self.per_step[part] = Plan(shape and shape[1:])
        steps = shape[0] if shape else 1
        (output,) = self._apply(plan, part.inner["layer"][0], Call((INPUT,)), repeats * steps)
        plan.outputs.append(output)
        result = plan.shape_of(output)
        return None if result is None else ((steps, *result),)
