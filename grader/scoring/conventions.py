"""Finding out whether a model was trained on inputs that were prepared by another convention.

Only public examples decide which one that is. A classifier is compared with itself on the same
examples, a few at first and then more, and each convention is dropped as soon as it is hopeless.
Every model gets a quick search for a large gain. One that then misses a bar gets a closer search,
which also finds a convention that is near the spec's.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import MissingPredictions, OutdatedPredictions
from grader.base.model import Arrays, Inputs
from grader.scoring.checks import GAP_SAMPLE
from grader.scoring.exam import Exam
from grader.scoring.run import SAMPLE, ModelRun
from grader.spec.checks import GapCheck, MetricCheck
from grader.spec.data import Convention
from grader.tasks.base import Floats, Predictions, wilson
from grader.tasks.classification import ClassPredictions

GAIN = 0.1
"""A gain of this much in accuracy, or in another headline metric, is a large one."""

_LOOKS = (8, 24, 64, 128, 256, 512, 1000, 2000, 4000)
"""The conventions are judged after each of these numbers of examples."""
_ENOUGH = 512
_SURPRISE = 4.0
"""Summed cross-entropy is a log likelihood, so falling this far behind has odds of 55 to 1."""
_FEW_MISTAKES = 3


@dataclass(frozen=True)
class _Search:
    """How much better a convention must be. A share is of the loss on the spec's inputs."""

    enough: int
    """No convention wins on fewer examples than this, where there are so many."""
    standard_errors: float
    """The lead in right answers that McNemar's test asks for."""
    share: float
    clear_gain: float
    share_with_clear_gain: float
    """This takes the place of `share` where the accuracy rises by `clear_gain`."""
    hopeful_share: float
    """A convention is dropped once its loss is well above this."""


_QUICK = _Search(
    _ENOUGH,
    standard_errors=3,
    share=0.5,
    clear_gain=GAIN,
    share_with_clear_gain=0.9,
    hopeful_share=0.5,
)
_CLOSE = _Search(
    2000,
    standard_errors=2,
    share=0.8,
    clear_gain=0.03,
    share_with_clear_gain=0.85,
    hopeful_share=0.85,
)


def run_to_grade(as_specified: ModelRun) -> ModelRun:
    exam = as_specified.exam
    try:
        if gain := exam.dataset.input_kind.telling_gain:
            return _lowest_loss(as_specified, gain)
        return better_convention(as_specified, exam.accepted) or as_specified
    except OutdatedPredictions:
        # An earlier version chose by other examples, and the file is gone. Its choice stands.
        for run in (as_specified, *(ModelRun(as_specified.model, exam, c) for c in exam.accepted)):
            with suppress(OutdatedPredictions):
                run.predictions(exam.judged_on)
                return run
        raise


def closer_search(own: ModelRun) -> ModelRun:
    """Look again, for a model that misses a bar on the spec's inputs. It may stay on those."""
    exam = own.exam
    if not exam.accepted or exam.dataset.input_kind.telling_gain:
        return own
    with suppress(MissingPredictions):  # The file is gone, and the search was not prepared.
        if isinstance(own.public, ClassPredictions):
            best = _paired_test(own, exam.accepted, _CLOSE)
            return ModelRun(own.model, exam, best) if best else own
        return _best_run(own, exam.accepted, _somewhat_better) or own
    return own


def prepare_closer_search(own: ModelRun) -> None:
    """Make the search's predictions now, as a bar may be raised when the file is gone.

    A nearly perfect model is left out. It has little to gain, and its search takes thousands.
    """
    if own.exam.accepted and own.exam.dataset.held_out and not _is_nearly_perfect(own):
        closer_search(own)


def training_sample(exam: Exam) -> int:
    """How many training examples the report's figures and the search for a convention start from.

    The larger sample is taken where a check needs it, or where it adds little to the time.
    """
    dataset = exam.dataset
    checked = any(
        isinstance(check, GapCheck) or (isinstance(check, MetricCheck) and check.split == "train")
        for check in exam.assignment.checks
    )
    cheap = len(dataset.validation) >= 2 * GAP_SAMPLE or len(dataset.train) <= 2 * SAMPLE
    return GAP_SAMPLE if checked or cheap else SAMPLE


def better_convention(own: ModelRun, conventions: list[Convention]) -> ModelRun | None:
    """Return a run on the one of these conventions that the model does reliably better on."""
    if not conventions or _is_nearly_perfect(own):
        return None
    if isinstance(own.public, ClassPredictions):
        best = _paired_test(own, conventions, _QUICK)
        return ModelRun(own.model, own.exam, best) if best else None
    return _best_run(own, conventions, far_better)


