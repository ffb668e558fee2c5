"""Why a classifier lost points."""

import numpy as np

from grader.base.i18n import Message
from grader.diagnosis import steps
from grader.diagnosis.general import (
    dead_output,
    first_of,
    new_last_layer,
    no_nonlinearity,
    quality_of_fit,
    softmax_on_one_unit,
    untrained,
)
from grader.diagnosis.sample import on_training
from grader.diagnosis.scaling import input_scaling
from grader.scoring.architecture import counts_for_depth, output_activation
from grader.scoring.conventions import GAIN
from grader.scoring.result import CheckResult, Finding
from grader.scoring.run import ModelRun
from grader.tasks.base import wilson
from grader.tasks.classification import ClassPredictions


def diagnose(run: ModelRun, short: list[CheckResult]) -> list[Finding | None]:
    found = first_of(
        run,
        softmax_on_one_unit,
        untrained,
        _no_softmax,
        dead_output,
        input_scaling,
        _class_order,
        _learned_nothing,
        _softmax_twice,
        no_nonlinearity,
        _neglected_class,
        _too_sure,
    )
    return [found or quality_of_fit(run, short)]


def _training(run: ModelRun) -> ClassPredictions:
    predictions = on_training(run)
    assert isinstance(predictions, ClassPredictions)
    return predictions


def _no_softmax(run: ModelRun) -> Finding | None:
    summary = run.model.summary
    training = summary.training
    if training is None or training.from_logits or "crossentropy" not in training.loss.lower():
        return None
    if output_activation(summary) not in ("linear", "relu", "tanh") or run.public.headline > 0.9:
        return None
    message = Message(
        "Your loss, {loss}, expects probabilities, but the last layer does not give any. {step}",
        {"loss": training.loss, "step": new_last_layer(run)},
    )
    return Finding("output-activation", message)


def _class_order(run: ModelRun) -> Finding | None:
    classes, train = run.exam.assignment.classes, _training(run)
    meant, accuracy = train.best_order, train.ignoring_output_order
    # This is the best of many orders, so it must gain even at the low end of its interval.
    if wilson(accuracy, len(train))[0] < max(train.headline, 1 / len(classes)) + GAIN:
        return None
    if steps.could_be_luck(run, accuracy):
        return None
    # A half-trained model can gain by luck, but then the moved classes are not all found.
    moved = [(label, output) for output, label in enumerate(meant) if label != output]
    found = [3 * train.confusion[cell] >= train.confusion[cell[0]].sum() for cell in moved]
    if np.mean(found) < 0.7:
        return None
    message = Message(
        "Your model's outputs stand for {theirs}, in that order; the assignment's order is {ours}. "
        "Read your way, its accuracy on training examples is {after:.1%}, not {before:.1%}. Train "
        "with the notebook's label numbers.",
        {
            "theirs": ", ".join(classes[label] for label in meant),
            "ours": ", ".join(classes),
            "after": accuracy,
            "before": train.headline,
        },
    )
    return Finding("class-order", message)


def _learned_nothing(run: ModelRun) -> Finding | None:
    train = _training(run)
    said = train.confusion.sum(0) / len(train)
    favourite = int(said.argmax())
    one_class = said[favourite] >= 0.95 and not (np.delete(train.recalls, favourite) > 0.1).any()
    at_worst = max(
        wilson(each.headline, len(each))[0] for each in (train, run.predictions(run.exam.judged_on))
    )
    if not one_class and at_worst > train.without_learning:
        return None
    step = _step_from_nothing(run, train, one_class)
    if one_class:
        message = Message(
            "Your model answers '{name}' for {share:.0%} of the training examples, whatever they "
            "show. {step}",
            {
                "name": run.exam.assignment.classes[favourite],
                "share": float(said[favourite]),
                "step": step,
            },
        )
        return Finding("one-class", message)
    message = Message(
        "Your model does no better than guessing: it gets {accuracy:.1%} of the training examples "
        "right. {step}",
        {"accuracy": train.headline, "step": step},
    )
    return Finding("chance", message)


