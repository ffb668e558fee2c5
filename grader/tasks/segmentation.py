"""Segmentation: a model gives each pixel of a picture one of the spec's classes."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.i18n import Message
from grader.base.model import Shape
from grader.tasks.base import ROUNDING, Floats, Metric, Predictions, mean_loss
from grader.tasks.classification import (
    CLIP,
    READ_AS_LOGITS,
    class_numbers,
    form_of_single_units,
    sigmoid,
    within_0_and_1,
)
from grader.tasks.pixels import PixelTask

COLOUR = 1 << 24
"""A colour in a mask is this number plus its 24 bits. Grey levels and indices lie below it."""
MOST_CLASSES = 255

_PALETTE = np.frombuffer(
    bytes.fromhex("1b1b1f f0e442 56b4e9 d55e00 009e73 cc79a7 0072b2 e69f00 ffffff 999999"), np.uint8
).reshape(-1, 3)


class MaskPredictions(Predictions):
    """A row of `given` holds the loss, the number of near ties, and the example's `counts`."""

    @property
    def counts_by_picture(self) -> Floats:
        return self.given[:, 2:].reshape(len(self), 3, -1)

    @property
    def counts(self) -> Floats:
        """Three rows: how many pixels were rightly given each class, were given it, and have it."""
        return np.asarray(self.counts_by_picture.sum(0))

    @property
    def scored(self) -> Floats:
        return _scored(self.counts)

    @property
    def foreground(self) -> Floats:
        """The counts of each class that occurs, other than the first."""
        return _occurring(self.counts[:, 1:])

    @property
    def without_learning(self) -> float:
        return _best_constant(self.counts[2])


def _scored(counts: Floats) -> Floats:
    """The counts of the second of two classes, or else of each class that occurs."""
    return counts[:, 1:] if counts.shape[1] == 2 else _occurring(counts)


def _occurring(counts: Floats) -> Floats:
    """A class occurs if it is in a mask or in an answer. If none does, all are kept."""
    occurs = counts[1:].any(0)
    return counts[:, occurs] if occurs.any() else counts


def _iou(counts: Floats) -> float:
    right, given, true = counts
    return float(np.mean(right / np.maximum(given + true - right, 1)))


def _picture_iou(p: MaskPredictions) -> float:
    """An empty mask that is answered with an empty one is perfect."""
    pictures = map(_scored, p.counts_by_picture)
    return float(np.mean([_iou(counts) if counts.any() else 1 for counts in pictures]))


def _rounding(near_ties: float, counts: Floats) -> float:
    """How far a share could move if every near tie fell the other way in the smallest class."""
    return float(2 * near_ties / max(counts[1:].max(0).min(), 1))


def _picture_rounding(p: MaskPredictions) -> float:
    each = map(_rounding, p.given[:, 1], map(_scored, p.counts_by_picture))
    return float(np.minimum(list(each), 1).mean())


def _dice(p: MaskPredictions) -> float:
    right, given, true = p.scored
    return float(np.mean(2 * right / np.maximum(given + true, 1)))


def _share(
    label: Message,
    measure: Callable[[MaskPredictions], float],
    rounding: Callable[[MaskPredictions], float] | None = None,
) -> Metric:
    rounding = rounding or (lambda p: _rounding(p.given[:, 1].sum(), p.scored))
    return Metric(label, measure, rounding=rounding, higher_is_better=True, highest=1)


def _best_constant(pixels: NDArray[Any]) -> float:
    """The IoU of giving every pixel the same class."""
    shares = pixels / pixels.sum()
    return float(shares[1] if len(shares) == 2 else shares.max() / np.count_nonzero(shares))


