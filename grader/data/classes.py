"""Matching a source's labels to the spec's classes."""

import re
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.errors import UsageError
from grader.spec import Assignment


def class_numbers(labels: NDArray[Any], assignment: Assignment) -> NDArray[np.int64]:
    classes, aliases = assignment.classes, assignment.data.aliases
    if unknown := set(aliases) - set(classes):
        raise UsageError(f"{assignment.id}: `data.aliases` names `{min(unknown)}`, not a class.")
    known = {
        spelling(name): number
        for number, first in enumerate(classes)
        for name in (first, *aliases.get(first, ()))
    }
    distinct, positions = np.unique(labels, return_inverse=True)
    found = [str(label) for label in distinct]
    numbers = [classes.index(f) if f in classes else _by_name(f, known) for f in found]
    if None in numbers and all(label.isdecimal() for label in found):
        start = 1 if sorted(map(int, found)) == list(range(1, len(classes) + 1)) else 0
        numbers = [int(label) - start for label in found]
    strangers = [f for f, n in zip(found, numbers, strict=True) if n is None or n >= len(classes)]
    if strangers:
        raise UsageError(
            f"{assignment.id}: the data has the label {strangers[0]!r}, but the classes are "
            f"{', '.join(classes)}. In assignment.toml, change `classes`, or give the label as "
            f"another name for one of them in `data.aliases`."
        )
    if absent := set(range(len(classes))) - set(numbers):
        raise UsageError(f"{assignment.id}: the data has no example of {classes[min(absent)]}.")
    return np.array(numbers, np.int64)[positions]


def spelling(name: str) -> str:
    """What names that differ only in case, spacing or Unicode form have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _by_name(label: str, known: dict[str, int]) -> int | None:
    """The class with this name, or the only one named by its last word, as in `Iris-setosa`."""
    name = spelling(label)
    words = re.split(r"[\s._-]+", name)
    negated = words[0] in ("not", "non", "no")
    return known.get(name, None if negated or name[-1:].isdigit() else known.get(words[-1]))
