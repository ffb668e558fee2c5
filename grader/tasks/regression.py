"""Regression: a model gives one or more numbers for each example."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.i18n import Message
from grader.tasks.base import (
    ROUNDING,
    Floats,
    Metric,
    Predictions,
    Task,
    label_rows,
    mean_loss,
    root_of,
)
from grader.tasks.linear import fit_least_squares


def _r2(p: Predictions) -> float:
    unexplained = np.square(p.given - p.truth).mean(0)
    # As in scikit-learn, a constant target scores 1 if it is hit exactly, and else 0. Its computed
    # variance can be rounding noise, so the range tells whether it varies.
    variance = np.where(np.ptp(p.truth, 0) > 0, p.truth.var(0), 0)
    ratio = unexplained / np.where(variance > 0, variance, 1)
    scores = np.where(variance > 0, 1 - ratio, unexplained == 0)
    if len(scores) > 1 and scores.min() < 0:
        # A tiny error on a nearly constant target, such as a pixel at a picture's edge, would
        # outweigh all the targets that do vary. So it scores no less than a constant one.
        middle = np.median(p.truth, 0)
        nearly_constant = (np.abs(p.truth - middle) <= 1e-3 * np.abs(middle)).mean(0) >= 0.95
        if not nearly_constant.all():
            scores = np.where(nearly_constant, np.maximum(scores, 0), scores)
    return float(scores.mean())


def _huber(p: Predictions) -> Floats:
    error = np.abs(p.given - p.truth)
    inner = np.minimum(error, p.task.huber_delta)
    return np.asarray((inner * (error - inner / 2)).mean(1))


_MSE = mean_loss(Message("Mean squared error"), lambda p: np.square(p.given - p.truth).mean(1))


class Regression(Task):
    name = "regression"
    metrics: ClassVar[Mapping[str, Metric]] = {
        "r2": Metric(
            Message("R²"),
            _r2,
            rounding=lambda p: ROUNDING * abs(1 - _r2(p)),
            higher_is_better=True,
            lowest=-math.inf,
            highest=1,
        ),
        "mse": _MSE,
        "rmse": root_of(_MSE),
        "mae": mean_loss(
            Message("Mean absolute error"), lambda p: np.abs(p.given - p.truth).mean(1)
        ),
        "huber": mean_loss(Message("Huber loss"), _huber),
    }
    losses = ("mse", "mae", "huber")
    reported = ("r2", "loss", "mse", "mae", "huber", "rmse")
    keras_loss = "mse"
    scales_targets = True

    def read_labels(self, y: NDArray[Any], where: object, names: Any = None) -> NDArray[Any]:
        y = label_rows(y, where)
        if y.dtype.kind in "SU":
            raise UsageError(f"{where}: a regression needs numbers as its targets, not names.")
        return y.astype(np.float64) + 0.0  # Adding zero turns -0.0 into 0.0.

    def output_sizes(self, targets: int) -> tuple[int, ...]:
        return (targets,)

    def last_layer(self, units: int) -> str:
        return f"Dense({units})"

    def fit_linear(self, x: Floats, ideal: Floats) -> Callable[[Floats], Floats]:
        return fit_least_squares(x, ideal)

    def guessing_scores(self, y: NDArray[Any]) -> tuple[float, float]:
        """The mean scores 0 on a target that varies, and 1 on one that does not."""
        return float(np.mean(np.ptp(y, 0) == 0)), 0

    def figure_data(
        self, train: Predictions, validation: Predictions, unscale: Callable[[Floats], Floats]
    ) -> dict[str, Any]:
        public = {"train": train, "validation": validation}
        return {"fitted": {s: tuple(unscale(p.given)[:, 0].tolist()) for s, p in public.items()}}