def _is_nearly_perfect(own: ModelRun) -> bool:
    if isinstance(own.public, ClassPredictions):
        sample = _Answers.of(own.predictions("train", training_sample(own.exam)))
        return bool(np.count_nonzero(~sample.right) <= _FEW_MISTAKES)
    return own.public.headline + GAIN > 1


def _best_run(
    own: ModelRun,
    conventions: list[Convention],
    is_better: Callable[[Predictions, Predictions], bool],
) -> ModelRun | None:
    others = (ModelRun(own.model, own.exam, convention) for convention in conventions)
    better = [run for run in others if _promising(run, own) and is_better(run.public, own.public)]
    return better[_best([run.public.measure("loss") for run in better])] if better else None


def _lowest_loss(own: ModelRun, gain: float) -> ModelRun:
    """A forecaster works nearly as well on any scale, and a text model on either side's padding.

    The little that they lose can still decide a bar.
    """
    others = [ModelRun(own.model, own.exam, convention) for convention in own.exam.accepted]
    if not others:
        return own

    def public(run: ModelRun) -> Predictions:
        return run.predictions("train", _ENOUGH) + run.predictions("validation", _ENOUGH)

    def loss(run: ModelRun) -> float:
        return public(run).measure("loss") if public(run).finite else math.inf

    best, usual = min(others, key=loss), public(own)
    # A model that has learned nothing is merely less wrong under some convention.
    learned = public(best).headline > max(usual.headline, usual.without_learning, GAIN)
    return best if learned and loss(best) < (1 - gain) * loss(own) else own


def far_better(other: Predictions, own: Predictions) -> bool:
    """The test for tasks whose answers are not simply right or wrong."""
    if other.headline < max(own.headline + GAIN, 0.25):
        return False
    return not own.finite or other.measure("loss") <= own.measure("loss") / 2


def _somewhat_better(other: Predictions, own: Predictions) -> bool:
    if other.headline < max(own.headline + 0.01, 0.25):
        return False
    return other.measure("loss") <= _CLOSE.share * own.measure("loss")


def _best(losses: list[float]) -> int:
    """Find the lowest loss. Of conventions that all but tie, the first is the more usual."""
    return next(i for i, loss in enumerate(losses) if loss <= 1.05 * min(losses))


def _promising(other: ModelRun, own: ModelRun) -> bool:
    first, usual = (run.predictions("train", _LOOKS[1]) for run in (other, own))
    return first.finite and not first.measure("loss") >= usual.measure("loss")


def _paired_test(
    run: ModelRun, conventions: list[Convention], search: _Search
) -> Convention | None:
    sample = run.predictions("train", training_sample(run.exam))
    known, public = _Answers.of(sample), _PublicExamples(run)
    last = min(len(public), _LOOKS[-1])
    own, outputs, done = sample.given, dict[Convention, Floats](), 0
    for count in [*(look for look in _LOOKS if look < last), last]:
        # Every model takes the first look, so one request for all the conventions saves most.
        for group in [[convention] for convention in conventions] if done else [conventions]:
            for convention, new in zip(group, public.outputs(group, done, count), strict=True):
                outputs[convention] = np.vstack([outputs.get(convention, new[:0]), new])
        if len(own) < count:
            own = np.vstack([own, run.interpret(public.outputs([None], len(own), count)[0])])
        labels, done = public.labels(count), count
        as_specified = run.exam.predictions(own[:count], labels)
        usual = _Answers.of(as_specified)
        others = {c: _Answers.of(_interpreted(run.exam, outputs[c], labels)) for c in conventions}
        floor = sample.without_learning + GAIN
        # A model whose classes are in the wrong order gains on any convention that confuses it.
        least = max(floor, as_specified.ignoring_output_order if as_specified.finite else 0)
        winners = (other.beats(usual, least, search) for other in others.values())
        if count >= min(search.enough, last) and any(winners):
            # A near neighbour of the right convention may be the first to pass the test.
            ahead = [c for c in conventions if others[c].lead_over(usual) > 0]
            return ahead[_best([others[c].loss for c in ahead])]
        # The first few examples may happen to hold none of the model's mistakes.
        expected_loss = max(usual.loss, known.loss * count / len(sample))
        conventions = [
            c for c in conventions if not others[c].is_hopeless(usual, expected_loss, floor, search)
        ]
        if not conventions:
            break
    return None


