"""Whether a model treats the held-out examples as it treats those it was trained on.

An honest model finds held-out and validation examples equally unfamiliar. The measure of that is
its doubt: the probability that it withholds from the right class. Unlike the loss it is bounded,
so a few confident mistakes cannot swing it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.scoring.result import Split

Answers = Callable[[Split, int | None], tuple[NDArray[Any], NDArray[Any]]]
"""Probabilities and labels for the first so many examples of a split, or for all of them."""

_LOOKS = (128, 1000)
"""Most honest models are cleared after so many validation examples. Scoring has the first 128."""
_TELLING = 10
"""An early look is skipped unless an honest model's doubt would add up to this many mistakes."""
_WORTH_A_LOOK, _EVIDENT = 1.0, 3.0
"""The held-out advantage, in standard errors, at which to look further and at which to flag."""
_NEARLY_PERFECT, _ENOUGH = 0.998, 1000


def trained_on_held_out(answers: Answers) -> str | None:
    """The evidence, where there is some."""
    probabilities, labels = answers("held_out", None)
    accuracy = np.mean(probabilities.argmax(1) == labels)
    if len(labels) >= _ENOUGH and accuracy >= _NEARLY_PERFECT:
        return (
            f"May have been trained on the test set: it gets {accuracy:.2%} of it right, which "
            f"honest training hardly ever does on real data."
        )
    held_out = _doubt(probabilities, labels)
    for count in _LOOKS:
        telling = count == _LOOKS[-1] or count * held_out.mean() >= _TELLING
        if telling and _advantage(held_out, _doubt(*answers("validation", count))) < _WORTH_A_LOOK:
            return None
    validation = _doubt(*answers("validation", None))
    if _advantage(held_out, validation) < _EVIDENT:
        return None
    return (
        f"May have been trained on the test set: on average it gives the right class "
        f"{1 - held_out.mean():.1%} there, but {1 - validation.mean():.1%} on {len(validation):,} "
        f"validation examples, a gap well beyond chance."
    )


def _doubt(probabilities: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(1 - probabilities[np.arange(len(labels)), labels], float)


def _advantage(held_out: NDArray[Any], validation: NDArray[Any]) -> float:
    """In standard errors, after allowing for a test set that is simply easier, as MNIST's is."""
    if min(len(held_out), len(validation)) < _LOOKS[0] // 2:
        return 0.0
    easier = min(0.15 * validation.mean(), 0.02)
    error = np.sqrt(held_out.var() / len(held_out) + validation.var() / len(validation))
    return float((validation.mean() - easier - held_out.mean()) / (error + 1e-9))
