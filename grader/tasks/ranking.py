"""The area under the ROC curve, which classification and multi-label tasks share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.base.i18n import Message
from grader.tasks.base import ROUNDING, Floats, Metric


def auc_metric(columns: Callable[[Any], tuple[Floats, NDArray[np.bool_]]]) -> Metric:
    """`columns` gives a probability for each example and label, and which of them are true."""
    return Metric(
        Message("ROC AUC"),
        lambda p: _mean_auc(*columns(p)),
        rounding=lambda p: _mean_auc(*columns(p), ROUNDING) - _mean_auc(*columns(p), -ROUNDING),
        higher_is_better=True,
        highest=1,
    )


def _mean_auc(scores: Floats, true: NDArray[np.bool_], favour: float = 0) -> float:
    """The share of (true, false) pairs that are in the right order, where a tie counts half.

    It is averaged over the labels that have such pairs. `favour` raises the true ones' scores.
    """
    areas = []
    for score, is_true in zip(scores.T, true.T, strict=True):
        positive, negative = score.compress(is_true), score.compress(~is_true)
        if pairs := len(positive) * len(negative):
            positive = np.sort(positive) * (1 + favour)
            negative.sort()
            below, up_to = negative.searchsorted(positive), negative.searchsorted(positive, "right")
            areas.append(int((below + up_to).sum()) / (2 * pairs))
    return sum(areas) / len(areas) if areas else 0.5
