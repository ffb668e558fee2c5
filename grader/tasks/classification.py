"""Classification: a model gives each example one of the spec's classes."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.i18n import Message
from grader.base.model import Shape
from grader.tasks.base import (
    ROUNDING,
    Floats,
    Metric,
    Predictions,
    Task,
    label_rows,
    mean_loss,
    wilson,
)
from grader.tasks.linear import fit_logistic
from grader.tasks.ranking import auc_metric

CLIP = 1e-7
"""As in Keras, a probability is kept this far from 0 and 1 before its logarithm is taken."""
READ_AS_LOGITS = Message("Your model's outputs were read as logits and turned into probabilities.")
_MISTAKES_SHOWN = 8


@dataclass(frozen=True)
class Mistake:
    index: int
    """The row of the public validation set."""
    label: int
    predicted: int


class ClassPredictions(Predictions):
    """`given` holds a probability for each class, and `truth` holds class numbers."""

    @cached_property
    def predicted(self) -> NDArray[np.intp]:
        return np.asarray(self.given.argmax(1))

    @cached_property
    def confusion(self) -> NDArray[np.intp]:
        """A row for each true class."""
        k = self.given.shape[1]
        cells = self.truth.astype(np.intp) * k + self.predicted
        return np.bincount(cells, minlength=k * k).reshape(k, k)

    @property
    def recalls(self) -> Floats:
        """NaN for a class with no examples."""
        counts = self.confusion.sum(1)
        return np.asarray(self.confusion.diagonal() / np.where(counts, counts, np.nan))

    @property
    def near_ties(self) -> int:
        """Count the examples whose predicted class another engine's rounding could change."""
        close = (self.given >= self.given.max(1, keepdims=True) - ROUNDING).sum(1)
        # A model that gives every class the very same value does so on any engine.
        return int(np.count_nonzero(np.ptp(self.given[close > 1], axis=1)))

    @cached_property
    def best_order(self) -> list[int]:
        """The class that each output seems to stand for."""
        meant = [0] * len(self.confusion)
        cells = self.confusion + 0.5 * np.eye(len(meant))  # Ties keep the assignment's order.
        for _ in meant:
            label, output = np.unravel_index(cells.argmax(), cells.shape)
            meant[output] = int(label)
            cells[label, :] = cells[:, output] = -1
        return meant

    @property
    def without_learning(self) -> float:
        return float(1 / self.given.shape[1])

    @property
    def ignoring_output_order(self) -> float:
        return float(np.mean(np.take(self.best_order, self.predicted) == self.truth))


def _accuracy(p: ClassPredictions) -> float:
    return int(p.confusion.trace()) / len(p)


def _macro_f1(p: ClassPredictions) -> float:
    seen = p.confusion.sum(0) + p.confusion.sum(1)
    return float(np.mean(2 * p.confusion.diagonal()[seen > 0] / seen[seen > 0]))


def _worst_recall(p: ClassPredictions) -> float:
    return float(np.nanmin(p.recalls))


def _cross_entropy(p: ClassPredictions) -> Floats:
    return np.asarray(-np.log(p.given[np.arange(len(p)), p.truth].clip(CLIP, 1 - CLIP)))


def _each_against_the_rest(p: ClassPredictions) -> tuple[Floats, NDArray[np.bool_]]:
    """Of two classes only the second is ranked, since the first would give the same area."""
    classes = np.arange(p.given.shape[1])[1 if p.given.shape[1] == 2 else 0 :]
    return p.given[:, classes[0] :], (classes[:, None] == p.truth).T


def _smallest_class(p: ClassPredictions) -> int:
    counts = p.confusion.sum(1)
    return int(counts[counts > 0].min())


def _weakest_class(p: ClassPredictions) -> int:
    return int(p.confusion.sum(1)[np.nanargmin(p.recalls)])


_Count = Callable[[ClassPredictions], int]


def _share(
    label: Message, measure: Callable[[ClassPredictions], float], examples: _Count, fewest: _Count
) -> Metric:
    """The share is of so many `examples`, and one changed answer moves it by 1 / `fewest`."""
    return Metric(
        label,
        measure,
        interval=lambda p: wilson(measure(p), examples(p)),
        rounding=lambda p: p.near_ties / fewest(p),
        higher_is_better=True,
        highest=1,
    )


