"""Harmless differences of form: which shapes fit, and how outputs become probabilities."""

import math
from itertools import accumulate
from operator import mul
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from grader.errors import Refusal
from grader.i18n import Message
from grader.model import Shape, Summary
from grader.result import Finding
from grader.scoring.metrics import Floats
from grader.spec import Assignment

Reading = Literal["probabilities", "logits"]


def fits(summary: Summary, assignment: Assignment, input_shape: Shape, targets: int = 1) -> bool:
    return same_layout(summary.input_shape, input_shape) and (
        math.prod(summary.output_shape) in _output_sizes(assignment, targets)
    )


def require_fit(summary: Summary, assignment: Assignment, input_shape: Shape, targets: int) -> None:
    if not same_layout(summary.input_shape, input_shape):
        message = Message(
            "Your model takes inputs of shape {found}, but this assignment's are {wanted}. "
            "Start it with `keras.Input(shape={wanted})` and train it again.",
            {"found": str(summary.input_shape), "wanted": str(input_shape)},
        )
        raise Refusal("invalid", "input-shape", message)
    if not fits(summary, assignment, input_shape, targets):
        units = _output_sizes(assignment, targets)[0]
        activation = ', activation="softmax"' if assignment.classes else ""
        flatten = "keras.layers.Flatten(), " if len(summary.output_shape) > 1 else ""
        message = Message(
            "Your model gives outputs of shape {found}, but this assignment needs {wanted}. "
            "End it with `{code}` and train it again.",
            {
                "found": str(summary.output_shape),
                "wanted": str((units,)),
                "code": f"{flatten}keras.layers.Dense({units}{activation})",
            },
        )
        raise Refusal("invalid", "output-shape", message)


def _output_sizes(assignment: Assignment, targets: int) -> tuple[int, ...]:
    classes = len(assignment.classes)
    return (2, 1) if classes == 2 else (classes or targets,)


def same_layout(a: Shape, b: Shape) -> bool:
    """Whether one shape only merges axes of the other. Swapped axes would scramble a picture."""
    cuts_a, cuts_b = ({1, *accumulate(shape, mul)} for shape in (a, b))
    return math.prod(a) == math.prod(b) and (cuts_a <= cuts_b or cuts_b <= cuts_a)


def reading_of(outputs: Floats, labels: NDArray[Any]) -> Reading:
    """What a classifier's outputs are, judged on public examples."""
    if outputs.min() >= 0 and outputs.max() <= 1 + 1e-3:
        return "probabilities"
    if outputs.shape[1] > 1:
        sums = outputs.sum(1)
        scaled_up = outputs.min() >= 0 and np.ptp(sums) <= 1e-3 * sums.max()
        return "probabilities" if scaled_up else "logits"
    # One linear unit fitted to 0 and 1 parts the classes at 0.5; a logit parts them at 0.
    gain = np.mean((outputs[:, 0] > 0.5) == labels) - np.mean((outputs[:, 0] > 0) == labels)
    fitted = np.square(outputs[:, 0] - labels).mean() < 0.2
    return "probabilities" if gain >= 0.1 or (fitted and gain >= 0) else "logits"


def probabilities(outputs: Floats, reading: Reading) -> Floats:
    """A true distribution for each finite row, whatever it holds, so no output can game a loss."""
    if outputs.shape[1] == 1:
        outputs = outputs if reading == "logits" else outputs.clip(0, 1)
        outputs = np.hstack([0 * outputs if reading == "logits" else 1 - outputs, outputs])
    if reading == "logits":
        weights = np.exp(outputs - outputs.max(1, keepdims=True))
    else:
        weights = outputs.clip(1e-300)
    return np.asarray(weights / weights.sum(1, keepdims=True))


def adaptations(summary: Summary, input_shape: Shape, reading: Reading | None) -> list[Finding]:
    """Notes on what was adapted. `reading` is None for a regression."""
    notes = []
    if summary.input_shape != input_shape:
        message = Message(
            "The examples were reshaped from {wanted} to your model's {found}.",
            {"found": str(summary.input_shape), "wanted": str(input_shape)},
        )
        notes.append(Finding("reshaped", message, "note"))
    if reading == "logits":
        message = Message("Your model's outputs were read as logits and turned into probabilities.")
        notes.append(Finding("logits", message, "note"))
    if reading and math.prod(summary.output_shape) == 1:
        message = Message("Your model's one output was read as the second class's probability.")
        notes.append(Finding("one-output", message, "note"))
    return notes
