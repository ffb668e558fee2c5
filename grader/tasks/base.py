"""What every kind of task provides. All arithmetic on predictions is done in float64."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.i18n import Message
from grader.base.model import Shape

Floats = NDArray[np.float64]
Interval = tuple[float, float]

ROUNDING = 1e-5
"""Two float32 engines may differ by this much on one output."""
_Z = 1.959964


@dataclass(frozen=True)
class Metric:
    """One row of a task's `metrics`. Each function is given that task's `Predictions`."""

    label: Message
    measure: Callable[[Any], float]
    interval: Callable[[Any], Interval | None] = lambda _: None
    """Gives the range in which the value would lie, 19 times in 20, on other such examples."""
    rounding: Callable[[Any], float] = lambda _: 0.0
    """Gives how far another engine's rounding could move the value."""
    higher_is_better: bool = False
    lowest: float = 0.0
    highest: float = math.inf

    @property
    def is_share(self) -> bool:
        """A share runs from 0 to 1, and is shown as a percentage."""
        return (self.lowest, self.highest) == (0, 1)


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model said for some examples, beside what it should have said."""

    task: "Task"
    given: Floats
    """A row for each example, as `Task.interpret` returns it."""
    truth: NDArray[Any]
    """The targets, on the scale that the spec asks for."""
    _measured: dict[str, float] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.truth)

    def __add__(self, other: Self) -> Self:
        given, truth = np.vstack([self.given, other.given]), np.r_[self.truth, other.truth]
        return replace(self, given=given, truth=truth)

    def first(self, count: int) -> Self:
        return replace(self, given=self.given[:count], truth=self.truth[:count])

    @cached_property
    def finite(self) -> bool:
        return bool(np.isfinite(self.given).all())

    @property
    def headline(self) -> float:
        """The task's headline metric, for which higher is better. NaN outputs score the worst."""
        return self.measure(self.task.reported[0]) if self.finite else -math.inf

    def measure(self, metric: str) -> float:
        if metric not in self._measured:
            self._measured[metric] = self.task.metric(metric).measure(self)
        return self._measured[metric]

    def interval(self, metric: str) -> Interval | None:
        return self.task.metric(metric).interval(self)

    def rounding(self, metric: str) -> float:
        return self.task.metric(metric).rounding(self)

    @property
    def without_learning(self) -> float:
        """The headline value that another convention could reach without being the right one."""
        return 0.0

    @property
    def ignoring_output_order(self) -> float:
        """The headline value if the model's outputs were put in the order that suits them best."""
        return self.headline


