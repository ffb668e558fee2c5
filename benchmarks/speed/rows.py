"""The rows of the table. Each yields the commands to time, its yardstick first."""

import csv
import os
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.speed import notebooks
from benchmarks.speed.classes import CLASSES, WORK, fresh_course, inputs_file
from benchmarks.speed.measure import Run, measure

HERE = Path(__file__).parent
SCRATCH = WORK / "scratch"
GRADER = Path(sys.executable).with_name("grader")
API = "import grader, sys; grader.check(grader.Course.find(), sys.argv[1:2], sys.argv[2])"


@dataclass(frozen=True)
class Timing:
    what: str
    once: Callable[[], Run]
    yardstick: bool = False
    note: Callable[[], str] = str


@dataclass(frozen=True)
class Row:
    title: str
    target: str
    timings: Callable[[], Iterator[Timing]]
    needs: str
    """The class that must have been built."""
    repeats: int = 1


def _submissions(name: str, count: int) -> Path:
    folder = WORK / "subsets" / f"{name}-{count}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for path in sorted(CLASSES[name].folder.iterdir())[:count]:
        os.link(path, folder / path.name)
        path.read_bytes()  # Every contender finds the files in the page cache.
    return folder


def _in_new_course(*command: object) -> Run:
    """An empty gradebook, and so no stored predictions."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    return measure(list(command), fresh_course(SCRATCH).root)


def _statuses(assignment: str, count: int) -> str:
    with (SCRATCH / "reports" / assignment / "grades.csv").open(encoding="utf-8-sig") as file:
        found = Counter(row["status"] for row in csv.DictReader(file))
    if found["passed"] + found["failed"] != count:
        raise SystemExit(f"Not all {count} models ran, so the time means nothing: {found}")
    return f"{found['passed']} of {count} passed"


def _script(name: str, folder: Path, assignment: str, held_out_only: bool = False) -> Run:
    inputs = inputs_file(assignment, held_out_only)
    return measure([sys.executable, HERE / f"{name}.py", folder, inputs], WORK)


def _grader(folder: Path, assignment: str, count: int) -> Iterator[Timing]:
    for what, command in (
        ("grader check", [GRADER, "check", folder, "-a", assignment]),
        ("Python API", [sys.executable, "-c", API, folder, assignment]),
    ):
        once = partial(_in_new_course, *command)
        yield Timing(what, once, note=partial(_statuses, assignment, count))


def _whole_class(name: str, count: int) -> Iterator[Timing]:
    folder, assignment = _submissions(name, count), CLASSES[name].assignment
    yield Timing("tuned script", partial(_script, "tuned", folder, assignment), yardstick=True)
    yield from _grader(folder, assignment, count)
    yield Timing("plain script", partial(_script, "plain", folder, assignment))


def _held_out_alone() -> Iterator[Timing]:
    folder = _submissions("trains", 200)
    script = partial(_script, folder=folder, assignment="trains", held_out_only=True)
    yield Timing("tuned script", partial(script, "tuned"), yardstick=True)
    yield next(_grader(folder, "trains", 200))
    yield Timing("plain script", partial(script, "plain"))


def _most_fail() -> Iterator[Timing]:
    """The scripts' work is the same, but the grader now diagnoses everyone below the bar."""
    folder = _submissions("trains", 200)

    def check() -> Run:
        shutil.rmtree(SCRATCH, ignore_errors=True)
        with (fresh_course(SCRATCH).root / "assignments/trains/assignment.toml").open("a") as spec:
            spec.write('\n[[checks]]\nmetric = "accuracy"\nbar = 0.85\npoints = 1\n')
        return measure([GRADER, "check", folder, "-a", "trains"], SCRATCH)

    yield Timing("tuned script", partial(_script, "tuned", folder, "trains"), yardstick=True)
    yield Timing("grader check", check, note=partial(_statuses, "trains", 200))


def _one_submission() -> Iterator[Timing]:
    folder = _submissions("trains", 1)
    yield Timing("plain script", partial(_script, "plain", folder, "trains"), yardstick=True)
    yield from _grader(next(folder.iterdir()), "trains", 1)


def _unchanged() -> Iterator[Timing]:
    command = [GRADER, "check", _submissions("trains", 200), "-a", "trains"]
    _in_new_course(*command)
    note = partial(_statuses, "trains", 200)
    yield Timing("grader check", partial(measure, command, SCRATCH), note=note)


def _growth() -> Iterator[Timing]:
    for count in (500, 1000, 2000):
        check = next(_grader(_submissions("iris", count), "iris", count))
        yield Timing(f"grader check, {count} files", check.once, note=check.note)


def _commands(*lines: str) -> Iterator[Timing]:
    for line in lines:
        yield Timing(f"grader {line}", partial(_in_new_course, GRADER, *line.split()))


def _other_graders() -> Iterator[Timing]:
    folder = _submissions("trains", 5)
    yield Timing("nbgrader autograde", partial(notebooks.nbgrader, folder), yardstick=True)
    yield Timing("otter run", partial(notebooks.otter, folder))
    yield next(_grader(folder, "trains", 5))


def _class_row(name: str, count: int, title: str, target: str) -> tuple[str, Row]:
    return name, Row(f"{count} {title}", target, partial(_whole_class, name, count), name)


ROWS = dict(
    [
        _class_row("trains", 200, "trains models", "3×, aim 4×; 300 MB; no TensorFlow"),
        _class_row("mnist-dense", 100, "dense MNIST models", "3×, aim 5×"),
        _class_row("mnist-cnn", 40, "MNIST CNNs", "2×, aim 3×"),
        _class_row("cifar10-cnn", 40, "CIFAR-10 CNNs", "2×, aim 3×"),
        _class_row("cats-dogs-cnn", 40, "cats-and-dogs CNNs", "2×, aim 3×"),
        _class_row("iris", 300, "Iris models", "3×, aim 5×"),
        _class_row("mobilenet", 10, "models on a MobileNetV2 base", "2×, aim 3×"),
        _class_row("lstm", 10, "LSTMs, which need the Keras engine", "0.7×, aim 1×"),
    ]
) | {
    "held-out": Row(
        "200 trains models, scripts on the held-out set alone", "none", _held_out_alone, "trains"
    ),
    "failing": Row("200 trains models, most below the bar", "3×", _most_fail, "trains"),
    "one": Row("One trains submission", "4×, aim 6×", _one_submission, "trains", 5),
    "unchanged": Row("200 unchanged files again", "1.5 s", _unchanged, "trains", 5),
    "growth": Row("Up to 2,000 Iris models", "linear time; 400 MB", _growth, "iris"),
    "start": Row(
        "Starting", "0.3 s, aim 0.15 s", partial(_commands, "--help", "list"), "trains", 9
    ),
    "release": Row(
        "A handout", "3 s, aim 1.5 s", partial(_commands, "release trains"), "trains", 3
    ),
    "others": Row("5 trains models, in other graders", "none", _other_graders, "trains"),
}
