"""Whether a model treats the held-out examples as it treats those it was trained on."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from grader.result import Split

Answers = Callable[["Split", int | None], tuple[NDArray[Any], NDArray[Any]]]
"""Probabilities and labels for the first so many examples of a split, or for all of them."""


def trained_on_held_out(answers: Answers) -> str | None:
    """The evidence, where there is some."""
    held_out, validation = (
        _losses(*answers("held_out", None)),
        _losses(*answers("validation", 1000)),
    )
    noise = np.sqrt(held_out.var() / len(held_out) + validation.var() / len(validation))
    if validation.mean() - held_out.mean() <= 4 * noise:
        return None
    return (
        f"May have been trained on the test set: its loss is {held_out.mean():.3g} there, "
        f"against {validation.mean():.3g} on validation examples."
    )


def _losses(probabilities: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(-np.log(np.clip(probabilities[np.arange(len(labels)), labels], 1e-7, 1)))
