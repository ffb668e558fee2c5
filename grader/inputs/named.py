"""Several named inputs for each example, and sources that name their inputs or outputs."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import Refusal, UsageError
from grader.base.i18n import Message
from grader.base.model import Arrays, ArraySpec, Shape, match_arrays, records, same_layout
from grader.base.zips import Members
from grader.inputs.base import InputKind, described, fields, in_shape
from grader.inputs.pictures import PictureInputs, look_like_pictures

if TYPE_CHECKING:
    from grader.data.dataset import Dataset
    from grader.spec.data import Convention, Preprocessing

PARTS = ("train", "training", "val", "valid", "validation", "test")
"""The words with which an array's name says which part of a source it is."""


class NamedInputs(InputKind):
    """Examples are a structured array. Each field is prepared as pictures or as plain numbers."""

    name = "named"
    diagnosed = ()

    def __init__(self, layout: tuple[ArraySpec, ...] = (), pictures: bool = False) -> None:
        self._layout = layout
        self._pictures = pictures

    @property
    def accepted(self) -> tuple[Convention, ...]:  # type: ignore[override]
        return ("raw", "unit", "signed") if self._pictures else ()

    def fitted(self, train: NDArray[Any], steps: Preprocessing) -> InputKind:
        arrays = fields(train)
        layout = tuple(ArraySpec(name, array.shape[1:]) for name, array in arrays.items())
        return NamedInputs(layout, any(array.dtype == np.uint8 for array in arrays.values()))

    def stored(self, x: NDArray[Any], where: object) -> NDArray[Any]:
        if not x.dtype.names:
            raise UsageError(f"{where} needs an array for each input, such as x_photo and x_age.")
        arrays = {name: in_shape(a, None, f"{where}, x_{name}") for name, a in fields(x).items()}
        return records(
            {
                name: (PictureInputs() if look_like_pictures(a) else InputKind()).stored(a, where)
                for name, a in arrays.items()
            }
        )

    def problem_with(self, steps: Preprocessing, shape: Shape) -> str | None:
        names = [spec.name for spec in self._layout]
        if unknown := [name for name in steps.scales if name not in names]:
            return f"`scales` names `{unknown[0]}`, but the inputs are {', '.join(names)}"
        return super().problem_with(steps, shape)

    def prepare(
        self,
        x: NDArray[Any],
        steps: Preprocessing,
        train: NDArray[Any],
        convention: Convention | None,
    ) -> NDArray[Any]:
        """Another convention changes only how the pictures are scaled."""
        prepared = {}
        for name, known in fields(train).items():
            own = steps.model_copy(update={"scale": steps.scales.get(name, steps.scale)})
            if known.dtype == np.uint8:
                prepared[name] = PictureInputs().prepare(x[name], own, known, convention)
            else:
                prepared[name] = InputKind().prepare(x[name], own, known, None)
        return records(prepared)

    def given_to(self, specs: tuple[ArraySpec, ...], shape: Shape) -> tuple[ArraySpec, ...]:
        """The arrays keep the assignment's names and take the order of the model's inputs."""
        if not specs:
            return self._layout
        if matched := match_arrays(specs, self._layout):
            by_name = {spec.name: spec for spec in self._layout}
            return tuple(by_name[matched[spec.name]] for spec in specs)
        code = ", ".join(f'keras.Input({spec.shape}, name="{spec.name}")' for spec in self._layout)
        values: dict[str, str | int | float | Message] = {"found": described(specs), "code": code}
        fitting = [[o for o in self._layout if same_layout(s.shape, o.shape)] for s in specs]
        if all(fitting) and len(specs) <= len(self._layout) and any(f[1:] for f in fitting):
            message = Message(
                "Your model takes {found}. Their shapes do not tell which is which, so it has not "
                "been graded yet. Name the inputs as in `{code}`, and hand it in again.",
                values,
            )
            raise Refusal("review", "ambiguous-inputs", message)
        message = Message(
            "Your model takes {found}, but this assignment's inputs are `{code}`. Start it with "
            "those and train it again.",
            values,
        )
        raise Refusal("invalid", "input-shape", message)

    def arrays(
        self,
        x: NDArray[Any],
        dataset: Dataset,
        convention: Convention | None,
        given: tuple[ArraySpec, ...],
    ) -> Arrays:
        prepared = dataset.inputs(x, convention)
        return {spec.name: np.ascontiguousarray(prepared[spec.name]) for spec in given}


def named_arrays(
    path: Path, members: Members, load_array: Callable[[bytes, Path], NDArray[Any]]
) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.bool_]] | None:
    """Read arrays such as `x_photo`, `x_age` and `y_price`, each perhaps with `_train` or `_test`.

    Returns the inputs, the labels, and which examples are for testing; or None where neither side
    has several arrays. A side that has several becomes one structured array.
    """
    files: dict[str, dict[str, dict[str, Any]]] = {"x": {}, "y": {}}
    for member, read in members.items():
        words = re.split(r"[\W_]+", re.sub(r"^([xXyY])(\d)", r"\1_\1\2", member.stem).lower())
        part = next((word for word in words if word in PARTS), "")
        side, *name = [word for word in words if word != part] or [""]
        if side in files:
            files[side].setdefault("_".join(name), {})[part] = read
    if not all(files.values()) or max(map(len, files.values())) < 2:
        return None
    parts = sorted({part for side in files.values() for found in side.values() for part in found})
    sizes: dict[str, int] = {}

    def whole(side: str, name: str) -> NDArray[Any]:
        pieces = []
        for part in parts:
            shown = "_".join(filter(None, (side, name, part)))
            if part not in files[side][name]:
                raise UsageError(f"{path} has no array {shown}, though the others have that part.")
            pieces.append(piece := np.atleast_1d(load_array(files[side][name][part](), path)))
            if sizes.setdefault(part, len(piece)) != len(piece):
                raise UsageError(f"{path}: {shown} has {len(piece)} rows, not {sizes[part]}.")
            if piece.shape[1:] != pieces[0].shape[1:]:
                raise UsageError(f"{path}: {shown} differs in shape from its other parts.")
        return np.concatenate(pieces)

    sides = ({name or side: whole(side, name) for name in sorted(files[side])} for side in "xy")
    x, y = (records(side) if len(side) > 1 else next(iter(side.values())) for side in sides)
    return x, y, np.repeat([part == "test" for part in parts], [sizes[part] for part in parts])
