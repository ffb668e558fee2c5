"""One model taking one exam. Each question is asked once."""

from collections.abc import Callable
from copy import copy

import numpy as np
from numpy.typing import NDArray

from grader.errors import Refusal
from grader.model import Inputs, Model
from grader.result import Split
from grader.scoring.exam import Exam
from grader.scoring.forms import Reading, probabilities, reading_of
from grader.scoring.metrics import Answers, Floats, best_order
from grader.spec.data import Convention

SAMPLE = 128
"""Examples from each public split that every model is asked."""
GAIN = 0.1
"""How much better a model must do on another convention before we say that it expects it."""
_GLANCE = 64
_PUBLIC: tuple[Split, ...] = ("train", "validation")


class Sitting:
    """The answers of `model` to inputs that were prepared by one convention."""

    def __init__(self, model: Model, exam: Exam, convention: Convention | None = None) -> None:
        self.model = model
        self.exam = exam
        self.convention = convention
        self._outputs: dict[str, Floats] = {}
        self._answers: dict[tuple[Split, int | None], Answers] = {}
        # Not `cached_property`: on Python 3.11 all instances share its lock, and these two wait
        # for a worker.
        self._public: Answers | None = None
        self._reading: Reading | None = None

    def answers(self, split: Split, count: int | None = None) -> Answers:
        """For the first `count` examples of a split, or all of them."""
        if (split, count) not in self._answers:
            given = self.interpret(self._raw(split, count))
            self._answers[split, count] = self.exam.answers(
                given, self.exam.examples(split, count).y
            )
        return self._answers[split, count]

    def interpret(self, outputs: Floats) -> Floats:
        return probabilities(outputs, self.reading) if self.reading else outputs

    def ask(self, inputs: Inputs) -> Floats:
        if inputs.key not in self._outputs:
            raw = self.model.predict(inputs)
            # Column by column in memory, NumPy sums short rows many times faster.
            outputs = raw.reshape(len(raw), -1).astype(np.float64, order="F")
            outputs[~np.isfinite(outputs)] = np.nan  # So that clipping cannot hide an infinity.
            self._outputs[inputs.key] = outputs
        return self._outputs[inputs.key]

    @property
    def public(self) -> Answers:
        if self._public is None:
            self._public = self.answers("train", SAMPLE) + self.answers("validation", SAMPLE)
        return self._public

    @property
    def reading(self) -> Reading | None:
        """None for a regression."""
        if self._reading is None and self.exam.assignment.classes:
            outputs = np.vstack([self._raw(split, SAMPLE) for split in _PUBLIC])
            labels = np.concatenate([self.exam.examples(split, SAMPLE).y for split in _PUBLIC])
            self._reading = reading_of(outputs, labels)
        return self._reading

    def through(self, model: Model) -> "Sitting":
        """The same sitting, with further questions put to `model`."""
        sitting = copy(self)
        sitting.model = model
        return sitting

    def rivals(
        self, conventions: list[Convention], promising: Callable[[Answers, Answers], bool]
    ) -> list["Sitting"]:
        """The model on other conventions, if a glance at its answers beside ours is `promising`."""
        trained = self.answers("train", SAMPLE)
        if self.reading and trained.skill >= 0.97 and trained.measure("loss") < 0.15:
            return []  # It knows its training examples this way, so this is how it saw them.
        rivals = [Sitting(self.model, self.exam, convention) for convention in conventions]
        if not self.reading or len(self.public) <= 2 * _GLANCE:
            return rivals
        own = self.answers("validation", SAMPLE).first(_GLANCE)
        return [rival for rival in rivals if promising(rival._glance(), own)]

    def _glance(self) -> Answers:
        outputs = self._raw("validation", _GLANCE)
        labels = self.exam.examples("validation", _GLANCE).y
        return self.exam.answers(probabilities(outputs, reading_of(outputs, labels)), labels)

    def _raw(self, split: Split, count: int | None) -> Floats:
        return self.ask(self.exam.inputs(split, count, self.convention))


def on_expected_scale(as_specified: Sitting) -> Sitting:
    """The sitting to grade. It never depends on the bars, so a new rubric needs no new answers."""
    public = as_specified.public
    needed = max(public.skill, 0) + GAIN - 1e-9
    if as_specified.reading and public.finite:
        # With its classes swapped, a model gains on any scale that confuses it.
        needed = max(needed, 1 / public.given.shape[1] + GAIN, best_order(public)[1])
    if needed > 1:
        return as_specified
    accepted = as_specified.exam.accepted
    rivals = as_specified.rivals(accepted, lambda other, own: other.skill >= own.skill)
    better = [rival for rival in rivals if rival.public.skill >= needed]
    return best_of(better) if better else as_specified


def best_of(sittings: list[Sitting]) -> Sitting:
    """Two scales often tie on accuracy, so the loss decides; if that ties too, the earlier one."""
    top = max(sitting.public.skill for sitting in sittings)
    close = [sitting for sitting in sittings if sitting.public.skill >= top - 0.02]
    least = min(sitting.public.measure("loss") for sitting in close)
    return next(sitting for sitting in close if sitting.public.measure("loss") <= 1.05 * least)


class Unavailable(Exception):
    """An answer that only a diagnosis wanted cannot be had. The grade stands without it."""


class Sparing:
    """A model that is asked only what `allowed` permits, and only until it first refuses."""

    def __init__(self, model: Model, allowed: Callable[[Inputs], bool]) -> None:
        self.summary = model.summary
        self._model = model
        self._allowed = allowed
        self._spent = False

    def predict(self, inputs: Inputs) -> NDArray[np.float32]:
        if self._spent or not self._allowed(inputs):
            raise Unavailable
        try:
            return self._model.predict(inputs)
        except Refusal:
            self._spent = True
            raise Unavailable from None