def _interpreted(exam: Exam, outputs: Floats, labels: NDArray[Any]) -> Predictions:
    form = exam.task.output_form(outputs, labels)
    return exam.predictions(exam.task.interpret(outputs, form), labels)


@dataclass(frozen=True)
class _Answers:
    """Which examples a classifier got right, and its cross-entropy summed over them all."""

    right: NDArray[np.bool_]
    loss: float
    predictions: Predictions

    @classmethod
    def of(cls, predictions: Predictions) -> "_Answers":
        right = predictions.given.argmax(1) == predictions.truth
        if not predictions.finite:
            return cls(np.zeros_like(right), math.inf, predictions)
        return cls(right, predictions.measure("loss") * len(predictions), predictions)

    def calibrated_loss(self) -> float:
        """The loss at the best temperature, which merely being surer does nothing to lower."""
        logs, truth = np.log(self.predictions.given.clip(1e-7)), self.predictions.truth
        scaled = (logs * factor for factor in np.geomspace(0.25, 16, 25))
        return min(
            float((np.log(np.exp(z).sum(1)) - z[np.arange(len(z)), truth]).sum()) for z in scaled
        )

    def lead_over(self, own: "_Answers") -> int:
        return int(self.right.sum() - own.right.sum())

    def _error_of_lead(self, own: "_Answers") -> float:
        """The standard error of `lead_over`, as in McNemar's test."""
        return math.sqrt(np.count_nonzero(self.right != own.right))

    def beats(self, own: "_Answers", least_accuracy: float, search: _Search) -> bool:
        """McNemar's test, and a gain that is too large for a model that was trained as specified.

        A half-trained model often gets a few more examples right on inputs with more contrast.
        """
        lead, error = self.lead_over(own), self._error_of_lead(own)
        reliable = lead > 0 and lead >= search.standard_errors * error
        is_clear = lead >= search.clear_gain * len(self.right)
        large = self.loss <= (search.share_with_clear_gain if is_clear else search.share) * own.loss
        if not (reliable and large and self.right.mean() >= least_accuracy):
            return False
        return search is _QUICK or self.calibrated_loss() <= 0.95 * own.calibrated_loss()

    def is_hopeless(
        self, own: "_Answers", expected_loss: float, least_accuracy: float, search: _Search
    ) -> bool:
        """Whether it is on course neither to lower the loss enough nor to gain much in accuracy."""
        count = len(self.right)
        if wilson(float(self.right.mean()), count)[1] < least_accuracy:
            return True
        lead, error = self.lead_over(own), self._error_of_lead(own)
        if lead < -2 * error:
            return True
        ahead = lead > (GAIN / 2 * count if count > _LOOKS[1] else 0)
        hoped_for = search.hopeful_share * expected_loss
        most = expected_loss + 2 * _SURPRISE if ahead else hoped_for + _SURPRISE
        return self.loss > most or math.isinf(self.loss)


@dataclass(frozen=True)
class _PublicExamples:
    """The first training examples and then the validation examples, as a self-check has them."""

    run: ModelRun

    def __len__(self) -> int:
        return self._from_training + len(self.run.exam.dataset.validation)

    def labels(self, count: int) -> NDArray[Any]:
        dataset = self.run.exam.dataset
        return self._rows(dataset.train.y, dataset.validation.y, 0, count)

    def outputs(
        self, conventions: "list[Convention] | list[None]", start: int, stop: int
    ) -> list[Floats]:
        """Return the raw outputs for a range of the examples, under each convention in turn."""
        exam, specs = self.run.exam, self.run.model.summary.inputs

        def load() -> Arrays:
            x = self._rows(exam.dataset.train.x, exam.dataset.validation.x, start, stop)
            each = [exam.dataset.model_inputs(x, convention, specs) for convention in conventions]
            return {name: np.concatenate([arrays[name] for arrays in each]) for name in each[0]}

        data_key = exam.inputs("train", 0, None, specs).key
        key = f"{data_key}/public/{start}-{stop}/{','.join(c or 'spec' for c in conventions)}"
        return np.split(self.run.outputs(Inputs(key, load, is_public=True)), len(conventions))

    @property
    def _from_training(self) -> int:
        return min(len(self.run.exam.dataset.train), GAP_SAMPLE)

    def _rows(
        self, train: NDArray[Any], validation: NDArray[Any], start: int, stop: int
    ) -> NDArray[Any]:
        cut = self._from_training
        later = validation[max(0, start - cut) : max(0, stop - cut)]
        return np.concatenate([train[:cut][start:stop], later])