def _step_from_nothing(run: ModelRun, train: ClassPredictions, one_class: bool) -> Message:
    """More epochs are advised only where the file shows that training had hardly begun."""
    training, progress = run.model.summary.training, steps.share_of_usual_steps(run)
    stuck = one_class or np.ptp(train.given, axis=0).max() < 0.01
    sure = not stuck and train.given.max(1).mean() > train.without_learning + 0.25
    if progress < (0.04 if stuck or sure else 0.25):
        return steps.other_optimizer(run) or steps.more_epochs(run)
    squared = training and training.loss.lower().replace("_", "") in ("mse", "meansquarederror")
    if squared and run.model.summary.output_shape != (1,):
        return Message(
            "The mean squared error treats class numbers as amounts. Compile a new model with "
            '`loss="sparse_categorical_crossentropy"`, and train it on the class numbers.'
        )
    return steps.other_optimizer(run, stuck or (not sure and progress < 1)) or Message(
        "It seems to have been trained on other examples, or with labels that do not belong to "
        "them. Train it on the data just as the notebook prepares it, running that cell once."
    )


def _softmax_twice(run: ModelRun) -> Finding | None:
    layers = run.model.summary.layers
    last = max((i for i, layer in enumerate(layers) if counts_for_depth(layer)), default=0)
    squashes = [layer for layer in layers[last:] if layer.activation in ("softmax", "sigmoid")]
    if len(squashes) < 2:
        return None
    message = Message(
        "The outputs pass through {first} and then {second}, so the model is never more than "
        "{top:.0%} sure and its loss stays high. Remove the layer `{layer}` and train again.",
        {
            "first": str(squashes[0].activation),
            "second": str(squashes[1].activation),
            "top": float(run.public.given.max()),
            "layer": squashes[1].name,
        },
    )
    return Finding("output-activation", message)


def _neglected_class(run: ModelRun) -> Finding | None:
    """A half-trained model has a weakest class too. It is the cause only if the rest is learnt."""
    train = _training(run)
    weakest = int(np.nanargmin(train.recalls))
    sure = train.given[np.arange(len(train)), train.truth]
    rest, own = sure[train.truth != weakest], sure[train.truth == weakest]
    if not len(rest) or rest.mean() < max(0.75, own.mean() + 0.2):
        return None
    recall = float(train.recalls[weakest])
    if wilson(recall, len(own))[1] > np.nanmin(np.delete(train.recalls, weakest)) - 0.15:
        return None
    classes, counts = run.exam.assignment.classes, train.confusion.sum(1)
    if counts[weakest] < counts.max() / 3 and run.model.summary.training:
        weights = {n: round(float(counts.max() / max(c, 1)), 1) for n, c in enumerate(counts)}
        step = Message(
            "This class is rare in the data. Add `{code}` to your call of `fit`, and train a new "
            "model.",
            {"code": f"class_weight={weights}"},
        )
    elif own.mean() < 0.05:
        step = Message(
            "It seems not to have seen this class. Train a new model on all the training examples."
        )
    else:
        return None
    mistaken = train.confusion[weakest].copy()
    mistaken[weakest] = -1
    message = Message(
        "Your model finds only {recall:.1%} of the '{name}' training examples, and mostly takes "
        "them for '{other}'. {step}",
        {
            "name": classes[weakest],
            "recall": recall,
            "other": classes[int(mistaken.argmax())],
            "step": step,
        },
    )
    return Finding("weak-class", message)


def _too_sure(run: ModelRun) -> Finding | None:
    """Training makes a model as sure as it is right, on the examples that it is trained on."""
    train = _training(run)
    sure = float(train.given.max(1).mean())
    if run.convention or sure < max(0.9, wilson(train.headline, len(train))[1] + 0.02):
        return None
    step = steps.other_optimizer(run) or Message(
        "It seems to have seen only some of them. Train a new model on all the training examples."
    )
    message = Message(
        "Your model is {sure:.0%} sure of its answers on average, but gets only {right:.1%} of the "
        "training examples right. {step}",
        {"sure": sure, "right": train.headline, "step": step},
    )
    return Finding("overfit", message)
