"""Why a model lost points on labels, masks or pictures."""

import numpy as np

from grader.base.i18n import Message
from grader.diagnosis.general import diagnose as general
from grader.diagnosis.general import first_of, quality_of_fit, softmax_on_one_unit, untrained
from grader.diagnosis.scaling import input_scaling
from grader.scoring.architecture import output_activation
from grader.scoring.result import CheckResult, Finding
from grader.scoring.run import SAMPLE, ModelRun
from grader.scoring.wording import figure
from grader.tasks.multilabel import LabelPredictions
from grader.tasks.segmentation import MaskPredictions


def multilabel(run: ModelRun, short: list[CheckResult]) -> list[Finding | None]:
    found = first_of(run, _needs_sigmoid, untrained, input_scaling, _too_few_labels)
    return [found] if found else general(run, short)


def segmentation(run: ModelRun, short: list[CheckResult]) -> list[Finding | None]:
    found = first_of(run, softmax_on_one_unit, untrained, input_scaling, _missing_class)
    return [found or quality_of_fit(run, short)]


def reconstruction(run: ModelRun, short: list[CheckResult]) -> list[Finding | None]:
    found = first_of(run, _needs_sigmoid, untrained, input_scaling, _like_a_copy)
    return [found or quality_of_fit(run, short)]


def _needs_sigmoid(run: ModelRun) -> Finding | None:
    if output_activation(run.model.summary) != "softmax":
        return None
    message = Message(
        "The last layer's softmax makes its outputs add up to 1, but here each of them is an "
        'answer of its own. Give that layer `activation="sigmoid"`, use the loss '
        '`"binary_crossentropy"`, and train a new model.'
    )
    return Finding("output-activation", message)


def _too_few_labels(run: ModelRun) -> Finding | None:
    public = run.public
    assert isinstance(public, LabelPredictions)
    _, given, true = public.counts.sum(1) / len(public)
    if given > true / 2:
        return None
    message = Message(
        "Your model gives an example {given:.2f} labels on average, but they have {true:.2f}. "
        "Saying no is the first thing that a network learns when labels are rare. Train for more "
        'epochs, with the loss `"binary_crossentropy"`.',
        {"given": float(given), "true": float(true)},
    )
    return Finding("few-labels", message)


def _missing_class(run: ModelRun) -> Finding | None:
    public = run.public
    assert isinstance(public, MaskPredictions)
    _, given, true = public.counts
    missed = np.flatnonzero(given < true / 20)
    if not len(missed):
        return None
    message = Message(
        "Your model hardly ever marks a pixel as {name}, though {share:.1%} of them are. A "
        "network learns the commonest class first. Train for more epochs, and if that does not "
        "help, lower the learning rate.",
        {"name": run.exam.task.classes[missed[0]], "share": float(true[missed[0]] / true.sum())},
    )
    return Finding("weak-class", message)


def _like_a_copy(run: ModelRun) -> Finding | None:
    exam = run.exam
    if exam.dataset.copies_inputs:
        return None
    own = run.predictions("validation", SAMPLE)
    copied = exam.baseline("copy", exam.examples("validation", SAMPLE))
    if own.measure("mse") < 0.9 * copied.measure("mse"):
        return None
    message = Message(
        "Your model does hardly better than handing back its input: its mean squared error on "
        "validation pictures is {own}, and a copy's is {copied}. Train it with the clean pictures "
        "as targets, as in `model.fit(x_train, y_train)`, until the loss stops falling.",
        {"own": figure("mse", own.measure("mse")), "copied": figure("mse", copied.measure("mse"))},
    )
    return Finding("copies-input", message)
