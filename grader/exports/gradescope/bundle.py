"""The zip that Gradescope builds its image from, and reading it back inside that image.

It holds two scripts, a wheel of the grader, and one spec with its examples and tests. It holds
neither the course's secret nor a solution.
"""

import json
import math
import sys
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from dataclasses import asdict
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, distribution, distributions
from importlib.resources import files
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from grader.base.cells import Cell
from grader.base.errors import UsageError
from grader.base.files import package_files, write_atomically
from grader.base.zips import npy, read_zip, zipped
from grader.course import Course
from grader.data.dataset import Dataset, Examples
from grader.data.load import load_dataset, require_released
from grader.engines import has_tensorflow
from grader.exercises.marking import SolutionResult
from grader.exercises.suite import HIDDEN, PUBLIC, files_beside
from grader.exports.gradescope.results import unfinished, with_stand_in
from grader.grading.exercises import ExerciseGrader, Materials, exercise_checks
from grader.handout.versions import Lesson, lessons_of
from grader.spec import Assignment
from grader.spec.load import load_assignment
from grader.workers.pool import Pool

TRUST_CODE = "trust-code"
"""A bundle with this file runs notebooks even where they cannot be confined."""

_SCRIPTS = ("setup.sh", "run_autograder")
# Pinned to this machine's versions, so that both give the same grades.
_PINNED = ("h5py", "keras", "numpy", "onnx", "onnxruntime", "tensorflow", "torch")
_NEWEST_PYTHON = (3, 14)
"""TensorFlow has no wheel for a later one."""
_SETS = ("train", "validation", "held_out", "practice")
_PARTS = ("x", "y", "steps")
_SOLUTION_RESULTS = TypeAdapter(dict[str, SolutionResult])
_WHEEL = b"Wheel-Version: 1.0\nGenerator: keras-grader\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def build_bundle(
    course: Course, assignment: Assignment, out: Path, trust_code: bool = False
) -> Path:
    """Write `gradescope.zip` into the folder `out`. It holds the held-out examples."""
    if not assignment.has_model and not exercise_checks(assignment):
        raise UsageError(f"`{assignment.id}` has nothing that an autograder could mark.")
    dataset = load_dataset(course, assignment) if assignment.has_model else None
    if dataset:
        require_released(course, assignment, dataset)
    # The image gets TensorFlow in any case, and versions that were chosen without it may clash.
    pinned = _PINNED if has_tensorflow() else ("onnxruntime",)
    pins = {
        f"{d.name}=={d.version.partition('+')[0]}\n" for d in distributions() if d.name in pinned
    }
    major, minor = min(sys.version_info[:2], _NEWEST_PYTHON)
    members = dict(
        [_own_wheel(), *_pack(assignment, dataset), *_pack_exercises(course, assignment)]
    )
    if trust_code:
        members[TRUST_CODE] = b""
    members["constraints.txt"] = "".join(sorted(pins)).encode()
    members["requirements.txt"] = f"{assignment.backend}\n".encode()
    members["python-version"] = f"{major}.{minor}\n".encode()
    members["time-limit"] = f"{60 * timeout_minutes(assignment) - 30}\n".encode()
    fallback = with_stand_in(unfinished(assignment), assignment.language)
    members["unfinished.json"] = json.dumps(fallback).encode()
    for script in _SCRIPTS:  # Read as text, which undoes the line ends of a Windows checkout.
        members[script] = (files(__package__) / script).read_text("utf-8").encode()
    target = out / "gradescope.zip"
    write_atomically(target, zipped(members, executable=_SCRIPTS))
    target.chmod(0o600)
    return target


def timeout_minutes(assignment: Assignment) -> int:
    """The spec's `cpu_seconds`, kept between Gradescope's default timeout and its longest."""
    return min(max(math.ceil(assignment.limits.cpu_seconds / 60), 10), 40)