class Classification(Task):
    name = "classification"
    metrics: ClassVar[Mapping[str, Metric]] = {
        "accuracy": _share(Message("Accuracy"), _accuracy, len, len),
        "macro_f1": _share(Message("Macro F1"), _macro_f1, len, _smallest_class),
        "worst_recall": _share(
            Message("Recall of the weakest class"), _worst_recall, _weakest_class, _smallest_class
        ),
        "auc": auc_metric(_each_against_the_rest),
        "cross_entropy": mean_loss(Message("Cross-entropy"), _cross_entropy),
    }
    losses = ("cross_entropy",)
    reported = ("accuracy", "loss", "macro_f1", "worst_recall", "auc")
    keras_loss = "sparse_categorical_crossentropy"
    has_classes = True
    lists_classes = True

    def read_labels(self, y: NDArray[Any], where: object, names: Any = None) -> NDArray[Any]:
        """Classes may come as names, as numbers into `names`, or as one-hot rows."""
        y = label_rows(y, where)
        if y.shape[1] > 1 and not is_one_hot(y):
            raise UsageError(
                f"{where}: several label columns must hold one 1 a row, and 0 elsewhere."
            )
        y = y.argmax(1) if y.shape[1] > 1 else y[:, 0]
        if y.dtype.kind in "SU":
            return np.char.decode(y, "utf-8", "replace") if y.dtype.kind == "S" else y
        if (y != y.astype(np.int64)).any():
            raise UsageError(f"{where}: classes must be names or whole numbers, not fractions.")
        y = y.astype(np.int64)
        if names is None:
            return np.asarray(y.astype(f"U{max(len(str(y.min())), len(str(y.max())))}"))
        if y.min() < 0 or y.max() >= len(names):
            raise UsageError(
                f"{where}: {len(names)} class names, but labels {y.min()} to {y.max()}."
            )
        return np.asarray(self.read_labels(np.asarray(names), where)[y])

    def encode(
        self, labels: NDArray[Any], aliases: Mapping[str, tuple[str, ...]], where: object
    ) -> NDArray[Any]:
        """Match a source's labels to the spec's classes, and return the class numbers."""
        classes = self.classes
        if unknown := set(aliases) - set(classes):
            raise UsageError(f"{where}: `data.aliases` names `{min(unknown)}`, not a class.")
        known = class_numbers(classes, aliases)
        distinct, positions = np.unique(labels, return_inverse=True)
        found = [str(label) for label in distinct]
        numbers = [classes.index(f) if f in classes else _by_name(f, known) for f in found]
        if None in numbers and all(label.isdecimal() for label in found):
            start = 1 if sorted(map(int, found)) == list(range(1, len(classes) + 1)) else 0
            numbers = [int(label) - start for label in found]
        foreign = [f for f, n in zip(found, numbers, strict=True) if n is None or n >= len(classes)]
        if foreign:
            raise UsageError(
                f"{where}: the data has the label {foreign[0]!r}, but the classes are "
                f"{', '.join(classes)}. In assignment.toml, change `classes`, or give the label as "
                f"another name for one of them in `data.aliases`."
            )
        if absent := set(range(len(classes))) - set(numbers):
            raise UsageError(f"{where}: the data has no example of {classes[min(absent)]}.")
        return np.array(numbers, np.int64)[positions]

    def strata(self, y: NDArray[Any]) -> NDArray[np.int64]:
        return y

    def output_sizes(self, targets: int) -> tuple[int, ...]:
        return (2, 1) if len(self.classes) == 2 else (len(self.classes),)

    def last_layer(self, units: int) -> str:
        return f'Dense({units}, activation="{"softmax" if units > 1 else "sigmoid"}")'

    def output_form(self, outputs: Floats, labels: NDArray[Any]) -> str:
        if within_0_and_1(outputs):
            return "probabilities"
        if outputs.shape[1] > 1:
            sums = outputs.sum(1)
            scaled_up = outputs.min() >= 0 and np.ptp(sums) <= 1e-3 * sums.max()
            return "probabilities" if scaled_up else "logits"
        return form_of_single_units(outputs[:, 0], labels)

    def interpret(self, outputs: Floats, form: str) -> Floats:
        return probabilities(outputs, form)

    def form_notes(self, form: str, output_shape: Shape) -> dict[str, Message]:
        notes = {}
        if form == "logits":
            notes["logits"] = READ_AS_LOGITS
        if math.prod(output_shape) == 1:
            notes["one-output"] = Message(
                "Your model's one output was read as the second class's probability."
            )
        return notes

    def predictions(self, given: Floats, truth: NDArray[Any]) -> ClassPredictions:
        return ClassPredictions(self, given, truth)

    def ideal_outputs(self, truth: NDArray[Any]) -> Floats:
        return np.asarray(np.eye(len(self.classes))[truth])

    def fit_linear(self, x: Floats, ideal: Floats) -> Callable[[Floats], Floats]:
        return fit_logistic(x, ideal, lambda logits: probabilities(logits, "logits"))

    def combine_neighbours(self, nearest: Floats) -> Floats:
        """One extra vote is shared among the classes, so that none gets a probability of zero."""
        return np.asarray((nearest.sum(1) + 1 / len(self.classes)) / (nearest.shape[1] + 1))

    def guessing_scores(self, y: NDArray[Any]) -> tuple[float, float]:
        count = len(self.classes)
        return np.bincount(y).max() / len(y), (1 + 2 * math.sqrt((count - 1) / len(y))) / count

    def figure_data(
        self, train: Predictions, validation: Predictions, unscale: Callable[[Floats], Floats]
    ) -> dict[str, Any]:
        assert isinstance(validation, ClassPredictions)
        truth, predicted = validation.truth, validation.predicted
        wrong = np.flatnonzero(predicted != truth)[:_MISTAKES_SHOWN]
        return {
            "confusion": tuple(map(tuple, validation.confusion.tolist())),
            "mistakes": tuple(Mistake(int(i), int(truth[i]), int(predicted[i])) for i in wrong),
        }


