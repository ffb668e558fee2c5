"""Mistakes that show in the pattern of a model's answers."""

from contextlib import suppress

import numpy as np

from grader.i18n import Message
from grader.result import CheckResult, Finding
from grader.scoring.checks import reaches
from grader.scoring.metrics import Answers, best_order, wilson
from grader.scoring.sitting import GAIN, SAMPLE, Sitting, Unavailable
from grader.scoring.wording import METRIC_NAMES, figure
from grader.spec.checks import Metric

_CLOSER_LOOK = 512


def class_order(sitting: Sitting) -> Finding | None:
    if not sitting.reading:
        return None
    classes, public = sitting.exam.assignment.classes, sitting.public
    meant, accuracy = best_order(public)
    if accuracy < max(public.skill, 1 / len(classes)) + GAIN:
        return None
    # A half-trained model can gain by luck, but then the moved classes are not all found.
    moved = [(label, output) for output, label in enumerate(meant) if label != output]
    found = [3 * public.confusion[cell] >= public.confusion[cell[0]].sum() for cell in moved]
    if np.mean(found) < 0.7:
        return None
    message = Message(
        "Your model's outputs stand for {theirs}, in that order; the assignment's order is {ours}. "
        "Read your way, its accuracy on public examples is {after:.1%}, not {before:.1%}. Train "
        "with the notebook's label numbers.",
        {
            "theirs": ", ".join(classes[label] for label in meant),
            "ours": ", ".join(classes),
            "after": accuracy,
            "before": public.skill,
        },
    )
    return Finding("class-order", message)


def one_class(sitting: Sitting) -> Finding | None:
    if not sitting.reading:
        return None
    public = sitting.public
    said = public.confusion.sum(0) / len(public)
    favourite = int(said.argmax())
    if said[favourite] < 0.95 or np.nanmean(np.delete(public.recalls, favourite)) > 0.1:
        return None
    message = Message(
        "Your model answers '{name}' for {share:.0%} of the public examples, whatever they show. "
        "Check that the training labels hold every class, then train a new model with a lower "
        "learning rate, such as `Adam(1e-3)`.",
        {"name": sitting.exam.assignment.classes[favourite], "share": float(said[favourite])},
    )
    return Finding("one-class", message)


def quality_of_fit(sitting: Sitting, short: list[CheckResult]) -> list[Finding | None]:
    """A weak class, overfitting or underfitting; on more examples if the samples do not tell."""
    findings = _quality(sitting, short, SAMPLE)
    if not any(findings) or (
        findings[0] and findings[0].code == "underfit" and _seems_too_sure(sitting)
    ):
        with suppress(Unavailable):
            return _quality(sitting, short, _CLOSER_LOOK)
    return findings


def _seems_too_sure(sitting: Sitting) -> bool:
    """Whether more examples might show the model to be surer than it is right."""
    public = sitting.public
    return bool(sitting.reading) and public.given.max(1).mean() > public.skill + 0.03


def _quality(sitting: Sitting, short: list[CheckResult], count: int) -> list[Finding | None]:
    train, validation = sitting.answers("train", count), sitting.answers("validation", count)
    if not (train.finite and validation.finite):
        return []
    public = train + validation
    fit = (
        _overfit(sitting, train, validation)
        or _too_sure(sitting, public)
        or _underfit(sitting, train, short)
    )
    weak = _weak_class(sitting, public, short) if sitting.reading else None
    if weak is None:
        return [fit]
    # A half-trained model has a weakest class too. It is the cause only if the rest is well learnt.
    weakest = np.nanargmin(public.recalls)
    sure = train.given[np.arange(len(train)), train.truth]
    rest, own = sure[train.truth != weakest], sure[train.truth == weakest]
    neglected = len(own) > 0 and len(rest) > 0 and rest.mean() >= max(0.75, own.mean() + 0.2)
    return [weak] if neglected else [fit, weak]


