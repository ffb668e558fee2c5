"""Findings about a model that expects its data prepared in some other way."""

import math
from dataclasses import replace

import numpy as np

from grader.i18n import Message
from grader.result import Finding
from grader.scoring.metrics import Answers, best_order
from grader.scoring.sitting import GAIN, Sitting, best_of
from grader.scoring.wording import METRIC_NAMES, figure
from grader.spec.checks import Metric
from grader.spec.data import Convention

_CONVENTIONS: dict[Convention, Message] = {
    "raw": Message("unscaled values"),
    "unit": Message("pixels from 0 to 1"),
    "signed": Message("pixels from -1 to 1"),
    "standard": Message("standardised values"),
    "min-max": Message("values scaled from 0 to 1"),
    "max": Message("values divided by their maximum"),
    "per-picture": Message("pictures standardised one by one"),
    "bgr": Message("colours in BGR order, as OpenCV reads them"),
    "twice": Message("values that were scaled twice"),
}


def scale_note(as_specified: Sitting, graded: Sitting) -> Finding:
    message = Message(
        "Your model expects {theirs}, not the assignment's {ours}, so it was graded on what it "
        "expects. {evidence}",
        _comparison(as_specified, graded, graded.public),
    )
    return Finding("input-scaling", message, "note")


def input_scaling(sitting: Sitting) -> Finding | None:
    if sitting.convention:
        return None
    own = sitting.public
    rivals = sitting.rivals(sitting.exam.conventions, _promising)
    if better := [rival for rival in rivals if _clearly_better(rival.public, own)]:
        return _expects(sitting, best := best_of(better), best.public)
    if sitting.exam.assignment.preprocessing.target_scale == "raw":
        return None
    # A student who skipped the scaling cell trained on unscaled targets too.
    for rival in (sitting, *rivals):
        rescaled = replace(rival.public, given=sitting.exam.dataset.targets(rival.public.given))
        if _clearly_better(rescaled, own) or (own.skill < -100 and rescaled.skill > -0.5):
            return _expects(sitting, rival, rescaled)
    return None


def _promising(other: Answers, own: Answers) -> bool:
    surer = other.skill >= own.skill and other.measure("loss") < 0.9 * own.measure("loss")
    return surer or other.skill >= own.skill + GAIN / 2


def _clearly_better(other: Answers, own: Answers) -> bool:
    if own.loss != "cross_entropy":
        return other.skill >= 0.25 and 1 - other.skill <= min(
            0.5 * (1 - own.skill), 0.9 - own.skill
        )
    if other.skill < max(1 / own.given.shape[1] + 2 * GAIN, best_order(own)[1]):
        return False
    right, was_right = other.predicted == other.truth, own.predicted == own.truth
    won, lost = int(np.sum(right & ~was_right)), int(np.sum(was_right & ~right))
    loss, was_loss = other.measure("loss"), own.measure("loss")
    return (
        other.skill >= own.skill + GAIN
        or (won - lost > 2.5 * math.sqrt(won + lost) and loss < 0.75 * was_loss)  # McNemar's test.
        or loss < was_loss / 3  # ReLU networks often rank the classes alike on any scale.
    )


def _expects(own: Sitting, rival: Sitting, answers: Answers) -> Finding:
    if rival is own:
        message = Message(
            "Your model answers in the data's own units, but this assignment scales the targets. "
            "{evidence} Train it on the scaled targets that the notebook prepares.",
            _comparison(own, rival, answers),
        )
    else:
        message = Message(
            "Your model expects {theirs}, but it is graded on {ours}. {evidence} Train it on the "
            "data just as the notebook prepares it, running that cell once.",
            _comparison(own, rival, answers),
        )
    return Finding("input-scaling", message)


def _comparison(
    own: Sitting, rival: Sitting, answers: Answers
) -> dict[str, str | int | float | Message]:
    scale = own.exam.assignment.preprocessing.scale
    metric: Metric = own.exam.assignment.metrics[0]
    if answers.skill < own.public.skill + GAIN / 2:
        metric = "loss"
    before = figure(metric, own.public.measure(metric)) if own.public.finite else "NaN"
    evidence = Message(
        "{metric} on public examples: {after} that way, against {before}.",
        {
            "metric": METRIC_NAMES[metric],
            "after": figure(metric, answers.measure(metric)),
            "before": before,
        },
    )
    theirs = _CONVENTIONS[rival.convention or scale]
    return {"theirs": theirs, "ours": _CONVENTIONS[scale], "evidence": evidence}