class Segmentation(PixelTask):
    name = "segmentation"
    metrics: ClassVar[Mapping[str, Metric]] = {
        "iou": _share(Message("IoU"), lambda p: _iou(p.scored)),
        "foreground_iou": _share(Message("IoU without background"), lambda p: _iou(p.foreground)),
        "picture_iou": _share(Message("IoU per picture"), _picture_iou, _picture_rounding),
        "dice": _share(Message("Dice"), _dice),
        "accuracy": _share(Message("Accuracy"), lambda p: p.counts[0].sum() / p.counts[2].sum()),
        "cross_entropy": mean_loss(Message("Cross-entropy"), lambda p: p.given[:, 0]),
    }
    losses = ("cross_entropy",)
    reported = ("iou", "loss", "dice")
    keras_loss = "sparse_categorical_crossentropy"
    lists_classes = True
    forms = ("probabilities", "logits", "one probability", "one logit")

    def read_labels(self, y: NDArray[Any], where: object, names: Any = None) -> NDArray[Any]:
        """Return one whole number for each pixel: its grey level, index, colour or channel."""
        if y.dtype.kind not in "biuf" or y.ndim not in (3, 4) or not np.isfinite(y).all():
            raise UsageError(
                f"{where}: a segmentation needs a mask for each picture, with a height and a "
                f"width, but each label has the shape {list(y.shape[1:])}."
            )
        if y.ndim == 4:
            y = _one_channel(y, where)
        if y.min() < 0 or y.max() >= 2 * COLOUR:
            raise UsageError(f"{where}: the masks hold {y.min()} to {y.max()}, not classes.")
        white = 1 if y.max() <= 1 else 255
        if _is_blurred(y, white):
            return (y > white / 2).astype(np.uint8)
        if y.dtype.kind == "f" and (y % 1).any():
            y = np.rint(y * white if white > 1 else y * 255)
        ones, whites = ((y == value).any((1, 2)) for value in (1, 255))
        if not (ones & whites).any() and ((y <= 1) | (y == 255)).all():
            return (y > 0).astype(np.uint8)  # Each mask has 0 and 1, or 0 and 255.
        return y.astype(np.uint8 if y.max() < 256 else np.int32)

    def encode(
        self, labels: NDArray[Any], aliases: Mapping[str, tuple[str, ...]], where: object
    ) -> NDArray[Any]:
        """A value is matched to a class by name or alias. Otherwise they go in rising order."""
        values = mask_values(labels, where)
        known = class_numbers(self.classes, aliases)
        names = [value_name(value) for value in values]
        if all(name in known for name in names):
            numbers = [known[name] for name in names]
        elif len(values) == len(self.classes) and not aliases:
            numbers = list(range(len(values)))
        else:
            raise UsageError(
                f"{where}: the masks hold the values {', '.join(names)}, but the classes are "
                f"{', '.join(self.classes)}. List one class for each value, in that order, or "
                f'give every class its values in `data.aliases`, as in `{{ road = ["1", "2"] }}`.'
            )
        table = np.array(numbers, np.uint8)
        return np.stack([table[values.searchsorted(mask)] for mask in labels])

    def absent_classes(self, y: NDArray[Any]) -> list[str]:
        return [name for name, n in zip(self.classes, self._pixels(y), strict=True) if not n]

    def output_sizes(self, targets: int) -> tuple[int, ...]:
        return tuple(targets * units for units in self._units)

    def output_shapes(self, target: Shape) -> tuple[Shape, ...]:
        return tuple((*target, units) for units in self._units)

    def last_layer(self, units: int) -> str:
        return f'Conv2D({units}, 1, activation="{"softmax" if units > 1 else "sigmoid"}")'

    def output_form(self, outputs: Floats, labels: NDArray[Any]) -> str:
        if outputs.size == labels.size:
            form = form_of_single_units(outputs, labels.reshape(outputs.shape))
            return "one logit" if form == "logits" else "one probability"
        return "probabilities" if within_0_and_1(outputs) else "logits"

    def interpret(self, outputs: Floats, form: str) -> Floats:
        """Return probabilities, with axes for the example, the pixel and the class."""
        if form.startswith("one"):
            second = sigmoid(outputs) if form == "one logit" else outputs.clip(0, 1)
            planes = np.stack([1 - second, second])
        else:
            # NumPy works along a short axis far faster when it is the outermost in memory.
            planes = np.moveaxis(outputs.reshape(len(outputs), -1, len(self.classes)), 2, 0).copy()
            planes = np.exp(planes - planes.max(0)) if form == "logits" else planes.clip(1e-30)
            planes /= planes.sum(0)
        return np.moveaxis(planes, 0, 2)

    def form_notes(self, form: str, output_shape: Shape) -> dict[str, Message]:
        return {"logits": READ_AS_LOGITS} if "logit" in form else {}

    def statistics(self, given: NDArray[Any], truth: NDArray[Any]) -> Floats:
        truth, planes = truth.reshape(len(truth), -1), np.moveaxis(given, 2, 0)
        top, predicted = planes.max(0), np.zeros_like(truth)
        for number in reversed(range(len(planes))):  # The first of equals wins, as in `argmax`.
            predicted[planes[number] == top] = number
        close = ((planes < top) & (planes >= top - ROUNDING)).any(0)
        right = np.take_along_axis(planes, truth[None], 0)[0]
        loss = -np.log(right.clip(CLIP, 1 - CLIP)).mean(1, dtype=np.float64)
        counts = [
            [np.bincount(part, minlength=len(planes)) for part in (true[true == said], said, true)]
            for said, true in zip(predicted, truth, strict=True)
        ]
        return np.column_stack([loss, close.sum(1), np.reshape(counts, (len(truth), -1))])

    def predictions(self, given: Floats, truth: NDArray[Any]) -> MaskPredictions:
        return MaskPredictions(self, given, truth)

    def ideal_outputs(self, truth: NDArray[Any]) -> Floats:
        return np.asarray(np.eye(len(self.classes), dtype=np.float32)[truth])

    def guessing_scores(self, y: NDArray[Any]) -> tuple[float, float]:
        return _best_constant(self._pixels(y)), 0

    def as_targets(self, given: NDArray[Any], shape: Shape) -> NDArray[np.uint8]:
        return np.asarray(given.argmax(2).reshape(-1, *shape), np.uint8)

    def drawn(self, target: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return np.asarray(_PALETTE[target % len(_PALETTE)])

    @property
    def colours(self) -> dict[str, str]:
        """The colour in which each class is drawn."""
        drawn = self.drawn(np.arange(len(self.classes), dtype=np.uint8))
        return {
            name: f"#{rgb.tobytes().hex()}" for name, rgb in zip(self.classes, drawn, strict=True)
        }

    @property
    def _units(self) -> tuple[int, ...]:
        return (1, 2) if len(self.classes) == 2 else (len(self.classes),)

    def _pixels(self, y: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(sum(np.bincount(m.ravel(), minlength=len(self.classes)) for m in y))


def mask_values(masks: NDArray[Any], where: object) -> NDArray[Any]:
    values = np.unique(np.concatenate([np.unique(mask) for mask in masks]))
    if len(values) > MOST_CLASSES:
        raise UsageError(
            f"{where}: the masks hold {len(values):,} different values, too many to be classes. "
            f"Save them as PNG, without smoothing."
        )
    return values


def value_name(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def colour_numbers(rgb: NDArray[Any]) -> NDArray[Any]:
    """A grey keeps its level, and any other colour gets a number of its own."""
    red, green, blue = (rgb[..., channel].astype(np.int32) for channel in range(3))
    return np.where((red == green) & (red == blue), red, COLOUR + (red << 16 | green << 8 | blue))


def _one_channel(y: NDArray[Any], where: object) -> NDArray[Any]:
    if y.shape[1] == 1 or y.shape[3] == 1:
        return y[..., 0] if y.shape[3] == 1 else y[:, 0]
    if y.max() == 1 and (y.sum(3) == 1).all():
        return np.asarray(y.argmax(3))
    if y.shape[3] == 3:
        return colour_numbers(np.rint(y * 255) if y.max() <= 1 else y)
    raise UsageError(f"{where}: masks with {y.shape[3]} channels must hold one 1 for each pixel.")


def _is_blurred(y: NDArray[Any], white: int) -> bool:
    """Whether these are black and white masks that JPEG or smooth resizing gave grey edges."""
    sample = y[:: max(1, len(y) // 200)]
    if not 0.8 * white <= sample.max() <= white or len(np.unique(sample)) <= 32:
        return False
    # Class numbers are small too, but then the brightest value has no near neighbours.
    bright = np.unique(sample[sample > 0.6 * white])
    return len(bright) > 4 and bool(np.mean(np.abs(sample / white - 0.5) > 0.4) > 0.75)
