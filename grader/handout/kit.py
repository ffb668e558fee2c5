"""The self-check as students receive it: a zip of the grader's own modules, the spec and data."""

import json
from pathlib import Path

import grader
from grader.dataset import Dataset
from grader.handout.archives import npz
from grader.handout.data_files import public_arrays
from grader.selfcheck.lab import DATA, LAYERS, SPEC
from grader.spec import Assignment

_MODULES = (
    *("__init__.py", "dataset.py", "errors.py", "i18n.py", "limits.py", "model.py", "result.py"),
    *("inference/__init__.py", "inference/keras_*.py", "inference/local.py"),
    *("inference/summary.py", "modelfile/**/*.py", "scoring/*.py", "selfcheck/*.py", "spec/*.py"),
    "locale/*.po",
)
_TRAINING_PICTURES = 1000
"""As many as scalers and gap checks look at. The lesson hands out the rest."""


def kit_members(assignment: Assignment, dataset: Dataset) -> dict[str, bytes]:
    package = Path(grader.__file__).parent
    members = {
        f"grader/{path.relative_to(package).as_posix()}": path.read_bytes()
        for pattern in _MODULES
        for path in package.glob(pattern)
    }
    if (layers := assignment.folder / "layers.py").exists():
        members[LAYERS] = layers.read_bytes()
    return members | {SPEC: _public_spec(assignment), DATA: _sample(assignment, dataset)}


def _public_spec(assignment: Assignment) -> bytes:
    private = {"folder", "data", "deadline", "integrity"}
    spec = assignment.model_dump(mode="json", exclude=private, exclude_unset=True)
    return json.dumps(spec | {"folder": ".", "data": {"source": DATA}}, indent=1).encode()


def _sample(assignment: Assignment, dataset: Dataset) -> bytes:
    arrays = public_arrays(dataset)
    arrays.pop("practice.x", None)
    if dataset.pictures and assignment.classes:
        arrays |= {part: arrays[part][:_TRAINING_PICTURES] for part in ("train.x", "train.y")}
    return npz(arrays)
