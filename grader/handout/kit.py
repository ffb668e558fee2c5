"""The self-check as students receive it: a zip of the grader's own modules, the spec and data."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from functools import cache
from importlib import metadata

from grader.base.cells import Cell
from grader.base.files import package_files
from grader.base.zips import npz
from grader.data.dataset import Dataset
from grader.exercises.suite import PUBLIC
from grader.handout.data_files import public_arrays
from grader.selfcheck.exercises import EXERCISES, LIBRARIES
from grader.selfcheck.lab import DATA, LAYERS, OUTLINE, SPEC
from grader.selfcheck.session import Outline
from grader.spec import Assignment
from grader.spec.checks import ExerciseCheck


def kit_members(
    assignment: Assignment, dataset: Dataset | None, outline: Outline
) -> dict[str, bytes]:
    """The kit holds nearly the whole package, so that no list of modules can fall out of date."""
    # The templates in `draft` are the solutions of drafted assignments.
    left_out = ("grader/draft/", "grader/web/")
    members = {n: code for n, code in package_files().items() if not n.startswith(left_out)}
    members[OUTLINE] = json.dumps(asdict(outline)).encode()
    if (layers := assignment.folder / "layers.py").exists():
        members[LAYERS] = layers.read_bytes()
    if dataset:
        members[DATA] = _sample(assignment, dataset)
    return members | {SPEC: _public_spec(assignment, dataset)}


def exercise_members(
    assignment: Assignment, cells: Sequence[Cell], tested: Collection[str]
) -> dict[str, bytes]:
    """The public tests, with a copy of pytest for the machines that have none."""
    if not tested:
        return {}
    facts = {
        "names": sorted(tested),
        "trained": [c.item for c in assignment.items if isinstance(c, ExerciseCheck) and c.train],
        "given": [cell.source.strip() for cell in cells if cell.kind == "code" and not cell.slot],
    }
    tests = (assignment.folder / PUBLIC).read_bytes()
    return {PUBLIC: tests, EXERCISES: json.dumps(facts).encode()} | _pytest_files()


@cache
def _pytest_files() -> dict[str, bytes]:
    """Its other requirements come with IPython and Keras. Each package's licence goes with it."""
    return {
        f"{LIBRARIES}/{file.as_posix()}": file.read_binary()
        for package in ("pytest", "pluggy", "iniconfig")
        for file in metadata.files(package) or ()
        if ".." not in file.parts and (file.suffix == ".py" or file.name.startswith("LICENSE"))
    }


def _public_spec(assignment: Assignment, dataset: Dataset | None) -> bytes:
    private = {"folder", "data", "deadline", "integrity"}
    spec = assignment.model_dump(mode="json", exclude=private, exclude_unset=True)
    for check in spec["checks"]:
        check.pop("rubric", None)  # Its lines give the answer away.
    if dataset:
        spec["data"] = {
            "source": DATA,
            "inputs": dataset.input_kind.name,
            "public": assignment.data.public,
        }
        if assignment.takes_table:
            spec["data"]["held_out"] = len(dataset.held_out or ())
    return json.dumps(spec | {"folder": "."}, indent=1).encode()


def _sample(assignment: Assignment, dataset: Dataset) -> bytes:
    arrays = public_arrays(dataset)
    arrays.pop("practice.x", None)
    if not assignment.task_kind.scales_targets:  # A scaler of targets needs every example.
        count = dataset.input_kind.scaler_sample
        arrays |= {part: arrays[part][:count] for part in ("train.x", "train.y")}
    return npz(arrays)