def _weak_class(sitting: Sitting, public: Answers, short: list[CheckResult]) -> Finding | None:
    weakest = int(np.nanargmin(public.recalls))
    recall = float(public.recalls[weakest])
    others = np.delete(public.recalls, weakest)
    if np.isnan(others).all():
        return None
    _, at_best = wilson(recall, int(public.confusion[weakest].sum()))
    asked_for = any(check.metric == "worst_recall" for check in short) and len(short) == 1
    if at_best > np.nanmin(others) - (0 if asked_for else 0.15) or np.nanmean(others) < 0.6:
        return None
    mistaken = public.confusion[weakest].copy()
    mistaken[weakest] = -1
    classes = sitting.exam.assignment.classes
    message = Message(
        "Your model finds only {recall:.0%} of the public '{name}' examples, against {others:.0%} "
        "for the other classes, and mostly takes them for '{other}'. Check that this class is in "
        "your training data in full, or give it more weight with `fit(..., class_weight=...)`.",
        {
            "name": classes[weakest],
            "recall": recall,
            "others": float(np.nanmean(others)),
            "other": classes[int(mistaken.argmax())],
        },
    )
    return Finding("weak-class", message)


def _overfit(sitting: Sitting, train: Answers, validation: Answers) -> Finding | None:
    trained, fresh = train.interval("loss"), validation.interval("loss")
    assert trained and fresh
    if fresh[0] <= trained[1] or validation.measure("loss") < 1.5 * train.measure("loss"):
        return None
    metric: Metric = sitting.exam.assignment.metrics[0]
    if train.skill - validation.skill < 0.02:
        metric = "loss"
    advice = Message(
        "Stop earlier with `EarlyStopping(restore_best_weights=True)`, add `Dropout`, or use "
        "fewer units."
    )
    message = Message(
        "Your model has learned its training examples by heart. {metric}: {train} on them, but "
        "{validation} on validation examples. {advice}",
        {
            "metric": METRIC_NAMES[metric],
            "train": figure(metric, train.measure(metric)),
            "validation": figure(metric, validation.measure(metric)),
            "advice": _with_convolutions(sitting, advice),
        },
    )
    return Finding("overfit", message)


def _too_sure(sitting: Sitting, public: Answers) -> Finding | None:
    """A model that memorised a part of the training set shows no gap on a sample of the whole."""
    if not sitting.reading or sitting.convention:
        return None
    sure = float(public.given.max(1).mean())
    at_worst, at_best = wilson(public.skill, len(public))
    if sure < at_best + 0.03 or at_worst <= 1 / public.given.shape[1]:
        return None
    advice = Message(
        "Train on the whole training set, and stop earlier with "
        "`EarlyStopping(restore_best_weights=True)`."
    )
    message = Message(
        "Your model is {sure:.0%} sure of its answers on average, but only {right:.0%} are right: "
        "what it learned does not carry over to other examples. {advice}",
        {"sure": sure, "right": public.skill, "advice": _with_convolutions(sitting, advice)},
    )
    return Finding("overfit", message)


def _underfit(sitting: Sitting, train: Answers, short: list[CheckResult]) -> Finding | None:
    for check in short:
        if check.metric is None or check.bar is None:
            continue
        value = train.measure(check.metric)
        if any(reaches(check.metric, end, check.bar) for end in _plausible(train, check.metric)):
            continue
        advice = Message(
            "Train for more epochs, until the loss stops falling; if it has stopped, try another "
            "learning rate, or more units or layers."
        )
        message = Message(
            "Your model misses the bar even on the training examples. {metric}: {train} on "
            "them, and the bar is {bar}. {advice}",
            {
                "metric": METRIC_NAMES[check.metric],
                "train": figure(check.metric, value, check.bar),
                "bar": figure(check.metric, check.bar),
                "advice": _with_convolutions(sitting, advice),
            },
        )
        return Finding("underfit", message)
    return None


def _plausible(answers: Answers, metric: Metric) -> tuple[float, ...]:
    """The value, give or take one standard error."""
    value = answers.measure(metric)
    return tuple((value + end) / 2 for end in answers.interval(metric) or (value,))


def _with_convolutions(sitting: Sitting, advice: Message) -> Message:
    """More advice for a picture model that has none, where the assignment allows them."""
    layers = sitting.model.summary.layers
    rules = (getattr(check, "architecture", None) for check in sitting.exam.assignment.checks)
    forbidden = any(rule and "Conv2D" in rule.forbidden_layers for rule in rules)
    if forbidden or not sitting.exam.dataset.pictures or any("Conv" in x.kind for x in layers):
        return advice
    return Message(
        "{advice} For pictures, `Conv2D` and `MaxPooling2D` layers before `Flatten` usually help "
        "most: a dense layer must learn a shape anew at every position.",
        {"advice": advice},
    )
