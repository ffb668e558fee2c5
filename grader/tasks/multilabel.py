"""Multi-label classification: any number of the spec's classes may apply to one example."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.i18n import Message
from grader.base.model import Shape
from grader.tasks.base import ROUNDING, Floats, Metric, Predictions, Task, label_rows, mean_loss
from grader.tasks.classification import (
    CLIP,
    Classification,
    form_of_single_units,
    sigmoid,
)
from grader.tasks.linear import fit_logistic
from grader.tasks.ranking import auc_metric


class LabelPredictions(Predictions):
    """`given` holds each label's own probability, and `truth` holds 0 or 1 for each."""

    @cached_property
    def predicted(self) -> NDArray[np.bool_]:
        return self.given > 0.5

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """Three rows: how often each label was rightly given, was given, and was true."""
        true = self.truth > 0
        return np.array([(self.predicted & true).sum(0), self.predicted.sum(0), true.sum(0)])

    @property
    def near_ties(self) -> int:
        distance = np.abs(self.given - 0.5)
        return int(np.count_nonzero((distance > 0) & (distance <= ROUNDING)))

    @property
    def without_learning(self) -> float:
        return self.task.guessing_scores(self.truth)[0]


def _micro_f1(p: LabelPredictions) -> float:
    right, given, true = p.counts.sum(1)
    return float(2 * right / max(given + true, 1))


def _macro_f1(p: LabelPredictions) -> float:
    right, given, true = p.counts
    seen = given + true > 0
    return float(np.mean(2 * right[seen] / (given + true)[seen])) if seen.any() else 0.0


def _cross_entropy(p: LabelPredictions) -> Floats:
    right = np.where(p.truth > 0, p.given, 1 - p.given)
    return np.asarray(-np.log(right.clip(CLIP, 1 - CLIP)).mean(1))


def _f1(label: Message, measure: Callable[[LabelPredictions], float]) -> Metric:
    return Metric(
        label,
        measure,
        rounding=lambda p: 2 * p.near_ties / max(p.counts[2].min(), 1),
        higher_is_better=True,
        highest=1,
    )


class Multilabel(Task):
    name = "multilabel"
    metrics: ClassVar[Mapping[str, Metric]] = {
        "micro_f1": _f1(Message("Micro F1"), _micro_f1),
        "macro_f1": _f1(Message("Macro F1"), _macro_f1),
        "auc": auc_metric(lambda p: (p.given, p.truth > 0)),
        "cross_entropy": mean_loss(Message("Cross-entropy"), _cross_entropy),
    }
    losses = ("cross_entropy",)
    reported = ("micro_f1", "loss", "macro_f1", "auc")
    keras_loss = "binary_crossentropy"
    lists_classes = True

    def read_labels(self, y: NDArray[Any], where: object, names: Any = None) -> NDArray[Any]:
        """Where the source names its columns as the spec does, they take the spec's order."""
        y = label_rows(y, where)
        if y.shape[1] < 2 or y.dtype.kind in "SU" or not np.isin(y, (0, 1)).all():
            raise UsageError(f"{where}: a multilabel task needs a column of 0 or 1 for each label.")
        listed: list[str] = []
        if names is not None:
            listed = Classification().read_labels(np.asarray(names), where).tolist()
        if sorted(listed) == sorted(self.classes) and len(listed) == y.shape[1]:
            y = y[:, [listed.index(name) for name in self.classes]]
        return y.astype(np.int64)

    def encode(
        self, labels: NDArray[Any], aliases: Mapping[str, tuple[str, ...]], where: object
    ) -> NDArray[Any]:
        if labels.shape[1] != len(self.classes):
            raise UsageError(
                f"{where}: the data has {labels.shape[1]} columns of labels, but `classes` names "
                f"{len(self.classes)}."
            )
        return labels

    def strata(self, y: NDArray[Any]) -> NDArray[np.int64]:
        """Each example is grouped by its rarest label, so that every set gets some of those."""
        rarest = np.where(y > 0, y.sum(0), len(y) + 1).argmin(1)
        return np.where(y.any(1), rarest, -1)

    def absent_classes(self, y: NDArray[Any]) -> list[str]:
        return [self.classes[number] for number in np.flatnonzero(y.sum(0) == 0)]

    def output_sizes(self, targets: int) -> tuple[int, ...]:
        return (len(self.classes),)

    def last_layer(self, units: int) -> str:
        return f'Dense({units}, activation="sigmoid")'

    def output_form(self, outputs: Floats, labels: NDArray[Any]) -> str:
        return form_of_single_units(outputs, labels)

    def interpret(self, outputs: Floats, form: str) -> Floats:
        return sigmoid(outputs) if form == "logits" else outputs.clip(0, 1)

    def form_notes(self, form: str, output_shape: Shape) -> dict[str, Message]:
        return Classification().form_notes(form, output_shape)

    def predictions(self, given: Floats, truth: NDArray[Any]) -> LabelPredictions:
        return LabelPredictions(self, given, truth)

    def fit_linear(self, x: Floats, ideal: Floats) -> Callable[[Floats], Floats]:
        return fit_logistic(x, ideal, sigmoid)

    def guessing_scores(self, y: NDArray[Any]) -> tuple[float, float]:
        """The best constant guess gives the commonest labels, however many of them that takes."""
        right = np.sort(y.sum(0))[::-1].cumsum()
        given = len(y) * np.arange(1, y.shape[1] + 1)
        best = float((2 * right / (given + y.sum())).max())
        return best, best + 1 / np.sqrt(y.size)

    def figure_data(
        self, train: Predictions, validation: Predictions, unscale: Callable[[Floats], Floats]
    ) -> dict[str, Any]:
        assert isinstance(validation, LabelPredictions)
        return {"label_counts": tuple(map(tuple, validation.counts.T.tolist()))}
