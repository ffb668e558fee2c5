"""An assignment's examples in memory, and the one definition of what a model is given for them."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.base.model import Arrays, ArraySpec, Offered, Shape, records
from grader.inputs import INPUT_KINDS, kind_of_stored
from grader.inputs.base import InputKind
from grader.inputs.text import words
from grader.spec.data import Convention, Preprocessing


@dataclass(frozen=True, eq=False)
class Examples:
    """The rows are in a shuffled order, so the first few are a fair sample."""

    x: NDArray[Any]
    """The inputs before preprocessing, as their kind stores them."""
    y: NDArray[Any]
    """The targets before scaling, as the task's `encode` returns them."""
    steps: NDArray[Any] | None = None
    """For a public part of a series, the steps that belong to it, from the earliest."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def are_measurements(self) -> bool:
        """Whether inputs and targets are both real numbers.

        Two measurements at one input are different examples. A picture with two labels is not.
        """
        return self.x.dtype.kind == self.y.dtype.kind == "f"

    def identifying_rows(self) -> NDArray[Any]:
        """Return one flat row for each example. Two rows are equal only for the same example."""
        if self.x.dtype.kind == "S":  # Texts with the same words are one text to most models.
            hashes = b"".join(blake2b(b" ".join(words(t)), digest_size=16).digest() for t in self.x)
            return np.frombuffer(hashes, np.uint8).reshape(-1, 16)
        x = self.x.reshape(len(self), -1)
        return np.hstack([x, self.y.reshape(len(self), -1)]) if self.are_measurements else x


@dataclass(frozen=True, eq=False)
class Dataset:
    preprocessing: Preprocessing
    train: Examples
    validation: Examples
    held_out: Examples | None
    """None on a student's machine, where checks are judged on the validation examples."""
    digest: str
    """SHA-256 of all the examples."""
    practice: Examples | None = None
    """Handed out without labels, for `predictions.txt`. None on a student's machine."""
    declared_kind: str | None = None
    """The spec's `data.inputs`."""

    @cached_property
    def input_kind(self) -> InputKind:
        kind = INPUT_KINDS[self.declared_kind or kind_of_stored(self.train.x)]
        train = self.train
        return kind.fitted(train.x if train.steps is None else train.steps, self.preprocessing)

    @cached_property
    def input_shape(self) -> Shape:
        return self.inputs(self.train.x[:1]).shape[1:]

    @property
    def copies_inputs(self) -> bool:
        """Whether the targets are the inputs themselves, as for a plain autoencoder."""
        return np.array_equal(self.train.x[:8].ravel(), self.train.y[:8].ravel())

    def of_output(self, name: str) -> "Dataset":
        """The same examples, with the targets of just one of several outputs."""

        def narrowed(examples: Examples) -> Examples:
            return Examples(examples.x, examples.y[name])

        steps, held_out = self.preprocessing, self.held_out and narrowed(self.held_out)
        if self.train.y[name].dtype.kind != "f":  # Only measurements are scaled.
            steps = steps.model_copy(update={"target_scale": "raw"})
        train, validation = narrowed(self.train), narrowed(self.validation)
        return replace(
            self, preprocessing=steps, train=train, validation=validation, held_out=held_out
        )

    @property
    def offered(self) -> Offered:
        """What fills the sizes that a model's file leaves open."""
        return self.input_kind.offered(self.input_shape)

    def inputs(self, x: NDArray[Any], convention: Convention | None = None) -> NDArray[Any]:
        """Preprocess the examples `x` as the spec says, or by another convention."""
        return self.input_kind.prepare(x, self.preprocessing, self.train.x, convention)

    def given_to(self, specs: tuple[ArraySpec, ...]) -> tuple[ArraySpec, ...]:
        """Describe the arrays that a model with these inputs gets, or raise `Refusal`."""
        return self.input_kind.given_to(specs, self.input_shape)

    def model_inputs(
        self,
        x: NDArray[Any],
        convention: Convention | None = None,
        specs: tuple[ArraySpec, ...] = (),
    ) -> Arrays:
        """Prepare the examples `x` as the named arrays that a model with these inputs takes."""
        return self.input_kind.arrays(x, self, convention, self.given_to(specs))

    def targets(self, y: NDArray[Any]) -> NDArray[Any]:
        """What a model should answer for `y`."""
        if self.preprocessing.target_scale == "raw":
            return y
        if y.dtype.names:
            return records({name: self.of_output(name).targets(y[name]) for name in y.dtype.names})
        offset, spread = self._target_scaler
        return np.asarray((y - offset) / spread)

    def unscaled_targets(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """A regression model's answers, back in the data's own units."""
        offset, spread = self._target_scaler
        return np.asarray(outputs * spread + offset)

    @cached_property
    def _target_scaler(self) -> tuple[Any, Any]:
        return self.input_kind.target_scaler(self.preprocessing.target_scale, self.train.y)