@dataclass(frozen=True)
class Task(ABC):
    """A kind of task, with one assignment's settings for it."""

    classes: tuple[str, ...] = ()
    loss: str = ""
    """The metric that `loss` stands for in checks and reports."""
    huber_delta: float = 1.0

    name: ClassVar[str]
    metrics: ClassVar[Mapping[str, Metric]]
    losses: ClassVar[tuple[str, ...]]
    """The metrics that a spec may choose as its `loss`. The first is the default."""
    reported: ClassVar[tuple[str, ...]]
    """The metrics in reports and in `grades.csv`. The first is the headline."""
    keras_loss: ClassVar[str]
    """The loss that a drafted solution is compiled with."""
    has_classes: ClassVar[bool] = False
    """Whether each example's target is one class."""
    lists_classes: ClassVar[bool] = False
    """Whether the spec lists `classes`: those of the examples, their labels or their pixels."""
    split_by_target: ClassVar[bool] = False
    """Whether examples with equal targets are the same one, like two noisy copies of a picture."""
    scales_targets: ClassVar[bool] = False
    """Whether the targets are measurements, which the spec may scale."""

    def metric(self, name: str) -> Metric:
        return self.metrics[self.loss if name == "loss" else name]

    # Targets

    @abstractmethod
    def read_labels(self, y: NDArray[Any], where: object, names: Any = None) -> NDArray[Any]:
        """Check a source's labels and bring them into one form. `names` lists its classes."""

    def encode(
        self, labels: NDArray[Any], aliases: Mapping[str, tuple[str, ...]], where: object
    ) -> NDArray[Any]:
        """Turn the result of `read_labels` into the targets that are stored and handed out."""
        return labels

    def strata(self, y: NDArray[Any]) -> NDArray[np.int64]:
        """Number the groups of examples that a split spreads evenly over its sets."""
        return np.zeros(len(y), np.int64)

    def absent_classes(self, y: NDArray[Any]) -> list[str]:
        """List the classes of which these targets hold no example."""
        present = np.unique(y) if self.classes else ()
        return [name for number, name in enumerate(self.classes) if number not in present]

    # Output forms

    @abstractmethod
    def output_sizes(self, targets: int) -> tuple[int, ...]:
        """How many values a model may give for an example, with the usual number first."""

    def output_shapes(self, target: Shape) -> tuple[Shape, ...]:
        """The shapes that a model may give for a target of this shape, the usual one first."""
        return tuple((size,) for size in self.output_sizes(math.prod(target)))

    @abstractmethod
    def last_layer(self, units: int) -> str:
        """The code for a last layer that suits this task, without `keras.layers.` in front."""

    def output_form(self, outputs: Floats, labels: NDArray[Any]) -> str:
        """Work out from public examples what a model's outputs are, such as `logits`."""
        return "values"

    def interpret(self, outputs: Floats, form: str) -> Floats:
        """Turn raw outputs of that form into what the metrics are computed from."""
        return outputs

    def form_notes(self, form: str, output_shape: Shape) -> dict[str, Message]:
        """Tell the student how their outputs were read. The keys are the codes of findings."""
        return {}

    def predictions(self, given: Floats, truth: NDArray[Any]) -> Predictions:
        return Predictions(self, given, truth)

    # Baselines

    def ideal_outputs(self, truth: NDArray[Any]) -> Floats:
        """What a perfect model would give. Baselines are fitted to this."""
        return truth

    @abstractmethod
    def fit_linear(self, x: Floats, ideal: Floats) -> Callable[[Floats], Floats]:
        """Fit the `linear` baseline. The last column of `x` is all ones."""

    def combine_neighbours(self, nearest: Floats) -> Floats:
        """Predict from the ideal outputs of each example's neighbours, which lie along axis 1."""
        return np.asarray(nearest.mean(1))

    @abstractmethod
    def guessing_scores(self, y: NDArray[Any]) -> tuple[float, float]:
        """The headline values of the best constant guess, and of lucky random guesses."""

    # Figures

    @abstractmethod
    def figure_data(
        self, train: Predictions, validation: Predictions, unscale: Callable[[Floats], Floats]
    ) -> dict[str, Any]:
        """The fields of a `Result` that `report/templates/figures/<name>.html` draws."""


def label_rows(y: NDArray[Any], where: object) -> NDArray[Any]:
    """Return one row of labels for each example, refusing what no task could use."""
    if y.ndim not in (1, 2) or y.dtype.kind not in "biufSU" or y.size == 0:
        raise UsageError(f"{where}: the labels must be numbers or names, one example a row.")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise UsageError(f"{where}: the labels hold NaN or infinity.")
    return y.reshape(len(y), -1)


def mean_loss(label: Message, losses: Callable[[Any], Floats]) -> Metric:
    """Define a metric as the mean of `losses`, which gives one value for each example."""

    def measure(predictions: Predictions) -> float:
        return float(losses(predictions).mean())

    def interval(predictions: Predictions) -> Interval:
        each = losses(predictions)
        value, margin = float(each.mean()), _Z * float(each.std()) / math.sqrt(len(each))
        return value - margin, value + margin

    return Metric(label, measure, interval, lambda p: ROUNDING * measure(p))


def root_of(mse: Metric) -> Metric:
    def measure(predictions: Predictions) -> float:
        return math.sqrt(mse.measure(predictions))

    def interval(predictions: Predictions) -> Interval | None:
        ends = mse.interval(predictions)
        return ends and (math.sqrt(max(ends[0], 0)), math.sqrt(ends[1]))

    label = Message("Root mean squared error")
    return Metric(label, measure, interval, lambda p: ROUNDING * measure(p))


def wilson(share: float, examples: int) -> tuple[float, float]:
    """Wilson's 95% score interval."""
    pull = _Z**2 / examples
    centre = (share + pull / 2) / (1 + pull)
    margin = _Z * math.sqrt((share * (1 - share) + pull / 4) / examples) / (1 + pull)
    return max(0.0, centre - margin), min(1.0, centre + margin)
