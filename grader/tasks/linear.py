"""Fitting the `linear` baseline. Each function returns the fitted model, as a function of rows."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from grader.tasks.base import Floats

_STEPS = 300
_SPARSE_COST = 10
"""Visiting one value by its index takes about as long as this many in a matrix product."""


def fit_least_squares(x: Floats, ideal: Floats) -> Callable[[Floats], Floats]:
    weights = np.linalg.lstsq(x, ideal)[0]
    return lambda rows: rows @ weights


def fit_logistic(
    x: Floats, ideal: Floats, activation: Callable[[Floats], Floats]
) -> Callable[[Floats], Floats]:
    """Fit a logistic regression with an L2 penalty of 1, by accelerated gradient descent."""
    gram = x.T @ x if x.shape[1] < len(x) else x @ x.T
    step = 1 / (np.linalg.eigvalsh(gram)[-1] / 2 + 1)
    penalised = np.r_[np.ones(x.shape[1] - 1), 0][:, None]
    weights = ahead = np.zeros((x.shape[1], ideal.shape[1]))
    times, transposed_times = _products(x, ideal.shape[1])
    for done in range(_STEPS):
        gradient = transposed_times(activation(times(ahead)) - ideal) + penalised * ahead
        previous, weights = weights, ahead - step * gradient
        ahead = weights + done / (done + 3) * (weights - previous)
    return lambda rows: activation(rows @ weights)


def _products(x: Floats, width: int) -> tuple[Callable[[Floats], Floats], ...]:
    """Multiplication by `x` and by its transpose, for matrices with `width` columns.

    In a bag of words nearly every value is its column's lowest, so only the others are visited.
    """
    lowest = x.min(0)
    higher = x > lowest
    if np.count_nonzero(higher) * width * _SPARSE_COST > x.size:
        return (lambda y: x @ y), (lambda y: x.T @ y)
    rows, columns = higher.nonzero()
    excess = x[rows, columns] - lowest[columns]

    def summed(y: Floats, source: NDArray[np.intp], target: NDArray[np.intp], size: int) -> Floats:
        return np.column_stack([np.bincount(target, excess * each[source], size) for each in y.T])

    return (
        lambda y: summed(y, columns, rows, len(x)) + lowest @ y,
        lambda y: summed(y, rows, columns, len(lowest)) + np.outer(lowest, y.sum(0)),
    )
