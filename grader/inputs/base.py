"""What every kind of input provides. As it stands, it suits plain arrays of numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import Refusal, UsageError
from grader.base.i18n import Message
from grader.base.model import Arrays, ArraySpec, Offered, Shape, Summary, same_layout

if TYPE_CHECKING:
    from grader.data.dataset import Dataset
    from grader.spec.data import Convention, Data, Preprocessing, Scale
    from grader.tables.columns import DataTable
    from grader.tasks.base import Task

_TEXT_BYTES = 64 << 20
"""A column of text is stored at one width, which is limited so that it takes at most this much."""
_FIXED_SCALES = {"raw": (0, 1), "unit": (0, 255), "signed": (127.5, 127.5)}
"""The offset and the spread of each scale that does not depend on the data."""


@dataclass(frozen=True, eq=False)
class Source:
    """All the examples of a file, folder or download, before any split."""

    x: NDArray[Any]
    y: NDArray[Any]
    """The labels, as the task's `read_labels` returns them."""
    test: NDArray[np.bool_]
    """Which examples the source itself sets aside for testing."""
    unlabelled: NDArray[Any] | None = None
    columns: tuple[str, ...] = ()
    """For a table, the name of each input and then of each target."""
    notes: tuple[str, ...] = ()
    """What was skipped or converted on the way."""
    class_order: tuple[str, ...] = ()
    """The classes in the source's own order, if it lists them."""
    rows: NDArray[np.intp] | None = None
    """For a table, the row that each example came from."""
    times: NDArray[Any] | None = None
    """When each example was recorded, if the split is to follow time."""

    @property
    def positions(self) -> NDArray[np.intp]:
        """Where each example stands in the source, whichever of its columns are used."""
        return np.arange(len(self.x)) if self.rows is None else self.rows


