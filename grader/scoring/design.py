"""Mistakes that show in a model's outline."""

import math

import numpy as np

from grader.i18n import Message
from grader.result import Finding
from grader.scoring.architecture import counts_for_depth, output_activation
from grader.scoring.sitting import Sitting
from grader.scoring.wording import METRIC_NAMES, figure

_RANGES = {
    "sigmoid": (0, 1),
    "hard_sigmoid": (0, 1),
    "softmax": (0, 1),
    "tanh": (-1, 1),
    "softsign": (-1, 1),
    "relu": (0, math.inf),
    "softplus": (0, math.inf),
    "exponential": (0, math.inf),
    "elu": (-1, math.inf),
}


def softmax_on_one_unit(sitting: Sitting) -> Finding | None:
    summary = sitting.model.summary
    if output_activation(summary) != "softmax" or math.prod(summary.output_shape) != 1:
        return None
    message = Message(
        "The last layer applies softmax to a single unit, which always gives 1, so the model can "
        "learn nothing. Use `{code}` and train again.",
        {"code": 'Dense(1, activation="sigmoid")' if sitting.reading else "Dense(1)"},
    )
    return Finding("output-activation", message)


def dead_output(sitting: Sitting) -> Finding | None:
    if output_activation(sitting.model.summary) != "relu" or np.ptp(sitting.public.given) > 0:
        return None
    message = Message(
        "The last layer's relu gives 0 for every example, and passes no gradient back, so the "
        "model cannot learn. Take that activation off the last layer and train a new model."
    )
    return Finding("output-activation", message)


def untrained(sitting: Sitting) -> Finding | None:
    """Keras starts biases at zero, and the first step of training moves the last layer's."""
    last = [layer for layer in sitting.model.summary.layers if counts_for_depth(layer)][-1:]
    if not (last and last[0].zero_bias) or sitting.public.skill > 0.9:
        return None
    metric = sitting.exam.assignment.metrics[0]
    message = Message(
        "This model was never trained: its last layer's biases are still all zero ({metric} on "
        "public examples: {value}). Call `model.fit(...)` before `model.save(...)`, and do not "
        "run the cell that builds the model in between.",
        {"metric": METRIC_NAMES[metric], "value": figure(metric, sitting.public.skill)},
    )
    return Finding("untrained", message)


def capped_output(sitting: Sitting) -> Finding | None:
    activation = output_activation(sitting.model.summary)
    if sitting.reading or activation not in _RANGES:
        return None
    targets = sitting.public.truth
    out_of_reach = targets - targets.clip(*_RANGES[activation])
    # The cap is the cause only if it accounts for a fair part of the error.
    if np.square(out_of_reach).mean() <= 0.2 * sitting.public.measure("mse"):
        return None
    message = Message(
        "The last layer's {activation} cannot reach {share:.0%} of the targets, which run from "
        "{low:.3g} to {high:.3g}. End a regression with `Dense({units})`, with no activation.",
        {
            "activation": activation,
            "share": float(np.mean(out_of_reach != 0)),
            "low": float(targets.min()),
            "high": float(targets.max()),
            "units": targets.shape[1],
        },
    )
    return Finding("output-activation", message)


def softmax_twice(sitting: Sitting) -> Finding | None:
    layers = sitting.model.summary.layers
    last = max((i for i, layer in enumerate(layers) if counts_for_depth(layer)), default=0)
    squashes = [layer for layer in layers[last:] if layer.activation in ("softmax", "sigmoid")]
    if not sitting.reading or len(squashes) < 2:
        return None
    message = Message(
        "The outputs pass through {first} and then {second}, so the model is never more than "
        "{top:.0%} sure and its loss stays high. Remove the layer `{layer}` and train again.",
        {
            "first": str(squashes[0].activation),
            "second": str(squashes[1].activation),
            "top": float(sitting.public.given.max()),
            "layer": squashes[1].name,
        },
    )
    return Finding("output-activation", message)


def no_nonlinearity(sitting: Sitting) -> Finding | None:
    layers = sitting.model.summary.layers
    weighted = [i for i, layer in enumerate(layers) if counts_for_depth(layer)]
    if len(weighted) < 2 or not all(layers[i].kind.startswith(("Dense", "Conv")) for i in weighted):
        return None
    for layer in layers[weighted[0] : weighted[-1]]:
        bends = layer.kind.startswith(("Max", "GlobalMax", "Multiply", "Lambda", "ops."))
        if layer.activation or bends or layer.kind.endswith(("ReLU", "ELU", "LSTM2D")):
            return None
    message = Message(
        "None of the hidden layers has an activation, so all {layers} layers together can do no "
        'more than one linear layer. Add `activation="relu"` to each hidden layer.',
        {"layers": len(weighted)},
    )
    return Finding("no-nonlinearity", message)