def _pack(assignment: Assignment, dataset: Dataset | None) -> Iterator[tuple[str, bytes]]:
    checks = assignment.folder / "checks.py"
    code = checks.read_text("utf-8", "replace") if checks.exists() else ""
    for path in sorted(assignment.folder.iterdir()):
        needed = path.name in ("assignment.toml", "checks.py", "layers.py") or path.name in code
        if needed and path.is_file():
            yield f"spec/{assignment.id}/{path.name}", path.read_bytes()
    if dataset is None:
        return
    yield "data/digest", dataset.digest.encode()
    yield "data/inputs", dataset.input_kind.name.encode()
    for name in _SETS:
        if (examples := getattr(dataset, name)) is not None:
            for part in _PARTS:
                if (array := getattr(examples, part)) is not None:
                    yield f"data/{name}_{part}.npy", npy(array)


def _pack_exercises(course: Course, assignment: Assignment) -> Iterator[tuple[str, bytes]]:
    if not (checks := exercise_checks(assignment)):
        return
    materials = Materials.of(course, assignment)
    materials.suite([check.item for check in checks])  # A fault shows now, and not to a student.
    for path in filter(Path.exists, materials.tests):
        yield f"exercises/{path.name}", path.read_bytes()
    for name, path in files_beside(materials.tests).items():
        yield f"exercises/{name}", path.read_bytes()
    if materials.solution and has_tensorflow():
        with Pool(1, trust_code=True) as pool:  # The solution is the instructor's own code.
            grader = ExerciseGrader(course, assignment, pool, materials=materials)
            results = dict(grader.marker.solution_results())
        yield "exercises/solution-results.json", _SOLUTION_RESULTS.dump_json(results)
    yield "exercises/handout.zip", zipped(materials.files)
    lessons = [materials.lesson, *lessons_of(course, assignment)]
    yield "exercises/lessons.json", json.dumps([list(map(asdict, c)) for c in lessons]).encode()


def unpack_exercises(source: Path) -> tuple[Materials, list[Lesson]]:
    """The materials, and the lesson as each release had it."""
    folder = source / "exercises"
    saved = json.loads((folder / "lessons.json").read_bytes())
    lessons = [tuple(Cell(**cell) for cell in lesson) for lesson in saved]
    handout = read_zip((folder / "handout.zip").read_bytes())
    path = folder / "solution-results.json"
    results = _SOLUTION_RESULTS.validate_json(path.read_bytes()) if path.exists() else None
    return Materials((folder / PUBLIC, folder / HIDDEN), handout, lessons[0], (), results), lessons


def unpack(source: Path) -> tuple[Assignment, Dataset | None]:
    [spec] = source.glob("spec/*/assignment.toml")
    assignment, data = load_assignment(spec.parent), source / "data"
    if not assignment.has_model:
        return assignment, None

    def examples(name: str) -> Examples:
        paths = filter(Path.exists, (data / f"{name}_{part}.npy" for part in _PARTS))
        return Examples(*(np.asarray(np.load(path, mmap_mode="r")) for path in paths))

    return assignment, Dataset(
        assignment.preprocessing,
        examples("train"),
        examples("validation"),
        examples("held_out"),
        (data / "digest").read_text(),
        examples("practice") if (data / "practice_x.npy").exists() else None,
        (data / "inputs").read_text("ascii"),
    )


def _own_wheel() -> tuple[str, bytes]:
    """The name and content of a wheel of the running grader, made without any build tool."""
    try:
        installed = distribution("keras-grader")
    except PackageNotFoundError:
        raise UsageError("Install the grader with pip before building a bundle.") from None
    name, members = f"keras_grader-{installed.version}", package_files()
    members[f"{name}.dist-info/METADATA"] = (installed.read_text("METADATA") or "").encode()
    members[f"{name}.dist-info/WHEEL"] = _WHEEL
    record = [
        f"{path},sha256={urlsafe_b64encode(sha256(data).digest()).decode().rstrip('=')},{len(data)}"
        for path, data in members.items()
    ]
    listing = f"{name}.dist-info/RECORD"
    members[listing] = "\n".join([*record, f"{listing},,\n"]).encode()
    return f"{name}-py3-none-any.whl", zipped(members)
