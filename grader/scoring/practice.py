"""Reading `predictions.txt`, however NumPy or the student printed it."""

import re

import numpy as np
from numpy.typing import NDArray

from grader.base.files import ascii_outline

_DECORATION = re.compile(r"dtype=\S+|shape=\([^)]*\)|np\.\w+|^#.*", re.MULTILINE)
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"


def read_predictions(text: str, classes: tuple[str, ...], expected: int) -> NDArray[np.float64]:
    """The class numbers in `text`. Class names and rows of probabilities are understood too."""
    text = _DECORATION.sub(" ", text)
    for plain in (str.casefold, ascii_outline):
        numbers = {plain(name): number for number, name in enumerate(classes)}
        names = "|".join(map(re.escape, sorted(numbers, key=len, reverse=True)))
        named = re.findall(rf"(?<![\w.])(?:{names})(?![\w.])", plain(text))
        if len(named) == expected and len(numbers) == len(classes):
            return np.array([numbers[name] for name in named], float)
    text = text.casefold()
    values = np.array(re.findall(rf"(?<![\w.]){_NUMBER}", text), float)
    if len(values) == 2 * expected and (np.diff(values[::2]) == 1).all():
        values = values[1::2]  # Each line starts with its number.
    if len(values) == expected * len(classes):
        return np.asarray(values.reshape(expected, -1).argmax(1), float)
    if len(classes) == 2 and ((values >= 0) & (values <= 1)).all():
        return np.asarray(values > 0.5, float)
    return values