class InputKind:
    """A kind of input: how its examples are stored, prepared for a model, and shown."""

    name: ClassVar[str]
    dtype: ClassVar[type[np.floating[Any]]] = np.float64
    """Preprocessing is computed in this type."""
    usual_scale: ClassVar[Scale] = "standard"
    """The scale that `grader new` writes into a draft."""
    accepted: ClassVar[tuple[Convention, ...]] = ()
    """The other conventions that a classifier is graded on, unless the spec lists its own."""
    diagnosed: ClassVar[tuple[Convention, ...]] = ("raw", "standard", "min-max", "max", "twice")
    """Further conventions, which are tried only to tell a student why their model failed."""
    telling_gain: ClassVar[float | None] = None
    """Where the wrong convention costs a model only a little, the accepted one with the lowest loss
    is taken, if it saves this share of the loss. Otherwise a stricter test decides."""
    nan_advice: ClassVar[Message | None] = None
    """What to tell a student whose model answers NaN, where scaling is not the likely cause."""
    scaler_sample: ClassVar[int | None] = None
    """Scalers are fitted on this many training examples, or on all of them."""
    suits_convolutions: ClassVar[bool] = False

    def from_table(self, table: DataTable, data: Data, task: Task) -> Source | None:
        """Read a table in this kind's own way. With None, it is read as rows of numbers."""
        return None

    def from_student(self, x: Any) -> NDArray[Any]:
        """Turn what a student passes to `lab.prepare` into a batch of examples."""
        return np.asarray(x)

    def fitted(self, train: NDArray[Any], steps: Preprocessing) -> InputKind:
        """Return this kind with whatever it learns once from a data set, such as a vocabulary."""
        return self

    def stored(self, x: NDArray[Any], where: object) -> NDArray[Any]:
        """Convert a source's examples to the type in which they are stored and handed out."""
        # Adding zero turns -0.0 into 0.0, so that equal rows have equal bytes.
        return np.ascontiguousarray(x.astype(np.float64) + 0.0)

    def problem_with(self, steps: Preprocessing, shape: Shape) -> str | None:
        """Say why this preprocessing cannot apply to examples of this shape."""
        if steps.vocabulary or steps.length:
            return "`vocabulary` and `length` apply only to text"
        if steps.grey or steps.crop or steps.scale == "per-picture":
            return "`grey`, `crop` and `per-picture` apply only to pictures"
        return None

    def conventions(self, shape: Shape) -> list[Convention]:
        """List the ways in which a student may plausibly have prepared such inputs."""
        return [*self.accepted, *self.diagnosed]

    def prepare(
        self,
        x: NDArray[Any],
        steps: Preprocessing,
        train: NDArray[Any],
        convention: Convention | None,
    ) -> NDArray[Any]:
        """Preprocess `x` as the spec says, or by another convention. `train` fits the scalers."""
        x = self.reshaped(x[..., ::-1] if convention == "bgr" else x, steps)
        scales: list[str] = [steps.scale]
        if convention == "twice":
            scales *= 2
        elif convention not in (None, "bgr"):
            scales = [str(convention)]
        for scale in scales:
            x = x.astype(self.dtype)
            offset, spread = _FIXED_SCALES.get(scale) or self.scaler(
                scale, x, self.reshaped(train[: self.scaler_sample], steps)
            )
            x -= offset
            x /= spread
        return np.ascontiguousarray(x, np.float32)

    def reshaped(self, x: NDArray[Any], steps: Preprocessing) -> NDArray[Any]:
        """Apply the steps that come before scaling."""
        return x

    def scaler(self, scale: str, x: NDArray[Any], train: NDArray[Any]) -> tuple[Any, Any]:
        """Return the offset and the spread for `x`. Each column has its own."""
        return fit_scaler(train, scale)

    def target_scaler(self, scale: str, train: NDArray[Any]) -> tuple[Any, Any]:
        """Return the offset and the spread for the targets, given the training ones."""
        return fit_scaler(train, scale)

    def offered(self, shape: Shape) -> Offered:
        """Describe what fills the sizes that a model's file leaves open."""
        return shape

    def given_to(self, specs: tuple[ArraySpec, ...], shape: Shape) -> tuple[ArraySpec, ...]:
        """Describe the arrays that a model with these inputs gets, or refuse the model.

        `shape` is that of one prepared example. Without `specs`, the usual form is meant.
        """
        if len(specs) > 1 or any(spec.is_text for spec in specs):
            message = Message(
                "Your model takes {found}, but this assignment gives one array of numbers. Start "
                "it with a single `keras.Input(shape={wanted})` and train it again.",
                {"found": described(specs), "wanted": str(shape)},
            )
            raise Refusal("invalid", "input-shape", message)
        if specs and not same_layout(specs[0].shape, shape):
            message = Message(
                "Your model takes inputs of shape {found}, but this assignment's are {wanted}. "
                "Start it with `keras.Input(shape={wanted})` and train it again.",
                {"found": str(specs[0].shape), "wanted": str(shape)},
            )
            raise Refusal("invalid", "input-shape", message)
        return (ArraySpec("x", shape),)

    def arrays(
        self,
        x: NDArray[Any],
        dataset: Dataset,
        convention: Convention | None,
        given: tuple[ArraySpec, ...],
    ) -> Arrays:
        """Make the arrays that `given_to` described, for the examples `x`."""
        return {given[0].name: dataset.inputs(x, convention)}

    def require_layers(self, summary: Summary, given: tuple[ArraySpec, ...]) -> None:
        """Refuse a model whose layers cannot run on the arrays that it would be given."""

    def takes_conventions(self, given: tuple[ArraySpec, ...]) -> bool:
        """Whether these arrays differ from one convention to another."""
        return True

    def answer_shape(self, shape: Shape, targets: int) -> Shape:
        """Return the shape of the part of a model's output that is its answer."""
        return shape

    def answers(
        self, outputs: NDArray[Any], dataset: Dataset, convention: Convention | None
    ) -> NDArray[Any]:
        """Take that part from the outputs of a model that was run on `convention`."""
        return outputs

    def features(self, x: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
        """Return the flat row for each example that the baselines are fitted on."""
        prepared = dataset.inputs(x)
        return np.hstack(
            [part.reshape(len(x), -1) for part in fields(prepared).values() or [prepared]]
        )

    def feature_spread(self, rows: NDArray[Any]) -> Any:
        """What the baselines divide their flattened features by."""
        return np.where(np.ptp(rows, 0) > 0, rows.std(0), 1)

    def picture_of(self, example: NDArray[Any]) -> str | None:
        """Draw an example for a report, as a `data:` address, if this kind can be drawn."""
        return None

    def text_of(self, example: NDArray[Any]) -> str | None:
        """Quote an example for a report, if this kind can be quoted."""
        return None


def packed_text(texts: NDArray[Any], what: str) -> tuple[NDArray[np.bytes_], list[str]]:
    """Store strings as UTF-8. The note, if there is one, counts those that had to be cut short."""
    encoded, most = [text.encode() for text in texts.tolist()], max(64, _TEXT_BYTES // len(texts))
    if not (long := [place for place, text in enumerate(encoded) if len(text) > most]):
        return np.array(encoded, "S"), []
    for place in long:
        encoded[place] = encoded[place][:most].decode(errors="ignore").encode()
    return np.array(encoded, "S"), [f"{len(long):,} {what} were cut after {most:,} bytes."]


def unpacked_text(x: NDArray[Any]) -> NDArray[np.str_]:
    return np.strings.decode(x, "utf-8", "replace") if x.dtype.kind == "S" else x.astype(str)


def fields(x: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Return the named arrays inside a structured array. A plain array has none."""
    return {name: x[name] for name in x.dtype.names or ()}


def described(specs: tuple[ArraySpec, ...]) -> str:
    """List a model's inputs for a message."""
    return ", ".join(f"`{spec.name}` {spec.shape} {spec.dtype}" for spec in specs)


def in_shape(x: NDArray[Any], shape: Shape | None, where: object) -> NDArray[Any]:
    """Check a source's examples, and give them the shape that the spec states."""
    if x.dtype.kind not in "biuf" or x.ndim == 0 or x.size == 0:
        raise UsageError(f"{where}: the inputs must be an array of numbers, one example a row.")
    if x.dtype.kind == "f" and not np.isfinite(x).all():
        raise UsageError(f"{where}: the inputs hold NaN or infinity.")
    if x.ndim == 1:
        x = x[:, None]
    if x.ndim == 4 and x.shape[1] in (1, 3) and x.shape[3] > 4:
        x = x.transpose(0, 2, 3, 1)  # Channels first, as PyTorch keeps them.
    if shape is not None and x.shape[1:] != shape:
        flat = x.ndim == 2 and x.shape[1] == np.prod(shape) and len(_without_ones(shape)) < 3
        if not flat and _without_ones(x.shape[1:]) != _without_ones(shape):
            raise UsageError(
                f"{where}: each example has the shape {list(x.shape[1:])}, where the assignment "
                f"takes {list(shape)} (`data.shape`)."
            )
        x = x.reshape(len(x), *shape)
    return x


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def fit_scaler(rows: NDArray[Any], scale: str) -> tuple[Any, Any]:
    """The offset to subtract and the spread to divide by. A constant column is not divided."""
    if scale == "standard":
        offset, spread = rows.mean(0), rows.std(0)
        # Rounding can give a constant column a tiny deviation, which standardises it to 1 or -1.
        # Models were trained on that value, so it stays, but no other value is divided by noise.
        noise = (np.ptp(rows, 0) == 0) & (spread > 0)
        if noise.any():
            offset = np.where(noise, rows[0] - np.sign(rows[0] - offset), offset)
            spread = np.where(noise, 1, spread)
    elif scale == "min-max":
        offset, spread = rows.min(0), np.ptp(rows, 0)
    elif scale == "max":
        offset, spread = 0.0, np.abs(rows).max(0)
    else:
        offset, spread = 0.0, 1.0
    return offset, np.where(spread > 0, spread, 1)
