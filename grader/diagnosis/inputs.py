"""Causes of lost points that belong to a kind of input, and advice that the kind makes false."""

import numpy as np

from grader.base.i18n import Message
from grader.diagnosis import steps
from grader.diagnosis.general import first_of, untrained
from grader.diagnosis.sample import on_training
from grader.inputs.base import fields
from grader.scoring.architecture import counts_for_depth, kinds_in
from grader.scoring.result import Finding
from grader.scoring.run import ModelRun
from grader.scoring.wording import figure
from grader.tasks.base import Predictions

_ABOUT_FIT = ("overfit", "underfit")
_RECURRENT = {"LSTM", "GRU", "SimpleRNN"}


def for_input_kind(run: ModelRun, findings: list[Finding]) -> list[Finding]:
    """Replace the task's findings where the kind of input gives a better explanation."""
    dataset = run.exam.dataset
    if dataset.input_kind.name == "text":
        found = first_of(run, untrained, _ids_as_amounts, _lost_in_padding, _other_vocabulary)
    elif not all(finding.code in (*_ABOUT_FIT, "one-class") for finding in findings):
        return findings
    elif dataset.train.steps is not None:
        found = first_of(run, _repeats_last_value, _fit_of_forecast)
    else:
        found = first_of(run, _unscaled_columns)
    return [found] if found else findings


def _takes_ids(run: ModelRun) -> bool:
    return run.exam.dataset.given_to(run.model.summary.inputs)[0].name == "ids"


def _constant_guess(run: ModelRun) -> Predictions:
    return run.exam.baseline("constant", run.exam.examples("train", len(on_training(run))))


def _learned_nothing(run: ModelRun) -> bool:
    return on_training(run).headline <= _constant_guess(run).headline + 0.02


def _ids_as_amounts(run: ModelRun) -> Finding | None:
    if not _takes_ids(run) or kinds_in(run.model.summary) & {"Embedding", "CategoryEncoding"}:
        return None
    message = Message(
        "Your model is given token ids, and treats them as amounts, although they only name words. "
        "Start it with `keras.layers.Embedding(len(vocabulary), 16)` and "
        "`keras.layers.GlobalAveragePooling1D()`, and train a new model on the notebook's ids."
    )
    return Finding("no-embedding", message)


def _lost_in_padding(run: ModelRun) -> Finding | None:
    """Such a model gives the same answer to all but the few texts that fill its whole length."""
    kinds, given = kinds_in(run.model.summary), on_training(run).given
    if not kinds & _RECURRENT or "Bidirectional" in kinds or not _learned_nothing(run):
        return None
    if np.median(np.abs(given - np.median(given, 0))) > 1e-3:
        return None
    message = Message(
        "Your model gives most texts the same answer. A recurrent layer does that when it reads "
        "the padding last, and forgets the words before it. Make sure that the `Embedding` has "
        "`mask_zero=True`, and train a new model."
    )
    return Finding("padding", message)


def _other_vocabulary(run: ModelRun) -> Finding | None:
    """A model that failed to learn gives one answer. One that reads other words gives many."""
    if not _takes_ids(run) or not _learned_nothing(run):
        return None
    train = on_training(run)
    informed = train.measure("loss") < 0.95 * _constant_guess(run).measure("loss")
    barely_trained = steps.share_of_usual_steps(run) < 0.04
    if informed or barely_trained or np.ptp(train.given, 0).max() < 0.1:
        return None
    message = Message(
        "Your model does no better than a constant guess even on the training texts, as if its "
        "ids stood for other words. A tokenizer outside the model is not saved with it. Train on "
        "the ids that `lab.prepare` gives, or put your `TextVectorization` layer inside the model."
    )
    return Finding("vocabulary", message)


def _repeats_last_value(run: ModelRun) -> Finding | None:
    train = on_training(run)
    last = run.exam.baseline("last-value", run.exam.examples("train", len(train)))
    if np.square(train.given - last.given).mean() > 0.02 * last.measure("mse"):
        return None
    message = Message(
        "Your model only repeats the last value of its window. That follows the series closely on "
        "a plot, but forecasts nothing. Let it weigh the whole window, for a start with "
        "`keras.layers.Flatten()` and one `Dense` layer, and train until the loss stops falling."
    )
    return Finding("last-value", message)


def _fit_of_forecast(run: ModelRun) -> Finding:
    """A later period may simply be harder, so each error is set against that of the last value."""
    exam = run.exam
    train, graded = on_training(run), run.predictions(exam.judged_on)
    ratios = [
        own.measure("mse") / (exam.baseline("last-value", examples).measure("mse") or 1)
        for own, examples in (
            (train, exam.examples("train", len(train))),
            (graded, exam.examples(exam.judged_on, None)),
        )
    ]
    evidence = Message(
        "Your model's mean squared error is {train:.2f} times that of repeating the last value on "
        "the training period, and {graded:.2f} times on the later one ({error}).",
        {"train": ratios[0], "graded": ratios[1], "error": figure("mse", graded.measure("mse"))},
    )
    if ratios[0] < 1 and ratios[1] > 1.15 * ratios[0]:
        message = Message(
            "{evidence} Either it learned that period by heart, or the series has since reached "
            "other levels. A smaller model helps with both: try `keras.layers.Flatten()` and one "
            "`Dense` layer, and add more only while the validation loss falls.",
            {"evidence": evidence},
        )
        return Finding("overfit", message)
    step = steps.other_optimizer(run) or steps.more_epochs(run)
    return Finding("underfit", Message("{evidence} {step}", {"evidence": evidence, "step": step}))


def _unscaled_columns(run: ModelRun) -> Finding | None:
    dataset, summary = run.exam.dataset, run.model.summary
    given = dataset.given_to(summary.inputs)
    if dataset.input_kind.name != "table" or not fields(dataset.train.x) or given[0].shape:
        return None
    scalers = {"Normalization", "BatchNormalization", "Rescaling", "Discretization"}
    if kinds_in(summary) & scalers or not any(map(counts_for_depth, summary.layers)):
        return None
    arrays = dataset.model_inputs(run.exam.examples("train", 1000).x, None, summary.inputs)
    sizes = {name: float(np.abs(a).max()) for name, a in arrays.items() if a.dtype.kind == "f"}
    if not sizes or sizes[largest := max(sizes, key=sizes.__getitem__)] < 20:
        return None
    message = Message(
        "Your model takes raw columns, but has no layer that scales them, and `{column}` reaches "
        "{size:,}. Pass each column of numbers through a `keras.layers.Normalization` that you "
        "adapted to the training rows, and train a new model.",
        {"column": largest, "size": round(sizes[largest])},
    )
    return Finding("input-scaling", message)
