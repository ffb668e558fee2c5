"""Causes of lost points that any task can have.

Every figure in a finding is on the report's sample of training examples or on the graded examples,
so that it agrees with the report's table.
"""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from grader.base.i18n import Message
from grader.diagnosis import steps
from grader.diagnosis.sample import Unavailable, on_training
from grader.diagnosis.scaling import input_scaling
from grader.modelfile.layers import traits_of
from grader.scoring.architecture import counts_for_depth, output_activation
from grader.scoring.checks import reaches
from grader.scoring.result import CheckResult, Finding
from grader.scoring.run import ModelRun
from grader.scoring.wording import figure
from grader.tasks import METRICS
from grader.tasks.base import Predictions

Probe = Callable[[ModelRun], Finding | None]


def diagnose(run: ModelRun, short: list[CheckResult]) -> list[Finding | None]:
    """The diagnosis of a task that has no causes of its own. `short` lost points."""
    found = first_of(run, dead_output, untrained, input_scaling, no_nonlinearity)
    return [found or quality_of_fit(run, short)]


def first_of(run: ModelRun, *probes: Probe) -> Finding | None:
    """Return the first cause that is found. Each would explain everything after it."""
    for probe in probes:
        with suppress(Unavailable):
            if finding := probe(run):
                return finding
    return None


def softmax_on_one_unit(run: ModelRun) -> Finding | None:
    summary = run.model.summary
    one_unit = run.form.startswith("one") if run.pixels else math.prod(summary.output_shape) == 1
    if output_activation(summary) != "softmax" or not one_unit:
        return None
    message = Message(
        "The last layer applies softmax to a single unit, which always gives 1, so the model can "
        "learn nothing. {step}",
        {"step": new_last_layer(run)},
    )
    return Finding("output-activation", message)


def new_last_layer(run: ModelRun) -> Message:
    layer = run.exam.task.last_layer(run.model.summary.output_shape[-1])
    return Message(
        "Replace the last layer with `{code}`, and train a new model.",
        {"code": f"keras.layers.{layer}"},
    )


def dead_output(run: ModelRun) -> Finding | None:
    if output_activation(run.model.summary) != "relu" or np.ptp(run.public.given) > 0:
        return None
    message = Message(
        "The last layer's relu gives 0 for every example, and passes no gradient back, so the "
        "model cannot learn. Take that activation off the last layer and train a new model."
    )
    return Finding("output-activation", message)


def untrained(run: ModelRun) -> Finding | None:
    """Keras starts biases at zero, and the first step of training moves the last layer's."""
    summary = run.model.summary
    last = [layer for layer in summary.layers if counts_for_depth(layer)][-1:]
    if not (last and last[0].zero_bias) or run.public.headline > 0.9:
        return None
    if summary.training and summary.training.steps:
        return None
    message = Message(
        "This model was never trained: its last layer's biases are still all zero. Train it "
        "before you save it, and do not run the cell that builds the model in between."
    )
    return Finding("untrained", message)


def no_nonlinearity(run: ModelRun) -> Finding | None:
    layers = run.model.summary.layers
    weighted = [i for i, layer in enumerate(layers) if counts_for_depth(layer)]
    if len(weighted) < 2 or any(layer.activation for layer in layers[weighted[0] : weighted[-1]]):
        return None
    between = layers[weighted[0] : weighted[-1] + 1]
    if not all(traits_of(layer.kind).linear for layer in between):
        return None
    if steps.linear_suffices(run.exam):
        return None
    message = Message(
        "None of the hidden layers has an activation, so all {layers} layers together can do no "
        'more than one linear layer. Add `activation="relu"` to each hidden layer.',
        {"layers": len(weighted)},
    )
    return Finding("no-nonlinearity", message)


def quality_of_fit(run: ModelRun, short: list[CheckResult]) -> Finding:
    """Explain the check that matters most by how the model does on its training examples."""
    check = max(short, key=lambda c: (c.required and not c.met, c.max_points - c.points))
    train, graded = on_training(run), run.predictions(run.exam.judged_on)
    metric = check.metric or run.exam.assignment.metrics[0]
    bar = check.bar if check.metric else None  # A check on the gap has a bar, but no metric.
    values: dict[str, str | int | float | Message] = {"metric": METRICS[metric].label}
    for name, value in {"train": train.measure(metric), "graded": graded.measure(metric)}.items():
        values[name] = check.measured if value == check.value else figure(metric, value)
    memorised = bar is None or _surely_better(train, graded)
    if bar is not None and _short_in_training(check, train, memorised):
        message = Message(
            "Your model has more to learn, even from the examples that it was trained on. "
            "{metric}: {train} on them, and the next points need {bar}. {step}",
            values | {"bar": figure(metric, bar), "step": steps.to_learn_more(run)},
        )
        return Finding("underfit", message)
    if memorised:
        on_loss = bar is None or not METRICS[metric].is_share
        message = Message(
            "Your model has partly learned its training examples by heart. {metric}: {train} on "
            "them, but {graded} on examples that it has not seen. {step} If you trained on only "
            "some of the training examples, use them all.",
            values | {"step": steps.to_generalise(run, on_loss)},
        )
        return Finding("overfit", message)
    message = Message(
        "Your model shows no clear fault, so it needs to learn a little more. {metric}: {graded}. "
        "{step}",
        values | {"step": steps.to_learn_more(run)},
    )
    return Finding("underfit", message)


def _short_in_training(check: CheckResult, train: Predictions, memorised: bool) -> bool:
    """Whether the training figure surely misses the bar, and by more than memorising costs."""
    assert check.metric and check.bar is not None and check.value is not None
    value = train.measure(check.metric)
    if value == check.value:  # The check itself is on the training examples.
        return True
    if memorised and abs(value - check.value) > abs(value - check.bar):
        return False
    ends = train.interval(check.metric) or (value,)
    return not any(reaches(check.metric, end, check.bar) for end in ends)


def _surely_better(train: Predictions, graded: Predictions) -> bool:
    """Whether the loss is far lower on the training examples, beyond what sampling explains."""
    trained, fresh = train.interval("loss"), graded.interval("loss")
    if trained is None or fresh is None or fresh[0] <= trained[1]:
        return False
    far = graded.measure("loss") >= 1.5 * train.measure("loss")
    return far and train.headline > graded.headline
