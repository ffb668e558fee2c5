"""What the tasks that answer with a whole picture have in common.

Such outputs are too large to keep. Each example's are reduced at once to a few statistics, and
those are the `given` of its `Predictions`.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from grader.base.model import Shape
from grader.tasks.base import Floats, Predictions, Task
from grader.tasks.linear import fit_least_squares

_BATCH_VALUES = 1_000_000


class PixelTask(Task):
    forms: ClassVar[tuple[str, ...]]
    """All that `output_form` may return."""

    @abstractmethod
    def statistics(self, given: NDArray[Any], truth: NDArray[Any]) -> Floats:
        """Reduce what `interpret` returned to a short row for each example."""

    @abstractmethod
    def as_targets(self, given: NDArray[Any], shape: Shape) -> NDArray[np.uint8]:
        """Turn what `interpret` returned into targets of this shape, as a data set stores them."""

    @abstractmethod
    def drawn(self, target: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Turn one target into a picture for a report."""

    def batches(self, y: NDArray[Any]) -> Iterator[tuple[int, int]]:
        """Cut these examples into ranges whose outputs take a few megabytes each."""
        step = max(1, _BATCH_VALUES // (y[0].size * max(1, len(self.classes))))
        return ((start, min(start + step, len(y))) for start in range(0, len(y), step))

    def fit_linear(self, x: Floats, ideal: Floats) -> Callable[[Floats], Floats]:
        return fit_least_squares(x, ideal)

    def figure_data(
        self, train: Predictions, validation: Predictions, unscale: Callable[[Floats], Floats]
    ) -> dict[str, Any]:
        """The statistics cannot be drawn, so `scoring/pixels.py` asks the model for pictures."""
        return {}


def resized(pictures: NDArray[Any], size: Shape) -> NDArray[Any]:
    """Bring a batch to another height and width, by taking the nearest pixel."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(pictures.shape[1:3], size[:2], strict=True)
    )
    return pictures[:, rows][:, :, columns]


def with_channels(pictures: NDArray[Any]) -> NDArray[Any]:
    return pictures.reshape(*pictures.shape[:3], -1)