def probabilities(outputs: Floats, form: str) -> Floats:
    """Turn every finite row into a true distribution, so that no output can game a loss."""
    if outputs.shape[1] == 1:
        outputs = outputs if form == "logits" else outputs.clip(0, 1)
        outputs = np.hstack([0 * outputs if form == "logits" else 1 - outputs, outputs])
    if form == "logits":
        weights = np.exp(outputs - outputs.max(1, keepdims=True))
    else:
        weights = outputs.clip(1e-300)
    return np.asarray(weights / weights.sum(1, keepdims=True))


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-logits.clip(-80))))


def within_0_and_1(outputs: Floats) -> bool:
    """Whether these could be probabilities, allowing for rounding in low precision."""
    return bool(outputs.min() >= 0 and outputs.max() <= 1 + 1e-3)


def form_of_single_units(outputs: Floats, labels: NDArray[Any]) -> str:
    """Tell logits from probabilities, where each output answers its own label of 0 or 1."""
    if within_0_and_1(outputs):
        return "probabilities"
    # A linear unit fitted to 0 and 1 separates the classes at 0.5, and a logit does so at 0.
    gain = np.mean((outputs > 0.5) == labels) - np.mean((outputs > 0) == labels)
    fitted = np.square(outputs - labels).mean() < 0.2
    return "probabilities" if gain >= 0.1 or (fitted and gain >= 0) else "logits"


def is_one_hot(y: NDArray[Any]) -> bool:
    return bool(y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all())


def spelling(name: str) -> str:
    """Reduce a name so that case, spacing and Unicode form make no difference."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def class_numbers(classes: Sequence[str], aliases: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Give each class's number under the `spelling` of its name and of each of its aliases."""
    return {
        spelling(name): number
        for number, first in enumerate(classes)
        for name in (first, *aliases.get(first, ()))
    }


def _by_name(label: str, known: dict[str, int]) -> int | None:
    """The class with this name, or the only one named by its last word, as in `Iris-setosa`."""
    name = spelling(label)
    words = re.split(r"[\s._-]+", name)
    negated = words[0] in ("not", "non", "no")
    return known.get(name, None if negated or name[-1:].isdigit() else known.get(words[-1]))
