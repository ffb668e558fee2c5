"""The classes that are timed, and the course that they belong to."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from grader.course import Course
from grader.data import import_data, load_dataset
from grader.scoring.sitting import SAMPLE

WORK = Path(__file__).parents[1] / "work" / "speed"
DATA_FILES = {"mnist": "mnist.npz", "cifar10": "cifar10_12k.npz", "cats-dogs": "cats_dogs.zip"}


@dataclass(frozen=True)
class Group:
    """Students who share a body, and have each trained a dense head of their own on it."""

    count: int
    body: str
    """`flat`, `conv`, `lstm` or `mobilenet`."""
    units: tuple[int, int]
    """The least and the most units in the head's hidden layer."""
    filters: tuple[int, ...] = ()
    epochs: int = 0
    """Of the body's own training."""


@dataclass(frozen=True)
class Class:
    name: str
    assignment: str
    groups: tuple[Group, ...]

    @property
    def folder(self) -> Path:
        return WORK / "classes" / self.name


def _convolutional(each, units, epochs, *filters):
    return tuple(Group(each, "conv", units, sizes, epochs) for sizes in filters)


_TRAINS = (Group(120, "flat", (32, 128)), *_convolutional(40, (32, 64), 12, (8, 16), (16, 32)))
CLASSES = {
    spec.name: spec
    for spec in (
        Class("trains", "trains", _TRAINS),
        Class("mnist-dense", "mnist", (Group(100, "flat", (64, 256)),)),
        Class("mnist-cnn", "mnist", _convolutional(20, (64, 128), 1, (16, 32), (32, 64))),
        Class("cifar10-cnn", "cifar10", _convolutional(20, (64, 128), 5, (24, 48), (32, 64))),
        Class(
            "cats-dogs-cnn",
            "cats-dogs",
            _convolutional(20, (32, 128), 6, (16, 32, 64), (32, 32, 64)),
        ),
        Class("iris", "iris", (Group(2000, "flat", (8, 32)),)),
        Class("mobilenet", "cats-dogs", (Group(10, "mobilenet", (32, 128)),)),
        Class("lstm", "mnist", (Group(10, "lstm", (32, 64), (32,), 4),)),
    )
}


def fresh_course(root: Path) -> Course:
    """Today's assignments, with the secret and data that the classes were trained on."""
    course = Course.init(root)
    shutil.copytree(WORK / "course" / ".grader", root / ".grader")
    shutil.copy(WORK / "course" / "releases.toml", root)
    return course


def prepare_data(name: str, data: Path | None) -> None:
    """Draw an assignment's data once, and save what the scripts have to predict."""
    if inputs_file(name).exists():
        return
    course = Course.init(WORK / "course")
    assignment = course.assignment(name)
    if data and name in DATA_FILES:
        import_data(course, assignment, data / DATA_FILES[name])
    dataset = load_dataset(course, assignment)
    course.record_release(name, dataset.digest)
    parts = [dataset.held_out.x, dataset.train.x[:SAMPLE], dataset.validation.x[:SAMPLE]]
    np.save(inputs_file(name, held_out_only=True), dataset.inputs(parts[0]))
    np.save(inputs_file(name), dataset.inputs(np.concatenate(parts)))


def inputs_file(assignment: str, held_out_only: bool = False) -> Path:
    return WORK / f"{assignment}{'-held-out' if held_out_only else ''}.npy"
